"""`any_batch`: undo a batch size that is baked into a graph.

The graph runs at its own batch size and, beside that, on a batch of another size that is made of the same rows. Each
layer must give the same rows in both. One that doesn't is rewritten until it does, or else named in an error.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

import torch

from ovtorch.graph.edits.batch.axes import BATCH_PORTS, Guess, guesses
from ovtorch.graph.edits.batch.repairs import Repairs, as_op
from ovtorch.graph.edits.batch.rows import Batches, Rows, agree
from ovtorch.graph.edits.probe import ProbeError, Runs, declare_input, input_bounds, sample, seeded, size_within
from ovtorch.graph.query import CONVOLUTIONS
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.ir.types import Bounds
from ovtorch.ops.base import Kind
from ovtorch.ops.registry import Registry, is_builtin

_PROBE_SIZES = (16, 64, 224)  # for other dynamic axes, until the model accepts one
Argument = tuple[Runs, Rows | None]


class _Obstacle(IRError):
    """A layer that no rewriting makes fit for another batch size."""

    def __init__(self, node: Node, reason: str) -> None:
        super().__init__(
            f"the batch size cannot be freed, because {node.label} {reason}. "
            "Cut the graph before that layer with outputs=, or run the model at its own batch size."
        )


def free_batch_axis(graph: Graph, registry: Registry) -> Graph:
    """A graph that gives, for a batch of any size, the rows that `graph` gives."""
    graph = graph.pruned()
    registry.require(graph)
    errors: list[IRError] = []
    with seeded():
        for guess, transposes in product(guesses(graph), (True, False)):
            if transposes and guess.size > 1:
                continue
            has_free_axes = any(
                bounds.size is None and axis != guess.axes[node.id]
                for node in graph.parameters
                for axis, bounds in enumerate(input_bounds(node))
            )
            for size in _PROBE_SIZES if has_free_axes else _PROBE_SIZES[:1]:
                try:
                    return _free(graph, registry, guess, Batches(guess.size, transposes), size)
                except _Obstacle as error:
                    errors.append(error)
                    break
                except ProbeError as error:
                    errors.append(IRError(f"the batch size cannot be freed: {error} Set the sizes with shapes=."))
    raise next((error for error in errors if isinstance(error, _Obstacle)), errors[0]) from None


def _free(original: Graph, registry: Registry, guess: Guess, batches: Batches, open_size: int) -> Graph:
    state: dict[str, Rows] = {}
    while True:  # which variables hold rows shows only at their Assign, after they were read
        graph, arguments = original.copy(), []
        for node in graph.parameters:
            arguments.append(_argument(graph, node, batches, guess.axes[node.id], open_size))
        known = len(state)
        _Batcher(graph, registry, batches, arguments, state).run()
        if len(state) == known:
            return graph


def _argument(graph: Graph, node: Node, batches: Batches, axis: int | None, open_size: int) -> Argument:
    """Made-up values for an input in each run. Its batch axis is declared free."""
    bounds = list(input_bounds(node))
    shape = [batches.size if index == axis else size_within(b, open_size) for index, b in enumerate(bounds)]
    if axis is None:
        return [sample(node, shape)] * (len(batches.references) + 1), None
    declare_input(node, [*bounds[:axis], Bounds(), *bounds[axis + 1 :]])
    references = [sample(node, shape) for _ in batches.references]
    readers = graph.consumers()[Value(node.id)]
    if any(r.type == "Gather" and graph.producer(r.inputs[0]).type == "ReadValue" for r, _ in readers):
        sizes = [*(batches.size for _ in references), len(batches.picks)]  # beam indices reorder the state's rows
        return [torch.arange(size, dtype=references[0].dtype) for size in sizes], None
    return batches.complete(references, Rows(axis)), Rows(axis)


def _are_indices(outputs: list[Runs]) -> bool:
    return all(runs[0].dtype in (torch.int32, torch.int64) for runs in outputs)


def _become(node: Node, form: Node) -> None:
    """Turn a layer of the graph into its rewritten form."""
    vars(node).update(vars(form))


class _Batcher(Repairs):
    def __init__(
        self, graph: Graph, registry: Registry, batches: Batches, arguments: Sequence[Argument], state: dict[str, Rows]
    ) -> None:
        super().__init__(graph, registry, batches, arguments)
        self.state = state
        self.from_data = set(self.rows)  # the others follow from constants and sizes
        self.listed: set[Value] = set()  # detections, whose rows name their image
        self.results: dict[int, Rows | None] = {}

    def run(self, *, is_body: bool = False) -> None:
        for node in self.layers():
            if node.type == "Result":
                self._check_result(node, is_body)
            elif node.type == "ReadValue":
                self._read_state(node)
            elif all(map(self.is_shared, node.inputs)):
                self.keep(node, self.compute(node))
            elif node.type == "Assign":
                self._assign_state(node)
            else:
                self._carry_rows(node)
        self.graph.prune()

    def _carry_rows(self, node: Node) -> None:
        """Find a form of the layer that keeps the rows of a batch apart, and note where they lie in its outputs."""
        lists = next((self.graph.producer(value) for value in node.inputs if value in self.listed), None)
        if lists and node.type != "Convert":
            raise _Obstacle(lists, f"lists the detections of all images together, which {node.label} would mix")
        if rows := self._obvious_rows(node):
            outputs = self.compute(node, self.batches.references)
            return self._accept(node, node, [self.batches.complete(outputs[0], rows)], [rows])
        if node.type != "ShapeOf":
            self._prepare(node)
        references = self.compute(node, self.batches.references)
        if lists or (self.view.op_class(node).selects_boxes and node.type in BATCH_PORTS):
            return self._list_detections(node, references)
        for tag in node.bodies:
            with suppress(ProbeError):  # a branch that these inputs don't take
                self._free_body(node, tag)
        # A Reshape to [1, -1] keeps all rows, but later layers need them on an axis of their own.
        source, fallback = self.rows.get(node.inputs[0]), None
        seeks_axis = node.type == "Reshape" and source and (source.is_plain or node.inputs[0] in self.from_data)
        for candidate, outputs, found in self._attempts(node, references):
            used = [rows for value, rows in zip(node.values, found, strict=False) if self.readers[value]]
            if all(used) and (not seeks_axis or (found[0] and found[0].is_plain)):
                return self._accept(node, candidate, outputs, found)
            if all(used) or self._may_lack_rows(candidate, outputs):
                fallback = fallback or (candidate, outputs, found)
                if _are_indices(outputs) and not self.rows.keys() & node.inputs:  # sizes have no rows to find
                    break
        if not fallback:
            raise _Obstacle(node, "mixes the rows of a batch, or keeps only some of them")
        return self._accept(node, *fallback)

    def _obvious_rows(self, node: Node) -> Rows | None:
        """The rows behind the layers that make up most of a network, and that need no probe."""
        op_class, first = self.registry.classes[node.key], self.rows.get(node.inputs[0])
        if not (first and is_builtin(op_class) and len(node.outputs) == 1):
            return None
        shape, others = self.shape(node.inputs[0]), node.inputs[1:]
        if node.type in CONVOLUTIONS:
            return first if first.axis == 0 and all(map(self.is_shared, others)) else None
        if op_class.kind not in (Kind.ELEMENTWISE, Kind.BROADCAST) or node.attrs.get("auto_broadcast") == "none":
            return None
        for value in others:
            padded = (*[1] * (len(shape) - len(self.shape(value))), *self.shape(value))
            alike = self.rows.get(value) == first and len(self.shape(value)) == len(shape)
            if not (alike or (self.is_shared(value) and len(padded) == len(shape) and padded[first.axis] == 1)):
                return None
        return first

    def _prepare(self, node: Node) -> None:
        """Changes that the runtime needs, or other batch sizes do, although the probe might pass without them."""
        for value in self.from_data.intersection(node.inputs, self.rows):
            self.values[value] = self.batches.shaken(self.values[value], self.rows[value])
        ports = {0: 0, 1: 0} if int(node.attrs.get("batch_dims", 0)) else BATCH_PORTS.get(node.type, {})
        for port, axis in ports.items():
            node.inputs[port : port + 1] = [self.with_rows_on(value, axis) for value in node.inputs[port : port + 1]]
        if node.attrs.get("auto_broadcast", "").lower() == "none":
            node.attrs["auto_broadcast"] = "numpy"
        if node.type == "Squeeze" and not (node.inputs[1:] and self.shape(node.inputs[1]).numel()):
            ones = [axis for axis, size in enumerate(self.shape(node.inputs[0])) if size == 1]
            node.inputs[1:] = [self.constant(ones)]
        rows, sizes = self.rows.get(node.inputs[0]), node.outputs[0].shape
        if rows and node.type in ("Squeeze", "Unsqueeze") and sizes.count(None) < 2 and self._hides_batch(node, rows):
            target = self.constant([-1 if size is None else size for size in sizes])
            _become(node, as_op(node, ("Reshape", "v1"), node.inputs[0], target, special_zero="false"))
        if node.type in ("Slice", "StridedSlice"):
            _become(node, self.open_ended(node))

    def _attempts(self, node: Node, references: list[Runs]) -> Iterator[tuple[Node, list[Runs], list[Rows | None]]]:
        """Each form of a layer that computes on the batch of another size, with its outputs and the rows in those."""
        for candidate in self.alternatives(node):
            with suppress(ProbeError):
                outputs = [[*a, *b] for a, b in zip(references, self.compute(candidate, [-1]), strict=False)]
                yield candidate, outputs, [self.batches.locate(runs) for runs in outputs]

    def _hides_batch(self, node: Node, rows: Rows) -> bool:
        """Whether a Squeeze drops a batch axis of size 1, or an Unsqueeze may bring it back."""
        if node.type == "Unsqueeze":
            return self.batches.size == rows.outer == 1 and rows.inner > 1 and node.inputs[0] in self.from_data
        shape = self.shape(node.inputs[0])
        return shape[rows.axis] == 1 and rows.axis in (self.values[node.inputs[1]][0] % len(shape)).flatten().tolist()

    def _may_lack_rows(self, node: Node, outputs: list[Runs]) -> bool:
        """True for sizes, and for indices with an offset for each row. They are tested where they are used."""
        if node.type == "ShapeOf" or self.from_data.isdisjoint(node.inputs):
            return True
        counts_rows = any(value not in self.rows and not self.is_shared(value) for value in node.inputs)
        return counts_rows and _are_indices(outputs)

    def _accept(self, node: Node, form: Node, outputs: list[Runs], found: Sequence[Rows | None]) -> None:
        if node.type != "ShapeOf" and self.from_data.intersection(node.inputs):
            self.from_data.update(node.values)
        _become(node, form)
        for value, runs, rows in zip(node.values, outputs, found, strict=False):
            if rows:
                self.rows[value] = rows
            elif value not in self.from_data and all(agree(x, runs[0]) for x in runs[1:]):
                runs[:] = runs[:1] * len(runs)
        self.keep(node, outputs)

    def _list_detections(self, node: Node, references: list[Runs]) -> None:
        if node.type != "Convert" and any(self.rows.get(value) != Rows(0) for value in node.inputs[:2]):
            raise _Obstacle(node, "does not get one row of boxes and scores for each image")
        if node.type == "DetectionOutput" and self.is_shared(node.inputs[2]) and self.shape(node.inputs[2])[0] > 1:
            node.inputs[2] = self.first_row(node.inputs[2], 0)
        self.keep(node, [[*a, *b] for a, b in zip(references, self.compute(node, [-1]), strict=False)])
        self.listed.update(node.values)

    def _check_result(self, node: Node, is_body: bool) -> None:
        value = node.inputs[0]
        rows = self.results[node.id] = self.rows.get(value)
        if not is_body and value in self.from_data and not (rows and rows.outer == 1):
            raise _Obstacle(self.graph.producer(value), "gives an output in which the rows of a batch are mixed")

    def _read_state(self, node: Node) -> None:
        outputs = self.compute(node)
        if rows := self.state.get(node.attrs["variable_id"]):
            initial = (
                node.inputs[0] if node.inputs else self.constant(outputs[0][0], node.outputs[0].element_type.dtype)
            )
            node.inputs = [self.with_rows_on(initial, rows.axis)]
            outputs = self.compute(node)
        value = Value(node.id)
        if rows := rows or self.batches.locate(outputs[0]):
            self.rows[value] = rows
            self.from_data.add(value)
        self.keep(node, outputs)
        if node.attrs["variable_id"] in self.state:
            self._shield_from_concat(value)

    def _shield_from_concat(self, state: Value) -> None:
        """The runtime's CPU plugin cannot compile a Concat that directly reads a state with a computed start."""
        for reader, port in self.readers[state]:
            if reader.type == "Concat":
                copy = reader.inputs[port] = self.emit(("Maximum", "v1"), state, state)
                self.rows[copy] = self.rows[state]
                self.from_data.add(copy)

    def _assign_state(self, node: Node) -> None:
        name = node.attrs["variable_id"]
        reads = [n for n in self.graph if n.type == "ReadValue" and n.attrs["variable_id"] == name]
        if read := self.state.get(name) or next(filter(None, (self.rows.get(Value(n.id)) for n in reads)), None):
            node.inputs[0] = self.with_rows_on(node.inputs[0], read.axis)
        rows = self.rows.get(node.inputs[0])
        if not rows or (read and read.axis != rows.axis):
            raise _Obstacle(node, "stores a state that has no row for each input")
        if not read:
            self.state[name] = rows
        self.keep(node, self.compute(node))

    def _free_body(self, node: Node, tag: str) -> None:
        """A value that the body carries from one iteration to the next may gain rows, and must then start with them."""
        body = node.bodies[tag]
        outer: Mapping[int, int] = {link.inner: link.outer for link in body.inputs if link.outer is not None}
        for _ in range(len(body.back_edges) + 1):
            arguments = [
                (runs, None if link.outer is None else self.rows.get(node.inputs[link.outer]))
                for link, runs in self.body_arguments(node, tag)
            ]
            inner = _Batcher(body.graph.copy(), self.registry, self.batches, arguments, self.state)
            inner.declare_body_inputs()
            inner.run(is_body=True)
            before = list(node.inputs)
            for result, parameter in body.back_edges:
                if rows := inner.results[result]:
                    node.inputs[outer[parameter]] = self.with_rows_on(node.inputs[outer[parameter]], rows.axis)
            if node.inputs == before:
                node.bodies[tag] = replace(body, graph=inner.graph)
                return
        raise _Obstacle(node, "carries a value whose batch axis moves from one iteration to the next")
