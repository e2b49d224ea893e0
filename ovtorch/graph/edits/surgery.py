"""Small changes that several edits share. Each works in place, on the copy that its edit has made."""

from dataclasses import replace

from torch import Tensor

from ovtorch.ir.constant import Constant, TensorConstant
from ovtorch.ir.graph import Graph, Node, Port, Value
from ovtorch.ir.opsets import OpKey, spell
from ovtorch.ir.types import ElementType, Shape, format_shape


def store(node: Node, values: Tensor) -> None:
    """Give a Const other values. It keeps its element type."""
    node.constant = TensorConstant.of(values, node.outputs[0].element_type)
    node.outputs = [replace(node.outputs[0], shape=tuple(values.shape))]


def put_constant(graph: Graph, node_id: int, name: str, constant: Constant) -> Value:
    """A Const with this id. If a layer has the id, the Const takes its place, its readers and its tensor names."""
    key, names = ("Constant", "v0"), graph.port(Value(node_id)).names if node_id in graph.nodes else ()
    port = Port(constant.element_type, constant.shape, names)
    graph.nodes[node_id] = Node(node_id, name, *key, spell(*key), outputs=[port], constant=constant)
    return Value(node_id)


def add_floats(graph: Graph, name: str, values: Tensor, element_type: ElementType) -> Value:
    return graph.add_constant(name, TensorConstant.of(values, element_type))


def add_parameter(graph: Graph, element_type: ElementType, shape: Shape) -> Value:
    attrs = {"shape": format_shape(shape), "element_type": element_type.name}
    return Value(graph.add(("Parameter", "v0"), "", attrs=attrs, outputs=[Port(element_type, shape)]).id)


def append(graph: Graph, node: Node, key: OpKey, name: str, *operands: Value, **attrs: str) -> Node:
    """Put a layer that keeps type and shape behind `node`. It takes over its readers and its tensor names."""
    port = node.outputs[0]
    added = graph.add(key, name, [Value(node.id), *operands], attrs, [port])
    node.outputs[0] = Port(port.element_type, port.shape)
    graph.redirect({Value(node.id): Value(added.id)}, keep=[added])
    return added


def append_bias(graph: Graph, layer: Node, bias: Tensor) -> Node:
    """Give a layer the Add that it lacks. As in converted files, that takes the layer's name."""
    name, layer.name = layer.name, f"{layer.name}/WithoutBiases"
    constant = add_floats(graph, f"{name}/Bias", bias, layer.outputs[0].element_type)
    return append(graph, layer, ("Add", "v1"), name, constant, auto_broadcast="numpy")


def bypass(graph: Graph, node: Node, source: Value) -> None:
    """Take a layer out. Its readers read `source`, which also gets its tensor names."""
    old, new = node.outputs[0], graph.port(source)
    names = tuple(dict.fromkeys((*new.names, *old.names)))
    graph.producer(source).outputs[source.port] = replace(new, names=names, extras=old.extras or new.extras)
    if graph.version == 10 and any(result.inputs[0].node == node.id for result in graph.results):
        graph.producer(source).name = node.name  # which names the output
    graph.redirect({Value(node.id): source})
    del graph.nodes[node.id]
