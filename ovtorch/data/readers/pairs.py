"""Two folders whose images pair up by name: images with masks, or inputs with the images to make of them."""

import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from ovtorch.data.readers.files import folded, image_folders, images_in, some, stem
from ovtorch.data.readers.listing import Column, Listing, NoTargetsError
from ovtorch.data.readers.parts import Parts, read_parts, remarking
from ovtorch.data.readers.splits import find_splits, parse_split, sole
from ovtorch.ir.errors import IRError


class Pairing(NamedTuple):
    """The words that name the two folders, the likeliest first."""

    inputs: str
    targets: str
    kind: Literal["masks", "images"]
    could_be_classes: bool = False


_IMAGES = "images image imgs img imgdir jpegimages"
_MASKS = "masks mask labels label annotations annotation ann anndir segmentationclass segmentations trimaps"
_CLEAN = "clean clear sharp gt groundtruth original target"
_PAIRINGS = (
    Pairing(f"{_IMAGES} input inputs", _MASKS, "masks"),
    Pairing(f"input inputs {_IMAGES}", "target targets output outputs", "images"),
    Pairing("input inputs source lr lq lowres", "hr hq highres gt groundtruth target", "images"),
    Pairing(
        "noisy noise blur blurry blurred hazy haze rain rainy degraded compressed", f"{_CLEAN} norain", "images", True
    ),
    Pairing("low dark", "high normal bright gt", "images", True),
    Pairing("gray grey", "color colour", "images", True),
    Pairing("before", "after", "images", True),
    Pairing("a", "b", "images", True),
)
_SCALE = re.compile(r"(?<=.)[_-]?x[2348]$")  # as in DIV2K's 0001x4.png


def _roles(name: str) -> set[str]:
    """The words that a folder could be known by. "DIV2K_train_LR_bicubic" has "lr", and a bare "train" has images."""
    split, others = parse_split(name)
    if split:
        return {*others, "".join(others) or "images"}
    return {"".join(others), *({"lr", "hr"} & set(others))}


def _named(names: Sequence[str], roles: str) -> list[str]:
    """The names that have the first of these roles to occur."""
    by_name = {name: _roles(name) for name in names}
    return next(filter(None, ([name for name in names if role in by_name[name]] for role in roles.split())), [])


def names_a_pair(names: Sequence[str]) -> bool:
    return any(
        _named(names, pairing.inputs) and _named(names, pairing.targets)
        for pairing in _PAIRINGS
        if not pairing.could_be_classes or len(names) <= 3
    )


def read_pairs(folders: Sequence[Path], makes_images: bool) -> Parts | None:
    """The parts in these sibling folders, or None if they are no pairs. Splits are in their names, or inside them.

    Names such as "low" and "high" suit classes too. They are a pair if the files match and the model `makes_images`.
    """
    by_name = {path.name: path for path in folders}
    by_split: dict[str, list[str]] = {}
    for name in by_name:
        by_split.setdefault(parse_split(name)[0] or "all", []).append(name)
    for pairing in _PAIRINGS:
        sides: dict[str, tuple[list[Path], list[Path]]] = {}
        for split, names in by_split.items():
            targets = _named(names, pairing.targets)
            if inputs := _named([name for name in names if name not in targets], pairing.inputs):
                sides[split] = ([by_name[name] for name in inputs], [by_name[name] for name in targets])
        if not (whole := [(inputs[0], targets[0]) for inputs, targets in sides.values() if targets]):
            continue
        used = {path for inputs, targets in sides.values() for path in (*inputs, *targets)}
        others = [path.name for path in folders if path not in used]
        if pairing.could_be_classes and (others or not makes_images or not _mostly_pair_up(*whole[0], pairing)):
            continue
        if "all" in sides and len(sides) > 1:
            sides["train"] = sides.get("train") or sides["all"]
            others += [path.name for side in sides["all"] for path in side if sides["train"] != sides["all"]]
            del sides["all"]
        elif "all" in sides and (inner := _inner_splits(*whole[0])):
            sides, others = inner[0], others + inner[1]
        parts = read_parts({split: partial(_read, split, *side, pairing) for split, side in sides.items()})
        return remarking(parts, f"folders that are left out: {some(others)}") if others else parts
    return None


def _inner_splits(inputs: Path, targets: Path) -> tuple[dict[str, tuple[list[Path], list[Path]]], list[str]] | None:
    """The splits of images/train and masks/train, and what else images/ holds."""
    folders = image_folders(inputs)
    if not (splits := find_splits(folders)):
        return None
    target_splits = find_splits(image_folders(targets))
    sides = {
        split: (paths, target_splits.get(split, []) if target_splits else [targets]) for split, paths in splits.items()
    }
    return sides, [str(path) for path in folders if not any(path in paths for paths in splits.values())]


def _read(split: str, inputs: list[Path], targets: list[Path], pairing: Pairing) -> Listing:
    folder, noun = sole(f"input of the {split}", inputs), "mask" if pairing.kind == "masks" else "target"
    if not targets:
        raise NoTargetsError(f"{str(folder)!r} has no folder of {noun}s to go with it. Add one, or move it away.")
    target_folder = sole(f"{noun}s of the {split}", targets)
    if scales := [path for path in image_folders(folder) if re.fullmatch(r"[xX]\d", path.name)]:
        folder = sole(f"input of the {split}", scales)
    paths, found, spare = _match(folder, target_folder, pairing)
    if missing := [path for path, target in zip(paths, found, strict=True) if not target]:
        raise IRError(
            f"{str(target_folder)!r} has no {noun} for {some(missing)}. Add a {noun} of that name, or remove the image."
        )
    remarks = (f"{noun}s without an image, and left out: {some(spare, 3)}",) if spare else ()
    description = (
        f"images in {folder.name!r} with {'masks' if noun == 'mask' else 'target images'} in {target_folder.name!r}"
    )
    return Listing((paths,), (Column("", pairing.kind, found),), description, remarks)


def _mostly_pair_up(inputs: Path, targets: Path, pairing: Pairing) -> bool:
    def keys(folder: Path) -> set[str]:
        return {_bare(_key(path, folder), pairing) for path in images_in(folder)}

    first, second = keys(inputs), keys(targets)
    return len(first & second) > 0.8 * max(len(first), len(second))


def _match(inputs: Path, targets: Path, pairing: Pairing) -> tuple[list[str], list[str], list[str]]:
    """The inputs, the target of each or else "", and the targets that are left over."""
    paths, candidates = images_in(inputs), images_in(targets)
    keys = {_key(path, inputs) for path in paths}
    by_key: dict[str, str] = {}
    for path in candidates:
        key = _key(path, targets)
        key = key if key in keys else _bare(key, pairing)
        if (other := by_key.setdefault(key, path)) != path:
            raise IRError(f"{other!r} and {path!r} belong to the same image. Remove one of them.")
    found = [by_key.get(key := _key(path, inputs)) or by_key.get(_bare(key, pairing), "") for path in paths]
    used = set(found)
    return paths, found, [path for path in candidates if path not in used]


def _key(path: str, folder: Path) -> str:
    return folded(stem(path.removeprefix(f"{folder}{os.sep}")))


def _bare(key: str, pairing: Pairing) -> str:
    """Without an ending that only says which side a file is on, such as "_mask", "_LR" or "x4"."""
    if pairing.kind == "images":
        key = _SCALE.sub("", key)
    return re.sub(f"[_.-]({pairing.inputs} {pairing.targets} seg)$".replace(" ", "|"), "", key)
