"""Matrix products and inverses."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.kernels.devices import dtype_on
from ovtorch.ops.normalization import at_least_f32
from ovtorch.ops.registry import register_op
from ovtorch.ops.tables import NUMBERS, FloatOp, TypedOp


def _multiply(product: Callable[..., Tensor], first: Tensor, *others: Tensor) -> Tensor:
    """Only the CPU has matrix products of integers."""
    if first.is_floating_point() or first.is_cpu:
        return product(first, *others)
    if dtype_on(first.device, torch.float64) != torch.float64:  # float32 would round the sums
        return product(*(x.cpu() for x in (first, *others))).to(first.device)
    return product(*(x.double() for x in (first, *others))).long().to(first.dtype)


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
        return _multiply(torch.matmul, a, b)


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
        result = _multiply(partial(torch.einsum, self.attrs.equation.replace(" ", "")), first, *others)
        return result if first.is_floating_point() else result.to(first.dtype)


@register_op("GroupedMatMul", "v17")
class GroupedMatMul(TypedOp):
    """Each group of rows times its own transposed matrix. Rows past the last group give zeros."""

    takes = NUMBERS

    def forward(self, rows: Tensor, matrices: Tensor, ends: Tensor | None = None) -> Tensor:
        if ends is None:
            return _multiply(torch.matmul, rows, matrices.mT)
        if rows.is_meta:
            return rows.new_empty(rows.shape[0], matrices.shape[1])
        sizes = ends.diff(prepend=ends.new_zeros(1), append=ends.new_full([1], rows.shape[0]))
        *groups, rest = rows.split(sizes.tolist())
        products = [_multiply(F.linear, *pair) for pair in zip(groups, matrices.unbind(), strict=True)]
        return torch.cat([*products, rest.new_zeros(rest.shape[0], matrices.shape[1])])


@register_op("Inverse", "v14")
class Inverse(FloatOp):
    @dataclass(frozen=True)
    class Attributes:
        adjoint: bool = False

    def forward(self, x: Tensor) -> Tensor:
        # Unlike `inv`, this lets a singular matrix through, as the runtime does.
        inverse = torch.linalg.inv_ex(at_least_f32(x)).inverse.to(x.dtype)
        return inverse.mT if self.attrs.adjoint else inverse
