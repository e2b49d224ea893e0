"""The rows of a delimited text file, with their lines."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ovtorch.ir.errors import IRError

_PADDING = "\0\N{ZERO WIDTH SPACE}\N{BYTE ORDER MARK}"
_QUOTED = re.compile(r'"(?:[^"]|"")*"')


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, index: int) -> str:
        return self.cells[index] if index < len(self.cells) else ""


class EncodingError(IRError):
    """The file is no UTF-8 text."""


def read_rows(path: Path, delimiter: str, *, strict: bool = True) -> Iterator[Row]:
    """Those that aren't blank, without the spaces around their cells."""
    # In the lists of text recognition, a path and a tab are followed by the text as it is, quotes and all.
    is_plain = delimiter == "\t" and path.suffix.lower() == ".txt"
    line = 1
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(
                file,
                delimiter=delimiter,
                quoting=csv.QUOTE_NONE if is_plain else csv.QUOTE_MINIMAL,
                skipinitialspace=True,
                strict=strict,
            )
            for raw in reader:
                cells = [cell.strip().strip(_PADDING) for cell in (_unquoted(raw) if is_plain else raw)]
                if any(cells):
                    yield Row(line, cells)
                line = reader.line_num + 1
    except OSError as error:
        raise IRError(f"cannot read {str(path)!r}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise EncodingError(f"{str(path)!r} is not in UTF-8. Save it as 'CSV UTF-8'.") from None
    except csv.Error as error:
        if strict:
            raise unclosed_quote(path, line, str(error)) from None


def _unquoted(cells: list[str]) -> list[str]:
    """A quoted path or a doubled quote shows that a spreadsheet put the quotes there."""
    return [
        cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) and (cells[0][:1] == '"' or '""' in cell) else cell
        for cell in cells
    ]


def unclosed_quote(path: Path, line: int, sign: str) -> IRError:
    return IRError(
        f"{str(path)!r}, line {line}: a quote isn't closed where its cell ends ({sign}). Close it, and write a quote "
        "inside a cell twice."
    )
