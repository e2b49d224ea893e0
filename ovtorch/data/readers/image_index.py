"""Finding the image that a table's cell names."""

import os
from pathlib import Path

from ovtorch.data.readers.files import folded, images_in, is_image, some, stem
from ovtorch.data.readers.splits import split_named, split_of_path
from ovtorch.ir.errors import IRError


class ImageIndex:
    """Finds an image as people name it: by any end of its path, in any case, with or without the extension."""

    def __init__(self, folder: Path) -> None:
        self.paths = images_in(folder)
        self._prefix = os.path.join(folder, "")
        self._absolute = os.path.join(os.path.abspath(folder), "")
        # For each number of a path's last parts, the images that end so. Most ends have one, which needs no list.
        self._ends: dict[int, dict[str, str | list[str]]] = {}

    def matches(self, cell: str) -> list[str]:
        """The images that share the longest end with `cell`. Folders before that end may be stale."""
        written = cell.replace("\\", "/")
        if is_image(written) and os.path.isfile(path := os.path.join(self._absolute, written)):
            return [os.path.join(self._prefix, os.path.normpath(path).removeprefix(self._absolute))]
        parts = [part for part in folded(stem(written)).split("/") if part not in ("", ".")]
        depth = min(len(parts), 2)  # the image's own folder must be right, as names repeat from folder to folder
        found = self._ending_in(parts[-depth:]) if parts else []
        while len(found) > 1 and depth < len(parts) and (fewer := self._ending_in(parts[-depth - 1 :])):
            found, depth = fewer, depth + 1
        if not found and cell.endswith(".0") and cell[:-2].isdecimal():  # an id that was stored as a float
            return self._ending_in([cell[:-2]])
        return found

    def find(self, cell: str, split: str | None) -> str:
        """The one image of that name. Of several, it is the one in the folder of `split`."""
        found = self.matches(cell)
        if is_image(cell):
            suffix = cell[cell.rindex(".") :].lower()
            found = [path for path in found if path.lower().endswith(suffix)]
        # A missing test/cat/1.png is not train/cat/1.png.
        if written := set(map(split_named, cell.replace("\\", "/").split("/")[:-1])) - {None}:
            found = [path for path in found if self.split_of(path) in (*written, None)]
        if len(found) > 1 and split:
            found = [path for path in found if self.split_of(path) == split] or found
        if len(found) > 1:
            raise IRError(f"{cell!r} could be {some(found)}. Give its path from the table's folder.")
        if not found:
            raise IRError(f"there is no image {cell!r}. Correct the name, or remove the row.")
        return found[0]

    def split_of(self, path: str) -> str | None:
        return split_of_path(path.removeprefix(self._prefix))

    def _ending_in(self, parts: list[str]) -> list[str]:
        if (depth := len(parts)) not in self._ends:
            ends = self._ends[depth] = {}
            for path in self.paths:
                whole = self._absolute + path.removeprefix(self._prefix)
                end = "/".join(folded(stem(whole)).split(os.sep)[-depth:])
                known = ends.setdefault(end, path)
                if isinstance(known, list):
                    known.append(path)
                elif known != path:
                    ends[end] = [known, path]
        found = self._ends[depth].get("/".join(parts), [])
        return [found] if isinstance(found, str) else found
