"""A kernel's stages as the epilogue of a step, in the form that runs fastest."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from ovtorch.kernels.frozen.base import SAVED, STAGES, Grid, Stage
from ovtorch.kernels.native import library as c
from ovtorch.kernels.native.operands import (
    decoding,
    folded,
    per_channel,
    rows,
)
from ovtorch.kernels.native.plan import Planner, Unplannable

_OPS = {name: index for index, name in enumerate(STAGES)}
_MOST_LANES = 16
_CONSTANTS: WeakKeyDictionary[Stage, dict[int, Tensor]] = WeakKeyDictionary()


def epilogue(
    planner: Planner,
    x: Tensor,
    y: Tensor,
    stages: Sequence[Stage],
    others: Sequence[Tensor] = (),
    fold: int = 1,
    *,
    spreads_nan: bool = False,
) -> Any:
    """For a step from `x` to `y`. `others` have the shape of `y`, and evenly spaced rows.

    If `spreads_nan`, the step would take a NaN or an infinity to elements that don't depend on it.
    """
    found = _simplified(tuple(stages), planner.grid_of(y))

    def constant(stage: Stage) -> Any:
        if len(stage.values) not in (1, y.size(-1)):
            raise Unplannable
        return c.Constant(planner.hold(_constant(stage, fold)), len(stage.values) > 1)

    table = (c.Stage * len(found.stages))()
    for entry, stage in zip(table, found.stages, strict=True):
        entry.op = _OPS[stage.op]
        if isinstance(stage.operand, Tensor):
            entry.constant = constant(stage)
        elif stage.operand == SAVED:
            entry.source = c.SAVED
        elif stage.operand is not None:
            entry.source, entry.other = c.OTHER, rows(planner, folded(other := others[stage.operand], fold))
            if steps := decoding(planner, other):
                entry.constant, entry.low = map(constant, steps)
    may_meet_nan = not found.keeps_finite or any(each.is_floating_point() for each in (x, *others))
    ending = c.Epilogue(found.from_integers, stages=planner.hold(table), count=len(table))
    ending.reports_nan = may_meet_nan and (spreads_nan or bool(found.encoding))
    ending.y = rows(planner, folded(y, fold))
    if found.scaling:
        ending.scale, ending.bias = map(constant, found.scaling)
    if found.encoding:
        ending.to_levels, ending.first_level = map(constant, found.encoding)
    return ending


def _constant(stage: Stage, fold: int) -> Tensor:
    known = _CONSTANTS.setdefault(stage, {})
    if fold not in known:
        known[fold] = per_channel(stage.values.float().repeat(fold if len(stage.values) > 1 else _MOST_LANES))
    return known[fold]


def varies(stages: Sequence[Stage]) -> bool:
    """Whether they treat channels differently."""
    return any(isinstance(stage.operand, Tensor) and len(stage.values) > 1 for stage in stages)


class _Simplified(NamedTuple):
    from_integers: bool
    scaling: tuple[Stage, ...]  # a product and a sum that come first, or nothing
    stages: tuple[Stage, ...]
    encoding: tuple[Stage, ...]  # a product and a difference that give the codes, or nothing
    keeps_finite: bool  # finite values give no NaN


@lru_cache(maxsize=4096)
def _simplified(stages: tuple[Stage, ...], grid: Grid | None) -> _Simplified:
    """With a `grid`, the results lie on it and are stored as its codes."""
    constants = (stage.values for stage in stages if isinstance(stage.operand, Tensor))
    keeps_finite = all(values.isfinite().all() for values in constants) and all(s.op != "div" for s in stages)
    from_integers = _are(stages[:1], "from_integers")
    stages, encoding = _without_decoding(stages[from_integers:], grid) if grid else (stages[from_integers:], ())
    scaling = stages[:2] if _are(stages[:2], "mul", "add") else ()
    rest = [stage for stage in stages[len(scaling) :] if not (stage.equals("add", 0) or stage.equals("mul", 1))]
    while encoding and rest and _is_left_to_the_store(rest[-1], *encoding):
        rest.pop()
    return _Simplified(from_integers, scaling, tuple(rest), encoding, keeps_finite)


def _without_decoding(stages: tuple[Stage, ...], grid: Grid) -> tuple[tuple[Stage, ...], tuple[Stage, ...]]:
    """A quantizer has computed the codes on its way. Any other value on the grid is encoded again."""
    quantizer, decoding = stages[-5:], zip(stages[-2:], grid.decoding, strict=False)
    if _are(quantizer, "mul", "sub", "round", "mul", "add") and all(
        torch.equal(a.values, b.values) for a, b in decoding
    ):
        return stages[:-5], quantizer[:2]
    return stages, grid.encoding


def _is_left_to_the_store(stage: Stage, scale: Stage, first: Stage) -> bool:
    """The store saturates, so a clamp at the ends of the codes does nothing."""
    if not (_are((stage,), "clamp_min") or _are((stage,), "clamp_max")):
        return False
    codes = (stage.values * scale.values - first.values).round()
    return bool((codes <= 0 if stage.op == "clamp_min" else codes >= 255).all())


def _are(stages: tuple[Stage, ...], *ops: str) -> bool:
    """Whether they are these ops, and read no other tensor."""
    return tuple(stage.op for stage in stages) == ops and not any(isinstance(s.operand, int) for s in stages)
