"""Our own functions and classes, carried into a model's file with all that they use.

They are read from the modules that define them, so the file has the one implementation that ovtorch itself runs.
"""

import ast
import copy
import inspect
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

from ovtorch.ops.base import Op
from ovtorch.source.names import Names

_STAND_INS = {("ovtorch.ir.errors", "IRError"): "ValueError"}
_LEFT_OUT = ("__post_init__", "__repr__")  # the values have been checked and completed at load


@dataclass(frozen=True)
class ClassMember:
    name: str
    module: str
    node: ast.stmt


class Library:
    """A member of a class is carried only if some code names it as an attribute.

    Attributes:
        imports: the statements that the carried code needs.
        names: those at the top level of the file.
    """

    def __init__(self, taken: Iterable[str], stand_ins: dict[tuple[str, str], str]) -> None:
        self.imports: set[str] = set()
        self.names = Names(taken)
        self.definitions: list[ast.stmt] = []
        self._stand_ins = _STAND_INS | stand_ins
        self._carried: set[ast.stmt] = set()
        self._attributes = {"forward", "__init__", "reset_state"}
        self._classes: list[tuple[list[ast.stmt], list[ClassMember], bool]] = []
        self._adapted: dict[tuple[int, str], ast.stmt] = {}

    def name_of(self, module: str, name: str) -> str:
        """What the file calls a global name of one of our modules."""
        if (module, name) in self._stand_ins:
            return self._stand_ins[module, name]
        match node := _top_level(module).get(name):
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
            carried: Any = self._class(module, node) if isinstance(node, ast.ClassDef) else self.adapted(module, node)
            for each in ast.walk(carried) if isinstance(carried, ast.Assign) else ():
                if isinstance(each, ast.Name) and each.id == name:
                    each.id = new
            carried.name = new
            self.definitions.append(carried)
        return new

    def imported(self, module: str, name: str) -> str:
        """What the file calls a class or function that isn't ours."""
        new = self.names.of(module, name)
        self.imports.add(f"from {module} import {name}" if new == name else f"from {module} import {name} as {new}")
        return new

    def function(self, function: Any, name: str) -> ast.stmt:
        """One of our functions under another name, for the caller to place."""
        node: Any = self.adapted(function.__module__, _top_level(function.__module__)[function.__name__])
        node.name = name
        return node

    def methods_of(self, op: type[Op]) -> list[ast.stmt]:
        """The members of an op and of its attributes, as those of one class. `finish` fills the list."""
        owners = [*op.__mro__[: op.__mro__.index(Op)], *op.Attributes.__mro__[:-1]]
        members = {x.name: x for owner in reversed(owners) for x in class_members(owner) if not _is_field(owner, x)}
        members["op_type"] = ClassMember("op_type", op.__module__, _assignment("op_type", ast.Constant(op.op_type)))
        if isinstance(row := vars(op).get("function"), staticmethod):
            members["function"] = _table_function(op, row.__func__)
        body: list[ast.stmt] = []
        self._classes.append((body, [member for name, member in members.items() if name != "__init__"], True))
        return body

    def use_attribute(self, name: str) -> None:
        self._attributes.add(name)

    def adapted(self, module: str, node: ast.stmt, *, is_op: bool = False, is_field: bool = False) -> ast.stmt:
        node = copy.deepcopy(node)
        if is_op:
            node = _WithoutAttrs().visit(node)
        node = _Adapter(self, module, node, keeps_types=is_field).visit(node)
        self._attributes.update(each.attr for each in ast.walk(node) if isinstance(each, ast.Attribute))
        return ast.fix_missing_locations(node)

    def finish(self) -> None:
        """Give each class the members that are used. Those may use further ones."""
        while due := [
            (body, member, is_op)
            for body, members, is_op in self._classes
            for member in members
            if member.name in self._attributes - {*_LEFT_OUT} and (id(body), member.name) not in self._adapted
        ]:
            for body, member, is_op in due:
                self._adapted[id(body), member.name] = self.adapted(member.module, member.node, is_op=is_op)
        for body, members, _ in self._classes:
            nodes = [node for member in members if (node := self._adapted.get((id(body), member.name)))]
            body += sorted(nodes, key=lambda node: isinstance(node, ast.FunctionDef))
        for node in self.definitions:
            if isinstance(node, ast.ClassDef) and not node.body:
                node.body.append(ast.Pass())

    def _class(self, module: str, node: ast.ClassDef) -> ast.stmt:
        cls = getattr(sys.modules[module], node.name)
        members = class_members(cls)
        shell = copy.copy(node)
        shell.body = node.body[:1] if ast.get_docstring(node) else []
        carried: Any = self.adapted(module, shell)
        for member in members:
            if _is_field(cls, member):
                carried.body.append(self.adapted(module, member.node, is_field=True))
        self._classes.append((carried.body, [member for member in members if not _is_field(cls, member)], False))
        return carried


@cache
def _top_level(module: str) -> dict[str, ast.stmt]:
    """The statement that binds each global name. An import is split into one for each name."""
    found: dict[str, ast.stmt] = {}
    for node in ast.parse(inspect.getsource(import_module(module))).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                found[alias.asname or alias.name] = single = copy.copy(node)
                single.names = [alias]
        else:
            found |= dict.fromkeys(_bound(node), node)
    return found


def _bound(node: ast.stmt) -> list[str]:
    match node:
        case ast.FunctionDef(name) | ast.ClassDef(name) | ast.AnnAssign(ast.Name(name)):
            return [name]
        case ast.Assign(targets):
            return [each.id for target in targets for each in ast.walk(target) if isinstance(each, ast.Name)]
    return []


@cache
def class_members(cls: type) -> list[ClassMember]:
    """What the body of a class defines. A class that was made from a table has no body."""
    outer, *inner = cls.__qualname__.split(".")
    node: Any = _top_level(cls.__module__).get(outer)
    for name in inner:
        node = next(each for each in node.body if _bound(each) == [name])
    statements = node.body if isinstance(node, ast.ClassDef) else []
    members = [ClassMember(name, cls.__module__, each) for each in statements for name in _bound(each)[:1]]
    return [member for member in members if _is_field(cls, member) or getattr(member.node, "value", ...) is not None]


def _is_field(cls: type, member: ClassMember) -> bool:
    return member.name in getattr(cls, "__dataclass_fields__", getattr(cls, "_fields", ()))


def _assignment(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def _table_function(op: type[Op], function: Any) -> ClassMember:
    """The function of an op's table row, as the module of that table can name it."""
    module, name = sys.modules[op.__module__], function.__name__
    home = next((home for home in ("torch", "F") if getattr(vars(module).get(home), name, None) is function), None)
    value = ast.Attribute(ast.Name(home), name) if home else ast.Name(name)
    return ClassMember(
        "function", op.__module__, _assignment("function", ast.Call(ast.Name("staticmethod"), [value], []))
    )


class _Adapter(ast.NodeTransformer):
    """Carries the global names that a statement uses, and drops what serves only ovtorch: types, and meta tensors."""

    def __init__(self, library: Library, module: str, statement: ast.stmt, *, keeps_types: bool = False) -> None:
        self.library, self.module, self.keeps_types = library, module, keeps_types
        inner = [node for node in ast.walk(statement) if node is not statement]
        targets = [] if isinstance(statement, ast.FunctionDef) else _bound(statement)
        self.own = {name for node in inner if (name := _local(node))} - {*targets}

    def visit_Name(self, node: ast.Name) -> ast.Name:
        if node.id not in self.own and not isinstance(getattr(node, "ctx", None), ast.Store):
            node.id = self.library.name_of(self.module, node.id)
        return node

    def visit_arg(self, node: ast.arg) -> ast.arg:
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        if self.keeps_types:
            return self.generic_visit(node)
        return ast.Assign([node.target], self.visit(node.value)) if node.value else None

    def visit_If(self, node: ast.If) -> Any:
        is_for_meta = isinstance(node.test, ast.Attribute) and node.test.attr == "is_meta" and not node.orelse
        return None if is_for_meta else self.generic_visit(node)


def _local(node: ast.AST) -> str | None:
    match node:
        case ast.arg(name) | ast.FunctionDef(name) | ast.Name(name, ast.Store()) | ast.MatchAs(name=name):
            return name
        case ast.alias():
            return node.asname or node.name
    return None


class _WithoutAttrs(ast.NodeTransformer):
    """In the file an op holds its attributes itself, so `self.attrs` and its alias `attrs` are `self`."""

    def visit_Assign(self, node: ast.Assign) -> ast.AST | None:
        match node.targets[0], node.value:
            case ast.Name("attrs"), _:
                return None
            case ast.Tuple(targets), ast.Tuple(values) if len(targets) == len(values):
                pairs = [pair for pair in zip(targets, values, strict=True) if _local(pair[0]) != "attrs"]
                target, value = (
                    side[0] if len(side) == 1 else ast.Tuple(list(side)) for side in zip(*pairs, strict=True)
                )
                node.targets, node.value = [target], value
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return node.value if node.attr == "attrs" else self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.Name:
        return ast.Name("self", ast.Load()) if node.id == "attrs" else node
