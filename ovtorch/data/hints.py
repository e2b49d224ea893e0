"""What the layers that read an input tell about it: the table that it indexes, and the sizes that they need."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from ovtorch.graph.query import GraphView, data_ports
from ovtorch.ir.constant import ModuleOwnedConstant
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.ops.base import Kind

_ARITHMETIC = ("Add", "Subtract", "Multiply", "Divide")
_KEEP_RANGE = ("Convert", "Identity", "Pad", "Transpose")
_KEEP_AXES = (*_KEEP_RANGE, "MVN", "MaxPool", "AvgPool")  # and all that work element by element


@dataclass
class Hints:
    table: int | None = None  # the number of rows in the table that it indexes, such as a vocabulary
    sizes: dict[int, int] = field(default_factory=dict)  # by axis
    span: tuple[float, float] | None = None  # the input range of its quantizer
    centred: bool = False  # the graph subtracts a mean from it


def read_hints(view: GraphView, partner: Graph | None = None) -> list[Hints]:
    """One record for each input. The inputs are to suit their namesakes in `partner` too."""
    found = _read(view)
    for other, theirs in _read(GraphView(partner, view.registry)).items() if partner else ():
        for node, ours in found.items():
            if {node.name, *node.outputs[0].names} & {other.name, *other.outputs[0].names}:
                ours.table = min(filter(None, (ours.table, theirs.table)), default=None)
                ours.sizes, ours.span = theirs.sizes | ours.sizes, ours.span or theirs.span
    return list(found.values())


def sizes_fixed_by(view: GraphView, node: Node) -> set[int]:
    """The sizes that a layer's constant operands have, such as a position table's, or name, as a Reshape's target."""
    sizes: set[int] = set()
    for value in (value for value in node.inputs if value.node not in view.activations):
        port, source = view.graph.port(value), view.producer(value)
        if port.element_type.is_float:
            sizes.update(filter(None, port.shape))
            continue
        parts = source.inputs if source.type == "Concat" else [value]
        named = [int(size) for part in parts for size in view.literal(part) or () if size > 1]
        sizes.update([*named, math.prod(named)])
    return sizes - {1}


def _read(view: GraphView) -> dict[Node, Hints]:
    found = {}
    for node in view.graph.parameters:
        declared = {axis: size for axis, size in enumerate(node.outputs[0].shape) if size is not None}
        found[node] = Hints(min(_table_sizes(view, node), default=None), declared)
    for node in (node for node in view.order if node.id in view.activations):
        for port, value in enumerate(node.inputs):
            *between, source = view.trace_back(value, partial(_keeps_axes, view))
            if source in found:
                _note_reader(view, found[source], node, port, between)
    return found


def _table_sizes(view: GraphView, parameter: Node) -> Iterator[int]:
    def passes_ids(node: Node, port: int) -> bool:
        is_moved = view.op_class(node).kind is Kind.MOVEMENT and port in data_ports(node)
        return is_moved or node.type in ("Convert", "Add") or (node.type == "Select" and port > 0)

    carriers = view.downstream(parameter.values, passes_ids) | {parameter.id}
    for node in view.graph:
        if node.type == "OneHot" and node.inputs[0].node in carriers and (depth := view.number(node.inputs[1])):
            yield int(depth)
        elif (node.type == "Gather" or node.type.startswith("Embedding")) and node.inputs[1].node in carriers:
            shape = view.graph.port(node.inputs[0]).shape
            axis = view.number(node.inputs[2]) if node.type == "Gather" else 0
            if shape and axis is not None and (rows := shape[int(axis) % len(shape)]):
                yield rows


def _keeps_axes(view: GraphView, node: Node) -> bool:
    """Whether a layer's output has the axes of its first input, if perhaps in another order."""
    if node.type not in _KEEP_AXES and view.op_class(node).kind not in (Kind.ELEMENTWISE, Kind.BROADCAST):
        return False
    rank = len(view.graph.port(node.inputs[0]).shape)
    if node.type == "Transpose":
        return sorted(view.literal(node.inputs[1]) or ()) == list(range(rank))
    return len(node.outputs[0].shape) == rank


def _note_reader(view: GraphView, hints: Hints, node: Node, port: int, between: list[Node]) -> None:
    """Learn from a layer that reads an input by way of the layers `between`, which are listed from the reader back."""
    axes = list(range(len(view.graph.port(node.inputs[port]).shape)))  # as the input numbers them
    for layer in between:
        if layer.type == "Transpose" and (order := view.literal(layer.inputs[1])):
            axes = [order[axis] for axis in axes]
    for axis, size in _needed_sizes(view, node, port).items():
        may_broadcast = size == 1 and node.type in _ARITHMETIC
        if size and not may_broadcast and -len(axes) <= axis < len(axes):
            hints.sizes.setdefault(axes[axis], size)
    if node.type == "FakeQuantize" and all(layer.type in _KEEP_RANGE for layer in between):
        hints.span = hints.span or _span(view, node)
    is_preprocessing = all(layer.type in (*_KEEP_RANGE, *_ARITHMETIC, "FakeQuantize", "Clamp") for layer in between)
    hints.centred |= is_preprocessing and node.type in ("Add", "Subtract")


def _needed_sizes(view: GraphView, node: Node, port: int) -> dict[int, int | None]:
    """By axis, the sizes that a layer's other operands demand of one input."""
    shapes = [view.graph.port(value).shape for value in node.inputs]
    if node.type in _ARITHMETIC:
        return {axis - len(shapes[1 - port]): size for axis, size in enumerate(shapes[1 - port])}
    if port or len(shapes) < 2 or len(weight := shapes[1]) < 2:
        return {}
    match node.type:
        case "Convolution":
            return {1: weight[1]}
        case "ConvolutionBackpropData":
            return {1: weight[0]}
        case "GroupConvolution":
            return {1: (weight[0] or 0) * (weight[2] or 0)}
        case "MatMul" if view.is_standard(node):
            return {-1: weight[-1 if view.attrs(node).transpose_b else -2]}
        case "LSTMSequence" | "GRUSequence" | "RNNSequence":
            return {-1: shapes[-3][-1] if shapes[-3] else None}
    return {}


def _span(view: GraphView, quantizer: Node) -> tuple[float, float] | None:
    def elements(value: Value) -> list[float]:
        stored = view.trace_back(value, view.is_float_cast)[-1].constant
        if stored is None:
            return []
        return (stored.sample if isinstance(stored, ModuleOwnedConstant) else stored.values()).reshape(-1).tolist()

    lows, highs = map(elements, quantizer.inputs[1:3])
    return (max(lows), min(highs)) if lows and highs and max(lows) < min(highs) else None
