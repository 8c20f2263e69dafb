"""Holds T5, Flan-T5 and BART against transformers in f32. It needs torch, transformers and weft."""

import json
import tempfile
import unittest
from pathlib import Path

import torch
import transformers as hf
import weft
from harness import least_cosine, run

STORY = " ".join(Path(__file__).with_name("speech.txt").read_text().split())
TEXTS = [
    "translate English to German: The house is wonderful, and the garden is full of flowers.",
    "translate English to French: How old are you?",
    "Größe, 日本語 and 🧵: 1234",
    "summarize: " + STORY[:1500],
]


class TextToText(unittest.TestCase):
    def check(self, name, texts, searches):
        tokenizer = hf.AutoTokenizer.from_pretrained(name)
        theirs = hf.AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32)
        ours = weft.models.TextToText(name)
        for search in searches:
            names = {"beams": "num_beams", "max_tokens": "max_new_tokens"}
            keywords = {names.get(key, key): value for key, value in search.items()}
            for text, result in zip(texts, ours.complete_batch(texts, **search)):
                ids = theirs.generate(**tokenizer(text, return_tensors="pt"), **keywords)[0, 1:]
                self.assertEqual(result.tokens, ids[ids != tokenizer.eos_token_id].tolist())
                self.assertEqual(result.text, tokenizer.backend_tokenizer.decode(ids.tolist()))

        inputs = tokenizer(texts[0], return_tensors="pt").input_ids
        wanted = theirs(inputs, decoder_input_ids=inputs[:, :20]).logits
        arguments = weft.from_dlpack(inputs), weft.from_dlpack(inputs[:, :20])
        self.assertGreater(least_cosine(ours(*arguments).numpy(), wanted), 0.9999)
        weft.nn.quantize(ours, "q8_0")
        self.assertGreater(least_cosine(ours(*arguments).numpy(), wanted), 0.99)

    def check_t5(self, name):
        beams = {"max_tokens": 60, "beams": 4, "no_repeat_ngram_size": 3, "length_penalty": 2.0}
        self.check(name, TEXTS, [{"max_tokens": 60}, beams])

    def test_t5(self):
        self.check_t5("google-t5/t5-small")

    def test_flan_t5(self):
        self.check_t5("google/flan-t5-small")

    def test_bart(self):
        self.check("facebook/bart-large-cnn", [STORY[:1500]], [{}])

    def test_the_command_translates_lines(self):
        arguments = ["generate", "google-t5/t5-small", "--input", "-", "--json"]
        for more in [[], ["--quantize", "q8_0"]]:
            lines = run("weft", *arguments, *more, text="\n".join(TEXTS[:2])).splitlines()
            self.assertIn("Das Haus ist wunderbar", json.loads(lines[0])["text"])
            self.assertEqual(len(lines), 2)

    def test_transformers_loads_a_tuned_model(self):
        for name in ["google-t5/t5-small", "google/flan-t5-small"]:
            model = weft.models.TextToText(name)
            source, labels = (weft.tensor([model.tokenizer.encode(text)]) for text in TEXTS[:2])
            before = model.loss(source, labels).item()
            model.requires_grad_()
            model.train()
            optimizer = weft.optim.Adam(model.parameters(), lr=3e-4)
            for _ in range(3):
                optimizer.step(weft.backward(model.loss(source, labels)))
            model.eval()
            after = model.loss(source, labels).item()
            self.assertLess(after, before)
            with tempfile.TemporaryDirectory() as folder:
                model.save(folder)
                theirs = hf.AutoModelForSeq2SeqLM.from_pretrained(folder)
                inputs = hf.AutoTokenizer.from_pretrained(folder)(TEXTS[0], return_tensors="pt")
                loss = theirs(**inputs, labels=torch.from_dlpack(labels)).loss
            self.assertAlmostEqual(loss.item(), after, places=3)
