import numpy as np
import openvino.opset13 as ops
import pytest
import torch

import ovtorch
from tests.graphs import load_checked, parameter, write


@pytest.mark.parametrize("length", [1, 10, 100])
def test_float_arithmetic_on_sizes_rounds_as_f32_does(length, tmp_path):
    x = parameter([-1])
    size = ops.convert(ops.shape_of(x), np.float32)
    scaled = [ops.convert(ops.floor(size * ops.constant(np.float32(scale))), np.int64) for scale in (0.7, 0.29)]
    path = write(tmp_path, [ops.broadcast(np.float32(1), shape + np.int64(1)) for shape in scaled], [x])
    assert "tolist" not in load_checked(path, torch.ones(length)).code


def test_integer_arithmetic_on_sizes(tmp_path):
    x = parameter([-1, -1])
    shape = ops.shape_of(x)
    half = ops.divide(ops.subtract(np.int64(-7), shape), np.int64(2))
    picked = ops.select(ops.greater(shape, np.int64(3)), ops.floor_mod(half, np.int64(3)), ops.maximum(half, shape))
    joined = ops.concat([picked, ops.reduce_prod(shape, [0], True), ops.gather(shape, [1, -2], 0)], 0)
    path = write(tmp_path, joined, [x])
    model = load_checked(path, torch.ones(2, 5))
    # -13 / 2 floors to -7 by the spec. The plugin fuses this division with the subtraction, and then truncates.
    assert model(torch.ones(6, 1)).tolist() == [2, 1, 6, 1, 6]
    assert [type(module).__name__ for module in model.children()] == ["FromSizes"]


def test_sizes_that_depend_on_data_are_read_in_every_call(tmp_path):
    x, shape = parameter([12]), parameter([2], np.int64, "shape")
    path = write(tmp_path, ops.shape_of(ops.reshape(x, shape, False)), [x, shape])
    model = load_checked(path, torch.ones(12), torch.tensor([3, -1]))
    assert model(torch.ones(12), torch.tensor([-1, 2])).tolist() == [6, 2]


def test_squeezing_a_dynamic_axis(tmp_path):
    x = parameter([-1, -1, 3])
    y = ops.squeeze(x, [1])
    model = load_checked(
        write(tmp_path, ops.reshape(y, ops.gather(ops.shape_of(y), [1, 0], 0), False), [x]), torch.randn(2, 1, 3)
    )
    assert model(torch.ones(5, 1, 3)).shape == (3, 5)


def test_gathering_a_size_out_of_range_gives_zero(tmp_path):
    x = parameter([-1, -1])
    model = ovtorch.load(write(tmp_path, ops.gather(ops.shape_of(x), [5, -1], 0), [x]))
    assert model(torch.ones(2, 7)).tolist() == [0, 7]


@pytest.mark.parametrize("width", [4, 7])
def test_remainders_and_truth_values_of_sizes_stay_python_numbers(width, tmp_path):
    """As in the converted form of `chunk`."""
    x, two = parameter([-1, -1]), np.int64(2)
    size = ops.gather(ops.shape_of(x), [1], 0)
    odd = ops.convert(ops.reduce_logical_or(ops.convert(ops.mod(size, two), np.bool_), [0], True), np.int64)
    lengths = ops.concat([ops.divide(size, two) + odd, ops.constant(np.int64([-1]))], 0)
    negative = ops.mod(ops.negative(size), np.int64(3))
    path = write(tmp_path, [*ops.variadic_split(x, 1, lengths).outputs(), negative], [x])
    model, ones = load_checked(path, torch.ones(2, width)), torch.ones(3, 5)
    assert "tolist" not in model.code
    assert [y.shape for y in model(ones)[:2]] == [(3, 3), (3, 2)]
    assert ovtorch.optimize(model, [torch.ones(2, width)])(ones)[2].tolist() == [-2]
