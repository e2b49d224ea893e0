"""Names for the values and constants that the file leaves without one, from what is done with them."""

import inspect
import operator
import re
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ovtorch.ops.base import Op
from ovtorch.program.nodes import Call, Program, Var, leaves
from ovtorch.source.parts import Part, module_of, shape_of, values_of
from ovtorch.source.rewrites.attention import ATTENTION
from ovtorch.source.rewrites.flow import Flow
from ovtorch.source.templates import ReadValue

_VIEWS = (Tensor.unsqueeze, Tensor.expand, Tensor.to, Tensor.float, Tensor.int, Tensor.long, Tensor.bool)
_MADE_BY = {
    torch.arange: "positions", Tensor.softmax: "probabilities", Tensor.mean: "mean", Tensor.cos: "cos",
    Tensor.sin: "sin", F.interpolate: "upsampled", operator.matmul: "scores",
}  # fmt: skip


def add_hints(program: Program) -> None:
    flow = Flow(program)
    for each in program.calls:
        for name, arg in _operands(each):
            if isinstance(arg, Part) and arg.is_constant and re.fullmatch(r"constant(_\d+)?", arg.path[-1]):
                arg.path = (_constant_name(flow, arg, each, name),)
        for var in each.outputs:
            given = "mask" if var.hint.endswith("attention_mask") else var.hint.removesuffix("_states")
            var.hint = _number_name(each) if var.host else given or _tensor_name(flow, var, each)


def _operands(each: Call) -> Iterator[tuple[str, object]]:
    """The leaves of a call, each with the name that an op's `forward` has for it."""
    op = module_of(each)
    names = list(inspect.signature(op.forward).parameters) if isinstance(op, Op) else []
    for position, arg in enumerate(each.args):
        name = names[position] if position < len(names) and len(names[position]) > 1 else ""
        yield from ((name, leaf) for leaf in leaves(arg))


def _constant_name(flow: Flow, constant: Part, user: Call, as_operand: str) -> str:
    readers = [reader for output in user.outputs for reader in flow.readers[output]]
    if isinstance(module_of(user), ReadValue) or any(isinstance(module_of(each), ReadValue) for each in readers):
        return "initial_state"
    if as_operand not in ("", "data", "inputs"):
        return as_operand
    if constant.held.dtype == torch.bool or (user.target in ATTENTION and constant in user.args[3:]):
        return "mask"
    if not constant.held.is_floating_point():
        return "position_ids" if any(isinstance(module_of(x), nn.Embedding) for x in (user, *readers)) else "indices"
    values, shape = values_of(constant), [size for size in constant.held.shape if size > 1]
    of_pixels = shape in ([], [3]) and not any(_is_learned(flow, var) for var in flow.upstream(user))
    if user.target in (operator.add, operator.sub):
        if of_pixels:
            return "mean" if user.target is operator.sub else "shift"
        is_grid = values is not None and len(shape) > 1 and 2 in shape and bool((values * 2 % 1 == 0).all())
        return "anchors" if is_grid else "offset"
    if user.target in (operator.mul, operator.truediv, operator.matmul):
        if values is not None and values.numel() > 3 and set(values.unique().tolist()) <= {4, 8, 16, 32, 64, 128}:
            return "strides"
        if flow.leads_to(user.outputs[0], Tensor.cos, Tensor.sin, steps=4):
            return "inv_freq"
        return "matrix" if user.target is operator.matmul else "std" if user.target is operator.truediv else "scale"
    return "table"


def _is_learned(flow: Flow, var: Var) -> bool:
    layer = module_of(flow.makers[var]) if var in flow.makers else None
    return hasattr(layer, "weight")


def _tensor_name(flow: Flow, var: Var, maker: Call) -> str:
    for reader in flow.readers[var]:
        if reader.target in ATTENTION and var in reader.args:
            return ("query", "key", "value", "mask")[reader.args.index(var)]
    if isinstance(module_of(maker), ReadValue):
        return "past"
    if maker.target in (*_VIEWS, operator.getitem) and isinstance(maker.args[0], Var) and maker.args[0].hint:
        return maker.args[0].hint.replace("attention_mask", "mask")
    if var.dtype and not var.dtype.is_floating_point and maker.target is not torch.arange:
        return "mask" if var.dtype == torch.bool else "indices"
    if maker.target in (torch.sigmoid, F.hardsigmoid):
        return "gate" if any(reader.target is operator.mul for reader in flow.readers[var]) else "scores"
    return _MADE_BY.get(maker.target, "")


def _number_name(maker: Call) -> str:
    if maker.target is not Tensor.size:
        return "size"
    shape, axis = shape_of(maker.args[0]) or (), maker.args[1]
    if axis and len(shape) == 4 and isinstance(shape[1], int) and not any(isinstance(size, int) for size in shape[2:]):
        return "height" if axis == 2 else "width"
    return "length" if axis else "batch"
