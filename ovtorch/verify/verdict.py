"""Differences that are no fault: rounding noise that the model amplifies, or that tips a quantizer or a ranking."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ovtorch.graph.query import QUANTIZERS
from ovtorch.ir.graph import Value
from ovtorch.verify.comparison import Comparison
from ovtorch.verify.outputs import OutputResult, Table, all_ok, pair_outputs, worst
from ovtorch.verify.subgraph import varying
from ovtorch.verify.ties import is_discontinuous

_JITTER = 1e-6
_TRIALS = 4
_CHAOS = 0.2  # an output that moves more than this would excuse anything
_MARGIN = 4
_MARGIN_IF_LAYERS_AGREE = 10


def allow_for_noise(comparison: Comparison) -> Table:
    """The case's table, in which the outputs that differ by noise alone pass."""
    if len(pair_outputs(comparison.ours[0], comparison.theirs[0])) < len(comparison.ours[0]):
        return comparison.table
    graph, moving = comparison.graph_runner.graph, varying(comparison.graph_runner.graph)
    choices = [node for node in graph if node.id in moving and is_discontinuous(graph, node)]
    # A tipped choice can move an output as far as a fault does, so the layers must vouch for the model too.
    diff = comparison.layer_diff if choices and comparison.their_graph else None
    if diff and (diff.fault or not diff.corrected):
        return comparison.table
    if diff and diff.corrected and not all_ok(comparison.comparer.compare(diff.corrected, diff.trace.outputs)):
        return comparison.table

    quantized = any(node.type in QUANTIZERS for node in choices)
    size, moves = _sensitivity(comparison, until_it_moves=quantized)
    unexposed = comparison.in_our_order(comparison.on_diffed_calls(comparison.theirs))
    faithful = diff and all_ok(comparison.comparer.compare(comparison.in_our_order(diff.trace.outputs), unexposed))
    tipped = bool(diff and diff.starts_at_a_discontinuity)
    margin = _MARGIN_IF_LAYERS_AGREE if diff else _MARGIN

    def judged(index: int, result: OutputResult) -> OutputResult:
        moved = moves[index]
        if result.ok or (result.problem and not (tipped and _is_a_count(comparison, index, result))):
            return result
        within = result.relative_l2 <= margin * moved.relative_l2
        within &= bool(diff) or result.max_abs <= margin * moved.max_abs
        if within and (diff or (moved.relative_l2 < _CHAOS and not moved.problem)):
            note = f"noise of {size:g} moves the reference itself by {moved.relative_l2:.1e}"
        elif diff and diff.f16_weights and faithful:
            note = "the runtime rounds the dequantised weights to f16"
        elif tipped and faithful:
            note = "rounding noise tipped a near tie"
        else:
            return result
        return replace(result, ok=True, note=note + ", and every layer agrees" * bool(diff))

    return [[judged(index, result) for index, result in enumerate(row)] for row in comparison.table]


def _is_a_count(comparison: Comparison, index: int, result: OutputResult) -> bool:
    """Whether the output has a row for each detection, so that a near tie may change its length."""
    declared = comparison.graph_runner.graph.port(comparison.graph_runner.graph.results[index].inputs[0]).shape
    return index in comparison.comparer.detections and None in declared and "shape" in (result.problem or "")


def _sensitivity(comparison: Comparison, *, until_it_moves: bool) -> tuple[float, list[OutputResult]]:
    """How far each output moves when the inputs are disturbed by a tiny share, and that share.

    A small quantized model ignores most such noise, and now and then jumps. There, it grows until that happens.
    """
    generator, moves = torch.Generator().manual_seed(comparison.seed), []
    for size in (_JITTER * 10**power for power in range(4 if until_it_moves else 1)):
        moves += list(_trials(comparison, size, generator))
        if sum(not all(result.ok for result in row) for row in moves) >= _TRIALS:
            break
    return size, [max(column, key=lambda result: result.relative_l2) for column in zip(*moves, strict=True)]


def _trials(comparison: Comparison, size: float, generator: torch.Generator) -> Iterator[list[OutputResult]]:
    def disturbed(value: Any, share: float) -> Any:
        if not (isinstance(value, Tensor) and value.dtype in (torch.float32, torch.float64)):
            return value
        noise = torch.empty(value.shape, device="cpu").uniform_(-share, share, generator=generator)
        return value * (1 + noise.to(value.device))

    def disturb_inner(step: int, value: Value, tensor: Tensor) -> Tensor:
        # Whole numbers are positions or masks, which are exact.
        is_rounded = value.node in moving and tensor.is_floating_point()
        return tensor.where(tensor == tensor.round(), disturbed(tensor, size / 8)) if is_rounded else tensor

    moving = varying(comparison.graph_runner.graph)
    takes_floats = any(spec.dtype in (torch.float32, torch.float64) for spec in comparison.model.inputs)
    for _ in range(_TRIALS):
        if takes_floats:
            moved = comparison.reference.run(
                [[disturbed(value, size) for value in values] for values in comparison.steps]
            )
            table = comparison.comparer.compare(
                comparison.in_our_order(moved), comparison.in_our_order(comparison.theirs)
            )
        else:  # token ids can't be disturbed, and the runtime's inner tensors are out of reach
            table = comparison.comparer.compare(
                comparison.graph_runner.run(comparison.steps, disturb_inner), comparison.ours
            )
        yield worst(table)
