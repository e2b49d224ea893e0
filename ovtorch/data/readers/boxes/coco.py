"""COCO: a JSON file for each split, with lists of images, annotations and categories."""

import json
import os
import re
import reprlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ovtorch.data.readers.boxes.collector import Collector, listings, unlisted
from ovtorch.data.readers.boxes.finder import ImageFinder
from ovtorch.data.readers.boxes.frames import SHARES, frame_of
from ovtorch.data.readers.boxes.texts import class_name, read_text
from ovtorch.data.readers.files import natural, some, words
from ovtorch.data.readers.objects import Categories
from ovtorch.data.readers.parts import Parts, remarking
from ovtorch.data.readers.splits import by_split, parse_split, split_of_path
from ovtorch.ir.errors import IRError, gist

_Entry = dict[str, Any]
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, OverflowError)
_SIDES = {"left": "right", "right": "left", "l": "r", "r": "l"}


def read_coco_file(path: Path) -> Parts:
    return _read({"all": str(path)}, path.parent)


def read_coco(folder: Path, files: Sequence[str], *, keypoints: bool) -> Parts:
    """Where a split has files with and without keypoints, as in COCO itself, `keypoints` chooses."""
    found: dict[str, list[str]] = defaultdict(list)
    for file in files:
        found[parse_split(Path(file).stem)[0] or split_of_path(os.path.relpath(file, folder)) or "all"].append(file)
    chosen = {}
    for split, paths in by_split(found)[0].items():
        preferred = [path for path in paths if ("keypoints" if keypoints else "instances") in words(Path(path).stem)]
        if len(paths := preferred or paths) > 1:
            raise IRError(f"{some(paths)} could each hold the boxes. Pass the path of one, or move the others away.")
        chosen[split] = paths[0]
    parts, unused = _read(chosen, folder), [file for file in files if file not in chosen.values()]
    return remarking(parts, f"annotations that are not used: {some(unused)}") if unused else parts


def _read(files: dict[str, str], root: Path) -> Parts:
    finder = ImageFinder(root)
    parts: dict[str, Collector] = {}
    entries: list[_Entry] = []
    for split, file in files.items():
        parts[split], own = _read_file(file, split, finder)
        entries += own
    found, others = listings(parts, _categories(entries, list(parts.values())), "COCO"), unlisted(parts.values())
    return remarking(found, f"in no list of images, and left out: {some(others, 3)}") if others else found


def _load(file: str) -> _Entry:
    try:
        document = json.loads(read_text(file), object_hook=_without_outline)
    except (ValueError, RecursionError) as error:
        raise IRError(f"{file!r} is broken JSON ({gist(error)}). Correct it, or export it again.") from None
    if not isinstance(document, dict) or not isinstance(document.get("images"), list):
        raise IRError(f"{file!r} has no list of `images`. Export the boxes in the COCO, YOLO or Pascal VOC format.")
    return document


def _without_outline(entry: _Entry) -> _Entry:
    """Outlines would take most of the memory."""
    if entry.get("bbox"):
        entry.pop("segmentation", None)
    return entry


def _read_file(file: str, split: str, finder: ImageFinder) -> tuple[Collector, list[_Entry]]:
    """The objects, and the categories in the order of their ids."""
    document, part = _load(file), Collector("annotation")
    kind, entry = "category", None  # what is being read, for a message
    try:
        categories: dict[str, _Entry] = {}
        for entry in document.get("categories") or ():
            _put(categories, entry, _category(entry))
        kind, by_image = "image", dict[str, list[_Entry]]()
        for entry in document["images"]:
            _put(by_image, entry, [])
        kind = "annotation"
        for entry in document.get("annotations") or ():
            _referred(by_image, entry, "image_id").append(entry)
        # A competition's test file has no annotations, and its images need not be there.
        for image in document["images"] if any(by_image.values()) else ():
            kind, entry = "image", image
            if not (path := finder.find(name := image["file_name"], file, split)):
                raise IRError(f"there is no image {name!r}. Put it beside the file or in images/, or remove the entry.")
            objects = by_image[_key(image["id"])]
            size = (float(image.get(side) or 0) for side in ("width", "height"))
            part.add_image(path, file, frame_of(path, *size) if objects else SHARES)
            kind = "annotation"
            for entry in objects:
                _add(part, entry, _referred(categories, entry, "category_id")["name"])
    except (IRError, *_MALFORMED) as error:
        place = entry["id"] if isinstance(entry, dict) and "id" in entry else reprlib.repr(entry)
        raise IRError(f"{file!r}, {kind} {place}: {_explained(error)}") from None
    return part, [categories[key] for key in sorted(categories, key=natural)]


def _category(entry: _Entry) -> _Entry:
    if entry["name"] is None or not (name := class_name(str(entry["name"]))):
        raise IRError("its name is empty. Give it one.")
    return entry | {"name": name, "keypoints": [str(point) for point in entry.get("keypoints") or ()]}


def _explained(error: Exception) -> str:
    if isinstance(error, IRError):
        return str(error)
    return (
        f"it has no {error}. Add it."
        if isinstance(error, KeyError)
        else f"it is malformed ({gist(error)}). Correct it."
    )


def _key(identity: object) -> str:
    """The same for 1, 1.0 and "1", which scripts mix."""
    return str(identity).removesuffix(".0")


def _put(table: dict[str, Any], entry: _Entry, value: object) -> None:
    if table.setdefault(_key(entry["id"]), value) is not value:
        raise IRError("another one has the same id. Give each its own.")


def _referred(table: dict[str, Any], entry: _Entry, field: str) -> Any:
    if (key := _key(entry[field])) not in table:
        raise IRError(f"no {field.removesuffix('_id')} has its {field} {key}. Correct it, or remove the annotation.")
    return table[key]


def _add(part: Collector, entry: _Entry, name: str) -> None:
    corners: Sequence[float]
    if entry.get("bbox"):
        x, y, width, height = map(float, entry["bbox"])
        corners = x, y, x + width, y + height
    else:
        polygons = entry.get("segmentation")
        corners = [float(value) for polygon in polygons for value in polygon] if isinstance(polygons, list) else []
        if len(corners) < 6 or len(corners) % 2:
            raise IRError("it has neither a `bbox` nor a polygon. Add one, or remove the annotation.")
    if len(keypoints := list(map(float, entry.get("keypoints") or ()))) % 3:
        raise IRError(f"its `keypoints` are {len(keypoints)} numbers. Give x, y and a visibility for each.")
    place = entry.get("id", f"of image {entry['image_id']}")
    part.add(place, name, corners, keypoints, ignored=bool(int(entry.get("iscrowd") or 0)))


def _categories(entries: list[_Entry], parts: list[Collector]) -> Categories:
    """Files may number their categories differently, so these are matched by name."""
    used = {name for part in parts for name in part.classes}
    groups = {str(entry.get("supercategory")) for entry in entries}

    def is_placeholder(entry: _Entry) -> bool:
        """Roboflow begins with a category that only groups the others, and LabelMe with the background."""
        is_group = entry.get("supercategory") == "none" and entry["name"] in groups
        return is_group or (entry["name"].strip("_").lower() == "background" and entry["name"] not in used)

    kept = [entry for entry in entries if not (_key(entry["id"]) == "0" and is_placeholder(entry))]
    names = dict.fromkeys([*(e["name"] for e in kept), *(e["name"] for e in entries if e["name"] in used)])
    count = max(max(part.keypoint_counts, default=0) for part in parts)
    flips = {_flips(entry["keypoints"], count) for entry in kept if entry["keypoints"]}
    return Categories(tuple(names), keypoints=count, flips=flips.pop() if len(flips) == 1 else None)


def _flips(names: Sequence[str], count: int) -> tuple[int, ...] | None:
    """From names such as "left_eye", "TopLeft" or "l_ear". Without a pair, they don't tell what a mirror does."""
    keys = [tuple(words(re.sub(r"(?i)(left|right)", r" \1 ", name))) for name in names]
    places = {key: index for index, key in enumerate(keys)}
    flips = tuple(places.get(tuple(_SIDES.get(word, word) for word in key), -1) for key in keys)
    return flips if sorted(flips) == list(range(count)) and flips != tuple(range(count)) else None
