"""YOLO: a text file for each image, with a line for each object, in shares of the upright image."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ovtorch.data.readers.boxes.collector import Collector, listings, unlisted
from ovtorch.data.readers.boxes.finder import IMAGE_FOLDERS
from ovtorch.data.readers.boxes.texts import class_name, read_bytes, read_lines
from ovtorch.data.readers.boxes.yolo_config import MOST_CLASSES, Config, listed_images, read_names
from ovtorch.data.readers.files import contents, folded, images_in, is_image, some, stem
from ovtorch.data.readers.objects import Categories
from ovtorch.data.readers.parts import Parts, remarking
from ovtorch.data.readers.splits import by_split, split_named, split_of_path
from ovtorch.ir.errors import IRError, located

_LABEL = re.compile(rb"\W*\d+(\.0*)?([ \t]+-?[\d.,]+([eE][-+]?\d+)?){4}(\s|\Z)")
_NAME_FILES = ("classes.txt", "_darknet.labels")  # besides darknet's *.names
_LABEL_FOLDERS = ("labels", "annotations")
_PIXELS = 2  # no share is larger, and few boxes in pixels are smaller


def holds_labels(path: str) -> bool:
    """Also in UTF-16 or with decimal commas, which are then refused with their place."""
    return bool(_LABEL.match(read_bytes(path, 512).replace(b"\0", b"")))


def read_yolo(config: Config) -> Parts:
    labels = _Labels()
    parts = {split: Collector() for split in config.images}
    for split, images in config.images.items():
        for image in images:
            label = labels.of(image)
            parts[split].add_image(image, label or image)
            for number, line in read_lines(label) if label else ():
                with located(f"{label!r}, line {number}"):
                    parts[split].add(number, *_parse(line, config))
    names = config.names
    if not names:
        largest = max((int(index) for part in parts.values() for index in part.classes), default=-1)
        names = [str(index) for index in range(largest + 1)]
    categories = Categories(tuple(map(class_name, names)), config.are_numbers, config.keypoints[0], config.flips)
    found, others = remarking(listings(parts, categories, "YOLO"), *config.remarks), unlisted(parts.values())
    return remarking(found, f"in no list of images, and left out: {some(others, 3)}") if others else found


def config_of_folder(folder: Path, texts: Sequence[str]) -> Config:
    """Without a data.yaml, darknet's train.txt and valid.txt or else the folders give the splits."""
    files = [path for path in texts if path.lower().endswith(".names") or Path(path).name.lower() in _NAME_FILES]
    if len(names := {tuple(read_names(path)) for path in files}) > 1:
        raise IRError(f"{some(files)} name different classes. Make them the same, or write a data.yaml.")
    found: dict[str, list[str]] = defaultdict(list)
    for path in texts:
        if (split := _split_listed(path)) is not None:
            found[split] = list(dict.fromkeys([*found[split], *listed_images(path, [str(folder)])]))
    strays = []
    if "train" not in found:
        found.clear()
        labels = _Labels()
        for image in map(os.path.normpath, images_in(folder)):
            # A folder of no split and without any label, such as one of results, holds no backgrounds.
            if (split := split_of_path(os.path.relpath(image, folder))) or labels.in_folder_of(image):
                found[split or "all"].append(image)
            else:
                strays.append(image)
    images, others = by_split(found or {"all": strays})
    remarks = [f"in a folder without labels, and left out: {some(strays, 3)}"] if strays else []
    remarks += [f"in no split, and left out: {some(others, 3)}"] if others else []
    return Config(images, next(iter(names), ()), are_numbers=not any(names), remarks=remarks)


def _split_listed(path: str) -> str | None:
    """The split whose images a file such as train.txt lists."""
    name = Path(path).stem
    split = split_named(name) if name.isalpha() and folded(name) != "trainval" else None
    return split if split and is_image(next(read_lines(path), (0, ""))[1]) else None


def _parse(line: str, config: Config) -> tuple[int, Sequence[float], Sequence[float]]:
    """The class, the corners and the keypoints."""
    try:
        index, *values = map(float, line.split())
    except ValueError:
        raise IRError(f"{line[:80]!r} is not all numbers. Write a class id and then x, y, width and height.") from None
    if not (0 <= index < (len(config.names) or MOST_CLASSES) and index.is_integer()):
        known = f"from 0 to {len(config.names) - 1}" if config.names else "small whole numbers from 0"
        raise IRError(f"there is no class {index:g}, as the ids are {known}. Correct it, or add it to the names.")
    count, size = config.keypoints
    if count and len(values) != 4 + count * size:
        raise IRError(
            f"there are {len(values) + 1} numbers, but a class, a box and `kpt_shape: [{count}, {size}]` make "
            f"{5 + count * size}. Correct the line, or `kpt_shape`."
        )
    if not count and len(values) != 4 and (len(values) < 6 or len(values) % 2 or _has_visibilities(values)):
        raise IRError(
            f"there are {len(values) + 1} numbers. Write a class id and then x, y, width and height, or the corners "
            "of a polygon. For keypoints, give `kpt_shape` in a data.yaml."
        )
    keypoints = _keypoints(values[4:], size) if count else ()
    if max(values[:4] if count else values) > _PIXELS or max((0, *keypoints[::3], *keypoints[1::3])) > _PIXELS:
        raise IRError("the coordinates seem to be pixels. Divide them by the image's width and height.")
    if not count and len(values) > 4:
        return int(index), values, ()
    x, y, width, height = values[:4]
    return int(index), (x - width / 2, y - height / 2, x + width / 2, y + height / 2), keypoints


def _has_visibilities(values: Sequence[float]) -> bool:
    """Whether these are a box and keypoints, though a polygon could have as many numbers."""
    return len(values) % 3 == 1 and 2 in values[6::3] and set(values[6::3]) <= {0, 1, 2}


def _keypoints(values: list[float], size: int) -> list[float]:
    if size == 3:
        return values
    # Without visibilities, a keypoint that isn't labelled is written as negative, or as the origin.
    points = zip(values[::2], values[1::2], strict=True)
    return [value for x, y in points for value in (x, y, 0 if x < 0 or y < 0 or x == y == 0 else 2)]


class _Labels:
    """The label files of each folder of images: in the labels/ that takes the place of images/, or else beside them."""

    def __init__(self) -> None:
        self._by_folder: dict[str, dict[str, str]] = {}

    def of(self, image: str) -> str | None:
        return self.in_folder_of(image).get(stem(os.path.basename(image)))

    def in_folder_of(self, image: str) -> dict[str, str]:
        if (folder := os.path.dirname(image)) not in self._by_folder:
            self._by_folder[folder] = _label_files(folder or ".")
        return self._by_folder[folder]


def _label_files(folder: str) -> dict[str, str]:
    """By the stem of their image, which they may spell in another case or with its extension."""
    stems = {stem(name) for name in contents(folder)[1] if is_image(name)}
    spellings = {folded(each): each for each in sorted(stems)}
    for place in filter(None, (_labels_folder(folder), folder)):
        found, orphans = dict[str, str](), []
        for name in sorted(name for name in contents(place)[1] if name.lower().endswith(".txt")):
            path = os.path.join(place, name)
            if not (owner := name[:-4] if name[:-4] in stems else spellings.get(folded(stem(name[:-4])))):
                orphans += [path] if holds_labels(path) else []
            elif found.setdefault(owner, path) != path:
                raise IRError(f"{found[owner]!r} and {path!r} belong to the same image. Remove one of them.")
        if orphans:
            raise IRError(f"there is no image in {folder!r} for {some(orphans, 3)}. Add it, or remove the labels.")
        if found:
            return found
    return {}


def _labels_folder(folder: str) -> str | None:
    path = Path(os.path.abspath(folder))
    for images in (path, *path.parents):
        if folded(images.name) in IMAGE_FOLDERS:
            names = sorted(contents(images.parent)[0], key=lambda name: folded(name) != "labels")
            places = (images.with_name(n) / path.relative_to(images) for n in names if folded(n) in _LABEL_FOLDERS)
            if found := next(filter(Path.is_dir, places), None):
                return str(found) if os.path.isabs(folder) else os.path.relpath(found)
    return None
