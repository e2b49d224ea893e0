"""A new last layer, for another number of outputs."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import torch
from torch import Tensor

from ovtorch.graph.edits.branches import merge_branches
from ovtorch.graph.edits.int8_head import output_axis, remember_form
from ovtorch.graph.edits.probe import ProbeError, can_probe
from ovtorch.graph.edits.resize import propagate_sizes
from ovtorch.graph.edits.surgery import add_floats, append_bias, bypass, store
from ovtorch.graph.evaluate import evaluate_value
from ovtorch.graph.quantization import DequantMatcher
from ovtorch.graph.query import CONVOLUTIONS, QUANTIZERS, GraphView
from ovtorch.graph.roles import weighted_layers
from ovtorch.ir.constant import TensorConstant
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.ops.registry import Registry

_PER_CHANNEL = ("Add", "Subtract", "Multiply", "Divide", "PRelu", "BatchNormInference")


def renew_head(graph: Graph, registry: Registry, head_id: int, count: int) -> tuple[Graph, Value, int]:
    """A graph in which a head has `count` fresh outputs, the value of those outputs, and how many it had before."""
    graph = graph.copy()
    remember_form(graph, registry, graph.nodes[head_id])
    graph = merge_branches(graph, registry, head_id)
    head = graph.nodes[head_id]
    logits, old_count = _renew(graph, head, count)
    _move_blanks(graph, logits, count)
    return _fit_tail(graph, registry, logits, -1 if head.type == "MatMul" else 1, old_count), logits, old_count


def with_old_outputs(graph: Graph, old: Graph, registry: Registry, head_id: int, origins: Mapping[int, int]) -> Graph:
    """`graph`, in which some outputs of a renewed head have the weights and biases of these outputs in `old`."""
    graph, new_rows, old_rows = graph.copy(), list(origins), list(origins.values())
    old = merge_branches(old, registry, head_id)
    head, former = graph.nodes[head_id], old.nodes[head_id]
    weight, old_weight = (
        evaluate_value(*pair, registry) for pair in ((graph, head.inputs[1]), (old, former.inputs[1]))
    )
    axis = output_axis(head)
    weight.movedim(axis, 0)[new_rows] = old_weight.movedim(axis, 0)[old_rows]
    _put(graph, head, 1, weight)
    old_bias = torch.zeros(old_weight.size(axis))
    if adder := _bias_of(old, former, len(old_bias)):
        old_bias += evaluate_value(old, adder.inputs[_bias_port(adder, former)], registry).flatten()
    if adder := _bias_of(graph, head, weight.size(axis)):
        bias = evaluate_value(graph, adder.inputs[port := _bias_port(adder, head)], registry)
        bias.view(-1)[new_rows] = old_bias[old_rows]
        _put(graph, adder, port, bias)
    return graph.pruned()


def rewrite_convolution(graph: Graph, registry: Registry, layer: Node, change: Callable[[Tensor], Tensor]) -> Value:
    """Give a convolution other outputs, in place, and return their value. The layers behind it are left to the caller.

    `change` gets and gives a row for each output: its weights, and then its bias.
    """
    remember_form(graph, registry, layer)
    weight = evaluate_value(graph, layer.inputs[1], registry)
    adder, bias = _bias_of(graph, layer, len(weight)), torch.zeros(len(weight))
    if adder:
        bias += evaluate_value(graph, adder.inputs[_bias_port(adder, layer)], registry).flatten()
    rows = change(torch.cat([weight.flatten(1), bias[:, None]], 1))
    weight, bias = rows[:, :-1].unflatten(1, weight.shape[1:]).contiguous(), rows[:, -1].reshape(1, -1, 1, 1).clone()
    _put(graph, layer, 1, weight)
    if adder:
        _put(graph, adder, _bias_port(adder, layer), bias)
    adder = adder or append_bias(graph, layer, bias)
    for node in (layer, adder):
        batch, _, *sides = node.outputs[0].shape
        node.outputs = [replace(node.outputs[0], shape=(batch, len(rows), *sides))]
    return Value(adder.id)


def heads_before(graph: Graph, ends: list[Value]) -> list[Node]:
    """The last layers with weights before these values."""
    layers, pending = set(weighted_layers(GraphView(graph))), [graph.producer(value) for value in ends]
    seen: set[Node] = set()
    while pending:
        if (node := pending.pop()) not in seen and node.type != "ShapeOf":
            seen.add(node)
            pending += [] if node in layers else map(graph.producer, node.inputs)
    found = [node for node in graph if node in layers and node in seen]
    # A skip connection past the last layer makes no second head.
    ids = {node.id for node in found}
    return [node for node in found if ids.isdisjoint(GraphView(graph).downstream(node.values))]


def _renew(graph: Graph, head: Node, count: int) -> tuple[Value, int]:
    """Give the head new weights and a new bias. Returns their result, and the number of outputs that it had."""
    shape = [size or 0 for size in graph.port(head.inputs[1]).shape]
    if head.type.startswith("Group") or (head.type == "MatMul" and len(shape) != 2):
        raise IRError(f"{head.label} has weights for each group of its inputs. Name another head with layer=.")
    axis = output_axis(head)
    old_count, shape[axis] = shape[axis], count
    bound = (math.prod(shape) / count) ** -0.5
    weight, bias = (
        torch.empty(size, dtype=torch.float32, device="cpu").uniform_(-bound, bound) for size in (shape, [count])
    )
    bias = bias if head.type == "MatMul" else bias.view(1, count, *[1] * (len(shape) - 2))
    _put(graph, head, 1, weight)
    if adder := _bias_of(graph, head, old_count):
        _put(graph, adder, _bias_port(adder, head), bias)
    else:
        adder = append_bias(graph, head, bias)
    _drop_quantizers(graph, adder)
    _drop_old_scales(graph, adder, old_count)
    graph.prune()
    return Value(adder.id), old_count


def _bias_port(adder: Node, head: Node) -> int:
    return int(adder.inputs[0].node == head.id)


def _move_blanks(graph: Graph, logits: Value, count: int) -> None:
    """A CTC decoder that names its blank gets the new last class for it, unless the blank is the first."""
    view = GraphView(graph)
    for node in [graph.nodes[node_id] for node_id in view.downstream([logits])]:
        if node.type == "CTCGreedyDecoderSeqLen" and node.inputs[2:] and view.number(node.inputs[2]):
            port = graph.port(node.inputs[2])
            blank = TensorConstant.of(torch.full([1] * len(port.shape), count - 1), port.element_type)
            node.inputs[2] = graph.add_constant(f"{node.name}/Blank", blank)
    graph.prune()


def _put(graph: Graph, node: Node, port: int, values: Tensor) -> None:
    """A weight that is quantized or tied to another gives way to a Const of its own."""
    value = node.inputs[port]
    if const := GraphView(graph).private_constant(value):
        store(const, values)
        while value.node != const.id:
            convert = graph.producer(value)
            convert.outputs, value = [replace(convert.outputs[0], shape=tuple(values.shape))], convert.inputs[0]
    else:
        node.inputs[port] = add_floats(graph, f"{node.name}/Const", values, graph.port(value).element_type)


def _sole_reader(graph: Graph, node: Node) -> Node | None:
    """The one layer that reads the elements of `node`, if its other inputs are constant."""
    view = GraphView(graph)
    readers = [reader for reader, _ in view.readers[Value(node.id)] if reader.type != "ShapeOf"]
    return readers[0] if len(readers) == 1 and sum(v.node in view.activations for v in readers[0].inputs) == 1 else None


def _bias_of(graph: Graph, head: Node, old_count: int) -> Node | None:
    reader = _sole_reader(graph, head)
    return reader if reader and reader.type == "Add" and _is_per_output(graph, reader, head, (1, old_count)) else None


def _is_per_output(graph: Graph, reader: Node, source: Node, counts: tuple[int, ...]) -> bool:
    """Whether a layer's other inputs hold one number for each output, unlike a table of anchors or positions."""
    shapes = (graph.port(value).shape for value in reader.inputs if value.node != source.id)
    return all(math.prod(size or 0 for size in shape) in counts for shape in shapes)


def _fit_tail(graph: Graph, registry: Registry, logits: Value, axis: int, old_count: int) -> Graph:
    """Carry the new number of outputs through the layers behind the head."""
    if not can_probe(graph, registry):
        raise IRError("the model has an input of unknown rank, or one that holds text. Load it with shapes=.")
    try:
        return propagate_sizes(graph, registry, old_channels={logits: (axis, old_count)})
    except ProbeError as error:
        raise IRError(
            f"a layer behind the head needs its {old_count} outputs: {error} "
            "Load the model with outputs= to cut the graph before that layer."
        ) from None


def _drop_quantizers(graph: Graph, logits: Node) -> None:
    """Ranges that were measured on the old outputs would clip the new ones, on whichever way they leave."""
    view = DequantMatcher(graph)
    layers = set(weighted_layers(view))
    behind = view.downstream(logits.values, lambda node, _: node not in layers)
    quantizers = [node for node in view.order if node.id in behind and node.type in QUANTIZERS]
    for quantizer, chain in [(node, _decoding(view, node)) for node in quantizers]:
        floats, codes = quantizer.outputs[0].element_type, chain[-1].outputs[0].element_type
        if not codes.is_float:  # the output held the codes themselves
            for each in view.downstream(chain[-1].values):
                node = graph.nodes[each]
                node.outputs = [replace(p, element_type=floats) if p.element_type is codes else p for p in node.outputs]
        for node in chain:
            bypass(graph, node, next(value for value in node.inputs if value.node in behind | {logits.id}))


def _decoding(view: DequantMatcher, quantizer: Node) -> list[Node]:
    """A quantizer, and if it gives codes, as in files from ONNX and TFLite, the layers that make floats of those."""
    chain, ends = [quantizer], [end.load() for end in (view.ranges(quantizer) or {}).values()]
    if quantizer.type == "FakeQuantize" and ends and not (ends[1] == ends[3]).all():
        for step in ("Convert", "Convert", "Subtract", "Multiply"):
            if (reader := _sole_reader(view.graph, chain[-1])) and reader.type == step:
                chain.append(reader)
    return chain


def _drop_old_scales(graph: Graph, node: Node, old_count: int) -> None:
    """Scales for each of the old outputs mean nothing for the new ones."""
    while (reader := _sole_reader(graph, node)) and reader.type != "Result":
        is_clear = node.outputs[0].shape.count(old_count) == 1  # no other axis that the numbers might be for
        scales = reader.type in _PER_CHANNEL and old_count > 1 and _is_per_output(graph, reader, node, (old_count,))
        if scales and is_clear:
            bypass(graph, reader, Value(node.id))
        elif reader.type in (*CONVOLUTIONS, "MatMul"):
            break
        else:
            node = reader
