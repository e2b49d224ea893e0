"""Programs and state dicts of a released version keep working. Stored files are opened beside their formats' tests."""

import inspect
import json
import subprocess
import sys

import pytest

import ovtorch
from ovtorch.cli import main
from tests import surface

MODELS = surface.ROOT / "models"
REFERENCE = (surface.ROOT / "docs" / "reference.md").read_text()


@pytest.mark.parametrize("part", surface.PARTS)
def test_the_surface_is_the_stored_one(part):
    stored, current = set(surface.snapshot(part).read_text().splitlines()), set(surface.PARTS[part]())
    assert sorted(stored - current) == [], "these were promised to users"
    assert sorted(current - stored) == [], "if these are to stay for good, run python -m tests.surface"


def test_every_public_name_has_a_docstring_and_is_in_the_reference():
    documented = {name: value for name, value in surface.public_objects() if not name.startswith("Host")}  # annotations
    assert [name for name, value in documented.items() if not value.__doc__] == []
    assert all(map(inspect.getdoc, surface.RECORDS))
    assert [name for name in ovtorch.__all__ if f"`{name}" not in REFERENCE] == []


@pytest.mark.parametrize(
    ("arguments", "fields"),
    [
        (["ops"], "ops"),
        (["run", MODELS / "digits.xml", MODELS / "digits.npz"], "outputs file"),
        (
            ["info", MODELS / "digits.xml"],
            "name ir_version layers parameters stateful inputs outputs images quantization ops metadata",
        ),
        (
            ["check", MODELS / "digits.xml"],
            "ok error model reference samples outputs layers first_divergence causes unmatched notes advice",
        ),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_json_keeps_its_fields(arguments, fields, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*map(str, arguments), "--json"])
    printed = json.loads(capsys.readouterr().out)
    assert printed["version"] == 1 and set(fields.split()) <= set(printed)


def test_help_needs_no_torch():
    program = "import sys; sys.modules['torch'] = None; from ovtorch.cli import main; main(['--help'])"
    assert "finetune" in subprocess.check_output([sys.executable, "-c", program], text=True)
