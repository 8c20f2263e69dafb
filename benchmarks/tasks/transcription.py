"""Transcribes three minutes of speech with Whisper in f32, greedily and with timestamps.

Each engine gets the same 16 kHz samples and is told the language. espeak-ng speaks the text. The
speech and the model's conversion for CTranslate2 are kept in build/transcription.
"""

from __future__ import annotations

import difflib
import importlib
import re
import subprocess
import sys
import wave
from array import array
from functools import partial
from pathlib import Path
from typing import Any

from task_race import Engine, Run, Workload

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "build/transcription"
RATE = 16000


def speech() -> array[int]:
    path = FOLDER / "speech.wav"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        say = ["espeak-ng", "-v", "en-us", "-s", "135", "--stdout", "-f"]
        spoken = subprocess.check_output([*say, str(ROOT / "tests/real/speech.txt")])
        convert = ["sox", "-V1", "-R", "-", "-r", str(RATE), str(path), "trim", "0", "180"]
        subprocess.run(convert, input=spoken, check=True)
    with wave.open(str(path)) as file:
        return array("h", file.readframes(file.getnframes()))


def samples() -> Any:
    np = importlib.import_module("numpy")
    return np.array(speech(), np.float32) / 32768


def in_weft(name: str, is_quantized: bool, weft: Any, threads: int) -> Run:
    model, audio = weft.models.Transcriber(name), weft.models.Audio(weft.tensor(samples()), RATE)
    if is_quantized:
        weft.nn.quantize(model, "q8_0")
    return lambda: model.transcribe(audio, language="en").text


def in_transformers(name: str, hf: Any, threads: int) -> Run:
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    model = hf.WhisperForConditionalGeneration.from_pretrained(name, dtype="float32")
    processor, audio = hf.WhisperProcessor.from_pretrained(name), samples()

    def run() -> Any:
        whole = {"truncation": False, "padding": "longest", "return_tensors": "pt"}
        features = processor(audio, sampling_rate=RATE, **whole).input_features
        tokens = model.generate(features, language="en", return_timestamps=True)
        return processor.decode(tokens[0], skip_special_tokens=True)

    return run


def in_faster_whisper(name: str, precision: str, package: Any, threads: int) -> Run:
    folder = FOLDER / name
    if not (folder / "model.bin").exists():
        convert = [sys.executable, "-m", "ctranslate2.converters.transformers", "--force"]
        convert += ["--model", name, "--output_dir", str(folder), "--copy_files", "tokenizer.json"]
        subprocess.run(convert, stdout=sys.stderr, check=True)
    model = package.WhisperModel(str(folder), "cpu", compute_type=precision, cpu_threads=threads)
    audio = samples()
    # By default it has 5 beams, reads its earlier text, and may sample a window again.
    greedy = {"beam_size": 1, "temperature": 0, "condition_on_previous_text": False}
    return lambda: "".join(each.text for each in model.transcribe(audio, "en", **greedy)[0])


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def are_alike(ours: list[str], theirs: list[str]) -> bool:
    """Rounding can move the end of a window, and with it some words."""
    return difflib.SequenceMatcher(None, ours, theirs, autojunk=False).ratio() > 0.9


def workloads(size: str) -> list[Workload]:
    name = f"openai/whisper-{size}"

    def ours(is_quantized: bool) -> Engine:
        return Engine("weft", "weft", partial(in_weft, name, is_quantized), words)

    def faster_whisper(precision: str) -> Engine:
        load = partial(in_faster_whisper, name, precision)
        return Engine("faster-whisper", "faster_whisper", load, words)

    transformers = Engine("transformers", "transformers", partial(in_transformers, name), words)
    in_floats = [ours(False), transformers, faster_whisper("float32")]
    return [
        Workload(f"whisper-{size}, f32", in_floats, are_alike),
        Workload(f"whisper-{size}, 8 bits", [ours(True), faster_whisper("int8")], are_alike),
    ]


WORKLOADS = [*workloads("tiny"), *workloads("base")]
