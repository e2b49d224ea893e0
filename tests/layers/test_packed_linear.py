"""Packed layers that are large enough for the kernel, and for several blocks of rows."""

import platform

import openvino.opset13 as ops
import pytest
import torch

import ovtorch
from ovtorch.layers import packed_linear
from tests.compiler import HAS_COMPILER
from tests.graphs import named, parameter, weight, write
from tests.oracle import relative_l2
from tests.quantized import codes, constant, scales, seeded

ROWS, COLUMNS = 603, 512
X = seeded(2, 151, COLUMNS)  # no size is a multiple of the kernel's tiles


def layer(folder, element_type, group, zero_point=True):
    shape = (ROWS, COLUMNS // group, group)
    matrix = ops.convert(codes(shape, element_type), "f32")
    if zero_point:
        matrix = ops.subtract(matrix, ops.convert(codes((*shape[:2], 1), element_type, "zero_point", 2), "f32"))
    matrix = ops.reshape(ops.multiply(matrix, constant(scales((*shape[:2], 1)), "f32")), [ROWS, COLUMNS], False)
    x = parameter([-1, -1, COLUMNS])
    y = named(ops.matmul(x, matrix, False, True), "__module.fc/aten::linear/MatMul")
    return write(folder, ops.add(y, weight(1, 1, ROWS)), [x])


def derivatives(model, x):
    """The output, the gradients of the input and the bias, and a second derivative."""
    x = x.clone().requires_grad_()
    y = model(x).mul_(2)
    first = torch.autograd.grad(y.square().sum(), (x, model.fc.bias), retain_graph=True)
    (slope,) = torch.autograd.grad(y.square().sum(), x, create_graph=True)
    return y, *first, *torch.autograd.grad(slope.square().sum(), x)


@pytest.mark.parametrize(
    ("element_type", "group", "zero_point", "has_kernel"),
    [("u4", 64, True, True), ("i4", 8, False, True), ("i8", 512, True, True), ("u8", 4, True, True),
     ("u2", 16, True, True), ("nf4", 32, False, True), ("u4", 4, True, False), ("f8e4m3", 512, False, False)],
)  # fmt: skip
def test_the_kernel_and_the_blocks_change_no_result(element_type, group, zero_point, has_kernel, tmp_path, monkeypatch):
    path = layer(tmp_path, element_type, group, zero_point)
    packed = ovtorch.load(path)
    quantizer, unpacked, results = packed.fc.quantizer, packed.fc.dequantized(), derivatives(packed, X)
    if HAS_COMPILER:
        assert (quantizer._decoder(quantizer.parts(), None) is not None) == has_kernel
    monkeypatch.setenv("CXX", "false")
    monkeypatch.setattr(packed_linear, "_WEIGHTS_ON_CPU", 256 * COLUMNS)
    floats = ovtorch.load(path, quantized="float")
    assert torch.equal(unpacked, floats.fc.weight)
    for ours, without_kernel, expected in zip(results, derivatives(packed, X), derivatives(floats, X), strict=True):
        assert relative_l2(ours, expected) < 1e-6 and relative_l2(without_kernel, expected) < 1e-6


def test_sixteen_bits_and_no_tokens(tmp_path):
    model = ovtorch.load(layer(tmp_path, "u4", 64))
    expected = derivatives(model, X)
    assert model(X[:, :0]).shape == (2, 0, ROWS)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = derivatives(model, X)
    for results in (mixed, derivatives(model.bfloat16(), X.bfloat16())):
        assert all(relative_l2(a.float(), b) < 2e-2 for a, b in zip(results, expected, strict=True))


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the flags are x86's")
@pytest.mark.parametrize("flag", ["-mno-avx512f", "-mno-avx"])
def test_narrower_vectors_and_several_threads(flag, tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", f"c++ {flag}")
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    path = layer(tmp_path, "u2", 32)
    results = (derivatives(ovtorch.load(path, quantized=mode), X) for mode in ("packed", "float"))
    assert all(relative_l2(ours, expected) < 1e-6 for ours, expected in zip(*results, strict=True))
