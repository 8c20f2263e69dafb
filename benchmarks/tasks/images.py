"""Runs models on 8 images of 640 x 480, from u8 arrays to embeddings, with the preprocessing."""

from __future__ import annotations

import importlib
from functools import partial
from typing import Any

from task_race import Engine, Run, Workload

MODELS = {
    "ViT-B/16": ("google/vit-base-patch16-224", "ViTImageProcessorPil"),
    "DINOv2-S": ("facebook/dinov2-small", "BitImageProcessorPil"),
    "ResNet-50": ("microsoft/resnet-50", "ConvNextImageProcessorPil"),
}


def images() -> list[Any]:
    np = importlib.import_module("numpy")
    return list(np.random.default_rng(0).integers(256, size=(8, 480, 640, 3), dtype=np.uint8))


def in_weft(model: str, weft: Any, threads: int) -> Run:
    encoder = weft.models.ImageEncoder(MODELS[model][0])
    given = [weft.tensor(image) for image in images()]
    return lambda: encoder.embed(given).numpy()


def in_transformers(model: str, package: Any, threads: int) -> Run:
    torch = importlib.import_module("torch")
    name, processor_class = MODELS[model]
    processor = getattr(package, processor_class).from_pretrained(name)
    network, given = package.AutoModel.from_pretrained(name), images()

    def run() -> Any:
        with torch.inference_mode():
            states = network(**processor(given, return_tensors="pt")).last_hidden_state
            rows = states[:, 0] if states.dim() == 3 else states.mean((2, 3))
            return torch.nn.functional.normalize(rows).numpy()

    return run


def as_lists(rows: Any) -> Any:
    return rows.tolist()


def are_alike(ours: list[list[float]], theirs: list[list[float]]) -> bool:
    """The rows have unit length, so their products are cosines."""
    return all(sum(x * y for x, y in zip(a, b)) > 0.9999 for a, b in zip(ours, theirs))


WORKLOADS = [
    Workload(
        f"images, {model}",
        [
            Engine("weft", "weft", partial(in_weft, model), as_lists),
            Engine("transformers", "transformers", partial(in_transformers, model), as_lists),
        ],
        are_alike,
    )
    for model in MODELS
]
