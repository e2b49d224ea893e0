"""The rows of a table, or the objects of a JSON Lines file, as fields by name."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ovtorch.data.readers.cells import are_numbers
from ovtorch.data.readers.files import folded, some, words
from ovtorch.data.readers.listing import Column, NoTargetsError
from ovtorch.data.readers.rows import Row, read_rows
from ovtorch.ir.errors import IRError, suggest

JSON_SUFFIXES, TABLE_SUFFIXES = (".jsonl", ".ndjson", ".json"), (".csv", ".tsv")
_DELIMITERS = "\t,;|"
_FIRST_ROWS = 100
_MESSAGES = re.compile(r'\[\s*\{[^{[]*"(role|from)"\s*:')  # a line may be a chat's list of messages

IsHeader = Callable[[Sequence[str], Sequence[Sequence[str]]], bool]
"""Tells from a table's first row, and some of those below it, whether that row names the columns."""


@dataclass(frozen=True)
class Records:
    """The fields of each example. A table's are text, and where it has no header, they are named "1", "2" and so on."""

    path: Path
    names: Sequence[str]
    rows: Sequence[Mapping[str, Any]]
    lines: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def place(self, row: int) -> str:
        return f"{str(self.path)!r}, line {self.lines[row]}"

    def select(self, rows: Sequence[int]) -> "Records":
        return replace(self, rows=[self.rows[row] for row in rows], lines=self.lines[rows])

    def named(self, spellings: Sequence[str]) -> str | None:
        """The field with the first of these names that there is, however its words are joined."""
        own = {key_of(name): name for name in self.names}
        return next((own[spelling] for spelling in spellings if spelling in own), None)

    def find(self, name: str) -> str:
        """The field that the user calls so."""
        if own := name if name in self.names else next((x for x in self.names if folded(x) == folded(name)), None):
            return own
        raise NoTargetsError(f"{str(self.path)!r} has no column {name!r}. {suggest(name, self.names)}")

    def text(self, row: int, name: str) -> str:
        """A field that must be there, and not be blank."""
        if isinstance(value := self.rows[row].get(name), list | dict):
            raise IRError(f"{self.place(row)}: {name!r} holds a {type(value).__name__}. Write one text there.")
        if not (text := as_text(value)).strip():
            raise IRError(f"{self.place(row)}: there is nothing in {name!r}. Add it, or remove the line.")
        return text

    def texts(self, name: str) -> list[str]:
        return [self.text(row, name) for row in range(len(self))]

    def column(self, name: str, values: Sequence[str]) -> Column:
        return Column(name, "numbers" if are_numbers(values) else "names", values, str(self.path), self.lines)

    def lacking(self, wanted: str) -> NoTargetsError:
        return NoTargetsError(
            f"{self.place(0)} has the columns {some(self.names, 8)}. Give it {wanted}, or name the input's column and "
            "then the target's with --columns."
        )


def as_text(value: Any) -> str:
    """Numbers and booleans as JSON spells them."""
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


def key_of(name: str) -> str:
    """One spelling for "File Name", "fileName" and "file_name"."""
    return "".join(words(name))


def naming(known: Collection[str]) -> IsHeader:
    return lambda first, _: any(key_of(cell) in known for cell in first)


def read_records(path: Path, is_header: IsHeader) -> Records:
    if path.suffix.lower() in JSON_SUFFIXES:
        found = list(_objects(path))
    elif path.suffix.lower() in TABLE_SUFFIXES:
        found = list(_table_rows(path, is_header))
    else:
        raise IRError(f"cannot read examples from {str(path)!r}. Give a .jsonl, a .csv or a .tsv, or a folder of them.")
    if not found:
        raise IRError(f"{str(path)!r} holds no examples. Add a line for each.")
    lines, rows = zip(*found, strict=True)
    return Records(path, list(dict.fromkeys(name for row in rows for name in row)), rows, np.array(lines))


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise IRError(f"cannot read {str(path)!r}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise IRError(f"{str(path)!r}, line {line} is not in UTF-8. Save the file in that encoding.") from None


def _objects(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each with the line on which it starts. They may span lines, and stand in one list."""
    text, decoder = read_text(path).rstrip(), json.JSONDecoder()
    start = len(text) - len(text.lstrip())
    is_list = text.startswith("[", start) and text.endswith("]") and not _MESSAGES.match(text, start)
    position, end, line, counted = start + is_list, len(text) - is_list, 1, 0
    while position < end:
        if text[position].isspace() or text[position] == ",":
            position += 1
            continue
        line, counted = line + text.count("\n", counted, position), position
        place = f"{str(path)!r}, line {line}"
        try:
            value, position = decoder.raw_decode(text, position)
            json.dumps(value, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise IRError(f"{place} has half of a character, such as \\ud83d alone. Remove it.") from None
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "it is too deep or too long").removesuffix(" at")
            raise IRError(f"{place} is no valid JSON ({reason}). Mend it, or remove the line.") from None
        if not isinstance(value, dict | list):
            raise IRError(f'{place} holds no JSON object. Write one for each example, such as {{"text": "..."}}.')
        yield line, value if isinstance(value, dict) else {"messages": value}


def _table_rows(path: Path, is_header: IsHeader) -> Iterator[tuple[int, dict[str, str]]]:
    usual = "\t" if path.suffix.lower() == ".tsv" else ","  # for a single column
    delimiter = max(usual + _DELIMITERS, key=lambda each: _evenness(path, each))
    rows = [row for row in read_rows(path, delimiter) if not _is_comment(row)]
    # A title above the header fills one cell.
    rows = rows[next((index for index, row in enumerate(rows[:_FIRST_ROWS]) if _filled(row) > 1), 0) :]
    if not rows:
        return
    first = rows[0].cells
    has_header = is_header(first, [row.cells for row in rows[1:_FIRST_ROWS]])
    names = first if has_header else [str(number) for number in range(1, len(first) + 1)]
    if twice := next((name for name in names if name and names.count(name) > 1), None):
        raise IRError(f"{str(path)!r} has two columns named {twice!r}. Rename or remove one.")
    width = max(index for index, name in enumerate(names, 1) if name)
    for row in rows:
        if any(row.cells[width:]):
            raise IRError(
                f"{str(path)!r}, line {row.line} has more cells than line {rows[0].line}. Put a text with "
                f"{delimiter!r} in quotes."
            )
        if not (has_header and row.cells == first):
            yield row.line, {name: row.cell(index) for index, name in enumerate(names) if name}


def _evenness(path: Path, delimiter: str) -> int:
    """How many of the first rows this cuts into as many cells as the first that it cuts. 0 unless it cuts most."""
    rows = islice(read_rows(path, delimiter, strict=False), _FIRST_ROWS)
    widths = [len(row.cells) for row in rows if not _is_comment(row)]
    cut = [width for width in widths if width > 1]
    return cut.count(cut[0]) if 2 * len(cut) > len(widths) else 0


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith("# ") and _filled(row) == 1
