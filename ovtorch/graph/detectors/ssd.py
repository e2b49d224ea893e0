"""Recognising an SSD's head."""

from ovtorch.graph.detectors.heads import Branch, Ssd, branch_ending_at
from ovtorch.graph.query import QUANTIZERS, GraphView
from ovtorch.ir.graph import Node, Value

_CHANNELS_LAST = [0, 2, 3, 1]


def find_ssd(view: GraphView) -> Ssd | None:
    graph = view.graph
    if len(graph.results) != 1 or len(graph.parameters) != 1:
        return None
    decoder = _source(view, graph.results[0].inputs[0])
    if not view.is_a(decoder, "DetectionOutput") or len(decoder.inputs) != 3:
        return None
    attrs, activation = view.attrs(decoder), _source(view, decoder.inputs[1])
    is_first_stage = decoder.inputs[2].node not in view.activations  # a second one refines proposals
    if not (attrs.normalized and attrs.share_location and is_first_stage and (columns := _columns(view, activation))):
        return None
    deltas, scores = (graph.port(value).shape[-1] for value in decoder.inputs[:2])
    background = attrs.background_label_id if 0 <= attrs.background_label_id < columns else None
    is_softmax = activation.type == "Softmax"
    if (deltas and scores and scores * 4 != deltas * columns) or (is_softmax and background is None):
        return None
    return Ssd(
        decoder.id,
        activation.id,
        is_softmax,
        _branches(view, activation.inputs[0]),
        columns,
        background,
        skips_background=attrs.decrease_label_id,
        moves_corners=attrs.code_type.endswith("CORNER"),
        has_variances=not attrs.variance_encoded_in_target,
    )


def _source(view: GraphView, value: Value) -> Node:
    """The layer that makes these numbers in this order."""
    return view.trace_back(value, view.is_view, view.is_float_cast, lambda node: view.is_a(node, *QUANTIZERS))[-1]


def _columns(view: GraphView, activation: Node) -> int | None:
    """The scores of each prior box."""
    shape = activation.outputs[0].shape
    if view.is_a(activation, "Softmax") and shape and view.attrs(activation).axis % len(shape) == len(shape) - 1:
        return shape[-1]
    return shape[-1] if view.is_a(activation, "Sigmoid") and len(shape) > 2 else None


def _branches(view: GraphView, scores: Value) -> tuple[Branch, ...]:
    """For scores that are listed level by level, cell by cell, and channel by channel."""
    joint = _source(view, scores)
    is_concat = view.is_a(joint, "Concat")
    if is_concat and any(size != 1 for size in joint.outputs[0].shape[1 : view.attrs(joint).axis]):
        return ()
    branches = []
    for value in joint.inputs if is_concat else [scores]:
        node = _source(view, value)
        if view.is_a(node, "Transpose") and view.literal(node.inputs[1]) == _CHANNELS_LAST:
            node = _source(view, node.inputs[0])
        elif node.outputs[0].shape[2:] != (1, 1):
            return ()
        if not (branch := branch_ending_at(view, node)):
            return ()
        branches.append(branch)
    return tuple(branches)
