"""Finding the image that an annotation names."""

import os
from pathlib import Path

from ovtorch.data.readers.files import folded, is_image, some, stem, words
from ovtorch.data.readers.image_index import ImageIndex
from ovtorch.data.readers.splits import split_named
from ovtorch.ir.errors import IRError

IMAGE_FOLDERS = ("images", "jpegimages")
_ANNOTATION_WORDS = ("ann", "label", "json", "xml", "split")  # how the names of folders of annotations begin


class ImageFinder:
    """Looks ever further from the annotation's file, up to `root`. Paths that tools write are often stale."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._indices: dict[Path, ImageIndex] = {}
        self._reach: dict[str, list[Path]] = {}

    def find(self, name: str, source: str, split: str) -> str | None:
        """The image called `name`, with or without an extension, in the file `source` of that split."""
        name = name.replace("\\", "/")
        for written in dict.fromkeys((name, name.rpartition("/")[2])):
            for folder in self._folders(os.path.dirname(source)):
                if folder not in self._indices:
                    self._indices[folder] = ImageIndex(folder)
                found = self._indices[folder].matches(written)
                if is_image(name):  # the same name with another extension is often a mask
                    found = [path for path in found if path.lower().endswith(name[name.rindex(".") :].lower())]
                if found:
                    return os.path.normpath(_likeliest(found, written, folder, source, split))
        return None

    def _folders(self, start: str) -> list[Path]:
        if start not in self._reach:
            folders = [Path(start), *Path(start).parents]
            folders = folders[: folders.index(self._root) + 1]
            if Path(os.path.abspath(self._root)).name.lower().startswith(_ANNOTATION_WORDS):
                folders.append(Path(os.path.normpath(self._root / "..")))
            self._reach[start] = folders
        return self._reach[start]


def _likeliest(paths: list[str], name: str, folder: Path, source: str, split: str) -> str:
    if len(paths) == 1:
        return paths[0]
    hints = set(words(os.path.relpath(source, folder)))

    def rank(path: str) -> tuple[int, ...]:
        *parents, own = Path(os.path.relpath(path, folder)).parts
        return (
            split in map(split_named, parents),
            any(folded(parent) in IMAGE_FOLDERS for parent in parents),
            len(hints.intersection(word for parent in parents for word in words(parent))),
            stem(own) == stem(name.rpartition("/")[2]),  # also in its case
        )

    ranks = list(map(rank, paths))
    best = max(ranks)
    if len(tied := [path for path, its in zip(paths, ranks, strict=True) if its == best]) > 1:
        raise IRError(f"the image could be {some(tied)}. Name it with its folder, or move the others away.")
    return tied[0]
