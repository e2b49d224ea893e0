"""Augmentation for detectors: mosaics of four images (Bochkovskiy et al., 2020), with zoom, mirroring and colour."""

import math
import random
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ovtorch.data.augment import Augmentation
from ovtorch.data.image_format import ImageFormat
from ovtorch.data.placement import place
from ovtorch.tasks.detection.tensors import Targets

_LEAST_SHARE, _LEAST_SIDE = 0.15, 2  # of an object that is cut off; smaller remains can't be recognised


@dataclass(frozen=True)
class MosaicAugmentation(Augmentation):
    """The limits of colours are shares, up and down.

    Attributes:
        mosaic: the share of the run in which images are mosaics. Its end sees whole images, as the model later will.
        flips: the keypoint that each becomes in a mirror.
    """

    mosaic: float = 0.0
    brightness: float = 0.0
    saturation: float = 0.0
    tint: float = 0.0  # the gain of each channel
    flips: tuple[int, ...] = ()

    def __str__(self) -> str:
        return f"mosaics for the first {self.mosaic:.0%} of the steps, {super().__str__()}, recoloured"


class _Piece(NamedTuple):
    """One image of the batch, as it is laid into a new one."""

    source: int
    mirrored: bool
    size: tuple[int, int]  # the width and height to which its frame is resized
    corner: tuple[int, int]  # where its top left lands


class Mosaic:
    """A random layout for each image of a batch, which its objects follow."""

    def __init__(self, limits: MosaicAugmentation, image: ImageFormat, targets: Targets, progress: float) -> None:
        self._limits, self._image, self._random = limits, image, random.Random(int(torch.randint(2**62, ())))
        self._frames = targets.frame.int().tolist()
        self._size = targets.size[0].int().tolist()
        lay_out = self._four if progress < limits.mosaic else self._one
        self._layouts = [lay_out(index) for index in range(len(self._frames))]

    def images(self, images: Tensor) -> Tensor:
        """[batch, channels, height, width], scaled as the model takes them."""
        mean, scale = (
            images.new_tensor(x, dtype=torch.float32).view(-1, 1, 1) for x in (self._image.mean, self._image.scale)
        )
        pixels = images * scale + mean
        sheets = torch.full_like(pixels, self._image.pad_value)
        for sheet, tiles in zip(sheets, self._layouts, strict=True):
            for tile in tiles:
                self._paste(pixels[tile.source], tile, sheet)
        sheets = self._recoloured(sheets).sub_(mean).div_(scale)
        return (sheets if images.is_floating_point() else sheets.round()).to(images.dtype)

    def targets(self, targets: Targets) -> Targets:
        sources = targets.images()
        return Targets.batch(
            [_joined([self._moved(sources[tile.source], tile) for tile in tiles]) for tiles in self._layouts]
        )

    def _one(self, index: int) -> list[_Piece]:
        width, height = size = self._zoomed(index, self._zoom())
        x, y = (side * (0.5 + self._up_to(self._limits.shift)) for side in self._size)
        return [_Piece(index, self._mirrors(), size, (round(x - width / 2), round(y - height / 2)))]

    def _four(self, index: int) -> list[_Piece]:
        """Their corners meet in a random point."""
        sources = [index, *self._random.choices(range(len(self._frames)), k=3)]
        self._random.shuffle(sources)
        zoom, tiles = self._zoom(), []
        x, y = (round(side * (0.5 + self._up_to(zoom / 2))) for side in self._size)
        for source, (is_left, is_above) in zip(sources, ((1, 1), (0, 1), (1, 0), (0, 0)), strict=True):
            width, height = size = self._zoomed(source, zoom)
            tiles.append(_Piece(source, self._mirrors(), size, (x - is_left * width, y - is_above * height)))
        return tiles

    def _up_to(self, limit: float) -> float:
        return self._random.uniform(-limit, limit)

    def _zoom(self) -> float:
        return 1 + self._up_to(self._limits.zoom)

    def _mirrors(self) -> bool:
        return self._limits.mirrors and self._random.random() < 0.5

    def _zoomed(self, source: int, zoom: float) -> tuple[int, int]:
        left, top, right, bottom = self._frames[source]
        return math.ceil((right - left) * zoom), math.ceil((bottom - top) * zoom)

    def _window(self, tile: _Piece) -> list[int]:
        """The box of the new image that a tile covers."""
        (x, y), (width, height) = tile.corner, tile.size
        return [
            min(max(edge, 0), side) for edge, side in zip((x, y, x + width, y + height), self._size * 2, strict=True)
        ]

    def _paste(self, pixels: Tensor, tile: _Piece, sheet: Tensor) -> None:
        left, top, right, bottom = self._frames[tile.source]
        piece = pixels[:, top:bottom, left:right].flip(-1) if tile.mirrored else pixels[:, top:bottom, left:right]
        (x, y), (left, top, right, bottom) = tile.corner, self._window(tile)
        if right > left and bottom > top:  # only what shows is resized
            shown = place(
                (piece.size(1), piece.size(2)), (bottom - top, right - left), tile.size[::-1], y - top, x - left
            )
            sheet[:, top:bottom, left:right] = shown.map_to_input(piece, nearest=False, fill=0)

    def _moved(self, objects: Targets, tile: _Piece) -> Targets:
        size, corner, window = map(objects.size.new_tensor, (tile.size, tile.corner, self._window(tile)))

        def move(points: Tensor) -> Tensor:
            shares = (points - objects.frame[:2]) / (objects.frame[2:] - objects.frame[:2])
            if tile.mirrored:
                shares[..., 0] = 1 - shares[..., 0]
            return shares * size + corner

        boxes = move(objects.boxes.view(-1, 2, 2)).sort(1).values.flatten(1)
        keypoints = torch.cat([move(objects.keypoints[..., :2]), objects.keypoints[..., 2:]], -1)
        keypoints = keypoints[:, list(self._limits.flips)] if tile.mirrored and self._limits.flips else keypoints
        least_side = min(_LEAST_SIDE, float((boxes[:, 2:] - boxes[:, :2]).min()) / 2) if len(boxes) else 0
        return objects._replace(boxes=boxes, keypoints=keypoints).cropped(window, _LEAST_SHARE, least_side)

    def _recoloured(self, pixels: Tensor) -> Tensor:
        limits, (count, channels) = self._limits, pixels.shape[:2]

        def gains(limit: float, width: int = 1) -> Tensor:
            return 1 + limit * (2 * torch.rand(count, width, 1, 1) - 1).to(pixels)

        if self._image.color != "gray":
            pixels = pixels.mean(1, keepdim=True).lerp(pixels, gains(limits.saturation)) * gains(limits.tint, channels)
        return (pixels * gains(limits.brightness)).clamp_(0, 255)


def _joined(parts: list[Targets]) -> Targets:
    size = parts[0].size
    objects = (torch.cat(fields) for fields in zip(*(part[:4] for part in parts), strict=True))
    return Targets(*[*objects, torch.cat([torch.zeros_like(size), size]), size])
