"""Positions on a resized axis: slice bounds, split lengths, indices and counts.

A converter folds `h // 2` and `h - 1` into plain numbers, so few positive positions are sure: those next to the start
of the axis, its end, and where a Concat joined two tensors. Negative positions count from the end, as written.
"""

from itertools import accumulate, pairwise
from typing import NamedTuple

from ovtorch.graph.edits.probe import NO_END
from ovtorch.graph.edits.sizes.factors import PER_ANCHOR, Axis
from ovtorch.graph.edits.sizes.tracker import Size, Tracker, UnsureError
from ovtorch.ir.graph import Node, Value
from ovtorch.ops.slicing import Slice, StridedSlice

_FAR = 2**24  # a bound from here on stands for the end of any axis
_BOX_FIELDS = 5  # four coordinates and the objectness, before an anchor's classes


class Subscript(NamedTuple):
    """What a slicing layer does to one axis at the old sizes."""

    axis: Axis | None  # None for an axis that it adds
    entry: slice | int | None
    place: int | None  # in the vectors of bounds; None if they leave the axis out


def subscripts(tracker: Tracker, node: Node) -> list[Subscript]:
    data, numbers = tracker.layout(node.inputs[0]), [tracker.old_numbers(value) for value in node.inputs[1:]]
    if node.type == "Slice":
        places = {axis % len(data): i for i, axis in enumerate(numbers[3] if numbers[3:] else range(len(numbers[0])))}
        entries = Slice.index(len(data), *numbers)
        return [Subscript(data[i], e, places.get(i)) for i, e in enumerate(entries) if e is not Ellipsis]
    index, axes, found = StridedSlice(tracker.view.attrs(node)).index(*numbers), iter(data), []
    skipped = len(data) - sum(entry is not None and entry is not Ellipsis for entry in index)
    for place, entry in enumerate(index):
        if entry is Ellipsis:
            found += [Subscript(next(axes), slice(None), None) for _ in range(skipped)]
        else:
            found.append(Subscript(None if entry is None else next(axes), entry, place))
    return found + [Subscript(axis, slice(None), None) for axis in axes]


def follow_slice(tracker: Tracker, node: Node) -> None:
    if not any(axis.is_resized for axis in tracker.layout(node.inputs[0])):
        return
    sure: dict[int, dict[int, Size]] = {1: {}, 2: {}}  # by port and place
    from_end: dict[int, dict[int, Size]] = {1: {}, 2: {}}
    reason = ""
    for axis, entry, place in subscripts(tracker, node):
        if axis is None or place is None or entry is None or not axis.is_resized:
            continue
        start, stop, step = (entry, None, 1) if isinstance(entry, int) else (entry.start, entry.stop, entry.step)
        for port, bound in ((1, start), (2, stop)):
            if bound is None or not 0 < bound < _FAR or not tracker.baked(node.inputs[port])[place]:
                continue
            if port == 2 and bound == axis.old and step > 0:
                sure[port][place] = NO_END
                continue
            trims_both_ends = port == 1 and stop == -bound
            if (moved := bound if trims_both_ends else _position(tracker, node, axis, bound)) is not None:
                sure[port][place] = moved
                continue
            reason = f"cuts an axis of {axis.old} at {bound}, which does not tell where to cut {axis.in_words}"
            if axis.holds_classes or step < 0 or bound >= axis.old or len(axis.origins) > 1:
                raise UnsureError(node, reason)
            if port == 2 or 2 * bound >= axis.old or stop is None or stop >= axis.old:
                from_end[port][place] = bound - axis.old
            elif stop < 0:
                raise UnsureError(node, reason)
    # Bounds that stay would crop a larger input, and so suit any later layer that needs the old size.
    moves = not reason or tracker.presume(node, reason)
    for port in (1, 2):
        tracker.rewrite(node, port, sure[port] | from_end[port] if moves else sure[port])


def _position(tracker: Tracker, node: Node, axis: Axis, old: int) -> Size | None:
    """Where an old position lies on the resized axis, if that is sure."""
    if old in axis.seams and len(axis.parts) > 1:
        position: Size = 0
        for part in axis.parts[: axis.seams.index(old)]:
            position = tracker.plus(tracker.size(node, part), position)
        return position
    return old if _is_at_start(axis, old) else None


def _is_at_start(axis: Axis, position: int) -> bool:
    """Whether a position is too small to have been worked out from the size of the axis."""
    if axis.parts[0].is_fixed and position <= axis.parts[0].old:
        return True
    if axis.holds_classes:  # the background class, or the box of an anchor
        return position <= (_BOX_FIELDS if PER_ANCHOR in axis.origins else 1) and position < min(axis.sizes)
    return position == 0 or (position == 1 and axis.old > 2) or (position <= 4 and 4 * position < axis.old)


def _axis_at(tracker: Tracker, node: Node, port: int) -> Axis:
    return tracker.layout(node.inputs[0])[tracker.old_numbers(node.inputs[port])[0]]


def follow_split(tracker: Tracker, node: Node) -> None:
    """Equal parts stay equal, unless they were single elements or the parts of a Concat."""
    axis, count = _axis_at(tracker, node, 1), len(node.outputs)
    uneven = len(axis.parts) > 1 and len({part.sizes for part in axis.parts}) > 1
    if axis.is_resized and (axis.old == count or uneven):
        raise UnsureError(
            node, f"splits an axis of {axis.old} in {count}, which does not tell how to split {axis.in_words}"
        )


def follow_variadic_split(tracker: Tracker, node: Node) -> None:
    axis, written = _axis_at(tracker, node, 1), tracker.old_numbers(node.inputs[2])
    if not axis.is_resized or not all(tracker.baked(node.inputs[2])):
        return
    lengths = [axis.old - sum(written) - 1 if length == -1 else length for length in written]
    cuts = [_position(tracker, node, axis, cut) for cut in accumulate(lengths[:-1], initial=0)]
    if (sure := [cut for cut in cuts if cut is not None]) != cuts:
        raise UnsureError(node, f"splits an axis into {lengths}, which does not tell how to split {axis.in_words}")
    new = [tracker.plus(end, tracker.times(start, -1)) for start, end in pairwise(sure)]
    tracker.rewrite(node, 2, dict(enumerate([*new, -1])))


def check_gather(tracker: Tracker, node: Node) -> None:
    axis, indices = _axis_at(tracker, node, 2), node.inputs[1]
    runs = tracker.values[indices]
    if indices.node in tracker.view.activations or not all(x.numel() for x in runs):
        return
    if axis.is_resized and indices.node in tracker.view.constant:
        picks = tracker.old_numbers(indices)
        at_ends = all(_is_at_start(axis, pick if pick >= 0 else -pick - 1) for pick in picks)
        if not at_ends or (axis.holds_classes and PER_ANCHOR not in axis.origins and len(axis.parts) == 1):
            raise UnsureError(node, f"picks fixed positions of an axis of {axis.old}, which is now {axis.in_words}")
    # The runtime gives zeros for an index that is out of range, such as a position past the end of its table.
    fits = [-size <= x.min() and x.max() < size for x, size in zip(runs, axis.sizes, strict=True)]
    if fits[0] and not fits[1]:
        raise UnsureError(node, f"reads past the end of an axis of {axis.sizes[1]}")


def check_roll(tracker: Tracker, node: Node) -> None:
    shifts, axes = (tracker.old_numbers(value) for value in node.inputs[1:])
    for shift, index in zip(shifts * len(axes), axes, strict=False):
        axis = tracker.layout(node.inputs[0])[index]
        if axis.is_resized and all(tracker.baked(node.inputs[1])) and not _is_at_start(axis, abs(shift)):
            raise UnsureError(node, f"rolls an axis of {axis.old} by {shift}, which may be a share of its size")


def follow_top_k(tracker: Tracker, node: Node) -> None:
    axis, (k,) = tracker.layout(node.inputs[0])[tracker.view.attrs(node).axis], tracker.old_numbers(node.inputs[1])
    if not axis.is_resized:
        return
    _check_uses_of_indices(tracker, node, axis)
    if not all(tracker.baked(node.inputs[1])):
        return
    if k == axis.old > 1:  # a sort, or a limit that the old size lowered
        readings = [tracker.size(node, axis)] if axis.holds_classes else [tracker.size(node, axis), k]
        reason = f"takes all {k} elements of an axis, which does not tell how many to take of {axis.in_words}"
        tracker.rewrite(node, 1, {0: tracker.choose(node, readings, reason)})
    elif not axis.is_open:
        tracker.rewrite(node, 1, {0: min(k, axis.sizes[1])})


def _check_uses_of_indices(tracker: Tracker, node: Node, axis: Axis) -> None:
    """An index means something else on the resized axis, so `index % width` and `labels[index]` would be wrong."""
    view, pending, seen = tracker.view, node.values[1:], set[Value]()
    while pending:
        for reader, port in view.readers[pending.pop()]:
            constants = [value for value in reader.inputs if value.node in view.constant]
            divides = reader.type in ("Mod", "FloorMod", "Divide") and constants and len(axis.factors) > 1
            if divides and view.number(constants[0]) in _inner_sizes(axis):
                raise UnsureError(reader, "takes an index apart with the old size of an axis")
            if reader.type == "OneHot" and reader.inputs[1] in constants:
                raise UnsureError(reader, f"has a column for each of the old {axis.old} positions")
            if reader.type.startswith("Gather") and port == 1:
                if reader.inputs[0] in constants:
                    raise UnsureError(reader, f"looks up a table that was made for the old {axis.old} positions")
            elif reader.type != "ShapeOf":
                pending += set(reader.values) - seen
                seen.update(reader.values)


def _inner_sizes(axis: Axis) -> set[int]:
    """The old strides of the factors of an axis, where they change."""
    tails = (Axis(axis.factors[start:]) for start in range(1, len(axis.factors)))
    return {tail.old for tail in tails if tail.is_resized}
