"""Prints weft's times on a device beside PyTorch's, if that is installed and has the device.

usage: gpu_race.py PATH/TO/weft-gpu-times DEVICE [--small]
"""

from __future__ import annotations

import json
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any


class Peer:
    """PyTorch on the same device, timed as benchmarks/gpu.cpp times weft."""

    def __init__(self, device: str) -> None:
        import torch

        kind, _, index = device.partition(":")
        self.torch = torch
        self.wait: Callable[[], None]
        if kind == "cpu":
            self.device, self.wait = "cpu", lambda: None
        elif kind == "metal" and torch.backends.mps.is_available():
            self.device, self.wait = "mps", torch.mps.synchronize
        elif torch.cuda.is_available():
            # PyTorch has no Vulkan, so that is held against the first GPU that it has.
            self.device = f"cuda:{index if index and kind != 'vulkan' else 0}"
            self.wait = lambda: torch.cuda.synchronize(self.device)
        else:
            raise LookupError(f"PyTorch {torch.__version__} has no GPU here")
        # weft keeps all of f32's digits.
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cuda.matmul.allow_tf32 = False

    def seconds_per_call(self, name: str, dtype: str, shapes: list[list[int]]) -> float:
        torch = self.torch
        functional = torch.nn.functional
        ops: dict[str, Any] = {
            "launch": torch.add,
            "copy": torch.clone,
            "add": torch.add,
            "softmax": lambda x: torch.softmax(x, -1),
            "norm": lambda x: functional.layer_norm(x, x.shape[-1:]),
            "matmul": torch.matmul,
            "convolution": lambda x, w: functional.conv2d(x, w, padding=1),
            "attention": lambda *x: functional.scaled_dot_product_attention(*x, is_causal=True),
        }
        op = ops[name]
        element = {"f32": torch.float32, "f16": torch.float16}[dtype]
        inputs = [torch.randn(shape, dtype=element, device=self.device) for shape in shapes]

        def seconds_for(calls: int) -> float:
            self.wait()
            start = time.perf_counter()
            for _ in range(calls):
                op(*inputs)
            self.wait()
            return time.perf_counter() - start

        seconds_for(1)
        calls = 1
        while seconds_for(calls) < 0.02:
            calls *= 2
        return min(seconds_for(calls) for _ in range(5)) / calls


def main(command: list[str]) -> int:
    if len(command) < 2:
        print(__doc__, file=sys.stderr)
        return 2
    ours = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    peer = None
    try:
        peer = Peer(command[1])
        print(f"Beside PyTorch {peer.torch.__version__} on {peer.device}")
    except (ImportError, LookupError) as error:
        print(f"There is no peer: {error}")

    print(f"{'':18}{'weft us':>12}{'PyTorch us':>12}{'ratio':>8}  shapes")
    for line in ours.stdout.splitlines():
        name, dtype, seconds, *shapes = line.split("\t")
        beside = ""
        if peer:
            theirs = peer.seconds_per_call(name, dtype, [json.loads(shape) for shape in shapes])
            beside = f"{theirs * 1e6:12.1f}{theirs / float(seconds):8.2f}"
        print(f"{name:13}{dtype:5}{float(seconds) * 1e6:12.1f}{beside:20}  {' '.join(shapes)}")
    return ours.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
