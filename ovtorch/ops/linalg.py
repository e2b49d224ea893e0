"""Matrix products and inverses."""

import re
from dataclasses import dataclass

import torch
from torch import Tensor

from ovtorch.ops.registry import register_op
from ovtorch.ops.tables import NUMBERS, TypedOp


@register_op("MatMul", "v0")
class MatMul(TypedOp):
    takes = NUMBERS

    @dataclass(frozen=True)
    class Attributes:
        transpose_a: bool = False
        transpose_b: bool = False

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        if self.attrs.transpose_a and a.ndim > 1:
            a = a.mT
        if self.attrs.transpose_b and b.ndim > 1:
            b = b.mT
        if a.is_floating_point() or a.is_cpu:
            return a @ b
        return (a.double() @ b.double()).long().to(a.dtype)  # only the CPU has integer products


@register_op("Einsum", "v7")
class Einsum(TypedOp):
    takes = NUMBERS

    @dataclass(frozen=True)
    class Attributes:
        equation: str

        def __post_init__(self) -> None:
            term = r"[a-zA-Z]*(\.\.\.[a-zA-Z]*)?"
            if not re.fullmatch(rf"{term}(,{term})*(->{term})?", self.equation.replace(" ", "")):
                raise ValueError(f"{self.equation!r} is no equation such as 'ab,bc->ac'")

    def forward(self, first: Tensor, *others: Tensor) -> Tensor:
        result = torch.einsum(self.attrs.equation.replace(" ", ""), first, *others)
        return result if first.is_floating_point() else result.to(first.dtype)
