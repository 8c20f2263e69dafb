"""Embeds 1,000 sentences of mixed lengths with all-MiniLM-L6-v2, from strings to rows.

The peers sort the sentences by length and run them in batches of 32, as sentence-transformers does
by default, so little of their work goes to padding.
"""

from __future__ import annotations

import importlib
import random
from typing import Any

from task_race import Engine, Run, Workload

NAME = "sentence-transformers/all-MiniLM-L6-v2"
EXPORT = "Xenova/all-MiniLM-L6-v2"
MAX_LENGTH = 256
BATCH_SIZE = 32
WORDS = """
    A loom holds the warp under tension while the weaver passes the weft through it, row after row.
    The oldest ones were pegged to the ground, and later ones stood upright or had treadles. In 1804
    Joseph Marie Jacquard built a machine whose punched cards chose the threads to lift, so that
    one worker could make patterns that had taken two. Cloth became cheaper, and the cards went on
    to carry the programs of the first computers.
""".split()


def sentences() -> list[str]:
    """Half have fewer than 20 words, and the longest fill the model's context."""
    draw = random.Random(0)
    lengths = [max(round(draw.lognormvariate(3, 0.75)), 1) for _ in range(1000)]
    return [" ".join(draw.choices(WORDS, k=length)) for length in lengths]


def in_weft(weft: Any, threads: int) -> Run:
    encoder, texts = weft.models.Encoder(NAME), sentences()
    return lambda: encoder.embed(texts).numpy()


def in_sentence_transformers(package: Any, threads: int) -> Run:
    model, texts = package.SentenceTransformer(NAME, device="cpu"), sentences()
    return lambda: model.encode(texts, batch_size=BATCH_SIZE)


def in_onnx_runtime(runtime: Any, threads: int) -> Run:
    np = importlib.import_module("numpy")
    download = importlib.import_module("huggingface_hub").hf_hub_download
    tokenizer = importlib.import_module("tokenizers").Tokenizer.from_file(
        download(NAME, "tokenizer.json")
    )
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_LENGTH)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    session = runtime.InferenceSession(download(EXPORT, "onnx/model.onnx"), options)
    texts = sentences()

    def embed(tokens: list[list[int]]) -> Any:
        ids = np.zeros((len(tokens), max(map(len, tokens))), np.int64)
        mask = np.zeros_like(ids)
        for row, each in enumerate(tokens):
            ids[row, : len(each)], mask[row, : len(each)] = each, 1
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        sums = (mask[:, None].astype(np.float32) @ session.run(None, inputs)[0])[:, 0]
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    def run() -> Any:
        tokens = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
        order = sorted(range(len(tokens)), key=lambda text: -len(tokens[text]))
        batches = [order[start : start + BATCH_SIZE] for start in range(0, len(order), BATCH_SIZE)]
        rows = np.concatenate([embed([tokens[text] for text in batch]) for batch in batches])
        return rows[np.argsort(order)]

    return run


def some_rows(rows: Any) -> Any:
    return rows[::20].tolist()


def are_alike(ours: list[list[float]], theirs: list[list[float]]) -> bool:
    """The rows have unit length, so their products are cosines."""
    return all(sum(x * y for x, y in zip(a, b)) > 0.9999 for a, b in zip(ours, theirs))


ENGINES = [
    Engine("weft", "weft", in_weft, some_rows),
    Engine("sentence-transformers", "sentence_transformers", in_sentence_transformers, some_rows),
    Engine("ONNX Runtime", "onnxruntime", in_onnx_runtime, some_rows),
]
WORKLOADS = [Workload("embedding", ENGINES, are_alike)]
