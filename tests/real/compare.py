"""Holds weft against transformers in f32 on real checkpoints, which it downloads.

usage: compare.py FOLDER_OF_PROGRAMS [unittest's arguments]
It needs torch, transformers, sentence-transformers, pillow and scikit-image, for its photographs.
"""

import json
import subprocess
import sys
import unittest
from pathlib import Path

import skimage
import torch
import transformers as hf
from sentence_transformers import SentenceTransformer

PROGRAMS = Path(sys.argv.pop(1))
MANUAL = (Path(__file__).parents[2] / "docs/performance.md").read_text()
TEXTS = [
    "The capital of France is",
    "def fibonacci(n):\n    ",
    "Größe, 日本語 and 🧵: 1234",
    MANUAL[:1500],
]


def run(program, *arguments, text=None):
    command = [PROGRAMS / program, *map(str, arguments)]
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


class RealCheckpoints(unittest.TestCase):
    def check_ids(self, name):
        tokenizer = hf.AutoTokenizer.from_pretrained(name)
        for text in [*TEXTS, MANUAL, *(letter * 131072 for letter in "\n a")]:
            ids = json.loads(run("weft", "tokenize", name, "-", text=text))
            self.assertTrue(ids == tokenizer(text, verbose=False).input_ids, text[:20])
        return tokenizer

    def check_decoder(self, name):
        tokenizer = self.check_ids(name)
        model = hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        for text in TEXTS:
            ids = tokenizer(text, return_tensors="pt").input_ids
            theirs = model.generate(
                ids, max_new_tokens=50, do_sample=False, eos_token_id=[], pad_token_id=0
            )
            ours = json.loads(run("weft-generation", name, text, 50, 1024))["steps"]
            self.assertEqual([token for token, _ in ours], theirs[0, ids.shape[1] :].tolist())

    def test_gpt2(self):
        self.check_decoder("openai-community/gpt2")

    def test_smollm2(self):
        self.check_decoder("HuggingFaceTB/SmolLM2-135M-Instruct")

    def test_minilm(self):
        name = "sentence-transformers/all-MiniLM-L6-v2"
        self.check_ids(name)
        ours = torch.tensor(list(map(json.loads, run("weft", "embed", name, *TEXTS).splitlines())))
        theirs = SentenceTransformer(name, device="cpu").encode(TEXTS, convert_to_tensor=True)
        cosine = torch.cosine_similarity(ours.double(), theirs.double()).min().item()
        print(f"least cosine: {cosine:.9f}")
        self.assertGreater(cosine, 0.9999)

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


unittest.main()
