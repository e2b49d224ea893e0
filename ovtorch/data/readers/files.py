"""Listing folders, and comparing and ordering the names in them."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from ovtorch.ir.errors import IRError

_LITTER = ("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN")
# Some of these Pillow may not read. They are then named, and not taken for stray files.
_IMAGE_SUFFIXES = (
    *(".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"),
    *(".avif", ".heic", ".heif", ".jp2", ".jpe", ".pbm", ".pnm", ".tga"),
)
_NUMBER = re.compile(r"0*([0-9]+)")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")


def folded(name: str) -> str:
    """The same for all cases, and for the ways in which systems store an accent."""
    return unicodedata.normalize("NFKC", name).casefold()


def natural(name: object) -> str:
    """A sort key that puts "class2" before "class10", whatever the case."""
    # Each number is led by its length. One string takes far less memory than a list of its pieces.
    return _NUMBER.sub(lambda number: f"\0{chr(len(number[1]))}{number[1]}", folded(str(name)))


def words(name: str) -> list[str]:
    """Those of "seg_train", "Train Set" or "trainA", in lower case."""
    return [folded(word) for word in _WORD.findall(name)]


def some(items: Sequence[object], shown: int = 5) -> str:
    """The first few, for a message."""
    first = ", ".join(repr(str(item)) for item in items[:shown])
    return f"{first} and {len(items) - shown} more" if len(items) > shown else first


def is_image(name: str) -> bool:
    return name.lower().endswith(_IMAGE_SUFFIXES)


def stem(path: str) -> str:
    """`path` without the extension of an image."""
    return path.rpartition(".")[0] if is_image(path) else path


def contents(folder: Path | str) -> tuple[list[str], list[str]]:
    """The names of the subfolders and of the files, without what is hidden or left by a system."""
    folders: list[str] = []
    files: list[str] = []
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if not entry.name.startswith(".") and entry.name not in _LITTER:
                    (folders if entry.is_dir() else files).append(entry.name)
    except OSError as error:
        raise IRError(f"cannot read {str(folder)!r}: {error.strerror}. Check the path and its permissions.") from None
    return sorted(folders, key=lambda name: (natural(name), name)), files


def walk(folder: Path) -> Iterator[tuple[str, list[str]]]:
    """Each folder at any depth with the names of its files. Links are followed, unless they lead back up."""
    pending: list[tuple[str, tuple[str, ...]]] = [(str(folder), (os.path.realpath(folder),))]
    while pending:
        parent, above = pending.pop()
        folders, files = contents(parent)
        yield parent, files
        for name in reversed(folders):
            path = os.path.join(parent, name)
            real = os.path.realpath(path)
            if not any(f"{passed}{os.sep}".startswith(f"{real}{os.sep}") for passed in above):
                pending.append((path, (*above, real)))


def images_in(folder: Path) -> list[str]:
    """At any depth, in an order that extensions don't change. Strings take far less memory than paths."""
    paths = sorted(os.path.join(parent, name) for parent, files in walk(folder) for name in files if is_image(name))
    start = len(str(folder))
    paths.sort(key=lambda path: natural(stem(path[start:])))
    return paths


def image_folders(folder: Path) -> list[Path]:
    """The subfolders that hold an image at any depth."""
    subfolders = (folder / name for name in contents(folder)[0])
    return [path for path in subfolders if any(is_image(name) for _, files in walk(path) for name in files)]
