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

from ovtorch.graph.query import QUANTIZERS, GraphView
from ovtorch.graph.roles import weighted_layers
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.ir.types import ElementType
from ovtorch.nn.dry_run import dry_run
from ovtorch.nn.introspection import sites_of, tapped
from ovtorch.nn.module import IRModule
from ovtorch.nn.snapshot import snapshot
from ovtorch.verify.metrics import Difference, Tolerance, as_tensor, compare
from ovtorch.verify.runners import Output, Results, Steps
from ovtorch.verify.subgraph import LazyValues, Unavailable, subgraph
from ovtorch.verify.ties import allowing_ties, is_discontinuous
from ovtorch.verify.traces import Trace, Tracer

_MAX_TRIED = 8  # how many differing layers are tried for an effect on the outputs
_NOISE = 0.1  # of the tolerance: an own error above this is not rounding, though it may pass
_SIGMOID_ERROR = 2**-22  # onnxruntime's is a polynomial, and so far off even where a score is far smaller


@dataclass(frozen=True)
class LayerResult:
    """One tensor that both sides have."""

    name: str  # of the IR layer that makes it
    type: str
    port: int
    shape: tuple[int, ...]
    total: Difference  # as the model runs
    own: Difference  # when the layer is given the reference's inputs
    module: str = ""  # the path of the submodule that computes it

    @property
    def ok(self) -> bool:
        return self.own.ok


@dataclass(frozen=True)
class GraphRunner:
    """Runs the model's main graph, or the body of one of its loops or branches, with access to the tensors in it."""

    model: IRModule
    view: GraphView
    call: Callable[[Sequence[Any]], list[Output]]
    locate: Callable[[Graph], Graph] = lambda graph: graph  # finds this graph in a copy of the main one

    @cached_property
    def current(self) -> GraphView:
        """The graph with the model's present weights. If no IR can express the model, it is `view`, which has none."""
        try:
            return GraphView(self.locate(snapshot(self.model, strict=False)), self.view.registry)
        except IRError:
            return self.view

    def run(self, steps: Steps, tap: Callable[[int, Value, Tensor], Tensor]) -> Results:
        """`tap` gets the number of the call and each tensor of this graph, and returns the tensor to go on with."""
        results: Results = []

        def filtered(node: Node, port: int, tensor: Any) -> Any:
            is_ours = self.view.graph.nodes.get(node.id) is node and isinstance(tensor, Tensor)
            return tap(len(results), Value(node.id, port), tensor) if is_ours else tensor

        with dry_run(self.model), tapped(self.model, filtered):
            for values in steps:
                results.append(self.call(values))
        return results


class LayerDiff:
    """Compares the inner tensors of a graph with those of its reference.

    A plain run gives each tensor's `total` error. In a second run each tensor is replaced by the reference's, so that
    the next layer starts from right inputs, and the error that it still makes is its `own`.
    """

    def __init__(self, runner: GraphRunner, tracer: Tracer, steps: Steps, rtol: float | None, folder: Path) -> None:
        self.runner, self.view, self.graph = runner, runner.view, runner.view.graph
        self.tracer, self.steps, self.tolerance, self.folder = tracer, steps, Tolerance(rtol), folder
        self.shapes = self._record_shapes()
        self.trace = tracer(self.shapes, steps, folder)
        self.total: dict[Value, Difference] = {}
        self.own: dict[Value, Difference] = {}
        self.worst_step: dict[Value, int] = {}
        self.outputs = runner.run(steps, self._note_total)
        self.paired = self.trace.values
        self.f16_weights = False  # the runtime was seen to round dequantised weights
        self.corrected: Results | None = None  # the outputs once every tensor is the reference's

    def _record_shapes(self) -> dict[Value, tuple[int, ...]]:
        shapes = {}

        def note(step: int, value: Value, tensor: Tensor) -> Tensor:
            # Constants are left out: dequantised weights would take as much room as the model.
            if value.node not in self.view.constant and self.view.readers[value]:
                shapes[value] = tuple(tensor.shape)
            return tensor

        self.runner.run(self.steps, note)
        return shapes

    def _note_total(self, step: int, value: Value, tensor: Tensor) -> Tensor:
        if (theirs := self.trace.get(step, value)) is not None:
            found = self._difference_at(value, tensor, theirs)
            self.total[value] = max(found, self.total.get(value, found), key=lambda d: d.severity)
        return tensor

    def drop_false_pairs(self, *, foreign: bool) -> None:
        """Unpair namesakes that differ while all that follows them agrees: they are not the same tensor.

        A converter may move a bias or scale past a name. The runtime may hand a name on to a fused kernel's output.
        `foreign` says that the reference is a module that didn't come from `load`.
        """
        if all(difference.ok for difference in self.total.values()):
            return
        followers: dict[Value, list[float]] = {}
        for value, difference in self.total.items():
            for entry in subgraph(self.view, self.graph.producer(value), self.paired)[1]:
                followers.setdefault(entry, []).append(difference.relative_l2)
        for value, difference in self.total.items():
            misshapen, after = difference.size == 0 and not difference.ok, max(followers.get(value, [math.inf]))
            healed = not difference.ok and after < min(difference.relative_l2, 1) / 100
            if (healed or misshapen) if foreign else (misshapen and after < math.inf):
                self.paired.discard(value)

    def measure_own_errors(self) -> None:
        for values, trace in self.trace.parts or [(self.paired, self.trace)]:
            self.corrected = None
            with suppress(IRError):  # a later layer may refuse a reference tensor of another shape
                self.corrected = self.runner.run(self.steps, partial(self._note_own, values, trace))

    def _note_own(self, values: set[Value], trace: Trace, step: int, value: Value, tensor: Tensor) -> Tensor:
        if value not in self.paired or (theirs := trace.get(step, value)) is None:
            return tensor
        if value in values:
            found, node = self._difference_at(value, tensor, theirs), self.graph.producer(value)
            if not found.ok and is_discontinuous(self.view, node):
                tensors = self.on_their_inputs(trace, step)
                found = allowing_ties(node, value.port, as_tensor(tensor), theirs, tensors, self.tolerance) or found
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
            starts = node.type in ("Multiply", *QUANTIZERS) and in_f16 and node.id in self.view.constant
            if starts or any(value.node in found and value not in self.paired for value in node.inputs):
                found.add(node.id)
        return found

    def _allowing_f16_weights(self, trace: Trace, step: int, value: Value, found: Difference) -> Difference:
        """The runtime dequantises such weights in f32 for some layers and in f16 for others. Both are right."""
        node, wide, narrow = (
            self.graph.producer(value),
            self.on_their_inputs(trace, step),
            self.on_their_inputs(trace, step),
        )
        narrow.round_to_f16 = self.view.constant
        with suppress(Unavailable):
            gap = self.difference(narrow.compute(node)[value.port], wide.compute(node)[value.port])
            if found.relative_l2 <= 3 * gap.relative_l2 and found.max_abs <= 4 * gap.max_abs and not found.problem:
                self.f16_weights = True
                return replace(found, ok=True, mismatched=0, rtol=found.passing_rtol / _NOISE)
        return found

    def difference(self, ours: Tensor, theirs: Tensor) -> Difference:
        # Masks may be filled with -inf or the least float, and the runtime clips the ends of i64 to those of i32.
        if not (found := compare(ours, theirs, self.tolerance)).ok:
            found = compare(_saturated(as_tensor(ours)), _saturated(theirs), self.tolerance)
        return found

    def _difference_at(self, value: Value, ours: Tensor, theirs: Tensor) -> Difference:
        if (found := self.difference(ours, theirs)).ok or self.graph.producer(value).type != "Sigmoid":
            return found
        return compare(ours, theirs, Tolerance(self.tolerance.rtol, _SIGMOID_ERROR))

    def on_their_inputs(self, trace: Trace, step: int) -> LazyValues:
        """Computes our layers on the reference's tensors."""
        inputs = {Value(node.id): x for node, x in zip(self.graph.parameters, self.steps[step], strict=True)}

        def given(value: Value) -> Any:
            return inputs[value] if value in inputs else trace.get(step, value)

        return LazyValues(self.runner.current, given)

    def correcting(self, values: Container[Value]) -> Results:
        """The outputs when these tensors are the reference's."""

        def correct(step: int, value: Value, tensor: Tensor) -> Tensor:
            theirs = self.trace.get(step, value) if value in values else None
            return tensor if theirs is None else theirs.to(tensor.device, tensor.dtype)

        return self.runner.run(self.steps, correct)

    @cached_property
    def rows(self) -> list[LayerResult]:
        return [self._row(value, self.graph.producer(value)) for value in self.own if value in self.total]

    @property
    def weighted_rows(self) -> Iterator[LayerResult]:
        """The rows whose own error comes from a convolution, linear layer or embedding, with that layer's module."""
        tables = [node for node in self.graph if node.type == "Gather" and node.inputs[0].node in self.view.constant]
        weighted = {*weighted_layers(self.view), *tables}
        for value in (value for value in self.own if value in self.total):
            layers = subgraph(self.view, self.graph.producer(value), self.paired)[0]
            if found := [node for node in layers if node in weighted]:
                yield self._row(value, found[-1])

    def _row(self, value: Value, layer_of_module: Node) -> LayerResult:
        node, module = self.graph.producer(value), self._module_paths.get(layer_of_module, "")
        errors = self.total[value], self.own[value]
        return LayerResult(node.name, node.type, value.port, self.shapes[value], *errors, module)

    @cached_property
    def _module_paths(self) -> dict[Node, str]:
        return {node: site.path for site in sites_of(self.runner.model) for node in site.nodes}

    @cached_property
    def fault(self) -> Value | None:
        """The first tensor whose own error is beyond the tolerance and reaches an output."""
        differing = (value for value, difference in self.own.items() if not difference.ok)
        return next((v for n, v in enumerate(differing) if n >= _MAX_TRIED or self._reaches_an_output(v)), None)

    @property
    def suspect(self) -> Value | None:
        """The fault, or else the tensor whose own error stands out: later layers may have amplified it."""
        notable = {v: d.passing_rtol for v, d in self.own.items() if d.ok and d.passing_rtol > _NOISE * d.rtol}
        harmless = (value for value, difference in self.own.items() if not difference.ok)
        return self.fault or max(notable, key=notable.__getitem__, default=None) or next(harmless, None)

    def _reaches_an_output(self, value: Value) -> bool:
        """Whether the outputs change when this tensor is replaced by the reference's, as all before it are."""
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
        return first is not None and is_discontinuous(self.view, self.graph.producer(first))


def _differences(ours: Results, theirs: Results, measure: Callable[[Any, Any], Difference]) -> Iterator[Difference]:
    for mine, others in zip(ours, theirs, strict=True):
        numeric = ((a.value, b.value) for a, b in zip(mine, others, strict=True) if isinstance(a.value, Tensor))
        yield from (measure(*pair) for pair in numeric)


def _saturated(tensor: Tensor) -> Tensor:
    if tensor.dtype == torch.int64:
        return torch.where(tensor.double().abs() >= 2**62, tensor.clamp(-(1 << 31), (1 << 31) - 1), tensor)
    return tensor.clamp_min(-1e30) if tensor.dtype == torch.float32 else tensor
