"""Graph passes that show each quantized weight as one float Const, so that it is built like any other weight."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ovtorch.build.quantized.patterns import QUANTIZERS, RESHAPES, Chain, Finder
from ovtorch.ir.constant import Constant, TensorConstant
from ovtorch.ir.graph import Graph, Node, Port, Value
from ovtorch.ir.opsets import spell
from ovtorch.ir.packing import encode
from ovtorch.ir.types import ElementType
from ovtorch.ops.registry import Registry

_LINEAR = ("Add", "Convolution", "GroupConvolution", "MatMul", "Multiply")


@dataclass(frozen=True, eq=False)
class Dequantized(Constant):
    """The floats that a chain gives."""

    chain: Chain

    def values(self) -> Tensor:
        return self.chain.quantizer()().reshape(self.shape)

    def own_values(self) -> Tensor:
        return self.values()

    def raw(self) -> Tensor:
        return encode(self.values(), self.element_type)

    def in_memory(self) -> Constant:
        return TensorConstant(self.element_type, self.shape, self.values())


@dataclass(frozen=True, eq=False)
class Quantized(Dequantized):
    """The same, for a weight that is to stay quantized."""

    trainable: bool


@contextmanager
def seen_as_float(graph: Graph, registry: Registry, mode: str) -> Iterator[None]:
    """Inside the block, each quantized weight is a Const. Only "float" mode leaves the graph changed."""
    graphs = [graph, *(body.graph for node in graph.walk() for body in node.bodies.values())]
    originals = {each: each.nodes for each in graphs if _may_be_quantized(each)}
    for each in originals:
        each.nodes = dict(each.nodes)
        finder = Finder(each, registry)
        _skip_integer_round_trips(finder)
        if mode == "float":
            _dequantize(finder)
        else:
            _collapse(finder, trainable=mode == "trainable")
    try:
        yield
    finally:
        for each, nodes in originals.items() if mode != "float" else ():
            for node in each:
                node.constant = None if isinstance(node.constant, Quantized) else node.constant  # it holds the file
            each.nodes = nodes


def _may_be_quantized(graph: Graph) -> bool:
    return any(
        node.type in QUANTIZERS or (node.constant and 0 < node.constant.element_type.bits <= 8) for node in graph
    )


def _put_constant(graph: Graph, place: Node, name: str, constant: Constant) -> None:
    """The new layer takes the id of the old one, so its readers stay as they are."""
    port = Port(constant.element_type, constant.shape, place.outputs[0].names)
    key = ("Constant", "v0")
    graph.nodes[place.id] = Node(place.id, name, *key, spell(*key), outputs=[port], constant=constant)


def _put_alias(graph: Graph, place: Node, source: Value) -> None:
    """The same for a layer that only hands `source` on."""
    element_type, key = graph.port(source).element_type, ("Convert", "v0")
    attrs, port = {"destination_type": element_type.name}, replace(place.outputs[0], element_type=element_type)
    graph.nodes[place.id] = Node(place.id, place.name, *key, spell(*key), attrs, [source], [port])


def _collapse(finder: Finder, *, trainable: bool) -> None:
    graph, weights = finder.graph, finder.weights()
    for first, *others in weights:
        _put_constant(
            graph, first.trunk[0], first.codes.name, Quantized(ElementType.f32, first.shape, first, trainable)
        )
        for other in others:
            _put_alias(graph, other.trunk[0], Value(first.trunk[0].id))
    graph.prune()
    for first, *_ in weights:
        for name, part in first.parts.items():
            if part.const and part.const.id in graph.nodes:  # other layers read it, so it must not change
                first.parts[name] = replace(part, const=None)


def _skip_integer_round_trips(finder: Finder) -> None:
    """ONNX and TFLite files cast a quantizer's whole numbers to integers and back, which would stop gradients."""
    for node in finder.order:
        if node.id in finder.constant or not finder.is_a(node, "FakeQuantize"):
            continue
        for cast, _ in finder.readers[Value(node.id)]:
            readers = [reader for reader, _ in finder.readers[Value(cast.id)]]
            if not finder.is_a(cast, "Convert") or not all(map(finder.converts_to_float, readers)):
                continue
            target, ranges = finder.attrs(cast).destination_type, finder.ranges(node)
            if not ranges or target.is_float or target.bits not in (8, 16) or target is ElementType.boolean:
                continue
            low, high, limits = ranges["output_low"].load(), ranges["output_high"].load(), torch.iinfo(target.dtype)
            whole = (low == low.round()) & (high - low == finder.attrs(node).levels - 1)
            if (whole & (low >= limits.min) & (high <= limits.max)).all():
                _put_alias(finder.graph, cast, Value(node.id))


def _dequantize(finder: Finder) -> None:
    graph = finder.graph
    places = [
        (chains, chains[0].trunk[0] if chains[1:] else _last_view(finder, chains[0].trunk[0]))
        for chains in finder.weights()
    ]
    for (first, *others), last in places:
        shape = first.shape if last is first.trunk[0] else tuple(size or 0 for size in last.outputs[0].shape)
        _put_constant(graph, last, first.codes.name, Dequantized(last.outputs[0].element_type, shape, first))
        for other in others:
            _put_alias(graph, other.trunk[0], Value(last.id))
    for node in finder.order:
        if node.id not in finder.constant and finder.is_a(node, *QUANTIZERS):
            _remove_quantizer(finder, node)
    graph.prune()


def _last_view(finder: Finder, node: Node) -> Node:
    """The end of the reshapes and casts that follow a weight."""
    while len(readers := finder.readers[Value(node.id)]) == 1:
        reader = readers[0][0]
        is_view = finder.converts_to_float(reader) or finder.is_a(reader, *RESHAPES)
        if not (is_view and finder.source(Value(reader.id))[1]):
            break
        node = reader
    return node


def _remove_quantizer(finder: Finder, node: Node) -> None:
    """Take out the rounding, and keep what else the layer does."""
    graph, value = finder.graph, node.inputs[0]
    readers = [graph.nodes[reader.id] for reader, _ in finder.readers[Value(node.id)]]
    if any(reader.type == "Convert" and not finder.converts_to_float(reader) for reader in readers):
        return  # its whole numbers are wanted
    if node.type == "FakeQuantize":
        if not (ranges := finder.ranges(node)) or finder.attrs(node).levels == 2:  # a threshold is an activation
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
