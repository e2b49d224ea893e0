"""The names, layouts and metadata of a converted model: those of its source, wherever they still apply."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import torch
from torch import Tensor, nn

from ovtorch.converting.calling import Caller
from ovtorch.data.clients.model_api import image_entries
from ovtorch.graph.edits.head import heads_before
from ovtorch.graph.edits.metadata import with_metadata
from ovtorch.graph.interface import TensorSpec
from ovtorch.graph.model_info import (
    OWN_SECTION,
    labels_in,
    read_metadata,
    section_of,
    with_assumptions_of,
    with_classes,
    with_entries,
    with_record,
)
from ovtorch.graph.sidecars import HEADS, IMAGE_FORMAT, IMAGE_PROCESSOR, ULTRALYTICS, recorded
from ovtorch.ir.graph import Element, Graph, Node, Value
from ovtorch.nn.audit import wrappers_of
from ovtorch.nn.dry_run import dry_run
from ovtorch.nn.inputs import in_file_order
from ovtorch.nn.introspection import blueprint_of
from ovtorch.nn.module import IRModule
from ovtorch.nn.outputs import flatten
from ovtorch.program.identifiers import identifier


@dataclass(frozen=True)
class Output:
    name: str
    original: int | None = None  # the output of the source whose names it takes
    is_same: bool = False  # it means what that one does


@dataclass(frozen=True)
class Interface:
    outputs: list[Output]
    feeds_source: bool  # the source gets the inputs as they come, so its image format holds


def observe(caller: Caller, source: IRModule | None) -> Interface:
    """Run the model once, to see how its inputs and outputs relate to those of its source."""
    *_, model = wrappers_of(caller.model)
    is_wrapper = source is not None and source is not model and source in model.modules()
    calls: list[tuple[list[Any], list[Tensor]]] = []

    def note(module: Any, args: Any, kwargs: Any, outputs: Any) -> None:
        calls.append((in_file_order(module.inputs, args, kwargs), [x.clone() for _, x, _ in flatten(outputs)]))

    with ExitStack() as hooks, dry_run(caller.model):
        if source and is_wrapper:
            hooks.enter_context(source.register_forward_hook(note, with_kwargs=True))
        returned = caller.call(*caller.steps[0])
    is_named_tuple = hasattr(returned, "_asdict")
    tensors = [(key.lstrip("_0123456789") if is_named_tuple else key, x) for key, x, _ in flatten(_keyed(returned))]
    fed, inner = calls[0] if calls else (None, [])
    feeds_source = all(
        each.original is None or (each.is_declared and (fed is None or _are_equal(value, fed[each.original])))
        for each, value in zip(caller.inputs, caller.steps[0], strict=True)
    )
    own = set(model.parameters()) - set(source.parameters()) if source and is_wrapper else set()
    has_new_head = any(parameter.ndim > 1 for parameter in own)
    return Interface(_pair_outputs(tensors, source.outputs if source else (), inner, has_new_head), feeds_source)


def _keyed(returned: Any) -> Any:
    return returned._asdict() if hasattr(returned, "_asdict") else returned


def _are_equal(one: Tensor, other: Any) -> bool:
    other = torch.as_tensor(other)
    return one.shape == other.shape and torch.equal(one.double().nan_to_num(), other.double().nan_to_num())


def _pair_outputs(
    tensors: Sequence[tuple[str, Tensor]], specs: Sequence[TensorSpec], inner: Sequence[Tensor], has_new_head: bool
) -> list[Output]:
    """`inner` is what the source gave inside a wrapper."""

    def fits(ours: int, theirs: int) -> bool:
        shape, sizes = specs[theirs].shape, tensors[ours][1].shape
        return shape is None or (
            len(shape) == len(sizes) and all(a in (None, b) for a, b in zip(shape, sizes, strict=True))
        )

    def is_named(ours: int, theirs: int) -> bool:
        names = {specs[theirs].name, *specs[theirs].names}
        return tensors[ours][0] in {*names, *map(identifier, names)}

    def is_handed_on(ours: int, theirs: int) -> bool:
        return len(inner) == len(specs) and _are_equal(tensors[ours][1], inner[theirs])

    def is_in_its_place(ours: int, theirs: int) -> bool:
        return ours == theirs and len(tensors) == len(specs) and tensors[ours][1].ndim == len(specs[theirs].shape or ())

    pairs: dict[int, int] = {}
    for test in (is_named, is_handed_on, lambda a, b: a == b and fits(a, b), fits, is_in_its_place):
        for ours, (key, _) in enumerate(tensors):
            free = (theirs for theirs in range(len(specs)) if theirs not in pairs.values())
            if ours not in pairs and (not key or test in (is_named, is_handed_on)):
                pairs |= next(({ours: theirs} for theirs in free if test(ours, theirs)), {})
    outputs, taken = [], {name for theirs in pairs.values() for name in (specs[theirs].name, *specs[theirs].names)}
    for ours, (key, _) in enumerate(tensors):
        if (theirs := pairs.get(ours)) is None:
            outputs.append(Output(_unique(key or (f"output_{ours}" if len(tensors) > 1 else "output"), taken)))
        else:
            name = key if key and not is_named(ours, theirs) else specs[theirs].name
            outputs.append(
                Output(name, theirs, is_handed_on(ours, theirs) or (fits(ours, theirs) and not has_new_head))
            )
    return outputs


def _unique(name: str, taken: set[str]) -> str:
    """`name`, with a number if need be. It is added to `taken`."""
    name = next(each for each in (f"{name}_{n}" if n else name for n in count()) if each not in taken)
    taken.add(name)
    return name


def with_names(graph: Graph, caller: Caller, interface: Interface, source: IRModule | None) -> Graph:
    """`graph` with the names and layouts of its inputs and outputs. No name stands for two layers or tensors."""
    graph, old = graph.copy(), blueprint_of(source).graph if source else Graph(type(caller.model).__name__)
    graph.name, names, taken = old.name, dict[Node, tuple[str, ...]](), set[str]()
    for node, each in zip(graph.parameters, caller.inputs, strict=True):
        node.name, names[node] = each.name, (each.name,)
        if source and each.original is not None:
            before = old.parameters[each.original]
            node.name, names[node] = before.name, source.inputs[each.original].names
            if each.is_declared:
                node.layer_attrs, node.attrs["shape"] = dict(before.layer_attrs), before.attrs["shape"]
                node.outputs = [replace(node.outputs[0], extras=_layout(*before.outputs[0].extras, *before.extras))]
        taken.update(names[node])
    for node, output in zip(graph.results, interface.outputs, strict=True):
        if source and output.original is not None:
            spec, before = source.outputs[output.original], old.results[output.original]
            node.name, names[node] = before.name, spec.names if output.name == spec.name else (output.name,)
            extras = (*old.port(before.inputs[0]).extras, *before.extras, *before.input_extras.get(0, ()))
            node.input_extras = {0: _layout(*extras)} if output.is_same else {}
        else:
            names[node] = (_unique(output.name, taken),)
            node.name = f"{names[node][0]}/sink_port_0"
        node.output_names = names[node] or None
        taken.update(names[node])
    layer_names: set[str] = set()
    for node in (*names, *(node for node in graph if node not in names)):
        node.name = _unique(node.name, layer_names)
        for index, port in enumerate(node.outputs):
            own = names.get(node, [name for name in port.names if name not in taken and not name[:1].isdigit()])
            node.outputs[index] = replace(port, names=tuple(own))
            taken.update(own)
    for result in graph.results:
        producer, (_, index) = graph.producer(result.inputs[0]), result.inputs[0]
        port = producer.outputs[index]
        own = port.names if producer.type == "Parameter" else (*_output_names(graph, result.inputs[0]),)
        producer.outputs[index] = replace(port, names=own, extras=result.input_extras.get(0) or port.extras)
    return graph


def _output_names(graph: Graph, value: Value) -> Iterator[str]:
    return (name for result in graph.results if result.inputs[0] == value for name in result.output_names or ())


def _layout(*extras: Element) -> tuple[Element, ...]:
    """The part of a port's rt_info that gives its layout."""
    found = [each for info in extras for each in info.children if each.attrs.get("name") == "layout"]
    return (Element("rt_info", children=(found[0],)),) if found else ()


def with_description(graph: Graph, model: nn.Module, interface: Interface, source: IRModule | None) -> Graph:
    """`graph` with the source's metadata, but for what describes inputs or outputs that it no longer has.

    What the user or `finetune` has changed in `model.metadata` describes the edited model, and stays.
    """
    *_, model = wrappers_of(model)
    if source:
        old = blueprint_of(source).graph
        graph = with_metadata(replace(graph, extras=old.extras), source.metadata)
        graph = _without_stale_outputs(graph, interface.outputs, source)
        graph = with_assumptions_of(old, graph) if interface.feeds_source else _without_image_format(graph)
    if model is not source and isinstance(own := getattr(model, "metadata", None), Mapping):
        metadata = read_metadata(graph)
        sections = {key: {**section_of(metadata, key), **new} for key, new in own.items() if isinstance(new, Mapping)}
        graph = with_metadata(graph, {**metadata, **own, **sections})
    return graph


def _without_stale_outputs(graph: Graph, outputs: Sequence[Output], source: IRModule) -> Graph:
    old, metadata = blueprint_of(source).graph, read_metadata(graph)
    # Behind ArgMax or DetectionOutput, another number of classes shows only in the last weights.
    same = {
        output.original: output.name
        for output, result in zip(outputs, graph.results, strict=True)
        if output.original is not None and output.is_same
        if _head_widths(graph, result) == _head_widths(old, old.results[output.original])
    }
    records = recorded(metadata, HEADS)
    kept = {name: records[before] for index, name in same.items() if (before := source.outputs[index].name) in records}
    kept |= {name: new for name, new in records.items() if new != recorded(read_metadata(old), HEADS).get(name)}
    graph = graph if kept == records else with_record(graph, {HEADS: json.dumps(kept) if kept else None})
    labels = labels_in(metadata)
    # Beside other heads, the labels belong to one of their number. A segmenter's leave out the background.
    owners = [i for i, result in enumerate(old.results) if {len(labels), len(labels) + 1} & _head_widths(old, result)]
    if labels == labels_in(read_metadata(old)) and not same.keys() >= set(owners or range(len(old.results))):
        graph = with_classes(graph, None)
    if not any(output.original is not None for output in outputs):
        graph = with_entries(with_entries(graph, "model_info", {"model_type": None}), OWN_SECTION, {ULTRALYTICS: None})
    return graph


def _head_widths(graph: Graph, result: Node) -> set[int | None]:
    layers = heads_before(graph, result.inputs)
    return {shape[-1 if layer.type == "MatMul" else 1] for layer in layers if (shape := layer.outputs[0].shape)}


def _without_image_format(graph: Graph) -> Graph:
    graph = with_entries(
        graph, "model_info", dict.fromkeys(image_entries(section_of(read_metadata(graph), "model_info")))
    )
    return with_entries(graph, OWN_SECTION, dict.fromkeys((IMAGE_FORMAT, IMAGE_PROCESSOR, ULTRALYTICS, "imagenet")))
