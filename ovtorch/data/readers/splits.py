"""The names that people give to the training, validation and test parts."""

import os
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from ovtorch.data.readers.files import some, words
from ovtorch.ir.errors import IRError

T = TypeVar("T")
SPLITS = ("train", "validation", "test")
_SPELLINGS = {
    **dict.fromkeys(("train", "training", "trainset", "trainingset", "traindata", "trainval", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "valset", "validset", "validationset"), "validation"),
    **dict.fromkeys(("valdata", "dev", "devset", "development"), "validation"),
    **dict.fromkeys(("test", "testing", "testset", "testdata", "tst", "eval", "evaluation", "holdout"), "test"),
}
_FILLERS = {"set", "data", "dataset", "split", "images", "imgs", "img", "labels", "label", "gt", "list"}


def parse_split(name: str) -> tuple[str | None, list[str]]:
    """The split that one word of `name` stands for, and the other words."""
    parts = words(name)
    split = next((_SPELLINGS[word] for word in parts if word in _SPELLINGS), None)
    return split, [word for word in parts if word not in _SPELLINGS]


@lru_cache(maxsize=1024)
def split_named(name: str) -> str | None:
    """The split of "Training", "val2017" or "test_set", but not of "test tube"."""
    split, others = parse_split(name)
    return None if _telling(others) else split


def split_of_path(path: str) -> str | None:
    """That of the outermost folder in a relative path which is named as one."""
    return next(filter(None, map(split_named, path.replace(os.sep, "/").split("/")[:-1])), None)


def find_splits(paths: Sequence[Path]) -> dict[str, list[Path]]:
    """The folders or files that are splits: by a plain name, or as "seg_train" is beside "seg_test"."""
    families: dict[tuple[str, ...], dict[str, list[Path]]] = {}
    for path in paths:
        split, others = parse_split(path.name if path.is_dir() else path.stem)
        if split:
            families.setdefault(_telling(others), {}).setdefault(split, []).append(path)
    found: dict[str, list[Path]] = {}
    for shared, family in families.items():
        if not shared or len(family) > 1:
            for split, members in family.items():
                found.setdefault(split, []).extend(members)
    return {split: found[split] for split in SPLITS if split in found}


def by_split(groups: Mapping[str, T]) -> tuple[dict[str, T], T | None]:
    """The parts in their order, and what is in no split. Where no training part is named, "all" is that part."""
    parts = {split: groups[split] for split in SPLITS if split in groups}
    if "all" not in groups or "train" in parts:
        return parts, groups.get("all")
    return {"train" if parts else "all": groups["all"], **parts}, None


def sole(split: str, paths: Sequence[Path]) -> Path:
    if len(paths) > 1:
        raise IRError(f"{some(paths)} could each be the {split} part. Merge them, or move all but one away.")
    return paths[0]


def _telling(others: list[str]) -> tuple[str, ...]:
    return tuple(word for word in others if word not in _FILLERS and not word.isdecimal())
