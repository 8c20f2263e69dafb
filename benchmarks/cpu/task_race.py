"""Times weft and its peers on the workloads of benchmarks/tasks, each run in a new process.

Each file there has a list, WORKLOADS. Every engine's Python loads all the files, so they import
what is not in the standard library inside their functions.
"""

from __future__ import annotations

import importlib
import importlib.util
import json
import operator
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from generation import output_of
from gguf_race import peak_megabytes

FOLDER = Path(__file__).parents[1] / "tasks"
FIGURES = ["repeated run, ms", "first answer, ms", "peak memory, MB", "time over weft's"]
THREAD_VARIABLES = ["WEFT_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"]
LEAST_RUNS = 2

Run = Callable[[], Any]


@dataclass
class Engine:
    name: str
    package: str  # "weft", or the peer's. An engine whose package is not installed is left out.
    load: Callable[[Any, int], Run]  # From that package and the threads to the work to time.
    summarize: Callable[[Any], Any] = lambda result: result  # Its result as JSON; not timed.


@dataclass
class Workload:
    name: str
    engines: list[Engine]  # weft's comes first.
    agree: Callable[[Any, Any], bool] = operator.eq  # weft's summary, and another engine's.


@dataclass
class Launcher:
    python: str
    environment: dict[str, str]


def all_workloads() -> list[Workload]:
    workloads = []
    for path in sorted(FOLDER.glob("*.py")):
        spec = importlib.util.spec_from_file_location(f"task_{path.stem}", path)
        assert spec and spec.loader
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        workloads += module.WORKLOADS
    return workloads


def run_once(workload: str, name: str, threads: int, seconds: float) -> Any:
    """The figures of this process, and its answer. Importing the package is not counted."""
    engines = next(each for each in all_workloads() if each.name == workload).engines
    engine = next(each for each in engines if each.name == name)
    package = importlib.import_module(engine.package)
    memory_before, start = peak_megabytes(), time.perf_counter()
    run = engine.load(package, threads)
    result = run()
    first_answer = time.perf_counter() - start
    times: list[float] = []
    while len(times) < LEAST_RUNS or sum(times) < seconds:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    figures = [min(times) * 1e3, first_answer * 1e3, peak_megabytes() - memory_before]
    return {"figures": figures, "answer": engine.summarize(result)}


def measure(
    workloads: list[Workload],
    launchers: dict[str, Launcher],
    threads: int,
    rounds: int,
    seconds: float,
) -> list[list[str]]:
    """The rows of a table. The engines take turns, and each keeps its least figures."""

    def ask(workload: Workload, engine: Engine) -> Any:
        launcher = launchers[engine.package]
        environment = {**launcher.environment, **dict.fromkeys(THREAD_VARIABLES, str(threads))}
        arguments = json.dumps([workload.name, engine.name, threads, seconds])
        return output_of(launcher.python, __file__, arguments, environment=environment)

    rows = []
    for workload in workloads:
        engines = [engine for engine in workload.engines if engine.package in launchers]
        turns = []
        for number in range(rounds):
            print(f"round {number + 1} of {rounds}: {workload.name}", file=sys.stderr)
            turns.append([ask(workload, engine) for engine in engines])
        ours = min(turn[0]["figures"][0] for turn in turns)
        for engine, runs in zip(engines, zip(*turns)):
            if not workload.agree(turns[0][0]["answer"], runs[0]["answer"]):
                print(f"{workload.name}: weft's answer is not {engine.name}'s", file=sys.stderr)
            best = [min(column) for column in zip(*(run["figures"] for run in runs))]
            cells = [f"{value:.{1 if value < 100 else 0}f}" for value in best]
            rows.append([workload.name, engine.name, *cells, f"{best[0] / ours:.2f}"])
    return rows


if __name__ == "__main__":
    print(json.dumps(run_once(*json.loads(sys.argv[1]))))
