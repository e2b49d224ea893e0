"""The command line: arguments in, tables out. Commands import torch only when they run, so `--help` is quick."""

import io
import json
import re
import sys
from contextlib import suppress
from importlib.metadata import version
from typing import Annotated

import typer

from ovtorch.cli import check, eval, export, finetune, info, ops, predict, run
from ovtorch.cli.output import JSON_VERSION
from ovtorch.ir.errors import IRError, gist, plain, remedy_for

app = typer.Typer(
    help="Load an OpenVINO IR as a PyTorch model, fine-tune it, write it back and check it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for _command in (
    info.info,
    run.run,
    check.check,
    finetune.finetune,
    eval.eval,
    predict.predict,
    export.export,
    ops.ops,
):
    app.command()(_command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"ovtorch {version('ovtorch')} (torch {version('torch')}, openvino {version('openvino')})")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """The options that come before a command."""


def main(arguments: list[str] | None = None) -> None:
    """Exits with 0 for success, 1 if outputs differ, and 2 for bad input or usage."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's or a class's name may be beyond its encoding
    try:
        app(arguments, prog_name="ovtorch")
    except (IRError, OSError, MemoryError, RuntimeError) as error:
        if not (isinstance(error, IRError | OSError) or _lacks_memory(error)):
            raise
        message = str(_explained(error))
        print("Error:", *(f"{plain(line)}\n" for line in message.split("\n")), end="", file=sys.stderr)
        if "--json" in arguments:
            with suppress(OSError):  # standard output may be what failed
                print(json.dumps({"version": JSON_VERSION, "error": message}))
        sys.exit(2)


def _lacks_memory(error: Exception) -> bool:
    """On a CPU, torch raises a plain RuntimeError."""
    is_torchs = isinstance(error, RuntimeError) and re.search("can't allocate memory|out of memory", str(error))
    return isinstance(error, MemoryError) or bool(is_torchs)


def _explained(error: Exception) -> Exception:
    """Any step of a command can meet a full disk, a path that the system refuses, or too little memory."""
    if _lacks_memory(error):
        remedy = "Use smaller batches or inputs, or a larger machine."
        return IRError(
            " ".join([f"there is not enough memory ({gist(error)}).", remedy, *getattr(error, "__notes__", ())])
        )
    if isinstance(error, OSError):
        subject = f"cannot use {error.filename!r}" if error.filename else "reading or writing failed"
        return IRError(f"{subject}: {error.strerror or gist(error)}. {remedy_for(error)}")
    return error
