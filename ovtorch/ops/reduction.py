"""Reductions over a set of axes."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ovtorch.ops.base import HostInts, Kind
from ovtorch.ops.floating import as_widest_float
from ovtorch.ops.tables import BOOLEANS, NUMBERS, Rows, TypedOp, define


def distinct_axes(axes: list[int], rank: int) -> list[int]:
    """Axes counted from the front, in order, each once."""
    if any(not -max(rank, 1) <= axis < max(rank, 1) for axis in axes):
        raise IndexError(f"the axes {axes} are out of range for rank {rank}")
    return sorted({axis + rank if axis < 0 else axis for axis in axes})


class Reduction(TypedOp):
    @dataclass(frozen=True)
    class Attributes:
        keep_dims: bool = False

    function: Callable[[Tensor, list[int], bool], Tensor]

    def forward(self, x: Tensor, axes: HostInts) -> Tensor:
        if not axes:  # torch would reduce every axis
            return self.function(x.unsqueeze(0), [0], False)
        return self.function(x, distinct_axes(axes, x.ndim), self.attrs.keep_dims)


def _sum(x: Tensor, axes: list[int], keep: bool) -> Tensor:
    return x.sum(axes, keep) if x.is_floating_point() else x.sum(axes, keep, dtype=x.dtype)


def _mean(x: Tensor, axes: list[int], keep: bool) -> Tensor:
    if x.numel() == 0:  # the runtime's mean of nothing is zero
        return _sum(x, axes, keep)
    if x.is_floating_point():
        return x.mean(axes, keep)
    return x.sum(axes, keep).div(math.prod([x.shape[axis] for axis in axes]), rounding_mode="trunc").to(x.dtype)


def _product(x: Tensor, axes: list[int], keep: bool) -> Tensor:
    for axis in reversed(axes):
        x = x.prod(axis, keep, dtype=x.dtype)
    return x


def _l1(x: Tensor, axes: list[int], keep: bool) -> Tensor:
    return _sum(x.abs(), axes, keep)


def _l2(x: Tensor, axes: list[int], keep: bool) -> Tensor:
    if x.is_floating_point():
        return torch.linalg.vector_norm(x, 2, axes, keep)  # unlike a square root, it has a gradient at zero
    return _l2(as_widest_float(x), axes, keep).to(x.dtype)


def _max(x: Tensor, axes: list[int], keep: bool) -> Tensor:
    if x.dtype == torch.bool:
        return x.any(axes, keep)
    # The runtime starts from the lowest finite value, which shows for rows that are empty or all -inf.
    lowest = torch.finfo(x.dtype).min if x.is_floating_point() else torch.iinfo(x.dtype).min
    return torch.full_like(_sum(x, axes, keep), lowest) if x.numel() == 0 else x.amax(axes, keep).clamp(min=lowest)


def _min(x: Tensor, axes: list[int], keep: bool) -> Tensor:
    if x.dtype == torch.bool:
        return x.all(axes, keep)
    if x.numel() == 0:
        return torch.full_like(_sum(x, axes, keep), math.inf if x.is_floating_point() else torch.iinfo(x.dtype).max)
    return x.amin(axes, keep)


_ARITHMETIC: Rows = {
    "ReduceL1": ("v4", _l1),
    "ReduceL2": ("v4", _l2),
    "ReduceMean": ("v1", _mean),
    "ReduceProd": ("v1", _product),
    "ReduceSum": ("v1", _sum),
}
_EXTREMES: Rows = {"ReduceMax": ("v1", _max), "ReduceMin": ("v1", _min)}
_LOGICAL: Rows = {"ReduceLogicalAnd": ("v1", torch.all), "ReduceLogicalOr": ("v1", torch.any)}
globals().update(
    define(Reduction, Kind.REDUCTION, NUMBERS, _ARITHMETIC)
    | define(Reduction, Kind.REDUCTION, NUMBERS + BOOLEANS, _EXTREMES)
    | define(Reduction, Kind.REDUCTION, BOOLEANS, _LOGICAL)
)
