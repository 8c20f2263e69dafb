"""Holds Whisper against transformers in f32, on speech that espeak-ng makes.

It needs torch, transformers, soundfile and weft, and the programs espeak-ng and sox. Transformers
gets the samples as sox resamples them, so weft's own reading and resampling are compared too.
"""

import difflib
import json
import subprocess
import tempfile
import unittest
from pathlib import Path

import soundfile
import torch
import transformers as hf
import weft
from harness import run

TEXT = Path(__file__).with_name("speech.txt").read_text()
GERMAN = "Guten Morgen. Heute ist das Wetter sehr schön, und wir gehen mit den Kindern in den Park."


class Whisper(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def speak(self, text, voice, seconds):
        """A 44.1 kHz stereo file, and its samples at 16 kHz."""
        path, plain = self.folder / "speech.wav", self.folder / "plain.wav"
        spoken = subprocess.check_output(["espeak-ng", "-v", voice, "-s", "135", "--stdout", text])
        stereo = ["remix", "1v0.9", "1v0.5", "rate", "44100", "trim", "0", str(seconds)]
        subprocess.run(["sox", "-V1", "-R", "-", path, *stereo], input=spoken, check=True)
        subprocess.run(["sox", path, "-e", "float", "-r", "16000", "-c", "1", plain], check=True)
        samples = soundfile.read(plain, dtype="float32")[0]
        ours = weft.models.open_audio(path).samples(16000).numpy()[: len(samples)]
        print(f"largest difference from sox: {abs(ours - samples).max():.1e}")
        self.assertLess(abs(ours - samples).max(), 2**-15)
        return path, samples

    def transcribe(self, name, samples, **options):
        """Transformers' text and segments."""
        processor = hf.WhisperProcessor.from_pretrained(name)
        model = hf.WhisperForConditionalGeneration.from_pretrained(name, dtype=torch.float32)
        whole = {"truncation": False, "padding": "longest"} if len(samples) > 480000 else {}
        inputs = processor(samples, sampling_rate=16000, return_tensors="pt", **whole)
        if "prompt" in options:
            options["prompt_ids"] = torch.tensor(processor.get_prompt_ids(options.pop("prompt")))
        result = model.generate(inputs.input_features, return_segments=True, **options)
        text = processor.decode(result["sequences"][0], skip_special_tokens=True)
        return text.strip(), result["segments"][0]

    def check_three_minutes(self, name):
        path, samples = self.speak(TEXT, "en-us", 180)
        self.assertEqual(len(samples), 180 * 16000)
        text, segments = self.transcribe(name, samples, return_timestamps=True)
        ours = json.loads(run("weft", "transcribe", name, path, "--json"))
        self.assertEqual((ours["text"], ours["language"]), (text, "en"))
        self.assertEqual(
            [round(each[key], 2) for each in ours["segments"] for key in ["start", "end"]],
            [min(round(float(each[key]), 2), 180) for each in segments for key in ["start", "end"]],
        )
        quantized = run("weft", "transcribe", name, path, "--quantize", "q8_0")
        alike = difflib.SequenceMatcher(None, quantized.split(), text.split(), autojunk=False)
        print(f"{len(text.split())} words, of which q8_0 keeps {alike.ratio():.3f}")
        self.assertGreater(alike.ratio(), 0.9)

    def test_three_minutes_with_tiny(self):
        self.check_three_minutes("openai/whisper-tiny")

    def test_three_minutes_with_base(self):
        self.check_three_minutes("openai/whisper-base")

    def test_german(self):
        name = "openai/whisper-base"
        path, samples = self.speak(GERMAN, "de", 30)
        model = weft.models.Transcriber(name)
        for ours, theirs in [
            ({}, {}),
            ({"translate": True}, {"task": "translate"}),
            ({"beams": 3, "prompt": "Im Park."}, {"num_beams": 3, "prompt": "Im Park."}),
        ]:
            transcript = model.transcribe(path, **ours)
            self.assertEqual(transcript.text, self.transcribe(name, samples, **theirs)[0])
            self.assertEqual(transcript.language, "de")

    def test_transformers_loads_a_tuned_model(self):
        path, _ = self.speak(GERMAN, "de", 30)
        model = weft.models.Transcriber("openai/whisper-tiny")
        features, labels = model.features(path)[None], weft.tensor([model.labels(GERMAN, "de")])
        model.requires_grad_()
        before = model.loss(features, labels)
        weft.optim.SGD(model.parameters(), lr=1e-4).step(weft.backward(before))
        after = model.loss(features, labels).item()
        self.assertLess(after, before.item())
        model.save(self.folder / "tuned")
        hf.WhisperProcessor.from_pretrained(self.folder / "tuned")
        theirs = hf.WhisperForConditionalGeneration.from_pretrained(self.folder / "tuned")
        output = theirs(torch.from_dlpack(features), labels=torch.from_dlpack(labels))
        self.assertAlmostEqual(output.loss.item(), after, places=3)
