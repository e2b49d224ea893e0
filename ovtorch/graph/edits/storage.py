"""Graph edits that change how float weights are stored."""

from collections.abc import Collection
from dataclasses import replace

import torch

from ovtorch.graph.query import CONVOLUTIONS, GraphView
from ovtorch.ir.baseline import rounding_erases
from ovtorch.ir.constant import Constant, TensorConstant
from ovtorch.ir.graph import Element, Graph, Node, Port, Value
from ovtorch.ir.types import ElementType

Uses = list[tuple[Node, int]]

_HALVES = (ElementType.f16, ElementType.bf16)
_CODES = (ElementType.i8, ElementType.u8, ElementType.i4, ElementType.u4)
_DECOMPRESSION = Element("rt_info", children=(Element("attribute", {"name": "decompression", "version": "0"}),))


def erased_by_rounding(graph: Graph) -> list[Node]:
    """The 16-bit Consts that would lose much of their training when written, or overflow."""
    return [
        node
        for node in filter(_is_half, graph.walk())
        if isinstance(stored := node.constant, TensorConstant)
        and rounding_erases(stored.tensor, stored.baseline, stored.element_type.dtype)
    ]


def bound_to_16_bits(graph: Graph) -> set[Node]:
    """The Consts that the runtime rounds to 16 bits however they are stored, because the graph must compute in those.

    That is so if a convolution reads quantized weights as f16. The runtime rounds them there but not in an f32 graph,
    which moves an int8 model's outputs far more than the rounding of its biases does.
    """
    is_bound = any(node.type in CONVOLUTIONS and node.outputs[0].element_type is ElementType.f16 for node in graph)
    return set(filter(_is_half, _computed_with_in_16_bits(graph))) if is_bound and _decoders(graph) else set()


def widen(graph: Graph, only: Collection[Constant] | None = None) -> Graph:
    """Store 16-bit float constants in f32: all, or only these. The model's inputs and outputs keep their types."""
    graph = graph.copy()
    chosen = {node for node in filter(_is_half, graph.walk()) if only is None or node.constant in only}
    # v10 presents f16 inputs and outputs as f32, so all of it can change type, unless that changes what codes mean.
    if graph.version == 10 and only is None and not _decoders(graph):
        for node in graph.walk():
            _retype(node, [ElementType.f16])
        return graph
    if not all(map(_is_exact, (chosen & _computed_with_in_16_bits(graph)) - bound_to_16_bits(graph))):
        _compute_in_f32(graph, chosen)
    for each in list(graph.with_bodies()):
        consumers = each.consumers()
        for node in [node for node in each if node in chosen and _is_half(node)]:
            uses = consumers[Value(node.id)]
            if _are_converts(uses):
                _store_as(node, ElementType.f32)
                convert = uses[0][0] if len(uses) == 1 else None
                if convert and convert.outputs[0].element_type is ElementType.f32:  # it only decompressed
                    node.name, node.outputs = convert.name, convert.outputs
                    _rewire(consumers[Value(convert.id)], node)
            elif not _is_exact(node):
                _store_behind_convert(each, node, uses, ElementType.f32, "_f32")
        each.prune()
    return graph


def compress(
    graph: Graph, element_type: ElementType = ElementType.f16, only: Collection[Constant] | None = None
) -> Graph:
    """Store f32 weights in 16 bits, each behind a Convert: all, or only these. Those out of f16's range stay."""
    graph = graph.copy()
    for each in list(graph.with_bodies()):
        consumers = each.consumers()
        for node in list(filter(_is_compressible, each)):
            if only is None or node.constant in only:
                _store_behind_convert(each, node, consumers[Value(node.id)], element_type, "_compressed")
    return graph


def add_decompressed(graph: Graph, const: Value) -> Value:
    """Add the Convert that gives a Const of 16 bits as f32."""
    port = Port(ElementType.f32, graph.port(const).shape)
    convert = _add_convert(graph, f"{graph.producer(const).name}/Convert", const, port)
    convert.extras = (_DECOMPRESSION,)
    return Value(convert.id)


def _is_half(node: Node) -> bool:
    return node.constant is not None and node.constant.element_type in _HALVES


def _is_exact(const: Node) -> bool:
    """Whether a Const's type holds its values without rounding."""
    assert const.constant is not None
    values = const.constant.values()
    return torch.equal(values, values.to(const.constant.element_type.dtype).float())


def _is_compressible(node: Node) -> bool:
    stored = node.constant
    if not (isinstance(stored, TensorConstant) and stored.is_weight and stored.element_type is ElementType.f32):
        return False
    return max(abs(float(end)) for end in torch.aminmax(stored.tensor)) <= torch.finfo(torch.float16).max


def _are_converts(uses: Uses) -> bool:
    return all(reader.type == "Convert" for reader, _ in uses)


def _computed_with_in_16_bits(graph: Graph) -> set[Node]:
    """The layers that are read by anything but a Convert to a wider type."""
    return {
        each.producer(value)
        for each in graph.with_bodies()
        for reader in each
        for value in reader.inputs
        if reader.type != "Convert" or reader.outputs[0].element_type in _HALVES
    }


def _decoders(graph: Graph) -> set[Node]:
    """The layers that turn integer codes into weights. How they round depends on their type."""
    view = GraphView(graph)
    codes = [Value(node.id) for node in graph if node.constant and node.constant.element_type in _CODES]
    decoded = view.constant.intersection(view.downstream(codes)) if codes else ()
    return {graph.nodes[node_id] for node_id in graph.upstream(decoded)}


def _compute_in_f32(graph: Graph, widened: set[Node]) -> None:
    """Turn a graph that computes in 16 bits into one that only stores its constants so, but for those in `widened`.

    An f32 weight behind a Convert to 16 bits would not do: the runtime rounds it when it compiles the model.
    """
    is_hidden = {ElementType.f16} if graph.version == 10 else set()  # v10 presents f16 inputs and outputs as f32
    inputs = {node for node in graph.parameters if node.outputs[0].element_type not in is_hidden}
    outputs = {value: graph.port(value) for node in graph.results for value in node.inputs}
    for each in list(graph.with_bodies()):
        consumers, decoders = each.consumers(), _decoders(each)
        for node in list(each):
            uses = [use for use in consumers[Value(node.id)] if use[0] not in decoders]
            is_narrow = bool(node.outputs) and node.outputs[0].element_type in _HALVES
            rounds = node.type == "Convert" and not each.producer(node.inputs[0]).constant
            if not is_narrow or node in widened or not (node.constant or rounds or node in inputs or node in decoders):
                _retype(node, _HALVES)
            elif _are_converts(uses):
                continue
            elif node.constant and node not in decoders:
                node.outputs = [replace(node.outputs[0], element_type=ElementType.f32)]
                _store_behind_convert(each, node, uses, node.constant.element_type, "_compressed")
            else:
                port = Port(ElementType.f32, node.outputs[0].shape)
                uses = [use for use in uses if use[0].type != "Result" or each is not graph]
                _rewire(uses, _add_convert(each, f"{node.name}/f32", Value(node.id), port))
    results = graph.consumers()
    for value, port in outputs.items():
        if port.element_type not in (graph.port(value).element_type, *is_hidden):
            producer = graph.producer(value)
            producer.outputs[value.port] = replace(graph.port(value), names=())
            convert = _add_convert(graph, f"{producer.name}/{port.element_type.name}", value, port)
            _rewire([use for use in results[value] if use[0].type == "Result"], convert)


def _retype(node: Node, narrow: Collection[ElementType]) -> None:
    """Make f32 of these types, wherever a layer names them."""
    if node.constant and node.constant.element_type in narrow:
        _store_as(node, ElementType.f32)
    node.outputs = [
        replace(port, element_type=ElementType.f32) if port.element_type in narrow else port for port in node.outputs
    ]
    for name, text in node.attrs.items():
        if name.endswith("_type") and text.strip().lower() in [each.name for each in narrow]:
            node.attrs[name] = "f32"


def _store_as(node: Node, element_type: ElementType) -> None:
    stored = node.constant
    assert stored is not None
    if stored.element_type is not element_type:
        unrounded = stored if isinstance(stored, TensorConstant) else TensorConstant.of(stored.values())
        node.constant = replace(unrounded, element_type=element_type)
    node.outputs = [replace(node.outputs[0], element_type=element_type)]


def _store_behind_convert(graph: Graph, const: Node, uses: Uses, element_type: ElementType, suffix: str) -> None:
    """The Convert takes over the Const's name, type and readers. Its mark keeps the runtime from folding it."""
    convert = _add_convert(graph, const.name, Value(const.id), const.outputs[0])
    convert.extras = (_DECOMPRESSION,)
    const.name, const.outputs = const.name + suffix, [Port(element_type, const.outputs[0].shape)]
    _store_as(const, element_type)
    _rewire(uses, convert)


def _add_convert(graph: Graph, name: str, source: Value, port: Port) -> Node:
    return graph.add(("Convert", "v0"), name, [source], {"destination_type": port.element_type.name}, [port])


def _rewire(uses: Uses, source: Node) -> None:
    for reader, index in uses:
        reader.inputs[index] = Value(source.id)
