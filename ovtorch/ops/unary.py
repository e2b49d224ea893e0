"""Mathematical functions of one tensor, element by element."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.ops.base import Kind
from ovtorch.ops.floating import as_widest_float
from ovtorch.ops.registry import register_op
from ovtorch.ops.tables import BOOLEANS, FLOATS, INTEGERS, NUMBERS, FloatOp, Rows, TypedOp, define


class Unary(TypedOp):
    function: Callable[[Tensor], Tensor]

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


class Rounded(Unary):
    """A real function, which gives the nearest integer for an integer."""

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x) if x.is_floating_point() else self.function(as_widest_float(x)).round().to(x.dtype)


_EXACT: Rows = {
    "Abs": ("v0", torch.abs),
    "Negative": ("v0", torch.neg),
    "Relu": ("v0", torch.relu),
}
_STEPS: Rows = {
    "Ceiling": ("v0", torch.ceil),
    "Floor": ("v0", torch.floor),
    "Sign": ("v0", torch.sign),
}
_ROUNDED: Rows = {
    "Acos": ("v0", torch.acos),
    "Acosh": ("v3", torch.acosh),
    "Asin": ("v0", torch.asin),
    "Asinh": ("v3", torch.asinh),
    "Atan": ("v0", torch.atan),
    "Atanh": ("v3", torch.atanh),
    "Cos": ("v0", torch.cos),
    "Cosh": ("v0", torch.cosh),
    "Erf": ("v0", torch.erf),
    "Exp": ("v0", torch.exp),
    "HSigmoid": ("v5", F.hardsigmoid),
    "HSwish": ("v4", F.hardswish),
    "Log": ("v0", torch.log),
    "Sigmoid": ("v0", torch.sigmoid),
    "Sin": ("v0", torch.sin),
    "Sinh": ("v0", torch.sinh),
    "Sqrt": ("v0", torch.sqrt),
    "Tan": ("v0", torch.tan),
    "Tanh": ("v0", torch.tanh),
}
_FLOAT_ONLY: Rows = {
    "ErfInv": ("v17", torch.erfinv),
    "IsFinite": ("v10", torch.isfinite),
    "IsNaN": ("v10", torch.isnan),
    "Mish": ("v4", F.mish),
    "SoftPlus": ("v4", F.softplus),
    "SoftSign": ("v9", F.softsign),
}
globals().update(
    define(Unary, Kind.ELEMENTWISE, NUMBERS, _EXACT)
    | define(Unary, Kind.ELEMENTWISE, NUMBERS, _STEPS, discontinuous=True)
    | define(Rounded, Kind.ELEMENTWISE, NUMBERS, _ROUNDED)
    | define(Unary, Kind.ELEMENTWISE, FLOATS, _FLOAT_ONLY)
    | define(Unary, Kind.ELEMENTWISE, INTEGERS + BOOLEANS, {"BitwiseNot": ("v13", torch.bitwise_not)})
)


@register_op("LogicalNot", "v1", Kind.ELEMENTWISE)
class LogicalNot(TypedOp):
    def forward(self, x: Tensor) -> Tensor:
        return x.logical_not().to(x.dtype)


@register_op("IsInf", "v10", Kind.ELEMENTWISE)
class IsInf(FloatOp):
    @dataclass(frozen=True)
    class Attributes:
        detect_negative: bool = True
        detect_positive: bool = True

    def forward(self, x: Tensor) -> Tensor:
        if self.attrs.detect_negative:
            return x.isinf() if self.attrs.detect_positive else x == -math.inf
        return x == math.inf if self.attrs.detect_positive else torch.zeros_like(x, dtype=torch.bool)


@register_op("Round", "v5", Kind.ELEMENTWISE)
class Round(TypedOp):
    discontinuous = True

    @dataclass(frozen=True)
    class Attributes:
        mode: Literal["half_to_even", "half_away_from_zero"] = "half_to_even"

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_floating_point():
            return x
        if self.attrs.mode == "half_to_even":
            return x.round()
        fraction = x - x.trunc()  # adding 0.5 to every element would itself round, as for 0.49999997
        return torch.where(fraction.abs() == 0.5, x + fraction, x).round()


@register_op("Clamp", "v0", Kind.ELEMENTWISE)
class Clamp(TypedOp):
    takes = NUMBERS

    @dataclass(frozen=True)
    class Attributes:
        min: float = 0.0
        max: float = 0.0

        def __post_init__(self) -> None:
            if not self.min <= self.max:
                raise ValueError(f"min={self.min} must not be above max={self.max}")

    def forward(self, x: Tensor) -> Tensor:
        # torch refuses a finite bound that the dtype can't hold.
        low, high = self.attrs.min, self.attrs.max
        if x.is_floating_point():
            largest = torch.finfo(x.dtype).max
            return x.clamp(-math.inf if low < -largest else low, math.inf if high > largest else high)
        limits = torch.iinfo(x.dtype)
        low, high = (min(max(bound, limits.min), limits.max) for bound in (low, high))
        return x.clamp(math.ceil(low), math.floor(high))
