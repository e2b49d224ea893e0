"""Quantizers: floats rounded to a coarser grid, with straight-through gradients inside the grid's range.

They compute in f32 at least and return the dtype of their data.
"""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from ovtorch.ir.types import ElementType
from ovtorch.ops.base import Kind, Op
from ovtorch.ops.registry import register_op


def _widened(data: Tensor, *others: Tensor) -> list[Tensor]:
    dtype = torch.promote_types(data.dtype, torch.float32)
    return [tensor.to(dtype) for tensor in (data, *others)]


def _known_true(flags: Tensor) -> bool:
    """Whether all flags are set, or False where a look at them would stall a device or break a trace or a vmap."""
    if torch.compiler.is_compiling() or type(flags) is not Tensor or not flags.is_cpu:
        return False
    return torch.func.debug_unwrap(flags) is flags and bool(flags.all())


def level_index(x: Tensor, low: Tensor, high: Tensor, levels: int) -> Tensor:
    """The level that FakeQuantize picks for `x`, as a float from 0 to `levels - 1`."""
    span = high - low
    least = levels * torch.finfo(span.dtype).tiny  # dividing by less would overflow
    bottom, top = torch.minimum(low, high), torch.maximum(low, high)
    # The order of this arithmetic decides near-ties. It is the CPU plugin's, bit for bit.
    scale = torch.full_like(span, levels - 1) / torch.where(span.abs() > least, span, 1.0)
    index = x.clamp_min(bottom).clamp_max_(top).mul_(scale).sub_(low * scale)
    index.detach().round_()  # `ste.round` without its copies

    rising = span > least
    if _known_true(rising):
        return index
    # Clamping does not find the outer levels of a range that is empty (a threshold) or falling.
    return index.masked_fill(~rising & (x <= bottom), 0).masked_fill(~rising & (x > top), levels - 1)


def fake_quantize(
    data: Tensor, input_low: Tensor, input_high: Tensor, output_low: Tensor, output_high: Tensor, levels: int
) -> Tensor:
    x, input_low, input_high, output_low, output_high = _widened(data, input_low, input_high, output_low, output_high)
    index = level_index(x, input_low, input_high, levels)
    return torch.addcmul(output_low, index, (output_high - output_low) / (levels - 1)).to(data.dtype)


def fake_convert(data: Tensor, scale: Tensor, shift: Tensor | None = None, *, dtype: torch.dtype) -> Tensor:
    x, scale, shift = _widened(data, scale, scale.new_zeros(()) if shift is None else shift)
    limit = torch.finfo(dtype).max
    scaled = (x * scale - shift).clamp(-limit, limit)
    values = scaled.detach()  # overwriting these leaves the gradient as it is
    values.copy_(values.half().to(dtype).to(x.dtype))  # the runtime too rounds twice
    return ((scaled + shift) / scale).to(data.dtype)


@register_op("FakeQuantize", versions=("v0",), kind=Kind.BROADCAST)
class FakeQuantize(Op):
    """Maps the input range to `levels` even steps of the output range. All four ends get gradients, as in LSQ."""

    discontinuous = True

    @dataclass(frozen=True)
    class Attributes:
        levels: int
        auto_broadcast: Literal["numpy", "none", "explicit", "pdpd"] = "numpy"
        auto_broadcast_axis: int = -1

        def __post_init__(self) -> None:
            if self.levels < 2:
                raise ValueError(f"levels is {self.levels}, but a quantizer needs at least 2")
            if self.auto_broadcast == "pdpd" and self.auto_broadcast_axis != -1:
                raise ValueError("ranges can only be broadcast from the last axis")

    def forward(
        self, data: Tensor, input_low: Tensor, input_high: Tensor, output_low: Tensor, output_high: Tensor
    ) -> Tensor:
        return fake_quantize(data, input_low, input_high, output_low, output_high, self.attrs.levels)


@register_op("FakeConvert", versions=("v13",), kind=Kind.BROADCAST)
class FakeConvert(Op):
    """Rounds `data * scale - shift` to an 8-bit float type, saturating, and undoes the scale and shift."""

    discontinuous = True

    @dataclass(frozen=True)
    class Attributes:
        destination_type: ElementType = ElementType.f8e4m3

        def __post_init__(self) -> None:
            if self.destination_type not in (ElementType.f8e4m3, ElementType.f8e5m2):
                raise ValueError(f"destination_type is {self.destination_type.name}, not f8e4m3 or f8e5m2")

    def forward(self, data: Tensor, scale: Tensor, shift: Tensor | None = None) -> Tensor:
        return fake_convert(data, scale, shift, dtype=self.attrs.destination_type.dtype)
