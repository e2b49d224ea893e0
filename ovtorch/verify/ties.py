"""Ties in TopK, NMS and quantizers, where two different results are equally right."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ovtorch.graph.query import GraphView
from ovtorch.ir.graph import Node
from ovtorch.verify.metrics import Difference, Tolerance, compare
from ovtorch.verify.subgraph import LazyValues, Unavailable

_MAX_ROWS = 8192  # matching rows takes quadratic time and memory
_NUDGE = 1e-6  # values this close count as tied


def is_discontinuous(view: GraphView, node: Node) -> bool:
    """Whether a tie, or the last bit of a float input, can change this layer's output by a lot."""
    reads_floats = any(view.graph.port(value).element_type.is_float for value in node.inputs)
    gives_integers = node.type != "ShapeOf" and any(not port.element_type.is_float for port in node.outputs)
    return node.type == "TopK" or (reads_floats and (view.op_class(node).discontinuous or gives_integers))


def allowing_ties(
    node: Node, port: int, ours: Tensor, theirs: Tensor, tensors: LazyValues, tolerance: Tolerance
) -> Difference | None:
    """The difference that is left of one output of a layer once ties may fall either way; None if it has no ties."""
    if ours.shape != theirs.shape:
        return None
    try:
        if node.type == "TopK" and port == 1:
            data, axis = tensors.value(node.inputs[0]), int(node.attrs.get("axis", 0))
            repeats = (theirs.sort(axis).values.diff(dim=axis) == 0).any()
            mine, others = (data.gather(axis, picks.long()) for picks in (ours, theirs))
            return None if repeats else compare(mine, others, tolerance)
        if node.type in ("NonMaxSuppression", "NMSRotated") and port == 0:
            scores = tensors.value(node.inputs[1])
            mine, others = (torch.cat([x[:, :2], scores[x.long().unbind(1)][:, None]], 1) for x in (ours, theirs))
            return compare_rows([mine], [others], tolerance)[0]
        if tensors.view.op_class(node).selects_boxes:
            return compare_rows([ours], [theirs], tolerance, scored=node.type == "DetectionOutput")[0]
        if node.type == "FakeQuantize":
            return _allowing_either_level(node, ours, theirs, tensors, tolerance)
    except (Unavailable, RuntimeError, IndexError):  # the reference's indices may be out of range
        pass
    return None


def _allowing_either_level(
    node: Node, ours: Tensor, theirs: Tensor, tensors: LazyValues, tolerance: Tolerance
) -> Difference:
    """An input on the border between two levels of a FakeQuantize may go to either."""
    x, low, high, *ends = tensors.values(node.inputs)
    nudge = _NUDGE * (low.abs() + high.abs())
    below, above = (tensors.compute(node, [x + shift, low, high, *ends])[0] for shift in (-nudge, nudge))
    return compare(torch.where(below == above, ours, _farthest_from(ours, theirs, below, above)), theirs, tolerance)


def _farthest_from(ours: Tensor, theirs: Tensor, below: Tensor, above: Tensor) -> Tensor:
    """`theirs`, moved by as much as either side is away from both of the levels that it may take."""
    strays = (torch.minimum((x - below).abs(), (x - above).abs()) for x in (ours, theirs))
    return theirs + torch.maximum(*strays)


def compare_rows(
    ours: Sequence[Tensor], theirs: Sequence[Tensor], tolerance: Tolerance, *, scored: bool = False
) -> list[Difference]:
    """Compare tensors that describe the same detections, such as boxes and labels, in any order of those.

    `scored` rows are DetectionOutput's: image, label, score and box.
    """
    count = row_count(theirs[0])
    ours, theirs = ([tensor.reshape(count, -1) for tensor in side] for side in (ours, theirs))
    if scored:
        ours, theirs = ([_up_to_end_marker(side[0])] for side in (ours, theirs))
    order = _match(*(torch.cat([tensor.double() for tensor in side], 1) for side in (ours, theirs)))
    ours = [tensor[order] for tensor in ours]
    if scored and bool((theirs[0][:, 0] >= 0).all()):
        # The list is full, so of boxes that tie for its last places either may be in it.
        last = (torch.maximum(ours[0][:, 2], theirs[0][:, 2]) - theirs[0][:, 2].min()) <= _NUDGE
        close = (ours[0][:, 2] - theirs[0][:, 2]).abs() <= _NUDGE
        if not last.all():
            ours = [torch.where((last & close)[:, None], theirs[0], ours[0])]
    return [compare(a, b, tolerance) for a, b in zip(ours, theirs, strict=True)]


def row_count(tensor: Tensor) -> int:
    return max(tensor.numel() // max(tensor.shape[-1], 1) if tensor.ndim > 1 else tensor.numel(), 1)


def _up_to_end_marker(rows: Tensor) -> Tensor:
    """What follows the row with the image -1 is undefined."""
    ended = (rows[:, 0] < 0).cumsum(0) > 0
    return rows.masked_fill(ended[:, None], -1)


def _match(ours: Tensor, theirs: Tensor) -> Tensor:
    """For each of their rows, one of ours. The nearest pairs are settled first."""
    order = torch.arange(len(theirs))
    if len(theirs) > _MAX_ROWS:
        return order
    distances = torch.cdist(theirs.nan_to_num(0, 1e30, -1e30), ours.nan_to_num(0, 1e30, -1e30), p=1)
    for row in distances.amin(1).argsort().tolist():
        order[row] = distances[row].argmin()
        distances[:, order[row]] = torch.inf
    return order
