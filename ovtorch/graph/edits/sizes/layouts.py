"""Which axes of a layer's inputs make each axis of its outputs. A table that meets a resized axis shows here."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest

from ovtorch.graph.edits.probe import Runs
from ovtorch.graph.edits.sizes.bounds import subscripts
from ovtorch.graph.edits.sizes.factors import Axis, Factor, Layout, Sizes, Source, joined, origins_of, read_from
from ovtorch.graph.edits.sizes.tracker import MisfitError, Tracker, UnsureError
from ovtorch.graph.query import CONVOLUTIONS
from ovtorch.ir.graph import Node, Value
from ovtorch.ops.base import Kind

Hints = Sequence[Axis]
"""For each axis of an output, the axis that it is, or is made from."""


def output_layout(tracker: Tracker, node: Node, port: int, runs: Runs, hints: Hints | None = None) -> Layout:
    """The layout of an output that has just been computed. Its port still has the old shape."""
    value, declared = Value(node.id, port), node.outputs[port].shape
    operands = [tracker.layout(value) for value in node.inputs]
    if len({x.ndim for x in runs}) > 1:
        if any(axis.is_resized for layout in operands for axis in layout):
            raise UnsureError(node, "drops an axis that has size 1 at only one of the sizes")
        return ()
    columns: list[Sizes] = list(zip(*(x.shape for x in runs), strict=True))
    if node.type.startswith("PriorBox") and not runs[0].equal(runs[1]):  # other boxes, although perhaps as many
        hints = [Axis(), Axis((Factor(columns[1], frozenset([(node.id, 1)]), columns[1][1] != columns[1][2]),))]
    hints = hints or _hints(tracker, node, operands, port)
    if hints is None or len(hints) != len(columns):
        hints = [_likeliest(operands, sizes, index, len(columns)) for index, sizes in enumerate(columns)]
    layout = []
    for index, (hint, sizes) in enumerate(zip(hints, columns, strict=True)):
        was_open = declared[index : index + 1] == (None,)
        if hint.sizes == sizes and not (was_open and hint.is_fixed):
            layout.append(read_from(hint, value, index))
            continue
        # Both samples of an open size may end up the same behind a large stride.
        is_open = sizes[1] != sizes[2] or (hint.is_open and "strides" in node.attrs) or (was_open and hint.is_fixed)
        changed = is_open or sizes[0] != sizes[1] or (len(hint.origins) > 1 and sizes[0] > 1)
        origins = hint.origins or frozenset(() if was_open else [(node.id, index)])
        is_open = is_open or (changed and not origins)
        layout.append(Axis((Factor(sizes, origins if changed else frozenset(), is_open, Source(value, index)),)))
    return tuple(layout)


def _hints(tracker: Tracker, node: Node, operands: list[Layout], port: int) -> Hints | None:
    if not operands or not tracker.view.is_standard(node) or all(a.is_fixed for axes in operands for a in axes):
        return None
    kind, data = tracker.view.op_class(node).kind, operands[0]

    def axes_in(port: int, rank: int = len(data)) -> list[int]:
        return [axis % rank for axis in tracker.old_numbers(node.inputs[port])] if rank else []

    if kind is Kind.BROADCAST and node.attrs.get("auto_broadcast", "").lower() != "pdpd":
        return _broadcast(node, operands)
    if kind is Kind.REDUCTION:
        keeps, reduced = tracker.view.attrs(node).keep_dims, axes_in(1)
        return [Axis() if i in reduced else axis for i, axis in enumerate(data) if keeps or i not in reduced]
    match node.type:
        case "Transpose":
            return [data[index] for index in axes_in(1)] or data[::-1]
        case "Unsqueeze":
            rank = len(data) + len(set(tracker.old_numbers(node.inputs[1])))
            added, rest = axes_in(1, rank), iter(data)
            return [Axis() if index in added else next(rest) for index in range(rank)]
        case "Squeeze":
            dropped = (node.inputs[1:] and axes_in(1)) or range(len(data))
            return [axis for index, axis in enumerate(data) if index not in dropped or axis.old != 1]
        case "Concat":
            along = tracker.view.attrs(node).axis % len(data)
            return [
                joined(axes, Value(node.id), index) if index == along and not _are_fixed(axes) else _meet(node, axes)
                for index, axes in enumerate(zip(*operands, strict=True))
            ]
        case "Gather":
            (along,), batch = axes_in(2), int(node.attrs.get("batch_dims", 0))
            return [*data[:along], *operands[1][batch:], *data[along + 1 :]]
        case "Slice" | "StridedSlice":
            return [Axis() if axis is None else _sliced(axis, entry) for axis, entry in _kept(tracker, node)]
        case "Split" | "VariadicSplit":
            (along,) = axes_in(1)
            parts = data[along].parts
            return [*data[:along], parts[port] if len(parts) == len(node.outputs) else data[along], *data[along + 1 :]]
        case "MatMul" if min(map(len, operands)) > 1:
            attrs = tracker.view.attrs(node)
            rows, inner = data[:-3:-1] if attrs.transpose_a else data[-2:]
            depth, columns = operands[1][:-3:-1] if attrs.transpose_b else operands[1][-2:]
            _meet(node, [inner, depth])
            return [*_broadcast(node, [layout[:-2] for layout in operands]), rows, columns]
        case "Einsum":
            _meet_by_letter(node, operands)
        case "ScaledDotProductAttention":
            _broadcast(node, [(data[-2], operands[1][-2]), *(mask[-2:] for mask in operands[3:4])])
            return [*data[:-1], operands[2][-1]]
        case "Broadcast" | "Tile" if node.attrs.get("mode") != "explicit":
            return [*[Axis()] * (len(node.outputs[0].shape) - len(data)), *data]
        case _ if node.type in CONVOLUTIONS:
            _meet(node, [data[1], operands[1][1]])
            return [data[0], Axis(), *data[2:]]
    return None


def _are_fixed(axes: Sequence[Axis]) -> bool:
    return all(axis.is_fixed for axis in axes)


def _meet(node: Node, axes: Sequence[Axis]) -> Axis:
    """One axis for several whose elements a layer pairs up."""
    if any(axis.is_resized for axis in axes) and (table := next((a for a in axes if a.is_fixed and a.old > 1), None)):
        message = f"{node.label} pairs a resized axis with {table.old} values that were made for the old size."
        raise MisfitError(message, between_operands=node.type == "MatMul")
    return max(axes, key=lambda axis: (axis.sizes, axis.is_resized, len(axis.factors)))


def _broadcast(node: Node, operands: Sequence[Layout]) -> Hints:
    return [_meet(node, axes) for axes in zip_longest(*map(reversed, operands), fillvalue=Axis())][::-1]


def _meet_by_letter(node: Node, operands: list[Layout]) -> None:
    groups = defaultdict(list)
    for term, layout in zip(node.attrs["equation"].replace(" ", "").split("->")[0].split(","), operands, strict=True):
        head, _, tail = term.partition("...")
        for letter, axis in (*zip(head, layout, strict=False), *zip(tail[::-1], layout[::-1], strict=False)):
            groups[letter].append(axis)
    for axes in groups.values():
        _meet(node, axes)


def _kept(tracker: Tracker, node: Node) -> list[tuple[Axis | None, slice]]:
    return [
        (each.axis, each.entry if isinstance(each.entry, slice) else slice(None))
        for each in subscripts(tracker, node)
        if not isinstance(each.entry, int)
    ]


def _sliced(axis: Axis, entry: slice) -> Axis:
    """A slice that undoes a Concat gives the part back, with its factors."""
    start, stop, step = entry.indices(axis.old)
    spans = zip(axis.seams, axis.seams[1:], axis.parts, strict=False)
    return next((part for begin, end, part in spans if (begin, end, 1) == (start, stop, step)), axis)


def _likeliest(operands: list[Layout], sizes: Sizes, index: int, rank: int) -> Axis:
    """For an op without a rule: the same axis of its first input, or the only one of that size, or a mix of all."""
    same_place = operands[0][index] if operands and len(operands[0]) == rank else None
    if same_place is not None and same_place.sizes == sizes:
        return same_place
    varying = [axis for layout in operands for axis in layout if not axis.is_fixed]
    matches = {axis.origins: axis for axis in varying if axis.sizes == sizes}
    if len(matches) == 1:
        return next(iter(matches.values()))
    if same_place is not None:
        return same_place
    # No axis has the size -1, so only the origins are taken over.
    return Axis() if len(set(sizes)) == 1 else Axis((Factor((-1,) * len(sizes), origins_of(varying)),))
