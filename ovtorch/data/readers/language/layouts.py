"""Which files hold the parts of a set of texts."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ovtorch.data.readers.files import contents, some
from ovtorch.data.readers.language.records import JSON_SUFFIXES, TABLE_SUFFIXES, IsHeader, Records, read_records
from ovtorch.data.readers.listing import Listing
from ovtorch.data.readers.parts import Parts, read_parts, remarking
from ovtorch.data.readers.splits import find_splits, sole, split_named
from ovtorch.ir.errors import IRError, counted


class Reader(NamedTuple):
    """How one kind of example is read. `listing` also takes the columns that the user has named."""

    is_header: IsHeader
    listing: Callable[[Records, Sequence[str]], Listing]


def read_texts(path: Path, reader: Reader, columns: Sequence[str] = ()) -> Parts:
    """The parts in a file, or in a folder with one file, or with a file or a subfolder for each split."""
    if not path.exists():
        raise IRError(f"there is no {str(path)!r}. Check the path.")
    if not path.is_dir():
        return _read_file(path, reader, columns)
    files = _files_in(path)
    splits = find_splits(files) if files[1:] else {}
    splits = splits if files else find_splits([path / name for name in contents(path)[0]])
    if not splits:
        return _read_file(_only_file(path), reader, columns)

    def read(place: Path) -> Listing:
        file = _only_file(place) if place.is_dir() else place
        return reader.listing(_records(file, reader, columns), columns)

    parts = read_parts({split: partial(read, sole(split, paths)) for split, paths in splits.items()})
    unused = [file.name for file in files if [file] not in splits.values()]
    return without_repeats(remarking(parts, f"files that are not used: {some(unused)}") if unused else parts)


def without_repeats(parts: Parts) -> Parts:
    """An example that is also in a later part would flatter that part's score, so the earlier part loses it."""
    kept: Parts = {}
    later: set[Hashable] = set()
    for split, part in reversed(parts.items()):
        examples = list(examples_in(part))
        if not (rows := [row for row, example in enumerate(examples) if example not in later]):
            raise IRError(f"every example of the {split} part is in another part too. Keep each in one of them.")
        remark = f"left out of the {split} part, as another has them too: {counted(len(part) - len(rows), 'example')}"
        kept[split] = part if len(rows) == len(part) else part.select(rows).remarking(remark)
        later.update(examples)
    return {split: kept[split] for split in parts}


def examples_in(listing: Listing) -> Iterator[tuple[Hashable, ...]]:
    """The inputs of each, and then its target."""
    return zip(*listing.inputs, listing.targets[0].values, strict=True)


def _records(path: Path, reader: Reader, columns: Sequence[str]) -> Records:
    names_columns = not all(name.isdecimal() for name in columns)
    return read_records(path, lambda first, below: names_columns or reader.is_header(first, below))


def _read_file(path: Path, reader: Reader, columns: Sequence[str]) -> Parts:
    records = _records(path, reader, columns)
    if (name := records.named(["split"])) is None or name in columns:
        return {"all": reader.listing(records, columns)}
    rows_of: dict[str, list[int]] = {}
    for row, cell in enumerate(records.texts(name)):
        if (split := split_named(cell)) is None:
            raise IRError(f"{records.place(row)}: {cell!r} in {name!r} is no split. Write train, val or test.")
        rows_of.setdefault(split, []).append(row)
    readers = {split: partial(reader.listing, records.select(rows), columns) for split, rows in rows_of.items()}
    return without_repeats(read_parts(readers))


def _files_in(folder: Path) -> list[Path]:
    """A .json is taken only for want of others, since it is as often a description of the data."""
    names = sorted(name for name in contents(folder)[1] if not name.startswith("~$") and "submission" not in name)
    files = [folder / name for name in names if name.lower().endswith((*JSON_SUFFIXES, *TABLE_SUFFIXES))]
    return [file for file in files if file.suffix.lower() != ".json"] or files


def _only_file(folder: Path) -> Path:
    if len(files := _files_in(folder)) == 1:
        return files[0]
    if files:
        raise IRError(f"{str(folder)!r} holds {some([file.name for file in files])}. Pass the path of one.")
    raise IRError(f"{str(folder)!r} holds no .jsonl, .csv or .tsv. Put the examples into one, with a line for each.")
