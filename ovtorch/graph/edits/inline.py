"""Putting small graphs in the place of single layers."""

from collections.abc import Mapping
from dataclasses import replace

from ovtorch.ir.graph import Graph, Node, Port, Value
from ovtorch.ir.types import ElementType


def inline(graph: Graph, pieces: Mapping[int, Graph]) -> Graph:
    """`graph` with each piece in the place of the layer with that id. Parameters and Results match its ports in order.

    Where the two sides of such a border differ in type, a Convert joins them.
    """
    new = replace(graph, nodes={}, _next_id=0)
    homes = {Value(node.id): Value(_copy(new, node, {}).id) for node in graph.parameters}
    for node in graph.in_order():
        if node.id in pieces:
            outputs = _add_piece(new, pieces[node.id], [homes[value] for value in node.inputs])
            for value, port, output in zip(node.values, node.outputs, outputs, strict=False):
                homes[value] = cast(new, output, port.element_type)
        elif node.type not in ("Parameter", "Result"):
            homes.update(zip(node.values, _copy(new, node, homes).values, strict=True))
    for node in graph.results:
        _copy(new, node, homes)
    new.prune()
    return new


def cast(graph: Graph, value: Value, element_type: ElementType) -> Value:
    """`value` in this type. A Convert is added if that takes one."""
    if (port := graph.port(value)).element_type in (element_type, ElementType.dynamic):
        return value
    name, attrs = f"{graph.producer(value).name}/Convert", {"destination_type": element_type.name}
    return Value(graph.add(("Convert", "v0"), name, [value], attrs, [Port(element_type, port.shape)]).id)


def _add_piece(graph: Graph, piece: Graph, inputs: list[Value]) -> list[Value]:
    given = zip(piece.parameters, inputs, strict=False)
    homes = {Value(node.id): cast(graph, value, node.outputs[0].element_type) for node, value in given}
    for node in piece.in_order():
        if node.type not in ("Parameter", "Result"):
            homes.update(zip(node.values, _copy(graph, node, homes).values, strict=True))
    return [homes[node.inputs[0]] for node in piece.results]


def _copy(graph: Graph, node: Node, homes: Mapping[Value, Value]) -> Node:
    copy = node.copy()
    copy.id, copy.inputs = graph.add(node.key, node.name).id, [homes[value] for value in node.inputs]
    graph.nodes[copy.id] = copy
    return copy
