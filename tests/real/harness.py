"""What the comparisons with real checkpoints share. They download their models.

Each `test_NAME` method of a `FILE_test.py` in this folder is the test `real/FILE/NAME` of
`ctest --preset real`, which runs it with the Python that WEFT_PYTHON names. A file's docstring
lists the packages that it needs. Those that import weft need a build with WEFT_BUILD_PYTHON.
"""

import os
import subprocess
from pathlib import Path

import torch

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(os.environ.get("WEFT_PROGRAMS", ROOT / "build/release/bin"))
MANUAL = (ROOT / "docs/performance.md").read_text()
TEXTS = [
    "The capital of France is",
    "def fibonacci(n):\n    ",
    "Größe, 日本語 and 🧵: 1234",
    MANUAL[:1500],
]


def run(program, *arguments, text=None):
    """The standard output of one of weft's programs, which reads `text`."""
    command = [PROGRAMS / program, *map(str, arguments)]
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def least_cosine(ours, theirs):
    """Between the matching rows of two tensors, arrays or lists of one shape."""
    ours, theirs = (torch.as_tensor(rows).detach().double() for rows in (ours, theirs))
    assert ours.shape == theirs.shape, f"{ours.shape} is not {theirs.shape}"
    cosine = torch.cosine_similarity(ours, theirs, dim=-1).min().item()
    print(f"least cosine: {cosine:.9f}")
    return cosine
