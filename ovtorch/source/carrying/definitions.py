"""The syntax trees of what our modules define."""

import ast
import copy
import inspect
import sys
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

from ovtorch.ops.base import Op


@dataclass(frozen=True)
class ClassMember:
    name: str
    module: str  # whose global names it uses
    node: ast.stmt
    is_field: bool = False  # of a dataclass or a NamedTuple


@cache
def globals_of(module: str) -> dict[str, ast.stmt]:
    """The statement that binds each global name. An import is split into one for each name."""
    found: dict[str, ast.stmt] = {}
    for node in ast.parse(inspect.getsource(import_module(module))).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                found[alias.asname or alias.name] = single = copy.copy(node)
                single.names = [alias]
        else:
            found |= dict.fromkeys(bound_by(node), node)
    return found


def bound_by(node: ast.stmt) -> list[str]:
    match node:
        case ast.FunctionDef(name) | ast.ClassDef(name) | ast.AnnAssign(ast.Name(name)):
            return [name]
        case ast.Assign(targets):
            return [each.id for target in targets for each in ast.walk(target) if isinstance(each, ast.Name)]
    return []


def class_members(cls: type) -> list[ClassMember]:
    """What the body of a class defines. A class that was made from a table has no body."""
    outer, *inner = cls.__qualname__.split(".")
    node: Any = globals_of(cls.__module__).get(outer)
    for name in inner:
        node = next(each for each in node.body if bound_by(each) == [name])
    fields = getattr(cls, "__dataclass_fields__", getattr(cls, "_fields", ()))
    return [
        ClassMember(name, cls.__module__, each, name in fields)
        for each in (node.body if isinstance(node, ast.ClassDef) else ())
        for name in bound_by(each)[:1]
        if name in fields or not (isinstance(each, ast.AnnAssign) and each.value is None)
    ]


def op_members(op: type[Op]) -> list[ClassMember]:
    """The members of an op, of its base classes and of its attributes, as those of one class."""
    owners = [*op.__mro__[: op.__mro__.index(Op)], *op.Attributes.__mro__[:-1]]
    members = {each.name: each for owner in reversed(owners) for each in class_members(owner) if not each.is_field}
    values: dict[str, ast.expr] = {"op_type": ast.Constant(op.op_type)}
    if isinstance(row := vars(op).get("function"), staticmethod):
        values["function"] = ast.Call(ast.Name("staticmethod"), [_reference(row.__func__, op.__module__)], [])
    for name, value in values.items():
        members[name] = ClassMember(name, op.__module__, ast.Assign([ast.Name(name, ast.Store())], value))
    return [member for name, member in members.items() if name != "__init__"]


def _reference(function: Any, module: str) -> ast.expr:
    """How a module names the function in a row of its table."""
    name, known = function.__name__, vars(sys.modules[module])
    home = next((home for home in ("torch", "F") if getattr(known.get(home), name, None) is function), None)
    return ast.Attribute(ast.Name(home), name) if home else ast.Name(name)
