"""Examples as they were found on disk, before a task fits them to a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ovtorch.data.readers.cells import is_ambiguous, is_missing, number
from ovtorch.data.readers.objects import Categories
from ovtorch.ir.errors import IRError


@dataclass(frozen=True)
class Column:
    """One target of each example: a column of a table, the names of class folders, an array, or a folder's images.

    Attributes:
        name: the column's header or the array's key. Empty if it has none.
        kind: what the values look like. Those of "names" and "numbers" are text as it was typed, those of "masks" and
            "images" are paths, those of "array" are the rows of a numeric array, and those of "boxes" are `Objects`.
        source: the table or archive that holds the values. Empty for folders.
        lines: the line of each value in a table.
        decimal_mark: "." or ",", if the table shows which of them it uses.
        categories: the classes and keypoints of "boxes".
    """

    name: str
    kind: Literal["names", "numbers", "masks", "images", "array", "boxes"]
    values: Sequence[Any] | np.ndarray
    source: str = ""
    lines: np.ndarray | None = None
    decimal_mark: str | None = "."
    categories: Categories | None = None

    def names(self) -> list[str]:
        """The values as class names. An IRError names the line of one that is missing."""
        if self.source and self.kind != "array":  # a folder that is named "NA" or "-" was named so on purpose
            for row in range(len(self.values)):
                self._require(row)
        return self.texts()

    def numbers(self) -> np.ndarray:
        """A float64 for each example. An IRError names the line of a value that is no number, or is ambiguous."""
        if isinstance(self.values, np.ndarray):
            return self.values.astype(np.float64)
        return np.fromiter(map(self._number, range(len(self.values))), np.float64, len(self.values))

    def texts(self) -> list[str]:
        """The values exactly as they were typed, so that "007" and "NA" stay what they are."""
        if not isinstance(self.values, np.ndarray):
            return list(self.values)
        if self.values.size != len(self.values):
            raise IRError(f"{self.place(0)} holds {self.values[0].size} numbers. Give each example one class.")
        return [str(int(value) if value % 1 == 0 else value) for value in self.values.reshape(-1).tolist()]

    def place(self, row: int) -> str:
        """Where a value stands, to begin a message with: "'t.csv', line 16"."""
        if self.lines is not None:
            return f"{self.source!r}, line {self.lines[row]}"
        return f"{self.source!r}, row {row}" if self.source else repr(self.values[row])

    def select(self, rows: Sequence[int]) -> "Column":
        return replace(self, values=_take(self.values, rows), lines=None if self.lines is None else self.lines[rows])

    def _require(self, row: int) -> str:
        if is_missing(cell := self.values[row]):
            shown = f", only {cell!r}" if cell else ""
            raise IRError(f"{self.place(row)}: there is no target{self._within}{shown}. Add it, or remove the row.")
        return cell

    def _number(self, row: int) -> float:
        cell = self._require(row)
        if (value := number(cell)) is None:
            raise IRError(
                f"{self.place(row)}: {cell!r}{self._within} is no number. Write plain numbers such as -1234.5, "
                "or name the columns of the targets with --columns."
            )
        if is_ambiguous(cell) and cell[-4] != self.decimal_mark:
            raise IRError(f"{self.place(row)}: {cell!r} could have decimals or thousands. Write it as 1234 or 1.2340.")
        return value

    @property
    def _within(self) -> str:
        return f" in {self.name!r}" if self.name else ""


@dataclass(frozen=True)
class Listing:
    """One part of a data set.

    Attributes:
        inputs: the paths of the images, or an array for each input of the model.
        targets: in the order of the file.
        found: what this is, in words that follow "the data has": "a folder for each of 3 classes".
        remarks: what was left out or assumed.
    """

    inputs: tuple[Any, ...]
    targets: tuple[Column, ...]
    found: str
    remarks: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.inputs[0])

    def select(self, rows: Sequence[int]) -> "Listing":
        inputs = tuple(_take(values, rows) for values in self.inputs)
        return replace(self, inputs=inputs, targets=tuple(column.select(rows) for column in self.targets))

    def remarking(self, *remarks: str) -> "Listing":
        return replace(self, remarks=(*self.remarks, *remarks))


class LayoutError(IRError):
    """The files are in no layout that can be read."""


class NoTargetsError(LayoutError):
    """There are inputs and nothing to learn from them, as is usual for the test part of a competition."""


def _take(values: Sequence[Any] | np.ndarray, rows: Sequence[int]) -> Sequence[Any] | np.ndarray:
    return values[rows] if isinstance(values, np.ndarray) else [values[row] for row in rows]
