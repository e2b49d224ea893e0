"""`replace_head`: a new last layer, for another number of outputs."""

from collections.abc import Sequence

from torch import nn

from ovtorch.graph.edits.head import heads_before, renew_head
from ovtorch.graph.model_info import OWN_SECTION, labels_in, read_metadata, with_assumptions_of, with_classes
from ovtorch.graph.query import GraphView, find
from ovtorch.graph.roles import weighted_layers
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Node, Value
from ovtorch.nn.introspection import blueprint_of
from ovtorch.nn.module import IRModule
from ovtorch.nn.rebuild import parameter_of, rebuild
from ovtorch.nn.snapshot import snapshot, unwrap
from ovtorch.tasks.head import with_head_records


def replace_head(
    model: nn.Module, num_outputs: int, *, layer: str | None = None, labels: Sequence[str] | None = None
) -> IRModule:
    """A copy of `model` whose last Linear or convolutional layer is new and has `num_outputs` outputs.

    What follows the head, such as Reshape, Softmax or Sigmoid, stays. The head is initialised as PyTorch's layers are.
    In the place of a quantized head it trains as floats, and `save` gives it 8-bit weights.

    Args:
        model: a model from `load`.
        num_outputs: the number of classes, targets or output channels.
        layer: which head, if there are several: the name of an output, a layer or a tensor, or a module path.
        labels: the names of the classes, for the metadata. What describes the old classes is removed.

    Raises:
        IRError: there is no head or there are several, or a layer behind it needs the old number of outputs.
    """
    old = unwrap(model)
    if isinstance(num_outputs, bool) or not hasattr(num_outputs, "__index__") or num_outputs < 1:
        raise IRError(f"num_outputs must be a whole number from 1 up, not {num_outputs!r}.")
    if labels is not None and (isinstance(labels, str) or len(labels) != num_outputs):
        raise IRError(f"labels= must be a list with one name for each of the {num_outputs} outputs, not {labels!r}.")
    head, before = find_head(old, layer), snapshot(old)
    graph, logits, old_count = renew_head(before, blueprint_of(old).view.registry, head.id, int(num_outputs))
    is_only_head = len(heads_before(graph, [result.inputs[0] for result in graph.results])) == 1
    # Beside other heads, the labels may be theirs. A segmenter's leave out the background.
    if labels is not None or is_only_head or old_count - len(labels_in(read_metadata(graph))) in (0, 1):
        graph = with_classes(graph, labels)
    renewed = [
        spec.name
        for spec, result in zip(old.outputs, graph.results, strict=True)
        if head.id in graph.upstream([result.id])
    ]
    graph = with_head_records(with_assumptions_of(before, graph), dict.fromkeys(renewed))
    new, written = rebuild(old, graph), read_metadata(graph)
    for section in ("model_info", OWN_SECTION):
        if section in written or section in new.metadata:
            new.metadata[section] = written.get(section) or {}
    bias = [value for value in graph.producer(logits).inputs if value.node != head.id]
    for const in graph.upstream(value.node for value in (graph.nodes[head.id].inputs[1], *bias)):
        if (parameter := parameter_of(new, blueprint_of(new).graph.nodes[const])) is not None:
            parameter.requires_grad_()
    return new


def find_head(model: IRModule, layer: str | None = None) -> Node:
    """The last layer with weights before the model's outputs, or before what `layer` names."""
    graph = blueprint_of(model).graph
    ends = [result.inputs[0] for result in graph.results] if layer is None else _named(model, layer)
    heads = heads_before(graph, ends)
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
