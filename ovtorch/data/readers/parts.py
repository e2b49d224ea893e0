"""Putting the parts of a data set together: the same columns in each, and no image in two."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from ovtorch.data.readers.files import folded, some
from ovtorch.data.readers.listing import Column, Listing, NoTargetsError
from ovtorch.data.readers.splits import SPLITS
from ovtorch.ir.errors import IRError

Parts = dict[str, Listing]
_TEXT = ("names", "numbers")


def read_parts(readers: Mapping[str, Callable[[], Listing]]) -> Parts:
    """Call the reader of each split. A test part without targets is left out."""
    parts: Parts = {}
    for split in sorted(readers, key=(*SPLITS, "all").index):
        try:
            parts[split] = readers[split]()
        except NoTargetsError:
            if split != "test" or not parts:
                raise
            parts = remarking(parts, "the test part has no targets, and is left out")
    return parts


def remarking(parts: Parts, *remarks: str) -> Parts:
    """Remarks on the whole go with the first part."""
    first = next(iter(parts))
    return parts | {first: parts[first].remarking(*remarks)}


def with_same_columns(parts: Parts) -> Parts:
    """Each part's columns get the order, the names and the kinds of the first part's."""
    (first, model), *others = parts.items()
    wanted = [folded(column.name) for column in model.targets]
    matched = {first: model}
    for split, part in others:
        names, columns = [folded(column.name) for column in part.targets], part.targets
        if split == "test" and set(names) < set(wanted):
            lacking = [column.name for column in model.targets if folded(column.name) not in names]
            matched = remarking(matched, f"the test part lacks {some(lacking)}, and is left out")
            continue
        if names != wanted and sorted(names) == sorted(wanted):
            columns = tuple(columns[names.index(name)] for name in wanted)
        if sorted(names) != sorted(wanted) or not all(map(_are_alike, model.targets, columns)):
            raise IRError(
                f"the {first} part has {model.found}, but the {split} part has {part.found}. "
                "Give all parts the same targets, under the same names."
            )
        renamed = (replace(its, name=one.name, kind=one.kind) for one, its in zip(model.targets, columns, strict=True))
        matched[split] = replace(part, targets=tuple(renamed))
    return matched


def _are_alike(one: Column, other: Column) -> bool:
    return one.kind == other.kind or (one.kind in _TEXT and other.kind in _TEXT)


def without_leaks(parts: Parts) -> Parts:
    """An image that is also in a later part would flatter that part's score. A copy is known by its name and bytes."""
    if len(parts) == 1:
        return parts
    outlines = {split: np.fromiter(map(_outline, part.inputs[0]), np.int64) for split, part in parts.items()}
    distinct, counts = np.unique(np.concatenate([np.unique(own) for own in outlines.values()]), return_counts=True)
    owners: dict[object, tuple[str, str]] = {}
    kept: Parts = {}
    for split, part in reversed(parts.items()):
        copies: dict[int, tuple[str, str]] = {}
        for row in np.flatnonzero(np.isin(outlines[split], distinct[counts > 1])).tolist():
            path = part.inputs[0][row]
            other_split, _ = owners.setdefault(os.path.realpath(path), (split, path))
            if other_split != split:
                raise IRError(f"{path!r} is in two splits, {split} and {other_split}. Keep it in one of them.")
            if digest := _digest(path):
                owner = owners.setdefault((outlines[split][row], digest), (split, path))
                if owner[0] != split:
                    copies[row] = owner
        kept[split] = _without(part, split, copies) if copies else part
    return {split: kept[split] for split in parts}


def _without(part: Listing, split: str, copies: dict[int, tuple[str, str]]) -> Listing:
    paths = [part.inputs[0][row] for row in copies]
    if len(copies) == len(part):
        other_split, other = copies[0]
        raise IRError(
            f"every image of the {split} part is in two splits: {paths[0]!r} is the same as {other!r} in the "
            f"{other_split} part. Keep each image in one of them."
        )
    remark = f"left out of the {split} part, as a copy is in another: {some(paths, 3)}"
    return part.select([row for row in range(len(part)) if row not in copies]).remarking(remark)


def _outline(path: str) -> int:
    """Images that differ in this needn't be read to tell them apart."""
    with _reading(path):
        return hash((os.path.basename(os.path.realpath(path) if os.path.islink(path) else path), os.path.getsize(path)))


def _digest(path: str) -> bytes:
    with _reading(path), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest() if file.peek(1) else b""


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise IRError(f"cannot read {path!r}: {error.strerror}. Restore it, or remove it.") from None
