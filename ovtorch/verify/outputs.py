"""Which outputs correspond, and how far apart they are."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from math import inf
from typing import Any

from torch import Tensor

from ovtorch.graph.query import GraphView
from ovtorch.ir.graph import Node, Value
from ovtorch.nn.dry_run import dry_run
from ovtorch.nn.introspection import blueprint_of, has_state, tapped
from ovtorch.nn.module import IRModule
from ovtorch.verify.metrics import Difference, Tolerance, as_tensor, compare
from ovtorch.verify.runners import Output, Results, Steps
from ovtorch.verify.subgraph import LazyValues
from ovtorch.verify.ties import allowing_ties, compare_rows, row_count


@dataclass(frozen=True, kw_only=True)
class OutputResult(Difference):
    """One output's figures, from the sample on which they are worst."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    sample: int
    note: str | None = None  # why it passes, if not element by element


Table = list[list[OutputResult]]
"""By call, then by output of the model."""


def pair_outputs(ours: Sequence[Output], theirs: Sequence[Output]) -> dict[int, int]:
    """By name. An output without any goes by its position, as the items of a tuple do."""
    pairs: dict[int, int] = {}
    for index, output in enumerate(ours):
        namesakes = [other for other, partner in enumerate(theirs) if set(output.names) & set(partner.names)]
        if namesakes:
            pairs[index] = index if index in namesakes else namesakes[0]
    for index, (output, partner) in enumerate(zip(ours, theirs, strict=False)):
        if index not in pairs and index not in pairs.values() and not (output.names and partner.names):
            pairs[index] = index
    return pairs


def worst(table: Table) -> list[OutputResult]:
    return [max(column, key=lambda result: result.severity) for column in zip(*table, strict=True)]


def all_ok(table: Table) -> bool:
    return all(result.ok for results in table for result in results)


def largest_error(table: Table) -> float:
    return max(result.relative_l2 for results in table for result in results)


class OutputComparer:
    """Compares the outputs of two runs, knowing what kind of layer each comes from."""

    def __init__(self, model: IRModule, tolerance: Tolerance) -> None:
        self.model, self.view, self.tolerance = model, blueprint_of(model).view, tolerance
        self.graph = self.view.graph
        self.sources = [_source(self.view, result.inputs[0]) for result in self.graph.results]
        selectors = {node.id for node in self.graph if self.view.op_class(node).selects_boxes}
        # The outputs that describe detections, whose order means nothing.
        self.detections = [i for i, value in enumerate(self.sources) if selectors & self.graph.upstream([value.node])]

    def compare(self, ours: Results, theirs: Results, steps: Steps = ()) -> Table:
        """With the `steps` that `ours` came from, ties in the last layer are recognised too."""
        table = []
        for step, (mine, others) in enumerate(zip(ours, theirs, strict=True)):
            partners = {index: others[other] for index, other in pair_outputs(mine, others).items()}
            results = [
                _result(output, self._elementwise(output, partners.get(i)), step) for i, output in enumerate(mine)
            ]
            values = {i: (mine[i].value, partners[i].value) for i in partners if not results[i].problem}
            self._as_sets(results, values)
            for index in values if steps else ():
                if not results[index].ok and (tied := self._with_ties(index, *values[index], steps[: step + 1])):
                    results[index] = replace(results[index], **asdict(tied), note="ties fell differently")
            table.append(results)
        return table

    def differs_in_count(self, index: int, result: OutputResult) -> bool:
        """Whether an output has a row for each detection, and the two runs found different numbers of them."""
        declared = self.graph.port(self.graph.results[index].inputs[0]).shape
        return index in self.detections and None in declared and result.problem_kind == "shape"

    def _elementwise(self, ours: Output, theirs: Output | None) -> Difference:
        if theirs is None:
            return Difference.incomparable("missing", "the reference has no such output")
        difference = compare(ours.value, theirs.value, self.tolerance)
        if ours.dtype == theirs.dtype:
            return difference
        problem = f"the dtype is {ours.dtype}, but the reference's is {theirs.dtype}"
        return replace(difference, ok=False, problem=problem, problem_kind="dtype", passing_rtol=inf, passing_atol=inf)

    def _as_sets(self, results: list[OutputResult], values: dict[int, tuple[Any, Any]]) -> None:
        """Outputs with a row for each detection share one matching, so a box keeps its label."""
        waiting = [index for index in self.detections if index in values and values[index][0].numel()]
        waiting.sort(key=lambda index: (not values[index][0].is_floating_point(), -values[index][0].ndim))
        while waiting:
            rows = values[waiting[0]][0]
            scored = self.graph.producer(self.sources[waiting[0]]).type == "DetectionOutput" and rows.shape[-1] == 7
            group = waiting[:1] if scored else [i for i in waiting if _has_rows(values[i][0], row_count(rows))]
            waiting = [index for index in waiting[1:] if index not in group]
            if all(results[index].ok for index in group):
                continue
            ours, theirs = zip(*(values[index] for index in group), strict=True)
            for index, matched in zip(group, compare_rows(ours, theirs, self.tolerance, scored=scored), strict=True):
                results[index] = replace(results[index], **asdict(matched), note="detections matched as a set")

    def _with_ties(self, index: int, ours: Tensor, theirs: Tensor, steps: Steps) -> Difference | None:
        source = self.sources[index]
        node = self.graph.producer(source)
        if (node.type, source.port) not in (("TopK", 1), ("NonMaxSuppression", 0), ("NMSRotated", 0)):
            return None
        inputs = zip(self.graph.parameters, steps[-1], strict=True)
        seen = {Value(parameter.id): value for parameter, value in inputs}
        # The module may skip a cast or reshape before the layer, so the tensors before those are recorded too.
        read = {source, *(_source(self.view, value) for value in node.inputs), *node.inputs}

        def keep(layer: Node, port: int, tensor: Tensor) -> Tensor:
            if Value(layer.id, port) in read and self.graph.nodes[layer.id] is layer:
                seen[Value(layer.id, port)] = as_tensor(tensor)
            return tensor

        with dry_run(self.model), tapped(self.model, keep):
            for values in steps if has_state(self.model) else steps[-1:]:
                self.model(*values)
        if source not in seen or seen[source].numel() != ours.numel():
            return None
        ours, theirs = (tensor.reshape(seen[source].shape) for tensor in (ours, theirs))
        tied = allowing_ties(node, source.port, ours, theirs, LazyValues(self.view, seen.get), self.tolerance)
        return tied if tied and tied.ok else None


def _result(output: Output, difference: Difference, step: int) -> OutputResult:
    return OutputResult(
        **asdict(difference), name=output.label, shape=tuple(output.value.shape), dtype=output.dtype, sample=step
    )


def _source(view: GraphView, value: Value) -> Value:
    """The tensor that `value` is, but for casts and reshapes."""
    path = view.trace_back(value, view.is_view, lambda node: view.is_a(node, "Convert", "Identity"))
    return path[-2].inputs[0] if len(path) > 1 else value


def _has_rows(tensor: Tensor, count: int) -> bool:
    return any(tensor.shape[:axes].numel() == count for axes in range(tensor.ndim + 1))
