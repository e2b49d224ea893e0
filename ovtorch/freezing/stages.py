"""Elementwise calls as stages of the kernel before them."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from ovtorch.freezing.flat import Flat, callee
from ovtorch.graph.pattern import apply, captures, find, match, through
from ovtorch.kernels.frozen.base import Stage
from ovtorch.kernels.frozen.integer import Grid
from ovtorch.layers.quantizers import ActivationQuantizer
from ovtorch.ops.base import Op
from ovtorch.program.nodes import Call, Var

_Steps = list[tuple[str, Any]]
_MOST_LEVELS = 1 << 16
_x, _operand = captures("x operand")
_ARITHMETIC = _x + _operand | _x * _operand | _x - _operand
_ON_A_GRID = through(
    apply(ActivationQuantizer, ...), lambda flat, call: flat.is_a(call, nn.MaxPool2d, Tensor.reshape, Tensor.flatten)
)


@dataclass
class Tail:
    """The elementwise calls after a value."""

    calls: list[Call] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)
    other: list[Var] = field(default_factory=list)  # the one further tensor that they may read


def tail_of(flat: Flat, value: Var, axis: int, first: Call | None = None) -> Tail:
    """As many calls as a kernel can take in, whose output is `value` and has its channels on `axis`."""
    tail, example = Tail(), flat.examples[value]
    call = first or flat.sole_reader(flat.makers[value])
    while call and (steps := _steps(flat, call, value, example)):
        others = [operand for _, operand in steps if isinstance(operand, Var)]
        if others and (tail.other or others == [value] or not _is_like(flat.examples[others[0]], example)):
            break
        operands = [None if others else torch.as_tensor(operand, dtype=example.dtype) for _, operand in steps]
        if not all(operand is None or _is_per_channel(operand, example, axis) for operand in operands):
            break
        stages = [Stage(op, o if o is None else o.detach().clone()) for (op, _), o in zip(steps, operands, strict=True)]
        tail.stages += [stage for stage in stages if not (stage.equals("add", 0) or stage.equals("mul", 1))]
        tail.calls.append(call)
        tail.other += others
        value = call.outputs[0]
        call = flat.sole_reader(call)
    return tail


def grid_of(flat: Flat, maker: Call) -> Grid | None:
    """The 8-bit grid on which a quantizer has put the whole result of a call."""
    found = match(_ON_A_GRID, flat, maker)
    quantizer = found.nodes[0].target if found else None
    if not (isinstance(quantizer, ActivationQuantizer) and quantizer.rounding.target in (255, 256)):
        return None
    low, high = (quantizer.parts()[name].unique() for name in ("output_low", "output_high"))
    if len(low) > 1 or len(high) > 1 or not low <= 0 <= high or low == high:
        return None
    step = float(high - low) / (quantizer.rounding.target - 1)
    zero_point = -float(low) / step
    return Grid(step, round(zero_point)) if abs(zero_point - round(zero_point)) < 1e-4 else None


def _is_like(other: Any, example: Tensor) -> bool:
    return isinstance(other, Tensor) and (other.shape, other.dtype) == (example.shape, example.dtype)


def _is_per_channel(operand: Tensor, example: Tensor, axis: int) -> bool:
    sizes = enumerate(operand.shape, example.ndim - operand.ndim)
    channels = axis % example.ndim, example.size(axis)
    return operand.ndim <= example.ndim and all(size == 1 or (index, size) == channels for index, size in sizes)


def _steps(flat: Flat, call: Call, value: Var, example: Tensor) -> _Steps | None:
    """What a call does to `value`, if all of that are stages."""
    if found := next((each for each in find(_ARITHMETIC, flat, call) if each["x"] is value), None):
        operand = found["operand"]
        if isinstance(operand, Tensor) and operand.dtype != example.dtype:
            return None
        if flat.is_a(call, "Subtract"):
            return None if isinstance(operand, Var) else [("add", -operand)]
        return [("add" if flat.is_a(call, "Add") else "mul", operand)]
    module = callee(call)
    if module is None or call.reads != [value] or call.args[0] is not value:
        return None
    channels = [-1, *[1] * (example.ndim - 2)]
    match module:
        case nn.ReLU():
            return [("clamp_min", 0)]
        case nn.Hardswish():
            return [("hardswish", 0)]
        case nn.LeakyReLU():
            return [("prelu", module.negative_slope)]
        case nn.PReLU():
            return [("prelu", module.weight.reshape(channels))]
        case nn.modules.batchnorm._BatchNorm(running_mean=Tensor() as mean, running_var=Tensor() as var, affine=True):
            scale = module.weight * (var + module.eps).rsqrt()
            return [
                ("add", -mean.reshape(channels)),
                ("mul", scale.reshape(channels)),
                ("add", module.bias.view(channels)),
            ]
        case Op(op_type="Clamp"):
            return [("clamp_min", module.attrs.min), ("clamp_max", module.attrs.max)]
        case ActivationQuantizer() if isinstance(module.rounding.target, int) and example.dtype == torch.float32:
            return _quantizer_steps(module.rounding.target, **module.parts())
    return None


def _quantizer_steps(
    levels: int, input_low: Tensor, input_high: Tensor, output_low: Tensor, output_high: Tensor
) -> _Steps | None:
    """FakeQuantize's own order of arithmetic, which decides near-ties."""
    span = input_high - input_low
    if levels > _MOST_LEVELS or not (span > 1e-30).all():
        return None
    scale, step = torch.full_like(span, levels - 1) / span, (output_high - output_low) / (levels - 1)
    index: _Steps = [("clamp_min", input_low), ("clamp_max", input_high), ("mul", scale), ("add", -input_low * scale)]
    return [*index, ("round", 0), ("mul", step), ("add", output_low)]
