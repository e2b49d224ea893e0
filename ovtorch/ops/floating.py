"""Integer data through kernels that only take floats."""

import torch
from torch import Tensor

from ovtorch.kernels.devices import dtype_on


def as_float(x: Tensor) -> Tensor:
    """`x` in a float dtype that holds its values."""
    return x if x.is_floating_point() else x.float() if x.element_size() < 4 else as_widest_float(x)


def as_widest_float(x: Tensor) -> Tensor:
    """`x` in float64, or in float32 on a device that has nothing wider."""
    return x.to(dtype_on(x.device, torch.float64))


def round_like(result: Tensor, source: Tensor) -> Tensor:
    """Undo `as_float`: for an integer `source`, the nearest values that its dtype has."""
    if source.is_floating_point():
        return result
    if source.dtype == torch.bool:
        return result > 0.5
    limits = torch.iinfo(source.dtype)
    return result.round().clamp(limits.min, limits.max).to(source.dtype)
