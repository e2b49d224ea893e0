"""Shape arithmetic as Python numbers: small shape-derived tensors, split into their elements."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from ovtorch.build.roles import data_ports
from ovtorch.build.steps import Step, Var
from ovtorch.ir.graph import Node, Value
from ovtorch.ops.base import Kind, Op

Scalar = Var | int | float | bool
MAX_ELEMENTS = 64


@dataclass(eq=False)
class Size(Var):
    """A variable that holds the size of an axis."""

    origin: tuple[Value, int] | None = None  # the axis of a model input that it equals


@dataclass(frozen=True)
class Sizes:
    """A small tensor whose every element is a literal or a variable that holds a Python number."""

    elements: list[Scalar]
    shape: tuple[int, ...]
    dtype: torch.dtype

    @classmethod
    def of(cls, tensor: Tensor) -> "Sizes":
        return cls(tensor.reshape(-1).tolist(), tuple(tensor.shape), tensor.dtype)

    def tensor(self) -> Tensor | None:
        """The tensor, if no element depends on the inputs."""
        if any(isinstance(element, Var) for element in self.elements):
            return None
        return torch.tensor(self.elements, dtype=self.dtype).reshape(self.shape)

    def slots(self, first: int = 0) -> Tensor:
        return torch.arange(first, first + len(self.elements)).reshape(self.shape)


def f32(number: float) -> float:
    """`number` rounded to f32, in arithmetic that a compiler can trace. floor(10 * 0.7) is 7 only in f32."""
    spread = number * (2**29 + 1)
    return spread - (spread - number)


# For each op, its scalar form as code and as a function, which serves where all operands are literals.
_Form = tuple[str, Callable[..., Any]]
_ANY_NUMBER: dict[str, _Form] = {
    "Abs": ("abs(_0)", abs),
    "Negative": ("-_0", operator.neg),
    "Maximum": ("max(_0, _1)", max),
    "Minimum": ("min(_0, _1)", min),
    "Equal": ("_0 == _1", operator.eq),
    "NotEqual": ("_0 != _1", operator.ne),
    "Less": ("_0 < _1", operator.lt),
    "LessEqual": ("_0 <= _1", operator.le),
    "Greater": ("_0 > _1", operator.gt),
    "GreaterEqual": ("_0 >= _1", operator.ge),
    "LogicalAnd": ("_0 & _1", operator.and_),
    "LogicalOr": ("_0 | _1", operator.or_),
    "LogicalNot": ("not _0", operator.not_),
    "Select": ("_1 if _0 else _2", lambda condition, then, otherwise: then if condition else otherwise),
    "Floor": ("math.floor(_0)", math.floor),
    "Ceiling": ("math.ceil(_0)", math.ceil),
}
_INTEGER: dict[str, _Form] = _ANY_NUMBER | {
    "Add": ("_0 + _1", operator.add),
    "Subtract": ("_0 - _1", operator.sub),
    "Multiply": ("_0 * _1", operator.mul),
    "Divide": ("_0 // _1", operator.floordiv),
    "FloorMod": ("_0 % _1", operator.mod),
    "Mod": ("_0 - _1 * math.trunc(_0 / _1)", lambda a, b: int(math.fmod(a, b))),
}
_FLOAT: dict[str, _Form] = _ANY_NUMBER | {
    "Add": ("f32(_0 + _1)", lambda a, b: f32(a + b)),
    "Subtract": ("f32(_0 - _1)", lambda a, b: f32(a - b)),
    "Multiply": ("f32(_0 * _1)", lambda a, b: f32(a * b)),
    "Divide": ("f32(_0 / _1)", lambda a, b: f32(a / b)),
    "Sqrt": ("f32(_0 ** 0.5)", lambda a: f32(math.sqrt(a))),
}
_TRUNCATED_DIVISION: _Form = ("math.trunc(_0 / _1)", lambda a, b: math.trunc(a / b))
_TRUNCATION: _Form = ("math.trunc(_0)", math.trunc)
_FROM_BOOLEAN: _Form = ("1 if _0 else 0", int)
_REDUCTIONS = {
    "ReduceProd": "Multiply", "ReduceSum": "Add", "ReduceMax": "Maximum", "ReduceMin": "Minimum",
    "ReduceLogicalAnd": "LogicalAnd", "ReduceLogicalOr": "LogicalOr",
}  # fmt: skip
_WHOLE = (torch.int32, torch.int64)


def _is_size(element: Scalar) -> bool:
    """Whether it can't be negative."""
    return isinstance(element, Size) or (type(element) is int and element >= 0)


class ShapeArithmetic:
    """Evaluates ops on `Sizes`, and collects the steps that compute their variable elements."""

    def __init__(self) -> None:
        self.steps: dict[tuple[Any, ...], Step] = {}

    def size(self, tensor: Var, axis: int, origin: tuple[Value, int] | None) -> Var:
        hint = "batch" if axis == 0 else "length" if origin and axis == 1 else f"size{axis}"
        return self._step(f"_0.size({axis})", [tensor], Size(hint, host=True, origin=origin))

    def evaluate(
        self, node: Node, op: Op, inputs: list[Sizes], run: Callable[[list[Tensor]], Sequence[Tensor]]
    ) -> list[Sizes] | None:
        """The outputs of a layer, or None if it has no scalar form. `run` calls the op on tensors."""
        try:
            return self._evaluate(node, op, inputs, run)
        except (ArithmeticError, ValueError):  # Python refuses what tensors wrap or turn into NaN
            return None

    def _evaluate(
        self, node: Node, op: Op, inputs: list[Sizes], run: Callable[[list[Tensor]], Sequence[Tensor]]
    ) -> list[Sizes] | None:
        if op.kind is Kind.MOVEMENT:
            return self._move(node, inputs, run)
        if node.type in ("Convert", "ConvertLike"):
            target = op.attrs.destination_type.compute_dtype if node.type == "Convert" else inputs[1].dtype
            return self._convert(inputs[0], target)
        dtype = inputs[-1].dtype
        if node.type in _REDUCTIONS:
            whole = len(inputs[0].shape) == 1 and inputs[1].elements in ([0], [-1])
            if not (whole and inputs[0].dtype in (*_WHOLE, torch.bool) and inputs[0].elements):
                return None
            total = reduce(lambda a, b: self._apply(_INTEGER[_REDUCTIONS[node.type]], [a, b]), inputs[0].elements)
            return [Sizes([total], (1,) if op.attrs.keep_dims else (), inputs[0].dtype)]
        forms = _FLOAT if dtype == torch.float32 else _INTEGER if dtype in _WHOLE else _ANY_NUMBER
        form = forms.get(node.type) if dtype in (*_WHOLE, torch.float32, torch.bool) else None
        if form is None or getattr(op.attrs, "auto_broadcast", "") == "pdpd":
            return None
        if node.type == "Divide" and dtype in _WHOLE and not op.attrs.m_pythondiv:
            form = _TRUNCATED_DIVISION
        if node.type == "Mod" and all(_is_size(element) for sizes in inputs for element in sizes.elements):
            form = _INTEGER["FloorMod"]  # as `chunk` is converted
        if node.type in ("Divide", "FloorMod", "Mod") and 0 in inputs[1].elements:
            return None
        if dtype == torch.float32 and any(not math.isfinite(e) for i in inputs for e in i.elements if type(e) is float):
            return None
        grids = torch.broadcast_tensors(*(sizes.slots() for sizes in inputs))
        columns = [[s.elements[i] for i in grid.reshape(-1).tolist()] for s, grid in zip(inputs, grids, strict=True)]
        elements = [self._apply(form, list(operands)) for operands in zip(*columns, strict=True)]
        compares = node.type.startswith(("Equal", "NotEqual", "Less", "Greater"))
        return [Sizes(elements, tuple(grids[0].shape), torch.bool if compares else dtype)]

    def _move(self, node: Node, inputs: list[Sizes], run: Callable[..., Sequence[Tensor]]) -> list[Sizes] | None:
        """Run the op itself on slot numbers. Slot 0 is the zero that Pad and Gather fill in."""
        pool: list[Scalar] = [0]
        operands, data = [], set(data_ports(node))
        for port, sizes in enumerate(inputs):
            operands.append(sizes.slots(len(pool)) if port in data else sizes.tensor())
            pool += sizes.elements if port in data else []
        if any(operand is None for operand in operands):
            return None
        return [
            Sizes([pool[slot] for slot in moved.reshape(-1).tolist()], tuple(moved.shape), inputs[0].dtype)
            for moved in run(operands)
        ]

    def _convert(self, sizes: Sizes, target: torch.dtype) -> list[Sizes] | None:
        if not {target, sizes.dtype} <= {*_WHOLE, torch.float32, torch.bool}:
            return None
        elements = sizes.elements
        if target == torch.bool and sizes.dtype != torch.bool:
            elements = [self._apply(_ANY_NUMBER["NotEqual"], [element, 0]) for element in elements]
        elif sizes.dtype == torch.bool and target != torch.bool:
            elements = [self._apply(_FROM_BOOLEAN, [element]) for element in elements]
        elif sizes.dtype == torch.float32 and target in _WHOLE:
            elements = [self._apply(_TRUNCATION, [element]) for element in elements]
        return [Sizes(elements, sizes.shape, target)]

    def _apply(self, form: _Form, operands: list[Scalar]) -> Scalar:
        template, function = form
        if not any(isinstance(operand, Var) for operand in operands):
            number = function(*operands)
            if isinstance(number, int) and not -(2**63) <= number < 2**63:
                raise OverflowError
            return number
        if form is _ANY_NUMBER["Select"] and not isinstance(operands[0], Var):
            return function(*operands)
        neutral = {"_0 + _1": 0, "_0 * _1": 1}.get(template)
        if neutral is not None and neutral in operands:
            return next(operand for operand in operands if isinstance(operand, Var))
        if template == "_0 == _1" and any(isinstance(a, Size) and b == -1 for a, b in (operands, operands[::-1])):
            return False  # `expand` asks this of every size
        return self._step(template, operands, Var("n", host=True))

    def _step(self, template: str, args: Sequence[Scalar], output: Var) -> Var:
        """Equal expressions are computed once."""
        return self.steps.setdefault((template, *args), Step((), list(args), [output], template=template)).outputs[0]
