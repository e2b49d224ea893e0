"""Ops whose geometry depends on the input's size still export for every size."""

import pytest
import torch
from torch import nn

from ovtorch.ops.convolution import Convolution, ConvolutionBackpropData
from ovtorch.ops.interpolate import Interpolate, Resampling
from ovtorch.ops.padding import TransposedWindow, Window
from ovtorch.ops.pooling import AvgPool, MaxPool

WEIGHT = torch.linspace(-1, 1, 36).view(2, 2, 3, 3)
POOL = {"strides": (2, 2), "kernel": (3, 2)}
BY_SCALES = {"shape_calculation_mode": "scales"}


def odd_sizes(x):
    return [[2 * size - 1 for size in x.shape[2:]], [2, 3]]


OPS = {
    "same": (Convolution(Window((2, 2), auto_pad="same_upper")), lambda x: [WEIGHT]),
    "transposed": (
        ConvolutionBackpropData(TransposedWindow((2, 2), auto_pad="same_lower")),
        lambda x: [WEIGHT, [2 * size for size in x.shape[2:]]],
    ),
    "max": (MaxPool(MaxPool.Attributes(auto_pad="same_lower", **POOL), output_count=2), lambda x: []),
    "average": (AvgPool(AvgPool.Attributes(pads_end=(1, 1), rounding_type="ceil_torch", **POOL)), lambda x: []),
    "double": (Interpolate(Resampling(**BY_SCALES)), lambda x: [[2.0, 2.0], [2, 3]]),
    "fraction": (Interpolate(Resampling("linear", **BY_SCALES)), lambda x: [[1.5, 0.75], [2, 3]]),
    "nearest": (Interpolate(Resampling(nearest_mode="simple")), odd_sizes),
    "bilinear": (Interpolate(Resampling("linear", "sizes", "pytorch_half_pixel")), odd_sizes),
    "cubic": (Interpolate(Resampling("cubic", "sizes", "asymmetric")), odd_sizes),
}


class Call(nn.Module):
    def __init__(self, op, arguments):
        super().__init__()
        self.op, self.arguments = op, arguments

    def forward(self, x):
        return self.op(x, *self.arguments(x))


@pytest.mark.slow
@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("name", OPS)
def test_exported_op_takes_other_sizes(name, strict):
    module, dynamic = Call(*OPS[name]), torch.export.Dim.DYNAMIC
    program = torch.export.export(
        module, (torch.rand(1, 2, 10, 13),), dynamic_shapes=({2: dynamic, 3: dynamic},), strict=strict
    )
    for sizes in ((7, 16), (21, 9), (12, 12)):
        x = torch.rand(1, 2, *sizes)
        torch.testing.assert_close(program.module()(x), module(x))
