"""Measures this machine's limits, and weft beside the peers that are installed."""

from __future__ import annotations

import argparse
import json
import math
import os
import platform
import re
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import chart
import generation
import gguf_race
import onnx_race
import task_race

PEER = str(Path(__file__).with_name("peer.py"))
# The peers at their best: glibc keeps freed memory, so they pay no page faults in each call.
PEER_ENVIRONMENT = {**os.environ, "MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**32)}
EAGER, COMPILED, PYTORCH, ONNX = "weft", "weft compiled", "PyTorch", "ONNX Runtime"
# Without this module, importing OpenVINO sends no usage statistics.
NO_TELEMETRY = "import sys; sys.modules['openvino_telemetry'] = None"
CHARTED = r"matmul|8 rows|attention|3x3|Net|encoder|training"

Results = dict[str, dict[str, dict[str, float]]]  # By workload, and then by engine.


def ask(command: list[str], seconds: float, names: list[str] | None = None) -> Any:
    environment = PEER_ENVIRONMENT if PEER in command else None
    done = subprocess.run(
        [*command, str(seconds), *(names or [])], capture_output=True, text=True, env=environment
    )
    if done.returncode != 0:
        sys.exit(f"scripts/bench: {' '.join(command)} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def version_of(python: str, modules: str) -> str | None:
    """That of the last module, if this Python has them all."""
    code = f"{NO_TELEMETRY}; import {modules} as last; print(last.__version__)"
    try:
        done = subprocess.run([python, "-c", code], capture_output=True, text=True)
    except OSError as error:
        sys.exit(f"scripts/bench: cannot run {python}: {error.strerror}")
    return done.stdout.strip() if done.returncode == 0 else None


def find_engines(options: argparse.Namespace) -> dict[str, list[str]]:
    engines = {EAGER: [options.program, "eager"], COMPILED: [options.program, "compiled"]}
    if version := version_of(options.python, "torch"):
        engines[PYTORCH] = [options.python, PEER, "pytorch"]
        engines["torch.compile"] = [options.python, PEER, "torch.compile"]
    print(f"{PYTORCH}: {version or 'not installed'}")
    python = options.onnxruntime_python or options.python
    if version := version_of(python, "torch, onnx, onnxruntime"):
        engines[ONNX] = [python, PEER, "onnxruntime"]
    print(f"{ONNX}: {version or 'not installed, or without torch and onnx to export to it'}")
    return engines


def processor() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return found[1] if found else platform.machine()


def race(engines: dict[str, list[str]], names: list[str], options: argparse.Namespace) -> Results:
    """The engines take turns, and each keeps its shortest times."""
    results: Results = {name: {} for name in names}
    for number in range(options.rounds):
        for engine, command in engines.items():
            print(f"round {number + 1} of {options.rounds}: {engine}", file=sys.stderr)
            for name, now in ask(command, options.seconds, names).items():
                if now and now["seconds"] < results[name].get(engine, {}).get("seconds", math.inf):
                    results[name][engine] = now
    for name, by_engine in results.items():
        if len({result["elements"] for result in by_engine.values()}) > 1:
            sys.exit(f"scripts/bench: the engines' results for '{name}' differ in size")
    return results


def ratios_of(by_engine: dict[str, dict[str, float]]) -> list[float]:
    """Eager against PyTorch, and compiled against the best peer."""
    if PYTORCH not in by_engine:
        return []
    times = {engine: result["seconds"] for engine, result in by_engine.items()}
    eager, compiled = times.pop(EAGER), times.pop(COMPILED)
    return [times[PYTORCH] / eager, min(times.values()) / compiled]


def print_table(heads: list[str], rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(heads, *rows)]
    print()
    for row in [heads, ["-" * width for width in widths], *rows]:
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(row, widths)), "|")


def print_results(engines: list[str], results: Results) -> None:
    times, memory = [], []
    for name, of in results.items():
        cells = [f"{of[each]['seconds'] * 1e3:.3g}" if each in of else "" for each in engines]
        times.append([name, *cells, *(f"{ratio:.2f}" for ratio in ratios_of(of))])
        if peaks := [
            f"{each['peak_bytes'] / 1e6:.1f}" for each in of.values() if "peak_bytes" in each
        ]:
            memory.append([name, *peaks])
    if columns := list(zip(*filter(None, map(ratios_of, results.values())))):
        means = [f"{statistics.geometric_mean(column):.2f}" for column in columns]
        times.append(["geometric mean", *[""] * len(engines), *means])
    print_table(["ms", *engines, *["eager ratio", "compiled ratio"] * (PYTORCH in engines)], times)
    if memory:
        print_table(["peak of a step, MB", *(e for e in (EAGER, PYTORCH) if e in engines)], memory)


def print_service(engines: dict[str, list[str]], options: argparse.Namespace) -> None:
    servers = {name: [*engines[name][:-1], "serve"] for name in (COMPILED, ONNX) if name in engines}
    rounds = [
        {name: ask(command, 20 * options.seconds) for name, command in servers.items()}
        for _ in range(options.rounds)
    ]
    rows = []
    for name in servers:
        best = max((each[name] for each in rounds), key=lambda service: service["rows_per_second"])
        latencies = [f"{best[key] * 1e3:.1f}" for key in ("median", "p99")]
        rows.append([name, f"{best['rows_per_second']:.0f}", *latencies])
    print_table(["server, 8 callers", "sequences/s", "median ms", "p99 ms"], rows)


def print_generation(options: argparse.Namespace) -> None:
    version = version_of(options.python, "torch, transformers")
    print(f"{processor()}; transformers: {version or 'not installed'}")
    peer = options.python if version else None
    programs = Path(options.program).parent
    print_table(
        [options.model, ""],
        generation.measure(programs, options.model, peer, options.rounds, PEER_ENVIRONMENT),
    )


def print_gguf_race(options: argparse.Namespace) -> None:
    version = version_of(options.python, "llama_cpp")
    limits = ask([options.program, "limits"], 5 * options.seconds)
    print(
        f"{limits['threads']} threads of {processor()}:",
        f"{limits['bytes_per_second'] / 1e9:.1f} GB/s from memory;",
        f"llama-cpp-python: {version or 'not installed'}",
    )
    build = Path(options.program).parents[1]
    rows = gguf_race.measure(
        options.gguf,
        python=build.parent / "python/bin/python",
        package=build / "python",
        peer=options.python if version else None,
        threads=limits["threads"],
        rounds=options.rounds,
    )
    print_table(["file", "", *(heading for heading, _, _ in gguf_race.FIGURES)], rows)


def print_onnx_race(options: argparse.Namespace) -> None:
    build = Path(options.program).parents[1]
    pythons = {"weft": str(build.parent / "python/bin/python")}
    threads = ask([options.program, "limits"], 0)["threads"]
    print(f"{threads} threads of {processor()}")
    peers = {"onnxruntime": options.onnxruntime_python, "openvino": None}
    for peer, own_python in peers.items():
        python = own_python or options.python
        version = version_of(python, peer)
        print(f"{onnx_race.NAMES[peer]}: {version or 'not installed'}")
        if version:
            pythons[peer] = python
    rows = onnx_race.measure(
        options.onnx or [onnx_race.MINILM],
        axes=dict(options.axis),
        pythons=pythons,
        package=build / "python",
        threads=threads,
        rounds=options.rounds,
        seconds=5 * options.seconds,
    )
    print_table(["model", "", *onnx_race.FIGURES], rows)


def print_task_race(options: argparse.Namespace) -> None:
    workloads = [each for each in task_race.all_workloads() if options.only.search(each.name)]
    if not workloads:
        names = ", ".join(f"'{each.name}'" for each in task_race.all_workloads())
        sys.exit(f"scripts/bench: no workload matches '{options.only.pattern}'; there are {names}")
    build = Path(options.program).parents[1]
    threads = ask([options.program, "limits"], 0)["threads"]
    print(f"{threads} threads of {processor()}")
    own = {**os.environ, "PYTHONPATH": str(build / "python")}
    launchers = {"weft": task_race.Launcher(str(build.parent / "python/bin/python"), own)}
    packages = {engine.package for each in workloads for engine in each.engines}
    for package in sorted(packages - {"weft"}):
        version = version_of(options.python, package)
        print(f"{package}: {version or 'not installed'}")
        if version:
            launchers[package] = task_race.Launcher(options.python, PEER_ENVIRONMENT)
    rows = task_race.measure(workloads, launchers, threads, options.rounds, 5 * options.seconds)
    print_table(["workload", "", *task_race.FIGURES], rows)


def axis_size(setting: str) -> tuple[str, int]:
    name, _, size = setting.rpartition("=")
    if not name or not size.isdecimal():
        raise argparse.ArgumentTypeError(f"'{setting}' is not NAME=SIZE")
    return name, int(size)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--program", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--only", default="", metavar="REGEX", help="of workloads, and 'server'")
    parser.add_argument("--rounds", type=int, default=3, metavar="N")
    parser.add_argument("--seconds", type=float, default=0.2, help="for each workload in a round")
    parser.add_argument(
        "--python", default="python3", metavar="PATH", help="one that has the peers"
    )
    parser.add_argument("--onnxruntime-python", metavar="PATH", help="if that is another one")
    parser.add_argument("--model", metavar="NAME", help="time this pretrained decoder instead")
    parser.add_argument(
        "--gguf", type=Path, nargs="+", metavar="FILE", help="race llama.cpp on these instead"
    )
    parser.add_argument(
        "--onnx",
        nargs="*",
        metavar="MODEL",
        help="race ONNX Runtime and OpenVINO instead, on these files or OWNER/REPO:FILE of the Hub;"
        " by default on MiniLM",
    )
    parser.add_argument(
        "--tasks",
        action="store_true",
        help="race pretrained models at their tasks instead; --only chooses among the workloads",
    )
    parser.add_argument(
        "--axis",
        type=axis_size,
        action="append",
        default=[],
        metavar="NAME=SIZE",
        help="fix an axis of the ONNX models' inputs",
    )
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the main ratios there")
    options = parser.parse_args()
    if options.rounds < 1 or not 0 <= options.seconds < math.inf:
        parser.error("expected 1 round or more, and seconds that are not negative")
    if options.chart and not options.chart.parent.is_dir():
        parser.error(f"--chart: there is no folder {options.chart.parent}")
    for path in options.gguf or []:
        if not path.is_file():
            parser.error(f"--gguf: there is no file {path}")
    for model in options.onnx or []:
        if not Path(model).is_file() and ":" not in model:
            parser.error(f"--onnx: {model} is neither a file nor OWNER/REPO:FILE")
    try:
        options.only = re.compile(options.only)
    except re.error as error:
        parser.error(f"--only: {error}")
    return options


def main() -> None:
    options = parse()
    if options.gguf:
        return print_gguf_race(options)
    if options.onnx is not None:
        return print_onnx_race(options)
    if options.tasks:
        return print_task_race(options)
    if options.model:
        return print_generation(options)
    names = [name for name in ask([options.program, "names"], 0) if options.only.search(name)]
    if not names and not options.only.search("server"):
        sys.exit(f"scripts/bench: no workload matches '{options.only.pattern}'")
    engines = find_engines(options)
    charted = [name for name in names if re.search(CHARTED, name)]
    if options.chart and not (charted and PYTORCH in engines):
        sys.exit(f"scripts/bench: a chart needs PyTorch, and a workload that matches {CHARTED}")
    limits = ask([options.program, "limits"], 5 * options.seconds)
    machine = f"{limits['threads']} threads of {processor()}"
    print(
        f"{machine}: at most {limits['flops'] / 1e9:.0f} GFLOP/s in f32,",
        f"and {limits['bytes_per_second'] / 1e9:.1f} GB/s from memory",
    )

    if names:
        results = race(engines, names, options)
        print_results(list(engines), results)
    if options.only.search("server"):
        print_service(engines, options)
    if options.chart:
        peers = ", ".join(engine for engine in engines if engine not in (EAGER, COMPILED))
        series = ["eager, over eager PyTorch", f"compiled, over the best of {peers}"]
        rows = {name: ratios_of(results[name]) for name in charted}
        options.chart.write_text(chart.draw(f"weft's speed on {machine}", series, rows), "utf-8")


if __name__ == "__main__":
    main()
