"""Which rule rewrites or checks each type of layer, and the checks for layers whose constants cannot be followed."""

from collections.abc import Callable, Sequence

from ovtorch.graph.edits.sizes import bounds, detectors, pads, targets
from ovtorch.graph.edits.sizes.factors import Axis
from ovtorch.graph.edits.sizes.reshapes import follow_reshape
from ovtorch.graph.edits.sizes.tracker import Tracker, UnsureError
from ovtorch.ir.graph import Node

Rule = Callable[[Tracker, Node], Sequence[Axis] | None]
"""Adapts a layer to the new sizes before it is computed, or raises. It may return the axes of the output."""

# By op, the input that holds a size.
_SIZE_PORTS = {"DFT": 2, "IDFT": 2, "RDFT": 2, "IRDFT": 2, "ISTFT": 4, "Col2Im": 1, "RandomUniform": 0, "Loop": 0}


def _check_sizes(tracker: Tracker, node: Node) -> None:
    for value in node.inputs[_SIZE_PORTS[node.type] :][:1]:
        for size, baked in zip(tracker.old_numbers(value), tracker.baked(value), strict=True):
            if baked and size > 1 and size in tracker.resized:
                raise UnsureError(node, f"has the constant {size}, which was the size of a resized axis")


def _check_positions(tracker: Tracker, node: Node) -> None:
    """For ops whose second input says where to read or write in the first."""
    data, view = tracker.layout(node.inputs[0]), tracker.view
    match node.type:
        case "GatherND" | "ScatterNDUpdate":
            addressed = data[int(node.attrs.get("batch_dims", 0)) :][: tracker.layout(node.inputs[1])[-1].old]
        case "ScatterUpdate":
            addressed = (data[tracker.old_numbers(node.inputs[3])[0]],)
        case _:
            addressed = data
    if node.inputs[1].node in view.constant and any(axis.is_resized for axis in addressed):
        raise UnsureError(node, "has a table of positions that was made for the old size")


def _check_slice_scatter(tracker: Tracker, node: Node) -> None:
    data, starts = tracker.layout(node.inputs[0]), tracker.old_numbers(node.inputs[2])
    indices = tracker.old_numbers(node.inputs[5]) if node.inputs[5:] else range(len(starts))
    for index, start, baked in zip(indices, starts, tracker.baked(node.inputs[2]), strict=True):
        if data[index].is_resized and baked and start > 1:
            raise UnsureError(node, f"writes from position {start} of a resized axis")


RULES: dict[str, Rule] = {
    "Reshape": follow_reshape,
    **dict.fromkeys(("Slice", "StridedSlice"), bounds.follow_slice),
    "Split": bounds.follow_split,
    "VariadicSplit": bounds.follow_variadic_split,
    "Gather": bounds.check_gather,
    "Pad": pads.check_pad,
    **dict.fromkeys(("Convolution", "GroupConvolution"), pads.check_window),
    "Roll": bounds.check_roll,
    "TopK": bounds.follow_top_k,
    "Interpolate": targets.follow_interpolate,
    **dict.fromkeys(("ConvolutionBackpropData", "GroupConvolutionBackpropData"), targets.follow_output_shape),
    **dict.fromkeys(("Broadcast", "Tile"), targets.follow_broadcast),
    **dict.fromkeys(("PriorBox", "PriorBoxClustered"), targets.follow_prior_box),
    **dict.fromkeys(("AvgPool", "MaxPool"), targets.follow_pool),
    **dict.fromkeys(("LSTMSequence", "GRUSequence", "RNNSequence"), targets.follow_lengths),
    **dict.fromkeys(("ReverseSequence", "CTCGreedyDecoderSeqLen"), targets.follow_lengths),
    "DetectionOutput": detectors.follow_detection_output,
    "RegionYolo": detectors.follow_region_yolo,
    **dict.fromkeys(_SIZE_PORTS, _check_sizes),
    **dict.fromkeys(("GatherND", "GatherElements", "GridSample"), _check_positions),
    **dict.fromkeys(("ScatterNDUpdate", "ScatterUpdate", "ScatterElementsUpdate"), _check_positions),
    "SliceScatter": _check_slice_scatter,
    "SpaceToBatch": pads.check_blocks,
}
