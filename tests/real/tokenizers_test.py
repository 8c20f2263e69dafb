"""Holds weft's tokenizers against tokenizers and SentencePiece, on seeded strings of mixed scripts.

It needs transformers, sentencepiece and protobuf.
"""

import io
import json
import random
import tempfile
import unicodedata
import unittest
from pathlib import Path

import sentencepiece
import tokenizers
import transformers as hf
from huggingface_hub import snapshot_download
from weft import models

WORDS = """
    the The weaver's LOOM don't we'll unaffable tokenization 1804 3.14159 1,000,000 x² ½ №5 ™ ﬁne
    https://example.org/a?b=c#d a@b.co snake_case C++ $9.99 (a) [b] {c} <d> ... — – “so” «да» ¿qué?
    Größe naïve façade ÅNGSTRÖM İstanbul ılık ǅ ŉ Việt tiếng ở Ġ ▁ ## ſ ß ẞ
    Ткацкий станок їжак ΟΔΥΣΣΕΥΣ ὕφασμα ᾯ Հայերեն ქართული שָׁלוֹם נול النَّوْل ﷺ ﻻ ١٢٣ می‌خواهم
    करघा क़लम हिन्दी বাংলা বৌ தமிழ் கொ తెలుగు ಕನ್ನಡ മലയാളം සිංහල เครื่องทอผ้า น้ำ ລາວ བོད་ཡིག မြန်မာ ខ្មែរ አማርኛ
    织布机 織機 𠀋 豈 これは ばった ガギグ ｶﾞｷﾞ ＡＢＣ１２３ ㍿ ㈱ 。、「」 한국어 베틀 ㅋㅋ ᏣᎳᎩ
    🧵 👩‍👩‍👧 👍🏽 🇯🇵 ❤️ 1️⃣ 𝒲𝑒𝒻𝓉 ∑∫√ ←→ ░▒
""".split()
BLOCKS = [
    (0x21, 0x7E),
    (0xA1, 0x24F),
    (0x300, 0x36F),
    (0x370, 0x4FF),
    (0x5D0, 0x5EA),
    (0x620, 0x669),
    (0x901, 0x970),
    (0xE01, 0xE5B),
    (0x1100, 0x11FF),
    (0x1E00, 0x1FFF),
    (0x2000, 0x2064),
    (0x2100, 0x21FF),
    (0x3000, 0x30FF),
    (0x3300, 0x33FE),
    (0x4E00, 0x9FA5),
    (0xAC00, 0xD7A3),
    (0xFB00, 0xFB4F),
    (0xFF01, 0xFFEE),
    (0x1F600, 0x1F64F),
]
SPACES = [" "] * 24 + ["", "", "", "  ", "   ", "\t", "\n", "\r\n", " \n ", "\xa0", "\u3000"]
INVISIBLE = list("\x00\x01\x1f\x7f\x85\xad\u200b\u200d\u2028\u202e\ufeff\ufffd\ue000")


def strings(special=(), count=10_000, seed=0):
    draw = random.Random(seed)

    def word():
        kind = draw.random()
        if kind < 0.55:
            return draw.choice(WORDS)
        if kind < 0.65:
            return unicodedata.normalize(draw.choice(["NFD", "NFKD"]), draw.choice(WORDS))
        if kind < 0.92:
            first, last = draw.choice(BLOCKS)
            return "".join(chr(draw.randint(first, last)) for _ in range(draw.randint(1, 6)))
        if kind < 0.925:
            return draw.choice(WORDS) * draw.randint(2, 40)
        return draw.choice(special if special and kind < 0.96 else INVISIBLE)

    def string():
        start = draw.choice(SPACES) if draw.random() < 0.2 else ""
        return start + "".join(word() + draw.choice(SPACES) for _ in range(draw.randint(0, 16)))

    return [string() for _ in range(count)]


def fields(encoding):
    return encoding.ids, encoding.offsets, encoding.word_ids, encoding.type_ids


def truncated(tokenizer, pairs, max_length, **options):
    """`encode` of tokenizers 0.23 stops reading at max_length, which loses the later windows."""
    processor, tokenizer.post_processor = tokenizer.post_processor, None
    whole = [[tokenizer.encode(text) for text in pair] for pair in pairs]
    tokenizer.post_processor = processor
    tokenizer.enable_truncation(max_length, **options)
    encodings = [tokenizer.post_process(*pair) for pair in whole]
    tokenizer.no_truncation()
    return encodings


def published(name):
    patterns = ["*.json", "*.txt", "*.model"]
    return Path(snapshot_download(name, allow_patterns=patterns, ignore_patterns=["*/*"]))


def trained(**options):
    """The content of a SentencePiece model."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(" ".join(text.split()) for text in strings(count=2000, seed=1)),
        model_writer=model,
        vocab_size=5000,
        hard_vocab_limit=False,
        character_coverage=0.98,
        minloglevel=2,
        **options,
    )
    return model.getvalue()


class Tokenizers(unittest.TestCase):
    def check_same(self, inputs, ours, theirs):
        self.assertEqual(len(ours), len(theirs))
        wrong = [each for each in zip(inputs, ours, theirs) if each[1] != each[2]]
        if wrong:
            shortest = min(wrong, key=lambda each: len(str(each[0])))
            self.fail(f"{len(wrong)} of {len(inputs)} differ, such as {shortest!a}")

    def check(self, ours, theirs):
        """`theirs` is a tokenizers.Tokenizer."""
        theirs.no_padding()
        theirs.no_truncation()
        added = sorted(token.content for token in theirs.get_added_tokens_decoder().values())
        texts = strings(added)
        wanted = theirs.encode_batch(texts)
        self.check_same(texts, ours.encode_batch(texts), [each.ids for each in wanted])
        self.check_same(texts, [*map(fields, ours.tokenize_batch(texts))], [*map(fields, wanted)])

        pairs = list(zip(texts[:500], texts[500:]))
        found, wanted = ours.tokenize_pairs(pairs, max_length=61), truncated(theirs, pairs, 61)
        self.check_same(pairs, [*map(fields, found)], [*map(fields, wanted)])

        pairs = [("Who wove it?", text) for text in texts[:500]]
        wanted = truncated(theirs, pairs, 32, stride=5, strategy="only_second")
        found = ours.tokenize_pairs(pairs, max_length=32, stride=5, truncation="only_second")
        found, wanted = (
            [[(part.ids, part.offsets) for part in [each, *each.overflowing]] for each in side]
            for side in (found, wanted)
        )
        self.check_same(pairs, found, wanted)

    def check_folder(self, folder):
        theirs = hf.AutoTokenizer.from_pretrained(folder).backend_tokenizer
        self.check(models.Tokenizer(folder), theirs)

    def check_file(self, folder):
        content = (folder / "tokenizer.json").read_text()
        self.check(models.Tokenizer.from_json(content), tokenizers.Tokenizer.from_str(content))

    def check_bare(self, folder):
        with tempfile.TemporaryDirectory() as bare:
            for file in folder.iterdir():
                if file.name != "tokenizer.json":
                    (Path(bare) / file.name).symlink_to(file)
            self.check_folder(bare)

    def check_model(self, name, checks=("folder", "file", "bare")):
        for check in checks:
            with self.subTest(check):
                getattr(self, f"check_{check}")(published(name))

    def check_sentencepiece(self, model):
        theirs = sentencepiece.SentencePieceProcessor(model_proto=model)
        texts = strings(["<sep>", "@@"])
        ours = models.Tokenizer.from_sentencepiece(model).encode_batch(texts)
        # Two cuts of a run such as "..." can have the same pieces in another order, and so the
        # same probability. Rounding then decides, in f32 for SentencePiece and in f64 for weft.
        found, wanted = (
            [(sorted(ids), theirs.decode(ids)) for ids in side]
            for side in (ours, theirs.encode(texts))
        )
        self.check_same(texts, found, wanted)

    def test_bert(self):
        self.check_model("google-bert/bert-base-uncased")

    def test_multilingual_bert(self):
        self.check_model("google-bert/bert-base-multilingual-cased", ["folder"])

    def test_bert_with_only_a_vocabulary(self):
        self.check_model("dslim/bert-base-NER", ["folder"])

    def test_distilbert(self):
        self.check_model("distilbert/distilbert-base-uncased-finetuned-sst-2-english", ["folder"])

    def test_mpnet(self):
        self.check_model("sentence-transformers/all-mpnet-base-v2")

    def test_roberta(self):
        self.check_model("FacebookAI/roberta-base")

    def test_xlm_roberta(self):
        self.check_model("FacebookAI/xlm-roberta-base")

    def test_multilingual_minilm(self):
        self.check_model("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", ["folder"])

    def test_modernbert(self):
        self.check_model("answerdotai/ModernBERT-base", ["folder"])

    def test_t5(self):
        self.check_model("google-t5/t5-small", ["folder", "bare"])

    def test_flan_t5(self):
        self.check_model("google/flan-t5-small", ["folder", "file"])

    def test_bart(self):
        self.check_model("facebook/bart-large-cnn", ["folder"])

    def test_whisper(self):
        self.check_model("openai/whisper-tiny", ["folder", "bare"])

    def test_gpt2(self):
        self.check_model("openai-community/gpt2", ["file", "bare"])

    def test_clip_with_a_trained_vocabulary(self):
        tokenizer = hf.CLIPTokenizer().train_new_from_iterator(
            strings(count=2000, seed=1), 3000, show_progress=False
        )
        with tempfile.TemporaryDirectory() as folder:
            tokenizer.save_pretrained(folder)
            tokenizer.backend_tokenizer.model.save(folder)
            self.check_folder(folder)
            self.check_bare(Path(folder))

    def test_llama_with_a_trained_vocabulary(self):
        model = trained(model_type="bpe", byte_fallback=True, normalization_rule_name="identity")
        settings = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True, "legacy": True}
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "tokenizer.model").write_bytes(model)
            Path(folder, "tokenizer_config.json").write_text(json.dumps(settings))
            self.check_folder(folder)

    def test_sentencepiece(self):
        symbols = ["<sep>", "@@"]
        raw = {"remove_extra_whitespaces": False, "normalization_rule_name": "identity"}
        for name, model in {
            "T5": (published("google-t5/t5-small") / "spiece.model").read_bytes(),
            "Unigram": trained(user_defined_symbols=symbols, byte_fallback=True),
            "BPE": trained(model_type="bpe", user_defined_symbols=symbols, add_dummy_prefix=False),
            "BPE as Llama's": trained(model_type="bpe", byte_fallback=True, **raw),
        }.items():
            with self.subTest(name):
                self.check_sentencepiece(model)
