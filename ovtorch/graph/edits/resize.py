"""Other sizes for a graph's inputs, or behind a new head.

The graph runs at the old sizes and, beside that, at the new ones. That gives every port its shape, and shows which
constants meet a resized axis. The rules in `sizes/` rewrite those whose meaning is sure, and refuse the others.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch

from ovtorch.graph.edits.batch.axes import guesses
from ovtorch.graph.edits.probe import ProbeError, Runs, input_bounds, sample, seeded, size_within
from ovtorch.graph.edits.sizes.factors import CLASSES, RUNS, Axis, Factor, Layout, Source, read_from
from ovtorch.graph.edits.sizes.layouts import output_layout
from ovtorch.graph.edits.sizes.rules import RULES
from ovtorch.graph.edits.sizes.tracker import MisfitError, Readings, Tracker, UnsureError
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.ir.types import Bounds, format_shape, parse_bounds
from ovtorch.ops.base import Kind
from ovtorch.ops.registry import Registry

_MOST_DOUBTS = 16  # each takes a run of the graph to settle


class _Samples(NamedTuple):
    """The two sizes at which an open axis is probed."""

    small: int
    large: int
    factor: float  # an axis that had a size takes that one, and this multiple of it


_SAMPLES = (_Samples(32, 64, 2.0), _Samples(8, 12, 0.5), _Samples(224, 256, 2.0))  # until the model accepts some
Argument = tuple[Runs, Layout]
Channels = Mapping[Value, tuple[int, int]]


def propagate_sizes(
    graph: Graph,
    registry: Registry,
    old_inputs: Mapping[int, Sequence[Bounds]] | None = None,
    old_channels: Channels | None = None,
) -> Graph:
    """A graph whose ports, and whose constant shapes and bounds, follow from its inputs and weights.

    Args:
        graph: has the new inputs and weights.
        registry: its ops.
        old_inputs: the former shapes, by Parameter id.
        old_channels: for a tensor whose weights changed, the axis of its channels and their former number.

    Raises:
        ProbeError: a layer cannot take the new sizes, or the graph does not tell how it should.
    """
    registry.require(graph)
    errors = []
    is_static = all(axis.size is not None for node in graph.parameters for axis in input_bounds(node))
    batch_axes = {} if is_static else guesses(graph)[0].axes
    with seeded():
        for samples in _SAMPLES[:1] if is_static else _SAMPLES:
            arguments = [
                _argument(node, (old_inputs or {}).get(node.id), batch_axes.get(node.id), samples)
                for node in graph.parameters
            ]
            try:
                return _only_reading(partial(_resized, graph, registry, arguments, old_channels or {}))
            except UnsureError:
                raise
            except ProbeError as error:
                errors.append(error)
    raise errors[0]


def _resized(
    graph: Graph, registry: Registry, arguments: list[Argument], old_channels: Channels, readings: Readings
) -> Graph:
    resizer = _Resizer(graph.copy(), registry, arguments, readings)
    resizer.run(old_channels)
    return resizer.graph


def _only_reading(resize: Callable[[Readings], Graph]) -> Graph:
    """The resized graph. Where constants can be read in two ways, later layers must leave no choice."""
    taken = Readings()
    try:
        graph = resize(taken)
    except MisfitError as error:
        if not taken.doubts:
            raise
        try:
            graph = resize(taken := Readings(second=None))
        except ProbeError:
            raise error from None
    doubts = frozenset(taken.doubts)
    for flipped in dict.fromkeys([*(frozenset([key]) for key in taken.doubts), doubts] if doubts else []):
        others = Readings(doubts - flipped if taken.second is None else flipped)
        if len(doubts) > _MOST_DOUBTS or not _is_ruled_out(resize, others):
            raise next(error for key, error in taken.doubts.items() if key in flipped)
    return graph


def _is_ruled_out(resize: Callable[[Readings], Graph], readings: Readings) -> bool:
    try:
        resize(readings)
    except ProbeError as error:
        return isinstance(error, MisfitError) and error.between_operands
    return False


def _argument(node: Node, old: Sequence[Bounds] | None, batch_axis: int | None, samples: _Samples) -> Argument:
    """An input at its old sizes, and at two samples of the new ones."""
    new, layout = input_bounds(node), []
    old = old if old is not None and len(old) == len(new) else new
    for axis, (was, now) in enumerate(zip(old, new, strict=True)):
        wishes = (2, 3) if axis == batch_axis else (samples.small, samples.large)
        if was.size and axis != batch_axis:
            wishes = was.size, math.ceil(was.size * samples.factor)
        first, second = (size_within(now, wish) for wish in wishes)
        if first == second and now.size is None:
            first, second = (first - 1, first) if first > max(now.low, 1) else (first, first + 1)
        sizes = (size_within(was, first), first, second)
        # No constant can have been made for the size of an axis that the file leaves open.
        origins = frozenset([(node.id, axis)] if was.size not in (None, now.size) else [])
        is_open = now.size is None or (not origins and sizes[0] != first)
        layout.append(Axis((Factor(sizes, origins, is_open, Source(Value(node.id), axis)),)))
    shapes = [tuple(axis.sizes[run] for axis in layout) for run in range(RUNS)]
    tensors = {shape: sample(node, shape) for shape in dict.fromkeys(shapes)}
    return [tensors[shape] for shape in shapes], tuple(layout)


def _with_old_channels(runs: Runs, layout: Layout, axis: int, count: int) -> Layout:
    """Let run 0 go on with the former number of channels."""
    runs[0] = runs[0].index_select(axis, torch.zeros(count, dtype=torch.int64))
    axes, sizes = list(layout), tuple(x.shape[axis] for x in runs)
    if count != sizes[1]:
        axes[axis] = Axis((Factor(sizes, frozenset([CLASSES])),))
    return tuple(axes)


class _Resizer(Tracker):
    def __init__(self, graph: Graph, registry: Registry, arguments: Sequence[Argument], readings: Readings) -> None:
        super().__init__(graph, registry, [runs for runs, _ in arguments], readings)
        for node, (_, layout) in zip(graph.parameters, arguments, strict=True):
            self.record(Value(node.id), layout)
        self.state: dict[str, list[torch.Size]] = {}
        activations = self.view.activations
        _ = self.view.constant, self.view.readers  # of the graph as it is now, before any layer changes
        self.unpredictable: set[int] = set()
        for node in self.view.order:
            is_source = node.id in activations and self.view.op_class(node).data_dependent
            if is_source or any(value.node in self.unpredictable for value in node.inputs):
                self.unpredictable.add(node.id)

    def run(self, old_channels: Channels) -> None:
        for node in self.layers():
            if node.type == "Result":
                self._check_result(node)
                continue
            outputs, layouts = self._adapt(node)
            self.keep(node, [runs[1:] for runs in outputs], keep_unknown=node.id in self.unpredictable)
            for value, runs, layout in zip(node.values, outputs, layouts, strict=False):
                if value in old_channels:
                    layout = _with_old_channels(runs, layout, *old_channels[value])
                self.values[value] = runs
                self.record(value, layout)
                port = self.graph.port(value)
                sizes = (None if a.is_open and a.is_resized else n for a, n in zip(layout, port.shape, strict=False))
                node.outputs[value.port] = replace(port, shape=tuple(sizes) or port.shape)
            if node.type in ("ReadValue", "Assign"):
                self._check_state(node, outputs[0])
        self.graph.prune()

    def _adapt(self, node: Node) -> tuple[list[Runs], list[Layout]]:
        """Rewrite a layer for the new sizes. Returns its outputs, which in run 0 are those of the layer as it was."""
        original, hints = node.copy(), None
        if not self.resized and not node.bodies:
            outputs = self.compute(node)
        else:
            old = self.compute(node, [0])
            if self.view.is_standard(node) and node.type in RULES:
                hints = RULES[node.type](self, node)
            for tag in node.bodies:
                self._resize_body(node, tag)
            is_same = (node.inputs, node.attrs) == (original.inputs, original.attrs) and not node.bodies
            if is_same and all(x is self.values[value][0] for value in node.inputs for x in self.values[value]):
                outputs = [runs * RUNS for runs in old]
            else:
                outputs = [a + b for a, b in zip(old, self._compute_new(node), strict=False)]
        described = original if original.type == node.type else node
        ports = enumerate(outputs[: len(node.outputs)])
        return outputs, [output_layout(self, described, port, runs, hints) for port, runs in ports]

    def _compute_new(self, node: Node) -> list[Runs]:
        try:
            return self.compute(node, range(1, RUNS))
        except ProbeError as error:
            # A table proves nothing, since it may itself have been worked out from the old size.
            joins = self.view.op_class(node).kind is Kind.BROADCAST or node.type == "Concat"
            pairs = node.type == "MatMul" or (joins and all(v.node in self.view.activations for v in node.inputs))
            has_elements = all(x.numel() for value in node.inputs for x in self.values[value])
            raise MisfitError(str(error), between_operands=pairs and has_elements) from None

    def _resize_body(self, node: Node, tag: str) -> None:
        graph, arguments = node.bodies[tag].graph.copy(), []
        for parameter, (link, runs) in zip(graph.parameters, self.body_arguments(node, tag), strict=True):
            axes = [Axis()] * runs[0].ndim if link.outer is None else list(self.layout(node.inputs[link.outer]))
            if link.axis is not None:
                if axes[link.axis].is_resized and {link.start, link.end} != {0, -1}:
                    raise UnsureError(node, f"steps from {link.start} to {link.end} along a resized axis")
                axes[link.axis] = Axis((Factor.fixed(runs[0].shape[link.axis]),))
            # The body can't read a size from a tensor outside it.
            axes = [Axis(tuple(replace(factor, source=None, parts=()) for factor in axis.factors)) for axis in axes]
            arguments.append((runs, tuple(read_from(axis, Value(parameter.id), i) for i, axis in enumerate(axes))))
        if all(axis.is_fixed for _, layout in arguments for axis in layout):
            return
        inner = _Resizer(graph, self.registry, arguments, self.readings)
        inner.unpredictable = set(graph.nodes)  # sizes may change from one iteration to the next
        for parameter, (runs, _) in zip(graph.parameters, arguments, strict=True):
            if parse_bounds(parameter.attrs["shape"]) is not None:
                inner.keep(parameter, [runs[1:]])
                inner.values[Value(parameter.id)] = runs
                parameter.attrs["shape"] = format_shape(parameter.outputs[0].shape)
        try:
            inner.run({})
        except (MisfitError, UnsureError):
            raise
        except ProbeError:  # a branch that these inputs don't fit at the old sizes either
            return
        node.bodies[tag] = replace(node.bodies[tag], graph=graph)

    def _check_state(self, node: Node, runs: Runs) -> None:
        shapes = [x.shape for x in runs]
        other = self.state.setdefault(node.attrs["variable_id"], shapes)
        if other[0] == shapes[0] and other != shapes and None not in node.outputs[0].shape:
            raise ProbeError(f"{node.label} holds a state of the fixed shape {list(shapes[0])}.")

    def _check_result(self, node: Node) -> None:
        """Some detectors return their anchors beside their predictions."""
        runs = self.values[node.inputs[0]]
        is_table = node.inputs[0].node in self.view.constant and runs[0] is runs[-1]
        if is_table and any(size > 4 and size in self.resized for size in runs[0].shape):
            raise UnsureError(node, "gives a constant table that was made for the old size")
