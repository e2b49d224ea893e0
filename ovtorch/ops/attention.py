"""Dense attention."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.kernels.devices import has_matrix_units
from ovtorch.kernels.eager import is_untraced
from ovtorch.ops.base import HostFloat
from ovtorch.ops.padding import surely
from ovtorch.ops.registry import register_op
from ovtorch.ops.tables import FloatOp


@register_op("ScaledDotProductAttention", "v13")
class ScaledDotProductAttention(FloatOp):
    """A query that may see no key gives zeros, as in torch, where the runtime gives NaN."""

    @dataclass(frozen=True)
    class Attributes:
        causal: bool = False

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        mask: Tensor | None = None,
        scale: HostFloat | None = None,
        sink: Tensor | None = None,
    ) -> Tensor:
        causal = self.attrs.causal
        if mask is None or causal or mask.ndim == 0:  # a scalar only holds the place before `scale`
            mask = None
        elif mask.dtype != torch.bool:
            mask = mask.to(query.dtype)
        if sink is not None:
            (key, value, mask), causal = with_sink(query, key, value, mask, causal, sink), False
        return _attend(query, key, value, mask, causal, scale)


def with_sink(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, causal: bool, sink: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The keys, values and additive mask with one more position, whose logit is `sink` and whose value is zero."""
    bias = query.new_zeros(query.shape[-2], key.shape[-2])
    if causal:
        bias = torch.full_like(bias, -math.inf).triu(1)
    elif mask is not None:
        bias = torch.where(mask, bias, -math.inf) if mask.dtype == torch.bool else bias + mask
    bias, sink = torch.broadcast_tensors(bias, sink.to(query.dtype))
    return F.pad(key, [0, 0, 0, 1]), F.pad(value, [0, 0, 0, 1]), torch.cat([bias, sink[..., :1]], dim=-1)


def _attend(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, causal: bool, scale: float | None
) -> Tensor:
    """Attention with batch axes that broadcast, laid out for the fused kernels: four axes, equal in the first two."""
    operands = [query, key, value] if mask is None else [query, key, value, mask]
    batch = query.shape[:-2]
    if not all(_fits(x.shape[:-2], batch) for x in operands[1:]):
        batch = torch.broadcast_shapes(*[x.shape[:-2] for x in operands])
    rank = max(len(batch) + 2, 4)
    fused_batch = [1] * (rank - 2 - len(batch)) + list(batch)
    query, key, value = (x.expand(*fused_batch, -1, -1) for x in (query, key, value))
    if mask is not None and mask.ndim < rank:
        mask = mask[(None,) * (rank - mask.ndim)]
    if rank > 4 and torch.compiler.is_exporting():  # ONNX takes no more than four axes
        mask = None if mask is None else mask.expand(*batch[:-1], -1, -1, -1).flatten(0, -4)
        query, key, value = (x.flatten(0, -4) for x in (query, key, value))
        return _attend(query, key, value, mask, causal, scale).unflatten(0, batch[:-1])
    result = masked_attention(query, key, value, mask, is_causal=causal, scale=scale)
    return result if len(batch) >= 2 else result[(0,) * (2 - len(batch))]


def masked_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, is_causal: bool = False, scale: float | None = None
) -> Tensor:
    """Torch's attention, with the right gradient also for a query that sees no key."""
    if _is_slow_in_bf16(query):
        with torch.autocast("cpu", enabled=False):
            mask = mask.float() if mask is not None and mask.is_floating_point() else mask
            result = masked_attention(query.float(), key.float(), value.float(), mask, is_causal, scale)
        return result.to(torch.get_autocast_dtype("cpu"))
    if mask is not None and _misleads_backward(mask, query, key, value):
        return torch.ops.aten._scaled_dot_product_attention_math(query, key, value, mask, scale=scale)[0]
    return F.scaled_dot_product_attention(query, key, value, mask, is_causal=is_causal, scale=scale)


def _is_slow_in_bf16(query: Tensor) -> bool:
    """Without matrix units, the fused kernel's backward pass takes five times as long as in f32."""
    learns = torch.is_autocast_enabled("cpu") and query.is_cpu and query.requires_grad and query.element_size() <= 4
    return learns and is_untraced(query) and not has_matrix_units()


def _misleads_backward(mask: Tensor, *operands: Tensor) -> bool:
    """Whether a huge finite mask covers a whole row. The fused kernel would multiply its gradient by its length.

    Only the CPU can be asked for free. Elsewhere this concerns a loss that counts padded positions.
    """
    learns = torch.is_grad_enabled() and any(x.requires_grad for x in (mask, *operands))
    readable = learns and mask.is_cpu and mask.is_floating_point() and is_untraced(mask) and mask.numel() > 0
    return readable and bool(mask.amax(-1).nan_to_num(0, 0, 0).min() < -1e3)


def _fits(shape: torch.Size, target: torch.Size) -> bool:
    """Whether `shape` broadcasts to `target`. Asking torch.broadcast_shapes takes longer than a decoding step."""
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(surely(size == 1) or surely(size == wanted) for size, wanted in pairs)
