"""ONNX's ops and graphs, against the same computations in NumPy."""

import numpy as np
import pytest
import weft
from onnx_files import field, fields

pytestmark = pytest.mark.skipif(not hasattr(weft, "onnx"), reason="built without protozero")

TYPE_NUMBERS = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def tensor_message(name, value):
    """A pair holds the number of a 4-bit type, and the codes."""
    if isinstance(value, tuple):
        number, value = value
        data = pack(value.ravel() & 15, 4)
    else:
        number, data = TYPE_NUMBERS[value.dtype.name], value
    return fields(1, value.shape) + field(2, number) + field(8, name) + field(9, data.tobytes())


def node(op, inputs, outputs, **attributes):
    """Names are separated by spaces, with "-" for one that is left out. Bytes are a graph."""
    domain, _, op = op.rpartition("::")
    numbers = {float: 2, int: 3, str: 4, bytes: 6}
    messages = [field(1, k) + field(numbers[type(v)], v) for k, v in attributes.items()]
    names = fields(1, [name.strip("-") for name in inputs.split()]) + fields(2, outputs.split())
    return field(1, names + field(4, op) + field(7, domain) + fields(5, messages))


def load(nodes, outputs="y", **constants):
    """Its one input is x."""
    graph = nodes + fields(5, [tensor_message(*each) for each in constants.items()])
    graph += field(11, field(1, "x")) + fields(12, [field(1, name) for name in outputs.split()])
    opsets = [field(2, 21), field(1, "com.microsoft") + field(2, 1)]
    return weft.onnx.load(field(7, graph) + fields(8, opsets))


def pack(codes, bits):
    parts = codes.reshape(*codes.shape[:-1], -1, 8 // bits)
    return (parts << np.arange(0, 8, bits)).sum(-1).astype(np.uint8)


def assert_close(got, wanted):
    np.testing.assert_allclose(got.detach().numpy(), wanted, atol=2e-6 * np.abs(wanted).max())


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("tokens", [0, 1, 7, 30])
@pytest.mark.parametrize(("rows", "depth", "block"), [(7, 40, 16), (301, 2048, 64)])
def test_matmul_n_bits_rounds_nothing(random, bits, tokens, rows, depth, block):
    blocks = -(-depth // block)
    codes = random.integers(0, 2**bits, (rows, blocks, block))
    scales, zeros = random.random((2, rows, blocks), np.float32)
    bias = random.random(rows, np.float32)
    sizes = {"K": depth, "N": rows, "bits": bits, "block_size": block}
    product = node("com.microsoft::MatMulNBits", "x w s z - b", "y", **sizes)
    model = load(product, w=pack(codes, bits), s=scales, z=zeros, b=bias)
    weight = ((codes - zeros[..., None]) * scales[..., None]).reshape(rows, -1)[:, :depth]
    x = random.random((tokens, depth), np.float32)
    tracked = weft.tensor(x).requires_grad_()
    y = model(tracked)
    assert y.shape == (tokens, rows)
    if tokens > 0:
        assert_close(y, x @ weight.T + bias)
        assert_close(weft.backward(y.sum())[tracked][0], weight.sum(0))


@pytest.mark.parametrize(("number", "lowest"), [(21, 0), (22, -8)])
def test_a_weight_that_is_dequantized_in_blocks_stays_in_them(random, number, lowest):
    codes = random.integers(lowest, lowest + 16, (41, 6))
    zeros = random.integers(lowest, lowest + 16, (3, 6))
    scales = random.random((3, 6), np.float32)
    weight = (codes - zeros.repeat(16, 0)[:41]) * scales.repeat(16, 0)[:41]
    nodes = node("DequantizeLinear", "w s z", "d", axis=0, block_size=16)
    nodes += node("MatMul", "x d", "y")
    constants = {"w": (number, codes), "s": scales, "z": (number, zeros)}
    x = random.random((2, 41), np.float32)
    model = load(nodes, **constants)
    assert_close(model(weft.tensor(x)), x @ weight)
    assert list(model.state_dict()) == ["w_b4_16"]
    assert_close(load(nodes, "y d", **constants)(weft.tensor(x))[1], weight)


def test_a_weight_meets_its_product_in_one_plan(random):
    nodes = node("DequantizeLinear", "w s", "d") + node("NonZero", "x", "places")
    nodes += node("DequantizeLinear", "x s", "a") + node("MatMul", "a d", "y")
    weight = random.integers(-99, 99, (8, 4), np.int8)
    model = load(nodes, "y places", w=weight, s=np.array(0.5, np.float32))
    x = weft.ones(3, 8, dtype=weft.uint8)
    assert_close(model(x)[0], np.ones((3, 8)) @ weight / 4)
    assert "integer_matmul" in model.explain({"x": x})


def test_the_scales_of_dynamic_quantization_are_no_parameters():
    nodes = node("DynamicQuantizeLinear", "x", "q s z") + node("Mul", "s scales", "y")
    model = load(nodes, scales=np.ones(4, np.float32))
    assert not model.parameters()
    assert list(model.state_dict()) == ["scales"]


def test_quantized_embeddings_are_summed_and_normalized(random):
    tables = {k: random.integers(0, 256, (5, 8), np.uint8) for k in ("words", "places", "kinds")}
    gain, bias = random.integers(0, 256, (2, 8), np.uint8)
    inputs = "x x words places kinds gain bias - s s s s s z z z z z"
    nodes = node("com.microsoft::QEmbedLayerNormalization", inputs, "y lengths")
    scale, zero = np.array(0.25, np.float32), np.array(100, np.uint8)
    model = load(nodes, **tables, gain=gain, bias=bias, s=scale, z=zero)
    words, places, kinds, gain, bias = ((v - 100.0) / 4 for v in (*tables.values(), gain, bias))
    ids = np.array([[4, 0, 2]], np.int32)
    total = words[ids] + places[:3] + kinds[ids]
    normal = (total - total.mean(-1, keepdims=True)) / total.std(-1, keepdims=True)
    assert_close(model(weft.tensor(ids)), normal * gain + bias)


def test_a_fused_gemm_takes_both_parameters_of_selu():
    how = {"activation": "Selu", "activation_alpha": 3.0, "activation_gamma": 2.0}
    model = load(node("com.microsoft::FusedGemm", "x w", "y", **how), w=np.eye(2, dtype="f"))
    assert_close(model(weft.tensor([[-1.0, 1.0]])), [[6 * np.expm1(-1), 2]])


def test_the_weak_bins_of_a_short_frame_are_more_than_rounding():
    window = np.hanning(21)[:20].astype(np.float32)
    model = load(node("STFT", "x step window", "y"), step=np.array(5), window=window)
    spectrum = model(weft.ones(1, 20, 1)).numpy()[0, 0]
    np.testing.assert_allclose(spectrum[:, 0], np.fft.rfft(window.astype(float)).real, 1e-6, 1e-14)
    assert np.abs(spectrum).sum(-1).all()


def test_an_empty_sequence_ends_in_zeros():
    one = np.ones((1, 1, 1), np.float32)
    nodes = node("RNN", "x w w - lengths first", "all y", hidden_size=1)
    model = load(nodes, w=one, lengths=np.array([1, 0], np.int32), first=one.repeat(2, 1))
    assert_close(model(weft.ones(1, 2, 1)), [[[np.tanh(2)], [0]]])


def test_refusals_name_every_attribute_and_the_ops_inside_a_refused_node():
    body = node("Inner", "x", "z") + field(12, field(1, "z"))
    with pytest.raises(weft.UnsupportedError) as refusal:
        load(node("Outer", "x", "a", body=body) + node("Relu", "a", "y", first=1, second=2))
    assert all(name in str(refusal.value) for name in ("Outer", "Inner", "'first'", "'second'"))


def test_a_model_without_weights_moves_to_another_device():
    device = weft.Device.all()[-1]
    model = load(node("Neg", "x", "y")).to(device)
    assert model(weft.ones(2).to(device)).tolist() == [-1, -1]
    assert not model.state_dict()
