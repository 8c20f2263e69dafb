"""Holds the models of images against transformers and timm in f32.

It needs weft, torch, transformers, timm, pillow and scikit-image, for its photographs.
"""

import json
import random
import tempfile
import unittest
from pathlib import Path

import numpy as np
import skimage
import timm
import torch
import transformers as hf
import weft
from harness import TEXTS, least_cosine, run
from PIL import Image
from tokenizers.pre_tokenizers import ByteLevel
from weft import models

FILES = ["chelsea.png", "coffee.png", "rocket.jpg", "camera.png", "horse.png", "astronaut.png"]
PATHS = [str(Path(skimage.data_dir, file)) for file in FILES]
IMAGES = [hf.image_utils.load_image(path) for path in PATHS]
PUBLISHED = {
    "microsoft/resnet-50": hf.ConvNextImageProcessorPil,
    "google/vit-base-patch16-224": hf.ViTImageProcessorPil,
    "facebook/dinov2-small": hf.BitImageProcessorPil,
    "timm/resnet18.a1_in1k": hf.TimmWrapperImageProcessor,
    "timm/resnet50.a1_in1k": hf.TimmWrapperImageProcessor,
}
# All of timm's ResNets but the pruned ones and these.
REFUSED = {"ecaresnetlight", "senet154", "seresnextaa201d_32x8d", "test_resnet"}
# timm gives this one the depths of a ResNet-26, and has no weights for it.
MISNAMED = {"ecaresnext50t_32x4d"}

torch.set_grad_enabled(False)


def pixels_of(processor, images=IMAGES):
    return processor(images, return_tensors="pt")["pixel_values"]


def published_pixels(name):
    return pixels_of(PUBLISHED[name].from_pretrained(name))


def randomized(model):
    """With norms and scales that are not the identity, as they are in a new model."""
    torch.manual_seed(0)
    for name, value in model.state_dict().items():
        if value.dim() == 1 and value.is_floating_point():
            value.copy_(
                torch.rand_like(value) * 0.4 + (-0.2 if "bias" in name or "mean" in name else 0.6)
            )
    return model.eval()


def embeddings(name, *arguments):
    return [json.loads(line) for line in run("weft", "embed", name, *arguments).splitlines()]


class Images(unittest.TestCase):
    def check_labels(self, name, pixels):
        model = hf.AutoModelForImageClassification.from_pretrained(name)
        logits = model(pixels).logits
        theirs = [
            [model.config.id2label[i] for i in row] for row in logits.topk(5).indices.tolist()
        ]
        lines = run("weft", "classify", name, *PATHS).splitlines()
        ours = [line.split(maxsplit=1)[1] for line in lines if not line.endswith(":")]
        self.assertEqual(ours, [label for row in theirs for label in row])
        classifier = models.Classifier(name)
        batch = weft.stack([classifier.preprocess(path) for path in PATHS])
        self.assertGreater(least_cosine(classifier(batch).numpy(), logits), 0.9999)

    def test_resnet(self):
        self.check_labels("microsoft/resnet-50", published_pixels("microsoft/resnet-50"))

    def test_vit(self):
        name = "google/vit-base-patch16-224"
        self.check_labels(name, published_pixels(name))

    def test_timm(self):
        for name in ("timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k"):
            self.check_labels(name, published_pixels(name))

    def test_dinov2(self):
        name = "facebook/dinov2-small"
        theirs = hf.AutoModel.from_pretrained(name)(published_pixels(name)).pooler_output
        self.assertGreater(least_cosine(embeddings(name, *PATHS), theirs), 0.9999)
        self.assertGreater(
            least_cosine(embeddings(name, *PATHS, "--quantize", "q8_0"), theirs), 0.99
        )

    def test_convnext_with_random_weights(self):
        model = randomized(hf.ConvNextForImageClassification(hf.ConvNextConfig(num_labels=50)))
        processor = hf.ConvNextImageProcessorPil(size={"shortest_edge": 224})
        with tempfile.TemporaryDirectory() as folder:
            model.save_pretrained(folder)
            processor.save_pretrained(folder)
            self.check_labels(folder, pixels_of(processor))

    def test_clip_with_random_weights(self):
        letters = sorted(ByteLevel.alphabet())
        merges = [("t", "h"), ("th", "e</w>"), ("i", "s</w>")]
        tokens = [*letters, *(c + "</w>" for c in letters), *map("".join, merges)]
        tokens += ["<|startoftext|>", "<|endoftext|>"]
        tokenizer = hf.CLIPTokenizer({token: i for i, token in enumerate(tokens)}, merges)
        processor = hf.CLIPProcessor(hf.CLIPImageProcessorPil(), tokenizer)
        # As in OpenAI's configs, the end token's id is given as 2.
        text = {"vocab_size": len(tokens), "eos_token_id": 2, "num_hidden_layers": 4}
        config = hf.CLIPConfig(text_config=text, vision_config={"num_hidden_layers": 4})
        model = randomized(hf.CLIPModel(config))
        batch = tokenizer(TEXTS, padding=True, truncation=True, max_length=77, return_tensors="pt")
        theirs = model(pixel_values=pixels_of(processor.image_processor), **batch)
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as saved:
            model.save_pretrained(folder)
            processor.save_pretrained(folder)
            self.assertGreater(
                least_cosine(embeddings(folder, *PATHS), theirs.image_embeds), 0.9999
            )
            rows = embeddings(folder, "--texts", *TEXTS)
            self.assertGreater(least_cosine(rows, theirs.text_embeds), 0.9999)
            clip = models.ImageEncoder(folder)
            rows = clip.text_features(weft.tensor(batch.input_ids.numpy())).numpy()
            self.assertGreater(least_cosine(rows, theirs.text_embeds), 0.9999)
            spelled = clip.embed_texts(["a<|endoftext|>b", "a<|endoftext|>c"]).numpy()
            self.assertGreater(np.abs(spelled[0] - spelled[1]).max(), 1e-3)
            clip.save(saved)
            again, report = hf.AutoModel.from_pretrained(saved, output_loading_info=True)
            self.assertFalse(any(report.values()), report)
            torch.testing.assert_close(again.state_dict(), model.state_dict())

    def test_each_resnet_of_timm_with_random_weights(self):
        pixels = torch.randn(2, 3, 64, 64)
        for name in sorted(set(timm.list_models(module="resnet")) - MISNAMED):
            if "pruned" in name:
                continue
            # Narrow stages keep this quick, and each name still sets the depths.
            arguments = {"channels": [32] * 4 if name.endswith("_gn") else [16] * 4}
            with self.subTest(name), tempfile.TemporaryDirectory() as folder:
                config = {"architecture": name, "num_classes": 9, "model_args": arguments}
                Path(folder, "config.json").write_text(json.dumps(config | {"pretrained_cfg": {}}))
                if name in REFUSED:
                    self.assertRaisesRegex(Exception, "ONNX", models.Classifier, folder)
                    continue
                model = randomized(timm.create_model(name, num_classes=9, **arguments))
                for block in model.modules():
                    if hasattr(block, "zero_init_last"):
                        getattr(block, "bn3", block.bn2).weight.mul_(0.1)
                torch.save(model.state_dict(), Path(folder, "pytorch_model.bin"))
                ours = models.Classifier(folder)(weft.tensor(pixels.numpy())).numpy()
                theirs = model(pixels).numpy()
                np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())

    def test_preprocessing_at_many_sizes(self):
        draw = random.Random(0)
        sizes = [[round(2 ** draw.uniform(4, 10.5)) for _ in range(2)] for _ in range(25)]
        noise = np.random.default_rng(0)
        arrays = [noise.integers(256, size=(*size, 3), dtype=np.uint8) for size in sizes]
        for name, kind in PUBLISHED.items():
            encoder = models.ImageEncoder(name)
            theirs = pixels_of(kind.from_pretrained(name), [Image.fromarray(a) for a in arrays])
            ours = np.stack([encoder.preprocess(weft.tensor(a)).numpy() for a in arrays])
            np.testing.assert_allclose(ours, theirs, atol=1e-5, err_msg=name)

    def test_fine_tuned_models_load_in_transformers(self):
        for name in list(PUBLISHED)[:4]:
            model = models.Classifier.with_new_head(name, ["cat", "coffee"])
            pixels = weft.stack([model.preprocess(path) for path in PATHS[:2]])
            optimizer = weft.optim.AdamW(model.parameters(), lr=1e-5)
            optimizer.step(weft.backward(weft.cross_entropy(model(pixels), weft.arange(2))))
            model.eval()
            ours = model(pixels).detach().numpy()
            with self.subTest(name), tempfile.TemporaryDirectory() as folder:
                model.save(folder)
                loader = hf.AutoModelForImageClassification
                theirs, report = loader.from_pretrained(folder, output_loading_info=True)
                self.assertFalse(any(report.values()), report)
                self.assertEqual(theirs.config.id2label, {0: "cat", 1: "coffee"})
                batch = pixels_of(PUBLISHED[name].from_pretrained(folder), IMAGES[:2])
                np.testing.assert_allclose(ours, theirs(batch).logits, atol=1e-3)
                if name.startswith("timm/"):
                    theirs = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
                    np.testing.assert_allclose(ours, theirs(batch), atol=1e-3)
