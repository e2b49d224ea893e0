"""Ops that pad a tensor, or move blocks of it between axes."""

from dataclasses import dataclass
from math import prod
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.ops.base import HostInts, Kind, Op
from ovtorch.ops.registry import register_op


def _pad_with_zeros(data: Tensor, begin: list[int], end: list[int]) -> Tensor:
    return F.pad(data, [amount for pair in zip(begin[::-1], end[::-1], strict=True) for amount in pair])


def _interleave(first: list[int] | range, second: list[int] | range) -> list[int]:
    return [item for pair in zip(first, second, strict=True) for item in pair]


@register_op("Pad", versions=("v1", "v12"), kind=Kind.MOVEMENT)
class Pad(Op):
    """Negative amounts crop. They do so last, so a border may mirror elements that the other side loses."""

    @dataclass(frozen=True)
    class Attributes:
        pad_mode: Literal["constant", "edge", "reflect", "symmetric"] = "constant"

    def forward(self, data: Tensor, begin: HostInts, end: HostInts, value: Tensor | None = None) -> Tensor:
        value = data.new_zeros(()) if value is None else value.reshape(())
        for axis, (before, after) in enumerate(zip(begin, end, strict=True)):
            head = [self._border(data, axis, before, value, at_end=False)] if before > 0 else []
            tail = [self._border(data, axis, after, value, at_end=True)] if after > 0 else []
            size = data.shape[axis] + before + after
            if head or tail:
                data = torch.cat([*head, data, *tail], axis)
            if before < 0 or after < 0:
                data = data.narrow(axis, max(-before, 0), size)
        return data

    def _border(self, data: Tensor, axis: int, width: int, value: Tensor, at_end: bool) -> Tensor:
        mode, size = self.attrs.pad_mode, data.shape[axis]
        if mode in ("constant", "edge"):
            source = value if mode == "constant" else data.narrow(axis, size - 1 if at_end else 0, 1)
            return source.expand([*data.shape[:axis], width, *data.shape[axis + 1 :]])
        skipped = 1 if mode == "reflect" else 0
        return data.narrow(axis, size - skipped - width if at_end else skipped, width).flip(axis)


@register_op("ShuffleChannels", versions="v0", kind=Kind.MOVEMENT)
class ShuffleChannels(Op):
    @dataclass(frozen=True)
    class Attributes:
        axis: int = 1
        group: int = 1

        def __post_init__(self) -> None:
            if self.group < 1:
                raise ValueError("group must be positive")

    def forward(self, data: Tensor) -> Tensor:
        axis, group = self.attrs.axis % data.ndim, self.attrs.group
        return data.unflatten(axis, (group, data.shape[axis] // group)).transpose(axis, axis + 1).reshape(data.shape)


@register_op("SpaceToBatch", versions="v1", kind=Kind.MOVEMENT)
class SpaceToBatch(Op):
    def forward(self, data: Tensor, block_shape: HostInts, begin: HostInts, end: HostInts) -> Tensor:
        padded, blocks, last = _pad_with_zeros(data, begin, end), block_shape[1:], 2 * data.ndim - 1
        sizes = [size // block for size, block in zip(padded.shape[1:], blocks, strict=True)]
        tiles = padded.reshape([padded.shape[0], *_interleave(sizes, blocks)])
        return tiles.permute([*range(2, last, 2), 0, *range(1, last, 2)]).flatten(0, len(blocks))


@register_op("BatchToSpace", versions="v1", kind=Kind.MOVEMENT)
class BatchToSpace(Op):
    def forward(self, data: Tensor, block_shape: HostInts, begin: HostInts, end: HostInts) -> Tensor:
        blocks, rank = block_shape[1:], data.ndim - 1
        batch = data.shape[0] // prod(blocks)
        tiles = data.unflatten(0, [*blocks, batch])
        tiles = tiles.permute([rank, *_interleave(range(rank + 1, 2 * rank + 1), range(rank))])
        whole = tiles.reshape([batch, *(size * block for size, block in zip(data.shape[1:], blocks, strict=True))])
        return whole[tuple(slice(low, size - high) for low, high, size in zip(begin, end, whole.shape, strict=True))]


@dataclass(frozen=True)
class BlockAttributes:
    mode: Literal["blocks_first", "depth_first"] = "blocks_first"
    block_size: int = 1

    def __post_init__(self) -> None:
        if self.block_size < 1:
            raise ValueError("block_size must be positive")


@register_op("SpaceToDepth", versions="v0", kind=Kind.MOVEMENT)
class SpaceToDepth(Op):
    Attributes = BlockAttributes

    def forward(self, data: Tensor) -> Tensor:
        block, rank = self.attrs.block_size, data.ndim - 2
        tiles = data.reshape(
            [*data.shape[:2], *_interleave([size // block for size in data.shape[2:]], [block] * rank)]
        )
        within = range(3, tiles.ndim, 2)
        depth = [*within, 1] if self.attrs.mode == "blocks_first" else [1, *within]
        return tiles.permute([0, *depth, *range(2, tiles.ndim, 2)]).flatten(1, rank + 1)


@register_op("DepthToSpace", versions="v0", kind=Kind.MOVEMENT)
class DepthToSpace(Op):
    Attributes = BlockAttributes

    def forward(self, data: Tensor) -> Tensor:
        block, rank = self.attrs.block_size, data.ndim - 2
        channels = data.shape[1] // block**rank
        if self.attrs.mode == "blocks_first":
            tiles = data.unflatten(1, [block] * rank + [channels]).movedim(rank + 1, 1)
        else:
            tiles = data.unflatten(1, [channels] + [block] * rank)
        tiles = tiles.permute([0, 1, *_interleave(range(rank + 2, tiles.ndim), range(2, rank + 2))])
        return tiles.reshape([data.shape[0], channels, *(size * block for size in data.shape[2:])])
