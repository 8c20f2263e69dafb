"""Measures one thing in PyTorch or ONNX Runtime, and prints it as weft-bench does.

usage: peer.py pytorch|torch.compile|onnxruntime|serve SECONDS [WORKLOAD...]
"""

from __future__ import annotations

import ctypes
import importlib
import io
import itertools
import json
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from peer_workloads import WORKLOADS, Work, transformer

CALLERS = 8
BATCH_SIZES = (1, 2, 1, 4, 1, 3, 8, 2, 1, 6, 16)


def session_for(work: Work, threads: int, **export: Any) -> Any:
    onnxruntime = importlib.import_module("onnxruntime")
    model = io.BytesIO()
    inputs = tuple(work.inputs)
    torch.onnx.export(work.module.eval(), inputs, model, dynamo=False, opset_version=20, **export)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.getvalue(), options)


def compiled(work: Work) -> Any:
    config: Any = importlib.import_module("torch._inductor.config")
    config.freezing = work.labels is None
    # Where Sleef is a library of its own, torch.compile does not find it and emits scalar code.
    for sleef in Path(sys.prefix, "lib").glob("libsleef.so.?"):
        ctypes.CDLL(str(sleef), ctypes.RTLD_GLOBAL)
        config.cpp.vec_isa_ok = True
    torch.compiler.reset()
    return torch.compile(work.module, dynamic=False)


def call_of(work: Work, engine: str) -> Callable[[], Any]:
    if engine == "onnxruntime":
        session = session_for(work, torch.get_num_threads())
        feed = {port.name: x.numpy() for port, x in zip(session.get_inputs(), work.inputs)}
        return lambda: session.run(None, feed)[0]
    module = compiled(work) if engine == "torch.compile" else work.module
    if work.labels is None:
        return lambda: module(*work.inputs)
    adam = torch.optim.AdamW(work.module.parameters(), fused=True)

    def step() -> Any:
        loss = torch.nn.functional.cross_entropy(module(*work.inputs), work.labels)
        loss.backward()
        adam.step()
        adam.zero_grad()
        return loss.detach()

    return step


def peak_bytes(call: Callable[[], Any]) -> int:
    """The most that PyTorch's allocator holds during a call, beyond what it held before."""
    with torch.profiler.profile(profile_memory=True) as profile:
        call()
    events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    return int(max(itertools.accumulate(e.nbytes() for e in events if e.name() == "[memory]")))


def measure(work: Work, engine: str, seconds: float) -> dict[str, float] | None:
    """Nothing for work that the engine cannot do."""
    trains = work.labels is not None
    if engine == "onnxruntime" and (trains or work.inputs[0].dtype == torch.bfloat16):
        return None
    with torch.set_grad_enabled(trains):
        call = call_of(work, engine)
        elements = torch.as_tensor(call()).numel()
        times: list[float] = []
        deadline = time.perf_counter() + seconds
        while len(times) < 5 or time.perf_counter() < deadline:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        memory = {"peak_bytes": peak_bytes(call)} if trains and engine == "pytorch" else {}
    return {"seconds": min(times), "elements": elements, **memory}


def serve(seconds: float, threads: int) -> dict[str, float]:
    batches = [torch.randn(rows, 32, 256) for rows in BATCH_SIZES]
    work = Work(transformer(2, 256, 4, False), batches[1:2])
    session = session_for(work, threads, input_names=["x"], dynamic_axes={"x": [0]})
    feeds = [{"x": batch.numpy()} for batch in batches]
    for feed in feeds:
        session.run(None, feed)

    def send(caller: int) -> list[tuple[float, int]]:
        calls: list[tuple[float, int]] = []
        while not calls or time.perf_counter() < first + seconds:
            start = time.perf_counter()
            rows = len(session.run(None, feeds[(caller + len(calls)) % len(feeds)])[0])
            calls.append((time.perf_counter() - start, rows))
        return calls

    first = time.perf_counter()
    with ThreadPoolExecutor(CALLERS) as pool:
        calls = sorted(itertools.chain.from_iterable(pool.map(send, range(CALLERS))))
    return {
        "rows_per_second": sum(rows for _, rows in calls) / (time.perf_counter() - first),
        "median": calls[len(calls) // 2][0],
        "p99": calls[len(calls) * 99 // 100][0],
    }


def main(task: str, seconds: str, *names: str) -> None:
    warnings.simplefilter("ignore")
    result: object
    if task == "serve":
        # With many callers, one thread for each call may do better than all threads.
        tries = [serve(float(seconds), threads) for threads in (1, torch.get_num_threads())]
        result = max(tries, key=lambda service: service["rows_per_second"])
    else:
        result = {name: measure(WORKLOADS[name](), task, float(seconds)) for name in names}
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
