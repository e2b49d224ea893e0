"""What was constructed and not learned loads as a frozen parameter."""

import pickle

import numpy as np
import openvino.opset13 as ops
import pytest
import torch

import ovtorch
from tests.graphs import named, parameter, weight, write
from tests.quantized import constant

RANDOM = np.random.default_rng(0)
TAPS = np.float32([1, 2, 1])
BLUR, SOBEL = np.outer(TAPS, TAPS) / 16, np.outer(TAPS, [1, 0, -1])
WINDOW, PLACES = np.hanning(64), np.arange(64)


def conv(x, filters):
    return ops.convolution(x, filters, [1, 1], [1, 1], [1, 1], [1, 1])


def depthwise(x, filters):
    return ops.group_convolution(x, filters, [1, 1], [1, 1], [1, 1], [1, 1])


def expectation(x, bins):
    return ops.convolution(ops.softmax(x, 1), bins, [1, 1], [0, 0], [0, 0], [1, 1])


def on_rows(x, matrix):
    return ops.reshape(ops.matmul(ops.reshape(x, [1, 8, 64], False), matrix, False, True), [1, -1, 8, 8], False)


def joined(x, planes):
    return ops.concat([x, planes], 1)


CONSTRUCTED = {
    "bins": (expectation, np.arange(8).reshape(1, 8, 1, 1)),
    "uneven bins": (expectation, np.sinh(np.linspace(-2, 2, 8)).reshape(1, 8, 1, 1)),
    "bins in a product": (
        lambda x, bins: ops.matmul(ops.softmax(x, 3), bins, False, False),
        np.linspace(0, 7, 8).reshape(8, 1),
    ),
    "channel mask": (ops.multiply, (np.arange(8) % 3 > 0).reshape(1, 8, 1, 1)),
    "channel shuffle": (conv, np.eye(8)[RANDOM.permutation(8)].reshape(8, 8, 1, 1)),
    "coordinates": (joined, np.mgrid[-1:1:8j, -1:1:8j][None]),
    "blur": (depthwise, np.broadcast_to(BLUR * 0.9, (8, 1, 1, 3, 3))),
    "edges": (conv, np.stack([SOBEL, SOBEL.T])[:, None].repeat(8, 1)),
    "fourier": (on_rows, WINDOW * np.cos(2 * np.pi * np.arange(16)[:, None] * PLACES / 64)),
    "triangles": (on_rows, (1 - abs(PLACES - np.linspace(3, 60, 8)[:, None]) / 7.3).clip(0)),
}
LEARNED = {
    "after a softmax": (expectation, RANDOM.normal(size=(1, 8, 1, 1))),
    "zero bias": (ops.add, np.zeros((1, 8, 1, 1))),
    "unit scale": (ops.multiply, np.ones((1, 8, 1, 1))),
    "pruned": (conv, RANDOM.normal(size=(8, 8, 3, 3)) * (RANDOM.random((8, 8, 3, 3)) > 0.9)),
    "ternary": (conv, RANDOM.integers(-1, 2, (8, 8, 3, 3))),
    "positive": (depthwise, RANDOM.random((8, 1, 1, 3, 3))),
    "positions": (ops.add, RANDOM.normal(size=(1, 8, 8, 8))),
}


def between_layers(folder, use, suspect):
    x = parameter([1, 3, 8, 8])
    y = use(ops.relu(conv(x, weight(8, 3, 3, 3))), suspect)
    return write(folder, conv(y, weight(2, y.shape[1], 3, 3)), [x])


def frozen(model):
    return [parameter.numel() for parameter in model.parameters() if not parameter.requires_grad]


@pytest.mark.parametrize("name", [*CONSTRUCTED, *LEARNED])
def test_only_what_was_constructed_is_frozen(name, tmp_path):
    use, values = (CONSTRUCTED | LEARNED)[name]
    model = ovtorch.load(between_layers(tmp_path, use, ops.constant(np.ascontiguousarray(values, np.float32))))
    assert len(model.state_dict()) == 3
    assert frozen(model) == frozen(pickle.loads(pickle.dumps(model))) == ([values.size] if name in CONSTRUCTED else [])


@pytest.mark.parametrize("quantized", ["trainable", "float"])
def test_quantized_bins_are_frozen_too(quantized, tmp_path):
    codes = constant((np.arange(8) * 127 / 7).round().reshape(1, 8, 1, 1), "i8")
    path = between_layers(tmp_path, expectation, ops.multiply(ops.convert(codes, "f32"), np.float32(7 / 127)))
    assert frozen(ovtorch.load(path, quantized=quantized)) == [8]


def test_only_a_rule_that_means_them_alone_thaws_them(tmp_path):
    bins = named(ops.constant(np.arange(8, dtype=np.float32).reshape(1, 8, 1, 1)), "bins")
    path = between_layers(tmp_path, expectation, bins)
    with torch.device("meta"):
        assert frozen(ovtorch.load(path, trainable={"*": True})) == [8]
    assert frozen(ovtorch.load(path, trainable={"bins": True})) == []
