"""The key-value cache that a decoder keeps as state, and the input that masks it."""

from typing import NamedTuple

from ovtorch.graph.interface import input_specs
from ovtorch.graph.pattern import anything, match, op, through
from ovtorch.graph.query import GraphView
from ovtorch.ir.graph import Node, Value


class MaskedCache(NamedTuple):
    """After each call, the last axis of a mask must be as long as a variable is on one of its axes."""

    mask: int  # the index of that input
    variable_id: str
    axis: int


def _passes(view: GraphView, node: Node) -> bool:
    return view.is_a(node, "Gather", "Convert", "Identity")  # the Gather reorders beams


_ATTENTION = ("ScaledDotProductAttention", "Softmax")
_APPENDED = op.Assign(through(op.Concat(through(op.ReadValue(...), _passes), anything).named("cache"), _passes))


def find_masked_cache(view: GraphView) -> MaskedCache | None:
    """A cache that starts empty and grows with each call, if the attention that reads it gets a mask from an input."""
    assigns = [node for node in view.graph if node.type == "Assign"]
    matches = [found for node in assigns if (found := match(_APPENDED, view, node))]
    if not matches:
        return None
    places = {node.id: place for place, node in enumerate(view.order)}
    # Only in the first layer is it certain that an encoder's mask has not yet had a part.
    found = min(matches, key=lambda each: places[each["cache"].node])
    read, axis = found.nodes[0], view.attrs(view.producer(found["cache"])).axis
    behind = view.downstream([found["cache"]])
    attention = next((n for n in view.order if n.id in behind and n.type in _ATTENTION), None)
    start = view.graph.port(read.inputs[0]).shape if read.inputs else ()
    if attention is None or (start and start[axis % len(start)]):
        return None
    for index, (node, spec) in enumerate(zip(view.graph.parameters, input_specs(view.graph), strict=True)):
        if "mask" in spec.name.lower() and len(spec.shape or ()) == 2:
            reached = view.downstream([Value(node.id)])
            is_kept = any(n.id in reached and len(view.graph.port(n.inputs[0]).shape) == 2 for n in assigns)
            if attention.id in reached and not is_kept:  # a model that keeps its mask takes only the new part
                return MaskedCache(index, found.nodes[-1].attrs["variable_id"], axis)
    return None
