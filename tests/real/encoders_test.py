"""Holds text encoders and their tasks against transformers.

It needs torch, transformers and sentence-transformers.
"""

import json
import shutil
import tempfile
import unittest
from pathlib import Path

import torch
import transformers as hf
import weft
from harness import MANUAL, ROOT, TEXTS, least_cosine, run
from reference_tasks import best_span, long_text_tags
from sentence_transformers import CrossEncoder, SentenceTransformer
from weft import models

STORY = (
    "Joseph Marie Jacquard was born in Lyon, France, in 1752. His loom of 1804 was steered by "
    "punched cards, which Charles Babbage took up in London, and which IBM sold in New York. "
    "Zoë Müller of Zürich shows one at the Musée des Tissus."
)
REVIEWS = [
    "A joy from start to end.",
    "Dull, slow and far too long.",
    "It is a film.",
    MANUAL[:4000],
]
PAIRS = [(STORY, "Jacquard was French."), (STORY, "Jacquard never built a machine.")]
TINY = ROOT / "tests/models/data/text_encoders"
FAMILIES = ["bert", "roberta", "xlm-roberta", "distilbert", "mpnet", "modernbert"]


def as_torch(tensor):
    return torch.from_numpy(tensor.detach().numpy().copy())


def quantized(model):
    weft.nn.quantize(model, "q8_0")
    return model


class Embeddings(unittest.TestCase):
    def check(self, name, long_text=MANUAL[:4000]):
        texts = [*TEXTS, "", STORY, long_text]
        encoder = models.Encoder(name)
        peer = SentenceTransformer(name, device="cpu")
        self.assertEqual(encoder.max_length, peer.max_seq_length)
        theirs = peer.encode(texts)
        self.assertGreater(least_cosine(encoder.embed(texts).numpy(), theirs), 0.9999)
        self.assertGreater(least_cosine(quantized(encoder).embed(texts).numpy(), theirs), 0.99)

    def test_minilm(self):
        name = "sentence-transformers/all-MiniLM-L6-v2"
        self.check(name)
        ours = list(map(json.loads, run("weft", "embed", name, *TEXTS).splitlines()))
        theirs = SentenceTransformer(name, device="cpu").encode(TEXTS)
        self.assertGreater(least_cosine(ours, theirs), 0.9999)

    def test_e5(self):
        self.check("intfloat/e5-small-v2")

    def test_multilingual_minilm(self):
        self.check("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")

    def test_mpnet(self):
        self.check("sentence-transformers/all-mpnet-base-v2")

    def test_distilbert(self):
        self.check("distilbert/distilbert-base-uncased")

    def test_roberta(self):
        self.check("FacebookAI/roberta-base")

    def test_xlm_roberta(self):
        self.check("FacebookAI/xlm-roberta-base")

    def test_modernbert(self):
        self.check("answerdotai/ModernBERT-base", MANUAL[:2500])


class Heads(unittest.TestCase):
    def assert_same_labels(self, ours, theirs):
        self.assertEqual(len(ours), len(theirs))
        for our_row, their_row in zip(ours, theirs):
            self.assertEqual(
                [each.label for each in our_row], [each["label"] for each in their_row]
            )
            for our, their in zip(our_row, their_row):
                self.assertAlmostEqual(our.probability, their["score"], delta=1e-4)

    def test_sentiment(self):
        name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
        theirs = hf.pipeline("text-classification", name)(REVIEWS, top_k=None, truncation=True)
        classifier = models.TextClassifier(name)
        self.assert_same_labels(classifier.classify_batch(REVIEWS), theirs)
        rounded = quantized(classifier).classify_batch(REVIEWS)
        self.assertEqual([row[0].label for row in rounded], [row[0]["label"] for row in theirs])

    def test_entailment(self):
        name = "facebook/bart-large-mnli"
        inputs = [{"text": first, "text_pair": second} for first, second in PAIRS]
        theirs = hf.pipeline("text-classification", name)(inputs, top_k=None)
        self.assert_same_labels(models.TextClassifier(name).classify_pairs(PAIRS), theirs)

    def test_reranking(self):
        name, query = "cross-encoder/ms-marco-MiniLM-L6-v2", "Where was Jacquard born?"
        texts = [*TEXTS, STORY, *REVIEWS]
        theirs = CrossEncoder(name, device="cpu").rank(query, texts)
        reranker = models.Reranker(name)
        ours = reranker.rerank(query, texts)
        self.assertEqual([each.index for each in ours], [each["corpus_id"] for each in theirs])
        for our, their in zip(ours, theirs):
            self.assertAlmostEqual(our.score, float(their["score"]), delta=1e-3)
        self.assertEqual(quantized(reranker).rerank(query, texts)[0].index, theirs[0]["corpus_id"])

    def test_named_entities(self):
        name = "dslim/bert-base-NER"
        tagger, peer = models.Tagger(name), hf.pipeline("token-classification", name)
        for strategy in ["none", "simple", "first", "average", "max"]:
            ours = tagger.tag(STORY, aggregation=strategy)
            theirs = peer(STORY, aggregation_strategy=strategy)
            self.assertEqual(
                [(each.label, each.begin, each.end) for each in ours],
                [(e.get("entity_group") or e["entity"], e["start"], e["end"]) for e in theirs],
            )
            for our, their in zip(ours, theirs):
                self.assertAlmostEqual(our.score, float(their["score"]), delta=1e-4)
        text = " ".join([STORY] * 12)
        labels = [tagger.labels[i] for i in long_text_tags(peer.model, peer.tokenizer, text, 512)]
        self.assertEqual(
            [each.label for each in tagger.tag(text, aggregation="none")],
            [label for label in labels if label != "O"],
        )
        names = [each.text for each in quantized(tagger).tag(STORY, aggregation="first")]
        self.assertLessEqual({"Joseph Marie Jacquard", "Lyon", "IBM"}, set(names))

    def test_answers(self):
        name = "distilbert/distilbert-base-cased-distilled-squad"
        answerer = models.Answerer(name)
        peer = hf.AutoModelForQuestionAnswering.from_pretrained(name)
        tokenizer = hf.AutoTokenizer.from_pretrained(name)
        for context in [STORY, f"{MANUAL[:2500]} {STORY} {MANUAL[:500]}"]:
            for question in ["When was Jacquard born?", "Who shows a loom at the museum?"]:
                begin, end, score, _ = best_span(peer, tokenizer, question, context)
                answer = answerer.answer(question, context)
                self.assertEqual((answer.begin, answer.end), (begin, end))
                self.assertEqual(answer.text, context[begin:end])
                self.assertAlmostEqual(answer.score, score, delta=1e-4)
        self.assertEqual(quantized(answerer).answer("When was Jacquard born?", STORY).text, "1752")


class SavedFolders(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)

    def check(self, model, auto_class, texts):
        """transformers finds every weight in the saved folder, and computes the same."""
        model.eval()
        model.save(self.folder)
        peer, report = auto_class.from_pretrained(self.folder, output_loading_info=True)
        self.assertFalse(report["unexpected_keys"] or report["mismatched_keys"], report)
        self.assertFalse([key for key in report["missing_keys"] if not key.startswith("pooler")])
        self.assertEqual(peer.config.architectures, [type(peer).__name__])
        batch = hf.AutoTokenizer.from_pretrained(self.folder)(texts, return_tensors="pt")
        outputs = peer(**batch)
        theirs = torch.stack(outputs[:2], -1) if "start_logits" in outputs else outputs[0]
        ours = model(weft.tensor(batch.input_ids.tolist()))
        torch.testing.assert_close(as_torch(ours), theirs, rtol=1e-4, atol=1e-4)
        return peer

    def test_every_family_with_every_head(self):
        for family in FAMILIES:
            source, labels = TINY / family, ["x", "y", "z"]
            for model, auto_class in [
                (models.Encoder(source), hf.AutoModel),
                (
                    models.TextClassifier.with_new_head(source, labels),
                    hf.AutoModelForSequenceClassification,
                ),
                (models.Reranker.with_new_head(source), hf.AutoModelForSequenceClassification),
                (models.Tagger.with_new_head(source, labels), hf.AutoModelForTokenClassification),
                (models.Answerer.with_new_head(source), hf.AutoModelForQuestionAnswering),
            ]:
                with self.subTest(family=family, model=type(model).__name__):
                    self.check(model, auto_class, ["a bad face"])

    def test_sentence_transformers_loads_an_encoder(self):
        encoder = models.Encoder("sentence-transformers/all-MiniLM-L6-v2")
        encoder.save(self.folder)
        _, report = hf.AutoModel.from_pretrained(self.folder, output_loading_info=True)
        self.assertFalse(any(report.values()), report)
        theirs = SentenceTransformer(str(self.folder), device="cpu").encode(TEXTS)
        self.assertGreater(least_cosine(encoder.embed(TEXTS).numpy(), theirs), 0.9999)

    def test_weft_loads_what_sentence_transformers_saves(self):
        embedder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
        embedder.save(str(self.folder / "embedder"))
        ours = models.Encoder(self.folder / "embedder").embed([*TEXTS, MANUAL[:4000]]).numpy()
        self.assertGreater(least_cosine(ours, embedder.encode([*TEXTS, MANUAL[:4000]])), 0.9999)

        CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2").save(str(self.folder / "theirs"))
        reranker = models.Reranker(self.folder / "theirs")
        reranker.save(self.folder / "ours")
        for name in ["theirs", "ours"]:
            theirs = CrossEncoder(str(self.folder / name), device="cpu").predict(PAIRS[0])
            self.assertAlmostEqual(reranker.score(STORY, [PAIRS[0][1]])[0], theirs, delta=1e-3)

    def test_the_example_fine_tunes_a_classifier(self):
        things = {
            "food": ["bread", "soup", "rice", "cheese"],
            "tool": ["saw", "drill", "axe", "file"],
        }
        forms = ["I bought a {}.", "Where is the {}?", "This {} is good.", "Pass me the {}."]
        lines = [f"{k}\t{form.format(w)}\n" for k in things for w in things[k] for form in forms]
        data, tuned = self.folder / "data.tsv", self.folder / "tuned"
        data.write_text("".join(lines))
        run("fine_tune_classifier", "sentence-transformers/all-MiniLM-L6-v2", data, tuned, 10, 1e-4)
        unseen = ["Have some pasta.", "He dropped the hammer."]
        theirs = hf.pipeline("text-classification", str(tuned))(unseen)
        self.assertEqual([each["label"] for each in theirs], ["food", "tool"])
        for our, their in zip(models.TextClassifier(tuned).classify_batch(unseen), theirs):
            self.assertAlmostEqual(our[0].probability, their["score"], delta=1e-4)
