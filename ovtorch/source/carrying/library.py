"""Our own functions and classes, carried into a model's file with all that they use.

They are read from the modules that define them, so the file has the one implementation that ovtorch itself runs.
"""

import ast
import copy
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ovtorch.ops.base import Op
from ovtorch.source.carrying.adapting import Standalone, WithoutAttrs
from ovtorch.source.carrying.definitions import ClassMember, class_members, globals_of, op_members
from ovtorch.source.names import Names

_STAND_INS = {("ovtorch.ir.errors", "IRError"): "ValueError"}
_LEFT_OUT = {"__post_init__", "__repr__"}  # the values have been checked and completed at load


@dataclass(eq=False)
class _Body:
    """The body of a class, to which a member is added once some code names it as an attribute."""

    statements: list[ast.stmt]
    members: list[ClassMember]
    is_op: bool = False
    carried: dict[str, ast.stmt] = field(default_factory=dict)


class Library:
    """What a file needs beside the model's own classes.

    Attributes:
        imports: the statements that it needs.
        names: those at its top level.
        definitions: each after those that it needs at once. Classes are complete after `finish`.
        attributes: the names of the members that are used.
    """

    def __init__(self, taken: Iterable[str], stand_ins: dict[tuple[str, str], str]) -> None:
        """`stand_ins` gives the names to use in the place of some globals, by their module and name."""
        self.imports: set[str] = set()
        self.names = Names(taken)
        self.definitions: list[ast.stmt] = []
        self.attributes = {"forward", "__init__", "reset_state"}
        self._stand_ins = _STAND_INS | stand_ins
        self._carried: set[ast.stmt] = set()
        self._bodies: list[_Body] = []

    def name_of(self, module: str, name: str) -> str:
        """What the file calls a global name of any module. It is carried or imported now."""
        if (module, name) in self._stand_ins:
            return self._stand_ins[module, name]
        if not module.startswith("ovtorch."):
            new = self.names.of(module, name)
            self.imports.add(f"from {module} import {name}" + ("" if new == name else f" as {new}"))
            return new
        match node := globals_of(module).get(name):
            case None:  # a builtin
                return name
            case ast.ImportFrom(str(origin), [alias]) if origin.startswith("ovtorch."):
                return self.name_of(origin, alias.name)
            case ast.Import() | ast.ImportFrom():
                self.imports.add(ast.unparse(node))
                self.names.taken.add(name)
                return name
        new = self.names.of(module, name)
        if node not in self._carried:
            self._carried.add(node)
            self.definitions.append(self.definition(module, name, new))
        return new

    def definition(self, module: str, name: str, new_name: str) -> ast.stmt:
        """One of our definitions, for the caller to place."""
        node = globals_of(module)[name]
        carried: Any = self._class(module, node) if isinstance(node, ast.ClassDef) else self._adapted(module, node)
        if isinstance(carried, ast.Assign):
            carried.targets = [ast.Name(new_name)] if isinstance(carried.targets[0], ast.Name) else carried.targets
        else:
            carried.name = new_name
        return carried

    def methods_of(self, op: type[Op]) -> list[ast.stmt]:
        """The list into which `finish` puts what an op's class has beside its `__init__`."""
        self._bodies.append(_Body([], op_members(op), is_op=True))
        return self._bodies[-1].statements

    def finish(self) -> None:
        while due := [(body, member) for body in self._bodies for member in body.members if self._is_due(body, member)]:
            for body, member in due:
                body.carried[member.name] = self._adapted(member.module, member.node, is_op=body.is_op)
        for body in self._bodies:
            nodes = [body.carried[member.name] for member in body.members if member.name in body.carried]
            body.statements += sorted(nodes, key=lambda node: isinstance(node, ast.FunctionDef))
            body.statements += [] if body.statements else [ast.Pass()]

    def _is_due(self, body: _Body, member: ClassMember) -> bool:
        return member.name in self.attributes and member.name not in _LEFT_OUT and member.name not in body.carried

    def _class(self, module: str, node: ast.ClassDef) -> ast.stmt:
        members, heading = class_members(getattr(sys.modules[module], node.name)), copy.copy(node)
        heading.body = node.body[:1] if ast.get_docstring(node) else []
        carried: Any = self._adapted(module, heading)
        carried.body += [self._adapted(module, each.node, keeps_types=True) for each in members if each.is_field]
        self._bodies.append(_Body(carried.body, [each for each in members if not each.is_field]))
        return carried

    def _adapted(self, module: str, node: ast.stmt, *, is_op: bool = False, keeps_types: bool = False) -> ast.stmt:
        node = WithoutAttrs().visit(copy.deepcopy(node)) if is_op else copy.deepcopy(node)
        node = Standalone(node, partial(self.name_of, module), keeps_types=keeps_types).visit(node)
        self.attributes.update(each.attr for each in ast.walk(node) if isinstance(each, ast.Attribute))
        return ast.fix_missing_locations(node)
