"""T5, BART and Whisper from Python. The expected tokens are transformers'."""

import json
import math
import wave
from array import array
from pathlib import Path

import pytest
import weft

DATA = Path(__file__).parents[1] / "models/data/seq2seq"


def warble(count):
    times = (i / 16000 for i in range(count))
    return [0.5 * math.sin(7 * t) * math.sin(9000 * t + 1500 * math.sin(5 * t)) for t in times]


def test_a_beam_search_takes_its_options_as_keywords():
    results = json.loads((DATA / "flan.json").read_text())
    model = weft.models.TextToText(DATA / "flan")
    search = {
        "beams": 4,
        "length_penalty": 2,
        "early_stopping": "at_once",
        "no_repeat_ngram_size": 2,
    }
    batch = model.complete_batch(results["texts"], **search)
    assert [each.tokens for each in batch] == results["searches"][2]["tokens"]
    assert model.generate(results["texts"][0], **search) == batch[0].text


def test_a_tuned_model_is_saved(tmp_path):
    model = weft.models.TextToText(DATA / "bart")
    ids = weft.tensor([model.tokenizer.encode("abc")])
    model.requires_grad_()
    before = model.loss(ids, ids)
    weft.optim.SGD(model.parameters(), lr=0.01).step(weft.backward(before))
    model.save(tmp_path)
    assert weft.models.TextToText(tmp_path).loss(ids, ids).item() < before.item()
    assert model(ids, ids, attention_mask=ids != 0).shape == (1, 6, 23)


def test_whisper_takes_samples_and_calls_back():
    wanted = json.loads((DATA / "whisper.json").read_text())["recordings"][2]
    audio = weft.models.Audio(weft.tensor(warble(wanted["options"]["samples"])), 16000)
    segments, progress = [], []
    transcript = weft.models.Transcriber(DATA / "whisper").transcribe(
        audio, on_segment=segments.append, on_progress=lambda done, _: progress.append(done)
    )
    assert (transcript.language, progress[-1]) == (wanted["language"], 50001 / 16000)
    with_words = [tokens for *_, tokens in wanted["segments"] if any(0 < t < 20 for t in tokens)]
    assert [each.tokens for each in segments] == with_words
    assert weft.models.subtitles(transcript.segments, "vtt").count("-->") == len(with_words)


def test_whisper_takes_a_path(tmp_path):
    samples, path = array("h", (round(x * 32768) for x in warble(9000))), tmp_path / "é.wav"
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 22050, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    model = weft.models.Transcriber(DATA / "whisper")
    audio = weft.models.Audio(weft.tensor(list(samples)).float() / 32768, 22050)
    assert weft.equal(weft.models.open_audio(path).samples(16000), audio.samples(16000))
    assert model.transcribe(path).text == model.transcribe(audio).text
    with pytest.raises(OSError, match="none.wav"):
        model.transcribe(str(tmp_path / "none.wav"))
