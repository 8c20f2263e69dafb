"""Holds the models of images against transformers in f32.

It needs torch, transformers, pillow and scikit-image, for its photographs.
"""

import unittest
from pathlib import Path

import skimage
import transformers as hf
from harness import run


class Images(unittest.TestCase):
    def test_resnet(self):
        name = "microsoft/resnet-50"
        model = hf.AutoModelForImageClassification.from_pretrained(name)
        processor = hf.ConvNextImageProcessorPil.from_pretrained(name)
        for file in (
            "chelsea.png",
            "coffee.png",
            "rocket.jpg",
            "camera.png",
            "horse.png",
            "astronaut.png",
        ):
            path = str(Path(skimage.data_dir, file))
            logits = model(**processor(hf.image_utils.load_image(path), return_tensors="pt")).logits
            theirs = [model.config.id2label[index] for index in logits[0].topk(5).indices.tolist()]
            lines = run("weft", "classify", name, path).splitlines()
            self.assertEqual([line.split(maxsplit=1)[1] for line in lines], theirs, file)
