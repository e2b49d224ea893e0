"""What changes in a definition on its way into a file."""

import ast
from collections.abc import Callable
from typing import Any

from ovtorch.source.carrying.definitions import bound_by


class Standalone(ast.NodeTransformer):
    """Renames the global names of a statement, and drops what serves only ovtorch: types, and meta tensors."""

    def __init__(self, statement: ast.stmt, rename: Callable[[str], str], *, keeps_types: bool) -> None:
        self.rename, self.keeps_types = rename, keeps_types
        bound = {name for node in ast.walk(statement) if node is not statement and (name := _bound_name(node))}
        self.locals = bound if isinstance(statement, ast.FunctionDef) else bound - {*bound_by(statement)}

    def visit_Name(self, node: ast.Name) -> ast.Name:
        if node.id not in self.locals and not _bound_name(node):
            node.id = self.rename(node.id)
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


class WithoutAttrs(ast.NodeTransformer):
    """In the file an op holds its attributes itself, so `self.attrs` and its alias `attrs` are `self`."""

    def visit_Assign(self, node: ast.Assign) -> ast.AST | None:
        match node.targets[0], node.value:
            case ast.Name("attrs"), _:
                return None
            case ast.Tuple(targets), ast.Tuple(values) if len(targets) == len(values):
                kept = [index for index, target in enumerate(targets) if _bound_name(target) != "attrs"]
                node.targets, node.value = [_picked(targets, kept)], _picked(values, kept)
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return node.value if node.attr == "attrs" else self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.Name:
        return ast.Name("self", ast.Load()) if node.id == "attrs" else node


def _picked(items: list[ast.expr], indices: list[int]) -> ast.expr:
    return ast.Tuple([items[index] for index in indices]) if indices[1:] else items[indices[0]]


def _bound_name(node: ast.AST) -> str | None:
    match node:
        case ast.arg(name) | ast.FunctionDef(name) | ast.Name(name, ast.Store()) | ast.MatchAs(name=name):
            return name
        case ast.alias():
            return node.asname or node.name
    return None
