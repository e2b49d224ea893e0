"""`replace_head`: a new last layer, for another number of outputs."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from ovtorch.graph.edits.probe import ProbeError, can_probe
from ovtorch.graph.edits.resize import propagate_sizes
from ovtorch.graph.edits.surgery import add_floats, append_bias, bypass, store
from ovtorch.graph.model_info import labels_in, read_metadata, set_labels
from ovtorch.graph.query import CONVOLUTIONS, GraphView, find
from ovtorch.graph.roles import weighted_layers
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.nn.introspection import blueprint_of
from ovtorch.nn.module import IRModule
from ovtorch.nn.rebuild import parameter_of, rebuild
from ovtorch.nn.snapshot import snapshot, unwrap
from ovtorch.ops.registry import Registry

_PER_CHANNEL = ("Add", "Subtract", "Multiply", "Divide", "PRelu", "BatchNormInference")


def replace_head(
    model: nn.Module, num_outputs: int, *, layer: str | None = None, labels: Sequence[str] | None = None
) -> IRModule:
    """A copy of `model` whose last Linear or convolutional layer is new and has `num_outputs` outputs.

    What follows the head, such as Reshape, Softmax or Sigmoid, stays. The head is initialised as PyTorch's layers are.

    Args:
        model: a model from `load`.
        num_outputs: the number of classes, targets or output channels.
        layer: which head, if there are several: the name of an output, a layer or a tensor, or a module path.
        labels: the names of the classes, for the metadata. Without them, the old labels are removed.

    Raises:
        IRError: there is no head or there are several, or a layer behind it needs the old number of outputs.
    """
    old = unwrap(model)
    if isinstance(num_outputs, bool) or not hasattr(num_outputs, "__index__") or num_outputs < 1:
        raise IRError(f"num_outputs must be a whole number from 1 up, not {num_outputs!r}.")
    if labels is not None and (isinstance(labels, str) or len(labels) != num_outputs):
        raise IRError(f"labels= must be a list with one name for each of the {num_outputs} outputs, not {labels!r}.")
    graph = snapshot(old)
    head = graph.nodes[find_head(old, layer).id]
    logits, old_count = _renew(graph, head, int(num_outputs))
    graph = _fit_tail(
        graph, Registry(blueprint_of(old).options.ops), logits, -1 if head.type == "MatMul" else 1, old_count
    )
    relabelled = labels is not None or len(_heads(graph, [r.inputs[0] for r in graph.results])) == 1
    if relabelled or len(labels_in(read_metadata(graph))) == old_count:
        set_labels(graph, labels)
    new = rebuild(old, graph)
    if "model_info" in (written := read_metadata(graph)) or "model_info" in new.metadata:
        new.metadata["model_info"] = written.get("model_info") or {}
    bias = [value for value in graph.producer(logits).inputs if value.node != head.id]
    for const in graph.upstream(value.node for value in (head.inputs[1], *bias)):
        if (parameter := parameter_of(new, blueprint_of(new).graph.nodes[const])) is not None:
            parameter.requires_grad_()
    return new


def find_head(model: IRModule, layer: str | None = None) -> Node:
    """The last layer with weights before the model's outputs, or before what `layer` names."""
    graph = blueprint_of(model).graph
    ends = [result.inputs[0] for result in graph.results] if layer is None else _named(model, layer)
    heads = _heads(graph, ends)
    if not heads:
        raise IRError("found no Linear or convolutional head. Put a module of your own behind this model instead.")
    if len(heads) > 1:
        names = ", ".join(repr(head.name) for head in heads)
        raise IRError(f"there are {len(heads)} heads: {names}. Pass one of them, or its output's name, as layer=.")
    return heads[0]


def _named(model: IRModule, name: str) -> list[Value]:
    if not isinstance(name, str):
        raise IRError(f"layer= takes the name of an output, a layer or a module, not a {type(name).__name__}.")
    graph = blueprint_of(model).graph
    for result, spec in zip(graph.results, model.outputs, strict=True):
        if name in (spec.name, *spec.names):
            return result.inputs
    bindings = blueprint_of(model).bindings.items()
    owned = {node.id for node, binding in bindings if any(key.rpartition(".")[0] == name for key in binding.keys)}
    layers = [
        node for node in weighted_layers(GraphView(graph)) if name and owned & graph.upstream([node.inputs[1].node])
    ]
    return [Value(node.id) for node in layers] or find(graph, name)


def _heads(graph: Graph, ends: list[Value]) -> list[Node]:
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
    transposed = head.attrs.get("transpose_b", "").strip().lower() in ("true", "1")
    axis = int(not transposed if head.type == "MatMul" else head.type.endswith("BackpropData"))
    old_count, shape[axis] = shape[axis], count
    bound = (math.prod(shape) / count) ** -0.5
    weight, bias = (
        torch.empty(size, dtype=torch.float32, device="cpu").uniform_(-bound, bound) for size in (shape, [count])
    )
    bias = bias if head.type == "MatMul" else bias.view(1, count, *[1] * (len(shape) - 2))
    _put(graph, head, 1, weight)
    if adder := _bias_of(graph, head):
        _put(graph, adder, int(adder.inputs[0].node == head.id), bias)
    else:
        adder = append_bias(graph, head, bias)
    _drop_old_calibration(graph, adder, old_count)
    graph.prune()
    return Value(adder.id), old_count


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


def _bias_of(graph: Graph, head: Node) -> Node | None:
    reader = _sole_reader(graph, head)
    return reader if reader and reader.type == "Add" else None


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


def _drop_old_calibration(graph: Graph, node: Node, old_count: int) -> None:
    """Quantizer ranges, and scales for each of the old outputs, mean nothing for the new ones."""
    while (reader := _sole_reader(graph, node)) and reader.type != "Result":
        operands = [graph.port(value).shape for value in reader.inputs if value.node != node.id]
        per_output = old_count > 1 and reader.type in _PER_CHANNEL and any(old_count in shape for shape in operands)
        if per_output or reader.type in ("FakeQuantize", "FakeConvert"):
            bypass(graph, reader, Value(node.id))
        elif reader.type in (*CONVOLUTIONS, "MatMul"):
            break
        else:
            node = reader
