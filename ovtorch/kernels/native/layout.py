"""Bringing tensors into the form that a step takes, and the steps that only move or map elements.

Steps see their tensors with the channels on the last axis. All other axes together are the rows, or pixels.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.kernels.frozen.base import SAVED, STAGES, Grid, Stage
from ovtorch.kernels.native import library as c
from ovtorch.kernels.native.plan import Planner, Unplannable
from ovtorch.kernels.native.simplify import simplified

_OPS = {name: index for index, name in enumerate(STAGES)}
_SLACK = 64  # floats after those of the channels, since steps load whole panels
_CONSTANTS: WeakKeyDictionary[Stage, dict[int, Tensor]] = WeakKeyDictionary()


def channels_last(rank: int, axis: int) -> list[int]:
    return [*(each for each in range(rank) if each != axis % rank), axis % rank]


def memory_order(x: Tensor) -> list[int]:
    """The axes from the outermost. Those of one element go first, since their strides mean nothing."""
    shape, strides = x.shape, x.stride()
    return sorted(range(x.ndim), key=lambda axis: (shape[axis] > 1, -strides[axis]))


def spacing(x: Tensor) -> tuple[int, int] | None:
    """The stride between the rows, and how often each is repeated. None unless they are evenly spaced."""
    *axes, (channels, stride) = zip(x.shape, x.stride(), strict=True)
    if channels > 1 and stride != 1:
        return None
    axes, repeat = [axis for axis in axes if axis[0] > 1], 1
    while axes and not axes[-1][1]:
        repeat *= axes.pop()[0]
    if any(outer != size * inner for (_, outer), (size, inner) in pairwise(axes)):
        return None
    return (axes[-1][1], repeat) if axes else (channels if repeat == 1 else 0, 1)


def rows(planner: Planner, x: Tensor) -> Any:
    """The operand for a tensor with evenly spaced rows."""
    found = spacing(x)
    assert found
    return planner.operand(x, *found)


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
    down, *outer = sorted(rest, key=lambda dimension: dimension[1]) or [(1, 0, 0)]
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


def varies(stages: Sequence[Stage]) -> bool:
    """Whether they treat channels differently."""
    return any(isinstance(stage.operand, Tensor) and len(stage.values) > 1 for stage in stages)


def has_channel_grid(planner: Planner, x: Tensor) -> bool:
    grid = planner.grid_of(x)
    return grid is not None and not grid.is_uniform


def best_fold(planner: Planner, count: int, channels: int) -> int:
    """How many of `count` rows to take as one, where each element is computed on its own."""
    if channels >= 4 * planner.lanes:
        return 1
    folds = (fold for fold in range(1, min(12 * planner.lanes // channels, 64) + 1) if count % fold == 0)

    def cost(fold: int) -> float:
        vectors = math.ceil(fold * channels / planner.lanes)
        return (vectors + math.ceil(vectors / 4)) / fold  # each panel costs about as much as a vector more

    return min(folds, key=cost)


def can_fold(*tensors: Tensor) -> bool:
    """Whether several rows can pass for one that has all their channels, which fills the vectors."""
    return all(x.is_contiguous() for x in tensors)


def folded(x: Tensor, fold: int) -> Tensor:
    return x if fold == 1 else x.view(-1, fold * x.size(-1))


def decoding(planner: Planner, x: Tensor) -> Sequence[Stage]:
    grid = planner.grid_of(x)
    return grid.decoding if grid else ()


def work_of(planner: Planner, y: Tensor, per_vector: float) -> float:
    return y.numel() / y.size(-1) * math.ceil(y.size(-1) / planner.lanes) * per_vector


def panel_vectors(library: Any, channels: int) -> int:
    """The width of the fewest panels that hold so many channels."""
    needed = math.ceil(channels / library.lanes())
    return math.ceil(needed / math.ceil(needed / library.vectors()))


def tiling(
    planner: Planner, count: int, channels: int, groups: int = 1, *, most_rows: int = c.BLOCK, by_panel: bool = False
) -> Any:
    """For `count` rows, with `channels` in each group."""
    vectors = panel_vectors(planner.library, channels)
    unit = 24 if count >= 16 * c.BLOCK else 6 if vectors == planner.library.vectors() else 8
    return c.Tiling(count, groups, channels, vectors, most_rows, min(unit, most_rows), by_panel)


def epilogue(
    planner: Planner,
    x: Tensor,
    y: Tensor,
    stages: Sequence[Stage],
    others: Sequence[Tensor] = (),
    fold: int = 1,
    *,
    spreads_nan: bool = False,
) -> Any:
    """For a step from `x` to `y`. `others` have the shape of `y`, and evenly spaced rows.

    If `spreads_nan`, the step would take a NaN or an infinity to elements that don't depend on it.
    """
    found = simplified(tuple(stages), planner.grid_of(y))

    def constant(stage: Stage) -> Any:
        if len(stage.values) not in (1, y.size(-1)):
            raise Unplannable
        return c.Constant(planner.hold(_constant(stage, fold)), len(stage.values) > 1)

    table = (c.Stage * len(found.stages))()
    for entry, stage in zip(table, found.stages, strict=True):
        entry.op = _OPS[stage.op]
        if isinstance(stage.operand, Tensor):
            entry.constant = constant(stage)
        elif stage.operand == SAVED:
            entry.source = c.SAVED
        elif stage.operand is not None:
            entry.source, entry.other = c.OTHER, rows(planner, folded(other := others[stage.operand], fold))
            if steps := decoding(planner, other):
                entry.constant, entry.low = map(constant, steps)
    may_meet_nan = not found.keeps_finite or any(each.is_floating_point() for each in (x, *others))
    ending = c.Epilogue(found.from_integers, stages=planner.hold(table), count=len(table))
    ending.reports_nan = may_meet_nan and (spreads_nan or bool(found.encoding))
    ending.y = rows(planner, folded(y, fold))
    if found.scaling:
        ending.scale, ending.bias = map(constant, found.scaling)
    if found.encoding:
        ending.to_levels, ending.first_level = map(constant, found.encoding)
    return ending


def _constant(stage: Stage, fold: int) -> Tensor:
    known = _CONSTANTS.setdefault(stage, {})
    if fold not in known:
        known[fold] = per_channel(stage.values.float().repeat(fold if len(stage.values) > 1 else _SLACK))
    return known[fold]


def per_channel(values: Tensor) -> Tensor:
    return F.pad(values, [0, _SLACK])
