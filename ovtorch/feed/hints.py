"""What the layers that read an input tell about it: the table that it indexes, and the sizes that they need."""

from collections.abc import Iterator
from dataclasses import dataclass, field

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
    centred: bool = False  # the graph subtracts a mean from it


def read_hints(graph: Graph) -> list[Hints]:
    """One record for each input."""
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

    def follow(value: Value, axes: list[int], hints: Hints, depth: int = 0) -> None:
        """`axes` says which axis of the input each axis of `value` is."""
        for node, port in readers[value] if depth < 8 else ():
            for axis, size in _needed_sizes(graph, node, port).items():
                if size and size > 1 and -len(axes) <= axis < len(axes):
                    hints.sizes.setdefault(axes[axis], size)
                elif size and "Convolution" in node.type and len(axes) > 1:
                    hints.sizes.setdefault(axes[1], size)
            hints.centred |= node.type in ("Add", "Subtract")
            if node.type == "Transpose" and sorted(order := _literal(graph, node, 1)) == list(range(len(axes))):
                follow(Value(node.id), [axes[axis] for axis in order], hints, depth + 1)
            elif node.type in _SAME_AXES and len(node.outputs[0].shape) == len(axes):
                follow(Value(node.id), axes, hints, depth + 1)

    found = []
    for node in graph.parameters:
        found.append(Hints(min(tables(Value(node.id), set()), default=None)))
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


def _literal(graph: Graph, node: Node, port: int) -> list[int]:
    """The elements of a small integer constant; none for any other input."""
    stored = graph.producer(node.inputs[port]).constant if port < len(node.inputs) else None
    if stored is None or stored.element_type.is_float or stored.element_type.bits < 32 or stored.numel > 8:
        return []
    return stored.values().reshape(-1).tolist()
