"""The expressions of a model's file: those of a forward, and the constructors and literals of `__init__`."""

import ast
import inspect
from collections import OrderedDict
from dataclasses import fields, is_dataclass
from enum import Enum
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor, nn

from ovtorch.program.expressions import Expressions
from ovtorch.program.nodes import Call, call, map_leaves
from ovtorch.source.carrying.library import Library
from ovtorch.source.parts import INDEX, REQUIRED, Definition, Nested, Numbers, Size, is_index, repeated

_IMPORTS = {
    "math": "import math",
    "torch": "import torch",
    "nn": "from torch import nn",
    "F": "from torch.nn import functional as F",
}
_TAKE_DIM = (torch.cat, torch.stack, Tensor.softmax, Tensor.log_softmax, Tensor.cumsum, Tensor.mean, Tensor.sum)


class FileExpressions(Expressions):
    def __init__(self, library: Library, classes: dict[Definition, str]) -> None:
        super().__init__(indexed=True)
        self.library, self.classes = library, classes
        self.values[INDEX] = ast.Name(INDEX.hint)

    def text(self, arg: Any) -> str:
        return ast.unparse(self.expression(arg))

    def expression(self, arg: Any) -> ast.expr:
        match arg:
            case Size():
                return super().expression(int(arg))
            case Numbers():
                return super().expression(list(arg))
            case Enum():
                self.library.attributes.add(arg.name)
                return ast.Attribute(self.function(type(arg)), arg.name)
            case dict():
                return ast.Dict([*map(self.expression, arg)], [*map(self.expression, arg.values())])
        if is_dataclass(arg) and type(arg).__module__.startswith(("ovtorch.ops.", "ovtorch.ir.")):
            return self.call(_record(arg))
        return super().expression(arg)

    def call(self, each: Call) -> ast.expr:
        target = each.target
        if target is dict:
            return self.expression(dict(each.kwargs))
        if target is nn.ModuleList or target is nn.Sequential:
            return ast.Call(self.function(target), self._items(each), [])
        if target is str.format and isinstance(each.args[1], int):
            return ast.Constant(each.args[0].format(each.args[1]))
        if isinstance(target, Definition | type):
            args, kwargs = _as_written(each)
            keywords = [ast.keyword(name, self.expression(value)) for name, value in kwargs.items()]
            return ast.Call(self.function(target), [*map(self.expression, args)], keywords)
        if target in _TAKE_DIM and len(each.args) == 2:
            axes = tuple(each.args[1]) if isinstance(each.args[1], list) else each.args[1]
            each = call(target, each.args[0], dim=axes, **each.kwargs)
        return super().call(each)

    def _items(self, container: Call) -> list[ast.expr]:
        """The arguments of a Sequential or a ModuleList."""
        if container.target is nn.Sequential:
            return [item for each in container.args for item in self._spread(each)]
        match container.args[0]:
            case [only] if only.target is repeated and _count(only) != 1:
                return [self._generator(only)]
        return [ast.List([item for each in container.args[0] for item in self._spread(each)])]

    def _spread(self, each: Call) -> list[ast.expr]:
        if each.target is not repeated:
            return [self.expression(each)]
        if _count(each) not in (1, 2):
            return [ast.Starred(self._generator(each))]
        return [self.expression(_at(each.args[0], index)) for index in range(*each.args[1:])]

    def _generator(self, repetition: Call) -> ast.expr:
        build, start, stop = repetition.args
        counter = ast.Name(INDEX.hint if INDEX in build.reads else "_")
        indices = self.expression(call(range, start, stop) if start else call(range, stop))
        return ast.GeneratorExp(self.expression(build), [ast.comprehension(counter, indices, [], 0)])

    def function(self, target: Any) -> ast.expr:
        if isinstance(target, Definition):
            return ast.Name(self.classes[target])
        if isinstance(target, Nested):
            return ast.Attribute(self.function(target.owner), target.name)
        if vars(nn).get(name := target.__name__) is target:
            return ast.Attribute(self.namespace("nn"), name)
        if target is torch.linalg.vector_norm:
            return ast.Attribute(ast.Attribute(self.namespace("torch"), "linalg"), "vector_norm")
        return super().function(target)

    def is_index(self, number: str, depth: int) -> bool:
        return is_index(number)

    def namespace(self, name: str) -> ast.expr:
        self.library.imports.add(_IMPORTS[name])
        return ast.Name(name)

    def helper(self, target: Any) -> ast.expr:
        return ast.Name(self.library.name_of(target.__module__, target.__name__))


def _count(repetition: Call) -> int | None:
    """None if it is an argument."""
    _, start, stop = repetition.args
    return stop - start if isinstance(start, int) and isinstance(stop, int) else None


def _at(build: Call, index: int) -> Call:
    return map_leaves(build, lambda leaf: index if leaf is INDEX else leaf)


def _record(value: Any) -> Call:
    """The call that makes a dataclass. For the attributes of an op, which are a class inside it, that of their base."""
    cls = next(each for each in type(value).__mro__ if "." not in each.__qualname__)
    return Call(cls, (), {field.name: getattr(value, field.name) for field in fields(cls)})


def _as_written(each: Call) -> tuple[list[Any], dict[str, Any]]:
    """A constructor's required arguments by position, and by name those others that aren't at their defaults."""
    if isinstance(each.target, Definition):
        defaults = {var.hint: default for var, default in each.target.defaults.items()}
    elif each.args or each.target in (OrderedDict, range, torch.finfo):
        return list(each.args), dict(each.kwargs)
    else:
        defaults = {name: x.default for name, x in inspect.signature(each.target).parameters.items()}
    is_op = each.target.op if isinstance(each.target, Definition) else is_dataclass(each.target)
    leading = takewhile(lambda name: defaults.get(name) is REQUIRED and name != "depth", () if is_op else each.kwargs)
    kwargs = dict(each.kwargs)
    args = [kwargs.pop(name) for name in leading]
    return args, {name: value for name, value in kwargs.items() if name not in defaults or value != defaults[name]}
