"""Conversions between element types."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ovtorch.ir.packing import CODEBOOKS, nearest_codes
from ovtorch.ir.types import ElementType
from ovtorch.ops.base import FactoryOp, Kind, Op
from ovtorch.ops.registry import register_op

_SHORT_INTEGERS = (torch.int8, torch.uint8, torch.int16, torch.uint16)
_F8E4M3_OVERFLOW = 464.0  # half a step above the largest value


def cast(x: Tensor, dtype: torch.dtype) -> Tensor:
    """`x.to(dtype)`, with a float beyond a short integer's range wrapping on every device."""
    return (x.int() if dtype in _SHORT_INTEGERS and x.is_floating_point() else x).to(dtype)


def _nearest(x: Tensor, target: ElementType) -> Tensor:
    """The values of a narrow float type that are nearest to `x`, in the dtype of `x`."""
    if target in CODEBOOKS:
        return x.new_tensor(CODEBOOKS[target])[nearest_codes(x, target).int()]
    if target is ElementType.f8e8m0:  # unsigned powers of two; torch breaks ties upwards, the runtime to an even code
        mantissa, exponent = torch.frexp(x.float().clamp(2.0**-127, 2.0**127))
        upwards = torch.where(mantissa == 0.75, exponent % 2 == 1, mantissa > 0.75)
        return torch.exp2((exponent - 1 + upwards).float()).to(x.dtype)
    rounded = x.to(target.dtype).to(x.dtype)
    if target is ElementType.f8e4m3:  # it has no infinity, and some versions of torch saturate
        return rounded.masked_fill(x.abs() > _F8E4M3_OVERFLOW, torch.nan)
    return rounded


@register_op("Convert", "v0", Kind.ELEMENTWISE)
class Convert(FactoryOp):
    @dataclass(frozen=True)
    class Attributes:
        destination_type: ElementType

        def __post_init__(self) -> None:
            if self.destination_type is ElementType.string:
                raise ValueError("numbers cannot be converted to strings")

    def forward(self, x: Tensor) -> Tensor:
        return _convert(self, x, self.attrs.destination_type)


def _convert(op: FactoryOp, x: Tensor, target: ElementType) -> Tensor:
    if target is ElementType.dynamic:
        return x
    if target.is_float and target.bits < 32:
        x = x if x.is_floating_point() else x.float()
        rounded = _nearest(x.detach(), target)
        if x.requires_grad:  # a cast would round the gradient too, and small ones to zero
            rounded = rounded + (x - x.detach()).nan_to_num(0.0)
        return rounded.to(op.dtype_for(target))
    x = cast(x, op.dtype_for(target))
    spare_bits = 8 - target.bits
    return x << spare_bits >> spare_bits if spare_bits > 0 else x


@register_op("ConvertLike", "v1", Kind.ELEMENTWISE)
class ConvertLike(FactoryOp):
    def forward(self, x: Tensor, like: Tensor) -> Tensor:
        # Narrow types travel in wider ones, so only the file's port tells them.
        narrow = [t for t in self.output_types if 0 < t.bits <= 16 and t.is_float == like.is_floating_point()]
        return _convert(self, x, narrow[0]) if narrow else cast(x, like.dtype)


@register_op("ConvertPromoteTypes", "v14")
class ConvertPromoteTypes(Op):
    @dataclass(frozen=True)
    class Attributes:
        promote_unsafe: bool = False  # only decides which pairs of types make a valid file
        pytorch_scalar_promotion: bool = False
        u64_integer_promotion_target: ElementType = ElementType.f32

    def forward(self, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        by_rank = self.attrs.pytorch_scalar_promotion
        dtype = torch.result_type(a, b) if by_rank else torch.promote_types(a.dtype, b.dtype)
        # u16, u32 and u64 arrive as int64, so only the file's port tells what they promote to.
        if dtype == torch.int64:
            dtype = next((declared.compute_dtype for declared in self.output_types if declared.bits), dtype)
        return a.to(dtype), b.to(dtype)
