import gc
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import weakref
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import weft
from weft import models

DATA = Path(__file__).parents[1] / "models/data"
# What transformers gave.
EXPECTED = weft.load(DATA / "expected.safetensors")
PROMPT = EXPECTED["prompt"].tolist()
TURNS = "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}<end>{% endfor %}a:{{ mark }}"

decoder = models.Decoder(DATA / "gpt2")
tokenizer = models.Tokenizer(str(DATA / "gpt2"))


def saying(text: str) -> Any:
    script = [*tokenizer.encode(text), 0]

    def mask(generated: list[int], logits: weft.Tensor) -> None:
        logits[weft.arange(len(logits)) != script[len(generated)]] = -np.inf

    return mask


def test_the_models_are_loaded_on_first_use_and_without_image_libraries() -> None:
    code = """if True:
        import re, weft
        def loaded(pattern):
            return re.search(pattern, open("/proc/self/maps").read())
        assert not loaded("libcurl|libonig|weft/models") and not hasattr(weft, "model")
        assert weft.models.Decoder and loaded("weft/models")
        assert not loaded("libjpeg|libpng|libexif|libsndfile")
        import ssl, weft.models as imported
        assert imported is weft.models
    """
    subprocess.run([sys.executable, "-B", "-c", code], check=True)


def test_the_modules_share_one_core_library_and_export_no_other() -> None:
    def exports(module: Any) -> str:
        command = ["nm", "--dynamic", "--defined-only", "--demangle", module.__file__]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    assert "glslang" not in exports(weft) and "spv" not in exports(weft)

    before = weft.memory.statistics().live_bytes
    other = models.Decoder(DATA / "llama")
    assert weft.memory.statistics().live_bytes >= before + 2 * other.parameter_count()
    logits = models.Sequence(other, 4).append([1])
    assert logits.add_(1) is logits

    other.requires_grad_()
    with weft.NoGrad():
        assert not other(weft.tensor([[1, 2]])).requires_grad
    assert other(weft.tensor([[1, 2]])).requires_grad
    with pytest.raises(weft.OutOfRangeError, match="vocabulary of 300"):
        other.generate([300])


def test_a_decoder_gives_what_transformers_gives() -> None:
    assert isinstance(decoder, weft.nn.Module)
    assert decoder.generate(PROMPT, max_tokens=20) == EXPECTED["decoder.0.tokens"].tolist()

    wanted = EXPECTED["decoder.0.logits"].numpy()
    sequence = models.Sequence(decoder, 32)
    logits = sequence.append(PROMPT).numpy()
    assert logits.dtype == np.float32
    np.testing.assert_allclose(logits, wanted, atol=1e-4)
    sequence.truncate(2)
    np.testing.assert_allclose(sequence.append_all(PROMPT[2:]).numpy()[-1], wanted, atol=1e-4)
    assert (sequence.size, sequence.capacity) == (len(PROMPT), 32)

    batch = models.Batch(decoder, 2, 32)
    batch.append(0, [5])
    batch.append(1, PROMPT[:-1])
    np.testing.assert_allclose(batch.step([5, PROMPT[-1]]).numpy()[1], wanted, atol=1e-4)
    batch.remove(0)
    assert (batch.members, batch.size(0)) == (1, len(PROMPT))

    [top] = decoder.complete(PROMPT, max_tokens=1, logprobs=2).top_logprobs
    assert [each.token for each in top] == np.argsort(-wanted)[:2].tolist()
    assert top[0].logprob == pytest.approx(wanted.max() - np.log(np.exp(wanted).sum()), abs=1e-4)


def test_callbacks_stream_mask_and_stop() -> None:
    pieces: list[str] = []
    options = {"tokenizer": tokenizer, "mask_logits": saying("x织yz")}
    made = decoder.complete([5], stop_strings=["yz"], on_text=pieces.append, **options)
    assert (pieces, made.text, made.finish_reason) == (["x", "织"], "x织", "stop_string")
    assert decoder.complete([5], on_token=lambda _: False, **options).finish_reason == "callback"
    rising = weft.arange(300).to(weft.f32)
    assert decoder.generate([5], max_tokens=1, mask_logits=lambda *_: rising) == [299]

    with pytest.raises(ZeroDivisionError):
        decoder.generate([5], on_token=lambda _: 1 / 0)
    with pytest.raises(TypeError, match="mask_logits"):
        decoder.generate([5], mask_logits=lambda *_: 1)
    with pytest.raises(TypeError):
        decoder.generate([5], stop_strings="yz", tokenizer=tokenizer)


def test_a_batch_gives_each_request_what_it_gets_alone() -> None:
    def options(seed: int) -> dict[str, Any]:
        generator = weft.Generator(seed)
        return {"max_tokens": 3 * seed, "temperature": 1, "min_p": 0.01, "generator": generator}

    made = decoder.complete_batch([models.GenerateRequest([n], **options(n)) for n in (2, 1, 3)])
    assert [each.tokens for each in made] == [
        decoder.generate([n], **options(n)) for n in (2, 1, 3)
    ]


def test_an_adapter_in_python_is_trained_and_used() -> None:
    class Shift(weft.nn.Module):
        def __init__(self, features: int) -> None:
            super().__init__()
            self.bias = weft.zeros(features, requires_grad=True)

        def forward(self, x: weft.Tensor) -> weft.Tensor:
            return x.sum(-1, keepdim=True) * 0 + self.bias

    model = models.Decoder(DATA / "llama")
    last = model.projections()[-1]
    model.add_adapter(last.name, Shift(last.out_features))
    adam = weft.optim.Adam(model.trainable_parameters(), lr=1)
    for _ in range(30):
        logits = model(weft.tensor([[1, 7]]))[0]
        adam.step(weft.backward(weft.cross_entropy(logits, weft.tensor([7, 7]))))
    assert model.generate([1], max_tokens=2) == [7, 7]


@pytest.mark.parametrize("kind", ["sequence", "batch", "chat"])
def test_an_adapter_lives_as_long_as_its_users_even_in_a_cycle(kind: str) -> None:
    calls = []

    class Zero(weft.nn.Module):
        def forward(self, x: weft.Tensor) -> weft.Tensor:
            calls.append(kind)
            return weft.zeros([*x.shape[:-1], last.out_features])

    model = models.Decoder(DATA / "gpt2")
    last = model.projections()[-1]
    adapter = Zero()
    model.add_adapter(last.name, adapter)
    user: Any
    if kind == "chat":
        user = models.Chat(model, tokenizer, chat_template=TURNS)
    else:
        user = models.Batch(model, 1, 8) if kind == "batch" else models.Sequence(model, 8)
    adapter.cycle = [model, user]
    watched = weakref.ref(adapter)
    del model, adapter
    gc.collect()
    if kind == "chat":
        user.send("x", max_tokens=1)
    else:
        user.append(*([0] if kind == "batch" else []), [1, 2])
    assert calls
    del user
    gc.collect()
    assert watched() is None


def test_ranges_of_text_count_characters() -> None:
    template = models.ChatTemplate("é{{ messages[0].content }}{{ eos_token }}{{ tools | tojson }}")
    messages = [{"role": "user", "content": "织<end>"}]
    assert template.render(messages, eos_token="", tools=[{"b": (1, 2.5), "a": None}]) == (
        'é织<end>[{"b": [1, 2.5], "a": null}]'
    )
    text, ranges = template.render_with_ranges(messages, eos_token="<end>")
    assert (text, ranges) == ("é织<end><end>null", [(1, 7)])
    tokens = tokenizer.encode(text, plain_ranges=ranges)
    assert tokens.count(0) == 1
    assert tokenizer.decode(tokens, skip_special_tokens=True) == "é织<end>null"

    stream = models.TextStream(tokenizer)
    assert [stream.put(token) for token in tokenizer.encode("织")] == ["", "", "织"]
    with pytest.raises(ValueError, match="1 characters"):
        tokenizer.encode("织", plain_ranges=[(0, 3)])


def test_a_template_takes_only_plain_values() -> None:
    template = models.ChatTemplate("x")
    endless: list[Any] = []
    endless.append(endless)
    for value, error in [
        (endless, ValueError),
        ({1: 2}, TypeError),
        (object(), TypeError),
        (2**64, OverflowError),
        ("\ud800", UnicodeEncodeError),
    ]:
        with pytest.raises(error):
            template.render([{"role": "user", "content": value}])
    with pytest.raises(TypeError, match="a dict as each message"):
        template.render(["hello"])


def test_a_chat_keeps_messages_that_can_be_replaced(tmp_path: Path) -> None:
    folder = shutil.copytree(DATA / "gpt2", tmp_path / "modèle")
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": TURNS}))
    chat = models.Chat(models.Source(folder, mmap=True), system="z", variables={"mark": "!"})
    assert chat.send("x", mask_logits=saying("y")).text == "y"
    assert chat.messages[1:] == (
        {"role": "user", "content": "x"},
        {"role": "assistant", "content": "y"},
    )
    chat.messages = [*chat.messages, {"role": "tool", "content": "3"}]
    prompt = tokenizer.encode("s:z<end>u:x<end>a:y<end>t:3<end>a:?")
    made = chat.reply(max_tokens=4, variables={"mark": "?"})
    assert (made.prompt_tokens, made.tokens) == (
        len(prompt),
        decoder.generate(prompt, max_tokens=4),
    )

    with pytest.raises(weft.ArgumentError, match="in use"):
        chat.send("x", on_token=lambda _: chat.clear())
    assert len(chat.messages) == 5
    with pytest.raises(weft.UnsupportedError, match="no chat template"):
        models.Chat(decoder, tokenizer)


def test_ctrl_c_stops_an_answer_and_leaves_the_chat_as_it_was(tmp_path: Path) -> None:
    folder = shutil.copytree(DATA / "llama", tmp_path / "llama")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({**config, "max_position_embeddings": 10**6}))
    chat = models.Chat(folder, chat_template="{{ messages[-1].content }}")

    # Reading this takes minutes, and the timer's thread runs only if the GIL is free meanwhile.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
            chat.send("c" * 500_000)
    finally:
        signal.signal(signal.SIGINT, before)
    assert chat.messages == ()
    assert len(chat.send("c", max_tokens=2).tokens) == 2


def test_an_encoder_and_a_classifier_give_what_transformers_gives() -> None:
    texts = json.loads((DATA / "tokenizers.json").read_text())["texts"]
    rows = models.Encoder(DATA / "bert").embed(texts)
    np.testing.assert_allclose(rows.numpy(), EXPECTED["encoder.0"].numpy(), atol=1e-4)
    [best] = models.Classifier(DATA / "resnet").classify(EXPECTED["image.picture.png"], 1)
    assert best.index == EXPECTED["resnet.logits"].numpy().argmax()


def test_a_missing_model_is_a_file_error(tmp_path: Path) -> None:
    with pytest.raises(weft.FileError, match="there is no file"):
        models.Decoder(tmp_path / "absent.gguf")
