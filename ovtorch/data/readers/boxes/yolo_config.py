"""What describes a YOLO data set: Ultralytics' data.yaml, or darknet's list of names."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from ovtorch.data.readers.boxes.texts import read_lines, read_text
from ovtorch.data.readers.files import images_in, is_image, some
from ovtorch.data.readers.splits import split_named
from ovtorch.ir.errors import IRError, gist, located

MOST_CLASSES = 100_000
_KEYS = {"train": ("train",), "validation": ("val", "validation", "valid"), "test": ("test",)}
_LARGEST = 2**20


@dataclass(frozen=True)
class Config:
    """`names` is empty if the data has only ids. `keypoints` is their count, and the numbers that each one has."""

    images: dict[str, list[str]]
    names: Sequence[str] = ()
    are_numbers: bool = False
    keypoints: tuple[int, int] = (0, 3)
    flips: tuple[int, ...] | None = None
    remarks: list[str] = field(default_factory=list)


def describes_data(path: str) -> bool:
    """A file of the usual name counts even if it is faulty, so that its names are never silently lost."""
    is_usual = Path(path).stem.lower() in ("data", "dataset")
    try:
        entries = _entries(path)
    except IRError:
        return is_usual
    signs = bool(entries.keys() & {"names", "nc"}), any(map(split_named, entries))
    return all(signs) or (is_usual and (any(signs) or not entries))


def read_config(path: str) -> Config:
    """A `download` entry is never looked at."""
    entries = _entries(path)
    with located(repr(path)):
        images, remarks = _images(path, entries)
        names, count = _names(path, entries), _integers(entries, "nc")
        if count and ((names and count != (len(names),)) or not 0 < count[0] <= MOST_CLASSES):
            raise IRError(f"`nc` is {count[0]}, but there are {len(names)} `names`. Correct one of them.")
        shape, flips = _integers(entries, "kpt_shape") or (0, 3), _integers(entries, "flip_idx")
        if len(shape) != 2 or shape[1] not in (2, 3):
            raise IRError("`kpt_shape` should be the number of keypoints and then 2 or 3, as in [17, 3].")
        if shape[0] and flips and (len(flips) != shape[0] or sorted(flips) != list(range(shape[0]))):
            raise IRError(f"`flip_idx` should hold each number from 0 to {shape[0] - 1} once. Correct or remove it.")
    known = names or [str(index) for index in range(count[0] if count else 0)]
    return Config(images, known, not names, (shape[0], shape[1]), flips if shape[0] and flips else None, remarks)


def read_names(path: str) -> list[str]:
    """A name on each line. One that is blank keeps the ids of those after it in place."""
    lines = dict(read_lines(path))
    return [lines.get(index + 1, str(index)) for index in range(max(lines, default=0))]


def listed_images(path: str, roots: Sequence[str]) -> list[str]:
    """Those of a file with a path on each line, which starts at the file's folder or at one of `roots`."""
    images = []
    for number, line in read_lines(path):
        places = _places(line, (os.path.dirname(path), *roots))
        if not (image := next((place for place in places if is_image(place) and os.path.isfile(place)), None)):
            raise IRError(f"{path!r}, line {number}: there is no image {line!r}. Add it, or remove the line.")
        images.append(image)
    return images


def _entries(path: str) -> dict[str, Any]:
    if os.path.isfile(path) and os.path.getsize(path) > _LARGEST:
        raise IRError(f"{path!r} is too large for a data.yaml. List the images in a .txt file, and name that.")
    try:
        # Every value stays text, so that classes such as `no` and `007` keep their names. No tag is run.
        entries = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        line = f", line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise IRError(f"{path!r}{line}: broken YAML ({getattr(error, 'problem', gist(error))}). Correct it.") from None
    items = entries.items() if isinstance(entries, dict) else ()
    return {key: value for key, value in items if value and value not in ("null", "Null", "NULL", "None", "~")}


def _texts(entries: dict[str, Any], key: str) -> list[str]:
    values = entries.get(key, [])
    values = values if isinstance(values, list) else [values]
    if not all(isinstance(value, str) for value in values):
        raise IRError(f"`{key}` should be a value or a list of values, with nothing nested. Correct it.")
    return values


def _integers(entries: dict[str, Any], key: str) -> tuple[int, ...]:
    if not all(text.isdecimal() and len(text) < 10 for text in _texts(entries, key)):
        raise IRError(f"`{key}` should hold whole numbers, and has {some(_texts(entries, key))}. Correct it.")
    return tuple(map(int, _texts(entries, key)))


def _names(path: str, entries: dict[str, Any]) -> list[str]:
    names = entries.get("names", [])
    if isinstance(names, str):
        if file := next(filter(os.path.isfile, _places(names, [os.path.dirname(path)])), None):
            return read_names(file)
        raise IRError(f"`names` is the single text {names!r}. Write a list, as in [cat, dog].")
    if isinstance(names, dict):
        by_id = dict(zip(_integers({"names": list(names)}, "names"), names.values(), strict=True))
        if gaps := [index for index in range(len(by_id)) if index not in by_id]:
            raise IRError(f"`names` has no class {gaps[0]}. Number the classes from 0, without gaps.")
        names = [by_id[index] for index in range(len(by_id))]
    return _texts({"names": names}, "names")


def _images(path: str, entries: dict[str, Any]) -> tuple[dict[str, list[str]], list[str]]:
    folder = os.path.dirname(path) or "."
    # Ultralytics starts a relative `path` at the working folder, or at one in its settings.
    written = _texts(entries, "path")[:1]
    roots = [*(root for text in written for root in _places(text, [folder])), folder, *map(os.path.normpath, written)]
    roots = list(dict.fromkeys(filter(os.path.isdir, roots)))
    images: dict[str, list[str]] = {}
    remarks = []
    for split, keys in _KEYS.items():
        if not (key := next((key for key in keys if key in entries), None)):
            continue
        sources = {text: _source(text, roots) for text in _texts(entries, key)}
        if missing := [text for text, source in sources.items() if not source]:
            if split != "test" or not images:
                raise IRError(
                    f"`{key}` names {missing[0]!r}, which is not in {some(roots)}. Correct it or `path`, or put the "
                    "images there. Nothing is downloaded."
                )
            remarks.append(f"the test part is left out, as there is no {missing[0]!r}")
            continue
        found = list(dict.fromkeys(image for each in filter(None, sources.values()) for image in _read(each, roots)))
        if same := [other for other, its in images.items() if set(its) == set(found)]:
            remarks.append(f"the {split} part is left out, as it has the same images as the {same[0]} part")
        else:
            images[split] = found
    if not images:
        raise IRError("it has no `train`, `val` or `test`. Give a YOLO data.yaml that says where the images are.")
    return images, remarks


def _source(text: str, roots: Sequence[str]) -> str | None:
    return next(filter(os.path.exists, _places(text, roots)), None)


def _read(source: str, roots: Sequence[str]) -> list[str]:
    if os.path.isdir(source):
        return [os.path.normpath(image) for image in images_in(Path(source))]
    return [source] if is_image(source) else listed_images(source, roots)


def _places(written: str, roots: Sequence[str]) -> Iterator[str]:
    """Where a path may lead: as it is written, and then without more and more of its start, which may be stale."""
    parts = os.path.expanduser(written).replace("\\", "/").rstrip("/").split("/")
    # A missing val/images is not images, so a split near the end stays.
    splits = [index for index in range(len(parts))[-3:] if split_named(parts[index])]
    for start in range(max(splits, default=len(parts) - 1) + 1):
        for root in roots:
            yield os.path.normpath(os.path.join(root, "/".join(parts[start:])))
