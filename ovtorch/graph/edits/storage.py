"""Graph edits that change how float weights are stored."""

from dataclasses import replace

import torch

from ovtorch.ir.constant import TensorConstant
from ovtorch.ir.graph import Element, Graph, Node, Port, Value
from ovtorch.ir.types import ElementType

_HALVES = (ElementType.f16, ElementType.bf16)
_DECOMPRESSION = Element("rt_info", children=(Element("attribute", {"name": "decompression", "version": "0"}),))


def widen(graph: Graph) -> None:
    """Store 16-bit float weights in f32. The model's inputs and outputs keep their types."""
    # v10 presents f16 as f32, so its whole graph can change type, unless that changes how codes are decoded.
    quantized = any(node.constant and node.constant.element_type in (ElementType.i8, ElementType.u8) for node in graph)
    if graph.version == 10 and not quantized:
        _retype_all(graph)
        return
    consumers = graph.consumers()
    for node in list(graph):
        for body in node.bodies.values():
            widen(body.graph)
        if not node.constant or node.constant.element_type not in _HALVES:
            continue
        uses, values = consumers[Value(node.id)], node.constant.values()
        if all(reader.type == "Convert" for reader, _ in uses):
            _store_as(node, ElementType.f32)
            convert = uses[0][0]
            if len(uses) == 1 and convert.outputs[0].element_type is ElementType.f32:  # it only decompressed
                node.name, node.outputs = convert.name, convert.outputs
                _rewire(consumers[Value(convert.id)], node)
        elif not torch.equal(values, values.to(node.constant.element_type.dtype).float()):
            _rewire(uses, _store_behind_convert(graph, node, ElementType.f32, "_f32"))
    graph.prune()


def compress(graph: Graph, weights: set[Node]) -> None:
    """Store these f32 constants in f16, each behind a Convert, unless their values are out of its range."""
    consumers = graph.consumers()
    for node in list(graph):
        for body in node.bodies.values():
            compress(body.graph, weights)
        if node not in weights or not node.constant or node.constant.element_type is not ElementType.f32:
            continue
        if max(map(abs, torch.aminmax(node.constant.values()))) <= torch.finfo(torch.float16).max:
            convert = _store_behind_convert(graph, node, ElementType.f16, "_compressed")
            convert.extras = (_DECOMPRESSION,)
            _rewire(consumers[Value(node.id)], convert)


def _store_as(node: Node, element_type: ElementType) -> None:
    stored = node.constant
    assert stored is not None
    values = stored.tensor if isinstance(stored, TensorConstant) else stored.values()
    node.constant = TensorConstant(element_type, stored.shape, values)
    node.outputs = [replace(node.outputs[0], element_type=element_type)]


def _store_behind_convert(graph: Graph, node: Node, element_type: ElementType, suffix: str) -> Node:
    """The new Convert, which has the constant's old name and type."""
    port = node.outputs[0]
    attrs = {"destination_type": port.element_type.name}
    convert = graph.add(("Convert", "v0"), node.name, [Value(node.id)], attrs, [port])
    node.name, node.outputs = node.name + suffix, [Port(element_type, port.shape)]
    _store_as(node, element_type)
    return convert


def _rewire(uses: list[tuple[Node, int]], source: Node) -> None:
    for reader, index in uses:
        reader.inputs[index] = Value(source.id)


def _retype_all(graph: Graph) -> None:
    for node in graph.walk():
        if node.constant and node.constant.element_type is ElementType.f16:
            _store_as(node, ElementType.f32)
        node.outputs = [
            replace(port, element_type=ElementType.f32) if port.element_type is ElementType.f16 else port
            for port in node.outputs
        ]
        for name, text in node.attrs.items():
            if name.endswith("_type") and text.strip().lower() == "f16":
                node.attrs[name] = "f32"
