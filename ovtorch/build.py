"""The way in for pickles of format 1, which name modules under `ovtorch.build`. Nothing else imports this file.

Most of those names lead to today's classes. A block that its user had wrapped was stored whole, with its forward as
source templates, and is translated.
"""

import ast
import builtins
import operator
import sys
from collections.abc import Sequence
from types import ModuleType, SimpleNamespace
from typing import Any

from torch import Tensor

from ovtorch.graph import interface
from ovtorch.graph.shape_exprs import f32, if_else
from ovtorch.ir import constant
from ovtorch.kernels import casts
from ovtorch.layers import quantized, quantizers, stock, weight_quantizers
from ovtorch.nn import block, outputs
from ovtorch.nn.module import blank_model
from ovtorch.nn.stack import Stack
from ovtorch.program.expressions import NAMESPACES, SYNTAX
from ovtorch.program.nodes import Call, Casts, Member, Program, Var, call, identity, starred

_OPERATORS = {syntax: function for function, syntax in SYNTAX.items()}
_GLOBALS = {**vars(builtins), **NAMESPACES, "f32": f32}
_CASTS = {
    "_cast": casts.cast,
    "_saturate": casts.saturate,
    "_saturate_ahead": casts.saturate_for_autocast,
    "_widen": casts.widen,
}
_SOURCE_TEXT = ("_source", "_line_layers", "_mixed_source", "_mixed_line_layers")


class _StoredBlock(block.Block):
    def __setstate__(self, state: dict[str, Any]) -> None:
        old, kept = state["_program"], {key: value for key, value in state.items() if key not in _SOURCE_TEXT}
        calls = tuple(map(_call, old.statements))
        program = Program(tuple(old.inputs), calls, tuple(old.results), old.returns_tuple, old.indexed)
        self.__class__ = Stack if old.indexed else block.Block  # type: ignore[assignment]
        self.__setstate__(kept | {"_program": program})


def _call(statement: Any) -> Call:
    """A statement was a template such as `_0.softmax(_1)` with a list of arguments."""
    found = _expression(ast.parse(statement.template, mode="eval").body, statement.args)
    found = found if isinstance(found, Call) else call(identity, found)
    old = statement.casts
    # Casts went by the places in that list, which are those in the call wherever an argument is a float tensor.
    given = statement.args[1:] if statement.callee else statement.args
    cast_of = {id(arg): _CASTS.get(name) for arg, name in zip(given, old.operands, strict=False)}
    by_position = tuple(cast_of.get(id(_first_leaf(arg))) for arg in found.args)
    new = Casts(by_position, _CASTS.get(old.result), old.unmixed, old.exact)
    return Call(
        found.target, found.args, found.kwargs, tuple(statement.outputs), statement.nodes, statement.unpacks, new
    )


def _first_leaf(arg: Any) -> Any:
    return _first_leaf(arg.args[0]) if isinstance(arg, Call) else arg


def _expression(tree: ast.expr | None, args: Sequence[Any]) -> Any:
    def each(*trees: ast.expr | None) -> list[Any]:
        return [_expression(item, args) for item in trees]

    match tree:
        case None:
            return None
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return args[int(name[1:])] if name.startswith("_") else _GLOBALS[name]
        case ast.Attribute(ast.Name(namespace), name) if namespace in NAMESPACES:
            return getattr(NAMESPACES[namespace], name)
        case ast.Attribute(owner, name):
            return call(getattr, *each(owner), name)
        case ast.Call(function, operands, keywords):
            (target,), options = each(function), {str(word.arg): ast.literal_eval(word.value) for word in keywords}
            if isinstance(target, Call):  # a method
                return call(getattr(Tensor, target.args[1]), target.args[0], *each(*operands), **options)
            return call(target, *each(*operands), **options)
        case ast.BinOp(left, symbol, right) | ast.Compare(left, [symbol], [right]):
            return call(_OPERATORS[type(symbol)], *each(left, right))
        case ast.UnaryOp(sign, operand):
            return call(_OPERATORS[type(sign)], *each(operand))
        case ast.IfExp(test, then, otherwise):
            return call(if_else, *each(test, then, otherwise))
        case ast.Subscript(owner, index):
            return call(operator.getitem, *each(owner, index))
        case ast.Starred(values):
            return call(starred, *each(values))
        case ast.Slice(start, stop, step):
            return slice(*each(start, stop, step))
        case ast.Tuple(items):
            return tuple(each(*items))
    raise ValueError(f"format 1 wrote no template like {ast.unparse(tree)}")


def _offer(name: str, /, **members: Any) -> None:
    module = sys.modules[f"{__name__}.{name}"] = ModuleType(f"{__name__}.{name}")
    vars(module).update({key: value for key, value in members.items() if not key.startswith("__")})


_offer("pickling", rebuild=lambda version, recipe: blank_model(recipe))
_offer("outputs", rebuild_outputs=outputs.make_outputs)
_offer("interface", TensorSpec=interface.TensorSpec)
_offer("stock", **vars(stock))
_offer("quantized")
_offer("quantized.layers", **vars(quantized))
_offer("quantized.quantizers", **vars(quantizers))
_offer("quantized.weights", **vars(weight_quantizers))
_offer("block", Block=_StoredBlock, Stack=_StoredBlock, Group=block.Group)
_offer("codegen", Program=SimpleNamespace, Statement=SimpleNamespace, Member=Member)
_offer("steps", Var=Var, Casts=SimpleNamespace)
_offer("sizes", Size=Var)
vars(constant)["LentConstant"] = constant.ModuleOwnedConstant
