"""The command line: arguments in, tables out. Commands import torch only when they run, so `--help` is quick."""

import json
import sys

import typer

from ovtorch.cli import check, export, finetune, info, ops, run
from ovtorch.cli.output import JSON_VERSION
from ovtorch.ir.errors import IRError, plain

app = typer.Typer(
    help="Load an OpenVINO IR as a PyTorch model, fine-tune it, write it back and check it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for _command in (info.info, run.run, check.check, finetune.finetune, export.export, ops.ops):
    app.command()(_command)


def main(arguments: list[str] | None = None) -> None:
    """Exits with 0 for success, 1 if outputs differ, and 2 for bad input or usage."""
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        app(arguments, prog_name="ovtorch")
    except IRError as error:
        if "--json" in arguments:
            print(json.dumps({"version": JSON_VERSION, "error": str(error)}))
        print("Error:", *(f"{plain(line)}\n" for line in str(error).split("\n")), end="", file=sys.stderr)
        sys.exit(2)
