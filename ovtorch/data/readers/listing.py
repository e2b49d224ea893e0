"""Examples as they were found on disk, before a task fits them to a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True)
class Column:
    """One target of each example: a column of a table, the names of class folders, an array, or a folder's images.

    Attributes:
        name: the column's header or the array's key. Empty if it has none.
        kind: what the values look like. Those of "names" and "numbers" are text as it was typed, those of "masks" and
            "images" are paths, and those of "array" are the rows of a numeric array.
    """

    name: str
    kind: Literal["names", "numbers", "masks", "images", "array"]
    values: Sequence[str] | np.ndarray

    def names(self) -> list[str]:
        """The values as class names. An IRError names the line of one that is missing."""
        raise NotImplementedError

    def numbers(self) -> np.ndarray:
        """A float64 for each example. An IRError names the line of a value that is no number, or is ambiguous."""
        raise NotImplementedError

    def texts(self) -> list[str]:
        """The values exactly as they were typed, so that "007" and "NA" stay what they are."""
        raise NotImplementedError

    def place(self, row: int) -> str:
        """Where a value stands, to begin a message with: "'t.csv', line 16"."""
        raise NotImplementedError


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
