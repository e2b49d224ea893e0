"""Syntax trees as the text that their author wrote, where `ast.unparse` would write another."""

import ast
import textwrap
from typing import Any

_DOCSTRING_WIDTH = 78


def unparse(node: ast.AST) -> str:
    return ast.unparse(ast.fix_missing_locations(_AsWritten().visit(node)))


def docstring(text: str) -> str:
    """A literal that holds `text`, whatever quotes and backslashes that has."""
    return ast.unparse(ast.Module([ast.Expr(ast.Constant(text))], []))


def wrapped(text: str) -> str:
    paragraphs = [
        textwrap.fill(" ".join(each.split()), _DOCSTRING_WIDTH) for each in text.split("\n\n") if each.strip()
    ]
    return text if "\n" not in "\n".join(paragraphs) else "\n\n".join(paragraphs) + "\n"


class _AsWritten(ast.NodeTransformer):
    def visit_Assign(self, node: Any) -> ast.AST:
        node.value = _bare(self.visit(node.value)) if node.value else None
        return node

    visit_Return = visit_Assign

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if (
            isinstance(node.slice, ast.Tuple)
            and len(node.slice.elts) == 1
            and isinstance(node.slice.elts[0], ast.Starred)
        ):
            node.slice = node.slice.elts[0]
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        if isinstance(node.value, ast.Constant) and isinstance(node.value.value, str):
            node.value.value = wrapped(node.value.value)
        return self.generic_visit(node)


def _bare(value: ast.expr) -> ast.expr:
    """A tuple without its brackets."""
    is_long_tuple = isinstance(value, ast.Tuple) and len(value.elts) > 1
    return ast.Name(ast.unparse(value)[1:-1]) if is_long_tuple else value
