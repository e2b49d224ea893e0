"""Passes that put one float Const in the place of each quantized weight, so that it is built like any other."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from ovtorch.graph.edits.surgery import put_constant
from ovtorch.graph.quantization import Dequantized, DequantMatcher, DequantPattern, Quantized
from ovtorch.graph.query import QUANTIZERS
from ovtorch.ir.baseline import baseline_of
from ovtorch.ir.constant import Constant, TensorConstant
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.ir.opsets import spell
from ovtorch.ir.types import ElementType
from ovtorch.ops.registry import Registry

_LINEAR = ("Add", "Convolution", "GroupConvolution", "MatMul", "Multiply")


def dequantize(graph: Graph, registry: Registry) -> Graph:
    """The float model: weights are decoded, and activations are no longer rounded."""
    return _rewritten(graph, registry, _make_float)


def collapse_weights(graph: Graph, registry: Registry, *, trainable: bool) -> Graph:
    """The same model, in which each quantized weight is one `Quantized` Const."""
    return _rewritten(graph, registry, partial(_collapse, trainable=trainable))


def with_float_weights(graph: Graph, registry: Registry, values: Mapping[Node, Tensor]) -> Graph:
    """The same model, with these floats in the place of some quantized weights, each given by its Const of codes."""
    copy = graph.copy()
    values = {twin: values[node] for node, twin in zip(graph.walk(), copy.walk(), strict=True) if node in values}
    for each in [each for each in copy.with_bodies() if not values.keys().isdisjoint(each)]:
        matcher = DequantMatcher(each, registry)
        _put_floats(matcher, [patterns for patterns in matcher.weights() if patterns[0].codes in values], values)
        each.prune()
    return copy


def _rewritten(graph: Graph, registry: Registry, rewrite: Callable[[DequantMatcher], None]) -> Graph:
    if not any(map(_may_be_quantized, graph.with_bodies())):
        return graph
    graph = graph.copy()
    for each in list(filter(_may_be_quantized, graph.with_bodies())):
        matcher = DequantMatcher(each, registry)
        _skip_integer_round_trips(matcher)
        rewrite(matcher)
    return graph


def _may_be_quantized(graph: Graph) -> bool:
    return any(
        node.type in QUANTIZERS or (node.constant and 0 < node.constant.element_type.bits <= 8) for node in graph
    )


def _put_alias(graph: Graph, place: Node, source: Value) -> None:
    """Put a layer that only hands `source` on in the place of another."""
    element_type, key = graph.port(source).element_type, ("Convert", "v0")
    attrs, port = {"destination_type": element_type.name}, replace(place.outputs[0], element_type=element_type)
    graph.nodes[place.id] = Node(place.id, place.name, *key, spell(*key), attrs, [source], [port])


def _collapse(matcher: DequantMatcher, *, trainable: bool) -> None:
    graph, weights = matcher.graph, matcher.weights()
    for first, *others in weights:
        put_constant(
            graph, first.layers[0].id, first.codes.name, Quantized(ElementType.f32, first.shape, first, trainable)
        )
        for other in others:
            _put_alias(graph, other.layers[0], Value(first.layers[0].id))
    graph.prune()
    for first, *_ in weights:
        for name, part in first.parts.items():
            if part.const and part.const.id in graph.nodes:  # other layers read it, so it must not change
                first.parts[name] = replace(part, const=None)


def _skip_integer_round_trips(matcher: DequantMatcher) -> None:
    """ONNX and TFLite files cast a quantizer's whole numbers to integers and back, which would stop gradients."""
    for node in matcher.order:
        if node.id in matcher.constant or not matcher.is_a(node, "FakeQuantize"):
            continue
        for cast, _ in matcher.readers[Value(node.id)]:
            readers = [reader for reader, _ in matcher.readers[Value(cast.id)]]
            if not matcher.is_a(cast, "Convert") or not all(map(matcher.is_float_cast, readers)):
                continue
            target, ranges = matcher.attrs(cast).destination_type, matcher.ranges(node)
            if not ranges or target.is_float or target.bits not in (8, 16) or target is ElementType.boolean:
                continue
            low, high, limits = ranges["output_low"].load(), ranges["output_high"].load(), torch.iinfo(target.dtype)
            whole = (low == low.round()) & (high - low == matcher.attrs(node).levels - 1)
            if (whole & (low >= limits.min) & (high <= limits.max)).all():
                _put_alias(matcher.graph, cast, Value(node.id))


def _put_floats(
    matcher: DequantMatcher, weights: list[list[DequantPattern]], values: Mapping[Node, Tensor] | None = None
) -> None:
    """Put a float Const in the place of each weight. It holds the decoded codes, or the weight's entry in `values`."""
    graph = matcher.graph
    places = [
        (patterns, patterns[0].layers[0] if patterns[1:] else _last_view(matcher, patterns[0].layers[0]))
        for patterns in weights
    ]
    for (first, *others), last in places:
        shape = first.shape if last is first.layers[0] else tuple(size or 0 for size in last.outputs[0].shape)
        element_type = last.outputs[0].element_type
        floats: Constant = Dequantized(element_type, shape, first)
        if values:
            baseline = baseline_of(floats.values(), element_type)
            floats = TensorConstant(element_type, shape, values[first.codes], baseline, is_weight=True)
        put_constant(graph, last.id, first.codes.name, floats)
        for other in others:
            _put_alias(graph, other.layers[0], Value(last.id))


def _make_float(matcher: DequantMatcher) -> None:
    graph = matcher.graph
    _put_floats(matcher, matcher.weights())
    for node in matcher.order:
        if node.id not in matcher.constant and matcher.is_a(node, *QUANTIZERS):
            _remove_quantizer(matcher, node)
    graph.prune()


def _last_view(matcher: DequantMatcher, node: Node) -> Node:
    """The end of the reshapes and casts that follow a weight."""
    while reader := matcher.sole_reader(node):
        is_view = matcher.is_float_cast(reader) or matcher.is_view(reader)
        if not (is_view and matcher.source(Value(reader.id))[1]):
            break
        node = reader
    return node


def _remove_quantizer(matcher: DequantMatcher, node: Node) -> None:
    """Take out the rounding, and keep what else the layer does."""
    graph, value = matcher.graph, node.inputs[0]
    readers = [graph.nodes[reader.id] for reader, _ in matcher.readers[Value(node.id)]]
    if any(reader.type == "Convert" and not matcher.is_float_cast(reader) for reader in readers):
        return  # a cast to integers needs the whole numbers that the rounding makes
    if node.type == "FakeQuantize":
        if not (ranges := matcher.ranges(node)) or matcher.attrs(node).levels == 2:  # a threshold is an activation
            return
        low, high, output_low, output_high = (part.load().float() for part in ranges.values())
        rescales = not ((low == output_low) & (high == output_high)).all()
        if rescales and not (high > low).all():
            return
        port = replace(node.outputs[0], names=(), extras=())

        def append(op_type: str, version: str, *operands: Tensor) -> Value:
            name = f"{node.name}/{op_type}"
            constants = [graph.add_constant(f"{name}/range", TensorConstant.of(x, port.element_type)) for x in operands]
            return Value(graph.add((op_type, version), name, [value, *constants], outputs=[port]).id)

        # Converters drop a ReLU before a quantizer that starts at zero.
        if (low >= 0).all() and graph.producer(value).type in _LINEAR:
            value = append("Relu", "v0")
        if rescales:
            slope = (output_high - output_low) / (high - low)
            value = append("Multiply", "v1", slope)
            value = append("Add", "v1", output_low - low * slope)
    if any(reader.type == "Result" for reader in readers):
        _put_alias(graph, node, value)  # the output keeps its name
    else:
        for reader in readers:
            reader.inputs = [value if each == Value(node.id) else each for each in reader.inputs]
