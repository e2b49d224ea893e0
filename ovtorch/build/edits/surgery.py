"""Small operations that several graph edits share."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from torch import Tensor

from ovtorch.ir.constant import TensorConstant
from ovtorch.ir.errors import IRError, suggest
from ovtorch.ir.graph import Graph, Node, Port, Value
from ovtorch.ir.opsets import OpKey
from ovtorch.ir.types import ElementType

Readers = Mapping[Value, list[tuple[Node, int]]]


def names_in(graph: Graph) -> dict[str, list[Value]]:
    """The tensors that each name stands for. A layer's name means its outputs, and loses to a tensor's own name."""
    names: dict[str, list[Value]] = {}
    for node in graph:
        if len(node.outputs) > 1:
            names |= {f"{node.name}{mark}{value.port}": [value] for value in node.values for mark in ".:"}
    for node in sorted(graph, key=lambda node: (node.type != "Result", -node.id)):
        names[node.name] = node.inputs[:1] if node.type == "Result" else node.values
    # Files from Caffe repeat a tensor's name. It then means an input or output, or else the last such tensor.
    ends = [*(node.inputs[0] for node in graph.results), *(Value(node.id) for node in graph.parameters)]
    for value in (*(value for node in graph for value in node.values), *ends):
        names |= {name: [value] for name in graph.port(value).names}
    names |= {node.name: node.values for node in graph.parameters}
    return names | {name: node.inputs[:1] for node in graph.results for name in node.output_names or ()}


def find(graph: Graph, name: str) -> list[Value]:
    """The tensors that a user means by `name`."""
    names = names_in(graph)
    if names.get(name):
        return names[name]
    if any(node.name == name for node in graph.walk()):
        raise IRError(f"{name!r} is inside the body of a loop or branch. Name the layer that holds the body.")
    raise IRError(f"there is no layer or tensor {name!r}. {suggest(name, names)}")


def downstream(graph: Graph, values: Iterable[Value]) -> set[int]:
    """The layers whose values depend on the elements of these tensors, and not just on their shapes."""
    readers, pending = graph.consumers(), list(values)
    found: set[int] = set()
    while pending:
        for node, _ in readers[pending.pop()]:
            if node.id not in found and node.type != "ShapeOf":
                found.add(node.id)
                pending += node.values
    return found


def varying(graph: Graph) -> set[int]:
    """The layers whose values depend on the elements of an input or of the state."""
    sources = [node for node in graph if node.type in ("Parameter", "ReadValue")]
    return downstream(graph, (Value(node.id) for node in sources)) | {node.id for node in sources}


def own_constant(graph: Graph, value: Value, readers: Readers, through: tuple[str, ...] = ()) -> Node | None:
    """The float Const that `value` is, apart from Converts and layers of these types, if nothing else reads it."""
    while len(readers[value]) == 1:
        node = graph.producer(value)
        if node.constant:
            stored = node.constant.element_type
            return node if stored.is_float and stored.bits > 8 else None
        if node.type not in ("Convert", *through):
            break
        value = node.inputs[0]
    return None


def store(node: Node, values: Tensor) -> None:
    """Give a Const other values. It keeps its element type."""
    node.constant = TensorConstant.of(values, node.outputs[0].element_type)
    node.outputs = [replace(node.outputs[0], shape=tuple(values.shape))]


def add_floats(graph: Graph, name: str, values: Tensor, element_type: ElementType) -> Value:
    return graph.add_constant(name, TensorConstant.of(values, element_type))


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
