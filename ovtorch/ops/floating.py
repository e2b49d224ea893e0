"""Integer data through kernels that only take floats."""

import torch
from torch import Tensor


def as_float(x: Tensor) -> Tensor:
    """`x` in a float dtype that holds its values."""
    return x if x.is_floating_point() else x.to(torch.float32 if x.element_size() < 4 else torch.float64)


def round_like(result: Tensor, source: Tensor) -> Tensor:
    """Undo `as_float`: for an integer `source`, the nearest values that its dtype has."""
    if source.is_floating_point():
        return result
    if source.dtype == torch.bool:
        return result > 0.5
    limits = torch.iinfo(source.dtype)
    return result.round().clamp(limits.min, limits.max).to(source.dtype)
