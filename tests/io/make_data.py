"""Writes the files in data/ that NumPy and PyTorch must have written themselves."""

import argparse
import collections
import os
import zipfile
from pathlib import Path

import numpy as np
import torch

os.chdir(Path(__file__).with_name("data"))
matrix = np.arange(6).reshape(2, 3)

np.save("fortran.npy", np.asfortranarray(np.arange(24, dtype="<f4").reshape(2, 3, 4)))
np.save("big_endian.npy", matrix.astype(">i4") * 1000)
np.save("scalar.npy", np.float64(0.1))
for version in (2, 3):
    with open(f"version_{version}.npy", "wb") as file:
        np.lib.format.write_array(file, matrix.astype("<f2"), (version, 0))
np.save("complex.npy", matrix.astype("<c8"))
np.save("structured.npy", np.zeros(2, dtype=[("a", "<f4")]))
arrays = {"matrix": matrix.astype("<f8"), "é/flags": matrix > 2, "none": np.zeros((0, 3), "u1")}
np.savez(
    "stored.npz",
    **arrays,
    words=np.array(["a", "b"]),
    day=np.datetime64("2001"),
    records=np.zeros(2, [("a", "<f4")]),
)
np.savez_compressed("compressed.npz", **arrays, words=np.array([{}, None]))
with zipfile.ZipFile("other.zip", "w") as archive:
    archive.writestr(zipfile.ZipInfo("notes.txt"), "no tensors")


class Command:
    def __reduce__(self):
        return os.system, ("touch executed",)


shared = torch.arange(12.0)
state = {
    "epoch": 3,
    "arguments": argparse.Namespace(rate=0.1, huge=2**100),
    "command": Command(),
    "model": {
        "image": torch.arange(24.0).view(1, 2, 3, 4).contiguous(memory_format=torch.channels_last),
        "whole": shared,
        "part": shared[3::2],
        "weight": torch.nn.Parameter(torch.tensor([1.5, -2], dtype=torch.bfloat16)),
    },
    "list": [None, torch.tensor(7), {5: torch.tensor([True, False])}],
}
state["cycle"] = state
for protocol in (2, 4):
    torch.save(state, f"protocol_{protocol}.pt", pickle_protocol=protocol)
torch.save(torch.arange(3).to(torch.float8_e4m3fn), "tensor.pt")
torch.save(torch.nn.ReLU(), "module.pt")
torch.save({"x": torch.eye(2).to_sparse()}, "sparse.pt")
torch.save({"x": shared}, "legacy.pt", _use_new_zipfile_serialization=False)

Pair = collections.namedtuple("Pair", "first second")
net = torch.nn.Sequential(torch.nn.Linear(1, 2), torch.nn.BatchNorm1d(2, affine=False))
torch.nn.init.constant_(net[0].weight, 3)
torch.nn.init.constant_(net[0].bias, 4)
by_label = {np.int64(1): torch.tensor(1), np.int64(0): torch.tensor(0)}
objects = {
    "net": net,
    "pair": Pair(1, shared),
    "space": argparse.Namespace(x=shared),
    "by": by_label,
}
torch.save(objects, "objects.pt")

net.register_buffer("positions", torch.arange(4), persistent=False)
net[0].last_input = torch.ones(1)
net[0].means = np.ones(1)
torch.save(net, "whole_module.pt", pickle_protocol=4)
torch.save(net, "legacy_module.pt", _use_new_zipfile_serialization=False)
unsigned = {
    "u16": torch.tensor([0, 50256, 65535], dtype=torch.uint16),
    "u64": torch.tensor([0, 2**63 - 1], dtype=torch.uint64),
}
torch.save(unsigned, "unsigned.pt")
torch.save(
    {**state, **unsigned}, "legacy_4.pt", pickle_protocol=4, _use_new_zipfile_serialization=False
)
