"""Recognising the annotations of object detection, so that they are never taken for something else."""

import mmap
import os
import re
from pathlib import Path

from ovtorch.data.readers.files import walk
from ovtorch.ir.errors import IRError

_FORMATS = {
    # A class and then a box, or the corners of a polygon.
    ".txt": ("YOLO", re.compile(rb"\A(\xef\xbb\xbf)?\s*\d+([ \t]+-?[01](\.\d+)?(e-\d+)?){4}(\s|\Z)")),
    ".xml": ("Pascal VOC", re.compile(rb"<bndbox>")),
    ".json": ("COCO", re.compile(rb'"bbox"\s*:')),
}
_SAMPLED = 20  # files of a folder; those of images without objects are empty


def refuse_boxes(path: Path) -> None:
    """Raise an IRError if `path` is a file of boxes, or a folder with one at any depth."""
    for parent, files in walk(path) if path.is_dir() else [(str(path.parent), [path.name])]:
        for suffix, (name, pattern) in _FORMATS.items():
            for file in sorted(file for file in files if file.lower().endswith(suffix))[:_SAMPLED]:
                if _holds(found := os.path.join(parent, file), pattern):
                    raise IRError(
                        f"{found!r} holds boxes in the {name} format, and data for detection cannot be read. To train "
                        "a classifier, give a folder that holds only a folder of images for each class."
                    ) from None


def _holds(path: str, pattern: re.Pattern[bytes]) -> bool:
    if not (os.path.isfile(path) and os.access(path, os.R_OK) and os.path.getsize(path)):
        return False
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return pattern.search(content) is not None
