"""The folder that gets the masks, images and pictures of predictions, without harm to any file of the user's."""

import os
import re
from collections.abc import Iterable, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ovtorch.data.drawing import mask_image
from ovtorch.data.readers.files import contents, folded, stem
from ovtorch.ir.atomic import require_writable
from ovtorch.ir.errors import IRError, remedy_for
from ovtorch.tasks.base import Prediction
from ovtorch.train.prediction.sources import Source, files_at, is_inside, is_path

TABLE, DOCUMENT = "predictions.csv", "predictions.json"
_PICTURES = "pictures"
_FOLDERS = {"mask": "masks", "image": "results"}  # for the fields of a prediction that hold arrays
_MARKER = ".ovtorch-predictions"  # only a subfolder that has this file is ever written into again
_LONGEST_NAME = 240  # in bytes; file systems allow 255


class PredictionFolder:
    """Files are named after their inputs, in the subfolders that those have below their common parent."""

    def __init__(self, path: Path) -> None:
        """Raises IRError if the folder can't be written, or if it holds files that predictions could replace."""
        self.path, self._root = path, ""
        self._subfolders = [path / name for name in (_PICTURES, *_FOLDERS.values())]
        self._own = [each.resolve() for each in (*self._subfolders, path / TABLE, path / DOCUMENT)]
        self._taken: dict[str, int] = {}
        for folder in self._subfolders:
            if folder.exists() and not (folder / _MARKER).exists() and (folder.is_file() or any(contents(folder))):
                raise IRError(f"{str(folder)!r} holds files that are no predictions. Choose another output folder.")
        markers = [folder / _MARKER for folder in self._subfolders if folder.exists()]
        for file in (path / TABLE, path / DOCUMENT, *markers):
            require_writable(file)

    def admit(self, items: Iterable[Any]) -> Iterable[Any]:
        """`items` with each folder's files in its place. Paths are all listed now, so that none is written over."""
        if not isinstance(items, list | tuple):
            first = list(islice(items := iter(items), 1))
            if not any(map(is_path, first)):
                return chain(first, items)
            items = [*first, *items]
        admitted, parents = [], set()
        for item in items:
            if not is_path(item):
                admitted.append(item)
                continue
            admitted += (files := files_at(item, [self.path.resolve(), *self._own]))
            self.require_apart(files)
            parents.add(_absolute(item) if Path(item).is_dir() else _absolute(item).parent)
        is_one_drive = len({parent.anchor for parent in parents}) == 1
        self._root = os.path.commonpath(parents) if is_one_drive else ""
        return admitted

    def require_apart(self, inputs: Iterable[Any]) -> None:
        if endangered := next((os.fspath(path) for path in inputs if is_inside(path, self._own)), None):
            raise IRError(f"predictions could overwrite the input {endangered!r}. Choose another output folder.")

    def write(self, source: Source, fields: Mapping[str, Prediction], picture: Image.Image | None = None) -> str | None:
        """Gives each of `fields` that has an array its `file`, and returns the path of the picture."""
        parts = [(key, each) for each in fields.values() for key in _FOLDERS if key in each]
        name = self._name(source) if parts or picture else ""
        for index, (key, prediction) in enumerate(parts):
            image = mask_image(prediction[key]) if key == "mask" else _as_image(prediction[key])
            prediction["file"] = self._save(image, _FOLDERS[key], f"{index}/{name}.png" if parts[1:] else f"{name}.png")
        # A photo as a PNG is ten times as large, and takes longer than the prediction.
        suffix = ".jpg" if str(source.name).lower().endswith((".jpg", ".jpeg")) else ".png"
        return self._save(picture, _PICTURES, name + suffix) if picture else None

    def _name(self, source: Source) -> str:
        """Without an extension. No two are alike, even where the file system ignores case."""
        path = _absolute(re.sub(r"\.np[yz]\[(\d+)\]$", r"-\1", stem(str(source.name)), flags=re.IGNORECASE))
        is_below = self._root and isinstance(source.name, str) and path.parent.is_relative_to(self._root)
        parent = path.parent.relative_to(self._root) if is_below else Path()
        name = plain = str(parent / os.fsencode(path.name)[:_LONGEST_NAME].decode(errors="ignore"))
        while folded(name) in self._taken:
            self._taken[folded(plain)] += 1
            name = f"{plain}-{self._taken[folded(plain)]}"
        self._taken[folded(name)] = 1
        return name

    def _save(self, image: Image.Image, subfolder: str, name: str) -> str:
        path = self.path / subfolder / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            (self.path / subfolder / _MARKER).touch()
            path.unlink(missing_ok=True)  # a link would pass the write on to another file
            image.save(path, quality=90, compress_level=3)
        except OSError as error:
            raise IRError(f"cannot write {str(path)!r}: {error.strerror or error}. {remedy_for(error)}") from None
        return str(path)


def without_arrays(prediction: Mapping[str, Any]) -> dict[str, Any]:
    if "outputs" in prediction:
        return {**prediction, "outputs": {name: without_arrays(each) for name, each in prediction["outputs"].items()}}
    return {key: value for key, value in prediction.items() if key not in _FOLDERS}


def has_arrays(fields: Mapping[str, Prediction]) -> bool:
    return any(key in each for each in fields.values() for key in _FOLDERS)


def _absolute(path: Any) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (resolve would name a link after its target)


def _as_image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
