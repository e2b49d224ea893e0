"""Transposed convolutions."""

import ctypes
import math
import operator
from collections.abc import Sequence
from functools import partial
from itertools import chain, product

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
        taps = tuple(math.ceil(size / step) for size, step in zip(self.kernel, stride, strict=True))
        filled = self.weight.new_zeros(*weight.shape[:2], *map(operator.mul, taps, stride))
        filled[tuple(map(slice, weight.shape))] = self.weight
        axes = range(2, 2 + 2 * len(taps))  # each of the kernel's is split into its taps and its phases
        filters = filled.view(*weight.shape[:2], *chain(*zip(taps, stride, strict=True))).flip(*axes[::2])
        filters = filters.permute(*axes[1::2], 1, 0, *axes[::2])
        pads: list[int] = []
        for count, size, step, pad, extra in zip(taps, self.kernel, stride, padding, output_padding, strict=True):
            pads[:0] = count - 1, max(math.ceil((size - pad + extra) / step) - 1, 0)
        self.convolution = Convolution(
            library,
            [self._for_each_phase(stage) for stage in stages],
            Weight(filters.flatten(0, len(taps))),
            self.bias.repeat(self.phases),
            Window(taps, (1,) * len(taps), (1,) * len(taps), lambda _: pads),
            has_gaps=filled.shape != weight.shape,
        )

    def _for_each_phase(self, stage: Stage) -> Stage:
        return Stage(stage.op, stage.values.repeat(self.phases)) if varies([stage]) else stage

    def layer(self, x: Tensor) -> Tensor:
        convolve = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[len(self.kernel) - 1]
        return convolve(x, self.weight, self.bias, self.stride, self.padding, self.output_padding)

    def shape(self, given: torch.Size) -> Sequence[int]:
        if len(given) != len(self.kernel) + 2:
            raise Unplannable
        axes = zip(given[2:], self.kernel, self.stride, self.padding, self.output_padding, strict=True)
        return given[0], self.outputs, *((size - 1) * s + k - 2 * pad + extra for size, k, s, pad, extra in axes)

    def emit(self, planner: Planner, x: Tensor, y: Tensor, stages: Sequence[Stage], others: Sequence[Tensor]) -> None:
        grid = planner.grid_of(y)
        if grid and not grid.is_uniform:
            grid = Grid(grid.step * self.phases, grid.low * self.phases)
        phases = self.convolution.plan(planner, partial(planner.new, grid=grid), x.movedim(-1, 1))
        phases = phases.movedim(1, -1).unflatten(-1, (*self.stride, -1))
        for first in product(*map(range, map(min, self.stride, y.shape[1:-1]))):
            starts, phase = zip(*map(divmod, map(operator.add, first, self.padding), self.stride), strict=True)
            target = y[:, *(slice(at, None, step) for at, step in zip(first, self.stride, strict=True))]
            pixels = (slice(at, at + size) for at, size in zip(starts, target.shape[1:-1], strict=True))
            layout.copy(planner, phases[:, *pixels, *phase], target)
