"""Ops that read or write the elements that a tensor of indices names."""

from dataclasses import dataclass
from math import prod
from typing import Literal

import torch
from torch import Tensor

from ovtorch.ops.base import HostInt, Kind, Op
from ovtorch.ops.registry import register_op

_TORCH_REDUCTIONS = {"sum": "sum", "prod": "prod", "min": "amin", "max": "amax", "mean": "mean"}


def _from_start(indices: Tensor, size: int) -> Tensor:
    """Negative indices count from the end. Those out of range stay out of range."""
    indices = indices.long()
    return torch.where(indices < 0, indices + size, indices)


def _along(values: Tensor, axis: int, rank: int) -> Tensor:
    """`values` with axes of size 1 around it, so that it begins at `axis` of `rank`."""
    return values.reshape([1] * axis + list(values.shape) + [1] * (rank - axis - values.ndim))


def _batch_grid(indices: Tensor, batch_dims: int) -> list[Tensor]:
    """Indices for the leading axes, which pair each entry of `indices` with its own batch item."""
    positions = [torch.arange(size, device=indices.device) for size in indices.shape[:batch_dims]]
    return [_along(position, axis, indices.ndim) for axis, position in enumerate(positions)]


def _take_points(data: Tensor, points: Tensor, batch_dims: int = 0) -> Tensor:
    """The slices of `data` whose leading coordinates lie along the last axis of `points`."""
    # The last axis stays until the end, because torch would read an index of rank 0 on the host.
    return data[(*_batch_grid(points, batch_dims), *points.long().split(1, -1))].squeeze(points.ndim - 1)


def _scatter(data: Tensor, axis: int, indices: Tensor, updates: Tensor, reduction: str, initial: bool = True) -> Tensor:
    if data.dtype != updates.dtype:  # under autocast
        data, updates = (x.to(torch.promote_types(data.dtype, updates.dtype)) for x in (data, updates))
    if reduction == "none":
        return data.scatter(axis, indices, updates)
    if reduction != "sub":
        return data.scatter_reduce(axis, indices, updates, _TORCH_REDUCTIONS[reduction], include_self=initial)
    if data.dtype == torch.bool:  # subtracting booleans is exclusive or
        return data.byte().scatter_add(axis, indices, updates.byte()) % 2 == 1
    return data.scatter_add(axis, indices, -updates)


@dataclass(frozen=True)
class BatchAttributes:
    batch_dims: int = 0


@register_op("Gather", versions=("v1", "v7", "v8"), kind=Kind.MOVEMENT)
class Gather(Op):
    """An index out of range gives zeros."""

    Attributes = BatchAttributes

    def forward(self, data: Tensor, indices: Tensor, axis: HostInt) -> Tensor:
        axis %= data.ndim
        batch_dims = self.attrs.batch_dims + (indices.ndim if self.attrs.batch_dims < 0 else 0)
        shape = [*data.shape[:axis], *indices.shape[batch_dims:], *data.shape[axis + 1 :]]
        if data.shape[axis] == 0:
            return data.new_zeros(shape)
        wanted = _from_start(indices, data.shape[axis])
        safe = wanted.clamp(0, data.shape[axis] - 1)
        if batch_dims == 0:
            picked = data.index_select(axis, safe.flatten()).reshape(shape)
            return picked.masked_fill(_along(safe != wanted, axis, len(shape)), 0)
        picked = data.movedim(axis, batch_dims)[(*_batch_grid(safe, batch_dims), safe)]
        picked = picked.masked_fill(_along(safe != wanted, 0, len(shape)), 0)
        return picked.movedim(_axes(batch_dims, indices.ndim - batch_dims), _axes(axis, indices.ndim - batch_dims))


def _axes(first: int, count: int) -> tuple[int, ...]:
    return tuple(range(first, first + count))


@register_op("GatherND", versions=("v5", "v8"), kind=Kind.MOVEMENT)
class GatherND(Op):
    Attributes = BatchAttributes

    def forward(self, data: Tensor, indices: Tensor) -> Tensor:
        batch_dims = self.attrs.batch_dims
        picked = _take_points(data, indices, batch_dims)
        return picked.flatten(0, batch_dims - 1) if self.version == "v5" and batch_dims > 1 else picked


@register_op("GatherElements", versions="v6", kind=Kind.MOVEMENT)
class GatherElements(Op):
    @dataclass(frozen=True)
    class Attributes:
        axis: int = 0

    def forward(self, data: Tensor, indices: Tensor) -> Tensor:
        return data.gather(self.attrs.axis, _from_start(indices, data.shape[self.attrs.axis]))


@register_op("ScatterUpdate", versions="v3", kind=Kind.MOVEMENT)
class ScatterUpdate(Op):
    def forward(self, data: Tensor, indices: Tensor, updates: Tensor, axis: HostInt) -> Tensor:
        axis %= data.ndim
        slices = updates.reshape([*data.shape[:axis], indices.numel(), *data.shape[axis + 1 :]])
        return data.index_copy(axis, _from_start(indices.flatten(), data.shape[axis]), slices)


@register_op("ScatterNDUpdate", versions=("v3", "v15"))
class ScatterNDUpdate(Op):
    @dataclass(frozen=True)
    class Attributes:
        reduction: Literal["none", "sum", "sub", "prod", "min", "max"] = "none"

    def forward(self, data: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
        outer, width = data.shape[: indices.shape[-1]], prod(data.shape[indices.shape[-1] :])
        rows = _take_points(torch.arange(prod(outer), device=data.device).reshape(outer), indices).flatten()
        table, updates = data.reshape(prod(outer), width), updates.reshape(rows.shape[0], width)
        return _scatter(table, 0, rows[:, None].expand_as(updates), updates, self.attrs.reduction).reshape(data.shape)


@register_op("ScatterElementsUpdate", versions=("v3", "v12"))
class ScatterElementsUpdate(Op):
    @dataclass(frozen=True)
    class Attributes:
        reduction: Literal["none", "sum", "prod", "min", "max", "mean"] = "none"
        use_init_val: bool = True

    def forward(self, data: Tensor, indices: Tensor, updates: Tensor, axis: HostInt) -> Tensor:
        indices = _from_start(indices, data.shape[axis])
        return _scatter(data, axis, indices, updates, self.attrs.reduction, self.attrs.use_init_val)
