"""Elementwise statements as stages of the kernel before them."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from ovtorch.build.codegen import Statement
from ovtorch.build.quantized.quantizers import ActivationQuantizer
from ovtorch.build.steps import Var
from ovtorch.deploy.freezing.flat import Flat, callee
from ovtorch.kernels.frozen.base import Stage
from ovtorch.kernels.frozen.integer import Grid
from ovtorch.ops.base import Op

_Steps = list[tuple[str, Any]]
_MOST_LEVELS = 1 << 16


@dataclass
class Tail:
    """The elementwise statements after a value."""

    statements: list[Statement] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)
    other: list[Var] = field(default_factory=list)  # the one further tensor that they may read


def tail_of(flat: Flat, value: Var, axis: int, first: Statement | None = None) -> Tail:
    """As many statements as a kernel can take in, whose output is `value` and has its channels on `axis`."""
    tail, example = Tail(), flat.examples[value]
    statement = first or flat.sole_reader(value)
    while statement and (steps := _steps(statement, value, example)):
        others = [operand for _, operand in steps if isinstance(operand, Var)]
        if others and (tail.other or others == [value] or not _is_like(flat.examples[others[0]], example)):
            break
        operands = [None if others else torch.as_tensor(operand, dtype=example.dtype) for _, operand in steps]
        if not all(operand is None or _is_per_channel(operand, example, axis) for operand in operands):
            break
        stages = [Stage(op, o if o is None else o.detach().clone()) for (op, _), o in zip(steps, operands, strict=True)]
        tail.stages += [stage for stage in stages if not (stage.equals("add", 0) or stage.equals("mul", 1))]
        tail.statements.append(statement)
        tail.other += others
        value = statement.outputs[0]
        statement = flat.sole_reader(value)
    return tail


def grid_of(flat: Flat, value: Var) -> Grid | None:
    """The 8-bit grid on which a quantizer has put all of `value`."""
    maker = flat.makers.get(value)
    while maker and (type(callee(maker)) is nn.MaxPool2d or maker.template.startswith(("_0.reshape", "_0.flatten"))):
        maker = flat.makers.get(maker.reads[0]) if maker.reads else None
    quantizer = callee(maker)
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


def _steps(statement: Statement, value: Var, example: Tensor) -> _Steps | None:
    """What a statement does to `value`, if all of that are stages."""
    if statement.template in ("_0 + _1", "_0 * _1"):
        operand = statement.args[statement.args[0] is value]
        if isinstance(operand, Tensor) and operand.dtype != example.dtype:
            return None
        return [("add" if "+" in statement.template else "mul", operand)]
    if statement.template == "_0 - _1" and not isinstance(statement.args[1], Var):
        return [("add", -statement.args[1])]
    module = callee(statement)
    if module is None or statement.reads != [value] or statement.args[1] is not value:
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
