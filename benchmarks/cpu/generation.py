"""Times a pretrained decoder, beside transformers if that is installed."""

from __future__ import annotations

import importlib
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

PROMPT = "The loom is a machine that"
TOKENS = 64


def output_of(*command: object, environment: dict[str, str] | None = None) -> Any:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment)
    if done.returncode != 0:
        sys.exit(f"scripts/bench: {command[0]} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def mean_step(run: Any) -> float:
    """Without the prompt, and with the making of the plan."""
    return float(statistics.mean(seconds for _, seconds in run["steps"][1:]))


def time_to_first_token(program: Path, model: str) -> float:
    command = [str(program), "generate", model, PROMPT]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        process.stdout.read(1)
        seconds = time.perf_counter() - start
        process.kill()
    return seconds


def measure(
    programs: Path, model: str, peer: str | None, rounds: int, environment: dict[str, str]
) -> list[list[str]]:
    """The rows of a table. Each figure is the best of the rounds, unless it says otherwise."""
    ours, roomy, theirs, limits = [], [], [], []
    for _ in range(rounds):
        ours.append(output_of(programs / "weft-generation", model, PROMPT, TOKENS, 2 * TOKENS))
        limits.append(output_of(programs / "weft-bench", "limits", 0.5)["bytes_per_second"])
        roomy.append(output_of(programs / "weft-generation", model, PROMPT, TOKENS, 2**20))
        if peer:
            theirs.append(output_of(peer, __file__, model, environment=environment))
    step, roomy_step = (min(map(mean_step, runs)) for runs in (ours, roomy))
    rate = ours[0]["bytes"] / step
    long = output_of(programs / "weft-generation", model, PROMPT, 1000, 1024)
    starts = sorted(time_to_first_token(programs / "weft", model) for _ in range(7))
    rows = [
        ["weft, tokens/s", f"{1 / step:.1f}"],
        ["the same with the largest cache", f"{1 / roomy_step:.1f}"],
        ["over 1,000 tokens", f"{1 / mean_step(long):.1f}, plans: {long['plans']}"],
        ["weights read, GB/s", f"{rate / 1e9:.1f}, {rate / max(limits):.0%} of the limit"],
        ["first token of a process, s", f"median {starts[3]:.2f}, slowest {starts[-1]:.2f}"],
    ]
    if theirs:
        peer_step = min(map(mean_step, theirs))
        rows.append(
            ["transformers, tokens/s", f"{1 / peer_step:.1f}, a ratio of {peer_step / step:.2f}"]
        )
    return rows


def time_transformers(name: str) -> None:
    """Prints what weft-generation does."""
    transformers = importlib.import_module("transformers")
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    inputs = transformers.AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt")
    marks: list[tuple[int, float]] = []

    class Clock:
        def put(self, ids: Any) -> None:
            marks.append((int(ids.flatten()[-1]), time.perf_counter()))

        def end(self) -> None:
            pass

    model.generate(**inputs, max_new_tokens=4, do_sample=False)
    model.generate(
        **inputs, min_new_tokens=TOKENS, max_new_tokens=TOKENS, do_sample=False, streamer=Clock()
    )
    steps = [[token, now - before] for (_, before), (token, now) in zip(marks, marks[1:])]
    print(json.dumps({"steps": steps}))


if __name__ == "__main__":
    time_transformers(sys.argv[1])
