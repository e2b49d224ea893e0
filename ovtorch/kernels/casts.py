"""The casts that a forward gains when its model is cast or runs under autocast. `dtype` is the model's."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

Cast = Callable[[Any, torch.dtype], Any]


def cast(value: Any, dtype: torch.dtype) -> Any:
    """To the model's dtype. Under autocast that is still f32, and torch casts what needs it."""
    return value if dtype == torch.float32 else _on_floats(value, lambda x: x.to(dtype))


def saturate(mask: Any, dtype: torch.dtype) -> Any:
    """Cast a mask and keep it finite: with infinities, a row that is masked throughout would give NaN."""
    if dtype.itemsize >= 4:
        return cast(mask, dtype)
    limit = torch.finfo(dtype).max
    return _on_floats(mask, lambda x: x.clamp(-limit, limit).to(dtype))


def saturate_for_autocast(mask: Tensor, dtype: torch.dtype) -> Any:
    """`saturate`, before a kernel whose arguments autocast will cast again."""
    if not mask.is_meta and torch.is_autocast_enabled(mask.device.type):
        limit = torch.finfo(torch.get_autocast_dtype(mask.device.type)).max
        mask = mask.clamp(-limit, limit)
    return saturate(mask, dtype)


def widen(value: Any, dtype: torch.dtype) -> Any:
    """To at least f32."""
    least = torch.promote_types(dtype, torch.float32)
    return _on_floats(value, lambda x: x.to(torch.promote_types(x.dtype, least)))


def without_autocast(compute: Callable[[], Any], operand: Tensor) -> Any:
    """`compute()`, with autocast off on the device of `operand`."""
    with nullcontext() if operand.is_meta else torch.autocast(operand.device.type, enabled=False):
        return compute()


def _on_floats(value: Any, convert: Callable[[Tensor], Tensor]) -> Any:
    if isinstance(value, list | tuple):
        return [_on_floats(item, convert) for item in value]
    return convert(value) if isinstance(value, Tensor) and value.is_floating_point() else value
