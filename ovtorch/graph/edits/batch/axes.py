"""Which axis of each input is the batch. Few files say so."""

from typing import NamedTuple

from ovtorch.graph.edits.probe import input_bounds
from ovtorch.graph.interface import input_specs
from ovtorch.graph.query import CONVOLUTIONS, GraphView
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Graph, Node, Value

BATCH_PORTS: dict[str, dict[int, int]] = {
    **{op_type: {0: 0, 1: 0} for op_type in ("GRUCell", "RNNCell", "CTCGreedyDecoderSeqLen", "GridSample")},
    **{op_type: {0: 0, 1: 0} for op_type in ("DetectionOutput", "NonMaxSuppression", "MulticlassNms", "MatrixNms")},
    "NMSRotated": {0: 0, 1: 0},
    **{op_type: {0: 0, 1: 0, 2: 0} for op_type in ("GRUSequence", "RNNSequence", "LSTMCell")},
    "LSTMSequence": {0: 0, 1: 0, 2: 0, 3: 0},
    "CTCGreedyDecoder": {0: 1, 1: 1},
    "ScaledDotProductAttention": {0: 0, 1: 0, 2: 0},
}
"""By op, the inputs that must have a row for each of the batch, with the axis of those rows."""

_KEEP_AXES = ("Convert", "FakeQuantize", "Add", "Subtract", "Multiply", "Divide", "Slice", "StridedSlice", "Split")


class Guess(NamedTuple):
    size: int  # of the batch in the file
    axes: dict[int, int | None]  # by Parameter id; None for an input that all rows share


def guesses(graph: Graph) -> list[Guess]:
    """The readings of a graph's inputs that are worth probing, the likeliest first."""
    view = GraphView(graph)
    told = {
        node: _layout_axis(spec.layout, len(input_bounds(node)))
        for node, spec in zip(graph.parameters, input_specs(graph), strict=True)
    }
    told = {node: _traced_axis(view, node) if axis is None else axis for node, axis in told.items()}
    main = max(told, key=lambda node: (told[node] is not None, len(input_bounds(node))), default=None)
    if main is None or not (bounds := input_bounds(main)):
        raise IRError("no input has a batch axis to free. Load the model without any_batch.")
    sequence_first = [1] if len(bounds) in (2, 3) and bounds[1].size == 1 else []
    found: list[Guess] = []
    for axis in [0, *sequence_first] if (known := told[main]) is None else [known]:
        size = bounds[axis].size or max(bounds[axis].low, 1)
        options = {node.id: _options(node, told[node], size, bounds[axis].size is None) for node in told}
        options[main.id] = [axis]
        for choice in (0, 1):
            guess = Guess(size, {node_id: axes[min(choice, len(axes) - 1)] for node_id, axes in options.items()})
            found += [] if guess in found else [guess]
    return found


def _options(node: Node, told: int | None, size: int, is_free: bool) -> list[int | None]:
    """The axes of an input that may hold a batch of this size, the likeliest first. None means that it has none."""
    bounds = input_bounds(node)
    fitting = [axis for axis, b in enumerate(bounds) if b.size == size or (b.size is None and (is_free or axis == 0))]
    if told in fitting:
        return [told]
    if fitting[:1] == [0] and bounds[0].size is None:
        return [0]
    return [*fitting[:2], None] if len(bounds) == 1 else [*fitting[:2]] or [None]


def _layout_axis(layout: str | None, rank: int) -> int | None:
    """Where a layout such as NCHW or ...,BATCH,C has its batch."""
    text = (layout or "").replace("...", "*")
    axes = ["N" if axis == "BATCH" else axis for axis in (text.split(",") if "," in text else text)]
    if "N" not in axes or len(axes) - axes.count("*") > rank:
        return None
    index = axes.index("N")
    return rank - len(axes) + index if "*" in axes[:index] else index


def _traced_axis(view: GraphView, node: Node) -> int | None:
    """The axis that reaches a layer which says where its batch is."""
    pending, seen = [(Value(node.id), list(range(len(input_bounds(node)))))], set()
    while pending:
        value, axes = pending.pop(0)
        for reader, port in view.readers[value]:
            axis = ({0: 0} if reader.type in CONVOLUTIONS else BATCH_PORTS.get(reader.type, {})).get(port)
            if axis is not None and axis < len(axes):
                return axes[axis]
            if reader in seen or not reader.outputs or len(reader.outputs[0].shape) != len(axes):
                continue
            seen.add(reader)
            if reader.type == "Transpose" and (order := view.literal(reader.inputs[1])) is not None:
                pending.append((Value(reader.id), [axes[i] for i in order] or axes[::-1]))
            elif reader.type in _KEEP_AXES:
                pending += [(output, axes) for output in reader.values]
    return None
