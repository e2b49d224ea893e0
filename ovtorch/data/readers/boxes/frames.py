"""The frame that an annotation's pixels refer to: the image as it is stored, or as it is shown."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ovtorch.data.images import read_header
from ovtorch.ir.errors import IRError

# For each EXIF orientation, how a stored point becomes an upright one: swap x and y, then mirror x, then mirror y.
_TURNS = np.array([(0, 0, 0), (0, 0, 0), (0, 1, 0), (0, 1, 1), (0, 0, 1), (1, 0, 0), (1, 1, 0), (1, 1, 1), (1, 0, 1)])


class Frame(NamedTuple):
    """`is_stored` says whether positions must still be turned. It is None if the stated size fits either way."""

    width: float
    height: float
    orientation: int = 1  # the image's, as in EXIF
    is_stored: bool | None = False
    is_resized: bool = False


SHARES = Frame(1, 1)


def frame_of(image: str, width: float, height: float) -> Frame:
    """That of an annotation which gives `image` this size. Tools that don't know the size write 0."""
    stored, orientation = read_header(image)
    upright = stored[::-1] if _TURNS[orientation, 0] else stored
    if not (0 < width < math.inf and 0 < height < math.inf):
        return Frame(*upright)
    fits = [size for size in (upright, stored) if size == (width, height)]
    if not (scaled := fits or [size for size in (upright, stored) if _has_aspect(size, width, height)]):
        raise IRError(
            f"it gives the size {width:g}x{height:g}, but {image!r} has {upright[0]}x{upright[1]}. "
            "Restore the image that was annotated, or correct the size."
        )
    is_stored = orientation > 1 and (None if len(scaled) > 1 else scaled[0] == stored)
    return Frame(width, height, orientation, is_stored, is_resized=not fits)


def _has_aspect(size: tuple[int, int], width: float, height: float) -> bool:
    """But for the rounding of a side to whole pixels."""
    return abs(size[0] * height - size[1] * width) <= max(*size, width, height)


def are_mostly_stored(frames: Iterable[Frame]) -> bool:
    """One tool usually made all annotations, so the images whose size tells can decide for the others."""
    votes = [frame.is_stored for frame in frames if frame.orientation > 1]
    return votes.count(True) > votes.count(False)


def turned(points: np.ndarray, orientations: np.ndarray) -> np.ndarray:
    """Shares [n, k, 2] of stored images as shares of the upright ones."""
    turns = _TURNS[orientations, None].astype(bool)
    points = np.where(turns[..., :1], points[..., ::-1], points)
    return np.where(turns[..., 1:], 1 - points, points)
