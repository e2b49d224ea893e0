"""A table with an image and its targets in each row."""

import os
import re
import sys
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from ovtorch.data.readers.cells import are_numbers, decimal_marks, is_missing
from ovtorch.data.readers.files import folded, is_image, some, stem, words
from ovtorch.data.readers.headers import Header, read_header
from ovtorch.data.readers.image_index import ImageIndex
from ovtorch.data.readers.listing import Column, Listing, NoTargetsError
from ovtorch.data.readers.parts import Parts, read_parts, remarking
from ovtorch.data.readers.rows import read_rows, unclosed_quote
from ovtorch.data.readers.splits import SPLITS, split_named
from ovtorch.ir.errors import IRError, located, suggest

_SPLIT_HEADERS = ("split", "splits", "subset", "set", "partition", "phase", "stage", "usage", "data set", "dataset")
_NAME_WORDS = {"id", "name", "file", "filename", "image", "img"}
_BOXES = re.compile(r"""\[\s*(\[\s*\d.*,|\{\s*["'])""")
_SERIAL_HEADERS = ("id", "index", "idx", "row", "no", "nr", "#", "unnamed: 0")


@dataclass(frozen=True)
class _Table:
    path: Path
    header: Header
    names: list[str]  # of the columns; empty where there is none
    columns: list[list[str]]
    lines: np.ndarray

    def place(self, row: int) -> str:
        return f"{str(self.path)!r}, line {self.lines[row]}"


def read_table(path: Path, images: ImageIndex, wanted: Sequence[str] = (), split: str | None = None) -> Parts:
    """`wanted` names the columns of the targets. `split` is the one that the table's name gives."""
    table = _load(path, read_header(path, images, wanted), images)
    split_column = _split_column(table, wanted)
    chosen, remarks = (_find(table, wanted), []) if wanted else _targets(table, split_column)
    splits = [split] * len(table.lines) if split_column is None else _splits(table, split_column)
    marks = decimal_marks(chain.from_iterable(table.columns[index] for index in chosen))
    # Semicolons suggest a country where "1.234" is more than a thousand.
    marks = marks or ({"."} if table.header.delimiter != ";" else marks)
    mark = marks.pop() if len(marks) == 1 else None
    columns = [_column(table, index, images, splits, mark) for index in chosen]
    named = f"the targets {some([column.name for column in columns])}" if any(table.names) else "targets without names"
    found = f"the table {path.name!r} with {named}"
    cells = table.columns[table.header.image_column]
    seen: set[str] = set()

    def read(rows: Sequence[int]) -> Listing:
        if all(is_missing(table.columns[index][row]) for index in chosen for row in rows) and splits[rows[0]] == "test":
            raise NoTargetsError(f"{table.place(rows[0])}: the test part has no targets. Add them.")
        for row in rows:
            image = _image(table, row, cells[row], images, splits[row])
            if image in seen:
                first = next(other for other in chain(*rows_of.values()) if other != row and cells[other] == image)
                raise _repeated(table, cells[row], (first, row), splits)
            seen.add(image)
            cells[row] = image  # in place, so that a million names aren't held beside their paths
        paths = [cells[row] for row in rows]
        targets = tuple(column.select(rows) for column in columns)
        for column in targets:
            if column.kind in ("masks", "images"):
                column.names()  # no task can do with a missing path
        return Listing((paths,), targets, found)

    rows_of: dict[str, array[int]] = {}
    for row, name in enumerate(splits):
        rows_of.setdefault(name or "all", array("q")).append(row)
    parts = read_parts({name: partial(read, rows) for name, rows in rows_of.items()})
    return remarking(_split_by_folders(parts["all"], images) if "all" in parts else parts, *remarks)


def _load(path: Path, header: Header, images: ImageIndex) -> _Table:
    columns: list[list[str]] = [[] for _ in range(max(len(header.names), header.image_column + 1))]
    lines = array("q")
    for row in read_rows(path, header.delimiter):
        image = row.cell(header.image_column)
        is_comment = row.cells[0].startswith("# ") and not is_image(image) and not images.matches(image)
        if row.line <= header.line or row.cells == header.names or is_comment:
            continue
        swallowed = (
            line.split(header.delimiter) for cell in row.cells if "\n" in cell for line in cell.split("\n")[1:]
        )
        if any(images.matches(cell.strip()) for line in swallowed if len(line) > 1 for cell in line):
            raise unclosed_quote(path, row.line, "it takes in the rows below")
        while len(row.cells) > len(columns) and any(row.cells[len(columns) :]):
            columns.append([""] * len(lines))
        for index, column in enumerate(columns):
            # Classes repeat, and are then stored once.
            column.append(image if index == header.image_column else sys.intern(row.cell(index)))
        lines.append(row.line)
    if not lines:
        raise IRError(f"{str(path)!r} has no rows below its header. Add one for each image.")
    table = _Table(path, header, header.names + [""] * (len(columns) - len(header.names)), columns, np.array(lines))
    last_named = max((index for index, name in enumerate(table.names) if name), default=len(columns))
    for column in columns[max(last_named, header.image_column) + 1 :]:
        if any(column):
            raise IRError(
                f"{table.place(next(row for row, cell in enumerate(column) if cell))} has more cells than the header "
                "has names. Name each column, and put text or numbers with a comma in quotes."
            )
    return table


def _split_column(table: _Table, wanted: Sequence[str]) -> int | None:
    for index, name in enumerate(map(folded, table.names)):
        if index != table.header.image_column and name not in map(folded, wanted):
            values = set(table.columns[index])
            if name == "split" or (name in _SPLIT_HEADERS and any(map(split_named, values))):
                return index
            if len(values) > 1 and all(map(split_named, values)):
                return index
    return None


def _splits(table: _Table, index: int) -> list[str | None]:
    splits = [split_named(cell) for cell in table.columns[index]]
    if None in splits:
        row = splits.index(None)
        raise IRError(
            f"{table.place(row)}: {table.columns[index][row]!r} in {table.names[index]!r} is no split. "
            "Write train, val or test."
        )
    return splits


def _find(table: _Table, wanted: Sequence[str]) -> list[int]:
    chosen = []
    for name in wanted:
        alike = [index for index, own in enumerate(table.names) if own == name] or [
            index for index, own in enumerate(table.names) if folded(own) == folded(name)
        ]
        if not alike:
            raise NoTargetsError(
                f"{str(table.path)!r} has no column {name!r}. {suggest(name, filter(None, table.names))}"
            )
        chosen += alike
    return _distinct(table, chosen)


def _targets(table: _Table, split_column: int | None) -> tuple[list[int], list[str]]:
    """All columns but those of the images, the splits and the row numbers, and a remark on those left out."""
    chosen, serial = [], []
    images = table.columns[table.header.image_column]
    for index, (name, cells) in enumerate(zip(table.names, table.columns, strict=True)):
        if index in (table.header.image_column, split_column) or not (name or any(cells)):
            continue
        is_index = folded(name) in _SERIAL_HEADERS or (any(table.names) and not name)  # pandas leaves it unnamed
        numbers_rows = is_index and (len(set(cells)) == len(cells) or (not name and index == 0))
        names_images = bool(_NAME_WORDS.intersection(words(name))) and all(
            cell in (own := os.path.basename(image), stem(own)) for cell, image in zip(cells, images, strict=True)
        )
        if numbers_rows or names_images:
            serial.append(name or f"column {index + 1}")
        else:
            chosen.append(index)
    if not chosen:
        raise NoTargetsError(
            f"{str(table.path)!r} has no targets. Add a column for each beside that of the images, or name them with "
            "--columns."
        )
    return _distinct(table, chosen), [f"no target, as it only names the rows: {some(serial)}"] if serial else []


def _distinct(table: _Table, chosen: list[int]) -> list[int]:
    seen: set[str] = set()
    for name in filter(None, (table.names[index] for index in chosen)):
        if name in seen:
            raise IRError(f"{str(table.path)!r} has two targets named {name!r}. Rename or remove one.")
        seen.add(name)
    return chosen


def _column(table: _Table, index: int, images: ImageIndex, splits: list[str | None], mark: str | None) -> Column:
    name, cells, source = table.names[index], table.columns[index], str(table.path)
    if (row := next((row for row, cell in enumerate(cells) if _BOXES.match(cell)), None)) is not None:
        raise IRError(
            f"{table.place(row)} holds a list of boxes or points, but detection takes YOLO, COCO or VOC files. "
            "Give each number a column of its own, or name the columns of the targets with --columns."
        )
    if any(cells) and all(is_image(cell) for cell in cells if cell):
        paths = [cell and _image(table, row, cell, images, splits[row]) for row, cell in enumerate(cells)]
        are_masks = any(word in folded(f"{name} {cells[0]}") for word in ("mask", "label", "seg", "annot"))
        return Column(name, "masks" if are_masks else "images", paths, source, table.lines)
    return Column(name, "numbers" if are_numbers(cells) else "names", cells, source, table.lines, mark)


def _image(table: _Table, row: int, cell: str, images: ImageIndex, split: str | None) -> str:
    with located(table.place(row)):
        return images.find(cell, split)


def _repeated(table: _Table, cell: str, rows: tuple[int, int], splits: list[str | None]) -> IRError:
    first, second = rows
    start = f"{table.place(second)}: {cell!r} is also in line {table.lines[first]}"
    if splits[first] != splits[second]:
        return IRError(f"{start}, and so in two splits, {splits[first]} and {splits[second]}. Keep it in one of them.")
    return IRError(
        f"{start}. Several rows for an image are usually boxes, but detection takes YOLO, COCO or VOC files. "
        "Give each image one row, with a column for each target."
    )


def _split_by_folders(listing: Listing, images: ImageIndex) -> Parts:
    """One table can list the images of train/ and of test/."""
    splits = [images.split_of(path) for path in listing.inputs[0]]
    if None in splits or len(set(splits)) < 2:
        return {"all": listing}
    rows_of = {split: array("q", (row for row, own in enumerate(splits) if own == split)) for split in SPLITS}
    return {split: listing.select(rows) for split, rows in rows_of.items() if rows}
