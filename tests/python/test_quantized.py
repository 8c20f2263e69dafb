import numpy as np
import pytest
import weft
from numpy.testing import assert_allclose, assert_array_equal
from weft import nn


def whole_numbers(*shape: int) -> np.ndarray:
    """Each block of 32 spans -127 to 127, so 8 bits hold weights and activations exactly."""
    values = np.random.default_rng(shape[0]).integers(-127, 128, shape).astype(np.float32)
    values[..., ::32] = 127
    return values


def test_blocks_are_read_as_files_hold_them() -> None:
    block = np.concatenate([np.float16([0.5]).view(np.uint8), np.arange(32, dtype=np.uint8)])
    weight = weft.QuantizedTensor("q8_0", (1, 32), weft.tensor(block[None]))
    assert (weight.format, weight.shape) == (weft.BlockFormat("Q8_0"), (1, 32))
    assert (weight.format.block_size, weight.format.block_bytes) == (32, 34)
    assert repr(weight) == "QuantizedTensor(q8_0[1, 32])"
    assert_array_equal(weft.dequantize(weight.packed()).numpy()[0], np.arange(32) / 2)
    assert_array_equal(weight.packed().in_rows().data.numpy()[0], block)
    with pytest.raises(weft.Error, match="q9_0"):
        weft.quantize(weft.ones((1, 32)), "q9_0")


def test_ops_take_a_quantized_weight() -> None:
    w, x = whole_numbers(2, 5, 64), whole_numbers(3, 64)
    weight = weft.quantize(weft.tensor(w[0]), "q6_k")
    assert weight.format.name == "q8_0"
    assert_allclose(weft.linear(weft.tensor(x), weight).numpy(), x @ w[0].T, rtol=1e-6)
    assert_allclose(weft.linear(weft.tensor(x), weft.tensor(w[0])).numpy(), x @ w[0].T, rtol=1e-6)
    assert_array_equal(weft.embedding(weft.tensor([4, 0]), weight).numpy(), w[0][[4, 0]])
    assert nn.Embedding(weight, weft.bf16)(weft.tensor([1])).dtype == weft.bf16

    experts = weft.quantize(weft.tensor(w), weft.BlockFormat("q8_0"))
    result = weft.expert_linear(weft.tensor(x[:, None]), experts, weft.tensor([[1], [0], [1]]))
    assert_allclose(result.numpy()[:, 0], np.einsum("toi,ti->to", w[[1, 0, 1]], x), rtol=1e-6)


class Pair(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(weft.tensor(whole_numbers(4, 64))))
        self.head = nn.Linear(64, 4)


def test_quantize_reaches_the_layers_of_a_python_module() -> None:
    net, x = Pair(), whole_numbers(3, 64)
    assert nn.quantize(net, "q8_0", filter=lambda name: "head" not in name) == ["body.0.weight"]
    assert net.head.quantized_weight is None
    layer = nn.Linear(net.body[0].quantized_weight)
    for module in (net.body, layer):
        assert_allclose(module(weft.tensor(x)).numpy(), x @ whole_numbers(4, 64).T, rtol=1e-6)
    with pytest.raises(weft.DTypeError, match="is quantized"):
        weft.linear(weft.tensor(x), layer.weight)
    with pytest.raises(ZeroDivisionError):
        nn.quantize(net, "q8_0", filter=lambda name: 1 / 0)


def test_a_frozen_weight_stays_in_16_bits_until_it_is_thawed() -> None:
    layer = nn.Linear(8, 2).to(weft.bf16).requires_grad_(False).compute_in(weft.f32)
    assert (layer.weight.dtype, layer(weft.ones(8)).dtype) == (weft.bf16, weft.f32)
    assert layer.requires_grad_().weight.dtype == weft.f32
