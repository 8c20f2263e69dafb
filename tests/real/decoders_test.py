"""Holds weft against transformers in f32 on real checkpoints.

It needs torch, transformers and sentence-transformers.
"""

import json
import unittest

import torch
import transformers as hf
from harness import MANUAL, TEXTS, least_cosine, run
from sentence_transformers import SentenceTransformer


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
        ours = list(map(json.loads, run("weft", "embed", name, *TEXTS).splitlines()))
        theirs = SentenceTransformer(name, device="cpu").encode(TEXTS)
        self.assertGreater(least_cosine(ours, theirs), 0.9999)
