"""Other sizes for a graph's inputs, or behind a new head.

The graph runs at the old sizes and, beside that, at the new ones. That gives every port its shape, and shows what a
Reshape with a constant target did, so that it can do the same to other sizes.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

import networkx as nx
import torch

from ovtorch.graph.edits.batch.axes import guesses
from ovtorch.graph.edits.probe import Probe, ProbeError, Runs, common_shape, input_bounds, sample, seeded, size_within
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.ir.types import Bounds, format_shape, parse_bounds
from ovtorch.ops.registry import Registry

# For an axis of any size: two sizes to try, and the factor for the second if the axis had a size before.
_TRIALS = ((32, 64, 2.0), (8, 12, 0.5), (224, 256, 2.0))
Size = int | tuple[Value, list[int]]
"""An entry of a Reshape's target: a number, or the product of some entries of a shape."""


def propagate_sizes(
    graph: Graph,
    registry: Registry,
    old_inputs: Mapping[int, Sequence[Bounds]] | None = None,
    old_channels: Mapping[Value, tuple[int, int]] | None = None,
) -> Graph:
    """A graph whose ports and Reshape targets follow from its inputs and weights.

    Args:
        graph: has the new inputs and weights.
        registry: its ops.
        old_inputs: the former shapes, by Parameter id.
        old_channels: for a tensor whose weights changed, the axis of its channels and their former number.

    Raises:
        ProbeError: a layer cannot take the new sizes.
    """
    registry.require(graph)
    errors = []
    is_static = all(axis.size is not None for node in graph.parameters for axis in input_bounds(node))
    batch_axes = {} if is_static else guesses(graph)[0].axes
    with seeded():
        for trial in _TRIALS[:1] if is_static else _TRIALS:
            arguments = [
                _argument(node, (old_inputs or {}).get(node.id), batch_axes.get(node.id), trial)
                for node in graph.parameters
            ]
            resizer = _Resizer(graph.copy(), registry, arguments)
            try:
                resizer.run(old_channels or {})
                return resizer.graph
            except ProbeError as error:
                errors.append(error)
    raise errors[0]


def _argument(node: Node, old: Sequence[Bounds] | None, batch_axis: int | None, trial: tuple[int, int, float]) -> Runs:
    """An input at its old sizes, and at two samples of the new ones."""
    new, (small, large, factor) = input_bounds(node), trial
    old = old if old is not None and len(old) == len(new) else new
    columns = []
    for axis, (was, now) in enumerate(zip(old, new, strict=True)):
        wishes = (2, 3) if axis == batch_axis else (small, large)
        if was.size and axis != batch_axis:
            wishes = was.size, math.ceil(was.size * factor)
        first, second = (size_within(now, wish) for wish in wishes)
        if first == second and now.size is None:
            first, second = (first - 1, first) if first > max(now.low, 1) else (first, first + 1)
        columns.append((size_within(was, first), first, second))
    shapes = [tuple(column[run] for column in columns) for run in range(3)]
    samples = {shape: sample(node, shape) for shape in dict.fromkeys(shapes)}
    return [samples[shape] for shape in shapes]


class _Resizer(Probe):
    """Run 0 has the old sizes."""

    def __init__(self, graph: Graph, registry: Registry, arguments: Sequence[Runs]) -> None:
        super().__init__(graph, registry, arguments, 3)
        self.flattened: dict[tuple[int, ...], list[Size]] = {}  # axes that a Reshape merged, by their old sizes
        self.state: dict[str, list[torch.Size]] = {}
        flow, features = graph.digraph(), self.view.activations
        ops = (node for node in graph if node.id in features and node.key in registry.classes)
        sources = [node.id for node in ops if registry.classes[node.key].data_dependent]
        self.uncertain = set(sources).union(*(nx.descendants(flow, source) for source in sources))

    def run(self, old_channels: Mapping[Value, tuple[int, int]]) -> None:
        for node in self.layers():
            if node.type == "Result":
                continue
            outputs = self._reshape(node) if node.type == "Reshape" else self._compute(node)
            self.keep(node, [runs[1:] for runs in outputs], keep_unknown=node.id in self.uncertain)
            if change := old_channels.get(Value(node.id)):
                outputs[0][0] = outputs[0][0].index_select(change[0], torch.zeros(change[1], dtype=torch.int64))
            self.values.update(zip(node.values, outputs, strict=False))
            self._check(node, outputs)
        self.graph.prune()

    def _compute(self, node: Node) -> list[Runs]:
        if not node.bodies:
            return self.compute(node)
        old = self.compute(node, [0])
        for tag, body in node.bodies.items():
            arguments = [runs for _, runs in self.body_arguments(node, tag)]
            if any(x.shape != runs[0].shape for runs in arguments for x in runs):
                with suppress(ProbeError):  # a branch that isn't taken; any other fails again below
                    self._resize_body(body.graph, arguments)
        return [a + b for a, b in zip(old, self.compute(node, [1, 2]), strict=True)]

    def _resize_body(self, graph: Graph, arguments: list[Runs]) -> None:
        inner = _Resizer(graph, self.registry, arguments)
        inner.uncertain = set(graph.nodes)  # sizes may change from one iteration to the next
        for node, runs in zip(graph.parameters, arguments, strict=True):
            if parse_bounds(node.attrs["shape"]) is not None:
                inner.keep(node, [runs[1:]])
                inner.values[Value(node.id)], node.attrs["shape"] = runs, format_shape(node.outputs[0].shape)
        inner.run({})

    def _check(self, node: Node, outputs: list[Runs]) -> None:
        """Misfits that raise no error in one call."""
        if node.type in ("ReadValue", "Assign"):
            shapes = [x.shape for x in outputs[0]]
            other = self.state.setdefault(node.attrs["variable_id"], shapes)
            if other[0] == shapes[0] and other != shapes and None not in node.outputs[0].shape:
                raise ProbeError(f"{node.label} holds a state of the fixed shape {list(shapes[0])}.")
        if node.type == "DetectionOutput":
            boxes, scores, priors = (self.values[value] for value in node.inputs[:3])
            if len({x.shape[1] / p.shape[2] for x, p in zip(boxes, priors, strict=True)}) > 1:
                raise ProbeError(f"{node.label} has prior boxes for another number of locations.")
            if "num_classes" in node.attrs:
                factor = scores[1].shape[1] * priors[0].shape[2] / (scores[0].shape[1] * priors[1].shape[2])
                node.attrs["num_classes"] = str(round(int(node.attrs["num_classes"]) * factor))

    def _reshape(self, node: Node) -> list[Runs]:
        data, (old,) = self.values[node.inputs[0]], self.compute(node, [0])[0]
        if all(x.shape == data[0].shape for x in data) or not old.numel():
            return self.compute(node)
        groups = _groups([x.shape for x in data], old.shape)
        shape = self.emit(("ShapeOf", "v3"), node.inputs[0], output_type="i64")
        for sources, _ in groups:
            for end in range(2, len(sources) + 1):
                self.flattened[tuple(data[0].shape[a] for a in sources[:end])] = [(shape, [a]) for a in sources[:end]]
        with suppress(ProbeError):
            outputs = self.compute(node)
            # A target such as [-1, 512] takes a larger image too, but as more rows.
            had_batch = old.ndim > 1 and old.shape[0] == len(data[0]) and self.values[node.inputs[1]][0][0] == -1
            if not had_batch or all(len(y) == len(x) for x, y in zip(data, outputs[0], strict=True)):
                return outputs
        sizes: list[Size] = list(old.shape)
        for sources, targets in groups:
            if len({math.prod(x.shape[axis] for axis in sources) for x in data}) > 1:
                for axis, size in self._regroup(node, shape, sources, targets, old.shape).items():
                    sizes[axis] = size
        node.inputs[1] = self._target(sizes)
        return [[old, *self.compute(node, [1, 2])[0]]]

    def _regroup(
        self, node: Node, shape: Value, sources: list[int], targets: list[int], old: torch.Size
    ) -> dict[int, Size]:
        """The new sizes of output axes that hold the elements of these input axes."""
        wide = [axis for axis in targets if old[axis] > 1] or (targets[:1] if sources == [0] else targets[-1:])
        if len(wide) == 1:
            return {wide[0]: (shape, sources)}
        data, written = self.values[node.inputs[0]], self.values[node.inputs[1]][0].tolist()
        if earlier := self.flattened.get(tuple(old[axis] for axis in wide)):
            return dict(zip(wide, earlier, strict=True))
        if flexible := [axis for axis in wide if written[axis] == -1]:
            return {flexible[0]: -1}
        last = common_shape(data)[sources[-1]]
        if wide and last and last % math.prod(old[axis] for axis in wide[1:]) == 0:  # [h, w, anchors * 4] to [n, 4]
            return {wide[0]: -1}
        raise ProbeError(
            f"{node.label} turns {list(data[0].shape)} into {list(old)}, "
            f"which does not tell what {list(data[-1].shape)} should become."
        )

    def _target(self, sizes: list[Size]) -> Value:
        def samples(size: Size) -> set[int]:
            return {size} if isinstance(size, int) else {int(x[size[1]].prod()) for x in self.values[size[0]][1:]}

        free = sum(size == -1 or len(samples(size)) > 1 for size in sizes)
        elements: list[int | Value] = []
        for size in sizes:
            if isinstance(size, int) or len(samples(size)) == 1 or free == 1:
                elements.append(samples(size).pop() if len(samples(size)) == 1 else -1)
            else:
                factors = self.emit(("Gather", "v1"), size[0], self.constant(size[1]), self.constant(0))
                elements.append(self.emit(("ReduceProd", "v1"), factors, self.constant([0]), keep_dims="true"))
        return self.vector(elements)


def _groups(inputs: list[torch.Size], output: torch.Size) -> list[tuple[list[int], list[int]]]:
    """The shortest runs of input axes and output axes that hold the same elements at the old sizes."""
    shapes = (inputs[0], output)
    borders = sorted(set.intersection(*({math.prod(s[:axis]) for axis in range(len(s) + 1)} for s in shapes)))
    groups: defaultdict[tuple[int, int], tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, shape in reversed(list(enumerate(shapes))):
        for axis in range(len(shape)):
            start, end = math.prod(shape[:axis]), math.prod(shape[: axis + 1])
            span = max(b for b in borders if b <= start), min(b for b in borders if b >= end)
            if side == 0 and span not in groups:  # an axis of size 1 that the output lacks joins a neighbour
                span = next((s for s in groups if s[0] == start), next(reversed(groups), span))
            groups[span][side].append(axis)
    return list(groups.values())
