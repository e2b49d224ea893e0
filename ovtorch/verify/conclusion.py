"""From a case to its report: the verdict, the layer at fault, and what to do."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from torch import Tensor

from ovtorch.verify.causes import Cause, find_causes
from ovtorch.verify.comparison import Comparison
from ovtorch.verify.divergence import Divergence
from ovtorch.verify.layer_diff import LayerDiff, LayerResult
from ovtorch.verify.metrics import Tolerance
from ovtorch.verify.outputs import OutputResult, all_ok, pair_outputs, worst
from ovtorch.verify.report import Report
from ovtorch.verify.runners import RuntimeRunner
from ovtorch.verify.subgraph import varying
from ovtorch.verify.traces import pair_layers
from ovtorch.verify.verdict import allow_for_noise

_FUSION = Cause(
    "fusion",
    "The difference vanishes when inner tensors are exposed. The runtime then fuses less, so a fused kernel makes it.",
    "Try another OpenVINO release or device, and report the model to OpenVINO if the difference matters.",
)


def conclude(comparison: Comparison, *, layers: bool) -> Report:
    is_strict = all_ok(comparison.table) or comparison.comparer.tolerance != Tolerance()
    table = comparison.table if is_strict else allow_for_noise(comparison)
    outputs, differs = worst(table), not all_ok(table)
    pairs = pair_outputs(comparison.ours[0], comparison.theirs[0])
    spare = [output for index, output in enumerate(comparison.theirs[0]) if index not in pairs.values()]
    unmatched = {
        "model_outputs": [output.label for index, output in enumerate(comparison.ours[0]) if index not in pairs],
        "reference_outputs": [output.label for output in spare],
    }
    causes = find_causes(comparison) if differs else []
    rows: list[LayerResult] = []
    divergence = None
    if layers and (diff := comparison.layer_diff):
        unmatched |= _unmatched_layers(comparison, diff)
        if differs and isinstance(comparison.reference, RuntimeRunner) and _vanishes(comparison, diff):
            causes.append(_FUSION)
        elif differs and (divergence := comparison.divergence):
            comparison.notes.insert(0, _accusation(divergence))
        rows = _rows(diff, divergence)
    ok = not differs and all(output.optional for output in spare)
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
    )
    return replace(report, advice=" ".join(dict.fromkeys(_advice(comparison, report, layers))))


def _vanishes(comparison: Comparison, diff: LayerDiff) -> bool:
    return all_ok(comparison.comparer.compare(diff.outputs, diff.trace.outputs))


def _accusation(divergence: Divergence) -> str:
    place = "".join(f" in the body of {name!r}" for name in reversed(divergence.within))
    extent = divergence.error.problem or f"it is off by up to {divergence.error.max_abs:.3g}"
    because = f", because {divergence.detail}" if divergence.detail else ""
    return f"The first divergence is {divergence.node.label}{place}. On the reference's own inputs {extent}{because}."


def _rows(diff: LayerDiff, divergence: Divergence | None) -> list[LayerResult]:
    """The layer at fault has a row even if the model fuses it, and a body's rows come before those of its layer."""
    rows = diff.rows
    if divergence is None or (value := diff.suspect) is None:
        return rows
    tip = diff.graph.producer(value)
    place = next(index for index, row in enumerate(rows) if (row.name, row.port) == (tip.name, value.port))
    inner = list(divergence.rows)
    if all(row.name != divergence.node.name for row in (*rows, *inner)):
        inner.append(
            replace(rows[place], name=divergence.node.name, type=divergence.node.type, port=0, own=divergence.error)
        )
    return [*rows[:place], *inner, *rows[place:]]


def _unmatched_layers(comparison: Comparison, diff: LayerDiff) -> dict[str, list[str]]:
    ours = [diff.graph.producer(value).name for value in diff.shapes if value not in diff.paired]
    theirs = diff.trace.unmatched
    if graph := comparison.their_graph:
        paired, moving = {value.node for value in pair_layers(diff.graph, graph).values()}, varying(graph)
        theirs = [node.name for node in graph if node.id in moving - paired and node.inputs and node.outputs]
    return {"model_layers": list(dict.fromkeys(ours)), "reference_layers": theirs}


def _caveats(comparison: Comparison, rows: Sequence[LayerResult]) -> Iterator[str]:
    """What a pass does not prove."""
    if differing := [row for row in rows if not row.ok]:
        yield f"The outputs don't show it, but {len(differing)} tensors differ, first that of {differing[0].name!r}."
    for outputs in zip(*comparison.ours, strict=True):
        floats = [output.value for output in outputs if isinstance(output.value, Tensor)]
        if floats and all(not value.numel() or value.float().isnan().all() for value in floats):
            yield f"Output {outputs[0].label!r} is empty or all NaN on these inputs, which proves little. Try others."


def _advice(comparison: Comparison, report: Report, layers: bool) -> Iterator[str]:
    if report.ok:
        yield "Nothing: on these inputs the model computes what the reference does."
        return
    if report.unmatched["model_outputs"] or report.unmatched["reference_outputs"]:
        yield "Give the outputs the same names on both sides, or compare with a module that returns them as a tuple."
    elif any("reference's is" in (output.problem or "") for output in report.outputs):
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
    yield from _passing(failing)


def _passing(failing: Sequence[OutputResult]) -> Iterator[str]:
    if failing and (rtol := max(output.passing_rtol for output in failing)) < 1:
        yield f"The check would pass with rtol={rtol:g}."
