"""`replace_head`: a new last layer, for another number of outputs."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, cast

from torch import nn

from ovtorch.exporting.ir import FolderModel
from ovtorch.graph.detectors.heads import Branch, Detector
from ovtorch.graph.edits.detector_head import Origins, renew_detector
from ovtorch.graph.edits.head import heads_before, renew_head
from ovtorch.graph.model_info import OWN_SECTION, labels_in, read_metadata, with_assumptions_of, with_classes
from ovtorch.graph.query import GraphView, find
from ovtorch.graph.roles import weighted_layers
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.nn.introspection import blueprint_of
from ovtorch.nn.module import IRModule
from ovtorch.nn.rebuild import parameter_of, rebuild
from ovtorch.nn.snapshot import snapshot, unwrap
from ovtorch.ops.registry import Registry
from ovtorch.tasks.classes import plain
from ovtorch.tasks.head import with_head_records


def replace_head(
    model: nn.Module,
    num_outputs: int,
    *,
    layer: str | None = None,
    labels: Sequence[str] | None = None,
    keypoints: int | None = None,
) -> IRModule:
    """A copy of `model` whose last Linear or convolutional layer is new and has `num_outputs` outputs.

    What follows the head, such as Reshape, Softmax or Sigmoid, stays. The head is initialised as PyTorch's layers are.
    In the place of a quantized head it trains as floats, and `save` gives it 8-bit weights.

    A YOLO or an SSD gets `num_outputs` classes on all its levels, not counting a background. Those of `labels` that it
    already knows keep their weights.

    Args:
        model: a model from `load`, or a classifier from `from_pretrained`.
        num_outputs: the number of classes, targets or output channels.
        layer: which head, if there are several: the name of an output, a layer or a tensor, or a module path.
        labels: the names of the classes, for the metadata. What describes the old classes is removed.
        keypoints: their new number, for a pose model.

    Raises:
        IRError: there is no head or there are several, or a layer behind it needs the old number of outputs.
    """
    if isinstance(model, FolderModel):
        return cast(Any, model).with_network(
            replace_head(model.folder_parts()[0], num_outputs, layer=layer, labels=labels), labels
        )
    old = unwrap(model)
    if isinstance(num_outputs, bool) or not hasattr(num_outputs, "__index__") or num_outputs < 1:
        raise IRError(f"num_outputs must be a whole number from 1 up, not {num_outputs!r}.")
    if labels is not None and (isinstance(labels, str) or len(labels) != num_outputs):
        raise IRError(f"labels= must be a list with one name for each of the {num_outputs} outputs, not {labels!r}.")
    if not isinstance(keypoints, Integral | None):
        raise IRError(f"keypoints= takes their number, not {keypoints!r}.")
    view = blueprint_of(old).view
    names_whole = layer is None or any(layer in (spec.name, *spec.names) for spec in old.outputs)
    before, detector = snapshot(old), blueprint_of(old).detector if names_whole else None
    if detector:
        graph, heads = _renewed_detector(before, view.registry, detector, int(num_outputs), labels, keypoints)
    elif keypoints is not None:
        raise IRError("keypoints= is for a YOLO pose model. Leave it out.")
    else:
        graph, heads = _renewed(before, view.registry, find_head(old, layer), int(num_outputs), labels)
    outputs = zip(old.outputs, graph.results, strict=True)
    renewed = [spec.name for spec, result in outputs if heads[0].layer in graph.upstream([result.id])]
    graph = with_head_records(with_assumptions_of(before, graph), dict.fromkeys(renewed))
    new, written = rebuild(old, graph), read_metadata(graph)
    for section in ("model_info", OWN_SECTION):
        if section in written or section in new.metadata:
            new.metadata[section] = written.get(section) or {}
    for head, logits in heads:
        bias = [value for value in graph.producer(logits).inputs if value.node != head]
        for const in graph.upstream(value.node for value in (graph.nodes[head].inputs[1], *bias)):
            if (parameter := parameter_of(new, blueprint_of(new).graph.nodes[const])) is not None:
                parameter.requires_grad_()
    return new


def _renewed(
    graph: Graph, registry: Registry, head: Node, count: int, labels: Sequence[str] | None
) -> tuple[Graph, list[Branch]]:
    graph, logits, old_count = renew_head(graph, registry, head.id, count)
    is_only_head = len(heads_before(graph, [result.inputs[0] for result in graph.results])) == 1
    # Beside other heads, the labels may be theirs. A segmenter's leave out the background.
    if labels is not None or is_only_head or old_count - len(labels_in(read_metadata(graph))) in (0, 1):
        graph = with_classes(graph, labels)
    return graph, [Branch(head.id, logits)]


def _renewed_detector(
    graph: Graph, registry: Registry, old: Detector, count: int, labels: Sequence[str] | None, keypoints: int | None
) -> tuple[Graph, list[Branch]]:
    known = {plain(label): index for index, label in enumerate(old.object_labels(labels_in(read_metadata(graph))))}
    origins: Origins = [known.get(plain(str(label))) for label in labels] if labels else [None] * count
    if count == old.classes and keypoints not in (None, old.keypoints) and not (labels and known):
        origins = list(range(count))  # only the keypoints are new
        labels = labels or old.object_labels(labels_in(read_metadata(graph)))
    graph, heads = renew_detector(graph, registry, old, origins, old.keypoints if keypoints is None else keypoints)
    return with_classes(graph, labels and old.with_classes(count).output_labels(labels)), heads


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
