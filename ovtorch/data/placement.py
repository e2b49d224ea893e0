"""Where an image lands in a model's input, and how points and maps move between the two."""

from dataclasses import dataclass

import torch
from torch import Tensor

Size = tuple[int, int]  # height and width
Box = tuple[float, float, float, float]  # left, top, right and bottom


@dataclass(frozen=True)
class Placement:
    """The box `source` of the original image is resized to the box `target` of the input. The rest is padding.

    Coordinates are continuous: the first pixel reaches from 0 to 1.
    """

    original_size: Size
    input_size: Size
    source: Box
    target: tuple[int, int, int, int]
    resized: Size | None = None  # of the whole image, where that is resized first and cropped afterwards

    @property
    def is_stretch(self) -> bool:
        """Whether all of the image fills all of the input."""
        return self.source == (0, 0, *self.original_size[::-1]) and self.target == (0, 0, *self.input_size[::-1])

    def to_input(self, points: Tensor) -> Tensor:
        """Points [..., 2] of x and y in the original's pixels, in the input's."""
        return _moved(points, self.source, self.target)

    def to_original(self, points: Tensor) -> Tensor:
        """Points [..., 2] of x and y in the input's pixels, in the original's."""
        return _moved(points, self.target, self.source)

    def map_to_input(self, tensor: Tensor, *, nearest: bool, fill: float, size: Size | None = None) -> Tensor:
        """A map [C, H, W] that covers the original, cropped and padded as the image is, at the input's size or `size`.

        `nearest` keeps the values and their type. Otherwise they are interpolated, and integers become floats.
        """
        size = size or self.input_size
        source = _rescaled(self.source, self.original_size, (tensor.shape[-2], tensor.shape[-1]))
        return _warped(tensor, source, _rescaled(self.target, self.input_size, size), size, nearest, fill)

    def map_to_original(self, tensor: Tensor, *, nearest: bool, fill: float, size: Size | None = None) -> Tensor:
        """A map [C, h, w] that covers the input, at the original's size or `size`. What was cropped away is `fill`."""
        size = size or self.original_size
        source = _rescaled(self.target, self.input_size, (tensor.shape[-2], tensor.shape[-1]))
        return _warped(tensor, source, _rescaled(self.source, self.original_size, size), size, nearest, fill)


def place(original: Size, size: Size, resized: Size, top: int, left: int) -> Placement:
    """The whole image at the size `resized`, with its corner at `top` and `left`. What overhangs is cropped."""
    target = (max(left, 0), max(top, 0), min(left + resized[1], size[1]), min(top + resized[0], size[0]))
    visible = (target[0] - left, target[1] - top, target[2] - left, target[3] - top)
    return Placement(original, size, _rescaled(visible, resized, original), target, resized)


def _rescaled(box: Box, old: Size, new: Size) -> Box:
    left, top, right, bottom = box
    return left * new[1] / old[1], top * new[0] / old[0], right * new[1] / old[1], bottom * new[0] / old[0]


def _moved(points: Tensor, old: Box, new: Box) -> Tensor:
    gain = [(new[axis + 2] - new[axis]) / (old[axis + 2] - old[axis]) for axis in (0, 1)]
    return (points - points.new_tensor(old[:2])) * points.new_tensor(gain) + points.new_tensor(new[:2])


def _warped(tensor: Tensor, source: Box, target: Box, size: Size, nearest: bool, fill: float) -> Tensor:
    tensor = tensor if nearest or tensor.is_floating_point() else tensor.float()
    outside = torch.zeros(size, dtype=torch.bool)
    for dim, (start, stop), (low, high) in ((-1, source[0::2], target[0::2]), (-2, source[1::2], target[1::2])):
        trailing = (1,) * (-1 - dim)
        centres = torch.arange(size[dim], dtype=torch.float64) + 0.5
        outside |= ((centres < low) | (centres > high)).view(-1, *trailing)
        positions = start + (centres - low) * (stop - start) / (high - low)
        first = min(int(start), tensor.shape[dim] - 1)  # reading beyond these would mix padding into the edge
        last = max(min(int(stop - 1e-6), tensor.shape[dim] - 1), first)
        if nearest:
            tensor = tensor.index_select(dim, positions.clamp(first, last).long().to(tensor.device))
        else:
            positions = (positions - 0.5).clamp(first, last)
            below, above = (
                tensor.index_select(dim, index.long().to(tensor.device)) for index in (positions, positions.ceil())
            )
            tensor = below.lerp(above, positions.frac().to(tensor.dtype).to(tensor.device).view(-1, *trailing))
    return tensor.masked_fill(outside.to(tensor.device), fill) if outside.any() else tensor
