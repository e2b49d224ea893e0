"""Layer by layer: the error that each tensor has, and the part of it that its own layer made."""

import math
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.ir.types import ElementType
from ovtorch.nn.dry_run import dry_run
from ovtorch.nn.introspection import blueprint_of, tapped
from ovtorch.nn.module import IRModule
from ovtorch.nn.snapshot import snapshot
from ovtorch.ops.registry import Registry
from ovtorch.verify.metrics import Difference, Tolerance, as_tensor, compare
from ovtorch.verify.runners import Output, Results, Steps
from ovtorch.verify.subgraph import LazyValues, Unavailable, subgraph, varying
from ovtorch.verify.ties import allowing_ties, is_discontinuous
from ovtorch.verify.traces import Trace, Tracer

_MAX_DOUBTS = 8  # how many differing layers are tried for an effect on the outputs
_NOISE = 0.1  # of the tolerance: an own error above this is not rounding, though it may pass


@dataclass(frozen=True)
class LayerResult:
    """One tensor that both sides have."""

    name: str  # of the IR layer that makes it
    type: str
    port: int
    shape: tuple[int, ...]
    total: Difference  # as the model runs
    own: Difference  # when the layer is given the reference's inputs

    @property
    def ok(self) -> bool:
        return self.own.ok


@dataclass(frozen=True)
class GraphRunner:
    """A graph that the model runs: its main one, or a body."""

    model: IRModule
    graph: Graph
    call: Callable[[Sequence[Any]], list[Output]]
    locate: Callable[[Graph], Graph] = lambda graph: graph  # finds this graph in a copy of the main one

    @cached_property
    def current(self) -> Graph:
        """The graph with the model's present weights. If modules were replaced, it lacks all weights."""
        try:
            return self.locate(snapshot(self.model))
        except IRError:
            return self.graph

    @cached_property
    def registry(self) -> Registry:
        return Registry(blueprint_of(self.model).options.ops)

    def run(self, steps: Steps, tap: Callable[[int, Value, Tensor], Tensor]) -> Results:
        """`tap` sees the tensors of this graph alone, with the number of the call."""
        results: Results = []

        def filtered(node: Node, port: int, tensor: Any) -> Any:
            is_ours = self.graph.nodes.get(node.id) is node and isinstance(tensor, Tensor)
            return tap(len(results), Value(node.id, port), tensor) if is_ours else tensor

        with dry_run(self.model), tapped(self.model, filtered):
            for values in steps:
                results.append(self.call(values))
        return results


class LayerDiff:
    """Runs a runner beside a trace of its reference: once freely, and once with every tensor put right."""

    def __init__(self, runner: GraphRunner, tracer: Tracer, steps: Steps, rtol: float | None, folder: Path) -> None:
        self.runner, self.graph, self.steps, self.folder = runner, runner.graph, steps, folder
        self.tracer, self.tolerance, self.varying = tracer, Tolerance(rtol), varying(runner.graph)
        self.shapes = self._survey()
        self.trace = tracer(self.shapes, steps, folder)
        self.total: dict[Value, Difference] = {}
        self.own: dict[Value, Difference] = {}
        self.worst_step: dict[Value, int] = {}
        self.outputs = runner.run(steps, self._note_total)
        self.paired = self.trace.values
        self.f16_weights = False  # the runtime was seen to round dequantised weights
        self.corrected: Results | None = None  # the outputs once every tensor is the reference's

    def _survey(self) -> dict[Value, tuple[int, ...]]:
        shapes, readers = {}, self.graph.consumers()

        def note(step: int, value: Value, tensor: Tensor) -> Tensor:
            if value.node in self.varying and readers[value]:  # dequantised weights would double the model
                shapes[value] = tuple(tensor.shape)
            return tensor

        self.runner.run(self.steps, note)
        return shapes

    def _note_total(self, step: int, value: Value, tensor: Tensor) -> Tensor:
        if (theirs := self.trace.get(step, value)) is not None:
            found = self.difference(tensor, theirs)
            self.total[value] = max(found, self.total.get(value, found), key=lambda d: d.severity)
        return tensor

    def drop_false_pairs(self, *, foreign: bool) -> None:
        """Two tensors that differ, while all that follows them agrees, share a name and no more.

        A converter may move a bias or scale past a name. The runtime may hand a name on to a fused kernel's output.
        """
        if all(difference.ok for difference in self.total.values()):
            return
        followers: dict[Value, list[float]] = {}
        for value, difference in self.total.items():
            for entry in subgraph(self.graph, self.graph.producer(value), self.paired, self.varying)[1]:
                followers.setdefault(entry, []).append(difference.relative_l2)
        for value, difference in self.total.items():
            misshapen, after = difference.size == 0 and not difference.ok, max(followers.get(value, [math.inf]))
            healed = not difference.ok and after < min(difference.relative_l2, 1) / 100
            if (healed or misshapen) if foreign else (misshapen and after < math.inf):
                self.paired.discard(value)

    def isolate(self) -> None:
        for values, trace in self.trace.parts or [(self.paired, self.trace)]:
            self.corrected = None
            with suppress(IRError):  # a later layer may refuse a reference tensor of another shape
                self.corrected = self.runner.run(self.steps, partial(self._note_own, values, trace))

    def _note_own(self, values: set[Value], trace: Trace, step: int, value: Value, tensor: Tensor) -> Tensor:
        if value not in self.paired or (theirs := trace.get(step, value)) is None:
            return tensor
        if value in values:
            found, node = self.difference(tensor, theirs), self.graph.producer(value)
            if not found.ok and is_discontinuous(self.graph, node):
                evaluator = self.evaluator(trace, step)
                found = allowing_ties(node, value.port, as_tensor(tensor), theirs, evaluator, self.tolerance) or found
            if found.passing_rtol > _NOISE * found.rtol and value.node in self.reading_f16_arithmetic:
                found = self._allowing_f16_weights(trace, step, value, found)
            if value not in self.own or found.severity > self.own[value].severity:
                self.own[value], self.worst_step[value] = found, step
        return theirs.to(tensor.device, tensor.dtype)

    @cached_property
    def reading_f16_arithmetic(self) -> set[int]:
        """The layers whose weights are dequantised in f16, and those that follow them within a fused layer."""
        found: set[int] = set()
        for node in self.graph.in_order():
            in_f16 = any(port.element_type is ElementType.f16 for port in node.outputs)
            starts = node.type == "Multiply" and in_f16 and node.id not in self.varying
            if starts or any(value.node in found and value not in self.paired for value in node.inputs):
                found.add(node.id)
        return found

    def _allowing_f16_weights(self, trace: Trace, step: int, value: Value, found: Difference) -> Difference:
        """The runtime dequantises such weights in f32 for some layers and in f16 for others. Both are right."""
        node, wide, narrow = self.graph.producer(value), self.evaluator(trace, step), self.evaluator(trace, step)
        narrow.rounded = set(self.graph.nodes) - self.varying
        with suppress(Unavailable):
            gap = self.difference(narrow.compute(node)[value.port], wide.compute(node)[value.port])
            if found.relative_l2 <= 3 * gap.relative_l2 and found.max_abs <= 4 * gap.max_abs and not found.problem:
                self.f16_weights = True
                return replace(found, ok=True, mismatched=0, rtol=found.passing_rtol / _NOISE)
        return found

    def difference(self, ours: Tensor, theirs: Tensor) -> Difference:
        # Each side has its own spelling of "masked out", and of the ends of i64.
        if not (found := compare(ours, theirs, self.tolerance)).ok:
            found = compare(_saturated(as_tensor(ours)), _saturated(theirs), self.tolerance)
        return found

    def evaluator(self, trace: Trace, step: int) -> LazyValues:
        """Computes our layers on the reference's tensors."""
        inputs = {Value(node.id): x for node, x in zip(self.graph.parameters, self.steps[step], strict=True)}

        def given(value: Value) -> Any:
            return inputs[value] if value in inputs else trace.get(step, value)

        return LazyValues(self.runner.current, self.runner.registry, given)

    def correcting(self, values: Container[Value]) -> Results:
        """The outputs when these tensors are the reference's."""

        def correct(step: int, value: Value, tensor: Tensor) -> Tensor:
            theirs = self.trace.get(step, value) if value in values else None
            return tensor if theirs is None else theirs.to(tensor.device, tensor.dtype)

        return self.runner.run(self.steps, correct)

    @property
    def rows(self) -> list[LayerResult]:
        def row(value: Value) -> LayerResult:
            node = self.graph.producer(value)
            return LayerResult(node.name, node.type, value.port, self.shapes[value], self.total[value], self.own[value])

        return [row(value) for value in self.own if value in self.total]

    @cached_property
    def fault(self) -> Value | None:
        """The first tensor whose own error is beyond the tolerance and reaches an output."""
        differing = (value for value, difference in self.own.items() if not difference.ok)
        return next((v for count, v in enumerate(differing) if count >= _MAX_DOUBTS or self._matters(v)), None)

    @property
    def suspect(self) -> Value | None:
        """The fault, or else the tensor whose own error stands out: later layers may have amplified it."""
        notable = {v: d.passing_rtol for v, d in self.own.items() if d.ok and d.passing_rtol > _NOISE * d.rtol}
        harmless = (value for value, difference in self.own.items() if not difference.ok)
        return self.fault or max(notable, key=notable.__getitem__, default=None) or next(harmless, None)

    def _matters(self, value: Value) -> bool:
        order = list(self.own)
        before = set(order[: order.index(value)])
        try:
            kept, removed = self.correcting(before), self.correcting(before | {value})
        except IRError:
            return True
        return any(d.problem or d.passing_rtol > _NOISE * d.rtol for d in _differences(kept, removed, self.difference))

    @property
    def starts_at_a_discontinuity(self) -> bool:
        """Whether the first tensor that differs comes from a layer that turns rounding noise into a step."""
        first = next((value for value, difference in self.total.items() if not difference.ok), None)
        return first is not None and is_discontinuous(self.graph, self.graph.producer(first))


def _differences(ours: Results, theirs: Results, measure: Callable[[Any, Any], Difference]) -> Iterator[Difference]:
    for mine, others in zip(ours, theirs, strict=True):
        numeric = ((a.value, b.value) for a, b in zip(mine, others, strict=True) if isinstance(a.value, Tensor))
        yield from (measure(*pair) for pair in numeric)


def _saturated(tensor: Tensor) -> Tensor:
    if tensor.dtype == torch.int64:
        return torch.where(tensor.double().abs() >= 2**62, tensor.clamp(-(1 << 31), (1 << 31) - 1), tensor)
    return tensor.clamp_min(-1e30) if tensor.dtype == torch.float32 else tensor
