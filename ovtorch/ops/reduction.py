"""Reductions over a set of axes."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ovtorch.ops.base import HostInts, Kind
from ovtorch.ops.tables import BOOLEANS, NUMBERS, Rows, TypedOp, define


def distinct_axes(axes: list[int], rank: int) -> list[int]:
    """Axes counted from the front, in order, each once."""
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


def _l2(x: Tensor, axes: list[int], keep: bool) -> Tensor:
    if x.is_floating_point():
        return torch.linalg.vector_norm(x, 2, axes, keep)  # unlike a square root, it has a gradient at zero
    return _l2(x.double(), axes, keep).to(x.dtype)


def _extreme(x: Tensor, axes: list[int], keep: bool, largest: bool) -> Tensor:
    """The runtime starts from the far end of the dtype's finite range, which shows for empty and infinite rows."""
    if x.dtype == torch.bool:
        return x.any(axes, keep) if largest else x.all(axes, keep)
    limits = torch.finfo(x.dtype) if x.is_floating_point() else torch.iinfo(x.dtype)
    if x.numel() == 0:
        return torch.full_like(_sum(x, axes, keep), limits.min if largest else limits.max)
    return x.amax(axes, keep).clamp(min=limits.min) if largest else x.amin(axes, keep).clamp(max=limits.max)


_ARITHMETIC: Rows = {
    "ReduceL1": ("v4", lambda x, axes, keep: _sum(x.abs(), axes, keep)),
    "ReduceL2": ("v4", _l2),
    "ReduceMean": ("v1", _mean),
    "ReduceProd": ("v1", _product),
    "ReduceSum": ("v1", _sum),
}
_EXTREMES: Rows = {
    "ReduceMax": ("v1", lambda x, axes, keep: _extreme(x, axes, keep, largest=True)),
    "ReduceMin": ("v1", lambda x, axes, keep: _extreme(x, axes, keep, largest=False)),
}
_LOGICAL: Rows = {"ReduceLogicalAnd": ("v1", torch.all), "ReduceLogicalOr": ("v1", torch.any)}
globals().update(
    define(Reduction, Kind.REDUCTION, NUMBERS, _ARITHMETIC)
    | define(Reduction, Kind.REDUCTION, NUMBERS + BOOLEANS, _EXTREMES)
    | define(Reduction, Kind.REDUCTION, BOOLEANS, _LOGICAL)
)
