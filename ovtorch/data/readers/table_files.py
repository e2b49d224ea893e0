"""Which of a folder's tables hold its examples."""

from collections.abc import Sequence
from pathlib import Path

from ovtorch.data.readers.files import contents, is_image, some, stem, words
from ovtorch.data.readers.headers import NoImagesError, UnrelatedTableError, read_header
from ovtorch.data.readers.image_index import ImageIndex
from ovtorch.data.readers.listing import LayoutError, NoTargetsError
from ovtorch.data.readers.parts import Parts, remarking
from ovtorch.data.readers.rows import EncodingError
from ovtorch.data.readers.splits import SPLITS, find_splits, parse_split, sole
from ovtorch.data.readers.tables import read_table
from ovtorch.ir.errors import IRError

_SUFFIXES = (".csv", ".tsv")
_LIST_WORDS = {"gt", "labels", "label", "annotations", "annotation"}  # in the name of a .txt that may be a table


def tables_in(folder: Path) -> list[Path]:
    """Its .csv and .tsv files, or else those .txt files that are named as lists of examples."""
    # Excel leaves lock files, and a competition's sample submission has made-up targets.
    files = [name for name in contents(folder)[1] if not name.startswith("~$") and "submission" not in name.lower()]
    names = [name for name in files if name.lower().endswith(_SUFFIXES)]
    if not names and (lists := list(filter(_is_list, files))):
        annotated = set(map(stem, filter(is_image, files)))
        names = [name for name in lists if name.rpartition(".")[0] not in annotated]
    return [folder / name for name in sorted(names)]


def _is_list(name: str) -> bool:
    return name.lower().endswith(".txt") and bool(_LIST_WORDS.intersection(words(name)) or parse_split(name)[0])


def read_table_file(path: Path, columns: Sequence[str]) -> Parts:
    if path.suffix.lower() not in (*_SUFFIXES, ".txt"):
        raise LayoutError(
            f"cannot read examples from {str(path)!r}. Give a folder, a .csv, an .npz, a data.yaml or a COCO .json."
        )
    images = ImageIndex(path.parent)
    return _remark_on_unlisted(read_table(path, images, columns), images)


def read_tables(folder: Path, columns: Sequence[str]) -> Parts | None:
    """The parts in one table, or in one for each split. None if the folder has no table."""
    if not (tables := tables_in(folder)):
        return None
    images = ImageIndex(folder)
    failures: dict[Path, IRError] = {}
    for table in tables:
        try:
            read_header(table, images, columns)
        except (NoImagesError, EncodingError) as error:
            failures[table] = error
    usable = [table for table in tables if table not in failures]
    # Class folders often come with a train.txt that repeats them.
    if not usable and all(table.suffix.lower() == ".txt" and parse_split(table.stem)[0] for table in tables):
        raise UnrelatedTableError(str(failures[tables[0]]))
    if not usable:
        raise min(failures.values(), key=lambda error: isinstance(error, UnrelatedTableError))
    splits = find_splits(tables)
    others = [table.name for table in usable if not any(table in paths for paths in splits.values())]
    if len(usable) == 1 and others:
        parts = read_table(usable[0], images, columns)
    elif "train" in splits or not others:
        parts = _read_splits({split: sole(split, paths) for split, paths in splits.items()}, images, columns)
        parts = remarking(parts, f"tables that are not used: {some(others)}") if others else parts
    else:
        raise IRError(f"{str(folder)!r} holds the tables {some([path.name for path in usable])}. Pass the path of one.")
    return _remark_on_unlisted(parts, images)


def _read_splits(tables: dict[str, Path], images: ImageIndex, columns: Sequence[str]) -> Parts:
    parts: Parts = {}
    for split, table in tables.items():
        try:
            own = read_table(table, images, columns, split)
        except (NoImagesError, NoTargetsError) as error:
            if not parts:
                raise
            if split != "test":
                raise IRError(str(error)) from None  # beside a table that was read, this one is no stray file
            lacking = "targets" if isinstance(error, NoTargetsError) else "images"
            own, parts = {}, remarking(parts, f"the test part has no {lacking}, and is left out")
        if twice := sorted(own.keys() & parts.keys()):
            raise IRError(f"{str(table)!r} and another table both have a {twice[0]} part. Keep it in one of them.")
        parts |= own
    return {split: parts[split] for split in SPLITS if split in parts}


def _remark_on_unlisted(parts: Parts, images: ImageIndex) -> Parts:
    listed = {path for part in parts.values() for path in part.inputs[0]}
    for part in parts.values():
        listed.update(path for column in part.targets if column.kind in ("masks", "images") for path in column.values)
    unlisted = [path for path in images.paths if path not in listed]
    return remarking(parts, f"in no row with targets, and left out: {some(unlisted, 3)}") if unlisted else parts
