"""Ops that take regular pieces of a tensor, or walk it in another order."""

from dataclasses import dataclass
from types import EllipsisType
from typing import Literal

import torch
from torch import Tensor

from ovtorch.ir.limits import LIST_LENGTH
from ovtorch.ops.base import HostInt, HostInts, Kind, Op
from ovtorch.ops.registry import register_op

Index = tuple[slice | int | EllipsisType | None, ...]
"""What stands between the brackets in NumPy. Unlike torch, that allows negative steps."""


_FAR = 2**61


def subscript(data: Tensor, index: Index) -> Tensor:
    """`data[index]`, also for negative steps."""
    flipped, forwards = _walk_forwards(index, data.shape)
    return (data.flip(flipped) if flipped else data)[tuple(map(_within_range, forwards))]


def _within_range(entry: slice | int | EllipsisType | None) -> slice | int | EllipsisType | None:
    """torch warns of a bound below -2**62, which files use for "from the very start"."""
    if not isinstance(entry, slice):
        return entry
    start, stop = (-_FAR if type(b) is int and b < -_FAR else b for b in (entry.start, entry.stop))
    return slice(start, stop, entry.step)


def _walk_forwards(index: Index, shape: torch.Size) -> tuple[list[int], Index]:
    """The axes that `index` walks backwards, and the index that gives the same once they are flipped."""
    flipped, forwards, axis = [], [], 0
    for entry in index:
        if isinstance(entry, slice) and entry.step is not None and entry.step < 0:
            start, stop = (None if bound is None else -1 - bound for bound in (entry.start, entry.stop))
            if start is not None and start > 0:  # unlike NumPy, the runtime moves a start before the axis onto it
                start = torch.sym_min(start, shape[axis] - 1)
            entry = slice(start, stop, -entry.step)
            flipped.append(axis)
        forwards.append(entry)
        if entry is Ellipsis:
            axis += len(shape) + 1 - sum(other is not None for other in index)
        elif entry is not None:
            axis += 1
    return flipped, tuple(forwards)


def slice_index(rank: int, start: list[int], stop: list[int], step: list[int], axes: list[int] | None = None) -> Index:
    """The subscript that these inputs stand for."""
    index = [slice(None)] * rank
    for axis, *bounds in zip(axes or range(len(start)), start, stop, step, strict=True):
        index[axis] = slice(*bounds)
    return tuple(index)


@register_op("Slice", versions="v8", kind=Kind.MOVEMENT)
class Slice(Op):
    index = staticmethod(slice_index)

    def forward(
        self, data: Tensor, start: HostInts, stop: HostInts, step: HostInts, axes: HostInts | None = None
    ) -> Tensor:
        return subscript(data, slice_index(data.ndim, start, stop, step, axes))


@register_op("SliceScatter", versions="v15", kind=Kind.MOVEMENT)
class SliceScatter(Op):
    def forward(
        self,
        data: Tensor,
        updates: Tensor,
        start: HostInts,
        stop: HostInts,
        step: HostInts,
        axes: HostInts | None = None,
    ) -> Tensor:
        flipped, index = _walk_forwards(slice_index(data.ndim, start, stop, step, axes), data.shape)
        result = (data.flip(flipped) if flipped else data).clone(memory_format=torch.contiguous_format)
        result[index] = updates
        return result.flip(flipped) if flipped else result


@register_op("StridedSlice", versions="v1", kind=Kind.MOVEMENT)
class StridedSlice(Op):
    @dataclass(frozen=True)
    class Attributes:
        begin_mask: tuple[int, ...] = ()
        end_mask: tuple[int, ...] = ()
        new_axis_mask: tuple[int, ...] = ()
        shrink_axis_mask: tuple[int, ...] = ()
        ellipsis_mask: tuple[int, ...] = ()

        def __post_init__(self) -> None:
            if sum(self.ellipsis_mask) > 1:
                raise ValueError("ellipsis_mask may have one bit set at most")

    def index(self, begin: list[int], end: list[int], strides: list[int] | None = None) -> Index:
        """The subscript that these inputs stand for. Bounds pass through untouched, so they may be symbolic."""
        steps = strides or [1] * len(begin)
        return tuple(self._entry(place, *bounds) for place, bounds in enumerate(zip(begin, end, steps, strict=True)))

    def _entry(self, place: int, begin: int, end: int, step: int) -> slice | int | EllipsisType | None:
        def is_set(mask: tuple[int, ...]) -> bool:
            return place < len(mask) and mask[place] == 1

        if is_set(self.attrs.ellipsis_mask):
            return ...
        if is_set(self.attrs.new_axis_mask):
            return None
        if is_set(self.attrs.shrink_axis_mask):
            return begin
        return slice(
            None if is_set(self.attrs.begin_mask) else begin, None if is_set(self.attrs.end_mask) else end, step
        )

    def forward(self, data: Tensor, begin: HostInts, end: HostInts, strides: HostInts | None = None) -> Tensor:
        return subscript(data, self.index(begin, end, strides))


@register_op("Split", versions="v1", kind=Kind.MOVEMENT)
class Split(Op):
    @dataclass(frozen=True)
    class Attributes:
        num_splits: int

        def __post_init__(self) -> None:
            if not 1 <= self.num_splits <= LIST_LENGTH:
                raise ValueError(f"num_splits must be from 1 to {LIST_LENGTH:,}")

    def forward(self, data: Tensor, axis: HostInt) -> tuple[Tensor, ...]:
        count = self.attrs.num_splits
        return tuple(data.split_with_sizes([data.shape[axis] // count] * count, axis))


@register_op("VariadicSplit", versions="v1", kind=Kind.MOVEMENT)
class VariadicSplit(Op):
    def forward(self, data: Tensor, axis: HostInt, lengths: HostInts) -> tuple[Tensor, ...]:
        rest = data.shape[axis] - sum(lengths) - 1
        return tuple(data.split_with_sizes([rest if length == -1 else length for length in lengths], axis))


@register_op("Reverse", versions="v1", kind=Kind.MOVEMENT)
class Reverse(Op):
    @dataclass(frozen=True)
    class Attributes:
        mode: Literal["index", "mask"] = "index"

    def forward(self, data: Tensor, axes: HostInts) -> Tensor:
        if self.attrs.mode == "mask":
            return data.flip([axis for axis, chosen in enumerate(axes) if chosen])
        return data.flip(sorted({axis % data.ndim for axis in axes}))


@register_op("Roll", versions="v7", kind=Kind.MOVEMENT)
class Roll(Op):
    def forward(self, data: Tensor, shifts: HostInts, axes: HostInts) -> Tensor:
        return data.roll(shifts * len(axes) if len(shifts) == 1 else shifts, axes)
