"""Predictions drawn on pictures."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageOps


def captioned(picture: Image.Image, text: str) -> Image.Image:
    framed = ImageOps.expand(picture, (0, 0, 0, 16), "black")
    ImageDraw.Draw(framed).text((2, picture.height + 2), text, "white")
    return framed


def with_points(picture: Image.Image, points: Sequence[Sequence[float]]) -> Image.Image:
    """`points` are x and y in the picture's pixels."""
    pen = ImageDraw.Draw(picture := picture.copy())
    for x, y in points:
        pen.ellipse((x - 2, y - 2, x + 2, y + 2), "lime")
    return picture


def with_mask(picture: Image.Image, mask: np.ndarray, labels: Sequence[str]) -> Image.Image:
    """`mask` has a class for each pixel. Those without a label, such as 255, are left as they are."""
    colors = np.random.default_rng(0).integers(256, size=(len(labels), 3), dtype=np.uint8)
    pixels, known = np.array(picture), mask < len(labels)
    pixels[known] = pixels[known] // 2 + colors[mask[known]] // 2
    return Image.fromarray(pixels)
