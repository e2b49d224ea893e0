"""Resizing an image as the programs that deploy models do it.

A resizer names whose conventions hold. "opencv" and "model_api" sample without a low-pass. "pillow" and "transformers"
filter as Pillow does. Within each pair, they differ in where they crop and pad.
"""

import math

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from ovtorch.data.placement import Placement, Size, place

WITH_LOW_PASS = ("pillow", "transformers")
PILLOW_FILTERS = {
    "nearest": Image.Resampling.NEAREST,
    "linear": Image.Resampling.BILINEAR,
    "cubic": Image.Resampling.BICUBIC,
    "lanczos": Image.Resampling.LANCZOS,
    "box": Image.Resampling.BOX,
    "hamming": Image.Resampling.HAMMING,
}


def fit(original: Size, size: Size, resize: str, resizer: str, crop_fraction: float | None) -> Placement:
    """Where an image of the size `original` lands in an input of `size`."""
    (height, width), (rows, columns) = original, size
    if resize == "crop" and crop_fraction is None:
        return _centre_piece(original, size, resizer)
    if resize == "stretch":
        resized = (round(rows / (crop_fraction or 1)), round(columns / (crop_fraction or 1)))
    elif resize == "crop":
        edge = round(max(size) / (crop_fraction or 1))
        resized = (edge * height // min(original), edge * width // min(original))
    else:
        number = np.float32 if resizer == "model_api" else float  # which decides the ties in rounding
        ratio = min(number(rows) / height, number(columns) / width)
        resized = (max(round(height * ratio), 1), max(round(width * ratio), 1))
    top, left = (_centred(outer - inner, resizer) for outer, inner in zip(size, resized, strict=True))
    return place(original, size, resized, *((0, 0) if resize == "pad" else (top, left)))


def size_by_edges(original: Size, shortest: int, longest: int | None) -> Size:
    """The same aspect, with edges that reach `shortest` and don't pass `longest`. Rounded as in transformers."""
    short, long = sorted(original)
    edge = shortest if longest is None or long / short * shortest <= longest else longest * short / long
    new = (short, long) if round(edge) == short else (max(round(edge), 1), int(edge * long / short))
    return new if original[0] <= original[1] else (new[1], new[0])


def _centred(spare: int, resizer: str) -> int:
    if resizer == "pillow":
        return round(spare / 2)
    return math.ceil(spare / 2) if resizer == "transformers" else spare // 2


def _centre_piece(original: Size, size: Size, resizer: str) -> Placement:
    (height, width), (rows, columns) = original, size
    ratio = min(height / rows, width / columns)
    tall, wide = min(rows * ratio, height), min(columns * ratio, width)
    if resizer in WITH_LOW_PASS:
        top, left = (height - tall) / 2, (width - wide) / 2
        return Placement(original, size, (left, top, left + wide, top + tall), (0, 0, columns, rows))
    if resizer == "model_api" and rows != columns:  # it then cuts one fixed axis, to a piece that has another aspect
        aspect = np.float32(rows / columns)
        tall, wide = (height, int(height * aspect)) if rows < columns else (int(width * aspect), width)
    (top, bottom), (left, right) = _middle(height, max(round(tall), 1)), _middle(width, max(round(wide), 1))
    return Placement(original, size, (left, top, right, bottom), (0, 0, columns, rows))


def _middle(length: int, part: int) -> tuple[int, int]:
    start = int((length - part) / 2)  # negative for a part that is too long, and then counted from the end
    return slice(start, start + part).indices(length)[:2]


def resample(pixels: np.ndarray, placement: Placement, resizer: str, interpolation: str) -> np.ndarray:
    """The source box of `pixels` [H, W, C] at the size of the target box, in the same type."""
    left, top, right, bottom = placement.target
    height, width = bottom - top, right - left
    if placement.source == (0, 0, width, height):
        return pixels[:height, :width]
    if resizer in WITH_LOW_PASS:
        is_rgb = pixels.dtype == np.uint8 and pixels.shape[-1] == 3
        images = map(Image.fromarray, [pixels] if is_rgb else np.moveaxis(pixels, -1, 0))
        return np.dstack([_by_pillow(image, placement, PILLOW_FILTERS[interpolation]) for image in images])
    left, top, right, bottom = map(round, placement.source)
    piece = pixels[top:bottom, left:right]
    if interpolation == "nearest":
        return piece[_nearest(bottom - top, height)][:, _nearest(right - left, width)]
    planes = torch.from_numpy(np.require(piece, requirements=["C", "W"]))[None].permute(0, 3, 1, 2)
    if interpolation == "linear":
        planes = functional.interpolate(planes, (height, width), mode="bilinear")
    else:  # PyTorch's uint8 kernel would clip the overshoot between its two passes
        planes = functional.interpolate(planes.float(), (height, width), mode="bicubic")
        planes = planes.round().clamp(0, 255).byte() if pixels.dtype == np.uint8 else planes
    return planes[0].permute(1, 2, 0).numpy()


def _by_pillow(image: Image.Image, placement: Placement, method: Image.Resampling) -> np.ndarray:
    left, top, right, bottom = placement.target
    height, width = bottom - top, right - left
    if placement.resized is None or math.prod(placement.resized) > 16 * height * width:
        return np.asarray(image.resize((width, height), method, placement.source))
    # Resizing only the box gives the same but for rounding, and is kept for long strips, where it saves the memory.
    whole = np.asarray(image.resize(placement.resized[::-1], method))
    y, x = (round(placement.source[1 - axis] * whole.shape[axis] / placement.original_size[axis]) for axis in (0, 1))
    return whole[y : y + height, x : x + width]


def _nearest(old: int, new: int) -> np.ndarray:
    """OpenVINO takes the lower of two equally near pixels, and PyTorch the upper."""
    positions = (np.arange(new, dtype=np.float32) + 0.5) / (np.float32(new) / old) - 0.5
    return np.ceil(positions - 0.5).astype(int).clip(0, old - 1)
