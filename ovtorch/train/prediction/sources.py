"""The inputs of `predict`, one example at a time: paths, folders, images and arrays."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ovtorch.data.files import read_arrays
from ovtorch.data.image_format import ImageFormat
from ovtorch.data.readers.files import images_in, some
from ovtorch.graph.interface import TensorSpec
from ovtorch.ir.errors import IRError, located


@dataclass(frozen=True)
class Source:
    """One example. `image` is what `load_image` takes, unless the example is `arrays` that are fed as they are."""

    name: str | int
    image: Any = None
    arrays: Sequence[Any] = ()


def as_items(inputs: Any, specs: Sequence[TensorSpec]) -> Iterable[Any]:
    """`inputs` as an iterable, even if it is one path, image or set of arrays."""
    is_one = isinstance(inputs, str | os.PathLike | Image.Image | np.ndarray | Tensor | Mapping)
    if isinstance(inputs, tuple) and len(inputs) == len(specs) > 1:
        is_one = all(isinstance(each, np.ndarray | Tensor) and not _is_pixels(_as_array(each)) for each in inputs)
    if not (is_one or isinstance(inputs, Iterable)):
        raise IRError(f"cannot predict on a {type(inputs).__name__}. Pass paths, images or arrays.")
    return [inputs] if is_one else inputs


def is_path(item: Any) -> bool:
    return isinstance(item, str | os.PathLike)


def files_at(path: Any, skipped: Sequence[Path] = ()) -> list[str]:
    """The file itself, or a folder's images at any depth, but for those in the `skipped` folders below it."""
    if not Path(path).exists():
        raise IRError(f"there is no {os.fspath(path)!r}. Check the path.")
    if not Path(path).is_dir():
        return [os.fspath(path)]
    below = [folder for folder in skipped if not is_inside(path, [folder])]
    if not (found := [each for each in images_in(Path(path)) if not (below and is_inside(each, below))]):
        raise IRError(f"found no images in {os.fspath(path)!r}. Check the folder.")
    return found


def known_count(items: Iterable[Any]) -> int:
    """How many examples there are at least, as far as that shows without reading them."""
    listed = items if isinstance(items, list | tuple) else ()
    return sum(len(images_in(Path(item))) if is_path(item) and Path(item).is_dir() else 1 for item in listed)


def is_inside(path: Any, folders: Sequence[Path]) -> bool:
    """Whether `path` leads to or into one of these folders, which are resolved."""
    real = os.path.realpath(path) + os.sep
    return any(real.startswith(os.path.join(folder, "")) for folder in folders)  # noqa: PTH118 (for the separator)


def sources_in(items: Iterable[Any], specs: Sequence[TensorSpec], image: ImageFormat | None) -> Iterator[Source]:
    """What has no path is named by its place among all examples."""

    def examples() -> Iterator[tuple[str | None, Any, Sequence[Any]]]:
        for item in items:
            if is_path(item):
                yield from (example for file in files_at(item) for example in _in_file(file, specs, image))
            elif isinstance(item, Image.Image):
                yield None, item, ()
            else:
                yield from ((None, *example) for example in _in_arrays(item, specs, image))

    return (Source(name or place, *rest) for place, (name, *rest) in zip(count(), examples()))


def _in_file(path: str, specs: Sequence[TensorSpec], image: ImageFormat | None) -> Iterator[tuple[str, Any, Any]]:
    if not path.lower().endswith((".npy", ".npz")):
        return iter([(path, path, ())])
    arrays: Any = read_arrays(Path(path))
    if not any(name in arrays for spec in specs for name in (spec.name, *spec.names)):
        arrays = next(iter(arrays.values())) if len(arrays) == 1 else arrays.get("x", arrays)
    with located(repr(path)):
        examples = _in_arrays(arrays, specs, image)
    return ((f"{path}[{row}]", *example) for row, example in enumerate(examples))


def _in_arrays(given: Any, specs: Sequence[TensorSpec], image: ImageFormat | None) -> Iterator[tuple[Any, Any]]:
    """The image or the arrays of each example."""
    takes = f"the model takes {', '.join(map(str, specs))}"
    if isinstance(given, Mapping):
        names = [next((name for name in (spec.name, *spec.names) if name in given), None) for spec in specs]
        if None in names:
            raise IRError(f"{takes}, but the arrays are named {some(list(given))}. Name them after the inputs.")
        given = [given[name] for name in names]
    elif not (specs[1:] and isinstance(given, tuple | list)):
        given = [given]
    first, *others = arrays = [_as_array(each) for each in given]
    if image and not others and _is_pixels(first):
        has_channels = first.shape[-1] in (1, 3, 4) or (len(first) in (3, 4) and image.channels == 3)
        is_one = first.ndim == 2 or (first.ndim == 3 and has_channels)
        return ((each, ()) for each in (first[None] if is_one else first))
    if len(arrays) != len(specs):
        raise IRError(f"{takes}. Give an array for each, by name.")
    if first.ndim < len(specs[0].shape or ()) and not _lacks_channels(first, specs[0]):
        arrays = [array[None] for array in arrays]
    if len({array.shape[:1] for array in arrays}) > 1 or not all(array.ndim for array in arrays):
        shapes = [list(array.shape) for array in arrays]
        raise IRError(f"the arrays have the shapes {shapes}. Give each one row for every example.")
    return ((None, row) for row in zip(*arrays, strict=True))


def _as_array(value: Any) -> np.ndarray:
    if isinstance(value, Tensor):
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    if (array := np.asarray(value)).dtype.kind not in "biuf":
        raise IRError(f"cannot predict on a {type(value).__name__} of {array.dtype}. Pass paths, images or numbers.")
    return array


def _is_pixels(array: np.ndarray) -> bool:
    return array.dtype in (np.uint8, np.uint16) and array.ndim in (2, 3, 4)


def _lacks_channels(array: np.ndarray, spec: TensorSpec) -> bool:
    """Whether this is several grey images without their channel axis, and not one with it."""
    shape = spec.shape or ()
    if len(shape) != 4 or array.ndim != 3:
        return False
    return shape[1] == 1 != len(array) or shape[3] == 1 != array.shape[2]
