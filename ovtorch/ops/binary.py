"""Arithmetic, comparisons, logic and selection between tensors that broadcast."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from ovtorch.ops.base import Kind, Op
from ovtorch.ops.registry import register_op
from ovtorch.ops.tables import BOOLEANS, INTEGERS, NUMBERS, Rows, TypedOp, define


@dataclass(frozen=True)
class Broadcasting:
    """Shapes that are valid under `none` (also spelled `explicit`) are equal, so torch's own rule serves it too."""

    auto_broadcast: Literal["numpy", "none", "explicit", "pdpd"] = "numpy"
    auto_broadcast_axis: int = -1


def _aligned(x: Tensor, rank: int, axis: int) -> Tensor:
    """`x` shaped so that its first axis meets `axis` of a tensor of this rank, which is PaddlePaddle's rule."""
    return x if axis == -1 else x.reshape([*x.shape, *[1] * rank][: rank - axis])


class Binary(TypedOp):
    Attributes = Broadcasting
    function: Callable[[Tensor, Tensor], Tensor]

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        if self.attrs.auto_broadcast == "pdpd":
            b = _aligned(b, a.ndim, self.attrs.auto_broadcast_axis)
        return self.function(a, b)


def _divisor(b: Tensor) -> Tensor:
    """Integer division by zero has no defined result, but must not stop a model as it does in torch."""
    return b if b.is_floating_point() else b.masked_fill(b == 0, 1)


def _floor_mod(a: Tensor, b: Tensor) -> Tensor:
    return torch.remainder(a, _divisor(b))


def _mod(a: Tensor, b: Tensor) -> Tensor:
    return torch.fmod(a, _divisor(b))


def _squared_difference(a: Tensor, b: Tensor) -> Tensor:
    return (a - b).square()


_REMAINDERS: Rows = {"FloorMod": ("v1", _floor_mod), "Mod": ("v1", _mod)}
_ARITHMETIC: Rows = {
    "Power": ("v1", torch.pow),
    "SquaredDifference": ("v0", _squared_difference),
    "Subtract": ("v1", torch.sub),
}
_ANY_TYPE: Rows = {
    "Add": ("v1", torch.add),
    "Maximum": ("v1", torch.maximum),
    "Minimum": ("v1", torch.minimum),
    "Multiply": ("v1", torch.mul),
    "Equal": ("v1", torch.eq),
    "Greater": ("v1", torch.gt),
    "GreaterEqual": ("v1", torch.ge),
    "Less": ("v1", torch.lt),
    "LessEqual": ("v1", torch.le),
    "NotEqual": ("v1", torch.ne),
}
_LOGICAL: Rows = {
    "LogicalAnd": ("v1", torch.logical_and),
    "LogicalOr": ("v1", torch.logical_or),
    "LogicalXor": ("v1", torch.logical_xor),
    "Xor": ("v0", torch.logical_xor),
}
_BITWISE: Rows = {
    "BitwiseAnd": ("v13", torch.bitwise_and),
    "BitwiseOr": ("v13", torch.bitwise_or),
    "BitwiseXor": ("v13", torch.bitwise_xor),
}
_SHIFTS: Rows = {
    "BitwiseLeftShift": ("v15", torch.bitwise_left_shift),
    "BitwiseRightShift": ("v15", torch.bitwise_right_shift),
}
globals().update(
    define(Binary, Kind.BROADCAST, NUMBERS, _ARITHMETIC)
    | define(Binary, Kind.BROADCAST, NUMBERS, _REMAINDERS, discontinuous=True)
    | define(Binary, Kind.BROADCAST, NUMBERS + BOOLEANS, _ANY_TYPE)
    | define(Binary, Kind.BROADCAST, BOOLEANS, _LOGICAL)
    | define(Binary, Kind.BROADCAST, INTEGERS + BOOLEANS, _BITWISE)
    | define(Binary, Kind.BROADCAST, INTEGERS, _SHIFTS)
)


@register_op("Divide", "v1", Kind.BROADCAST)
class Divide(Binary):
    takes = NUMBERS

    @dataclass(frozen=True)
    class Attributes(Broadcasting):
        m_pythondiv: bool = True

    def function(self, a: Tensor, b: Tensor) -> Tensor:
        if a.is_floating_point():
            return a / b
        return torch.div(a, _divisor(b), rounding_mode="floor" if self.attrs.m_pythondiv else "trunc")


@register_op("Select", "v1", Kind.BROADCAST)
class Select(Op):
    Attributes = Broadcasting

    def forward(self, condition: Tensor, then: Tensor, otherwise: Tensor) -> Tensor:
        if self.attrs.auto_broadcast == "pdpd":
            axis = self.attrs.auto_broadcast_axis
            condition, otherwise = _aligned(condition, then.ndim, axis), _aligned(otherwise, then.ndim, axis)
        return torch.where(condition, then, otherwise)
