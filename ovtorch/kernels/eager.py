"""Faster ways to do common steps. They keep nothing between calls, and step aside for tracers and casts."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn import functional as F

_CPU = torch.cpu.get_capabilities()
_IS_AMD, _HAS_AVX512 = "AMD" in _CPU.get("cpu_name", ""), bool(_CPU.get("avx512_f"))
_MKL_IS_SLOW = _IS_AMD and _HAS_AVX512
# From so many weights, rows and multiplications on, oneDNN repays the time that it takes to find its kernel.
_LEAST_WEIGHTS = 1 << 17 if _MKL_IS_SLOW else 1 << 19
_LEAST_ROWS, _LEAST_WORK = (1, 1 << 21) if _IS_AMD else (16, 1 << 23)
_MOST_ROWS = math.inf if _HAS_AVX512 else 128  # with AVX2 alone, MKL multiplies faster once it has copied the weight


def is_untraced(*tensors: Tensor | None) -> bool:
    """Whether no compiler, transform or tensor subclass stands between the code and its values."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or torch._C._are_functorch_transforms_active():
        return False
    if forward_ad._current_level >= 0 or torch._C._len_torch_dispatch_stack():
        return False
    return all(x is None or type(x) in (Tensor, nn.Parameter) for x in tensors)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`F.linear` for large weights. MKL copies a weight before it multiplies, and uses no AVX-512 on AMD's CPUs."""
    if not is_untraced(x, weight, bias) or torch._C._is_any_autocast_enabled() or not _suits_onednn(x, weight, bias):
        return F.linear(x, weight, bias)
    multiply = _OneDnnLinear.apply if torch.is_grad_enabled() else _multiply
    return multiply(x.reshape(-1, x.size(-1)), weight, bias).view(*x.shape[:-1], weight.size(0))


def _multiply(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        for_x, for_weight, _ = ctx.needs_input_grad
        ctx.save_for_backward(x if for_weight else None, weight if for_x else None)
        return _multiply(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (for_x, for_weight, for_bias) = ctx.saved_tensors, ctx.needs_input_grad
        return (
            linear(grad, weight.T, None) if for_x else None,
            _weight_gradient(grad, x) if for_weight else None,
            grad.sum(0) if for_bias else None,
        )


def _weight_gradient(grad: Tensor, x: Tensor) -> Tensor:
    is_plain = not torch.is_grad_enabled() and is_untraced(grad, x) and torch._C._has_storage(grad)
    return _multiply(grad.T.contiguous(), x.T, None) if _MKL_IS_SLOW and is_plain else grad.T @ x


def _suits_onednn(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    tensors = (x, weight) if bias is None else (x, weight, bias)
    return (
        weight.numel() >= _LEAST_WEIGHTS
        and all(t.is_cpu and t.dtype is torch.float32 and t.layout is torch.strided for t in tensors)
        and x.shape[-1:] == weight.shape[1:]
        and x.numel() >= max(_LEAST_ROWS * weight.size(1), _LEAST_WORK // weight.size(0))
        and x.numel() <= _MOST_ROWS * weight.size(1)
        and (bias is None or bias.shape == weight.shape[:1])
        and bool(torch.backends.mkldnn.enabled)
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    )


def attention(query: Tensor, key: Tensor, value: Tensor, scale: float, *biases: Tensor) -> Tensor:
    """`softmax(query @ key.mT * scale + sum(biases)) @ value`.

    The fused kernel has no second derivative, so it serves inference only.
    """
    operands = query, key, value, *biases
    learns = torch.is_grad_enabled() and any(x.requires_grad for x in operands)
    plain = is_untraced(*operands) and not (learns or torch._C._is_any_autocast_enabled())
    if plain and _suits_flash(query, key, value, biases):
        mask = sum(biases[1:], biases[0]) if biases else None
        return F.scaled_dot_product_attention(query, key.contiguous(), value, mask, scale=scale)
    scores = query @ key.mT
    return sum(biases, scores if scale == 1 else scores * scale).softmax(-1) @ value


def _suits_flash(query: Tensor, key: Tensor, value: Tensor, biases: tuple[Tensor, ...]) -> bool:
    if not (query.ndim == 4 and query.shape[:2] == key.shape[:2] and key.shape == value.shape and query.is_cpu):
        return False
    scores = (*query.shape[:3], key.size(2))
    return all(x.dtype == torch.float32 for x in (query, *biases)) and all(
        bias.ndim == 4 and all(size in (1, full) for size, full in zip(bias.shape, scores, strict=True))
        for bias in biases
    )
