"""Ops that rank, search, count or accumulate along an axis."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from ovtorch.ir.types import ElementType
from ovtorch.ops.base import HostInt, Op
from ovtorch.ops.floating import as_widest_float
from ovtorch.ops.registry import register_op


@register_op("TopK", versions=("v1", "v3", "v11"))
class TopK(Op):
    """Of equal values the lowest index comes first, whether or not `stable` asks for it."""

    discontinuous = True

    @dataclass(frozen=True)
    class Attributes:
        axis: int = 0
        mode: Literal["max", "min"] = "max"
        sort: Literal["value", "index", "none"] = "none"
        index_element_type: ElementType = ElementType.i32

    def forward(self, data: Tensor, k: HostInt) -> tuple[Tensor, Tensor]:
        rows, largest = data.movedim(self.attrs.axis, -1), self.attrs.mode == "max"
        k = torch.sym_min(k, rows.shape[-1])
        if k == 1:
            indices = rows.max(-1, keepdim=True).indices if largest else rows.min(-1, keepdim=True).indices
        else:
            indices = _first_best(rows.detach(), k, largest).sort().values
            if self.attrs.sort != "index":
                indices = indices.gather(-1, rows.gather(-1, indices).argsort(stable=True, descending=largest))
        indices = indices.movedim(-1, self.attrs.axis)
        return data.gather(self.attrs.axis, indices), indices.to(self.attrs.index_element_type.dtype)


def _first_best(rows: Tensor, k: int, largest: bool) -> Tensor:
    """The indices of each row's best k, without sorting the row. Alone, topk would take any of those tied for last."""
    values, indices = rows.topk(k, largest=largest)
    if k == 0:
        return indices
    positions = torch.arange(rows.shape[-1], device=rows.device)
    first_tied = torch.where(rows == values[..., -1:], positions, rows.shape[-1]).topk(k, largest=False).values
    return torch.where(values == values[..., -1:], first_tied.flip(-1), indices)


@register_op("NonZero", versions="v3")
class NonZero(Op):
    data_dependent = True

    @dataclass(frozen=True)
    class Attributes:
        output_type: ElementType = ElementType.i64

    def forward(self, data: Tensor) -> Tensor:
        return torch.atleast_1d(data).nonzero().T.to(self.attrs.output_type.dtype)


@register_op("Unique", versions="v10")
class Unique(Op):
    data_dependent = True

    @dataclass(frozen=True)
    class Attributes:
        sorted: bool = True
        index_element_type: ElementType = ElementType.i64
        count_element_type: ElementType = ElementType.i64

    def forward(self, data: Tensor, axis: HostInt | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        data = data.flatten() if axis is None else data
        _, groups, counts = torch.unique(data.detach(), return_inverse=True, return_counts=True, dim=axis)
        first = groups.argsort(stable=True)[counts.cumsum(0) - counts]
        if not self.attrs.sorted:
            first, order = first.sort()
            groups, counts = order.argsort()[groups], counts[order]
        index_dtype, count_dtype = self.attrs.index_element_type.dtype, self.attrs.count_element_type.dtype
        return (
            data.index_select(axis or 0, first),
            first.to(index_dtype),
            groups.to(index_dtype),
            counts.to(count_dtype),
        )


@register_op("CumSum", versions="v0")
class CumSum(Op):
    @dataclass(frozen=True)
    class Attributes:
        exclusive: bool = False
        reverse: bool = False

    def forward(self, data: Tensor, axis: HostInt = 0) -> Tensor:
        terms = data.flip(axis) if self.attrs.reverse else data
        if self.attrs.exclusive:  # shifted, because subtracting each term again would lose the small sums
            zeros = terms.new_zeros([1 if other == axis % data.ndim else size for other, size in enumerate(data.shape)])
            terms = torch.cat([zeros, terms], axis).narrow(axis, 0, data.shape[axis])
        sums = terms.cumsum(axis, dtype=data.dtype)
        return sums.flip(axis) if self.attrs.reverse else sums


@register_op("Bucketize", versions="v3")
class Bucketize(Op):
    @dataclass(frozen=True)
    class Attributes:
        output_type: ElementType = ElementType.i64
        with_right_bound: bool = True

    def forward(self, data: Tensor, boundaries: Tensor) -> Tensor:
        buckets = torch.bucketize(data.contiguous(), boundaries.contiguous(), right=not self.attrs.with_right_bound)
        return buckets.to(self.attrs.output_type.dtype)


@register_op("SearchSorted", versions="v15")
class SearchSorted(Op):
    @dataclass(frozen=True)
    class Attributes:
        right_mode: bool = False
        output_type: ElementType = ElementType.i64

    def forward(self, sequence: Tensor, values: Tensor) -> Tensor:
        places = torch.searchsorted(sequence.contiguous(), values.contiguous(), right=self.attrs.right_mode)
        return places.to(self.attrs.output_type.dtype)


@register_op("Histc", versions="v17")
class Histc(Op):
    """Equal bounds stand for the data's own range. Unlike torch.histc, this also counts integers."""

    @dataclass(frozen=True)
    class Attributes:
        bins: int = 100
        min: float = 0.0
        max: float = 0.0
        preserve_input_type: bool = True

        def __post_init__(self) -> None:
            if self.bins < 1 or not self.min <= self.max:
                raise ValueError("bins must be positive, and min at most max")

    def forward(self, data: Tensor) -> Tensor:
        values, bins, low, high = (
            as_widest_float(data.detach().flatten()),
            self.attrs.bins,
            self.attrs.min,
            self.attrs.max,
        )
        if low == high and values.numel():
            low, high = values.aminmax()
            margin = (low == high).to(values.dtype)
            low, high = low - margin, high + margin
        places = ((values - low) * bins / (high - low)).long().clamp(0, bins - 1)
        counts = places.new_zeros(bins).index_add(0, places, ((values >= low) & (values <= high)).long())
        return counts.to(data.dtype if self.attrs.preserve_input_type else torch.int32)
