"""Tokenizes 10,000 sentences in one call, with a WordPiece, a byte-level BPE and a Unigram.

Both engines give ids and offsets. Three in four sentences are English, from the words of this
project's manual, and the rest are in other scripts.
"""

from __future__ import annotations

import importlib
import random
from functools import partial
from pathlib import Path
from typing import Any

from task_race import Engine, Run, Workload

MODELS = {
    "WordPiece": "google-bert/bert-base-uncased",
    "BPE": "FacebookAI/roberta-base",
    "Unigram": "FacebookAI/xlm-roberta-base",
}
OTHER_WORDS = [
    "Der Webstuhl hält die Kettfäden gespannt, während das Schiffchen hindurchfährt.".split(),
    "Ткацкий станок держит нити основы натянутыми, пока челнок ходит между ними.".split(),
    "织布机 把经线 拉紧， 梭子 带着 纬线 来回 穿过。 織機は 経糸を 張って 緯糸を 通す。".split(),
    "करघा ताने को कसकर रखता है يشد النول الخيوط 베틀은 날실을 팽팽하게 당긴다 🧵".split(),
]


def sentences() -> list[str]:
    pages = sorted((Path(__file__).parents[2] / "docs").glob("*.md"))
    english = " ".join(page.read_text(encoding="utf-8") for page in pages).split()
    draw = random.Random(0)

    def sentence() -> str:
        words = english if draw.random() < 0.75 else draw.choice(OTHER_WORDS)
        return " ".join(draw.choices(words, k=max(round(draw.lognormvariate(3, 0.75)), 1)))

    return [sentence() for _ in range(10_000)]


def in_weft(name: str, weft: Any, threads: int) -> Run:
    return partial(weft.models.Tokenizer(name).tokenize_batch, sentences())


def in_tokenizers(name: str, package: Any, threads: int) -> Run:
    path = importlib.import_module("huggingface_hub").hf_hub_download(name, "tokenizer.json")
    return partial(package.Tokenizer.from_file(path).encode_batch, sentences())


def some_tokens(encodings: Any) -> Any:
    return [(each.ids, each.offsets) for each in encodings[::20]]


WORKLOADS = [
    Workload(
        f"tokenizing, {kind}",
        [
            Engine("weft", "weft", partial(in_weft, name), some_tokens),
            Engine("tokenizers", "tokenizers", partial(in_tokenizers, name), some_tokens),
        ],
    )
    for kind, name in MODELS.items()
]
