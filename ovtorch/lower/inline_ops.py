"""Simple layers written the way a person would: `x + y`, `x.permute(0, 2, 1)`, `nn.ReLU()`.

Each function covers the plain cases of an op and returns None for the rest, which run through the op's own module.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ovtorch.graph.shape_exprs import OPERATORS, Expr, Scalar, Symbol
from ovtorch.ir.graph import Node, Value
from ovtorch.lower.context import LoweringContext, shortest
from ovtorch.lower.specs import LayerSpec
from ovtorch.program.nodes import Call, call, identity, starred

_FLOAT_FUNCTIONS = {
    "Abs": Tensor.abs, "Cos": Tensor.cos, "Erf": Tensor.erf, "Exp": Tensor.exp, "Log": Tensor.log,
    "Negative": operator.neg, "Sin": Tensor.sin, "Sqrt": Tensor.sqrt,
}  # fmt: skip
_ACTIVATIONS = {"Relu": nn.ReLU, "Sigmoid": nn.Sigmoid, "Tanh": nn.Tanh, "HSwish": nn.Hardswish, "Swish": nn.SiLU}
_CONVERSIONS = {"i64": Tensor.long, "i32": Tensor.int, "boolean": Tensor.bool}
_FLOATS = (torch.float32, torch.float64)
_FAR = 2**31 - 1  # converters write "to the end" as this or more


def _scalar(context: LoweringContext, value: Value, partner: Value) -> Scalar | None:
    """A Python number that can stand for `value` beside the tensor `partner`."""
    info, other, elements = context.infos[value], context.infos[partner], context.numbers(value)
    if not elements or len(elements) > 1 or other.folded is not None or other.symbolic or info.dtype != other.dtype:
        return None
    if (info.rank or 0) > (other.rank or 0) or info.dtype not in (*_FLOATS, torch.int32, torch.int64):
        return None
    (number,) = elements
    if isinstance(number, Symbol) or info.dtype != torch.float32:
        return number
    # As a buffer, a mask value can follow the model's dtype.
    return None if abs(number) > 6e4 or math.isnan(number) else shortest(number)


def _operator(context: LoweringContext, node: Node) -> Call | None:
    a, b = context.inputs(node)
    if node.type in ("Divide", "Power") and context.infos[a].dtype not in _FLOATS:
        return None
    right = _scalar(context, b, a)
    left = _scalar(context, a, b) if right is None and node.type != "Power" else None
    if node.type == "Multiply" and right == -1:
        return call(operator.neg, context.tensor(a))
    if node.type == "Divide" and left != 1:  # torch divides a number by multiplying with the reciprocal
        left = None
    return call(
        OPERATORS[node.type], context.tensor(a) if left is None else left, context.tensor(b) if right is None else right
    )


def _float_function(context: LoweringContext, node: Node) -> Call | None:
    (x,) = context.inputs(node)
    return call(_FLOAT_FUNCTIONS[node.type], context.tensor(x)) if context.infos[x].dtype in _FLOATS else None


def _activation(context: LoweringContext, node: Node) -> Call | None:
    x, *rest = context.inputs(node)
    if context.infos[x].dtype not in _FLOATS:
        return None
    if node.type == "Gelu":
        spec = LayerSpec(nn.GELU, ("tanh" if context.attrs(node).approximation_mode == "tanh" else "none",))
    elif node.type == "PRelu" and isinstance(slope := _scalar(context, rest[0], x), float):
        spec = LayerSpec(nn.LeakyReLU, (slope,))
    elif not rest:
        spec = LayerSpec(_ACTIVATIONS[node.type])
    else:
        return None
    return call(spec, context.tensor(x))


def _matmul(context: LoweringContext, node: Node) -> Call | None:
    operands, attrs = context.inputs(node), context.attrs(node)
    if any(context.infos[value].dtype not in _FLOATS or (context.infos[value].rank or 0) < 2 for value in operands):
        return None
    pairs = zip(map(context.tensor, operands), (attrs.transpose_a, attrs.transpose_b), strict=True)
    return call(operator.matmul, *(call(getattr, x, "mT") if transposed else x for x, transposed in pairs))


def _reshape(context: LoweringContext, node: Node) -> Call | None:
    x, target = context.inputs(node)
    sizes, info = context.numbers(target), context.infos[x]
    if not sizes or info.rank is None or context.infos[Value(node.id)].declared or info.samples[0].numel() == 0:
        return None
    data = context.tensor(x)
    if not context.attrs(node).special_zero:
        return None if 0 in sizes else call(Tensor.reshape, data, *sizes)
    # From here on, a size of 0 copies the input's.
    if len(sizes) == info.rank and all(size in (0, info.origin(axis)) for axis, size in enumerate(sizes)):
        return call(identity, data)  # converters leave such a reshape after attention
    if any(isinstance(size, Expr) for size in sizes):  # it might come out as 0
        return None
    kept = next((axis for axis, size in enumerate(sizes) if size != 0), len(sizes))
    rest = sizes[kept:]
    if kept and info.rank > kept and rest == [-1]:
        return call(Tensor.flatten, data, kept)
    if kept and len(rest) > 1 and info.rank == kept + 1 and 0 not in rest:
        return call(Tensor.unflatten, data, kept, tuple(rest))
    if 0 in sizes and -1 in sizes and not info.static and kept != sizes.count(0):
        return None  # an empty KV cache would make -1 ambiguous
    args = [call(Tensor.size, data, axis) if size == 0 else size for axis, size in enumerate(sizes)]
    if kept > 1:
        args[:kept] = [call(starred, call(operator.getitem, call(getattr, data, "shape"), slice(kept)))]
    return call(Tensor.reshape, data, *args)


def _transpose(context: LoweringContext, node: Node) -> Call | None:
    x, given = context.inputs(node)
    if not (order := context.literal(given)):
        return None
    moved = [axis for axis, source in enumerate(order) if axis != source % len(order)]
    if len(moved) == 2:
        return call(Tensor.transpose, context.tensor(x), *moved)
    return call(Tensor.permute, context.tensor(x), *order)


def _on_one_axis(method: Callable[..., Tensor], context: LoweringContext, node: Node) -> Call | None:
    x, *given = context.inputs(node)
    axes = context.literal(given[0]) if given else None
    return call(method, context.tensor(x), *axes) if axes and len(axes) == 1 else None


def _concat(context: LoweringContext, node: Node) -> Call:
    return call(torch.cat, [context.tensor(value) for value in context.inputs(node)], context.attrs(node).axis)


def _select(context: LoweringContext, node: Node) -> Call:
    return call(torch.where, *map(context.tensor, context.inputs(node)))


def _convert(context: LoweringContext, node: Node) -> Call | None:
    (x,), method = context.inputs(node), _CONVERSIONS.get(context.attrs(node).destination_type.name)
    is_exact = context.infos[x].dtype in (torch.bool, torch.int32, torch.int64)
    return call(method, context.tensor(x)) if method and is_exact else None


def _slice(context: LoweringContext, node: Node) -> Call | None:
    x, *given = context.inputs(node)
    bounds, rank = [context.numbers(value) for value in given], context.infos[x].rank
    # Steps and axes must be literals; starts and stops may follow from sizes.
    if rank is None or None in bounds or any(context.literal(value) is None for value in given[2:]):
        return None
    if context.infos[Value(node.id)].declared:
        return None
    make_index: Any = context.view.registry.prototype(node).index
    index = list(make_index(rank, *bounds) if node.type == "Slice" else make_index(*bounds))
    if any(isinstance(entry, slice) and (entry.step or 1) < 0 for entry in index):
        return None
    return _subscript(context.tensor(x), index)


def _gather(context: LoweringContext, node: Node) -> Call | None:
    x, indices, given = context.inputs(node)
    info, index, axis = context.infos[x], context.literal(indices), context.literal(given)
    if not (info.rank and index and axis) or context.infos[indices].rank or context.attrs(node).batch_dims:
        return None
    size = info.origin(axis[0] % info.rank)
    size = size if isinstance(size, int) else 1
    if not -size <= index[0] < size:  # out of range would have to give zeros
        return None
    return _subscript(context.tensor(x), [*[slice(None)] * (axis[0] % info.rank), index[0]])


def _subscript(data: Any, index: Sequence[Any]) -> Call:
    """`data[index]`, without the bounds and the trailing axes that Python would imply."""

    def plain(entry: slice) -> slice:
        stop = None if isinstance(entry.stop, int) and entry.stop >= _FAR else entry.stop
        return slice(entry.start or None, stop, None if entry.step == 1 else entry.step)

    entries = [plain(entry) if isinstance(entry, slice) else entry for entry in index] or [...]
    while len(entries) > 1 and entries[-1] == slice(None) and ... not in entries:
        entries.pop()
    return call(operator.getitem, data, tuple(entries) if len(entries) > 1 else entries[0])


def _max_pool(context: LoweringContext, node: Node) -> Call | None:
    (x,), attrs = context.inputs(node), context.attrs(node)
    pads = attrs.fixed_pads(attrs.kernel)
    if context.infos[x].dtype not in _FLOATS or pads is None or not attrs.suits_torch(pads):
        return None
    cls = (nn.MaxPool1d, nn.MaxPool2d, nn.MaxPool3d)[len(attrs.kernel) - 1]
    spec = LayerSpec(cls, (attrs.kernel, attrs.strides, pads.begin, attrs.dilations), {"ceil_mode": attrs.rounds_up})
    return call(spec, context.tensor(x))


def _softmax(context: LoweringContext, node: Node) -> Call | None:
    axis = context.attrs(node).axis
    return None if axis is None else call(Tensor.softmax, context.tensor(context.inputs(node)[0]), axis)


def _reduction(method: Callable[..., Tensor], context: LoweringContext, node: Node) -> Call | None:
    x, given = context.inputs(node)
    axes, info = context.literal(given), context.infos[x]
    if not (axes and info.rank and info.dtype in _FLOATS) or len({axis % info.rank for axis in axes}) < len(axes):
        return None
    options = {"keepdim": True} if context.attrs(node).keep_dims else {}
    return call(method, context.tensor(x), axes if len(axes) > 1 else axes[0], **options)


INLINE_OPS: dict[str, Callable[[LoweringContext, Node], Call | None]] = {
    **dict.fromkeys(OPERATORS, _operator),
    **dict.fromkeys(_FLOAT_FUNCTIONS, _float_function),
    **dict.fromkeys((*_ACTIVATIONS, "Gelu", "PRelu"), _activation),
    "Concat": _concat,
    "Convert": _convert,
    "Gather": _gather,
    "MatMul": _matmul,
    "MaxPool": _max_pool,
    "ReduceMean": partial(_reduction, Tensor.mean),
    "ReduceSum": partial(_reduction, Tensor.sum),
    "Reshape": _reshape,
    "Select": _select,
    "Slice": _slice,
    "Softmax": _softmax,
    "Squeeze": partial(_on_one_axis, Tensor.squeeze),
    "StridedSlice": _slice,
    "Transpose": _transpose,
    "Unsqueeze": partial(_on_one_axis, Tensor.unsqueeze),
}
