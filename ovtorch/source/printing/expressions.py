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
from ovtorch.source.library import Library
from ovtorch.source.parts import INDEX, REQUIRED, Definition, Nested, Size, repeated
from ovtorch.source.tensors import Numbers

_IMPORTS = {"math": "import math", "torch": "import torch", "nn": "from torch import nn"}
_IMPORTS |= {"F": "from torch.nn import functional as F"}
_AXIS_AT = {
    torch.cat: 1,
    torch.stack: 1,
    Tensor.softmax: 1,
    Tensor.log_softmax: 1,
    Tensor.cumsum: 1,
    Tensor.mean: 1,
    Tensor.sum: 1,
}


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
                self.library.use_attribute(arg.name)
                return ast.Attribute(self.function(type(arg)), arg.name)
            case dict():
                return ast.Dict([*map(self.expression, arg)], [*map(self.expression, arg.values())])
        if is_dataclass(arg) and type(arg).__module__.startswith(("ovtorch.ops.", "ovtorch.ir.")):
            return self.call(
                Call(_named_base(type(arg)), (), {x.name: getattr(arg, x.name) for x in fields(_named_base(type(arg)))})
            )
        return super().expression(arg)

    def call(self, each: Call) -> ast.expr:
        target = each.target
        if target is dict:
            return self.expression(dict(each.kwargs))
        if target is nn.ModuleList or target is nn.Sequential:
            return ast.Call(self.function(target), self.items(each), [])
        if target is str.format and isinstance(each.args[1], int):
            return ast.Constant(each.args[0].format(each.args[1]))
        if isinstance(target, Definition | type):
            args, kwargs = _as_written(each)
            keywords = [ast.keyword(name, self.expression(value)) for name, value in kwargs.items()]
            return ast.Call(self.function(target), [*map(self.expression, args)], keywords)
        if target in _AXIS_AT and len(each.args) == 2:
            axes = tuple(each.args[1]) if isinstance(each.args[1], list) else each.args[1]
            each = call(target, each.args[0], dim=axes, **each.kwargs)
        return super().call(each)

    def items(self, container: Call) -> list[ast.expr]:
        """The arguments of a Sequential or a ModuleList."""
        is_list, items = container.target is nn.ModuleList, list[ast.expr]()
        for item in container.args[0] if is_list else container.args:
            if item.target is not repeated:
                items.append(self.expression(item))
                continue
            build, start, stop = item.args
            is_whole = is_list and len(container.args[0]) == 1
            if isinstance(stop, int) and stop - start < (2 if is_whole else 3):
                items += [self.expression(_at(build, index)) for index in range(start, stop)]
                continue
            counter = ast.Name(INDEX.hint if INDEX in build.reads else "_")
            loop = ast.comprehension(
                counter, self.expression(call(range, *([start] if start != 0 else []), stop)), [], 0
            )
            if is_whole:
                return [ast.GeneratorExp(self.expression(build), [loop])]
            items.append(ast.Starred(ast.GeneratorExp(self.expression(build), [loop])))
        return [ast.List(items)] if is_list else items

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

    def namespace(self, name: str) -> ast.expr:
        self.library.imports.add(_IMPORTS[name])
        return ast.Name(name)

    def helper(self, target: Any) -> ast.expr:
        module, name = target.__module__, target.__name__
        return ast.Name(
            self.library.name_of(module, name) if module.startswith("ovtorch.") else self.library.imported(module, name)
        )


def _at(build: Call, index: int) -> Call:
    return map_leaves(build, lambda leaf: index if leaf is INDEX else leaf)


def _named_base(cls: type) -> Any:
    """The attributes of an op are a class inside it. What other code is handed of them is their base class."""
    return next(each for each in cls.__mro__ if "." not in each.__qualname__)


def _as_written(each: Call) -> tuple[list[Any], dict[str, Any]]:
    """A constructor's required arguments by position, and by name those others that aren't at their defaults."""
    if isinstance(each.target, Definition):
        defaults = {var.hint: default for var, default in each.target.defaults.items()}
    elif each.args or each.target in (OrderedDict, range, torch.finfo):
        return list(each.args), dict(each.kwargs)
    else:
        defaults = {name: x.default for name, x in inspect.signature(each.target).parameters.items()}
    by_name = each.target.op if isinstance(each.target, Definition) else is_dataclass(each.target)
    required = list(
        takewhile(lambda name: defaults.get(name) is REQUIRED and name != "depth" and not by_name, each.kwargs)
    )
    given = {name: value for name, value in each.kwargs.items() if name not in required}
    is_usual = {name for name, value in given.items() if name in defaults and _equals(value, defaults[name])}
    return [each.kwargs[name] for name in required], {name: x for name, x in given.items() if name not in is_usual}


def _equals(value: Any, default: Any) -> bool:
    return not isinstance(value, Call) and default is not REQUIRED and bool(value == default)
