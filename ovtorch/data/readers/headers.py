"""What the first rows of a table say: its delimiter, its header, and which column names the images."""

import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ovtorch.data.readers.files import folded, is_image, some, words
from ovtorch.data.readers.image_index import ImageIndex
from ovtorch.data.readers.listing import LayoutError
from ovtorch.data.readers.rows import Row, read_rows
from ovtorch.ir.errors import IRError

_DELIMITERS = "\t,;|"
_FIRST_ROWS = 100
_IMAGE_WORDS = {"image", "images", "img", "imageid", "photo", "picture", "file", "filename", "filepath", "path"}
_INPUT_WORDS = {"input", "lr", "low", "noisy", "blur"}  # where a second column names the images to make


class NoImagesError(LayoutError):
    """None of the table's images is there."""


class UnrelatedTableError(NoImagesError):
    """The table is about something else."""


class Header(NamedTuple):
    delimiter: str
    names: list[str]  # empty if the table has no header
    line: int  # the examples come after this one
    image_column: int


def read_header(path: Path, images: ImageIndex, targets: Sequence[str]) -> Header:
    """The delimiter is the one that sets the names of the images apart."""
    tables = {mark: list(islice(read_rows(path, mark, strict=False), _FIRST_ROWS)) for mark in _DELIMITERS}
    # The numbers in a list of classes could pass for images.
    needs_extension = path.suffix.lower() == ".txt" or bool({"classes", "categories"}.intersection(words(path.stem)))
    candidates: list[tuple[tuple[int, ...], Header]] = []
    for delimiter, rows in tables.items():
        for column in range(width := max((len(row.cells) for row in rows), default=0)):
            cells = {row.cell(column) for row in rows}
            named = {cell for cell in cells if (is_image(cell) or not needs_extension) and images.matches(cell)}
            header = _header(delimiter, rows, column, named)
            name = header.names[column] if column < len(header.names) else ""
            if name and folded(name) in map(folded, targets):
                continue
            hint = _hint(name)
            is_row_number = bool(header.names) and not name and all(cell.isdecimal() for cell in named)
            # A column that is headed as the images' competes without them, or one of numbers would take its place.
            if (named and not is_row_number) or (hint == 2 and width > 1):
                # A number or a class can be an image's name by chance, so an extension or the header counts first.
                candidates.append(((any(map(is_image, named)), width > 1, hint, len(named)), header))
    if not any(score[-1] for score, _ in candidates):
        names_images = any(
            is_image(word) for rows in tables.values() for row in rows for word in " ".join(row.cells).split()
        )
        raise (NoImagesError if names_images else UnrelatedTableError)(
            f"{str(path)!r}: no column names images in its folder or below. Put the table beside its images, with "
            "commas, semicolons or tabs between its cells and 'image' above their names."
        )
    best, header = max(candidates, key=lambda candidate: candidate[0])
    equals = [its.image_column + 1 for score, its in candidates if score == best and its.delimiter == header.delimiter]
    if len(equals) > 1 and not best[0] and _differ(tables[header.delimiter], header, equals[1] - 1):
        raise IRError(
            f"{str(path)!r}: the columns {some(equals)} could each name the images. Write 'image' above the right one, "
            "or give the names their extensions."
        )
    return header


def _hint(name: str) -> int:
    """2 for a header such as "image_id", 1 for "id" or "name", and 0 for others, such as "image_width"."""
    own = set(words(name))
    if not own or own - _IMAGE_WORDS - {"id", "name", "number"}:
        return int("id" in own or bool(own & _INPUT_WORDS))
    return 2 if own & _IMAGE_WORDS else 1


def _differ(rows: list[Row], header: Header, column: int) -> bool:
    return any(row.cell(column) != row.cell(header.image_column) for row in rows if row.line > header.line)


def _header(delimiter: str, rows: list[Row], column: int, named: set[str]) -> Header:
    """The header is the fullest row above the first example. The others there are titles."""
    # A row whose image is missing is still an example, and must not be lost as a title.
    forms = {_form(cell) for cell in named if folded(cell) not in _IMAGE_WORDS}
    above = []
    for row in rows:
        if is_image(row.cell(column)) or _form(row.cell(column)) in forms:
            break
        above.append(row)
    width = max((sum(map(bool, row.cells)) for row in rows[len(above) :]), default=1)
    fitting = [row for row in above if sum(map(bool, row.cells)) >= min(width, 2) or not row.cells[0]]
    if not fitting:
        return Header(delimiter, [], above[-1].line if above else 0, column)

    row = max(fitting, key=lambda row: (_hint(row.cell(column)) > 0, sum(map(bool, row.cells))))
    return Header(delimiter, row.cells, row.line, column)


def _form(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)
