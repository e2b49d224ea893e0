"""An op that torch lacks as a class of the file, which takes the layer's attributes as arguments."""

import ast
from dataclasses import MISSING, fields
from functools import cache
from typing import Any

import torch
from torch import nn

from ovtorch.lower.context import shortest
from ovtorch.ops.base import FactoryOp, Op
from ovtorch.program.nodes import Call, Var, call
from ovtorch.source.carrying.definitions import op_members
from ovtorch.source.parts import REQUIRED, Definition, Unit

_SETTINGS = ("version", "output_count", "output_types", "wiring", "is_plain")  # what an op is given besides attributes


def op_call(op: Op, bodies: dict[str, Unit]) -> Call:
    definition = _definition(type(op))  # type: ignore[arg-type]
    values = vars(op) | vars(op.attrs) | bodies
    return Call(definition, (), {var.hint: _as_argument(values[var.hint]) for var in definition.defaults})


def _as_argument(value: Any) -> Any:
    return Call(dict, (), value) if isinstance(value, dict) else shortest(value) if isinstance(value, float) else value


@cache
def _definition(cls: type[Op]) -> Definition:
    attributes = {each.name: REQUIRED if each.default is MISSING else each.default for each in fields(cls.Attributes)}
    used = {node.attr for each in op_members(cls) for node in ast.walk(each.node) if isinstance(node, ast.Attribute)}
    settings = dict.fromkeys([*(name for name in _SETTINGS if name in used), *getattr(cls, "tags", ())], REQUIRED)
    ordered = sorted((attributes | settings).items(), key=lambda entry: entry[1] is not REQUIRED)
    defaults = {Var(name): default for name, default in ordered}
    members: dict[str, Any] = {var.hint: var for var in defaults}
    if issubclass(cls, FactoryOp):
        members["anchor"] = call(nn.Buffer, call(torch.empty, 0), persistent=False)
    return Definition(Unit(cls.op_type, members, doc=vars(cls).get("__doc__") or ""), defaults, cls)
