"""What users' programs and stored state dicts depend on, as lines. `python -m tests.surface` adds the new ones."""

import dataclasses
import inspect
from enum import Enum
from pathlib import Path

import typer

import ovtorch
from ovtorch.cli import app
from ovtorch.graph.interface import TensorSpec
from ovtorch.train.finetune import FinetuneResult
from ovtorch.verify.causes import Cause
from ovtorch.verify.layer_diff import LayerResult
from ovtorch.verify.outputs import OutputResult
from ovtorch.verify.report import Report

ROOT = Path(__file__).parents[1]
RECORDS = (TensorSpec, FinetuneResult, Report, OutputResult, LayerResult, Cause)  # returned, but not made by users
MEMBERS = {ovtorch.IRModule: ("code", "get_layer", "reset_state"), Report: ("to_dict", "to_html")}


def public_objects():
    yield from ((name, getattr(ovtorch, name)) for name in ovtorch.__all__)
    yield from ((f"ste.{name}", getattr(ovtorch.ste, name)) for name in ovtorch.ste.__all__)
    for owner, names in MEMBERS.items():
        yield from ((f"{owner.__name__}.{name}", getattr(owner, name)) for name in names)


def api():
    for name, value in public_objects():
        yield name
        if isinstance(value, type) and issubclass(value, Enum):
            yield from (f"{name}.{member.name}" for member in value)
        elif inspect.isfunction(value) or name.startswith("ste."):
            for place, each in enumerate(inspect.signature(value).parameters.values()):
                where = "keyword" if each.kind is each.KEYWORD_ONLY else f"argument {place}"
                yield f"{name} {where} {each.replace(annotation=each.empty)}"
    yield from (f"{record.__name__}.{field.name}" for record in RECORDS for field in dataclasses.fields(record))


def commands():
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        for place, each in enumerate(arguments):
            yield f"{name} argument {place}{' required' * each.required}{' repeated' * (each.nargs < 0)}"
        for each in (each for each in command.params if each not in arguments):
            default = "required" if each.required else getattr(each.default, "value", each.default)
            yield from (f"{name} {flag} ({default})" for flag in (*each.opts, *each.secondary_opts))


def state_dicts():
    for path in sorted(ROOT.glob("models/*.xml")):
        for mode in ("packed", "trainable", "float") if "int8" in path.stem else ("packed",):
            for key, tensor in ovtorch.load(path, quantized=mode).state_dict().items():
                yield f"{path.stem} {mode} {key} {list(tensor.shape)} {tensor.dtype}"


PARTS = {"api": api, "commands": commands, "state_dicts": state_dicts}


def snapshot(part):
    return ROOT / "tests" / "stored" / f"{part}.txt"


if __name__ == "__main__":
    for _part, _lines in PARTS.items():
        _old = snapshot(_part).read_text().splitlines() if snapshot(_part).exists() else []
        snapshot(_part).write_text("".join(f"{line}\n" for line in dict.fromkeys([*_old, *_lines()])))
