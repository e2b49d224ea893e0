"""Telling how far training has moved a weight, without keeping a copy of it.

A weight's baseline is a few hundred numbers, taken when it is loaded. Its length tells which of two forms it has:

- a sample of evenly spaced values, which costs nothing but can miss changes to a few rows;
- a count sketch, in which each number sums some of the values with random signs. Every value counts, and the distance
  between two sketches is close to that between their weights.

Pickles hold baselines, so neither form may change.
"""

import hashlib
import math
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.ir.types import ElementType

_SAMPLES = 256
_BUCKETS = 257
_ROWS = 256
_CHUNK = _ROWS * _BUCKETS  # values at a time, few enough to stay in the CPU's cache
_NOTABLE_LOSS = 0.1  # rounding error, relative to what training changed
_F32_NOISE = 2.0**-22


def baseline_of(values: Tensor, element_type: ElementType) -> Tensor:
    """Only 16-bit weights are rounded by default, so only they are worth the pass that a sketch takes."""
    values = values.detach()
    return _sketch(values) if element_type.bits == 16 and values.numel() > _SAMPLES else _sample(values)


def rounding_erases(values: Tensor, baseline: Tensor | None, dtype: torch.dtype) -> bool:
    """Whether `dtype` can't hold these values, or would lose much of how they have changed since the baseline."""
    error, overflows = _rounding_error(values, dtype)
    return overflows or is_notable(error, values, baseline, dtype)


def is_notable(error: float, values: Tensor, baseline: Tensor | None, dtype: torch.dtype = torch.float32) -> bool:
    """Whether an error of this L2 norm, from storing `values` in `dtype`, is much of how they have changed."""
    if not error or baseline is None:
        return False
    baseline = baseline.cpu()
    if len(baseline) == _BUCKETS:
        change = float((_sketch(values) - baseline).norm())
        is_untrained = change <= 1e-12 * float(baseline.norm())
    else:
        change = float((_sample(values) - baseline).norm()) * math.sqrt(values.numel() / len(baseline))
        # If `dtype` held the weight exactly and no longer does, the sample has missed the change.
        is_untrained = not change and not torch.equal(baseline, baseline.to(dtype).double())
    return not (is_untrained or error <= _NOTABLE_LOSS * change)


def _rounding_error(values: Tensor, dtype: torch.dtype) -> tuple[float, bool]:
    """Its L2 norm, and whether a finite value becomes infinite."""
    squares = 0.0
    for chunk in values.reshape(-1).split(4 * _CHUNK) if values.dtype != dtype else ():
        chunk = chunk.to("cpu", torch.float32)
        error = (chunk.to(dtype).float() - chunk).abs_().nan_to_num_(0.0, torch.inf)
        if chunk.numel() and error.max():
            squares += float(error.masked_fill_(error <= _F32_NOISE * chunk.abs(), 0).double().square().sum())
    return math.sqrt(squares), math.isinf(squares)


def _sample(values: Tensor) -> Tensor:
    count = values.numel()
    picks = torch.linspace(0, count - 1, min(count, _SAMPLES), dtype=torch.float64, device="cpu").long()
    return values.take(picks.to(values.device)).cpu().double()


def _sketch(values: Tensor) -> Tensor:
    signs, sums = _signs(), torch.zeros(_BUCKETS, dtype=torch.float64, device="cpu")
    for index, chunk in enumerate(values.reshape(-1).split(_CHUNK)):
        rows = chunk.cpu() if len(chunk) == _CHUNK else F.pad(chunk.cpu(), (0, -len(chunk) % _BUCKETS))
        rows = rows.view(-1, _BUCKETS)
        sums += (rows * signs[: len(rows)]).sum(0, dtype=torch.float64) * signs[index % _ROWS]
    return sums


@cache
def _signs() -> Tensor:
    """They come from a hash, since a random generator may change from one PyTorch to the next."""
    noise = torch.frombuffer(bytearray(hashlib.shake_128(b"ovtorch").digest(_CHUNK)), dtype=torch.uint8)
    return (1 - 2 * (noise & 1).float()).view(_ROWS, _BUCKETS)
