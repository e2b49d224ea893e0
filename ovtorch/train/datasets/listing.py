"""Examples as they were found on disk, before they are fitted to a model."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ovtorch.ir.errors import IRError

_LITTER = ("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN")
# Some of these Pillow may not read. They are then named, and not taken for stray files.
_IMAGE_SUFFIXES = {".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_IMAGE_SUFFIXES |= {".avif", ".heic", ".heif", ".jp2", ".jpe", ".pbm", ".pnm", ".tga"}


@dataclass(frozen=True)
class Listing:
    """`targets` has, by `kind`: class names, rows of numbers, paths of masks, or arrays by output name."""

    kind: Literal["classes", "numbers", "masks", "arrays"]
    inputs: list[Any]  # for each input of the model, a sequence of image paths or an array
    targets: Any
    columns: tuple[str, ...] = ()  # of the numbers
    remarks: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.inputs[0])


def folded(name: str) -> str:
    """The same for all cases, and for the ways in which systems store an accent."""
    return unicodedata.normalize("NFKC", name).casefold()


def natural(name: object) -> list[Any]:
    """A sort key that puts "class2" before "class10", whatever the case."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", folded(str(name)))]


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name in _LITTER


def entries(folder: Path) -> list[Path]:
    try:
        return sorted((path for path in folder.iterdir() if not _is_litter(path.name)), key=natural)
    except OSError as error:
        raise IRError(f"cannot read {str(folder)!r}: {error.strerror}. Check the path.") from None


def child(folder: Path, names: Sequence[str], suffix: str = "") -> Path | None:
    """The first of these subfolders that exists in any spelling, or file if there is a suffix."""
    found = {path.name.casefold(): path for path in entries(folder) if path.is_dir() != bool(suffix)}
    return next((found[name + suffix] for name in names if name + suffix in found), None)


def images_in(folder: Path) -> list[str]:
    """At any depth, in an order that extensions don't change. Strings take far less memory than paths."""
    paths = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not _is_litter(name)]
        found = (Path(parent, name) for name in files if not _is_litter(name))
        paths += [path for path in found if path.suffix.lower() in _IMAGE_SUFFIXES]
    return [str(path) for path in sorted(paths, key=lambda path: (natural(path.with_suffix("")), str(path)))]


def some(items: Sequence[object], shown: int = 5) -> str:
    """The first few, for a message."""
    more = len(items) - shown
    return ", ".join(repr(str(item)) for item in items[:shown]) + f" and {more} more" * (more > 0)
