"""Stock layers, in every geometry, against the runtime."""

import numpy as np
import openvino.opset13 as ops
import pytest
import torch
from torch import nn

import ovtorch
from tests.graphs import assert_matches_runtime, load_checked, named, parameter, train_a_step, weight, write


def check_layer(tmp_path, y, x, data, layer):
    path = write(tmp_path, named(y, "layer"), [x])
    model = load_checked(path, data)
    assert isinstance(model.layer, layer)
    assert len(list(model.layer.parameters())) == len(list(model.parameters()))
    train_a_step(model, [data])
    ovtorch.save(model, path)
    assert_matches_runtime(model, path, [data])
    return model.layer


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("auto_pad", ["explicit", "valid", "same_upper", "same_lower"])
@pytest.mark.parametrize("stride", [1, 2])
def test_grouped_convolution_with_an_even_kernel(dynamic, auto_pad, stride, tmp_path):
    x = parameter([-1, 6, -1, -1] if dynamic else [2, 6, 7, 8])
    y = ops.group_convolution(x, weight(2, 2, 3, 2, 4), [stride] * 2, [0, 2], [1, 2], [1, 1], auto_pad)
    assert check_layer(tmp_path, y + weight(1, 4, 1, 1), x, torch.randn(2, 6, 7, 8), nn.Conv2d).groups == 2


@pytest.mark.parametrize(("begin", "end", "extra"), [(1, 1, 1), (0, 2, 0), (2, 0, 0), (0, 0, 1)])
def test_transposed_convolution(begin, end, extra, tmp_path):
    x = parameter([-1, 4, -1])
    y = ops.group_convolution_backprop_data(x, weight(2, 2, 3, 3), [3], None, [begin], [end], [1], "explicit", [extra])
    check_layer(tmp_path, y + weight(6, 1), x, torch.randn(2, 4, 5), nn.ConvTranspose1d)


def test_an_addition_along_another_axis_is_no_bias(tmp_path):
    x = parameter([1, 2, 3, 3])
    y = named(ops.convolution(x, weight(3, 2, 1, 1), [1, 1], [0, 0], [0, 0], [1, 1]), "conv")
    assert load_checked(write(tmp_path, y + weight(3), [x]), torch.randn(1, 2, 3, 3)).conv.bias is None


def test_a_product_that_is_also_an_output_keeps_its_value(tmp_path):
    x = parameter([2, 3])
    y = ops.matmul(x, weight(3, 4), False, False)
    model = load_checked(write(tmp_path, [y, y + weight(4)], [x]), torch.randn(2, 3))
    assert len(list(model.parameters())) == 2


@pytest.mark.parametrize("transpose_b", [False, True])
@pytest.mark.parametrize("behind_transpose", [False, True])
def test_linear(transpose_b, behind_transpose, tmp_path):
    x, matrix = parameter([-1, -1, 3]), weight(*((4, 3) if transpose_b != behind_transpose else (3, 4)))
    y = ops.matmul(x, ops.transpose(matrix, [1, 0]) if behind_transpose else matrix, False, transpose_b)
    assert check_layer(tmp_path, y + weight(1, 1, 4), x, torch.randn(2, 5, 3), nn.Linear).weight.shape == (4, 3)


@pytest.mark.parametrize(
    ("axes", "shape", "layer"),
    [([-1], (5,), nn.LayerNorm), ([2, 3], (4, 5), nn.LayerNorm), ([2, 3], (3, 1, 1), nn.InstanceNorm2d)],
)
def test_norms(axes, shape, layer, tmp_path):
    x = parameter([-1, 3, 4, 5])
    y = ops.mvn(x, np.int64(axes), True, 1e-5, "inside_sqrt") * weight(*shape) + weight(*shape, name="beta")
    check_layer(tmp_path, y, x, torch.randn(2, 3, 4, 5), layer)


@pytest.mark.parametrize("form", ["divide", "reciprocal", "power"])
def test_rms_norm(form, tmp_path):
    x = parameter([-1, 4])
    square = ops.reduce_mean(ops.power(x, np.float32(2)), [-1], True) + ops.constant(np.float32(1e-6))
    y = {
        "divide": lambda: x / ops.sqrt(square),
        "reciprocal": lambda: x * ops.divide(np.float32(1), ops.sqrt(square)),
        "power": lambda: ops.power(square, np.float32(-0.5)) * x,
    }[form]()
    check_layer(tmp_path, y * weight(4), x, torch.randn(2, 4), nn.RMSNorm)


def test_a_prelu_slope_that_fits_two_axes_belongs_to_the_channels(tmp_path):
    x = parameter([1, 3, 2, 3])
    check_layer(tmp_path, ops.prelu(x, weight(3)), x, -torch.rand(1, 3, 2, 3), nn.PReLU)


def test_a_bias_that_the_converter_scaled_is_the_layers_own_again(tmp_path):
    x, bias, scale = parameter([-1, 3]), weight(40).data.copy(), np.float32(8**-0.5)
    y = named(ops.matmul(x, weight(40, 3), False, True), "query") * ops.constant(scale) + ops.constant(bias * scale)
    path, data = write(tmp_path, y, [x]), torch.randn(2, 3)
    model, stored = load_checked(path, data), path.with_suffix(".bin").read_bytes()
    torch.testing.assert_close(model.query.bias.detach(), torch.from_numpy(bias))
    ovtorch.save(model, path)
    assert path.with_suffix(".bin").read_bytes() == stored
    train_a_step(model, [data])
    ovtorch.save(model, path)
    assert_matches_runtime(model, path, [data])
