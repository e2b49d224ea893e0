"""What a native kernel is, and the one that has only stages."""

import ctypes
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor

from ovtorch.kernels.frozen.base import Kernel, Stage, run_stages
from ovtorch.kernels.native import layout, operands
from ovtorch.kernels.native.epilogue import varies
from ovtorch.kernels.native.plan import Planned, Planner, Unplannable, Workspace

Allocate = Callable[[Sequence[int], Sequence[int]], Tensor]
"""Gives the tensor for a result, from its shape and the order of its axes in memory."""


class NativeKernel(Kernel):
    """A call computes it with torch, in f32. That defines its result, and serves where a plan can't."""

    axis = 1  # of the channels

    def __call__(self, *args: Any) -> Tensor:
        wide = [x.float() if isinstance(x, Tensor) else x for x in args]
        return run_stages(self.stages, self.layer(*wide[: self.arity]), wide[self.arity :]).to(args[0].dtype)

    def run(self, library: ctypes.CDLL, *args: Any) -> Tensor:
        """One call through the C++."""

        def trace(planner: Planner, *args: Any) -> list[Tensor]:
            return [self.plan(planner, planner.new, *args)]

        planned = Planned(library, args[0].dtype, trace, Workspace())
        plan = planned.plan(args)
        if plan is None:
            raise RuntimeError(f"{type(self).__name__} has no plan for the shape {list(args[0].shape)}")
        results = planned(*args)
        return results[0] if results else self(*args)

    def plan(self, planner: Planner, allocate: Allocate, *args: Any) -> Tensor:
        (x, *settings), others = args[: self.arity], list(args[self.arity :])
        if not -x.ndim <= self.axis < x.ndim or any(other.ndim > x.ndim for other in others):
            raise Unplannable
        if self.axis % x.ndim != 1 or x.ndim != 4:
            x, *others = (layout.without_channel_grid(planner, each) for each in (x, *others))
            settings = [layout.without_channel_grid(planner, each) for each in settings]
        own = list(self.shape(x.shape, *settings))
        shape, order = _broadcast(own, *(other.shape for other in others)), self.order(planner, x, others)
        others = [layout.as_rows(planner, other.expand(shape).permute(order), may_repeat=True) for other in others]
        y = allocate(shape, order)
        if shape == own:
            self.emit(planner, x.permute(order), y.permute(order), self.stages, others, *settings)
        else:
            self.emit(planner, x.permute(order), (small := planner.new(own, order).permute(order)), (), (), *settings)
            layout.pointwise(planner, small.expand(y.permute(order).shape), y.permute(order), self.stages, others)
        return y

    def shape(self, given: torch.Size) -> Sequence[int]:
        """Of the layer's result. It raises `Unplannable` for an input that doesn't fit."""
        return given

    def order(self, planner: Planner, x: Tensor, others: Sequence[Tensor]) -> list[int]:
        """The axes as the steps see them."""
        return operands.channels_last(x.ndim, self.axis)

    def emit(self, planner: Planner, x: Tensor, y: Tensor, stages: Sequence[Stage], others: Sequence[Tensor]) -> None:
        """Adds the steps. The tensors' axes are in that order, and all but `x` have evenly spaced rows."""
        raise NotImplementedError


def _broadcast(*shapes: Sequence[int]) -> list[int]:
    """`expand` refuses those that don't fit."""
    return [max(sizes) for sizes in zip_longest(*map(reversed, shapes), fillvalue=1)][::-1]


class Pointwise(NativeKernel):
    def __init__(self, stages: Sequence[Stage], axis: int) -> None:
        super().__init__(stages)
        self.axis = axis
        self.has_channels = varies(stages)

    def layer(self, x: Tensor) -> Tensor:
        return x.clone()

    def order(self, planner: Planner, x: Tensor, others: Sequence[Tensor]) -> list[int]:
        usual, grids = super().order(planner, x, others), filter(None, map(planner.grid_of, (x, *others)))
        if self.has_channels or not all(grid.is_uniform for grid in grids) or operands.spacing(x.permute(usual)):
            return usual
        return usual if any(other.shape != x.shape for other in others) else operands.memory_order(x)

    def emit(self, planner: Planner, x: Tensor, y: Tensor, stages: Sequence[Stage], others: Sequence[Tensor]) -> None:
        layout.pointwise(planner, x, y, stages, others)
