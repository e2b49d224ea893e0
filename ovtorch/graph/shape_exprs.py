"""Shape arithmetic as expressions on Python numbers.

A shape that stays in a tensor reaches a compiler as unknown data, and makes a GPU wait for the host.
"""

import math
import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from ovtorch.graph.evaluate import EvaluationError
from ovtorch.graph.query import data_ports
from ovtorch.ir.graph import Node, Value
from ovtorch.ops.base import Kind, Op


@dataclass(frozen=True, eq=False)
class Dim:
    """The size of an axis of a tensor."""

    value: Value
    axis: int
    origin: tuple[Value, int] | None  # the axis of a model input that it equals


@dataclass(frozen=True, eq=False)
class Expr:
    """A function of numbers, at least one of which depends on a size."""

    function: Callable[..., Any]
    operands: tuple["Scalar", ...]


Symbol = Dim | Expr
Scalar = Symbol | int | float | bool


@dataclass(frozen=True)
class ShapeValue:
    """A small tensor, such as a shape, split into its elements."""

    elements: list[Scalar]
    shape: tuple[int, ...]
    dtype: torch.dtype

    @classmethod
    def of(cls, tensor: Tensor) -> "ShapeValue":
        return cls(tensor.reshape(-1).tolist(), tuple(tensor.shape), tensor.dtype)

    def tensor(self) -> Tensor | None:
        """The tensor, if no element depends on the inputs."""
        if any(isinstance(element, Symbol) for element in self.elements):
            return None
        return torch.tensor(self.elements, dtype=self.dtype).reshape(self.shape)

    def indices(self, first: int = 0) -> Tensor:
        """A tensor of the same shape that numbers the elements."""
        return torch.arange(first, first + len(self.elements)).reshape(self.shape)


def f32(number: float) -> float:
    """`number` rounded to f32, in arithmetic that a compiler can trace. floor(10 * 0.7) is 7 only in f32."""
    if isinstance(number, Tensor):  # a size that torch.jit traces, which computes in f32 by itself
        return number.float()
    spread = number * (2**29 + 1)
    return spread - (spread - number)


def if_else(condition: bool, then: Any, otherwise: Any) -> Any:
    return then if condition else otherwise


OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": operator.add, "Subtract": operator.sub, "Multiply": operator.mul, "Divide": operator.truediv,
    "Power": operator.pow, "MatMul": operator.matmul, "Negative": operator.neg,
    "Equal": operator.eq, "NotEqual": operator.ne, "Less": operator.lt, "LessEqual": operator.le,
    "Greater": operator.gt, "GreaterEqual": operator.ge,
    "BitwiseAnd": operator.and_, "BitwiseOr": operator.or_, "LogicalAnd": operator.and_, "LogicalOr": operator.or_,
}  # fmt: skip
"""The Python operator for each op type that has one."""

_COMPARISONS = ("Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual")
_ARITHMETIC = ("Add", "Subtract", "Multiply", "Divide")
_EXACT: dict[str, Callable[..., Any]] = {  # the same on integers, floats and booleans
    **{op_type: OPERATORS[op_type] for op_type in (*_COMPARISONS, "Negative", "LogicalAnd", "LogicalOr")},
    "Abs": abs, "Maximum": max, "Minimum": min, "LogicalNot": operator.not_, "Select": if_else,
    "Floor": math.floor, "Ceiling": math.ceil,
}  # fmt: skip
_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "ReduceProd": operator.mul, "ReduceSum": operator.add, "ReduceMax": max, "ReduceMin": min,
    "ReduceLogicalAnd": operator.and_, "ReduceLogicalOr": operator.or_,
}  # fmt: skip
_INTEGERS = (torch.int32, torch.int64)
_DTYPES = (*_INTEGERS, torch.float32, torch.bool)
_Evaluate = Callable[[list[Any]], Sequence[Tensor]]


class ShapeArithmetic:
    """Applies ops to `ShapeValue`s. `symbols` holds each distinct expression once, after its operands."""

    def __init__(self) -> None:
        self.symbols: dict[Hashable, Symbol] = {}

    def dim(self, value: Value, axis: int, origin: tuple[Value, int] | None) -> Symbol:
        return self.symbols.setdefault((value, axis), Dim(value, axis, origin))

    def evaluate(self, node: Node, op: Op, inputs: list[ShapeValue], on_tensors: _Evaluate) -> list[ShapeValue] | None:
        """The outputs of a layer, or None if Python numbers can't express it."""
        try:
            if op.kind is Kind.MOVEMENT:
                return _move(node, inputs, on_tensors)
            if node.type in ("Convert", "ConvertLike"):
                target = op.attrs.destination_type.compute_dtype if node.type == "Convert" else inputs[1].dtype
                return self._convert(inputs[0], target)
            return self._reduce(node, op, *inputs) if node.type in _REDUCTIONS else self._elementwise(node, op, inputs)
        except (ArithmeticError, ValueError, EvaluationError):  # Python refuses what tensors wrap or turn into NaN
            return None

    def _convert(self, x: ShapeValue, target: torch.dtype) -> list[ShapeValue] | None:
        if not {target, x.dtype} <= {*_DTYPES}:
            return None
        elements = x.elements
        if target == torch.bool and x.dtype != torch.bool:
            elements = [self._apply(operator.ne, element, 0) for element in elements]
        elif x.dtype == torch.bool and target != torch.bool:
            elements = [self._apply(if_else, element, 1, 0) for element in elements]
        elif x.dtype == torch.float32 and target in _INTEGERS:
            elements = [self._apply(math.trunc, element) for element in elements]
        return [ShapeValue(elements, x.shape, target)]

    def _reduce(self, node: Node, op: Op, x: ShapeValue, axes: ShapeValue) -> list[ShapeValue] | None:
        if not (len(x.shape) == 1 and axes.elements in ([0], [-1]) and x.dtype in (*_INTEGERS, torch.bool)):
            return None
        if not x.elements:
            return None
        total = reduce(lambda a, b: self._apply(_REDUCTIONS[node.type], a, b), x.elements)
        return [ShapeValue([total], (1,) if op.attrs.keep_dims else (), x.dtype)]

    def _elementwise(self, node: Node, op: Op, inputs: list[ShapeValue]) -> list[ShapeValue] | None:
        dtype, elements = inputs[-1].dtype, [element for x in inputs for element in x.elements]
        if dtype not in _DTYPES or getattr(op.attrs, "auto_broadcast", "") == "pdpd":
            return None
        if node.type in ("Divide", "FloorMod", "Mod") and 0 in inputs[1].elements:
            return None
        if any(type(element) is float and not math.isfinite(element) for element in elements):
            return None
        if (formula := self._formula(node, op, dtype, all(map(_is_size, elements)))) is None:
            return None
        grids = torch.broadcast_tensors(*(x.indices() for x in inputs))
        columns = [[x.elements[i] for i in grid.reshape(-1).tolist()] for x, grid in zip(inputs, grids, strict=True)]
        results = [formula(*operands) for operands in zip(*columns, strict=True)]
        return [ShapeValue(results, tuple(grids[0].shape), torch.bool if node.type in _COMPARISONS else dtype)]

    def _formula(self, node: Node, op: Op, dtype: torch.dtype, of_sizes: bool) -> Callable[..., Scalar] | None:
        """What a layer does to each element. `of_sizes` says that no operand is negative."""
        apply = self._apply

        def truncated(a: Scalar, b: Scalar) -> Scalar:
            return apply(math.trunc, apply(operator.truediv, a, b))

        if node.type in _EXACT:
            return lambda *operands: apply(_EXACT[node.type], *operands)
        if dtype == torch.float32 and node.type in _ARITHMETIC:
            return lambda a, b: apply(f32, apply(OPERATORS[node.type], a, b))
        if dtype == torch.float32 and node.type == "Sqrt":
            return lambda a: apply(f32, apply(operator.pow, a, 0.5) if isinstance(a, Symbol) else math.sqrt(a))
        if dtype not in _INTEGERS:
            return None
        if node.type == "Divide":
            return (lambda a, b: apply(operator.floordiv, a, b)) if op.attrs.m_pythondiv else truncated
        if node.type == "FloorMod" or (node.type == "Mod" and of_sizes):
            return lambda a, b: apply(operator.mod, a, b)
        if node.type == "Mod":
            return lambda a, b: apply(operator.sub, a, apply(operator.mul, b, truncated(a, b)))
        return (lambda a, b: apply(OPERATORS[node.type], a, b)) if node.type in _ARITHMETIC else None

    def _apply(self, function: Callable[..., Any], *operands: Scalar) -> Scalar:
        symbols = [operand for operand in operands if isinstance(operand, Symbol)]
        if not symbols or (function is if_else and not isinstance(operands[0], Symbol)):
            number = function(*operands)
            if isinstance(number, int) and not -(2**63) <= number < 2**63:
                raise OverflowError
            return number
        if any(type(x) is int and (function, x) in ((operator.add, 0), (operator.mul, 1)) for x in operands):
            return symbols[0]
        if function is operator.eq and isinstance(symbols[0], Dim) and -1 in operands:
            return False  # converters test each size of an `expand` for -1
        key = function, *((type(operand), operand) for operand in operands)  # 2 and 2.0 give different types
        return self.symbols.setdefault(key, Expr(function, operands))


def _move(node: Node, inputs: list[ShapeValue], on_tensors: _Evaluate) -> list[ShapeValue] | None:
    """A movement op only copies, so running it on the elements' indices shows where each element goes."""
    pool: list[Scalar] = [0]  # index 0 is the zero that Pad and Gather fill in
    operands, data = [], data_ports(node)
    for port, x in enumerate(inputs):
        operands.append(x.indices(len(pool)) if port in data else x.tensor())
        pool += x.elements if port in data else []
    if any(operand is None for operand in operands):
        return None
    return [
        ShapeValue([pool[index] for index in moved.reshape(-1).tolist()], tuple(moved.shape), inputs[0].dtype)
        for moved in on_tensors(operands)
    ]


def _is_size(element: Scalar) -> bool:
    return isinstance(element, Dim) or (type(element) is int and element >= 0)
