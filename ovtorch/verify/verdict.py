"""Do the outputs agree? `check` and `ovtorch export` both ask here.

Rounding noise is no fault, even where a model amplifies it or where it tips a quantizer or a ranking.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ovtorch.graph.query import QUANTIZERS
from ovtorch.ir.graph import Value
from ovtorch.verify.comparison import Comparison
from ovtorch.verify.metrics import Tolerance, is_void
from ovtorch.verify.outputs import OutputResult, Table, all_ok, pair_outputs, worst
from ovtorch.verify.ties import is_discontinuous

_JITTER = 1e-6  # the relative size of the noise that is put on the inputs
_TRIALS = 4
_CHAOS = 0.2  # an output that such noise moves by more than this would excuse anything
_MARGIN = 4  # a difference passes if it is at most this many times what the noise does
_MARGIN_IF_LAYERS_AGREE = 10


class Verdict(NamedTuple):
    table: Table  # outputs that differ by noise alone are ok, and have a note
    error: str | None = None  # why their agreement proves nothing

    @property
    def ok(self) -> bool:
        return all_ok(self.table) and not self.error


def decide(comparison: Comparison) -> Verdict:
    """A tolerance that the user gave is final. Without one, noise is allowed for."""
    table = comparison.table
    if not all_ok(table) and comparison.comparer.tolerance == Tolerance():
        table = _allowing_noise(comparison)
    if all_ok(table) and all(is_void(output.value) for outputs in comparison.ours for output in outputs):
        return Verdict(table, "There is nothing to compare: on these inputs every output is empty, NaN or infinite.")
    return Verdict(table)


def _allowing_noise(comparison: Comparison) -> Table:
    view, comparer = comparison.main.view, comparison.comparer
    if len(pair_outputs(comparison.ours[0], comparison.theirs[0])) < len(comparison.ours[0]):
        return comparison.table
    jumps = [node for node in view.graph if node.id not in view.constant and is_discontinuous(view, node)]
    # Noise that tips such a layer can move an output as far as a fault does. So each layer must agree by itself too.
    diff = comparison.layer_diff if jumps and comparison.reference.graph else None
    if diff and (diff.fault or not diff.corrected or not all_ok(comparer.compare(diff.corrected, diff.trace.outputs))):
        return comparison.table

    size, moves = _sensitivity(comparison, until_it_moves=any(node.type in QUANTIZERS for node in jumps))
    # A reference whose inner tensors are exposed fuses less. Its layers vouch for it only if its outputs stay the same.
    unexposed = comparison.in_our_order([comparison.theirs[call] for call in comparison.diffed_calls])
    faithful = diff and all_ok(comparer.compare(comparison.in_our_order(diff.trace.outputs), unexposed))
    tipped = bool(diff and diff.starts_at_a_discontinuity)
    margin = _MARGIN_IF_LAYERS_AGREE if diff else _MARGIN

    def excused(index: int, result: OutputResult) -> OutputResult:
        moved = moves[index]
        if result.ok or (result.problem and not (tipped and comparer.differs_in_count(index, result))):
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
        return replace(result, ok=True, note=f"{note}, and every layer agrees" if diff else note)

    return [[excused(index, result) for index, result in enumerate(row)] for row in comparison.table]


def _sensitivity(comparison: Comparison, *, until_it_moves: bool) -> tuple[float, list[OutputResult]]:
    """The relative size of some tiny noise on the inputs or inside, and how far it moves each output.

    A small quantized model ignores most such noise, and now and then jumps. For those, the noise grows until it does.
    """
    generator, moves = torch.Generator().manual_seed(comparison.seed), []
    takes_floats = any(spec.dtype in (torch.float32, torch.float64) for spec in comparison.model.inputs)
    # Token ids can't take noise, and an image's quantizer removes it where the pixels lie on its levels.
    places = [True, False] if takes_floats and until_it_moves else [takes_floats]
    for on_inputs, power in product(places, range(4 if until_it_moves else 1)):
        moves += list(_trials(comparison, size := _JITTER * 10**power, generator, on_inputs=on_inputs))
        if sum(not all(result.ok for result in row) for row in moves) >= _TRIALS:
            break
    return size, [max(column, key=lambda result: result.relative_l2) for column in zip(*moves, strict=True)]


def _trials(
    comparison: Comparison, size: float, generator: torch.Generator, *, on_inputs: bool
) -> Iterator[list[OutputResult]]:
    def disturbed(value: Any, share: float) -> Any:
        if not (isinstance(value, Tensor) and value.dtype in (torch.float32, torch.float64)):
            return value
        noise = torch.empty(value.shape, device="cpu").uniform_(-share, share, generator=generator)
        return value * (1 + noise.to(value.device))

    def disturb_inner(step: int, value: Value, tensor: Tensor) -> Tensor:
        if value.node in comparison.main.view.constant or not tensor.is_floating_point():
            return tensor
        # Whole numbers are positions or masks, which are exact.
        return tensor.where(tensor == tensor.round(), disturbed(tensor, size / 8))

    for _ in range(_TRIALS):
        if on_inputs:
            steps = [[disturbed(value, size) for value in values] for values in comparison.steps]
            moved, still = map(comparison.in_our_order, (comparison.reference.run(steps), comparison.theirs))
        else:  # the reference's inner tensors can't be changed, so ours are
            moved, still = comparison.main.run(comparison.steps, disturb_inner), comparison.ours
        yield worst(comparison.comparer.compare(moved, still))
