import re
import shlex
from importlib.metadata import version

import pytest
import typer

from ovtorch.cli import app
from tests.train.samples import run_command

COMMANDS = typer.main.get_command(app).commands


def test_version(capsys):
    code, out, _ = run_command(capsys, "--version")
    assert code == 0 and out.startswith(f"ovtorch {version('ovtorch')} ")


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_shows_examples_that_it_accepts(capsys, name):
    examples = re.findall(rf"^\s*ovtorch {name}\b(.*)", run_command(capsys, name, "--help")[1], re.MULTILINE)
    assert examples
    for example in examples:
        COMMANDS[name].make_context(name, shlex.split(example))
