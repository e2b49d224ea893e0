"""Transposed convolutions."""

import ctypes
import math
from collections.abc import Sequence
from functools import partial
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.kernels.frozen.base import Grid, Stage, Weight, Window
from ovtorch.kernels.native import layout
from ovtorch.kernels.native.convolution import Convolution
from ovtorch.kernels.native.epilogue import varies
from ovtorch.kernels.native.kernel import NativeKernel
from ovtorch.kernels.native.plan import Planner, Unplannable
from ovtorch.kernels.native.weights import bias_of


class TransposedConvolution(NativeKernel):
    """A convolution that computes each phase of the stride as channels of its own, which are then interleaved.

    It has one group and no dilation, and its stages take no other tensors.
    """

    def __init__(
        self,
        library: ctypes.CDLL,
        stages: Sequence[Stage],
        weight: Tensor,
        bias: Tensor | None,
        stride: tuple[int, ...],
        padding: tuple[int, ...],
        output_padding: tuple[int, ...],
    ) -> None:
        super().__init__(stages)
        (_, self.outputs, *self.kernel), self.weight = weight.shape, weight.float().clone()
        self.stride, self.padding, self.output_padding = stride, padding, output_padding
        self.bias, self.phases = bias_of(bias, self.outputs), math.prod(stride)
        rows, columns = taps = tuple(math.ceil(size / step) for size, step in zip(self.kernel, stride, strict=True))
        filled = F.pad(self.weight, [0, columns * stride[1] - self.kernel[1], 0, rows * stride[0] - self.kernel[0]])
        filters = filled.unflatten(3, (columns, -1)).unflatten(2, (rows, -1)).flip(2, 4).permute(3, 5, 1, 0, 2, 4)
        pads: list[int] = []
        for count, size, step, pad, extra in zip(taps, self.kernel, stride, padding, output_padding, strict=True):
            pads[:0] = count - 1, max(math.ceil((size - pad + extra) / step) - 1, 0)
        self.convolution = Convolution(
            library,
            [self._for_each_phase(stage) for stage in stages],
            Weight(filters.flatten(0, 2)),
            self.bias.repeat(self.phases),
            Window(taps, (1, 1), (1, 1), lambda _: pads),
            has_gaps=filled.shape != weight.shape,
        )

    def _for_each_phase(self, stage: Stage) -> Stage:
        return Stage(stage.op, stage.values.repeat(self.phases)) if varies([stage]) else stage

    def layer(self, x: Tensor) -> Tensor:
        return F.conv_transpose2d(x, self.weight, self.bias, self.stride, self.padding, self.output_padding)

    def shape(self, given: torch.Size) -> Sequence[int]:
        if len(given) != 4:
            raise Unplannable
        axes = zip(given[2:], self.kernel, self.stride, self.padding, self.output_padding, strict=True)
        return given[0], self.outputs, *((size - 1) * s + k - 2 * pad + extra for size, k, s, pad, extra in axes)

    def emit(self, planner: Planner, x: Tensor, y: Tensor, stages: Sequence[Stage], others: Sequence[Tensor]) -> None:
        grid = planner.grid_of(y)
        if grid and not grid.is_uniform:
            grid = Grid(grid.step * self.phases, grid.low * self.phases)
        phases = self.convolution.plan(planner, partial(planner.new, grid=grid), x.movedim(-1, 1))
        phases = phases.movedim(1, -1).unflatten(-1, (*self.stride, -1))
        (down, across), (top, left) = self.stride, self.padding
        for i, j in product(range(min(down, y.size(1))), range(min(across, y.size(2)))):
            (row, p), (column, q) = divmod(i + top, down), divmod(j + left, across)
            target = y[:, i::down, j::across]
            layout.copy(planner, phases[:, row:, column:, p, q][:, : target.size(1), : target.size(2)], target)
