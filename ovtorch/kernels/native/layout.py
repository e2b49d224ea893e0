"""Bringing tensors into the form that a step takes, and the steps that only move or map elements."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ovtorch.kernels.frozen.base import Grid, Stage
from ovtorch.kernels.native import library as c
from ovtorch.kernels.native.epilogue import epilogue, varies
from ovtorch.kernels.native.operands import (
    best_fold,
    can_fold,
    channels_last,
    decoding,
    folded,
    has_channel_grid,
    memory_order,
    rows,
    spacing,
    tiling,
    work_of,
)
from ovtorch.kernels.native.plan import Planner


def as_rows(planner: Planner, x: Tensor, *, may_repeat: bool = False) -> Tensor:
    """`x`, or a copy of it, with evenly spaced rows."""
    found = spacing(x)
    if found and (may_repeat or (found[1] == 1 and found[0] >= x.size(-1))):
        return x
    return _once(planner, x, planner.grid_of(x), x.dtype)


def stored_as(planner: Planner, x: Tensor, grid: Grid | None = None, dtype: torch.dtype | None = None) -> Tensor:
    """`x` with evenly spaced rows: as codes on `grid`, on which its values lie, or else as floats."""
    dtype = torch.uint8 if grid else dtype or planner.dtype
    is_so = x.dtype is dtype and planner.grid_of(x) == grid
    return as_rows(planner, x) if is_so else _once(planner, x, grid, dtype)


def _once(planner: Planner, x: Tensor, grid: Grid | None, dtype: torch.dtype) -> Tensor:
    """A dense copy, which all readers of `x` share."""
    key = x.untyped_storage(), x.storage_offset(), x.shape, x.stride(), grid, dtype
    if key not in planner.conversions:
        planner.conversions[key] = planner.new(x.shape, None, grid, dtype)
        move(planner, x, planner.conversions[key], -1)
    return planner.conversions[key]


def in_whole_vectors(planner: Planner, x: Tensor) -> Tensor:
    """A copy in f32, each of whose rows begins a vector. An odd number of them keeps the rows apart in the cache."""
    room = (math.ceil(x.size(-1) / planner.lanes) | 1) * planner.lanes
    y = planner.new((*x.shape[:-1], room), dtype=torch.float32)[..., : x.size(-1)]
    move(planner, x, y)
    return y


def as_floats(planner: Planner, x: Tensor) -> Tensor:
    """In the layout that it has."""
    if not planner.grid_of(x):
        return x
    move(planner, x, y := planner.new(x.shape, memory_order(x)))
    return y


def without_channel_grid(planner: Planner, x: Any) -> Any:
    """For a step or view that doesn't keep the channels of an image apart."""
    return as_floats(planner, x) if isinstance(x, Tensor) and has_channel_grid(planner, x) else x


def move(planner: Planner, x: Tensor, y: Tensor, axis: int = 1) -> None:
    """`y[...] = x`, in any layouts and types. If a grid has channels, they are on `axis`."""
    grids = planner.grid_of(x), planner.grid_of(y)
    if x.dtype is y.dtype and grids[0] == grids[1]:
        copy(planner, x, y)
        return
    is_uniform = all(grid.is_uniform for grid in grids if grid)
    order = memory_order(x) if is_uniform else channels_last(x.ndim, axis)
    x, y = torch.atleast_1d(x.permute(order), y.permute(order))
    direct = y if spacing(y) else planner.new(y.shape, None, grids[1], y.dtype)
    pointwise(planner, x, direct, ())
    if direct is not y:
        copy(planner, direct, y)


def copy(planner: Planner, x: Tensor, y: Tensor) -> None:
    """The bytes of each element."""
    assert (x.shape, x.dtype) == (y.shape, y.dtype)
    item, dimensions = x.element_size(), list[tuple[int, int, int]]()
    for axis in reversed(memory_order(y)):
        size, source, target = x.size(axis), x.stride(axis) * x.element_size(), y.stride(axis) * x.element_size()
        if size == 1 or (not dimensions and source == target == item):
            item *= size
        elif dimensions and (source, target) == tuple(dimensions[-1][0] * stride for stride in dimensions[-1][1:]):
            dimensions[-1] = dimensions[-1][0] * size, *dimensions[-1][1:]
        else:
            dimensions.append((size, source, target))
    across, *rest = dimensions or [(1, 0, 0)]
    down, *outer = sorted(rest, key=lambda dimension: dimension[1] or math.inf) or [(1, 0, 0)]
    table = planner.hold((c.Dimension * len(outer))(*sorted(outer, key=lambda dimension: -dimension[2])))
    parameters = c.Copy(planner.operand(x), planner.operand(y), item, across, down, table, len(outer))
    planner.add("copy", parameters, x.numel() * x.element_size() / min(item, 32))


def clear(planner: Planner, y: Tensor) -> None:
    """Fills the buffer of `y` with zeros."""
    grid = planner.grid_of(y)
    planner.add("clear", c.Clear(planner.operand(y), planner.buffer_of(y).size, int(grid.zero_point) if grid else 0), 0)


def pointwise(planner: Planner, x: Tensor, y: Tensor, stages: Sequence[Stage], others: Sequence[Tensor] = ()) -> None:
    x, others = as_rows(planner, x), [as_rows(planner, other.expand(y.shape), may_repeat=True) for other in others]
    stages, fold = [*decoding(planner, x), *stages], 1
    if can_fold(x, y, *others):
        is_flat = not varies(stages) and not any(has_channel_grid(planner, each) for each in (y, *others))
        if is_flat and (width := math.gcd(y.numel(), 64)) >= planner.lanes:
            x, y, *others = (each.view(-1, width) for each in (x, y, *others))
        fold = best_fold(planner, y.numel() // y.size(-1), y.size(-1))
    ending, y = epilogue(planner, x, y, stages, others, fold), folded(y, fold)
    # A few rows at a time, if each takes several panels, so that memory is still read in its order.
    blocks = tiling(planner, y.numel() // y.size(-1), y.size(-1), most_rows=c.BLOCK if y.size(-1) <= 64 else 24)
    parameters = c.Pointwise(rows(planner, folded(x, fold)), blocks, ending)
    planner.add("pointwise", parameters, work_of(planner, y, 8 + 2 * len(stages)))
