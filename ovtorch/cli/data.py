"""The arguments and options that say where the data is and what it means."""

from pathlib import Path
from typing import Annotated, Any

import typer


def data_option(description: str, *names: str) -> Any:
    return typer.Option(*names, help=description, rich_help_panel="Data", show_default=False)


_LAYOUTS = "A folder per class, images with a table of targets, images/ with masks/ or targets/, or an .npz."
_LAYOUTS += " For a language model, JSON Lines or a table."

DataPath = Annotated[Path, typer.Argument(metavar="DATA", help=_LAYOUTS)]
TaskName = Annotated[str | None, data_option("Such as embedding. By default it follows from the model and the data.")]
Columns = Annotated[
    str | None, data_option("The table's columns of targets, with commas; by default all. For text, INPUT,TARGET.")
]
MaxLength = Annotated[int | None, data_option("The most tokens of a text. By default what the model takes.")]
Alphabet = Annotated[
    str | None, data_option("A text recogniser's characters in the order of its classes, or a file with one a line.")
]
Head = Annotated[str | None, data_option("The output to use, if the model has several.")]


def column_names(columns: str | None) -> list[str]:
    return [name.strip() for name in columns.split(",")] if columns else []
