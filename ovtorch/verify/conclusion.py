"""From a comparison to its report: the verdict, the layer at fault, and what to do."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ovtorch.graph.query import GraphView
from ovtorch.verify.causes import Cause, find_causes
from ovtorch.verify.comparison import Diagnosis
from ovtorch.verify.divergence import Divergence
from ovtorch.verify.layer_diff import LayerDiff, LayerResult
from ovtorch.verify.metrics import is_void
from ovtorch.verify.outputs import OutputResult, all_ok, pair_outputs, worst
from ovtorch.verify.report import Report
from ovtorch.verify.runners import RuntimeRunner
from ovtorch.verify.traces import pair_layers
from ovtorch.verify.verdict import decide

_COSTLIEST = 5
_FUSION = Cause(
    "fusion",
    "The difference vanishes when inner tensors are exposed. The runtime then fuses less, so a fused kernel makes it.",
    "Try another OpenVINO release or device, and report the model to OpenVINO if the difference matters.",
)


def conclude(comparison: Diagnosis, *, layers: bool) -> Report:
    verdict = decide(comparison)
    outputs, differs = worst(verdict.table), not all_ok(verdict.table)
    pairs = pair_outputs(comparison.ours[0], comparison.theirs[0])
    spare = [output for index, output in enumerate(comparison.theirs[0]) if index not in pairs.values()]
    unmatched = {
        "model_outputs": [output.label for index, output in enumerate(comparison.ours[0]) if index not in pairs],
        "reference_outputs": [output.label for output in spare],
    }
    causes = find_causes(comparison) if differs else []
    by_quantization = any(cause.kind == "int8_rounding" for cause in causes)
    rows: list[LayerResult] = []
    divergence = None
    if layers and (diff := comparison.layer_diff):
        unmatched |= _unmatched_layers(comparison, diff)
        if differs and isinstance(comparison.reference, RuntimeRunner) and _vanishes_when_exposed(comparison, diff):
            causes.append(_FUSION)
        elif differs and not by_quantization and (divergence := comparison.divergence):
            comparison.notes.insert(0, _describe(divergence))
        rows = _rows(diff, divergence)
    ok = verdict.ok and all(output.optional for output in spare)
    report = Report(
        ok,
        comparison.subject.label,
        comparison.reference.label,
        len(comparison.steps),
        outputs,
        rows,
        divergence.node.name if divergence else None,
        causes,
        unmatched,
        [*comparison.notes, *_caveats(comparison, rows if ok else [])],
        verdict.error,
        costliest=_costliest(comparison.layer_diff) if by_quantization else [],
    )
    return replace(report, advice=" ".join(dict.fromkeys(_advice(comparison, report, layers))))


def _costliest(diff: LayerDiff | None) -> list[LayerResult]:
    """The layers that lose most to quantization: those with the largest own error."""
    rows = [row for row in diff.weighted_rows if not row.ok and not row.own.problem] if diff else []
    return sorted(rows, key=lambda row: row.own.relative_l2, reverse=True)[:_COSTLIEST]


def _vanishes_when_exposed(comparison: Diagnosis, diff: LayerDiff) -> bool:
    return all_ok(comparison.comparer.compare(diff.outputs, diff.trace.outputs))


def _describe(divergence: Divergence) -> str:
    place = "".join(f" in the body of {name!r}" for name in reversed(divergence.within))
    extent = divergence.error.problem or f"it is off by up to {divergence.error.max_abs:.3g}"
    because = f", because {divergence.detail}" if divergence.detail else ""
    return f"The first divergence is {divergence.node.label}{place}. On the reference's own inputs {extent}{because}."


def _rows(diff: LayerDiff, divergence: Divergence | None) -> list[LayerResult]:
    """The layer at fault has a row even if the model fuses it, and a body's rows come before those of its layer."""
    rows = diff.rows
    if divergence is None or (value := diff.suspect) is None:
        return rows
    last = diff.graph.producer(value)
    place = next(index for index, row in enumerate(rows) if (row.name, row.port) == (last.name, value.port))
    inner = list(divergence.rows)
    if all(row.name != divergence.node.name for row in (*rows, *inner)):
        inner.append(
            replace(rows[place], name=divergence.node.name, type=divergence.node.type, port=0, own=divergence.error)
        )
    return [*rows[:place], *inner, *rows[place:]]


def _unmatched_layers(comparison: Diagnosis, diff: LayerDiff) -> dict[str, list[str]]:
    ours = [diff.graph.producer(value).name for value in diff.shapes if value not in diff.paired]
    theirs = diff.trace.unmatched
    if graph := comparison.reference.graph:
        skipped = {value.node for value in pair_layers(diff.graph, graph).values()} | GraphView(graph).constant
        theirs = [node.name for node in graph if node.id not in skipped and node.inputs and node.outputs]
    return {"model_layers": list(dict.fromkeys(ours)), "reference_layers": theirs}


def _caveats(comparison: Diagnosis, rows: Sequence[LayerResult]) -> Iterator[str]:
    """What a pass does not prove."""
    if differing := [row for row in rows if not row.ok]:
        yield f"The outputs don't show it, but {len(differing)} tensors differ, first that of {differing[0].name!r}."
    for outputs in zip(*comparison.ours, strict=True):
        if all(is_void(output.value) for output in outputs):
            yield f"Output {outputs[0].label!r} has no finite value on these inputs, so it was not tested."


def _advice(comparison: Diagnosis, report: Report, layers: bool) -> Iterator[str]:
    if report.ok:
        yield "Nothing: on these inputs the model computes what the reference does."
        return
    if report.error:
        yield "Pass inputs on which the model gives numbers. For a detector, use an image with objects in it."
        return
    if report.unmatched["model_outputs"] or report.unmatched["reference_outputs"]:
        yield "Give the outputs the same names on both sides, or compare with a module that returns them as a tuple."
    elif any(output.problem_kind in ("shape", "dtype") for output in report.outputs):
        yield "Check that both sides are the same model, with the same input sizes and output types."
    yield from (cause.remedy for cause in report.causes)
    failing = [output for output in report.outputs if not output.ok and output.size]
    if not any(cause.complete for cause in report.causes):
        if report.first_divergence is not None:
            yield f"Compare the weights and attributes of {report.first_divergence!r} on both sides."
            if comparison.same_model:
                yield "If you didn't change or hook that layer, ovtorch and the runtime disagree: please report it."
        elif failing and not layers:
            yield "Check again with layers=True (--layers) to find the layer at fault."
        elif failing:
            yield "No compared layer is at fault by itself. Look at the layers without a partner, and at your hooks."
    yield from _passing_tolerance(failing)


def _passing_tolerance(failing: Sequence[OutputResult]) -> Iterator[str]:
    if failing and (rtol := max(output.passing_rtol for output in failing)) < 1:
        yield f"The check would pass with rtol={rtol:g}."
