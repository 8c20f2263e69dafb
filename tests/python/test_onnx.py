import gc
import io
import re
import struct
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import weft
from onnx_files import affine, field

pytestmark = pytest.mark.skipif(not hasattr(weft, "onnx"), reason="built without protozero")


def test_a_model_loads_from_a_path_from_bytes_or_from_a_file(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(affine())
    for source in [path, str(path), affine(), memoryview(affine()), io.BytesIO(affine())]:
        model = weft.onnx.load(source)
        assert model.run({"x": weft.ones(1, 2)})["y"].tolist() == [[14, 26]]
        assert model(weft.zeros(2, 2)).tolist() == [[10, 20]] * 2
    with pytest.raises(TypeError, match="a path, bytes or a binary file"):
        weft.onnx.load(3)


def test_ports_have_dtypes_and_named_axes():
    [x] = weft.onnx.load(affine()).inputs
    assert (x.name, x.dtype) == ("x", weft.float32)
    assert [(axis.size, axis.name) for axis in x.shape] == [(None, "batch"), (2, "")]
    assert repr(x) == "x: f32[batch, 2]"


def test_a_model_in_memory_is_given_its_external_data():
    data = {"bias.bin": struct.pack("<2f", 5, 6)}
    model = weft.onnx.load(affine(bias="bias.bin"), external_data=data)
    assert model(weft.zeros(1, 2)).tolist() == [[5, 6]]


def test_errors_name_the_op_or_the_port(tmp_path):
    (tmp_path / "model.onnx").write_bytes(affine("Warp"))
    summary = weft.onnx.inspect(tmp_path / "model.onnx")
    assert summary.unsupported == ["Warp: weft has no such op (in 'y')"]
    with pytest.raises(weft.Error, match="Warp"):
        weft.onnx.load(affine("Warp"))
    with pytest.raises(weft.Error, match=r"'x' must be f32\[batch, 2\], got f32\[3\]"):
        weft.onnx.load(affine())(weft.ones(3))


@pytest.mark.parametrize("traced", [False, True])
def test_a_custom_op_gets_attributes_as_keywords(traced):
    calls = []

    def warp(x, weight, bias, *, by):
        calls.append(by)
        return x @ weight + bias * by

    ops = {"Warp": weft.onnx.CustomOp(warp, traced=True) if traced else warp}
    model = weft.onnx.load(affine("Warp", by=0.5), ops=ops)
    for _ in range(2):
        assert model(weft.ones(1, 2)).tolist() == [[9, 16]]
    assert calls == [0.5] * (1 if traced else 2)


def test_a_model_whose_op_refers_to_it_is_collected():
    class Holder:
        def __init__(self):
            self.model = weft.onnx.load(affine("Warp"), ops={"Warp": self.warp})

        def warp(self, x, weight, bias):
            return x + bias

    holder = Holder()
    assert holder.model(weft.ones(1, 2)).tolist() == [[11, 21]]
    reference = weakref.ref(holder)
    del holder
    gc.collect()
    assert reference() is None


def test_threads_share_a_model():
    model = weft.onnx.load(affine())
    sizes = [1, 2, 3] * 10
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda rows: model(weft.ones(rows, 2)).tolist(), sizes))
    assert results == [[[14, 26]] * rows for rows in sizes]


def test_fine_tuned_weights_are_saved_and_loaded(tmp_path):
    model, served = weft.onnx.load(affine()), weft.onnx.load(affine())
    x = weft.ones(1, 2)
    assert not served(x).requires_grad
    model.requires_grad_()
    weft.optim.SGD(model.parameters(), lr=1).step(weft.backward(model(x).sum()))
    weft.save(tmp_path / "tuned.safetensors", model.state_dict())
    served.load_state_dict(weft.load(tmp_path / "tuned.safetensors"))
    assert served(x).tolist() == [[11, 23]]


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    ends = field(1, "x") + field(2, "logits")
    graph = field(11, field(1, "x")) + field(12, field(1, "logits"))
    alpha = field(5, field(1, "alpha") + field(2, 2.0))
    nodes = [ends + field(4, "Relu"), ends + field(4, "Snake") + alpha]
    page = (Path(__file__).parents[2] / "docs/onnx.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    names = {}
    for example, node in zip(examples, nodes, strict=True):
        Path("model.onnx").write_bytes(field(7, field(1, node) + graph) + field(8, field(2, 17)))
        exec(example, names)
    assert names["logits"].shape == (32, 4)
    assert names["model"](weft.ones(1)).item() == pytest.approx(1.4134109)
