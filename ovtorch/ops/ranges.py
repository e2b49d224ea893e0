"""Ops that make a tensor from positions: ranges, identity matrices and one-hot rows."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from ovtorch.ir.types import ElementType
from ovtorch.ops.base import FactoryOp, HostFloat, HostInt, HostInts, Op
from ovtorch.ops.registry import register_op


def _arange(start: float, stop: float, step: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Empty, where torch would refuse, if `step` leads away from `stop`."""
    stop = torch.sym_max(start, stop) if step > 0 else torch.sym_min(start, stop)
    return torch.arange(start, stop, step, dtype=dtype, device=device)


@register_op("Range", versions="v4")
class Range(FactoryOp):
    @dataclass(frozen=True)
    class Attributes:
        output_type: ElementType

    def forward(self, start: HostFloat, stop: HostFloat, step: HostFloat) -> Tensor:
        dtype = self.dtype_for(self.attrs.output_type)
        if dtype.is_floating_point:
            return _arange(start, stop, step, dtype, self.anchor.device)
        start, stop, step = (torch.sym_int(bound) for bound in (start, stop, step))
        return _arange(start, stop, step, torch.int64, self.anchor.device).to(dtype)


@register_op("Range", versions="v0")
class RangeOfInputType(Op):
    """Takes tensors, because only they tell the output's dtype."""

    data_dependent = True

    def forward(self, start: Tensor, stop: Tensor, step: Tensor) -> Tensor:
        return _arange(start.item(), stop.item(), step.item(), start.dtype, start.device)


@register_op("Eye", versions="v9")
class Eye(FactoryOp):
    @dataclass(frozen=True)
    class Attributes:
        output_type: ElementType

    def forward(self, rows: HostInt, columns: HostInt, diagonal: HostInt, batch: HostInts | None = None) -> Tensor:
        row, column = (torch.arange(size, device=self.anchor.device) for size in (rows, columns))
        eye = (column - row[:, None] == diagonal).to(self.dtype_for(self.attrs.output_type))
        return eye.repeat([*(batch or ()), 1, 1])


@register_op("OneHot", versions=("v1", "v16"))
class OneHot(Op):
    @dataclass(frozen=True)
    class Attributes:
        axis: int = 0
        negative_indices_mode: Literal["ignore_negative", "normalize"] = "ignore_negative"

    def forward(self, indices: Tensor, depth: HostInt, on: Tensor, off: Tensor) -> Tensor:
        axis, indices = self.attrs.axis % (indices.ndim + 1), indices.long()
        if self.attrs.negative_indices_mode == "normalize":
            indices = torch.where(indices < 0, indices + depth, indices)
        classes = torch.arange(depth, device=indices.device).reshape([depth] + [1] * (indices.ndim - axis))
        return torch.where(indices.unsqueeze(axis) == classes, on.reshape(()), off.reshape(()))
