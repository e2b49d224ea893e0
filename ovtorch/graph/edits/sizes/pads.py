"""Pads that are larger at the end than at the start: they fill the old size up to a multiple."""

from ovtorch.graph.edits.sizes.factors import Axis
from ovtorch.graph.edits.sizes.tracker import Tracker, UnsureError
from ovtorch.ir.graph import Node, Value


def check_pad(tracker: Tracker, node: Node) -> None:
    data, view = tracker.layout(node.inputs[0]), tracker.view
    begins, ends = (tracker.old_numbers(value) for value in node.inputs[1:3])
    readers = [reader for reader, _ in view.readers[Value(node.id)]]
    strides = [max(view.attrs(reader).strides) if "strides" in reader.attrs else 2 for reader in readers]
    for axis, begin, end, baked in zip(data, begins, ends, tracker.baked(node.inputs[2]), strict=True):
        if not (axis.is_resized and baked and end > max(begin, 0)):
            continue
        # One more at the end is the padding "same", or a background class.
        if end > begin + 1 or not (axis.holds_classes or all(_keeps_remainder(axis, stride) for stride in strides)):
            raise _unsure(node, axis, begin, end)


def check_window(tracker: Tracker, node: Node) -> None:
    """For convolutions and pooling, into which converters merge the padding "same" as it was for the old size."""
    attrs = tracker.view.attrs(node)
    if node.attrs.get("auto_pad", "explicit").lower() not in ("explicit", "notset"):
        return
    axes = tracker.layout(node.inputs[0])[2:]
    for axis, begin, end, stride in zip(axes, attrs.pads_begin, attrs.pads_end, attrs.strides, strict=False):
        if axis.is_resized and end > begin and not _keeps_remainder(axis, stride):
            raise _unsure(node, axis, begin, end)


def check_blocks(tracker: Tracker, node: Node) -> None:
    """Dilated convolutions from TensorFlow pad to a multiple of the block, and crop the same amount again."""
    blocks = tracker.old_numbers(node.inputs[1])
    for axis, block in zip(tracker.layout(node.inputs[0]), blocks, strict=True):
        if axis.is_resized and all(tracker.baked(node.inputs[3])) and not _keeps_remainder(axis, block):
            raise UnsureError(node, f"pads an axis of {axis.old} to a multiple of {block}")


def _keeps_remainder(axis: Axis, divisor: int) -> bool:
    return divisor == 1 or (not axis.is_open and (axis.sizes[1] - axis.old) % divisor == 0)


def _unsure(node: Node, axis: Axis, begin: int, end: int) -> UnsureError:
    return UnsureError(node, f"pads an axis of {axis.old} by {begin} and {end}, which may not suit {axis.in_words}")
