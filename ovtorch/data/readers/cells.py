"""What the text in a table's cell means."""

import math
import re
from collections.abc import Iterable, Sequence

from ovtorch.data.readers.files import folded

_MISSING = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "#value!", "#ref!", "#div/0!", "#name?", "#num!"}
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?")
_GROUPED = re.compile(r"[-+\N{MINUS SIGN}]?[1-9]\d{0,2}[,.]\d{3}")
_AMOUNT = re.compile(r"[^\w#]*\d")


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def number(cell: str) -> float | None:
    text = folded(cell).replace("\N{MINUS SIGN}", "-")
    return value if _NUMBER.fullmatch(text) and math.isfinite(value := float(text.replace(",", "."))) else None


def is_ambiguous(cell: str) -> bool:
    """Such as "1,234", which is a thousand times more in English than in German."""
    return bool(_GROUPED.fullmatch(cell))


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """Those that the cells use beyond doubt."""
    marks: set[str] = set()
    for cell in cells:
        for mark in ",.":
            if mark not in marks and mark in cell and not is_ambiguous(cell) and number(cell) is not None:
                marks.add(mark)
    return marks


def are_numbers(cells: Sequence[str]) -> bool:
    """Also with a typo, a unit or separators, which would otherwise make a class of each value."""
    filled = [cell for cell in cells if not is_missing(cell)]
    distinct = set(filled)
    if len(distinct) > len(filled) / 2 and all(_AMOUNT.match(cell) for cell in distinct):
        return True
    others = {cell for cell in distinct if number(cell) is None}
    return sum(cell in others for cell in filled) <= len(filled) / 4
