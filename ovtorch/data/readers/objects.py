"""The targets of detection: the objects in an image, and the classes that they belong to."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, slots=True)
class Objects:
    """Those of one image, of which there may be none. Positions are shares, from 0 to 1, of the upright image.

    Attributes:
        boxes: float32 [n, 4], as x1 y1 x2 y2.
        classes: int64 [n], indices into `Categories.names`.
        keypoints: float32 [n, k, 3], as x, y and visibility: 0 if not labelled, 1 if hidden, 2 if visible. k may be 0.
        ignored: bool [n], true for COCO's crowds and VOC's difficult objects.
    """

    boxes: np.ndarray
    classes: np.ndarray
    keypoints: np.ndarray
    ignored: np.ndarray


@dataclass(frozen=True)
class Categories:
    """The same in every part of a data set.

    Attributes:
        names: in the order of their ids, or sorted if the format has no ids.
        are_numbers: the data gives only ids, so the names are "0", "1" and so on.
        keypoints: how many each object has.
        flips: the keypoint that each becomes in a mirror, or None if that is unknown.
    """

    names: tuple[str, ...]
    are_numbers: bool = False
    keypoints: int = 0
    flips: tuple[int, ...] | None = None
