"""Writes small ONNX files. The numbers are those of the fields in onnx.proto."""

import struct


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(8 * number) + varint(value)
    if isinstance(value, float):
        return varint(8 * number + 5) + struct.pack("<f", value)
    data = value.encode() if isinstance(value, str) else value
    return varint(8 * number + 2) + varint(len(data)) + data


def fields(number, values):
    return b"".join(field(number, value) for value in values)


def port(name):
    """Of f32[batch, 2]."""
    shape = fields(1, [field(2, "batch"), field(1, 2)])
    return field(1, name) + field(2, field(1, field(1, 1) + field(2, shape)))


def initializer(name, shape, values):
    """A string for `values` names a file of external data."""
    header = fields(1, shape) + field(2, 1) + field(8, name)
    if isinstance(values, str):
        return header + field(14, 1) + field(13, field(1, "location") + field(2, values))
    return header + field(9, struct.pack(f"<{len(values)}f", *values))


def affine(op="Gemm", bias=(10, 20), **floats):
    """One node, from x, a weight and a bias to y."""
    attributes = [field(1, name) + field(2, value) for name, value in floats.items()]
    node = fields(1, ["x", "fc.weight", "fc.bias"]) + field(2, "y") + field(4, op)
    weights = [initializer("fc.weight", [2, 2], [1, 2, 3, 4]), initializer("fc.bias", [2], bias)]
    graph = field(1, node + fields(5, attributes)) + fields(5, weights)
    return field(7, graph + field(11, port("x")) + field(12, port("y"))) + field(8, field(2, 17))
