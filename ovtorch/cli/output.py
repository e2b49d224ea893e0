"""Options and printing that the commands share. Text from a file stays text: no markup, no terminal escapes."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from ovtorch.ir.errors import plain

JSON_VERSION = 1

ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="The .xml, the .bin, or a folder with one IR in it.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of tables.")]


def print_json(fields: Mapping[str, Any]) -> None:
    """NaN, such as the interval of a single example, becomes null."""
    finite = json.loads(json.dumps({"version": JSON_VERSION, **fields}), parse_constant=lambda _: None)
    print(json.dumps(finite, indent=2))


def print_table(title: str, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    columns = (Column(header, overflow="fold") for header in headers)
    table = Table(*columns, box=None, show_header=any(headers), header_style="dim")
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    Console().print(Text(plain(title), style="bold"), table, "", sep="\n")
