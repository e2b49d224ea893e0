"""Why outputs differ. Each cause is tested by an experiment that would remove or reproduce the difference."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ovtorch.graph.query import QUANTIZERS
from ovtorch.ir.constant import Constant, PackedConstant, TensorConstant
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.ir.types import ElementType
from ovtorch.nn.introspection import anchor_of
from ovtorch.verify.comparison import Comparison
from ovtorch.verify.outputs import Table, all_ok, largest_error
from ovtorch.verify.plugin_quirks import find_quirk
from ovtorch.verify.runners import Results, RuntimeRunner
from ovtorch.verify.runtime import EXACT, RuntimeFailure
from ovtorch.verify.subgraph import varying

_F16_MAX = torch.finfo(torch.float16).max
_SETTINGS = {
    "INFERENCE_PRECISION_HINT": ("inference_precision", "computes in a 16-bit float type (bf16 where a CPU has it)"),
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": ("dynamic_quantization", "quantizes activations for compressed weights"),
    "KV_CACHE_PRECISION": ("kv_cache", "keeps the KV cache in fewer bits (u8 by default)"),
    "LP_TRANSFORMS_MODE": ("int8_kernels", "runs quantized layers with integer kernels"),
    "EXECUTION_MODE_HINT": ("execution_mode", "trades accuracy for speed"),
}
_SAME_SIZE = 3  # noise explains a difference if it makes one of at least this fraction


@dataclass(frozen=True)
class Cause:
    kind: str
    finding: str
    remedy: str
    complete: bool = True  # it accounts for the whole difference


def find_causes(comparison: Comparison) -> list[Cause]:
    causes: list[Cause] = []
    # Rounding never changes a dtype, or removes an output.
    if any(
        "reference" in (result.problem or "") and "shape" not in (result.problem or "")
        for result in comparison.table[0]
    ):
        return causes
    for experiment in (_settings, _overflow, _f16_weights, _quantization, _cast, _known_difference):
        with suppress(RuntimeFailure, IRError):  # an experiment that can't be run proves nothing
            causes += experiment(comparison)
        if any(cause.complete for cause in causes):
            break
    return causes


def _outcome(comparison: Comparison, table: Table) -> str | None:
    """How an experiment changed the difference, or None if it hardly did."""
    before, after = largest_error(comparison.table), largest_error(table)
    if all_ok(table):
        return f"closes the gap, from {before:.1e} to {after:.1e}"
    return f"narrows the gap from {before:.1e} to {after:.1e}" if after < before / 2 else None


def _settings(comparison: Comparison) -> Iterator[Cause]:
    """Start from the exact settings, and give up each one that makes no difference."""
    side = next((s for s in (comparison.reference, comparison.subject) if isinstance(s, RuntimeRunner)), None)
    if side is None or side.config is None:
        return
    given, is_reference = dict(side.config), side is comparison.reference

    def run(keys: list[str]) -> Results:
        config = given | {key: EXACT[key] for key in keys}
        results = replace(side, config=config, optional=keys).run(comparison.steps)
        return comparison.in_our_order(results) if is_reference else results

    needed = [key for key in _SETTINGS if str(given.get(key)) != EXACT[key]]
    exact = run(needed)
    table = (
        comparison.comparer.compare(comparison.ours, exact)
        if is_reference
        else comparison.comparer.compare(exact, comparison.theirs)
    )
    if not (outcome := _outcome(comparison, table)):
        return
    for key in needed[::-1]:  # the mode goes first, since it implies others
        fewer = [other for other in needed if other != key]
        change = comparison.comparer.compare(run(fewer), exact)
        needed = fewer if all_ok(change) or largest_error(change) <= largest_error(table) else needed
    config = {key: EXACT[key] for key in needed}
    for key in needed:
        kind, habit = _SETTINGS[key]
        finding = f"The runtime {habit}. {' with '.join(f'{k}={v}' for k, v in config.items())} {outcome}."
        yield Cause(kind, finding, f"Compile the model with {config} where accuracy matters.", all_ok(table))
    if "INFERENCE_PRECISION_HINT" in needed and _computes_in_f16(side):
        yield from _activations_overflow(comparison, "the runtime")


def _computes_in_f16(side: RuntimeRunner) -> bool:
    precision = str((side.config or {}).get("INFERENCE_PRECISION_HINT", "f16" if "GPU" in side.device else ""))
    return precision == "f16" or "'float16'" in precision


def _activations_overflow(comparison: Comparison, who: str) -> Iterator[Cause]:
    large: dict[Node, float] = {}

    def look(step: int, value: Value, tensor: Tensor) -> Tensor:
        if tensor.is_floating_point() and tensor.numel() and not large:
            # Masks are hugely negative on purpose.
            peak = float(tensor.float().nan_to_num(0, torch.inf, 0).abs().where(tensor > -1e8, 0).max())
            if peak > _F16_MAX:
                large[comparison.graph_runner.graph.producer(value)] = peak
        return tensor

    comparison.graph_runner.run(comparison.steps, look)
    for node, peak in large.items():
        finding = f"The {node.label} reaches {peak:.3g}, and {who} computes in f16, which ends at 65504."
        yield Cause("f16_overflow", finding, "Compute in f32 or bf16, or scale that layer's values down.")


def _overflow(comparison: Comparison) -> Iterator[Cause]:
    if anchor_of(comparison.model).dtype == torch.float16:
        yield from _activations_overflow(comparison, "the model")


def _cast(comparison: Comparison) -> Iterator[Cause]:
    if (dtype := anchor_of(comparison.model).dtype) in (torch.float16, torch.bfloat16):
        finding = f"The model is cast to {dtype}, which rounds after every layer."
        yield Cause("cast", finding, "Check it before you cast it, or pass a larger rtol.", comparison.same_model)


def _constants(graph: Graph | None, *types: ElementType) -> list[tuple[Node, Constant]]:
    nodes = graph.walk() if graph else ()
    return [(node, node.constant) for node in nodes if node.constant and node.constant.element_type in types]


def _f16_weights(comparison: Comparison) -> Iterator[Cause]:
    """Give the f32 side the other side's f16 weights, wherever these are its own but for rounding."""
    ours, theirs = comparison.graph_runner.current, comparison.their_graph
    if comparison.same_model or ours is comparison.graph_runner.graph:
        return
    remedy = "Save with precision='f32', or with compress_to_fp16=False in OpenVINO, or accept it with a larger rtol."
    if theirs is None:
        if _constants(ours, ElementType.f16) and (moved := _noise_explains(comparison, ours, _dither_f16)):
            yield Cause("f16_weights", f"The model's weights are rounded to f16. {moved}", remedy)
        return
    for wide, narrow, whose in ((theirs, ours, "model's"), (ours, theirs, "reference's")):
        halves = {_digest(stored.values()) for _, stored in _constants(narrow, ElementType.f16)}
        graph, rounded, clamped = wide.copy(), 0, []
        for node, stored in _constants(graph, ElementType.f32, ElementType.f16) if halves else ():
            values = stored.values()
            if not torch.equal(half := _to_f16(values), values) and _digest(half) in halves:
                node.constant = _RoundedToF16(stored.element_type, stored.shape, stored)
                clamped += [node.name] * bool((values.abs() > _F16_MAX).logical_and(values > -1e30).any())
                rounded += 1
        if not rounded:
            continue
        results = comparison.run_edited(graph)
        table = comparison.comparer.compare(
            *((comparison.ours, results) if wide is theirs else (results, comparison.theirs))
        )
        if outcome := _outcome(comparison, table):
            finding = f"The {whose} weights are rounded to f16. Rounding the other side's too {outcome}."
            yield Cause("f16_weights", finding, remedy, all_ok(table))
            if clamped:
                finding = f"The constant {clamped[0]!r} overflows f16, and is cut off at 65504."
                yield Cause("f16_overflow", finding, remedy, all_ok(table))


@dataclass(frozen=True, eq=False)
class _RoundedToF16(Constant):
    """Rounds when it is written, so that no second copy of the weights is held."""

    source: Constant

    def raw(self) -> Tensor:
        return TensorConstant.of(_to_f16(self.source.values()), self.element_type).raw()


def _to_f16(values: Tensor) -> Tensor:
    return values.clamp(-_F16_MAX, _F16_MAX).half().float()


def _digest(values: Tensor) -> bytes:
    # Converters flush the smallest values to zero, so those can't take part.
    halves = values.where(values.abs() >= 2**-14, 0).half().reshape(-1)
    return hashlib.sha256(halves.numpy().tobytes()).digest()


def _quantization(comparison: Comparison) -> Iterator[Cause]:
    """Take the quantizers out of the quantized side, and round its weights a second time."""
    ours, theirs = comparison.graph_runner.current, comparison.their_graph
    if comparison.same_model or ours is comparison.graph_runner.graph or _is_quantized(ours) == _is_quantized(theirs):
        return
    graph, whose = (theirs, "reference") if theirs and _is_quantized(theirs) else (ours, "model")
    if moved := _noise_explains(comparison, graph, _requantize):
        remedy = "Judge it by accuracy on your data. If that is too low, keep the worst layers in float, or fine-tune."
        yield Cause("int8_rounding", f"The {whose} is quantized, and the other side is not. {moved}", remedy)


def _integer_weights(graph: Graph) -> list[tuple[Node, Constant]]:
    readers, narrow = graph.consumers(), [kind for kind in ElementType if kind.name[0] in "iu" and 1 < kind.bits <= 8]

    def is_weight(node: Node) -> bool:
        converts = [reader for reader, _ in readers[Value(node.id)] if reader.type == "Convert"]
        return any(user.type != "Subtract" or port == 0 for c in converts for user, port in readers[Value(c.id)])

    return [(node, stored) for node, stored in _constants(graph, *narrow) if stored.numel >= 16 and is_weight(node)]


def _is_quantized(graph: Graph | None) -> bool:
    return graph is not None and (any(node.type in QUANTIZERS for node in graph) or bool(_integer_weights(graph)))


def _requantize(graph: Graph, generator: torch.Generator) -> None:
    for node, stored in _integer_weights(graph):
        values = stored.values()
        # A step for one value in twelve has the variance of rounding.
        chance = torch.rand(values.shape, generator=generator)
        up, down = (chance < 1 / 24) & (values < values.max()), (chance > 23 / 24) & (values > values.min())
        moved = values + up.to(values.dtype) - down.to(values.dtype)
        raw = TensorConstant(stored.element_type, stored.shape, moved).raw()
        node.constant = PackedConstant(stored.element_type, stored.shape, raw)
    moving = varying(graph)
    for node in graph.in_order():
        ranges = [graph.producer(value).constant for value in node.inputs[1:]]
        rescales = len(ranges) == 4 and all(ranges) and not torch.equal(*(r.values() for r in ranges[1::2] if r))
        if node.type in QUANTIZERS and not rescales and (node.id in moving or ranges[0]):
            graph.redirect({Value(node.id): node.inputs[0]})
    graph.prune()


def _dither_f16(graph: Graph, generator: torch.Generator) -> None:
    for node, stored in _constants(graph, ElementType.f16):
        values = stored.values().half()
        if values.numel() > 1:
            chance = torch.rand(values.shape, generator=generator)
            towards = torch.where(chance < 0.5, values * 2, values / 2).clamp(-_F16_MAX, _F16_MAX)
            moved = torch.where((chance - 0.5).abs() > 11 / 24, values.nextafter(towards), values)
            node.constant = TensorConstant(stored.element_type, stored.shape, moved)


def _noise_explains(
    comparison: Comparison, graph: Graph, disturb: Callable[[Graph, torch.Generator], None]
) -> str | None:
    """Where the unrounded values are lost, see whether as much noise again makes a difference of the same size."""
    disturb(variant := graph.copy(), torch.Generator().manual_seed(0))
    results, gap = comparison.run_edited(variant), largest_error(comparison.table)
    before = comparison.ours if graph is comparison.graph_runner.current else comparison.in_our_order(comparison.theirs)
    after = results if graph is comparison.graph_runner.current else comparison.in_our_order(results)
    moved = largest_error(comparison.comparer.compare(after, before))
    if gap <= _SAME_SIZE * moved < torch.inf:
        return f"Such rounding alone moves its outputs by {moved:.1e}, and the gap is {gap:.1e}."
    return None


def _known_difference(comparison: Comparison) -> Iterator[Cause]:
    if not (
        isinstance(comparison.reference, RuntimeRunner)
        and "CPU" in comparison.reference.device
        and (divergence := comparison.divergence)
    ):
        return
    if not divergence.detail and (quirk := find_quirk(divergence.node, divergence.operands)):
        finding = f"The {divergence.node.label} is in a known quirk: the runtime's CPU plugin {quirk.behaviour}."
        yield Cause("known_difference", finding, quirk.remedy)
