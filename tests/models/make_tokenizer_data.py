"""Writes data/vocabularies: tiny SentencePiece models, and what the reference libraries give.

It needs transformers, sentencepiece and protobuf, and the files of make_data.py.
"""

import io
import json
import shutil
import tempfile
from pathlib import Path

import sentencepiece
import tokenizers
import transformers as hf

DATA = Path(__file__).parent / "data"
OUT = DATA / "vocabularies"
CORPUS = """
    A loom holds the warp under tension while the weaver passes the weft through it, row after row.
    The oldest ones were pegged to the ground, and later ones stood upright or had treadles.
    In 1804 a machine was built whose punched cards chose the threads to lift, at the café.
""".strip().splitlines()
TEXTS = [" The  wéft's 织布\tloom ", "İs e\u0301\u0323 ﬃ\x01 <end> [MASK] <s>the 🧵"]
PLAIN_TEXTS = ["  the  Ｗeaver's ﬁne 织布 cafe\u0301 ", "row<sep>after <sep> row", ""]
# Ｗ becomes W, ﬁ becomes fi, and e with an accent becomes one character.
RULES = "FF37\t57\nFB01\t66 69\n65 301\tE9\n"


def in_bytes(offsets, text):
    return [len(text[:offset].encode()) for pair in offsets for offset in pair]


def with_offsets(tokenizer, text):
    encoding = tokenizer.encode(text)
    words = [-1 if word is None else word for word in encoding.word_ids]
    return {"ids": encoding.ids, "offsets": in_bytes(encoding.offsets, text), "words": words}


def stages():
    """For each tokenizer of tokenizers.json."""
    for case in json.loads((DATA / "tokenizers.json").read_text())["cases"]:
        file = json.loads((DATA / case["base"] / "tokenizer.json").read_text()) | case["patch"]
        tokenizer = tokenizers.Tokenizer.from_str(json.dumps(file))
        yield [with_offsets(tokenizer, text) for text in TEXTS]


def train(name, **options):
    model = io.BytesIO()
    rules = Path("rules.tsv")  # The model records this path.
    rules.write_text(RULES)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=model,
        hard_vocab_limit=False,
        minloglevel=2,
        **{"normalization_rule_tsv": rules} | options,
    )
    rules.unlink()
    (OUT / name).write_bytes(model.getvalue())
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()).encode(PLAIN_TEXTS)


def bare(kind, file, source, **settings):
    """What transformers makes of a folder with a bare vocabulary."""
    settings["tokenizer_class"] = f"{kind}Tokenizer"
    with tempfile.TemporaryDirectory() as folder:
        if source.endswith(".model"):
            shutil.copy(OUT / source, Path(folder, file))
        else:
            tokenizers.Tokenizer.from_file(str(DATA / source / "tokenizer.json")).model.save(folder)
        Path(folder, "tokenizer_config.json").write_text(json.dumps(settings))
        tokenizer = hf.AutoTokenizer.from_pretrained(folder).backend_tokenizer
    pair = tokenizer.encode("the loom", "a weft")
    return {
        "file": file,
        "source": source,
        "settings": settings,
        "texts": [with_offsets(tokenizer, text) for text in TEXTS],
        "pair": pair.ids,
        "types": pair.type_ids,
    }


def main():
    OUT.mkdir(exist_ok=True)
    symbols = {"user_defined_symbols": ["<sep>"]}
    as_t5 = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    as_llama = {
        "byte_fallback": True,
        "remove_extra_whitespaces": False,
        "normalization_rule_tsv": "",
        "normalization_rule_name": "identity",
    }
    alone = {
        "unigram.model": train("unigram.model", vocab_size=80),
        "t5.model": train("t5.model", vocab_size=80, **as_t5, **symbols),
        "bpe.model": train("bpe.model", model_type="bpe", vocab_size=80, **symbols),
        "llama.model": train("llama.model", model_type="bpe", vocab_size=330, **as_llama),
    }
    families = [
        bare("Bert", "vocab.txt", "bert"),
        bare("Bert", "vocab.txt", "bert", do_lower_case=False),
        bare("GPT2", "vocab.json", "gpt2"),
        bare("Roberta", "vocab.json", "gpt2"),
        bare("Roberta", "vocab.json", "gpt2", add_prefix_space=True),
        bare("Qwen2", "vocab.json", "gpt2"),
        bare("XLMRoberta", "sentencepiece.bpe.model", "unigram.model"),
        bare("T5", "spiece.model", "t5.model", extra_ids=3),
        bare("Llama", "tokenizer.model", "llama.model", add_bos_token=True),
    ]
    expected = {
        "texts": TEXTS,
        "stages": list(stages()),
        "plain_texts": PLAIN_TEXTS,
        "alone": alone,
        "families": families,
    }
    (OUT / "expected.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
