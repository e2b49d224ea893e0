"""A kernel's stages in the form that its epilogue runs fastest."""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from ovtorch.kernels.frozen.base import Grid, Stage


class Simplified(NamedTuple):
    from_integers: bool
    scaling: tuple[Stage, ...]  # a product and a sum that come first, or nothing
    stages: tuple[Stage, ...]
    encoding: tuple[Stage, ...]  # a product and a difference that give the codes, or nothing
    keeps_finite: bool  # finite values give no NaN


@lru_cache(maxsize=4096)
def simplified(stages: tuple[Stage, ...], grid: Grid | None) -> Simplified:
    """With a `grid`, the results lie on it and are stored as its codes."""
    constants = (stage.values for stage in stages if isinstance(stage.operand, Tensor))
    keeps_finite = all(values.isfinite().all() for values in constants) and all(s.op != "div" for s in stages)
    from_integers = _are(stages[:1], "from_integers")
    stages, encoding = _without_decoding(stages[from_integers:], grid) if grid else (stages[from_integers:], ())
    scaling = stages[:2] if _are(stages[:2], "mul", "add") else ()
    rest = [stage for stage in stages[len(scaling) :] if not (stage.equals("add", 0) or stage.equals("mul", 1))]
    while encoding and rest and _is_left_to_the_store(rest[-1], *encoding):
        rest.pop()
    return Simplified(from_integers, scaling, tuple(rest), encoding, keeps_finite)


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
