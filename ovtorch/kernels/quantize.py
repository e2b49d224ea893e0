"""Quantizers on the CPU, in one pass each way at most. `quantize.cpp` trusts its sizes, so they are all checked here.

`ops.quantize.fake_quantize` defines the result for activations. Under autograd it takes about ten times as long, and so
does `torch.fake_quantize_per_tensor_affine`.
"""

from collections.abc import Sequence
from ctypes import c_float, c_int64, c_void_p
from typing import Any

import torch
from torch import Tensor

from ovtorch.kernels.compiler import Source
from ovtorch.kernels.eager import is_untraced

_LEAST_ELEMENTS = 1 << 14  # a model with only smaller tensors isn't worth a call of the compiler
_MOST_LEVELS = 1 << 22  # see `ROUNDER`
_REFUSED, _ALL_INSIDE = 0, 1
_SOURCE = Source(
    "quantize.cpp",
    (),
    {
        "forward": (c_void_p, c_void_p, c_int64, *[c_void_p] * 4),
        "backward": (c_void_p,) * 5,
        "round_weight": (*[c_void_p] * 5, c_float, c_float),
    },
    "An int8 model takes about twice as long to train or run without them.",
)


def fused_fake_quantize(data: Tensor, ranges: Sequence[Tensor], levels: int) -> Tensor | None:
    """None unless the four ranges are fixed, rise, and vary along one axis at most. It keeps the layout."""
    if not (is_untraced(data, *ranges) and _suits(data, ranges) and levels <= _MOST_LEVELS):
        return None
    ranges = ranges if len({end.shape for end in ranges}) == 1 else torch.broadcast_tensors(*ranges)
    sizes = (1,) * (data.ndim - ranges[0].ndim) + ranges[0].shape
    fits = len(sizes) == data.ndim and all(size in (1, full) for size, full in zip(sizes, data.shape, strict=True))
    if not (fits and max(sizes) == ranges[0].numel() and _SOURCE.library()):
        return None
    return _FakeQuantize.apply(data, [end.contiguous() for end in ranges], sizes, levels)


def fused_rounding(weight: Tensor, scale: Tensor, zero_point: Tensor | None, limits: Sequence[float]) -> Tensor | None:
    """A weight that is being trained, as its nearest integer codes stand for it. Its gradient passes unchanged.

    None unless the scale and the zero point are fixed, and vary along the same first axes.
    """
    grid = [scale] if zero_point is None else [scale, zero_point]
    is_trained = weight.requires_grad and torch.is_grad_enabled()
    if not (is_trained and is_untraced(weight, *grid) and weight.is_cpu and _are_fixed(grid)):
        return None
    axes = max((axis + 1 for axis, size in enumerate(scale.shape) if size > 1), default=0)
    fits = scale.shape == grid[-1].shape and (
        not axes or scale.shape == (*weight.shape[:axes], *[1] * (weight.ndim - axes))
    )
    is_plain = weight.dtype == torch.float32 and weight.numel() and limits[1] < _MOST_LEVELS
    if not (fits and is_plain and _SOURCE.library()):
        return None
    return _Rounding.apply(weight.contiguous(), [part.contiguous() for part in grid], limits)


def _are_fixed(parts: Sequence[Tensor]) -> bool:
    return all(part.is_cpu and part.dtype == torch.float32 and not part.requires_grad for part in parts)


def _suits(data: Tensor, ranges: Sequence[Tensor]) -> bool:
    return (
        data.is_cpu
        and data.dtype in (torch.float32, torch.bfloat16)
        and data.numel() >= _LEAST_ELEMENTS
        and _are_fixed(ranges)
    )


class _FakeQuantize(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, data: Tensor, ranges: list[Tensor], sizes: tuple[int, ...], levels: int) -> Tensor | None:
        is_inside, slope = torch.empty_like(data, dtype=torch.bool), ranges[0].new_empty(sizes)
        data, result, job = _laid_out(data, is_inside, sizes)
        ends = (c_void_p * len(ranges))(*map(Tensor.data_ptr, ranges))
        library: Any = _SOURCE.library()
        outcome = library.forward(job, ends, levels, *map(Tensor.data_ptr, (data, result, is_inside, slope)))
        ctx.passes_all = outcome == _ALL_INSIDE and all(map(torch.equal, ranges[:2], ranges[2:]))
        ctx.save_for_backward(is_inside, slope)
        return None if outcome == _REFUSED else result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        return grad if ctx.passes_all else _masked(grad, *ctx.saved_tensors), None, None, None


class _Rounding(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, grid: list[Tensor], limits: Sequence[float]) -> Tensor:
        runs = weight.view(count := grid[0].numel(), -1)
        _, result, job = _laid_out(runs, runs, (count, 1))
        scale, zero_point, *_ = *map(Tensor.data_ptr, grid), None
        library: Any = _SOURCE.library()
        library.round_weight(job, scale, zero_point, weight.data_ptr(), result.data_ptr(), *limits)
        return result.view_as(weight)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return grad, None, None


def _masked(grad: Tensor, is_inside: Tensor, slope: Tensor) -> Tensor:
    is_batched = not torch._C._has_storage(grad)  # by `is_grads_batched`
    if torch.is_grad_enabled() or not is_untraced(grad) or is_batched:
        return torch.where(is_inside, grad * slope, 0)
    grad, result, job = _laid_out(grad, is_inside, slope.shape)
    if is_inside.stride() != result.stride():  # a hook on saved tensors has given it back with gaps
        is_inside = is_inside.clone()
    slope = slope.contiguous()
    library: Any = _SOURCE.library()
    library.backward(job, *map(Tensor.data_ptr, (slope, grad, result, is_inside)))
    return result


def _laid_out(values: Tensor, like: Tensor, sizes: Sequence[int]) -> tuple[Tensor, Tensor, Any]:
    """The values and room for a result, both in memory as `like` is, and the `Job` for ranges of these sizes."""
    result = torch.empty_like(like, dtype=values.dtype)
    values = values if values.stride() == result.stride() else result.copy_(values)
    channels, count = max(sizes), result.numel()
    inner = count if channels == 1 else result.stride(sizes.index(channels))
    threads = torch.get_num_threads() if count >= _LEAST_ELEMENTS else 1
    job = count // (channels * inner), channels, inner, values.element_size(), threads
    return values, result, (c_int64 * len(job))(*job)
