"""Putting the parts of a data set together: the same columns in each, and no image in two."""

import filecmp
import os
from collections.abc import Callable, Mapping
from dataclasses import replace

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
    """An image that is also in a later part, under the same name, would flatter that part's score."""
    if len(parts) == 1:
        return parts
    later: dict[tuple[str, int], list[tuple[str, str]]] = {}
    kept: Parts = {}
    for position, (split, part) in reversed(list(enumerate(parts.items()))):
        paths = part.inputs[0]
        copies = {row: twin for row, path in enumerate(paths) if later and (twin := _twin(path, split, later))}
        if copies:
            row, (other_split, other) = next(iter(copies.items()))
            if len(copies) == len(part):
                raise IRError(
                    f"every image of the {split} part is also in another: {paths[row]!r} is the same as {other!r} in "
                    f"the {other_split} part. Keep each image in one part."
                )
            remark = f"left out of the {split} part, as a copy is in another: {some([paths[r] for r in copies], 3)}"
            part = part.select([row for row in range(len(part)) if row not in copies]).remarking(remark)
        kept[split] = part
        if position:
            for path in paths:
                later.setdefault(_identity(path), []).append((split, path))
    return {split: kept[split] for split in parts}


def _identity(path: str) -> tuple[str, int]:
    try:
        return os.path.basename(os.path.realpath(path) if os.path.islink(path) else path), os.path.getsize(path)
    except OSError as error:
        raise IRError(f"cannot read {path!r}: {error.strerror}. Restore it, or remove it.") from None


def _twin(path: str, split: str, later: dict[tuple[str, int], list[tuple[str, str]]]) -> tuple[str, str] | None:
    identity = _identity(path)
    for other_split, other in later.get(identity, ()):
        if os.path.samefile(path, other):
            raise IRError(f"{path!r} is in two splits, {split} and {other_split}. Keep it in one of them.")
        if identity[1] and filecmp.cmp(path, other, shallow=False):
            return other_split, other
    return None
