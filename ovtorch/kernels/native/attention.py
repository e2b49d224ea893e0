"""Attention whose keys and values come from the same segment. Those in a cache would need a new plan for each token."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ovtorch.kernels.native import layout
from ovtorch.kernels.native import library as c
from ovtorch.kernels.native.kernel import Allocate, NativeKernel
from ovtorch.kernels.native.plan import Planner, Unplannable


class Attention(NativeKernel):
    """It takes query, key and value as [batch, heads, length, width], and perhaps a mask. `compute` is in torch."""

    def __init__(self, compute: Callable[..., Tensor], scale: float | None, *, is_causal: bool) -> None:
        super().__init__(())
        self.compute, self.scale, self.is_causal = compute, scale, is_causal

    def __call__(self, *args: Tensor) -> Tensor:
        return self.compute(*args)

    @staticmethod
    def takes(query: Tensor, key: Tensor, value: Tensor) -> bool:
        is_alike = query.ndim == key.ndim == value.ndim == 4 and key.shape[:3] == value.shape[:3]
        return is_alike and (query.shape[:2], query.size(3)) == (key.shape[:2], key.size(3))

    def plan(self, planner: Planner, allocate: Allocate, *args: Tensor) -> Tensor:
        query, key, value, *masks = (layout.as_floats(planner, x) for x in args)
        if not self.takes(query, key, value):
            raise Unplannable
        (batch, heads, queries, depth), (keys, width) = query.shape, value.shape[2:]
        if query.dtype is not torch.float32 or query.stride(3) != 1:
            query = layout.in_whole_vectors(planner, query)
        key, value = layout.in_whole_vectors(planner, key.mT), layout.in_whole_vectors(planner, value)
        mask = masks[0].expand(batch, heads, queries, keys) if masks else query
        if masks and keys > 1 and mask.stride(3) != 1:
            layout.copy(planner, mask, mask := planner.new(mask.shape, dtype=mask.dtype))
        y = planner.new((batch, heads, queries, width), (0, 2, 1, 3))  # the heads are joined next

        def by_head(x: Tensor) -> Any:
            return c.Heads(planner.operand(x, x.stride(2)), *(stride * x.element_size() for stride in x.stride()[:2]))

        parameters = c.Attention(
            *map(by_head, (query, key, value, mask, y)),
            *(batch, heads, queries, keys, depth, width, bool(masks), self.is_causal),
            depth**-0.5 if self.scale is None else self.scale,
        )
        planner.add("attention", parameters, batch * heads * queries * keys * (depth + width + 20) / planner.lanes)
        return y
