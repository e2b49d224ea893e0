"""How a step sees its tensors: with the channels on the last axis, and all other axes together as rows, or pixels."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from torch import Tensor
from torch.nn import functional as F

from ovtorch.kernels.frozen.base import Stage
from ovtorch.kernels.native import library as c
from ovtorch.kernels.native.plan import Planner

_SLACK = 64  # elements after those of the channels, since steps load whole panels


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


def can_fold(*tensors: Tensor) -> bool:
    """Whether several rows can pass for one that has all their channels, which fills the vectors."""
    return all(x.is_contiguous() for x in tensors)


def folded(x: Tensor, fold: int) -> Tensor:
    return x if fold == 1 else x.view(-1, fold * x.size(-1))


def best_fold(planner: Planner, count: int, channels: int) -> int:
    """How many of `count` rows to take as one, where each element is computed on its own."""
    if channels >= 4 * planner.lanes:
        return 1
    folds = (fold for fold in range(1, min(12 * planner.lanes // channels, 64) + 1) if count % fold == 0)

    def cost(fold: int) -> float:
        vectors = math.ceil(fold * channels / planner.lanes)
        return (vectors + math.ceil(vectors / 4)) / fold  # each panel costs about as much as a vector more

    return min(folds, key=cost)


def decoding(planner: Planner, x: Tensor) -> Sequence[Stage]:
    grid = planner.grid_of(x)
    return grid.decoding if grid else ()


def has_channel_grid(planner: Planner, x: Tensor) -> bool:
    grid = planner.grid_of(x)
    return grid is not None and not grid.is_uniform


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


def per_channel(values: Tensor) -> Tensor:
    return F.pad(values, [0, _SLACK])
