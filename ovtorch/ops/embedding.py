"""Sums and means over bags of rows of a table."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.ops.base import HostInt
from ovtorch.ops.floating import as_widest_float
from ovtorch.ops.registry import register_op
from ovtorch.ops.tables import NUMBERS, TypedOp


class Bags(TypedOp):
    takes = NUMBERS

    @dataclass(frozen=True)
    class Attributes:
        reduction: Literal["sum", "mean"] = "sum"

    def reduce(self, table: Tensor, indices: Tensor, borders: Tensor, default: int, weights: Tensor | None) -> Tensor:
        """Bag `i` holds `indices[borders[i]:borders[i + 1]]`. An empty one gives the row `default`, or zeros for -1."""
        rows = table.reshape(table.shape[0], math.prod(table.shape[1:]))
        rows = rows if rows.is_floating_point() else as_widest_float(rows)
        weights = None if weights is None else weights.flatten().to(rows.dtype)
        # torch's bags cover all indices, so one more at each end takes those that belong to none.
        offsets = F.pad(borders, [1, 0])
        bags = F.embedding_bag(indices.flatten().long(), rows, offsets, mode="sum", per_sample_weights=weights)[1:-1]
        sizes = borders.diff()[:, None]
        if self.attrs.reduction == "mean":
            bags = bags / sizes.clamp(min=1)
        if default >= 0:
            bags = torch.where(sizes == 0, rows[default], bags)
        return bags.reshape(bags.shape[0], *table.shape[1:]).to(table.dtype)


@register_op("EmbeddingBagOffsets", "v15")
class EmbeddingBagOffsets(Bags):
    def forward(
        self, table: Tensor, indices: Tensor, offsets: Tensor, default: HostInt = -1, weights: Tensor | None = None
    ) -> Tensor:
        borders = torch.cat([offsets.long(), offsets.new_full([1], indices.shape[0], dtype=torch.int64)])
        return self.reduce(table, indices, borders, default, weights)


@register_op("EmbeddingBagPacked", "v15")
class EmbeddingBagPacked(Bags):
    def forward(self, table: Tensor, indices: Tensor, weights: Tensor | None = None) -> Tensor:
        borders = torch.arange(indices.shape[0] + 1, device=indices.device) * indices.shape[1]
        return self.reduce(table, indices, borders, -1, weights)


@register_op("EmbeddingBagOffsetsSum", "v3")
class EmbeddingBagOffsetsSum(EmbeddingBagOffsets):
    pass


@register_op("EmbeddingBagPackedSum", "v3")
class EmbeddingBagPackedSum(EmbeddingBagPacked):
    pass


@register_op("EmbeddingSegmentsSum", "v3")
class EmbeddingSegmentsSum(Bags):
    def forward(
        self,
        table: Tensor,
        indices: Tensor,
        sorted_segments: Tensor,
        count: HostInt,
        default: HostInt = -1,
        weights: Tensor | None = None,
    ) -> Tensor:
        borders = torch.searchsorted(sorted_segments.contiguous(), torch.arange(count + 1, device=indices.device))
        return self.reduce(table, indices, borders, default, weights)
