"""A probe that knows the factors of each axis, and can write a size into the graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import torch

from ovtorch.graph.edits.probe import Probe, ProbeError, Runs
from ovtorch.graph.edits.sizes.factors import RUNS, Axis, Factor, Layout, Source
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.ops.registry import Registry

T = TypeVar("T")
Size = int | Value
"""A number, or a vector of one element that the model computes."""


class UnsureError(ProbeError):
    """The file does not tell what a layer should do at the new sizes."""

    def __init__(self, node: Node, reason: str) -> None:
        super().__init__(f"{node.label} {reason}.")


class MisfitError(ProbeError):
    """A layer cannot compute at the new sizes."""

    def __init__(self, message: str, *, between_operands: bool) -> None:
        super().__init__(message)
        self.between_operands = between_operands  # two computed tensors differ, or one and its weights


@dataclass
class Readings:
    """Some constants can be read in two ways. This says which to take, and records the layers that asked."""

    second: frozenset[str] | None = frozenset()  # the layers that take the second reading; None for all
    doubts: dict[str, UnsureError] = field(default_factory=dict)


class Tracker(Probe):
    """Run 0 has the old sizes, and the other two have new ones. They differ only where a size is open."""

    def __init__(self, graph: Graph, registry: Registry, arguments: Sequence[Runs], readings: Readings) -> None:
        super().__init__(graph, registry, arguments, RUNS)
        self.readings = readings
        self.layouts: dict[Value, Layout] = {}
        self.resized: dict[int, list[tuple[int, int, Axis]]] = {}  # by old size: a tensor's rank, an index, the axis

    def layout(self, value: Value) -> Layout:
        if value in self.layouts:
            return self.layouts[value]
        return tuple(Axis((Factor.fixed(size),)) for size in self.values[value][0].shape)

    def record(self, value: Value, layout: Layout) -> None:
        self.layouts[value] = layout
        for index, axis in enumerate(layout):
            if axis.is_resized:
                self.resized.setdefault(axis.old, []).append((len(layout), index, axis))

    def earlier(self, old_size: int, rank: int, index: int, *, anywhere: bool = False) -> list[Axis]:
        """Resized axes that had this size at this index of an earlier tensor: the latest for each new size.

        With `anywhere`, those at other indices count if there are none.
        """
        known = self.resized.get(old_size, [])
        found = [axis for *place, axis in known if place == [rank, index]]
        found = found or [axis for *_, axis in known if anywhere]
        return list({(axis.sizes, axis.is_open and axis.origins): axis for axis in found}.values())[::-1]

    def choose(self, node: Node, readings: Sequence[T], reason: str) -> T:
        """One of a layer's readings. Of two, one is accepted in the end only if the other leads to a misfit."""
        if len(readings) > 2:
            raise UnsureError(node, reason)
        if len(readings) == 1:
            return readings[0]
        key = f"{node.id} {node.name}"
        self.readings.doubts[key] = UnsureError(node, reason)
        return readings[self.readings.second is None or key in self.readings.second]

    def presume(self, node: Node, reason: str) -> bool:
        """As `choose`, where the second reading is tried only to rule it out. Returns whether to take the first."""
        if self.readings.second is None:
            raise UnsureError(node, reason)
        return self.choose(node, [True, False], reason)

    def old_numbers(self, value: Value) -> list[int]:
        return self.values[value][0].flatten().tolist()

    def baked(self, value: Value) -> list[bool]:
        """For each element of a small vector, whether the file states it as a number and does not compute it."""
        node = self.view.trace_back(value, self.view.is_view, lambda node: node.type == "Convert")[-1]
        if node.type == "Concat" and all(part in self.values for part in node.inputs):
            return [flag for part in node.inputs for flag in self.baked(part)]
        return [node.id in self.view.constant] * self.values[value][0].numel()

    def size(self, node: Node, axis: Axis) -> Size:
        """The new size of an axis."""
        size: Size = Axis(tuple(factor for factor in axis.factors if not factor.is_open)).sizes[1]
        for factor in (factor for factor in axis.factors if factor.is_open):
            if factor.source is None:
                raise UnsureError(node, "needs a size that no earlier tensor has")
            size = self.times(self._read(factor.source), size)
        return size

    def times(self, a: Size, b: Size) -> Size:
        if isinstance(a, int) and isinstance(b, int):
            return a * b
        return a if b == 1 else self.emit(("Multiply", "v1"), self._as_vector(a), self._as_vector(b))

    def plus(self, a: Size, b: Size) -> Size:
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        return a if b == 0 else self.emit(("Add", "v1"), self._as_vector(a), self._as_vector(b))

    def over(self, a: Size, divisor: int) -> Size:
        if isinstance(a, int):
            return a // divisor
        return a if divisor == 1 else self.emit(("Divide", "v1"), a, self.constant([divisor]), m_pythondiv="true")

    def rewrite(self, node: Node, port: int, entries: Mapping[int, Size]) -> None:
        """Replace some elements of a layer's input, which is a small vector or a scalar."""
        value, numbers = node.inputs[port], self.old_numbers(node.inputs[port])
        if all(size == numbers[index] for index, size in entries.items()):
            return
        example, element_type = self.values[value][0], self.graph.port(value).element_type
        elements = [
            entries[index] if index in entries else numbers[index] if is_baked else self._element(value, index)
            for index, is_baked in enumerate(self.baked(value))
        ]
        if not any(isinstance(element, Value) for element in elements):
            node.inputs[port] = self.constant(torch.tensor(elements).view(example.shape), example.dtype)
            return
        vector = self.vector(elements)
        if example.ndim == 0:
            vector = self.emit(("Squeeze", "v0"), vector, self.constant([0]))
        if example.dtype != torch.int64:
            vector = self.emit(("Convert", "v0"), vector, destination_type=element_type.name)
        node.inputs[port] = vector

    def _element(self, vector: Value, index: int) -> Value:
        element = self.emit(("Gather", "v1"), vector, self.constant([index]), self.constant(0))
        return self.emit(("Convert", "v0"), element, destination_type="i64")

    def _as_vector(self, size: Size) -> Value:
        return size if isinstance(size, Value) else self.constant([size])

    def _read(self, source: Source) -> Size:
        if source.value not in self.values:  # it was freed after its last use, and only its shape matters now
            shapes = zip(*(axis.sizes for axis in self.layouts[source.value]), strict=True)
            self.values[source.value] = [torch.zeros(()).expand(shape) for shape in shapes]
        return self.over(self.sizes(source.value, [source.axis]), source.divisor)
