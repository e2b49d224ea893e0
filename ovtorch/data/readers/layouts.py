"""Which layout a path holds, and its parts."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ovtorch.data.readers.arrays import read_archive
from ovtorch.data.readers.boxes import refuse_boxes
from ovtorch.data.readers.classes import read_class_folders, refuse_unread_annotations, unknown_layout
from ovtorch.data.readers.files import contents, folded, image_folders, is_image, some, words
from ovtorch.data.readers.headers import NoImagesError, read_header
from ovtorch.data.readers.image_index import ImageIndex
from ovtorch.data.readers.listing import Listing, NoTargetsError
from ovtorch.data.readers.pairs import read_pairs
from ovtorch.data.readers.parts import Parts, read_parts, remarking, with_same_columns, without_leaks
from ovtorch.data.readers.rows import EncodingError
from ovtorch.data.readers.splits import SPLITS, find_splits, parse_split, sole
from ovtorch.data.readers.tables import read_table
from ovtorch.graph.interface import TensorSpec
from ovtorch.ir.errors import IRError

_TABLES = (".csv", ".tsv")
_LIST_WORDS = {"gt", "labels", "label", "annotations", "annotation"}  # in the name of a .txt that may be a table


def read_data(
    path: Path, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], columns: Sequence[str] = ()
) -> dict[str, Listing]:
    """The parts of the data at `path`: some of "train", "validation" and "test", or "all" if it has no splits.

    Args:
        path: a folder, a table or an .npz file.
        inputs: the model's inputs, by whose names the arrays of an .npz are found.
        outputs: the same for its targets.
        columns: a table's targets. By default they are all its columns but those of images, splits and row numbers.
    """
    if not os.path.exists(path):
        raise IRError(f"there is no {str(path)!r}. Check the path.")
    is_archive = path.suffix.lower() == ".npz" and path.is_file()
    parts = read_archive(path, inputs, outputs) if is_archive else _read_images(path, columns)
    if columns and next(iter(parts.values())).targets[0].lines is None:
        raise IRError(f"{str(path)!r} has no table to take the columns {some(columns)} from. Leave out --columns.")
    parts = with_same_columns(parts)
    return parts if is_archive else without_leaks(parts)


def _read_images(path: Path, columns: Sequence[str]) -> Parts:
    try:
        parts = _read_folder(path, columns) if path.is_dir() else _read_file(path, columns)
    except IRError as error:
        if not path.is_dir() or not _has_tables(path) or isinstance(error, NoImagesError | NoTargetsError):
            refuse_boxes(path)  # they would explain it better
        raise
    target = next(iter(parts.values())).targets[0]
    if target.kind == "names" and not target.source:  # folders of annotated images only look like classes
        refuse_boxes(path)
    return parts


def _read_file(path: Path, columns: Sequence[str]) -> Parts:
    if path.suffix.lower() not in (*_TABLES, ".txt"):
        raise IRError(f"cannot read examples from {str(path)!r}. Give a folder of images, a .csv or an .npz.")
    images = ImageIndex(path.parent)
    return _remark_on_unlisted(read_table(path, images, columns), images)


def _read_folder(folder: Path, columns: Sequence[str]) -> Parts:
    folders = image_folders(folder)
    if not columns and (parts := read_pairs(folders)):
        return parts
    splits = find_splits(folders)
    # Beside a folder of cars, one of trains is a class.
    if list(splits) == ["train"] and len(folders) > 1 and not _has_structure(splits["train"][0]):
        splits = {}
    try:
        if parts := _read_tables(folder, columns):
            return parts
    except (NoImagesError, NoTargetsError) as error:
        is_stray = len(folders) > 1 or (folders and _has_structure(folders[0]))
        if not is_stray or columns:
            raise
        return remarking(_read_subfolders(folder, folders, splits, columns), f"a table is not used: {error}")
    return _read_subfolders(folder, folders, splits, columns)


def _read_subfolders(folder: Path, folders: list[Path], splits: dict[str, list[Path]], columns: Sequence[str]) -> Parts:
    refuse_unread_annotations(folder, folders)
    if splits:
        others = [path.name for path in folders if not any(path in paths for paths in splits.values())]
        if others and (len(splits) < 2 or not _has_structure(next(iter(splits.values()))[0])):
            named = [path.name for paths in splits.values() for path in paths]
            raise unknown_layout(folder, f"the splits {some(named)} among other folders of images, {some(others)}")
        parts = read_parts(
            {split: partial(_read_split, sole(split, paths), columns) for split, paths in splits.items()}
        )
        return remarking(parts, f"in no split, and left out: {some(others)}") if others else parts
    if len(folders) == 1 and _has_structure(folders[0]) and sum(map(is_image, contents(folder)[1])) < 2:
        return _read_folder(folders[0], columns)  # as an archive unpacks
    return {"all": read_class_folders(folder, folders)}


def _read_split(folder: Path, columns: Sequence[str]) -> Listing:
    folders = image_folders(folder)
    if len(folders) == 1 and not _has_tables(folder) and not _has_structure(folders[0]):
        if folded(folders[0].name) in (folded(folder.name), "unknown"):  # nested so that class readers accept it
            raise unknown_layout(folder, "images without targets", NoTargetsError)
    parts = _read_folder(folder, columns)
    if len(parts) > 1:
        raise unknown_layout(folder, f"the name of a split, and the splits {some(list(parts))} inside")
    return next(iter(parts.values()))


def _has_structure(folder: Path) -> bool:
    return bool(image_folders(folder)) or _has_tables(folder)


def _has_tables(folder: Path) -> bool:
    return bool(_tables(folder))


def _tables(folder: Path) -> list[Path]:
    def is_list(name: str) -> bool:
        return name.lower().endswith(".txt") and bool(_LIST_WORDS.intersection(words(name)) or parse_split(name)[0])

    files = contents(folder)[1]
    annotated = {name.rpartition(".")[0] for name in files if is_image(name)} if any(map(is_list, files)) else set()
    names = (name for name in files if name.lower().endswith(_TABLES) or (is_list(name) and name[:-4] not in annotated))
    return [folder / name for name in sorted(names) if not name.startswith("~$")]


def _read_tables(folder: Path, columns: Sequence[str]) -> Parts | None:
    if not (tables := _tables(folder)):
        return None
    images = ImageIndex(folder)
    failures: dict[Path, IRError] = {}
    for table in tables:
        try:
            read_header(table, images, columns)
        except (NoImagesError, EncodingError) as error:
            failures[table] = error
    usable = [table for table in tables if table not in failures]
    if not usable:
        if errors := [error for table, error in failures.items() if table.suffix.lower() in _TABLES]:
            raise errors[0]
        return None
    splits = find_splits([table for table in tables if table in usable or table.suffix.lower() in _TABLES])
    others = [table.name for table in usable if not any(table in paths for paths in splits.values())]
    if len(usable) == 1 and (others or len(splits) == 1):
        parts = read_table(usable[0], images, columns, None if others else next(iter(splits)))
    elif "train" in splits or not others:
        parts = _read_split_tables({split: sole(split, paths) for split, paths in splits.items()}, images, columns)
        parts = remarking(parts, f"tables that are not used: {some(others)}") if others else parts
    else:
        raise IRError(
            f"{str(folder)!r} holds the tables {some([table.name for table in usable])}. Pass the path of one."
        )
    return _remark_on_unlisted(parts, images)


def _read_split_tables(tables: dict[str, Path], images: ImageIndex, columns: Sequence[str]) -> Parts:
    parts: Parts = {}
    for split, table in tables.items():
        try:
            own = read_table(table, images, columns, split)
        except (NoImagesError, NoTargetsError) as error:
            if split != "test" or not parts:
                raise
            lacking = "targets" if isinstance(error, NoTargetsError) else "images"
            return remarking(parts, f"the test part has no {lacking}, and is left out")
        if twice := sorted(own.keys() & parts.keys()):
            raise IRError(f"{str(table)!r} and another table both have a {twice[0]} part. Keep it in one of them.")
        parts |= own
    return {split: parts[split] for split in SPLITS if split in parts}


def _remark_on_unlisted(parts: Parts, images: ImageIndex) -> Parts:
    listed = {path for part in parts.values() for path in part.inputs[0]}
    for part in parts.values():
        listed.update(path for column in part.targets if column.kind in ("masks", "images") for path in column.values)
    unlisted = [path for path in images.paths if os.path.normpath(path) not in listed]
    return remarking(parts, f"in no row with targets, and left out: {some(unlisted, 3)}") if unlisted else parts
