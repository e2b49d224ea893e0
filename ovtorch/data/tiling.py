"""Running a network that makes images on an image of another size than it takes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

from ovtorch.data.placement import Size

_MOST_OVERLAP = 64  # pixels of the input


@dataclass(frozen=True)
class Tiling:
    """A larger image is cut into tiles that overlap and fade into each other. A smaller one is mirrored outwards.

    Attributes:
        scale: the output's pixels for one of the input, along each side.
        largest: the size of a tile, for a network that takes any size.
        multiple: what the sides must be a multiple of for such a network.
    """

    scale: int
    largest: Size
    multiple: int
    channel_axis: int  # of the input

    def run(self, network: Callable[[Tensor], Tensor], images: Tensor, fixed: Sequence[int | None]) -> Tensor:
        """All images are [batch, channels, height, width]. `fixed` is the network's size, with None for any."""
        size, scale = images.shape[2:], self.scale
        images, tile = self._padded(images, fixed)
        if images.shape[2:] == tuple(tile):
            return network(images)[..., : size[0] * scale, : size[1] * scale]
        weight = torch.outer(*(_fade(side * scale, _overlap(side) * scale) for side in tile)).to(images.device)
        weights, total = weight.new_zeros([side * scale for side in images.shape[2:]]), None
        for top, left in product(*map(_starts, images.shape[2:], tile)):
            output = network(images[..., top : top + tile[0], left : left + tile[1]])
            total = output.new_zeros(*output.shape[:2], *weights.shape) if total is None else total
            area = slice(top * scale, (top + tile[0]) * scale), slice(left * scale, (left + tile[1]) * scale)
            total[..., *area] += output * weight
            weights[area] += weight
        assert total is not None
        return total.div_(weights)[..., : size[0] * scale, : size[1] * scale]

    def first_tile(self, images: Tensor, fixed: Sequence[int | None]) -> Tensor:
        images, (height, width) = self._padded(images, fixed)
        return images[..., :height, :width]

    def _padded(self, images: Tensor, fixed: Sequence[int | None]) -> tuple[Tensor, list[int]]:
        """The images at no less than the size of a tile, and that size."""
        tile = []
        for axis, side, largest in zip((2, 3), fixed, self.largest, strict=True):
            tile.append(side or math.ceil(min(images.size(axis), largest) / self.multiple) * self.multiple)
            images = _mirrored(images, axis, tile[-1]) if images.size(axis) < tile[-1] else images
        return images, tile


def _mirrored(images: Tensor, axis: int, length: int) -> Tensor:
    """Unlike F.pad, to any length."""
    period = 2 * images.size(axis)
    places = torch.arange(length, device=images.device) % period
    return images.index_select(axis, places.minimum(period - 1 - places))


def _overlap(side: int) -> int:
    return min(side // 4, _MOST_OVERLAP)


def _starts(length: int, side: int) -> list[int]:
    return [*range(0, length - side, side - _overlap(side)), length - side]


def _fade(length: int, overlap: int) -> Tensor:
    """It rises slowly from each end, where the network has seen its own padding."""
    places = torch.arange(1, length + 1)
    return (places.minimum(places.flip(0)) / (overlap + 1)).clamp(max=1) ** 4
