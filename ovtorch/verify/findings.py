"""From a case to its report: the verdict, the layer at fault, and what to do."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from torch import Tensor

from ovtorch.verify.blame import Blame
from ovtorch.verify.case import Case
from ovtorch.verify.causes import Cause, find_causes
from ovtorch.verify.cones import varying
from ovtorch.verify.layers import LayerResult, Study
from ovtorch.verify.metrics import Tolerance
from ovtorch.verify.noise import allow_for_noise
from ovtorch.verify.outputs import OutputResult, all_ok, pair_outputs, worst
from ovtorch.verify.report import Report
from ovtorch.verify.sides import RuntimeSide
from ovtorch.verify.traces import pair_layers

_FUSION = Cause(
    "fusion",
    "The difference vanishes when inner tensors are exposed. The runtime then fuses less, so a fused kernel makes it.",
    "Try another OpenVINO release or device, and report the model to OpenVINO if the difference matters.",
)


def conclude(case: Case, *, layers: bool) -> Report:
    is_strict = all_ok(case.table) or case.judge.tolerance != Tolerance()
    table = case.table if is_strict else allow_for_noise(case)
    outputs, differs = worst(table), not all_ok(table)
    pairs = pair_outputs(case.ours[0], case.theirs[0])
    spare = [output for index, output in enumerate(case.theirs[0]) if index not in pairs.values()]
    unmatched = {
        "model_outputs": [output.label for index, output in enumerate(case.ours[0]) if index not in pairs],
        "reference_outputs": [output.label for output in spare],
    }
    causes = find_causes(case) if differs else []
    rows: list[LayerResult] = []
    blame = None
    if layers and (study := case.study):
        unmatched |= _unmatched_layers(case, study)
        if differs and isinstance(case.reference, RuntimeSide) and _vanishes(case, study):
            causes.append(_FUSION)
        elif differs and (blame := case.blame):
            case.notes.insert(0, _accusation(blame))
        rows = _rows(study, blame)
    ok = not differs and all(output.optional for output in spare)
    report = Report(
        ok,
        case.subject.label,
        case.reference.label,
        len(case.steps),
        outputs,
        rows,
        blame.node.name if blame else None,
        causes,
        unmatched,
        [*case.notes, *_caveats(case, rows if ok else [])],
    )
    return replace(report, advice=" ".join(dict.fromkeys(_advice(case, report, layers))))


def _vanishes(case: Case, study: Study) -> bool:
    return all_ok(case.judge.compare(study.outputs, study.trace.outputs))


def _accusation(blame: Blame) -> str:
    place = "".join(f" in the body of {name!r}" for name in reversed(blame.within))
    extent = blame.error.problem or f"it is off by up to {blame.error.max_abs:.3g}"
    because = f", because {blame.detail}" if blame.detail else ""
    return f"The first divergence is {blame.node.label}{place}. On the reference's own inputs {extent}{because}."


def _rows(study: Study, blame: Blame | None) -> list[LayerResult]:
    """The layer at fault has a row even if the model fuses it, and a body's rows come before those of its layer."""
    rows = study.rows
    if blame is None or (value := study.suspect) is None:
        return rows
    tip = study.graph.producer(value)
    place = next(index for index, row in enumerate(rows) if (row.name, row.port) == (tip.name, value.port))
    inner = list(blame.rows)
    if all(row.name != blame.node.name for row in (*rows, *inner)):
        inner.append(replace(rows[place], name=blame.node.name, type=blame.node.type, port=0, own=blame.error))
    return [*rows[:place], *inner, *rows[place:]]


def _unmatched_layers(case: Case, study: Study) -> dict[str, list[str]]:
    ours = [study.graph.producer(value).name for value in study.shapes if value not in study.paired]
    theirs = study.trace.unmatched
    if graph := case.their_graph:
        paired, moving = {value.node for value in pair_layers(study.graph, graph).values()}, varying(graph)
        theirs = [node.name for node in graph if node.id in moving - paired and node.inputs and node.outputs]
    return {"model_layers": list(dict.fromkeys(ours)), "reference_layers": theirs}


def _caveats(case: Case, rows: Sequence[LayerResult]) -> Iterator[str]:
    """What a pass does not prove."""
    if differing := [row for row in rows if not row.ok]:
        yield f"The outputs don't show it, but {len(differing)} tensors differ, first that of {differing[0].name!r}."
    for outputs in zip(*case.ours, strict=True):
        floats = [output.value for output in outputs if isinstance(output.value, Tensor)]
        if floats and all(not value.numel() or value.float().isnan().all() for value in floats):
            yield f"Output {outputs[0].label!r} is empty or all NaN on these inputs, which proves little. Try others."


def _advice(case: Case, report: Report, layers: bool) -> Iterator[str]:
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
            if case.same_model:
                yield "If you didn't change or hook that layer, ovtorch and the runtime disagree: please report it."
        elif failing and not layers:
            yield "Check again with layers=True (--layers) to find the layer at fault."
        elif failing:
            yield "No compared layer is at fault by itself. Look at the layers without a partner, and at your hooks."
    yield from _passing(failing)


def _passing(failing: Sequence[OutputResult]) -> Iterator[str]:
    if failing and (rtol := max(output.passing_rtol for output in failing)) < 1:
        yield f"The check would pass with rtol={rtol:g}."
