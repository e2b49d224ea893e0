"""What the layers that read an input tell about it: the table that it indexes, and the sizes that they need."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ovtorch.ir.constant import ModuleOwnedConstant
from ovtorch.ir.graph import Graph, Node, Value

_TABLE_READERS = ("Gather", "EmbeddingBagOffsets", "EmbeddingBagOffsetsSum", "EmbeddingBagPacked",
                  "EmbeddingBagPackedSum", "EmbeddingSegmentsSum")  # fmt: skip
_ARITHMETIC = ("Add", "Subtract", "Multiply", "Divide")
_SAME_AXES = (*_ARITHMETIC, "Convert", "Identity", "FakeQuantize", "Clamp", "Relu", "Pad", "MVN", "MaxPool", "AvgPool")
_SAME_VALUES = ("Convert", "Identity", "Reshape", "Squeeze", "Unsqueeze", "Transpose", "Slice", "StridedSlice",
                "Concat", "Broadcast", "Tile", "Select", "Add", "Split", "VariadicSplit")  # fmt: skip


@dataclass
class Hints:
    table: int | None = None  # the number of rows that it picks from
    sizes: dict[int, int] = field(default_factory=dict)  # by axis
    span: tuple[float, float] | None = None  # the values that its quantizer tells apart
    centred: bool = False  # the graph subtracts a mean from it


def read_hints(graph: Graph, partner: Graph | None = None) -> list[Hints]:
    """One record for each input. The inputs are to suit their namesakes in `partner` too."""
    found = _read(graph)
    for other, theirs in zip(partner.parameters, _read(partner), strict=True) if partner else ():
        for node, ours in zip(graph.parameters, found, strict=True):
            if {node.name, *node.outputs[0].names} & {other.name, *other.outputs[0].names}:
                ours.table = min(filter(None, (ours.table, theirs.table)), default=None)
                ours.sizes, ours.span = theirs.sizes | ours.sizes, ours.span or theirs.span
    return found


def _read(graph: Graph) -> list[Hints]:
    readers = graph.consumers()

    def tables(value: Value, seen: set[Node]) -> Iterator[int]:
        for node, port in readers[value]:
            if node.type in _TABLE_READERS and port == 1:
                shape, axis = (
                    graph.port(node.inputs[0]).shape,
                    _literal(graph, node, 2) if node.type == "Gather" else [0],
                )
                if shape and axis and (rows := shape[axis[0] % len(shape)]):
                    yield rows
            elif node.type == "OneHot" and port == 0:
                yield from _literal(graph, node, 1)
            elif node.type in _SAME_VALUES and node not in seen:
                seen.add(node)
                yield from tables(Value(node.id), seen)

    def follow(value: Value, axes: list[int], hints: Hints, depth: int = 0, scaled: bool = False) -> None:
        """`axes` says which axis of the input each axis of `value` is."""
        for node, port in readers[value] if depth < 8 else ():
            for axis, size in _needed_sizes(graph, node, port).items():
                if size and size > 1 and -len(axes) <= axis < len(axes):
                    hints.sizes.setdefault(axes[axis], size)
                elif size and "Convolution" in node.type and len(axes) > 1:
                    hints.sizes.setdefault(axes[1], size)
            if node.type == "FakeQuantize" and not scaled:
                hints.span = hints.span or _span(graph, node)
            hints.centred |= node.type in ("Add", "Subtract")
            if node.type == "Transpose" and sorted(order := _literal(graph, node, 1)) == list(range(len(axes))):
                follow(Value(node.id), [axes[axis] for axis in order], hints, depth + 1, scaled)
            elif node.type in _SAME_AXES and len(node.outputs[0].shape) == len(axes):
                follow(Value(node.id), axes, hints, depth + 1, scaled or node.type not in ("Convert", "Pad"))

    found = []
    for node in graph.parameters:
        declared = {axis: size for axis, size in enumerate(node.outputs[0].shape) if size is not None}
        found.append(Hints(min(tables(Value(node.id), set()), default=None), declared))
        follow(Value(node.id), list(range(len(node.outputs[0].shape))), found[-1])
    return found


def _needed_sizes(graph: Graph, node: Node, port: int) -> dict[int, int | None]:
    """By axis, the sizes that a layer's other operands demand of one input."""
    shapes = [graph.port(value).shape for value in node.inputs]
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
        case "MatMul":
            return {-1: weight[-1 if node.attrs.get("transpose_b", "").lower() in ("true", "1") else -2]}
        case "LSTMSequence" | "GRUSequence" | "RNNSequence":
            return {-1: shapes[-3][-1] if shapes[-3] else None}
    return {}


def _span(graph: Graph, quantizer: Node) -> tuple[float, float] | None:
    ends = []
    for value in quantizer.inputs[1:3]:
        node = graph.producer(value)
        stored = (graph.producer(node.inputs[0]) if node.type == "Convert" else node).constant
        if stored is None or not stored.numel:
            return None
        ends.append(stored.sample if isinstance(stored, ModuleOwnedConstant) else stored.values())
    low, high = float(ends[0].max()), float(ends[1].min())
    return (low, high) if low < high else None


def _literal(graph: Graph, node: Node, port: int) -> list[int]:
    """The elements of a small integer constant; none for any other input."""
    stored = graph.producer(node.inputs[port]).constant if port < len(node.inputs) else None
    if stored is None or stored.element_type.is_float or stored.element_type.bits < 32 or stored.numel > 8:
        return []
    return stored.values().reshape(-1).tolist()
