"""The models for images, against what tests/models/make_vision_data.py wrote."""

import json
from pathlib import Path

import numpy as np
import pytest
import weft
from weft import models

DATA = Path(__file__).parents[1] / "models/data"
PICTURE = DATA / "images/picture.png"
EXPECTED = {n: t.numpy() for n, t in weft.load(DATA / "vision/expected.safetensors").items()}


def test_a_classifier_takes_paths_and_images():
    classifier = models.Classifier(DATA / "vision/vit")
    best = classifier.labels[EXPECTED["vit.logits"][0].argmax()]
    images = [PICTURE, str(PICTURE), models.read_image(PICTURE)]
    assert [classifier.classify(image)[0].label for image in images] == [best] * 3
    assert [row[0].label for row in classifier.classify_batch(images * 15, 1)] == [best] * 45
    with pytest.raises(weft.FileError, match="absent.png"):
        classifier.classify(DATA / "absent.png")


def test_clip_compares_images_with_texts():
    clip = models.ImageEncoder(DATA / "vision/clip")
    texts = clip.embed_texts(json.loads((DATA / "vision/inputs.json").read_text())["texts"])
    logits = clip.similarity_scale() * clip.embed([PICTURE] * 33) @ texts.T
    np.testing.assert_allclose(logits.numpy()[-1], EXPECTED["clip.similarities"][0], atol=1e-4)
    assert clip.embed([]).shape == (0, 5)


def test_a_new_head_is_trained_and_saved(tmp_path):
    weft.manual_seed(0)
    model = models.Classifier.with_new_head(DATA / "vision/dinov2", ["no", "yes"])
    optimizer = weft.optim.AdamW(model.parameters(), lr=1e-2)
    pixels = model.preprocess(PICTURE).unsqueeze(0)
    for _ in range(5):
        optimizer.step(weft.backward(weft.cross_entropy(model(pixels), weft.tensor([1]))))
    model.save(tmp_path)
    assert models.Classifier(tmp_path).classify(PICTURE)[0].label == "yes"
