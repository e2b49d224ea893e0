"""`shapes=`: other declared shapes for a graph's inputs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import Any

from ovtorch.graph.detectors.yolo import find_yolo
from ovtorch.graph.edits.batch.axes import guesses
from ovtorch.graph.edits.batch.free import free_batch_axis
from ovtorch.graph.edits.detector_head import resize_yolo
from ovtorch.graph.edits.probe import ProbeError, can_probe, declare_input
from ovtorch.graph.edits.resize import propagate_sizes
from ovtorch.graph.interface import input_specs
from ovtorch.graph.query import GraphView
from ovtorch.ir.errors import IRError, suggest
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.ir.types import Bounds, parse_bounds
from ovtorch.ops.base import Kind
from ovtorch.ops.registry import Registry

_TAKE_ANY_SIZE = ("Result", "Convolution", "GroupConvolution", "StringTensorUnpack", "StringTensorPack")


def set_input_shapes(graph: Graph, registry: Registry, shapes: Mapping[str, Any]) -> Graph:
    """A graph whose named inputs have these shapes."""
    graph = graph.pruned()
    wanted = {(node := _input(graph, name)).id: _bounds(node, name, shape) for name, shape in shapes.items()}
    if wanted and (yolo := find_yolo(GraphView(graph, registry))):
        new = tuple(axis.size for axis in wanted[graph.parameters[0].id])
        return resize_yolo(graph, registry, yolo, new, lambda backbone: set_input_shapes(backbone, registry, shapes))
    with suppress(IRError):  # rows that can't be kept apart are resized like any other axis
        graph = _with_batch_size(graph, registry, wanted)
    old = {node.id: axes for node in graph.parameters if (axes := parse_bounds(node.attrs["shape"])) is not None}
    for node_id, bounds in wanted.items():
        declare_input(graph.nodes[node_id], bounds)
    try:
        return propagate_sizes(graph, registry, old) if can_probe(graph, registry) else _unprobed(graph, registry, old)
    except ProbeError as error:
        raise IRError(
            f"the model cannot take shapes={dict(shapes)!r}: {error} "
            "Choose other sizes, or cut the graph before that layer with outputs=."
        ) from None


def _unprobed(graph: Graph, registry: Registry, old: Mapping[int, Sequence[Bounds]]) -> Graph:
    """For a graph that cannot run on made-up inputs. A fixed size changes only if no constant can depend on it."""
    view = GraphView(graph, registry)
    changed = [node for node in graph.parameters if parse_bounds(node.attrs["shape"]) != old.get(node.id)]
    resized = [
        Value(node.id)
        for node in changed
        if any(
            was.size not in (None, now) for was, now in zip(old.get(node.id, ()), node.outputs[0].shape, strict=False)
        )
    ]
    for node in map(graph.nodes.__getitem__, sorted(view.downstream(resized))):
        op_class = view.op_class(node)
        if op_class.kind is Kind.BROADCAST:
            is_safe = all(view.number(value) is not None for value in node.inputs if value.node in view.constant)
        else:
            is_safe = op_class.kind is Kind.ELEMENTWISE or node.type in _TAKE_ANY_SIZE
        if not is_safe:
            registry.require(graph)
            raise ProbeError(
                f"{node.label} may depend on the old size, which cannot be tested in a model that has text or an "
                "input of unknown rank."
            )
    for node in map(graph.nodes.__getitem__, view.downstream(Value(node.id) for node in changed)):
        node.outputs = [replace(port, shape=(None,) * len(port.shape)) for port in node.outputs]
    return graph


def _input(graph: Graph, name: str) -> Node:
    inputs = {node.name: node for node in graph.parameters}
    for node, spec in zip(graph.parameters, input_specs(graph), strict=True):
        inputs |= dict.fromkeys((spec.name, *spec.names), node)
    if name not in inputs:
        raise IRError(f"shapes= names {name!r}, which is no input. {suggest(str(name), inputs)}")
    return inputs[name]


def _bounds(node: Node, name: str, shape: Any) -> list[Bounds]:
    shape = shape.tolist() if hasattr(shape, "tolist") else shape
    if not isinstance(shape, Sequence) or not all(map(_is_size, shape)):
        raise IRError(f"the shape of {name!r} must be a list of sizes from 1 up, with -1 for any size, not {shape!r}.")
    if (old := parse_bounds(node.attrs["shape"])) is not None and len(old) != len(shape):
        raise IRError(f"{name!r} has the axes [{', '.join(map(str, old))}]. Give a size for each, not {list(shape)}.")
    return [Bounds() if size in (None, -1) else Bounds(int(size), int(size)) for size in shape]


def _is_size(size: Any) -> bool:
    return size is None or (isinstance(size, Integral) and not isinstance(size, bool) and (size == -1 or int(size) > 0))


def _with_batch_size(graph: Graph, registry: Registry, wanted: dict[int, list[Bounds]]) -> Graph:
    """Free the batch size if another is wanted. Inputs that `wanted` leaves out are added with the same."""
    guess = guesses(graph)[0]
    changed = [
        wanted[node_id][axis]
        for node_id, axis in guess.axes.items()
        if node_id in wanted and axis is not None
        if graph.nodes[node_id].outputs[0].shape[axis] not in (None, wanted[node_id][axis].size)
    ]
    if not changed:
        return graph
    freed = free_batch_axis(graph, registry)
    for old, new in zip(graph.parameters, freed.parameters, strict=True):
        pairs = zip(parse_bounds(old.attrs["shape"]) or (), parse_bounds(new.attrs["shape"]) or (), strict=True)
        wanted.setdefault(old.id, [was if was == now else changed[0] for was, now in pairs])
    return freed
