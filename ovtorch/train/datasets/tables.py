"""A CSV file with an image and its targets in each row."""

import csv
import io
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ovtorch.ir.errors import IRError, located, suggest
from ovtorch.train.datasets.listing import Listing, folded, images_in, some

_MISSING = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null"}
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")


class NoImagesError(IRError):
    """The table is about something else."""


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_table(path: Path, columns: Sequence[str] = ()) -> Listing:
    """`columns` names the targets; without it, they are all columns but that of the images."""
    with located(repr(str(path))):
        try:
            text = path.read_text("utf-8-sig")
        except OSError as error:
            raise IRError(f"cannot read it: {error.strerror}. Check the path.") from None
        except UnicodeDecodeError:
            raise IRError("it is not in UTF-8. Save it as 'CSV UTF-8'.") from None
        images = _Images(path.parent)
        header, rows, place = _find_table(text, images)
        paths = [images.require(row, place) for row in rows]
        names = {index: name or f"column {index + 1}" for index, name in enumerate(header)}
        chosen = _target_columns(header, rows, place, columns)
        for row in rows:
            if blank := [names[index] for index in chosen if row.cells[index].casefold() in _MISSING]:
                raise IRError(
                    f"line {row.line}: {row.cells[place]!r} has no target in {blank[0]!r}. Add it or remove the row."
                )
        unlisted = sorted(set(images.paths) - set(paths))
        remarks = [f"not in {path.name}, and left out: {some(unlisted, 3)}"] if unlisted else []
        cells = [row.cells[chosen[0]] for row in rows]
        if len(chosen) == 1 and _are_names(cells):
            return Listing("classes", [paths], cells, remarks=remarks)
        cells = [row.cells[index] for row in rows for index in chosen]
        marks = {mark for cell in cells if not _GROUPED.fullmatch(cell) for mark in ",." if mark in cell} or {"."}
        numbers = np.array([_numbers(rows, index, names[index], marks) for index in chosen]).T
        return Listing("numbers", [paths], numbers, tuple(names[index] for index in chosen), remarks)


class _Images:
    """Finds an image as people name it: by any end of its path, in any case, with or without the extension."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.paths = folder, images_in(folder)
        self._by_name: dict[str, list[str]] = {}
        for path in self.paths:
            for name in {folded(Path(path).name), folded(Path(path).stem)}:
                self._by_name.setdefault(name, []).append(path)

    def matches(self, cell: str) -> list[str]:
        written = Path(cell.replace("\\", "/"))
        found = self._by_name.get(folded(written.name), [])
        if len(found) != 1 or len(written.parts) > 1:
            try:
                if written.suffix and (self.folder / written).is_file():
                    return [str(self.folder / written)]
            except (OSError, ValueError):  # text that is no path
                return []
        if len(written.parts) > 1:
            found = [path for path in found if folded(Path(path).parent.name) == folded(written.parent.name)]
        return found

    def require(self, row: Row, place: int) -> str:
        found, cell = self.matches(row.cells[place]), row.cells[place]
        if len(found) > 1:
            raise IRError(f"line {row.line}: {cell!r} could be {some(found)}. Give its path from the table's folder.")
        if not found:
            raise IRError(f"line {row.line}: there is no image {cell!r}. Correct the name, or remove the row.")
        return found[0]


def _find_table(text: str, images: _Images) -> tuple[list[str], list[Row], int]:
    """The header, the rows and the column of the images. The right delimiter is the one that sets their names apart."""
    candidates = []
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise IRError(f"line {reader.line_num}: {error}. Look for a quote that isn't closed.") from None
        rows = [row for row in rows if any(row.cells) and not row.cells[0].startswith("#")]
        for place in range(max((len(row.cells) for row in rows[:50]), default=0)):
            named = [
                row.cells[place] for row in rows[:50] if place < len(row.cells) and images.matches(row.cells[place])
            ]
            # A number may happen to be an image's name, so those with an extension count first.
            candidates.append(((sum(not cell.isdecimal() for cell in named), len(set(named))), rows, place))
    score, rows, place = max(candidates, key=lambda candidate: candidate[0], default=((0, 0), [], 0))
    if not any(score):
        raise NoImagesError("no column names images in this folder or below it. Put the table beside its images.")
    width = max(len(row.cells) for row in rows)
    rows = [Row(row.line, row.cells + [""] * (width - len(row.cells))) for row in rows]

    def is_example(row: Row) -> bool:
        return bool(images.matches(row.cells[place])) or (bool(Path(row.cells[place]).suffix) and any(row.cells[1:]))

    start = next(index for index, row in enumerate(rows) if is_example(row))
    header = rows[start - 1].cells if start and sum(map(bool, rows[start - 1].cells)) > 1 else [""] * width
    return header, [row for row in rows[start:] if row.cells != header], place


def _target_columns(header: list[str], rows: list[Row], place: int, wanted: Sequence[str]) -> list[int]:
    if wanted:
        indices = {name.casefold(): index for index, name in enumerate(header) if name}
        if unknown := [name for name in wanted if name.casefold() not in indices]:
            raise IRError(f"it has no column {unknown[0]!r}. {suggest(unknown[0], filter(None, header))}")
        return [indices[name.casefold()] for name in wanted]
    chosen = [index for index, name in enumerate(header) if name or any(row.cells[index] for row in rows)]
    if any(header):
        chosen = [index for index in chosen if header[index] or index > place]  # pandas writes its index unnamed
        if extra := [(row, index) for index in chosen if not header[index] for row in rows if row.cells[index]]:
            raise IRError(
                f"line {extra[0][0].line} has more cells than the header has names. Name each column, and put numbers "
                "with a decimal comma in quotes."
            )
    if not (chosen := [index for index in chosen if index != place]):
        raise IRError("it has no targets. Add a column for each beside that of the images.")
    return chosen


def _number(cell: str) -> float | None:
    try:
        value = float(folded(cell).replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def _are_names(cells: list[str]) -> bool:
    """As opposed to numbers with a typo, a unit or separators, which would make a class of each value."""
    are_amounts = len(set(cells)) > len(cells) / 2 and all(re.match(r"\W*\d", cell) for cell in cells)
    return sum(_number(cell) is None for cell in cells) > len(cells) / 4 and not are_amounts


def _numbers(rows: list[Row], index: int, name: str, decimal_marks: set[str]) -> list[float]:
    numbers = []
    for row in rows:
        cell = row.cells[index]
        if (number := _number(cell)) is None:
            raise IRError(
                f"line {row.line}: {cell!r} in {name!r} is no number. Write plain numbers such as -1234.5, "
                "or name the columns of the targets with --columns."
            )
        if _GROUPED.fullmatch(cell) and cell[-4] not in decimal_marks:
            raise IRError(f"line {row.line}: {cell!r} could have decimals or thousands. Write it as 1234 or 1.2340.")
        numbers.append(number)
    return numbers
