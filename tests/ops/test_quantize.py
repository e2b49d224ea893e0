from math import inf

import numpy as np
import openvino as ov
import openvino.opset13 as opset
import pytest
import torch
from torch import nn

from ovtorch import IRError
from ovtorch.ir.types import ElementType
from ovtorch.ops.attributes import parse_attributes
from ovtorch.ops.quantize import FakeConvert, FakeQuantize
from tests.oracle import run_runtime


def fake_quantize(levels, *inputs):
    inputs = [value if isinstance(value, torch.Tensor) else torch.tensor(value).float() for value in inputs]
    return FakeQuantize(FakeQuantize.Attributes(levels))(*inputs)


def in_runtime(build, x):
    parameter = opset.parameter(list(x.shape), np.float32)
    return torch.tensor(run_runtime(ov.Model([build(parameter)], [parameter]), [x])[0])


@pytest.mark.parametrize(
    ("levels", "ranges", "x", "expected"),
    [
        (255, (-127, 127, -127, 127), [0.5, 1.5, 2.5, -inf, inf], [1, 1, 3, -127, 127]),
        (5, (0, 4, 8, 0), [-1, 0, 1.2, 4, 5], [8, 8, 6, 0, 0]),
        (5, (4, 0, 0, 8), [-1, 0, 1, 3, 4, 5], [0, 0, 6, 2, 0, 8]),
        (2, (0, 2, -1, 1), [0, 1, 1.01, 3], [-1, -1, 1, 1]),
        (2, (1, 1, -1, 1), [0, 1, 1.0000001, inf], [-1, -1, 1, 1]),
        (256, (0, 1e-42, 0, 255), [-1, 0, 1], [0, 0, 255]),
        (3, ([0, 1], [2, 1], 0, 2), [[1, 1], [1.2, 1.2]], [[1, 0], [1, 2]]),
    ],
    ids=["ties", "falling output", "falling input", "two levels", "threshold", "denormal range", "one empty channel"],
)
def test_fake_quantize_values(levels, ranges, x, expected):
    assert fake_quantize(levels, x, *ranges).tolist() == expected


@pytest.mark.parametrize("channels", [1, 16])
def test_fake_quantize_breaks_near_ties_as_the_runtime_does(channels):
    generator = torch.Generator().manual_seed(0)
    low, high = torch.rand(2, 1, channels, 1, 1, generator=generator) * 5
    low = -low
    x = low + (high - low) * (torch.randint(-5, 260, (1, 16, 9, 9), generator=generator) + 0.5) / 255
    ranges = (low, high, low, high)
    expected = in_runtime(lambda data: opset.fake_quantize(data, *(end.numpy() for end in ranges), 256), x)
    torch.testing.assert_close(fake_quantize(256, x, *ranges), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        (-inf, [0, 0, 0, 1, 0]),
        (0.0, [2, -2, 0, 1, 0]),
        (1.25, [2, -1.375, -0.625, 0.75, 0.25]),
        (4.0, [2, 0, -2, 0, 1]),
        (5.0, [0, 0, 0, 0, 1]),
    ],
)
@pytest.mark.parametrize("transform", [False, True])
def test_fake_quantize_gradients_for_data_and_ranges(x, expected, transform):
    def quantize(inputs):
        return fake_quantize(5, *inputs)

    inputs = torch.tensor([x, 0, 4, 0, 8], requires_grad=True)
    gradient = torch.func.grad(quantize)(inputs) if transform else torch.autograd.grad(quantize(inputs), inputs)[0]
    assert gradient.tolist() == expected


def test_a_threshold_has_finite_gradients():
    inputs = torch.tensor([3.0, 1, 1, 0, 8], requires_grad=True)
    fake_quantize(5, *inputs).backward()
    assert inputs.grad.tolist() == [0, 0, 0, 0, 1]


def test_a_range_can_be_learned():
    x, high = torch.linspace(0, 3, 100), torch.tensor(0.5, requires_grad=True)
    optimizer = torch.optim.SGD([high], lr=0.5)
    for _ in range(100):
        optimizer.zero_grad()
        nn.functional.mse_loss(fake_quantize(16, x, 0, high, 0, high), x).backward()
        optimizer.step()
    assert 2.7 < high < 3.2


@pytest.mark.parametrize("destination", ["f8e4m3", "f8e5m2"])
def test_fake_convert_rounds_every_f16_as_the_runtime_does(destination):
    x = torch.arange(-(2**15), 2**15).short().view(torch.float16).float()
    x = x[~x.isnan()]
    x = torch.cat([x, x[x.abs() > 1e-4] * 1.0001])  # just past a tie, where rounding once and twice differ
    expected = in_runtime(lambda data: opset.fake_convert(data, np.float32(1), None, destination), x)
    assert torch.equal(FakeConvert(FakeConvert.Attributes(ElementType[destination]))(x, torch.tensor(1.0)), expected)


def test_fake_convert_gradient_stops_where_it_saturates():
    x, scale = torch.tensor([8.5, 300, -inf], requires_grad=True), torch.tensor(2.0)
    y = FakeConvert()(x, scale)
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([8, 224, -224], [1, 0, 0])


class Quantizers(nn.Module):
    def __init__(self):
        super().__init__()
        self.quantize, self.convert = FakeQuantize(FakeQuantize.Attributes(4096)), FakeConvert()
        self.low, self.high = nn.Buffer(torch.tensor([-1.1, 0.3])), nn.Buffer(torch.tensor([0.9, 0.3]))

    def forward(self, x):
        return self.quantize(x, self.low, self.high, -self.high, self.high) + self.convert(x, 1001 * self.high)


@pytest.mark.parametrize(
    "transform",
    [
        lambda model, x: torch.vmap(model),
        lambda model, x: torch.autocast("cpu", torch.bfloat16)(model),
        lambda model, x: torch.export.export(model, (x,)).module(),
        lambda model, x: torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=True),
        pytest.param(lambda model, x: torch.compile(model, fullgraph=True), marks=pytest.mark.slow),
    ],
    ids=["vmap", "autocast", "export", "aot_eager", "inductor"],
)
def test_transforms_keep_values_and_gradients(transform):
    model, x = Quantizers(), torch.linspace(-2, 2, 30).reshape(15, 2).requires_grad_()
    actual, expected = transform(model, x)(x), model(x)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(torch.autograd.grad(actual.sum(), x), torch.autograd.grad(expected.sum(), x))


def test_narrow_floats_are_quantized_in_f32():
    x = torch.linspace(-1, 1, 101).bfloat16()
    ranges = (-1.003, 0.907, -1.003, 0.907)
    torch.testing.assert_close(
        fake_quantize(256, x, *ranges), fake_quantize(256, x.float(), *ranges).bfloat16(), rtol=0, atol=0
    )


@pytest.mark.parametrize(
    ("op", "data", "cause"),
    [(FakeQuantize, {"levels": "1"}, "at least 2"), (FakeConvert, {"destination_type": "f16"}, "not f8e4m3")],
)
def test_bad_attributes_are_refused(op, data, cause):
    with pytest.raises(IRError, match=cause):
        parse_attributes(op.Attributes, data)
