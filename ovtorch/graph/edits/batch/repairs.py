"""Ways to rewrite a layer that has a batch size baked in. They are guesses: the caller tests each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import combinations, islice, product

import torch

from ovtorch.graph.edits.batch.rows import Batches, Rows
from ovtorch.graph.edits.probe import NO_END, Probe, Runs
from ovtorch.graph.query import CONVOLUTIONS
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.ir.opsets import OpKey, spell
from ovtorch.ir.types import ElementType
from ovtorch.ops.base import signature
from ovtorch.ops.registry import Registry

# By op, the input whose numbers may include the batch size.
_SIZE_PORTS = {"Broadcast": 1, "Interpolate": 1, "Reshape": 1, "Slice": 2, "StridedSlice": 2, "VariadicSplit": 2}
_MOST_COMBINATIONS = 48  # of changed inputs that are tried on one layer


def as_op(node: Node, key: OpKey, *inputs: Value, **attrs: str) -> Node:
    """Another op in a layer's place."""
    return replace(node, type=key[0], version=key[1], spelling=spell(*key), inputs=list(inputs), attrs=attrs)


class Repairs(Probe):
    """A probe whose last run has another batch size. `rows` says where the batch lies in each value that has one."""

    def __init__(
        self, graph: Graph, registry: Registry, batches: Batches, arguments: Sequence[tuple[Runs, Rows | None]]
    ) -> None:
        super().__init__(graph, registry, [runs for runs, _ in arguments], len(batches.references) + 1)
        self.batches, self.readers = batches, graph.consumers()
        inputs = zip(graph.parameters, arguments, strict=True)
        self.rows = {Value(node.id): rows for node, (_, rows) in inputs if rows}
        plain = [(value, rows.axis) for value, rows in self.rows.items() if rows.is_plain]
        self._batch_size = self.sizes(plain[0][0], [plain[0][1]]) if plain else None

    def is_shared(self, value: Value) -> bool:
        """Whether a value is the same for every batch."""
        return self.values[value][0] is self.values[value][-1]

    def shape(self, value: Value) -> torch.Size:
        """At the file's batch size."""
        return self.values[value][0].shape

    def alternatives(self, node: Node) -> Iterator[Node]:
        """The layer as it is, and then with other inputs, the likeliest first."""
        yield node
        if self._batch_size is None:
            return
        if node.type == "Reshape" and node.inputs[0] in self.rows:
            yield from map(partial(self._reshaped_at, node), range(self.values[node.inputs[1]][0].numel()))
            if self.batches.transposes and self.is_shared(node.inputs[1]):
                yield from self._reshaped_across(node)
            return
        if node.type == "Gather":
            yield from self._gathers_with_offsets(node)
        if node.type == "Concat" and (lead := next((v for v in node.inputs if v in self.rows), None)):
            yield replace(node, inputs=[self.with_rows_on(value, self.rows[lead].axis) for value in node.inputs])
        options = [[cache(option) for option in self._options(node, port)] for port in range(len(node.inputs))]
        changes = (
            dict(zip(ports, chosen, strict=True))
            for count in (1, 2, 3)
            for ports in combinations([port for port, found in enumerate(options) if found], count)
            for chosen in product(*(options[port] for port in ports))
        )
        for change in islice(changes, _MOST_COMBINATIONS):
            yield replace(node, inputs=[change[i]() if i in change else v for i, v in enumerate(node.inputs)])

    def with_rows_on(self, value: Value, axis: int) -> Value:
        """`value` with a row for each of the batch on this axis, or as it is if that can't be done."""
        shape, rows = self.shape(value), self.rows.get(value)
        if axis >= len(shape) or self._batch_size is None:
            return value
        if rows and rows.axis != axis and shape[axis] == shape[rows.axis] == 1:
            return self._swapped(value, axis)
        return self._repeated(value, axis) if self.is_shared(value) and shape[axis] % self.batches.size == 0 else value

    def open_ended(self, node: Node) -> Node:
        """A slice that takes the whole batch only because that is small now takes it at any size."""
        rows, stored = self.rows.get(node.inputs[0]), self.graph.producer(node.inputs[2]).constant
        moves_axes = any("1" in node.attrs.get(mask, "") for mask in ("new_axis_mask", "ellipsis_mask"))
        if not rows or not stored or moves_axes:
            return node
        ends, shape = stored.values().flatten().tolist(), self.shape(node.inputs[0])
        axes = self.values[node.inputs[4]][0].tolist() if node.inputs[4:] else range(len(ends))
        ends = [
            NO_END if axis % len(shape) == rows.axis and shape[axis] <= end < NO_END else end
            for axis, end in zip(axes, ends, strict=True)
        ]
        if ends == stored.values().flatten().tolist():
            return node
        return replace(
            node, inputs=[*node.inputs[:2], self.constant(ends, stored.element_type.dtype), *node.inputs[3:]]
        )

    def first_row(self, value: Value, axis: int) -> Value:
        """The share of `value` that belongs to the first row of the file's batch."""
        if self.batches.size == 1:
            return value
        bounds = (self.constant([n]) for n in (0, self.shape(value)[axis] // self.batches.size, 1, axis))
        return self.emit(("Slice", "v8"), value, *bounds)

    def _options(self, node: Node, port: int) -> list[Callable[[], Value]]:
        """Ways to make a replacement for one input of a layer. Each adds its layers only when it is called."""
        value, size = node.inputs[port], self.batches.size
        shape, sample = self.shape(value), self.values[value][0]
        if _SIZE_PORTS.get(node.type) == port and not sample.is_floating_point():
            sizes = sample.flatten().tolist()
            return [partial(self._scaled, value, i) for i, n in enumerate(sizes) if 0 < n < 2**30 and n % size == 0]
        if signature(self.registry.classes[node.key]).host(port):
            return []
        if rows := self.rows.get(value):
            free = [axis for axis, n in enumerate(shape) if axis != rows.axis and n == shape[rows.axis] == 1]
            return [partial(self._swapped, value, axis) for axis in free]
        if not self.is_shared(value):
            return []
        wanted = {self.shape(other)[self.rows[other].axis] for other in node.inputs if other in self.rows} | {size}
        if node.type == "Gather" and port == 0 and node.inputs[1] not in self.rows:  # indices with offsets by row
            wanted |= {n for n in shape if n % size == 0}
        counts = size > 1 and sample.dtype in (torch.int32, torch.int64)
        ways = [self._continued, self._repeated] if counts else [self._repeated]
        return [partial(way, value, axis) for axis, n in enumerate(shape) if n in wanted for way in ways]

    def _batch_at(self, index: int, length: int, others: Sequence[int] | None = None) -> Value:
        """A vector of `others`, or of ones, with the batch size at `index`."""
        assert self._batch_size is not None
        return self.vector([self._batch_size if i == index else others[i] if others else 1 for i in range(length)])

    def _repeated(self, value: Value, axis: int) -> Value:
        """A constant that was tiled for the file's batch size, such as a class token or an initial state."""
        row, counts = self.first_row(value, axis), self._batch_at(axis, len(self.shape(value)))
        if self.shape(row)[axis] == 1:
            tiled = self.emit(("Broadcast", "v3"), row, counts, mode="bidirectional")
        else:
            tiled = self.emit(("Tile", "v0"), row, counts)
        self.rows[tiled] = Rows(axis, 1, self.shape(value)[axis] // self.batches.size)
        return tiled

    def _continued(self, value: Value, axis: int) -> Value:
        """Indices that count the rows."""
        indices = self.values[value][0]
        step = self.constant(indices.narrow(axis, 1, 1) - indices.narrow(axis, 0, 1))
        return self._plus(self.first_row(value, axis), self._offsets(step, axis, indices.ndim))

    def _swapped(self, value: Value, axis: int) -> Value:
        """With a batch of 1, the file doesn't tell which of its axes of size 1 is the batch."""
        order, old = list(range(len(self.shape(value)))), self.rows[value].axis
        order[axis], order[old] = old, axis
        swapped = self.emit(("Transpose", "v1"), value, self.constant(order))
        port = self.graph.port(swapped)
        shape = tuple(1 if index == old else size for index, size in enumerate(port.shape))
        self.graph.producer(swapped).outputs, self.rows[swapped] = [replace(port, shape=shape)], Rows(axis)
        return swapped

    def _scaled(self, sizes: Value, index: int) -> Value:
        """A vector of sizes, one of which now grows with the batch."""
        elements, size = self.values[sizes][0].flatten().tolist(), self.batches.size
        if self.graph.producer(sizes).constant and elements[index] == size:
            return self._cast_like(self._batch_at(index, len(elements), elements), sizes)
        factors = self._cast_like(self._batch_at(index, len(elements)), sizes)
        scaled = self.emit(("Multiply", "v1"), sizes, factors)
        divisors = [size if i == index else 1 for i in range(len(elements))]
        if size == 1:
            return scaled
        return self.emit(("Divide", "v1"), scaled, self._cast_like(self.constant(divisors), sizes), m_pythondiv="true")

    def _reshaped_at(self, node: Node, axis: int) -> Node:
        """A Reshape whose output has the batch on this axis, with a constant target where that can express it."""
        data, target = node.inputs
        sizes = self.values[target][0].flatten().tolist()
        if self.graph.producer(target).constant and sizes[axis] > 0:
            copies = axis == self.rows[data].axis and self.shape(data)[axis] == sizes[axis]
            if copies or -1 not in sizes:
                sizes[axis] = 0 if copies else -1
                attrs = node.attrs | ({"special_zero": "true"} if copies else {})
                return replace(node, inputs=[data, self.constant(sizes)], attrs=attrs)
        return replace(node, inputs=[data, self._scaled(target, axis)])

    def _reshaped_across(self, node: Node) -> Iterator[Node]:
        """Converters write a Transpose that only moves a batch axis of size 1 as a Reshape."""
        data, target = node.inputs
        axis, sizes = self.rows[data].axis, node.outputs[0].shape
        if self.shape(data)[axis] != 1 or 1 not in sizes or None in sizes:
            return
        permutes = len(sizes) > 2 and sorted(self.shape(data)) == sorted(filter(None, sizes))
        feeds_convolution = any(reader.type in CONVOLUTIONS for reader, _ in self.readers[Value(node.id)])
        if feeds_convolution or (self.values[target][0][0] == -1 and not permutes):  # it makes more rows on purpose
            return
        rank, home = len(self.shape(data)), sizes.index(1)
        first = self.emit(("Transpose", "v1"), data, self.constant([axis, *range(axis), *range(axis + 1, rank)]))
        rest = self.constant([0, *sizes[:home], *sizes[home + 1 :]])
        rows = self.emit(("Reshape", "v1"), first, rest, special_zero="true")
        order = self.constant([*range(1, home + 1), 0, *range(home + 1, len(sizes))])
        yield as_op(node, ("Transpose", "v1"), rows, order)

    def _gathers_with_offsets(self, node: Node) -> Iterator[Node]:
        """`x[arange(batch), i]` is converted to a lookup in the flattened tensor. For one row, the offset is 0."""
        data, indices, axis = node.inputs
        rows, shape = self.rows.get(data), self.shape(indices)
        if not rows or self.batches.size > 1 or rows.axis != self.values[axis][0].item() % len(self.shape(data)):
            return
        assert self._batch_size is not None
        step = self.emit(("Divide", "v1"), self.sizes(data, [rows.axis]), self._batch_size, m_pythondiv="true")
        for at in (at for at, size in enumerate(shape) if size == 1):
            yield replace(node, inputs=[data, self._plus(indices, self._offsets(step, at, len(shape))), axis])

    def _offsets(self, step: Value, axis: int, rank: int) -> Value:
        """The number of each row times `step`, along one axis."""
        assert self._batch_size is not None
        count = self.emit(("Squeeze", "v0"), self._batch_size, self.constant([0]))
        numbers = self.emit(("Range", "v4"), self.constant(0), count, self.constant(1), output_type="i64")
        column = self.constant([-1 if index == axis else 1 for index in range(rank)])
        return self.emit(("Multiply", "v1"), self.emit(("Reshape", "v1"), numbers, column, special_zero="false"), step)

    def _plus(self, indices: Value, offsets: Value) -> Value:
        return self.emit(("Add", "v1"), indices, self._cast_like(offsets, indices))

    def _cast_like(self, value: Value, other: Value) -> Value:
        wanted = self.graph.port(other).element_type
        return value if wanted is ElementType.i64 else self.emit(("Convert", "v0"), value, destination_type=wanted.name)
