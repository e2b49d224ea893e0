"""Simple layers written the way a person would: `x + y`, `x.permute(0, 2, 1)`, `nn.ReLU()`.

Each idiom covers the plain cases of an op and returns None for the rest, which run through the op's own module.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from ovtorch.build.plan import Plan
from ovtorch.build.sizes import Size
from ovtorch.build.steps import Arg, Var
from ovtorch.ir.graph import Node, Value
from ovtorch.ops.base import Host

Expression = tuple[str, list[Arg]]
Idiom = Callable[[Plan, Node], Expression | nn.Module | None]

_OPERATORS = {
    "Add": "+", "Subtract": "-", "Multiply": "*", "Divide": "/", "Power": "**",
    "Equal": "==", "NotEqual": "!=", "Less": "<", "LessEqual": "<=", "Greater": ">", "GreaterEqual": ">=",
    "BitwiseAnd": "&", "BitwiseOr": "|", "LogicalAnd": "&", "LogicalOr": "|",
}  # fmt: skip
_METHODS = ("Abs", "Cos", "Erf", "Exp", "Log", "Sin", "Sqrt")
_ACTIVATIONS = {"Relu": nn.ReLU, "Sigmoid": nn.Sigmoid, "Tanh": nn.Tanh, "HSwish": nn.Hardswish, "Swish": nn.SiLU}
_FLOATS = (torch.float32, torch.float64)
_FAR = 2**31 - 1  # converters write "to the end" as this or more


def _places(count: int, first: int = 1) -> str:
    return ", ".join(f"_{index}" for index in range(first, first + count))


def _numbers(plan: Plan, value: Value) -> list[Any] | None:
    """The elements of a host input, if their count is known."""
    fact = plan.facts[value]
    return list(fact.sizes.elements) if fact.sizes else plan.literal(value)


def _scalar(plan: Plan, value: Value, partner: Value) -> Arg:
    """A Python number that can stand for `value` beside the tensor `partner`, or None."""
    fact, other, elements = plan.facts[value], plan.facts[partner], _numbers(plan, value)
    if not elements or len(elements) > 1 or other.known is not None or other.sizes or fact.dtype != other.dtype:
        return None
    if (fact.rank or 0) > (other.rank or 0) or fact.dtype not in (*_FLOATS, torch.int32, torch.int64):
        return None
    (number,) = elements
    if isinstance(number, Var) or fact.dtype != torch.float32:
        return number
    if abs(number) > 6e4 or math.isnan(number):  # as a buffer, a mask value can follow the model's dtype
        return None
    return float(str(np.float32(number)))  # the shortest digits that give the same f32


def _operator(plan: Plan, node: Node) -> Expression | None:
    a, b = plan.inputs(node)
    dtype = plan.facts[a].dtype
    if plan.attrs(node).auto_broadcast == "pdpd" or (node.type in ("Divide", "Power") and dtype not in _FLOATS):
        return None
    right = _scalar(plan, b, a)
    left = _scalar(plan, a, b) if right is None and node.type != "Power" else None
    if node.type == "Multiply" and right == -1:
        return "-_0", [plan.tensor(a)]
    if node.type == "Divide" and left != 1:  # torch divides a number by multiplying with the reciprocal
        left = None
    args = [plan.tensor(a) if left is None else left, plan.tensor(b) if right is None else right]
    return f"_0 {_OPERATORS[node.type]} _1", args


def _on_floats(template: str) -> Idiom:
    def idiom(plan: Plan, node: Node) -> Expression | None:
        (x,) = plan.inputs(node)
        return (template, [plan.tensor(x)]) if plan.facts[x].dtype in _FLOATS else None

    return idiom


def _activation(plan: Plan, node: Node) -> nn.Module | None:
    x, *rest = plan.inputs(node)
    if plan.facts[x].dtype not in _FLOATS:
        return None
    if node.type == "Gelu":
        return nn.GELU("tanh" if plan.attrs(node).approximation_mode == "tanh" else "none")
    if node.type == "PRelu":
        slope = _scalar(plan, rest[0], x)
        return nn.LeakyReLU(slope) if isinstance(slope, float) else None
    return None if rest else _ACTIVATIONS[node.type]()


def _matmul(plan: Plan, node: Node) -> Expression | None:
    operands, attrs = plan.inputs(node), plan.attrs(node)
    if any(plan.facts[value].dtype not in _FLOATS or (plan.facts[value].rank or 0) < 2 for value in operands):
        return None
    return f"_0{'.mT' * attrs.transpose_a} @ _1{'.mT' * attrs.transpose_b}", [plan.tensor(v) for v in operands]


def _reshape(plan: Plan, node: Node) -> Expression | None:
    x, target = plan.inputs(node)
    sizes, fact, result = _numbers(plan, target), plan.facts[x], plan.facts[Value(node.id)]
    if not sizes or fact.rank is None or result.declared or fact.probes[0].numel() == 0:
        return None
    data, copies = plan.tensor(x), plan.attrs(node).special_zero
    if copies and len(sizes) == fact.rank and all(size in (0, fact.origin(axis)) for axis, size in enumerate(sizes)):
        return "_0", [data]  # converters leave such a reshape after attention
    if not copies:
        return None if 0 in sizes else (f"_0.reshape({_places(len(sizes))})", [data, *sizes])
    if any(isinstance(size, Var) and not isinstance(size, Size) for size in sizes):  # it might come out as 0
        return None
    kept = next((axis for axis, size in enumerate(sizes) if size != 0), len(sizes))
    rest = sizes[kept:]
    if kept and len(rest) == 1 and fact.rank > kept and rest == [-1]:
        return f"_0.flatten({kept})", [data]
    if kept and len(rest) > 1 and fact.rank == kept + 1 and 0 not in rest:
        return f"_0.unflatten({kept}, ({_places(len(rest))}))", [data, *rest]
    if 0 in sizes and -1 in sizes and not fact.static and kept != sizes.count(0):
        return None  # an empty KV cache would make -1 ambiguous
    parts = [f"_0.size({axis})" if size == 0 else f"_{axis + 1}" for axis, size in enumerate(sizes)]
    parts = [f"*_0.shape[:{kept}]", *parts[kept:]] if kept > 1 else parts
    return f"_0.reshape({', '.join(parts)})", [data, *sizes]


def _transpose(plan: Plan, node: Node) -> Expression | None:
    x, given = plan.inputs(node)
    if not (order := plan.literal(given)):
        return None
    moved = [axis for axis, source in enumerate(order) if axis != source % len(order)]
    if len(moved) == 2:
        return "_0.transpose(_1, _2)", [plan.tensor(x), *moved]
    return f"_0.permute({_places(len(order))})", [plan.tensor(x), *order]


def _squeeze(plan: Plan, node: Node) -> Expression | None:
    x, *given = plan.inputs(node)
    axes = plan.literal(given[0]) if given else None
    return (f"_0.{node.type.lower()}(_1)", [plan.tensor(x), *axes]) if axes and len(axes) == 1 else None


def _concat(plan: Plan, node: Node) -> Expression:
    return "torch.cat(_0, _1)", [[plan.tensor(value) for value in plan.inputs(node)], plan.attrs(node).axis]


def _select(plan: Plan, node: Node) -> Expression | None:
    if plan.attrs(node).auto_broadcast == "pdpd":
        return None
    return "torch.where(_0, _1, _2)", [plan.tensor(value) for value in plan.inputs(node)]


def _convert(plan: Plan, node: Node) -> Expression | None:
    (x,), target = plan.inputs(node), plan.attrs(node).destination_type.name
    method = {"i64": "long", "i32": "int", "boolean": "bool"}.get(target)
    exact = plan.facts[x].dtype in (torch.bool, torch.int32, torch.int64)
    return (f"_0.{method}()", [plan.tensor(x)]) if method and exact else None


def _slice(plan: Plan, node: Node) -> Expression | None:
    x, *given = plan.inputs(node)
    bounds, rank, op = [_numbers(plan, value) for value in given], plan.facts[x].rank, plan.analysis.ops[node]
    # Steps and axes must be literals; starts and stops may be variables.
    if rank is None or None in bounds or any(plan.literal(value) is None for value in given[2:]):
        return None
    if plan.facts[Value(node.id)].declared:
        return None
    make_index: Any = op.index
    index = list(make_index(rank, *bounds) if node.type == "Slice" else make_index(*bounds))
    if any(isinstance(entry, slice) and (entry.step or 1) < 0 for entry in index):
        return None
    return _subscript(plan.tensor(x), index)


def _gather(plan: Plan, node: Node) -> Expression | None:
    x, indices, given = plan.inputs(node)
    fact, index, axis = plan.facts[x], plan.literal(indices), plan.literal(given)
    if not (fact.rank and index and axis) or plan.facts[indices].rank or plan.attrs(node).batch_dims:
        return None
    size = fact.origin(axis[0] % fact.rank)
    size = size if isinstance(size, int) else 1
    if not -size <= index[0] < size:  # out of range would have to give zeros
        return None
    return _subscript(plan.tensor(x), [*[slice(None)] * (axis[0] % fact.rank), index[0]])


def _subscript(data: Arg, index: Sequence[Any]) -> Expression:
    args = [data]

    def place(bound: Any) -> str:
        args.append(bound)
        return f"_{len(args) - 1}"

    def entry(item: Any) -> str:
        if not isinstance(item, slice):
            return "..." if item is ... else place(item)
        start = "" if item.start in (None, 0) else place(item.start)
        stop = "" if item.stop is None or (isinstance(item.stop, int) and item.stop >= _FAR) else place(item.stop)
        return f"{start}:{stop}" + ("" if item.step in (None, 1) else f":{place(item.step)}")

    entries = [entry(item) for item in index]
    while len(entries) > 1 and entries[-1] == ":" and "..." not in entries:
        entries.pop()
    return f"_0[{', '.join(entries) or '...'}]", args


def _max_pool(plan: Plan, node: Node) -> nn.Module | None:
    (x,), attrs = plan.inputs(node), plan.attrs(node)
    pads = attrs.fixed_pads(attrs.kernel)
    if plan.facts[x].dtype not in _FLOATS or pads is None or not attrs.suits_torch(pads):
        return None
    layer = (nn.MaxPool1d, nn.MaxPool2d, nn.MaxPool3d)[len(attrs.kernel) - 1]
    return layer(attrs.kernel, attrs.strides, pads.begin, attrs.dilations, ceil_mode=attrs.rounds_up)


def _softmax(plan: Plan, node: Node) -> Expression | None:
    axis = plan.attrs(node).axis
    return None if axis is None else ("_0.softmax(_1)", [plan.tensor(plan.inputs(node)[0]), axis])


def _mean(plan: Plan, node: Node) -> Expression | None:
    x, given = plan.inputs(node)
    axes, fact = plan.literal(given), plan.facts[x]
    if not (axes and fact.rank and fact.dtype in _FLOATS) or len({axis % fact.rank for axis in axes}) < len(axes):
        return None
    method, keep = node.type.removeprefix("Reduce").lower(), ", keepdim=True" * plan.attrs(node).keep_dims
    return f"_0.{method}(_1{keep})", [plan.tensor(x), plan.host(given, Host(many=len(axes) > 1))]


IDIOMS: dict[str, Idiom] = {
    **dict.fromkeys(_OPERATORS, _operator),
    **dict.fromkeys((*_ACTIVATIONS, "Gelu", "PRelu"), _activation),
    **{name: _on_floats(f"_0.{name.lower()}()") for name in _METHODS},
    "Concat": _concat,
    "Convert": _convert,
    "Gather": _gather,
    "MatMul": _matmul,
    "MaxPool": _max_pool,
    "Negative": _on_floats("-_0"),
    "ReduceMean": _mean,
    "ReduceSum": _mean,
    "Reshape": _reshape,
    "Select": _select,
    "Slice": _slice,
    "Softmax": _softmax,
    "Squeeze": _squeeze,
    "StridedSlice": _slice,
    "Transpose": _transpose,
    "Unsqueeze": _squeeze,
}
