"""Linear layers. They keep only their packed weights, which may be most of a model."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.kernels.frozen.base import Codes, Grid, Stage, Weight
from ovtorch.kernels.native import layout, operands
from ovtorch.kernels.native import library as c
from ovtorch.kernels.native.epilogue import epilogue
from ovtorch.kernels.native.kernel import NativeKernel
from ovtorch.kernels.native.plan import Planner, Unplannable
from ovtorch.kernels.native.weights import (
    Product,
    as_words,
    bias_of,
    float_type,
    from_panels,
    in_panels,
    integer_grid,
)
from ovtorch.kernels.native.windows import Axes


class _Matrix(NativeKernel):
    axis = -1

    def __init__(self, stages: Sequence[Stage], outputs: int, inputs: int, bias: Tensor | None) -> None:
        super().__init__(stages)
        self.inputs, self.outputs, self.bias = inputs, outputs, bias_of(bias, outputs)

    def shape(self, given: torch.Size) -> Sequence[int]:
        if given[-1] != self.inputs:
            raise Unplannable
        return *given[:-1], self.outputs

    def tiling(self, planner: Planner, y: Tensor) -> Any:
        count = y.numel() // self.outputs
        return operands.tiling(planner, count, self.outputs, by_panel=self.outputs > count)


class Linear(_Matrix):
    def __init__(
        self,
        library: ctypes.CDLL,
        stages: Sequence[Stage],
        weight: Weight,
        bias: Tensor | None,
        dtype: torch.dtype = torch.float32,
        grid: Grid | None = None,
    ) -> None:
        """`dtype` is the model's. `grid` is that of the input, if a quantizer has put it on one."""
        super().__init__(stages, len(weight.values), weight.values.size(1), bias)
        self.grid = integer_grid(library, weight, grid)
        product = Product.of(
            weight, self.bias, torch.uint8 if self.grid else float_type(library, dtype, self.inputs), self.grid
        )
        self.dtype, self.scale = product.weight.dtype, weight.scale if self.grid else None
        self.panels, self.start = in_panels(library, as_words(product.weight)[None]), product.starts()
        self.scaling = product.stages

    def layer(self, x: Tensor) -> Tensor:
        values = from_panels(self.panels, self.outputs).flatten().view(self.dtype).view(self.outputs, -1)
        return F.linear(x, Weight(values[:, : self.inputs], self.scale).floats(), self.bias)

    def emit(self, planner: Planner, x: Tensor, y: Tensor, stages: Sequence[Stage], others: Sequence[Tensor]) -> None:
        x, count = layout.stored_as(planner, x, self.grid, self.dtype), y.numel() // self.outputs
        parameters = c.Dense(
            c.Window(operands.rows(planner, x), *Axes.line(count), width=1),
            self.tiling(planner, y),
            epilogue(planner, x, y, [*self.scaling, *stages], others),
            planner.hold(self.panels),
            planner.hold(self.start),
            self.panels.size(2),
        )
        planner.add("dense", parameters, (count + 2) * self.panels.numel() / planner.lanes)


class PackedLinear(_Matrix):
    """It reads 4 or 8 bits for each weight, and computes in f32."""

    def __init__(self, library: ctypes.CDLL, stages: Sequence[Stage], weight: Codes, bias: Tensor | None) -> None:
        super().__init__(stages, len(weight.codes), math.prod(weight.codes.shape[1:]), bias)
        self.bits, self.grid_size, self.start = weight.bits, weight.codes.size(2), operands.per_channel(self.bias)
        codes = weight.codes.flatten(1)
        codes = codes[:, ::2] | codes[:, 1::2] << 4 if weight.bits == 4 else codes
        self.codes = in_panels(library, as_words(codes)[None])
        self.grids = in_panels(library, torch.stack([weight.scale, weight.zero_point], -1).flatten(1)[None].float())

    @staticmethod
    def takes(weight: Codes) -> bool:
        return weight.codes.size(2) * weight.bits % 32 == 0

    def layer(self, x: Tensor) -> Tensor:
        codes = from_panels(self.codes, self.outputs).flatten().view(torch.uint8)
        codes = torch.stack([codes & 15, codes >> 4], -1) if self.bits == 4 else codes
        scale, zero_point = from_panels(self.grids, self.outputs).view(-1, 2).split(1, 1)
        return F.linear(x, ((codes.view(-1, self.grid_size) - zero_point) * scale).view(self.outputs, -1), self.bias)

    def emit(self, planner: Planner, x: Tensor, y: Tensor, stages: Sequence[Stage], others: Sequence[Tensor]) -> None:
        parameters = c.Packed(
            operands.rows(planner, layout.stored_as(planner, x, dtype=torch.float32)),
            self.tiling(planner, y),
            epilogue(planner, x, y, stages, others),
            *map(planner.hold, (self.codes, self.grids, self.start)),
            *(self.inputs, self.bits, self.grid_size),
        )
        planner.add("packed", parameters, operands.work_of(planner, y, 3 * self.inputs))
