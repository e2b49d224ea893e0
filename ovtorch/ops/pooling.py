"""Max and average pooling, over windows or to a given size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from ovtorch.ir.types import ElementType
from ovtorch.ops.base import HostInts, Op
from ovtorch.ops.floating import as_float, round_like
from ovtorch.ops.padding import Pads, Window, surely
from ovtorch.ops.registry import register_op


@dataclass(frozen=True)
class PoolWindow(Window):
    kernel: tuple[int, ...] = ()
    rounding_type: Literal["floor", "ceil", "ceil_torch"] = "floor"

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.kernel) != len(self.strides) or min(self.kernel) < 1:
            raise ValueError("kernel needs a positive size for each value of strides")
        if min(self.pads_begin + self.pads_end) < 0:
            raise ValueError("pads cannot be negative")

    @property
    def rounds_up(self) -> bool:
        return self.rounding_type != "floor"

    def suits_torch(self, pads: Pads) -> bool:
        """Whether torch's `padding` and `ceil_mode` give the same windows."""
        return pads.is_even and all(
            surely(pad <= (k // 2 if d == 1 else 0)) and (self.rounding_type != "ceil" or surely(pad + s <= k))
            for pad, k, s, d in zip(pads.begin, self.kernel, self.strides, self.dilations, strict=True)
        )

    def with_overhang(self, pads: Pads, sizes: Sequence[int]) -> Pads:
        """`pads`, ending where the last window ends, so that torch's rounding down finds exactly our windows."""
        if not self.rounds_up:
            return pads
        ends = []
        axes = zip(sizes, pads.begin, pads.end, self.spans(self.kernel), self.strides, strict=True)
        for size, begin, end, span, stride in axes:
            last = (size + begin + end - span + stride - 1) // stride
            if self.rounding_type == "ceil_torch":  # drops one window that starts beyond the data
                last = torch.sym_max(last - 1, torch.sym_min(last, (size + begin - 1) // stride))
            ends.append(last * stride + span - size - begin)
        return Pads(pads.begin, tuple(ends))


@register_op("MaxPool", versions=("v1", "v8", "v14"))
class MaxPool(Op):
    @dataclass(frozen=True)
    class Attributes(PoolWindow):
        index_element_type: ElementType = ElementType.i64
        axis: int = 0

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        attrs, data, indexed = self.attrs, as_float(x), self.output_count > 1
        pads = attrs.pads(x.shape[2:], attrs.kernel)
        pool: Any = (F.max_pool1d, F.max_pool2d, F.max_pool3d)[x.ndim - 3]
        if native := attrs.suits_torch(pads):
            pooled = pool(data, attrs.kernel, attrs.strides, pads.begin, attrs.dilations, attrs.rounds_up, indexed)
        else:
            data = attrs.with_overhang(pads, x.shape[2:]).apply(data, -math.inf)
            pooled = pool(data, attrs.kernel, attrs.strides, 0, attrs.dilations, False, indexed)
        values = pooled[0] if indexed else pooled
        # A window that holds only padding gives the lowest finite number.
        values = round_like(values if native else values.clamp_min(torch.finfo(values.dtype).min), x)
        if not indexed:
            return (values,)
        indices = pooled[1] if native else _without_padding(pooled[1], x.shape[2:], data.shape[2:], pads)
        planes = torch.arange(x.shape[0] * x.shape[1], device=x.device).view(*x.shape[:2], *[1] * (x.ndim - 2))
        indices = (indices + planes * math.prod(x.shape[2:])) % math.prod(x.shape[attrs.axis :])
        return values, indices.to(attrs.index_element_type.dtype)


def _without_padding(indices: Tensor, sizes: Sequence[int], padded_sizes: Sequence[int], pads: Pads) -> Tensor:
    """Flat indices into a padded plane as flat indices into the plane itself, or 0 for the padding."""
    result, inside = torch.zeros_like(indices), torch.ones_like(indices, dtype=torch.bool)
    for axis, (size, begin) in enumerate(zip(sizes, pads.begin, strict=True)):
        position = indices // math.prod(padded_sizes[axis + 1 :]) % padded_sizes[axis] - begin
        result, inside = result * size + position, inside & (position >= 0) & (position < size)
    return result * inside


@register_op("AvgPool", versions=("v1", "v14", "v16"))
class AvgPool(Op):
    @dataclass(frozen=True)
    class Attributes(PoolWindow):
        exclude_pad: bool = True

        def counts(self, pads: Pads) -> bool:
            """The runtime counts what a last window hangs over as padding, but only in a layer that has any."""
            return not self.exclude_pad and not (self.rounds_up and all(pad == 0 for pad in pads.flat))

        def suits_torch_average(self, pads: Pads) -> bool:
            return max(self.dilations) == 1 and self.suits_torch(pads) and not (self.counts(pads) and self.rounds_up)

    def forward(self, x: Tensor) -> Tensor:
        attrs, data, sizes = self.attrs, as_float(x), x.shape[2:]
        pads = attrs.pads(sizes, attrs.kernel)
        counts_pads = attrs.counts(pads)
        # torch's 3-D kernel refuses an input that is smaller than the window, however it is padded.
        fits = x.ndim < 5 or all(surely(size >= k) for size, k in zip(sizes, attrs.kernel, strict=True))
        if fits and attrs.suits_torch_average(pads):
            pool = (F.avg_pool1d, F.avg_pool2d, F.avg_pool3d)[x.ndim - 3]
            return round_like(pool(data, attrs.kernel, attrs.strides, pads.begin, attrs.rounds_up, counts_pads), x)
        pads, data = attrs.with_overhang(pads, sizes), data.to(torch.promote_types(data.dtype, torch.float32))
        counts = (
            math.prod(attrs.kernel) if counts_pads else self._sums(pads.apply(data.new_ones(1, 1, *sizes))).clamp_min(1)
        )
        return round_like(self._sums(pads.apply(data)) / counts, x).to(x.dtype)

    def _sums(self, padded: Tensor) -> Tensor:
        attrs = self.attrs
        for axis, span in enumerate(attrs.spans(attrs.kernel)):
            padded = padded.unfold(axis + 2, span, attrs.strides[axis])[..., :: attrs.dilations[axis]].sum(-1)
        return padded


@register_op("AdaptiveAvgPool", versions="v8")
class AdaptiveAvgPool(Op):
    def forward(self, x: Tensor, sizes: HostInts) -> Tensor:
        pool: Any = (F.adaptive_avg_pool1d, F.adaptive_avg_pool2d, F.adaptive_avg_pool3d)[x.ndim - 3]
        return round_like(pool(as_float(x), sizes), x)


@register_op("AdaptiveMaxPool", versions="v8")
class AdaptiveMaxPool(Op):
    @dataclass(frozen=True)
    class Attributes:
        index_element_type: ElementType = ElementType.i64

    def forward(self, x: Tensor, sizes: HostInts) -> tuple[Tensor, Tensor]:
        pool = (F.adaptive_max_pool1d, F.adaptive_max_pool2d, F.adaptive_max_pool3d)[x.ndim - 3]
        values, indices = pool(as_float(x), sizes, return_indices=True)
        return round_like(values, x), indices.to(self.attrs.index_element_type.dtype)
