"""Why outputs differ. Each cause is tested by an experiment that would remove or reproduce the difference."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.ir.types import ElementType
from ovtorch.nn.introspection import anchor_of
from ovtorch.verify import rounding
from ovtorch.verify.comparison import Diagnosis
from ovtorch.verify.outputs import Table, all_ok, largest_error
from ovtorch.verify.plugin_quirks import find_quirk
from ovtorch.verify.runners import Results, RuntimeRunner
from ovtorch.verify.runtime import EXACT, RuntimeFailure

_SETTINGS = {
    "INFERENCE_PRECISION_HINT": ("inference_precision", "computes in a 16-bit float type (bf16 where a CPU has it)"),
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": ("dynamic_quantization", "quantizes activations for compressed weights"),
    "KV_CACHE_PRECISION": ("kv_cache", "keeps the KV cache in fewer bits (u8 by default)"),
    "LP_TRANSFORMS_MODE": ("int8_kernels", "runs quantized layers with integer kernels"),
    "EXECUTION_MODE_HINT": ("execution_mode", "trades accuracy for speed"),
}
_QUANTIZED_LAYER_ERROR = 0.1  # in relative L2; rounding to 8 bits costs a layer a few percent
_SAME_SIZE = 3  # noise explains a difference of up to this many times the one that it makes


@dataclass(frozen=True)
class Cause:
    """Why outputs differ, and what to do about it."""

    kind: str
    finding: str
    remedy: str
    complete: bool = True  # it accounts for the whole difference


def find_causes(comparison: Diagnosis) -> list[Cause]:
    causes: list[Cause] = []
    # Rounding never changes a dtype, or removes an output.
    if any(result.problem_kind in ("missing", "dtype") for result in comparison.table[0]):
        return causes
    for experiment in (_settings, _overflow, _f16_weights, _quantization, _cast, _plugin_quirk):
        with suppress(RuntimeFailure, IRError):  # an experiment that can't be run proves nothing
            causes += experiment(comparison)
        if any(cause.complete for cause in causes):
            break
    return causes


def _outcome(comparison: Diagnosis, table: Table) -> str | None:
    """How an experiment changed the difference, or None if it hardly did."""
    before, after = largest_error(comparison.table), largest_error(table)
    if all_ok(table):
        return f"closes the gap, from {before:.1e} to {after:.1e}"
    return f"narrows the gap from {before:.1e} to {after:.1e}" if after < before / 2 else None


def _settings(comparison: Diagnosis) -> Iterator[Cause]:
    """Start from the exact settings, and give up each one that makes no difference."""
    runner = next((s for s in (comparison.reference, comparison.subject) if isinstance(s, RuntimeRunner)), None)
    if runner is None or runner.config is None:
        return
    given, is_reference = dict(runner.config), runner is comparison.reference

    def run(keys: list[str]) -> Results:
        config = given | {key: EXACT[key] for key in keys}
        results = replace(runner, config=config, optional=keys).run(comparison.steps)
        return comparison.in_our_order(results) if is_reference else results

    needed = [key for key in _SETTINGS if str(given.get(key)) != EXACT[key]]
    exact = run(needed)
    table = comparison.comparer.compare(*((comparison.ours, exact) if is_reference else (exact, comparison.theirs)))
    if not (outcome := _outcome(comparison, table)):
        return
    for key in needed[::-1]:  # the mode goes first, since it implies others
        fewer = [other for other in needed if other != key]
        change = comparison.comparer.compare(run(fewer), exact)
        needed = fewer if all_ok(change) or largest_error(change) <= largest_error(table) else needed
    config = {key: EXACT[key] for key in needed}
    for key in needed:
        kind, behaviour = _SETTINGS[key]
        finding = f"The runtime {behaviour}. {' with '.join(f'{k}={v}' for k, v in config.items())} {outcome}."
        yield Cause(kind, finding, f"Compile the model with {config} where accuracy matters.", all_ok(table))
    if "INFERENCE_PRECISION_HINT" in needed and _computes_in_f16(runner):
        yield from _activations_overflow(comparison, "the runtime")


def _computes_in_f16(runner: RuntimeRunner) -> bool:
    precision = str((runner.config or {}).get("INFERENCE_PRECISION_HINT", "f16" if "GPU" in runner.device else ""))
    return precision == "f16" or "'float16'" in precision


def _activations_overflow(comparison: Diagnosis, who: str) -> Iterator[Cause]:
    large: dict[Node, float] = {}

    def look(step: int, value: Value, tensor: Tensor) -> Tensor:
        if tensor.is_floating_point() and tensor.numel() and not large:
            # Masks are hugely negative on purpose.
            peak = float(tensor.float().nan_to_num(0, torch.inf, 0).abs().where(tensor > -1e8, 0).max())
            if peak > rounding.F16_MAX:
                large[comparison.main.view.producer(value)] = peak
        return tensor

    comparison.main.run(comparison.steps, look)
    for node, peak in large.items():
        finding = f"The {node.label} reaches {peak:.3g}, and {who} computes in f16, which ends at 65504."
        yield Cause("f16_overflow", finding, "Compute in f32 or bf16, or scale that layer's values down.")


def _overflow(comparison: Diagnosis) -> Iterator[Cause]:
    if anchor_of(comparison.model).dtype == torch.float16:
        yield from _activations_overflow(comparison, "the model")


def _cast(comparison: Diagnosis) -> Iterator[Cause]:
    if (dtype := anchor_of(comparison.model).dtype) in (torch.float16, torch.bfloat16):
        finding = f"The model is cast to {dtype}, which rounds after every layer."
        yield Cause("cast", finding, "Check it before you cast it, or pass a larger rtol.", comparison.same_model)


def _f16_weights(comparison: Diagnosis) -> Iterator[Cause]:
    """Where one of the two has weights in f16 that the other has in f32, round the other's too."""
    if comparison.main.current is comparison.main.view:
        return
    ours, theirs = comparison.main.current.graph, comparison.reference.graph
    remedy = "Save with precision='f32', or with compress_to_fp16=False in OpenVINO, or accept it with a larger rtol."
    if theirs is None:
        is_f16 = rounding.constants_of(ours, ElementType.f16)
        if is_f16 and (moved := _noise_explains(comparison, ours, rounding.with_f16_noise)):
            yield Cause("f16_weights", f"The model's weights are rounded to f16. {moved}", remedy)
        return
    for wide, narrow, whose in ((theirs, ours, "model's"), (ours, theirs, "reference's")):
        if not (rounded := rounding.rounded_like(wide, narrow)):
            continue
        graph, overflowing = rounded
        results = comparison.run_edited(graph)
        pair = (comparison.ours, results) if wide is theirs else (results, comparison.theirs)
        if outcome := _outcome(comparison, table := comparison.comparer.compare(*pair)):
            finding = f"The {whose} weights are rounded to f16. Rounding the other side's too {outcome}."
            yield Cause("f16_weights", finding, remedy, all_ok(table))
            if overflowing:
                finding = f"The constant {overflowing[0]!r} overflows f16, and is cut off at 65504."
                yield Cause("f16_overflow", finding, remedy, all_ok(table))


def _quantization(comparison: Diagnosis) -> Iterator[Cause]:
    """Where only one of the two is quantized, see what as much rounding again does to it."""
    if comparison.same_model or comparison.main.current is comparison.main.view:
        return
    ours, theirs = comparison.main.current.graph, comparison.reference.graph
    if (is_ours := rounding.is_quantized(ours)) == rounding.is_quantized(theirs):
        return
    graph, whose = (theirs, "reference") if theirs and not is_ours else (ours, "model")
    if moved := _noise_explains(comparison, graph, rounding.with_quantization_noise) or _selection_explains(comparison):
        remedy = (
            "A gap of this size is what quantizing this model does, so judge it by its accuracy on your data. "
            "If that is too low, keep the layers that lose most in float, or fine-tune."
        )
        yield Cause("int8_rounding", f"The {whose} is quantized, and the other side is not. {moved}", remedy)


def _noise_explains(comparison: Diagnosis, graph: Graph, with_noise: Callable[[Graph], Graph]) -> str | None:
    """Rounding can't be undone. So add as much noise again, and say so if that makes a gap of the same size."""
    before, after = comparison.ours, comparison.run_edited(with_noise(graph))
    if graph is comparison.reference.graph:
        before, after = comparison.in_our_order(comparison.theirs), comparison.in_our_order(after)
    moved, gap = largest_error(comparison.comparer.compare(after, before)), largest_error(comparison.table)
    if gap <= _SAME_SIZE * moved < torch.inf:
        return f"Such rounding alone moves its outputs by {moved:.1e}, and the gap is {gap:.1e}."
    return None


def _selection_explains(comparison: Diagnosis) -> str | None:
    """Small errors change which boxes or classes a model selects, so such outputs say little. Its layers say more."""
    view = comparison.main.view
    selectors = [node for node in view.graph if node.type == "TopK" or view.op_class(node).selects_boxes]
    if not (selectors and (diff := comparison.layer_diff) and diff.corrected):
        return None
    selected = view.downstream(value for node in selectors for value in node.values) | {node.id for node in selectors}
    before = [value for value in diff.own if value.node not in selected]
    if not before or not all(error.ok for value, error in diff.own.items() if value.node in selected):
        return None
    if (own := max(diff.own[value].relative_l2 for value in before)) > _QUANTIZED_LAYER_ERROR:
        return None
    return f"No layer is off by more than {own:.1e} by itself, and that changes what the {selectors[0].label} selects."


def _plugin_quirk(comparison: Diagnosis) -> Iterator[Cause]:
    on_cpu = isinstance(comparison.reference, RuntimeRunner) and "CPU" in comparison.reference.device
    found = comparison.divergence if on_cpu else None
    if found and not found.detail and (quirk := find_quirk(found.node, found.operands)):
        finding = f"The {found.node.label} meets a known quirk: the runtime's CPU plugin {quirk.behaviour}."
        yield Cause("known_difference", finding, quirk.remedy)
