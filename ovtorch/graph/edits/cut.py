"""`inputs=` and `outputs=`: a part of a graph as a graph of its own."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from ovtorch.graph.model_info import with_assumptions_of
from ovtorch.graph.query import Names, find
from ovtorch.ir.constant import TensorConstant
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.ir.types import format_shape, parse_bounds


def cut(
    graph: Graph, inputs: Sequence[str] | None, outputs: Sequence[str] | None, aliases: Names | None = None
) -> Graph:
    """What leads from these tensors to those. Inputs of the file that are still needed follow the new ones.

    `aliases` are further names for tensors. Those in the file come first.
    """
    whole, graph = graph, graph.copy()
    starts, ends = (_tensors(graph, names or (), aliases) for names in (inputs, outputs))
    results = graph.results if outputs is None else [_result(graph, value, name) for value, name in ends.items()]
    parameters = {_parameter(graph, value, name): name for value, name in starts.items()}
    if inputs is not None:
        _freeze_shapes(graph, results, set(parameters))
    live = _needed(graph, results)
    if unused := [name for node, name in parameters.items() if node.id not in live]:
        raise IRError(f"no output depends on {unused[0]!r} once the graph is cut. Leave it out of inputs=.")
    inner = [node for node in graph if node.id in live and node not in parameters and node.type != "Result"]
    graph.nodes = {node.id: node for node in (*parameters, *inner, *results)}
    return with_assumptions_of(whole, graph) if whole.results else graph


def _tensors(graph: Graph, names: Sequence[str], aliases: Names | None) -> dict[Value, str]:
    tensors: dict[Value, str] = {}
    for name in names:
        for index, value in enumerate(found := find(graph, name, aliases)):
            if value in tensors:
                raise IRError(f"{tensors[value]!r} and {name!r} are the same tensor. Name it once.")
            tensors[value] = name if len(found) == 1 else f"{name}.{index}"
    return tensors


def _add_name(graph: Graph, value: Value, name: str) -> None:
    port = graph.port(value)
    graph.producer(value).outputs[value.port] = replace(port, names=tuple(dict.fromkeys((*port.names, name))))


def _result(graph: Graph, value: Value, name: str) -> Node:
    """The output answers to the name that the user chose, in the runtime too."""
    existing = [node for node in graph.results if node.inputs[0] == value]
    for node in existing:
        if name in (graph.port(value).names if node.output_names is None else node.output_names):
            return node
    result = existing[0] if existing else graph.add(("Result", "v0"), f"{name}/sink_port_0", [value], outputs=[])
    if graph.version == 10:
        if graph.producer(value).type == "Parameter":
            raise IRError(f"{name!r} is an input, which a v10 file cannot have as an output too. Leave it out.")
        _add_name(graph, value, name)
    else:
        result.output_names = (name,)
    return result


def _parameter(graph: Graph, value: Value, name: str) -> Node:
    source, port = graph.producer(value), graph.port(value)
    if source.type == "Parameter":
        return source
    # A port without sizes is a scalar, unless ranks are unknown in this graph.
    ranked = port.shape or all(parse_bounds(node.attrs["shape"]) is not None for node in graph.parameters)
    attrs = {"shape": format_shape(port.shape if ranked else None), "element_type": port.element_type.name}
    parameter = graph.add(("Parameter", "v0"), name, attrs=attrs, outputs=[replace(port, names=(name,))])
    source.outputs[value.port] = replace(port, names=tuple(other for other in port.names if other != name))
    graph.redirect({value: Value(parameter.id)})
    return parameter


def _freeze_shapes(graph: Graph, results: list[Node], parameters: set[Node]) -> None:
    """A tensor above the cut that is read only for its fixed shape, as by PriorBox, keeps no input alive."""
    readers = {node: node.inputs for node in graph if node.type == "ShapeOf"}
    blind = replace(graph, nodes=graph.nodes | {node.id: replace(node, inputs=[]) for node in readers})
    live = _needed(blind, results) | {node.id for node in parameters}
    for node, (source,) in readers.items():
        shape, element_type = graph.port(source).shape, node.outputs[0].element_type
        is_lost = any(graph.nodes[i].type == "Parameter" for i in graph.upstream([source.node]) - live)
        if node.id in live and is_lost and shape and None not in shape:
            sizes = graph.add_constant(f"{node.name}/Sizes", TensorConstant.of(torch.tensor(shape), element_type))
            graph.redirect({Value(node.id): sizes})


def _needed(graph: Graph, results: list[Node]) -> set[int]:
    """The layers behind these outputs, and those that update the state which they read."""
    live = graph.upstream(node.id for node in results)
    while True:
        read = {n.attrs.get("variable_id") for n in graph if n.id in live and n.type == "ReadValue"}
        writers = {n.id for n in graph if n.type == "Assign" and n.attrs.get("variable_id") in read}
        if writers <= live:
            return live
        live |= graph.upstream(writers)
