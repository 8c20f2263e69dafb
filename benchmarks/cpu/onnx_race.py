"""Times weft, ONNX Runtime and OpenVINO on the same ONNX files, each run in a new process."""

from __future__ import annotations

import importlib
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from generation import output_of
from gguf_race import peak_megabytes

MINILM = "Xenova/all-MiniLM-L6-v2:onnx/model.onnx"
NAMES = {"weft": "weft", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
FIGURES = ["repeated run, ms", "at a new size, ms", "first answer, ms", "peak memory, MB"]
# The sizes of a free axis: for the repeated run, and then for the runs at new sizes.
BATCHES, LENGTHS = [1, 2, 3, 4], [128, 96, 160, 64]
LEAST_RUNS = 5

Feed = dict[str, tuple[str, list[int]]]  # Each input's NumPy dtype and its shape.
Run = Callable[[dict[str, Any]], Any]  # From the inputs to the first output, as arrays.


def load_in_weft(weft: Any, path: str, threads: int) -> Run:
    model = weft.onnx.load(path)
    name = model.outputs[0].name
    return lambda arrays: model.run({k: weft.from_dlpack(v) for k, v in arrays.items()})[name]


def load_in_onnxruntime(onnxruntime: Any, path: str, threads: int) -> Run:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda arrays: session.run(None, arrays)[0]


def load_in_openvino(openvino: Any, path: str, threads: int) -> Run:
    # By default it computes in bf16 where the processor can.
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda arrays: request.infer(arrays, share_inputs=True, share_outputs=True)[0]


LOADERS = {"weft": load_in_weft, "onnxruntime": load_in_onnxruntime, "openvino": load_in_openvino}


def describe(model: str, fixed: dict[str, int]) -> tuple[str, list[Feed]]:
    """The model's path, and its inputs at each size. A first axis varies only if no other can."""
    weft = importlib.import_module("weft")
    repository, _, file = model.partition(":")
    path = model if Path(model).exists() else str(weft.models.Source(repository).path(file))
    ports = [port for port in weft.onnx.inspect(path).inputs if not port.is_optional]
    for port in ports:
        if port.dtype is None or port.shape is None:
            sys.exit(f"{model} does not state the type of its input {port.name}")

    def stated(axis: Any) -> int | None:
        size: int | None = fixed.get(axis.name, axis.size)
        return size

    has_lengths = any(stated(axis) is None for port in ports for axis in port.shape[1:])
    feeds: list[Feed] = []
    for batch, length in zip(BATCHES, LENGTHS):
        feed: Feed = {}
        for port in ports:
            free = [1 if has_lengths else batch] + [length] * len(port.shape)
            sizes = zip(map(stated, port.shape), free)
            dtype = str(weft.zeros(1, dtype=port.dtype).numpy().dtype)
            feed[port.name] = (dtype, [other if size is None else size for size, other in sizes])
        if feed not in feeds:
            feeds.append(feed)
    return path, feeds


def run_once(name: str, path: str, feeds: list[Feed], threads: int, seconds: float) -> Any:
    """The figures of this process, and the first output's size and mean magnitude.

    Importing the package is not counted. Floats are random, and integers are ones.
    """
    numpy, package = importlib.import_module("numpy"), importlib.import_module(name)
    random = numpy.random.default_rng(0)
    first, *others = (
        {
            port: (random.random(shape) if "float" in dtype else numpy.ones(shape)).astype(dtype)
            for port, (dtype, shape) in feed.items()
        }
        for feed in feeds
    )
    memory_before, start = peak_megabytes(), time.perf_counter()
    run = LOADERS[name](package, path, threads)
    output = run(first)
    first_answer = (time.perf_counter() - start) * 1e3
    answer = [numpy.asarray(output).size, float(numpy.abs(numpy.asarray(output)).mean())]

    def milliseconds(arrays: dict[str, Any]) -> float:
        before = time.perf_counter()
        run(arrays)
        return (time.perf_counter() - before) * 1e3

    times: list[float] = []
    while len(times) < LEAST_RUNS or sum(times) < seconds * 1e3:
        times.append(milliseconds(first))
    fresh = statistics.mean(map(milliseconds, others)) if others else None
    figures = [statistics.median(times), fresh, first_answer, peak_megabytes() - memory_before]
    return {"figures": figures, "answer": answer}


def least(columns: list[list[float | None]]) -> list[float | None]:
    return [min(filter(None, each), default=None) for each in zip(*columns)]


def cells(values: list[float | None]) -> list[str]:
    return ["" if value is None else f"{value:.{2 if value < 100 else 0}f}" for value in values]


def measure(
    models: list[str],
    axes: dict[str, int],
    pythons: dict[str, str],
    package: Path,
    threads: int,
    rounds: int,
    seconds: float,
) -> list[list[str]]:
    """The rows of a table. `pythons` has a Python for each engine, and weft is in `package`."""

    def ask(engine: str, *arguments: object) -> Any:
        environment = {**os.environ, "PYTHONPATH": str(package)} if engine == "weft" else None
        return output_of(pythons[engine], __file__, json.dumps(arguments), environment=environment)

    rows, all_ratios = [], []
    for model in models:
        path, feeds = ask("weft", "describe", model, axes)
        runs: dict[str, list[Any]] = {engine: [] for engine in pythons}
        for number in range(rounds):
            print(f"round {number + 1} of {rounds}: {model}", file=sys.stderr)
            for engine, results in runs.items():
                results.append(ask(engine, "run", engine, path, feeds, threads, seconds))
        size, magnitude = runs["weft"][0]["answer"]
        best = {}
        for engine, results in runs.items():
            its_size, its_magnitude = results[0]["answer"]
            if its_size != size or not abs(its_magnitude - magnitude) <= 0.02 * magnitude:
                print(f"{model}: weft's answer is not {NAMES[engine]}'s", file=sys.stderr)
            best[engine] = least([result["figures"] for result in results])
            rows.append([model, NAMES[engine], *cells(best[engine])])
        ours = best.pop("weft")
        if best:
            pairs = zip(ours, least(list(best.values())))
            all_ratios.append([theirs / own if own and theirs else None for own, theirs in pairs])
            rows.append([model, "ratio", *cells(all_ratios[-1])])
    if len(all_ratios) > 1:
        columns = [[ratio for ratio in column if ratio] for column in zip(*all_ratios)]
        means = [statistics.geometric_mean(column) if column else None for column in columns]
        rows.append(["geometric mean", "ratio", *cells(means)])
    return rows


if __name__ == "__main__":
    # Without this module, importing OpenVINO sends no usage statistics.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    task, *arguments = json.loads(sys.argv[1])
    print(json.dumps(describe(*arguments) if task == "describe" else run_once(*arguments)))
