"""FakeQuantize on the CPU: one pass each way, which keeps the layout and saves a byte for each element.

`ops.quantize.fake_quantize` defines the result. Under autograd it takes about ten times as long, and so does
`torch.fake_quantize_per_tensor_affine`. `quantize.cpp` trusts its sizes, so they are all checked here.
"""

import math
from collections.abc import Sequence
from ctypes import c_int64, c_void_p
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ovtorch.kernels.compiler import Source
from ovtorch.kernels.eager import is_untraced

_LEAST_ELEMENTS = 1 << 14  # a model with only smaller tensors isn't worth a call of the compiler
_SOURCE = Source(
    Path(__file__).with_suffix(".cpp"),
    ("-ffp-contract=off", "-fno-trapping-math"),
    dict.fromkeys(("forward", "backward"), (c_void_p,) * 5),
    "An int8 model takes about twice as long to train or run without them.",
)


def fused_fake_quantize(data: Tensor, ranges: Sequence[Tensor], levels: int) -> Tensor | None:
    """None unless the four ranges are fixed, rise, and vary along one axis at most."""
    if not (is_untraced(data, *ranges) and _suits(data, ranges)):
        return None
    low, high, start, end = torch.broadcast_tensors(*ranges)
    sizes = (1,) * (data.ndim - low.ndim) + low.shape
    fits = len(sizes) == data.ndim and all(size in (1, full) for size, full in zip(sizes, data.shape, strict=True))
    span = high - low
    if not (fits and max(sizes) == span.numel() and (span > levels * torch.finfo(span.dtype).tiny).all()):
        return None
    table = torch.stack([low, high, torch.full_like(span, levels - 1) / span, start, (end - start) / (levels - 1)])
    return _FakeQuantize.apply(data, table.contiguous().view(-1, *sizes)) if _SOURCE.library() else None


def _suits(data: Tensor, ranges: Sequence[Tensor]) -> bool:
    return (
        data.is_cpu
        and data.dtype in (torch.float32, torch.bfloat16)
        and data.numel() >= _LEAST_ELEMENTS
        and all(end.is_cpu and end.dtype == torch.float32 and not end.requires_grad for end in ranges)
    )


class _FakeQuantize(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, data: Tensor, table: Tensor) -> Tensor:
        is_inside = torch.empty_like(data, dtype=torch.bool)
        _, _, scale, _, step = table
        ctx.save_for_backward(is_inside, scale * step)
        return _run("forward", table, data, is_inside)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        is_inside, slope = ctx.saved_tensors
        is_batched = not torch._C._has_storage(grad)  # by `is_grads_batched`
        if torch.is_grad_enabled() or not is_untraced(grad) or is_batched:
            return torch.where(is_inside, grad * slope, 0), None
        return _run("backward", slope.contiguous()[None], grad, is_inside), None


def _run(name: str, table: Tensor, values: Tensor, is_inside: Tensor) -> Tensor:
    """The result lies in memory as `is_inside` does. Each row of `table` broadcasts to `values`."""
    result = torch.empty_like(is_inside, dtype=values.dtype)
    values = values if values.stride() == result.stride() else result.copy_(values)
    if is_inside.stride() != result.stride():  # a hook on saved tensors has given it back with gaps
        is_inside = is_inside.clone()
    channels, count = math.prod(table.shape[1:]), result.numel()
    inner = count if channels == 1 else result.stride(table.shape[1:].index(channels))
    job = count // (channels * inner), channels, inner, values.dtype == torch.bfloat16, torch.get_num_threads()
    addresses = (tensor.data_ptr() for tensor in (table, values, result, is_inside))
    getattr(_SOURCE.library(), name)((c_int64 * len(job))(*job), *addresses)
    return result
