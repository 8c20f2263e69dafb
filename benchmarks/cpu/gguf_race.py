"""Times weft and llama.cpp on the same GGUF files, each run in a new process."""

from __future__ import annotations

import importlib
import json
import os
import random
import re
import statistics
import sys
import time
from pathlib import Path
from typing import Any, Protocol

from generation import output_of

PROMPT, DEPTH, STEPS = 512, 2048, 32
CAPACITY = DEPTH + 4 * STEPS
# Each figure's heading, its format, and whether more of it is better.
FIGURES = [
    (f"prompt of {PROMPT}, tokens/s", ".0f", True),
    ("generating, tokens/s", ".1f", True),
    (f"after {DEPTH:,}, tokens/s", ".1f", True),
    ("first token, s", ".2f", False),
    ("peak memory, MB", ".0f", False),
]


class Engine(Protocol):
    vocabulary: int

    def read(self, tokens: list[int]) -> None:
        """Adds the tokens to the cache, and computes the next one's logits."""

    def forget(self) -> None:
        """Empties the cache."""


class Weft:
    def __init__(self, weft: Any, path: str) -> None:
        decoder = weft.models.Decoder(path)
        self.sequence = weft.models.Sequence(decoder, CAPACITY)
        self.vocabulary: int = decoder.vocabulary_size

    def read(self, tokens: list[int]) -> None:
        self.sequence.append(tokens)

    def forget(self) -> None:
        self.sequence.truncate(0)


class LlamaCpp:
    def __init__(self, llama_cpp: Any, path: str, threads: int, flash_attention: bool) -> None:
        self.model = llama_cpp.Llama(
            path,
            n_ctx=CAPACITY,
            n_threads=threads,
            n_threads_batch=threads,
            flash_attn=flash_attention,
            verbose=False,
        )
        self.vocabulary: int = self.model.n_vocab()

    def read(self, tokens: list[int]) -> None:
        self.model.eval(tokens)

    def forget(self) -> None:
        self.model.reset()


def peak_megabytes() -> float:
    found = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024 / 1e6


def run_once(name: str, path: str, threads: int, flash_attention: bool) -> list[float]:
    """The figures of this process. Importing the package is not counted."""
    package = importlib.import_module(name)
    memory_before, start = peak_megabytes(), time.perf_counter()
    engine: Engine = (
        Weft(package, path) if name == "weft" else LlamaCpp(package, path, threads, flash_attention)
    )
    engine.read([1] * 8)
    first_token = time.perf_counter() - start
    tokens = random.Random(0).choices(range(engine.vocabulary), k=DEPTH)

    def tokens_per_second(pieces: list[list[int]]) -> float:
        before = time.perf_counter()
        for piece in pieces:
            engine.read(piece)
        return sum(map(len, pieces)) / (time.perf_counter() - before)

    def generating() -> float:
        return max(tokens_per_second([[token] for token in tokens[:STEPS]]) for _ in range(2))

    early = generating()
    engine.forget()
    prompt = tokens_per_second([tokens[:PROMPT]])
    engine.read(tokens[PROMPT:])
    return [prompt, early, generating(), first_token, peak_megabytes() - memory_before]


def best_of(runs: list[list[float]]) -> list[float]:
    return [(max if more else min)(each) for (_, _, more), each in zip(FIGURES, zip(*runs))]


def measure(
    files: list[Path], python: Path, package: Path, peer: str | None, threads: int, rounds: int
) -> list[list[str]]:
    """The rows of a table. `python` finds weft in `package`, and `peer` has llama-cpp-python."""
    environment = {**os.environ, "PYTHONPATH": str(package)}
    rows, all_ratios = [], []
    for path in files:
        ours, theirs = [], []
        for number in range(rounds):
            print(f"round {number + 1} of {rounds}: {path.name}", file=sys.stderr)
            ours.append(
                output_of(python, __file__, "weft", path, threads, 0, environment=environment)
            )
            # Flash attention helps some of llama.cpp's figures and hurts others.
            for flash_attention in (0, 1) if peer else ():
                theirs.append(output_of(peer, __file__, "llama_cpp", path, threads, flash_attention))
        for name, runs in (("weft", ours), ("llama.cpp", theirs)):
            cells = [format(value, form) for value, (_, form, _) in zip(best_of(runs), FIGURES)]
            if cells:
                rows.append([path.stem, name, *cells])
        if theirs:
            pairs = zip(best_of(ours), best_of(theirs), FIGURES)
            all_ratios.append([a / b if more else b / a for a, b, (_, _, more) in pairs])
            rows.append([path.stem, "ratio", *(f"{ratio:.2f}" for ratio in all_ratios[-1])])
    if len(all_ratios) > 1:
        means = map(statistics.geometric_mean, zip(*all_ratios))
        rows.append(["geometric mean", "ratio", *(f"{mean:.2f}" for mean in means)])
    return rows


if __name__ == "__main__":
    print(json.dumps(run_once(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4] == "1")))
