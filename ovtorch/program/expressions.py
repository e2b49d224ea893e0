"""Calls and their arguments as Python expressions.

They are built as syntax trees from our own functions, validated identifiers and literals, so no text from a file can
become code.
"""

import ast
import builtins
import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from ovtorch.graph.shape_exprs import if_else
from ovtorch.program.nodes import Call, Member, Var, deferred, identity, starred

NAMESPACES = {"math": math, "torch": torch, "F": torch.nn.functional}
SYNTAX: dict[Callable[..., Any], Any] = {
    operator.add: ast.Add, operator.sub: ast.Sub, operator.mul: ast.Mult, operator.truediv: ast.Div,
    operator.floordiv: ast.FloorDiv, operator.mod: ast.Mod, operator.pow: ast.Pow, operator.matmul: ast.MatMult,
    operator.and_: ast.BitAnd, operator.or_: ast.BitOr, operator.lshift: ast.LShift, operator.rshift: ast.RShift,
    operator.neg: ast.USub, operator.not_: ast.Not, operator.invert: ast.Invert,
    operator.eq: ast.Eq, operator.ne: ast.NotEq, operator.lt: ast.Lt, operator.le: ast.LtE,
    operator.gt: ast.Gt, operator.ge: ast.GtE,
}  # fmt: skip
SPECIAL_FORMS: dict[Callable[..., Any], Callable[..., ast.expr]] = {
    identity: identity,
    starred: ast.Starred,
    deferred: lambda value: ast.Lambda(ast.arguments([], [], None, [], [], None, []), value),
    if_else: ast.IfExp,
    operator.getitem: ast.Subscript,
    getattr: lambda owner, name: ast.Attribute(owner, name.value),
}


class Expressions:
    """Prints the expressions of one method. If `indexed`, the module offers its numbered children as `self[0]`.

    Attributes:
        values: what stands for each variable. That is a name, which may be filled in later, or a whole expression.
        helpers: the functions of ours that are called by name.
    """

    def __init__(self, *, indexed: bool) -> None:
        self.indexed = indexed
        self.values: dict[Var, Any] = {}
        self.helpers: dict[str, Callable[..., Any]] = {}

    def expression(self, arg: Any) -> ast.expr:
        match arg:
            case Var():
                return self.values.setdefault(arg, ast.Name(""))
            case Call():
                return self.call(arg)
            case Member():
                return self._member(arg)
            case list() | tuple():
                return (ast.List if isinstance(arg, list) else ast.Tuple)([*map(self.expression, arg)])
            case slice():
                bounds = (arg.start, arg.stop, arg.step)
                return ast.Slice(*(None if bound is None else self.expression(bound) for bound in bounds))
            case torch.dtype():
                return ast.Attribute(self.namespace("torch"), str(arg).removeprefix("torch."))
            case float() if not math.isfinite(arg):
                return ast.Call(ast.Name("float"), [ast.Constant(repr(arg))], [])
            case int() | float() if math.copysign(1, arg) < 0:
                return ast.UnaryOp(ast.USub(), ast.Constant(-arg))
        return ast.Constant(arg)

    def call(self, each: Call) -> ast.expr:
        target, args = each.target, [*map(self.expression, each.args)]
        keywords = [ast.keyword(name, self.expression(value)) for name, value in each.kwargs.items()]
        if isinstance(target, Member):
            return ast.Call(self._member(target), args, keywords)
        if syntax := SYNTAX.get(target):
            if issubclass(syntax, ast.cmpop):
                return ast.Compare(args[0], [syntax()], args[1:])
            return ast.BinOp(args[0], syntax(), args[1]) if args[1:] else ast.UnaryOp(syntax(), args[0])
        if target in SPECIAL_FORMS:
            return SPECIAL_FORMS[target](*args)
        if is_method(target):
            return ast.Call(ast.Attribute(args[0], target.__name__), args[1:], keywords)
        return ast.Call(self.function(target), args, keywords)

    def function(self, target: Any) -> ast.expr:
        name = target.__name__
        if home := next((home for home, module in NAMESPACES.items() if vars(module).get(name) is target), None):
            return ast.Attribute(self.namespace(home), name)
        return ast.Name(name) if vars(builtins).get(name) is target else self.helper(target)

    def namespace(self, name: str) -> ast.expr:
        return ast.Name(name)

    def helper(self, target: Any) -> ast.expr:
        self.helpers[target.__name__] = target
        return ast.Name(target.__name__)

    def is_index(self, number: str, depth: int) -> bool:
        """Whether a numbered module, this deep in a path, is reached by a subscript."""
        return bool(depth) or self.indexed

    def _member(self, member: Member) -> ast.expr:
        owner: ast.expr = ast.Name("self")
        for depth, part in enumerate(member.path):
            if not part.isdigit():
                owner = ast.Attribute(owner, part)
            elif self.is_index(part, depth):
                owner = ast.Subscript(owner, ast.Constant(int(part)))
            else:
                owner = ast.Call(ast.Name("getattr"), [owner, ast.Constant(part)], [])
        return owner


def is_method(target: Any) -> bool:
    """Whether a target is a method of its first argument."""
    return getattr(target, "__qualname__", "").partition(".")[0] in ("Tensor", "TensorBase", "str")
