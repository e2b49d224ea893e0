"""Which format of boxes a file or folder holds."""

import heapq
import mmap
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from ovtorch.data.readers.boxes.coco import read_coco, read_coco_file
from ovtorch.data.readers.boxes.voc import read_voc
from ovtorch.data.readers.boxes.yolo import config_of_folder, holds_labels, read_yolo
from ovtorch.data.readers.boxes.yolo_config import describes_data, read_config
from ovtorch.data.readers.files import is_image, natural, some, stem, walk
from ovtorch.data.readers.parts import Parts
from ovtorch.data.readers.splits import parse_split
from ovtorch.ir.errors import IRError

_KINDS = {".yaml": "yaml", ".yml": "yaml", ".json": "json", ".xml": "xml"}
_KINDS |= dict.fromkeys((".txt", ".names", ".labels"), "text")
_COCO = (rb'"annotations"\s*:', rb'"images"\s*:', rb'"(bbox|segmentation)"\s*:')
_VOC = b"\0?".join(bytes([letter]) for letter in b"<bndbox>")  # also in UTF-16
_SAMPLED = 20  # files of a folder


def read_boxes(path: Path, *, keypoints: bool = False, may_be_classes: bool = False) -> Parts | None:
    """The parts at `path`, or None if it holds no boxes.

    Args:
        path: a data.yaml, a COCO file or a folder.
        keypoints: choose the annotations with keypoints, if there is a choice.
        may_be_classes: a data.yaml is no proof of boxes, as people write one for class folders too.
    """
    if not path.is_dir():
        kind = _KINDS.get(path.suffix.lower())
        return read_yolo(read_config(str(path))) if kind == "yaml" else read_coco_file(path) if kind == "json" else None
    files = _survey(path)
    has_labels = _first_sampled(_label_candidates(path, files), holds_labels)
    if has_labels and (config := _config(files["yaml"])):
        return read_yolo(read_config(config))
    if coco := [file for file in files["json"] if _holds(file, *_COCO)]:
        # The file of another split belongs to them even if it is empty or damaged.
        names = set(map(_without_split, coco))
        return read_coco(path, [file for file in files["json"] if _without_split(file) in names], keypoints=keypoints)
    if _first_sampled(files["xml"], lambda file: _holds(file, _VOC)):
        return read_voc(path, files["xml"], files["text"])
    if has_labels:
        return read_yolo(config_of_folder(path, files["text"]))
    if other := _first_sampled(files["json"], lambda file: _holds(file, rb'"bbox"\s*:')):
        return read_coco_file(Path(other))  # which says what is wrong with it
    return read_yolo(read_config(config)) if not may_be_classes and (config := _config(files["yaml"])) else None


def _survey(folder: Path) -> dict[str, list[str]]:
    """The files that could be annotations, by kind."""
    found: dict[str, list[str]] = defaultdict(list)
    for parent, names in walk(folder):
        kinds = {name: kind for name in names if (kind := _KINDS.get(os.path.splitext(name)[1].lower()))}
        for name in sorted(kinds, key=lambda name: (natural(name), name)):
            if os.path.isfile(path := os.path.join(parent, name)):
                found[kinds[name]].append(path)
    return found


def _without_split(file: str) -> str:
    return " ".join(parse_split(Path(file).stem)[1])


def _label_candidates(folder: Path, files: dict[str, list[str]]) -> list[str]:
    """Text files that are named after an image, or are in a labels/."""
    stems = {stem(name) for _, names in walk(folder) for name in names if is_image(name)} if files["text"] else set()
    start = len(str(folder))
    return [p for p in files["text"] if stem(os.path.basename(p)[:-4]) in stems or f"labels{os.sep}" in p[start:]]


def _config(files: list[str]) -> str | None:
    """The outermost of the YAML files that describe data."""
    found = list(filter(describes_data, files))
    depth = min((file.count(os.sep) for file in found), default=0)
    found = [file for file in found if file.count(os.sep) == depth]
    if len(found) > 1:
        raise IRError(f"{some(found)} each describe a data set. Pass the path of one.")
    return found[0] if found else None


def _first_sampled(files: Iterable[str], test: Callable[[str], bool]) -> str | None:
    by_folder = defaultdict(list)
    for file in files:
        by_folder[os.path.dirname(file)].append(file)
    # The largest files, as those of images without objects show nothing.
    samples = (heapq.nlargest(_SAMPLED, own, key=os.path.getsize) for own in by_folder.values())
    return next((file for sample in samples for file in sample if os.access(file, os.R_OK) and test(file)), None)


def _holds(path: str, *patterns: bytes) -> bool:
    if not (os.access(path, os.R_OK) and os.path.getsize(path)):
        return False
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return all(re.search(pattern, content) for pattern in patterns)
