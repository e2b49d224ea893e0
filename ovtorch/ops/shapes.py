"""Ops that read or change a tensor's shape, or join and repeat whole tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from math import prod
from typing import Literal

import torch
from torch import Tensor

from ovtorch.ir.types import ElementType
from ovtorch.ops.base import HostInts, Kind, Op
from ovtorch.ops.registry import register_op


@register_op("Identity", versions="v16", kind=Kind.MOVEMENT)
class Identity(Op):
    def forward(self, data: Tensor) -> Tensor:
        return data


@register_op("ShapeOf", versions=("v0", "v3"))
class ShapeOf(Op):
    @dataclass(frozen=True)
    class Attributes:
        output_type: ElementType = ElementType.i64

    def forward(self, data: Tensor) -> Tensor:
        return torch.tensor(list(data.shape), dtype=self.attrs.output_type.dtype, device=data.device)


@register_op("Reshape", versions="v1", kind=Kind.MOVEMENT)
class Reshape(Op):
    is_view = True

    @dataclass(frozen=True)
    class Attributes:
        special_zero: bool = False

    def forward(self, data: Tensor, shape: HostInts) -> Tensor:
        copied = [axis for axis, size in enumerate(shape[: data.ndim]) if self.attrs.special_zero and size == 0]
        sizes = [data.shape[axis] if axis in copied else size for axis, size in enumerate(shape)]
        if -1 in sizes and 0 in sizes:  # ambiguous to torch; the runtime leaves the copied axes out of the division
            total = prod(size for axis, size in enumerate(data.shape) if axis not in copied)
            known = -prod(size for axis, size in enumerate(sizes) if axis not in copied)
            sizes[sizes.index(-1)] = total // known if known else 0
        return data.reshape(sizes)


@register_op("Squeeze", versions=("v0", "v15"), kind=Kind.MOVEMENT)
class Squeeze(Op):
    is_view = True

    def forward(self, data: Tensor, axes: HostInts | None = None) -> Tensor:
        chosen = [axis + data.ndim if axis < 0 else axis for axis in axes or range(data.ndim)]
        return data.reshape([size for axis, size in enumerate(data.shape) if axis not in chosen or size != 1])


@register_op("Unsqueeze", versions="v0", kind=Kind.MOVEMENT)
class Unsqueeze(Op):
    is_view = True

    def forward(self, data: Tensor, axes: HostInts) -> Tensor:
        sizes, rank = list(data.shape), data.ndim + len(set(axes))
        for axis in sorted({axis % rank for axis in axes}):
            sizes.insert(axis, 1)
        return data.reshape(sizes)


@register_op("Transpose", versions="v1", kind=Kind.MOVEMENT)
class Transpose(Op):
    def forward(self, data: Tensor, order: HostInts) -> Tensor:
        return data.permute(order or list(reversed(range(data.ndim))))


@register_op("Broadcast", versions=("v1", "v3"), kind=Kind.MOVEMENT)
class Broadcast(Op):
    @dataclass(frozen=True)
    class Attributes:
        mode: Literal["numpy", "bidirectional", "explicit", "none"] = "numpy"

    def forward(self, data: Tensor, shape: HostInts, axes_mapping: HostInts | None = None) -> Tensor:
        if self.attrs.mode == "bidirectional":
            return data.expand(_both_ways(data, shape))
        if self.attrs.mode != "numpy":
            sizes = dict(zip(axes_mapping or (), data.shape, strict=False))
            data = data.reshape([sizes.get(axis, 1) for axis in range(len(shape))])
        return data.expand(shape)


def _both_ways(data: Tensor, shape: list[int]) -> Sequence[int]:
    """torch.broadcast_shapes takes longer than many a layer, but alone serves symbolic sizes."""
    if torch.compiler.is_compiling():
        return torch.broadcast_shapes(data.shape, shape)
    pairs = zip_longest(reversed(data.shape), reversed(shape), fillvalue=1)
    return [size if wanted == 1 else wanted for size, wanted in pairs][::-1]


@register_op("Tile", versions="v0", kind=Kind.MOVEMENT)
class Tile(Op):
    def forward(self, data: Tensor, repeats: HostInts) -> Tensor:
        return data.tile([max(count, 0) for count in repeats])


@register_op("Concat", versions="v0", kind=Kind.MOVEMENT)
class Concat(Op):
    @dataclass(frozen=True)
    class Attributes:
        axis: int = 0

    def forward(self, *parts: Tensor) -> Tensor:
        return torch.cat(parts, self.attrs.axis)
