"""The work of workloads.cpp and networks.cpp, in PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn import functional


@dataclass
class Work:
    module: Any
    inputs: list[Any]
    labels: Any = None  # With these it is a training step.


class Function(nn.Module):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Any) -> Any:
        return self.function(*inputs)


class Residual(nn.Module):  # type: ignore[misc]
    def __init__(self, *layers: Any, shortcut: Any = None) -> None:
        super().__init__()
        self.body, self.shortcut = nn.Sequential(*layers), shortcut or nn.Identity()

    def forward(self, x: Any) -> Any:
        return self.body(x) + self.shortcut(x)


def conv_and_norm(taken: int, given: int, size: int, stride: int = 1, groups: int = 1) -> Any:
    conv = nn.Conv2d(taken, given, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(given))


def classifier(layers: list[Any], channels: int) -> Work:
    net = nn.Sequential(*layers, Function(lambda x: x.mean((2, 3))), nn.Linear(channels, 1000))
    return Work(net.eval(), [torch.randn(1, 3, 224, 224)])


def resnet18() -> Work:
    layers, taken = [conv_and_norm(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 64
    for given in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = 1 if taken == given else 2
        body = [conv_and_norm(taken, given, 3, stride), nn.ReLU(), conv_and_norm(given, given, 3)]
        shortcut = None if stride == 1 else conv_and_norm(taken, given, 1, stride)
        layers += [Residual(*body, shortcut=shortcut), nn.ReLU()]
        taken = given
    return classifier(layers, taken)


def mobilenet_v2() -> Work:
    layers = [conv_and_norm(3, 32, 3, 2), nn.ReLU6(), conv_and_norm(32, 32, 3, 1, 32), nn.ReLU6()]
    layers.append(conv_and_norm(32, 16, 1))
    taken = 16
    stages = [(24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for given, blocks, stride in stages:
        for block in range(blocks):
            wide = 6 * taken
            depthwise = conv_and_norm(wide, wide, 3, 1 if block else stride, wide)
            body = [conv_and_norm(taken, wide, 1), nn.ReLU6(), depthwise, nn.ReLU6()]
            layers.append(
                (Residual if block else nn.Sequential)(*body, conv_and_norm(wide, given, 1))
            )
            taken = given
    return classifier([*layers, conv_and_norm(taken, 1280, 1), nn.ReLU6()], 1280)


def transformer(layers: int, width: int, heads: int, causal: bool) -> Any:
    def attend(projected: Any) -> Any:
        parts = projected.reshape(-1, projected.shape[1], 3 * heads, width // heads).transpose(1, 2)
        mixed = functional.scaled_dot_product_attention(*parts.chunk(3, 1), is_causal=causal)
        return mixed.transpose(1, 2).flatten(2)

    def block() -> Any:
        attention = [nn.Linear(width, 3 * width), Function(attend), nn.Linear(width, width)]
        perceptron = [nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)]
        return nn.Sequential(
            *(Residual(nn.LayerNorm(width), *part) for part in (attention, perceptron))
        )

    return nn.Sequential(*(block() for _ in range(layers)))


def dense(rows: int, width: int, dtype: Any) -> Work:
    return Work(
        nn.Linear(width, width, bias=False, dtype=dtype), [torch.randn(rows, width, dtype=dtype)]
    )


def convolution(channels: int, groups: int) -> Work:
    conv = nn.Conv2d(channels, channels, 3, padding=1, groups=groups, bias=False)
    return Work(conv, [torch.randn(2, channels, 56, 56)])


def encoder(length: int) -> Work:
    return Work(transformer(6, 384, 12, False), [torch.randn(1, length, 384)])


def train_convnet() -> Work:
    layers = []
    for taken, given in ((1, 32), (32, 64)):
        layers += [
            nn.Conv2d(taken, given, 3, padding=1),
            nn.BatchNorm2d(given),
            nn.ReLU(),
            nn.MaxPool2d(2),
        ]
    net = nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 7 * 7, 10))
    return Work(net, [torch.randn(64, 1, 28, 28)], torch.randint(10, (64,)))


def train_transformer() -> Work:
    head = [nn.LayerNorm(256), nn.Linear(256, 512), nn.Flatten(0, 1)]
    net = nn.Sequential(nn.Embedding(512, 256), transformer(2, 256, 4, True), *head)
    return Work(net, [torch.randint(512, (8, 128))], torch.randint(512, (1024,)))


def rms_norm(a: Any, b: Any) -> Any:
    x = a + b
    return x * torch.rsqrt((x * x).mean(1, keepdim=True) + 1e-6)


def sort(x: Any) -> Any:
    # ONNX sorts with its TopK, and the exporter's own translation to that does not load.
    exports = torch.onnx.is_in_onnx_export()
    return (x.topk(int(x.shape[-1]), largest=False) if exports else x.sort()).values


def on(count: int, shape: tuple[int, ...], function: Callable[..., Any]) -> Callable[[], Work]:
    return lambda: Work(Function(function), [torch.randn(shape) for _ in range(count)])


MATRIX = (2048, 1024)

WORKLOADS: dict[str, Callable[[], Work]] = {
    "matmul 1024": on(2, (1024, 1024), torch.matmul),
    "linear, 8 rows": lambda: dense(8, 2048, torch.float32),
    "linear, 1 row": lambda: dense(1, 8192, torch.float32),
    "linear, 1 row, f16": lambda: dense(1, 8192, torch.float16),
    "linear, 1 row, bf16": lambda: dense(1, 8192, torch.bfloat16),
    "causal attention": on(
        3, (1, 12, 512, 64), lambda *x: functional.scaled_dot_product_attention(*x, is_causal=True)
    ),
    "3x3 convolution": lambda: convolution(64, 1),
    "depthwise convolution": lambda: convolution(144, 144),
    "max-pool": on(1, (2, 64, 112, 112), lambda x: functional.max_pool2d(x, 3, 2, 1)),
    "add": on(2, MATRIX, torch.add),
    "GELU": on(1, MATRIX, functional.gelu),
    "softmax": on(1, MATRIX, lambda x: x.softmax(1)),
    "row sums": on(1, MATRIX, lambda x: x.sum(1)),
    "top-k": on(1, MATRIX, lambda x: x.topk(10).values),
    "sort": on(1, (64, 4096), sort),
    "SwiGLU": on(2, MATRIX, lambda a, b: functional.silu(a) * b),
    "RMS norm by hand": on(2, MATRIX, rms_norm),
    "ResNet-18": resnet18,
    "MobileNetV2": mobilenet_v2,
    "encoder, 128 tokens": lambda: encoder(128),
    "encoder, 16 tokens": lambda: encoder(16),
    "convnet training": train_convnet,
    "transformer training": train_transformer,
}
