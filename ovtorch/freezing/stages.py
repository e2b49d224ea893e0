"""Elementwise calls as stages of the kernel before them."""

import operator
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ovtorch.freezing.flat import Flat, callee
from ovtorch.kernels.frozen.base import SAVED, Stage
from ovtorch.layers.quantizers import ActivationQuantizer
from ovtorch.ops.base import Op
from ovtorch.program.nodes import Call, Var

_Steps = list[tuple[str, Any]]
_MOST_LEVELS = 1 << 16
# The stage for when the value is on the left, and for when it is on the right.
_ARITHMETIC = {
    operator.add: ("add", "add"),
    operator.mul: ("mul", "mul"),
    operator.sub: ("sub", "sub_from"),
    operator.truediv: ("div", None),
}
_ACTIVATIONS: dict[Any, _Steps] = {
    nn.ReLU: [("clamp_min", 0)],
    nn.Hardswish: [("hardswish", None)],
    nn.Sigmoid: [("sigmoid", None)],
    nn.SiLU: [("silu", None)],
    nn.Tanh: [("tanh", None)],
    F.gelu: [("gelu", None)],
    operator.neg: [("mul", -1)],
    "HSigmoid": [("add", 3), ("clamp_min", 0), ("clamp_max", 6), ("div", 6)],
    "Mish": [("mish", None)],
}


@dataclass(frozen=True)
class Tail:
    """The elementwise calls after a value."""

    calls: tuple[Call, ...] = ()
    stages: tuple[Stage, ...] = ()
    others: tuple[Var | Tensor, ...] = ()  # the further tensors that they read


@dataclass(frozen=True)
class TailFinder:
    """For a kernel whose result is like `example`, with its channels on `axis`, and which computes in `dtype`."""

    flat: Flat
    example: Tensor
    axis: int
    dtype: torch.dtype
    takes_others: bool = True

    def after(self, value: Var, tail: Tail = Tail()) -> Tail:
        """As many calls as the kernel can take in."""
        while longer := self._next(tail, value) or self._fork(tail, value):
            tail, value = longer, longer.calls[-1].outputs[0]
        return tail

    def starting_with(self, call: Call, value: Var) -> Tail:
        """The same from a call on `value`, which others may read too."""
        first = self._with(Tail(), call, value)
        return self.after(call.outputs[0], first) if first else Tail()

    def _readers(self, value: Var) -> list[Call]:
        return [] if value in self.flat.results else self.flat.readers[value]

    def _next(self, tail: Tail, value: Var, saved: Var | None = None) -> Tail | None:
        readers = self._readers(value)
        return self._with(tail, readers[0], value, saved) if len(readers) == 1 else None

    def _fork(self, tail: Tail, value: Var) -> Tail | None:
        """Two readers that meet again, as in `x * sigmoid(x)`."""
        readers, saving = self._readers(value), Tail(tail.calls, (*tail.stages, Stage("save")), tail.others)
        for first, last in permutations(readers) if len(readers) == 2 else ():
            longer = self._with(saving, first, value)
            while longer and longer.calls[-1] is not last:
                longer = self._next(longer, longer.calls[-1].outputs[0], value)
            if longer:
                return longer
        return None

    def _with(self, tail: Tail, call: Call, value: Var, saved: Var | None = None) -> Tail | None:
        steps = _steps(call, value, self.example)
        if not steps or not _is_like(self.flat.examples[call.outputs[0]], self.example):
            return None
        if any(op == "round" for op, _ in steps) and self.dtype != torch.float32:
            return None
        stages, others = list(tail.stages), list(tail.others)
        for op, operand in steps:
            if operand is None or operand is saved:
                stages.append(Stage(op, None if operand is None else SAVED))
            elif isinstance(operand, int | float) or (isinstance(operand, Tensor) and self._is_per_channel(operand)):
                stages.append(Stage(op, torch.as_tensor(operand, dtype=self.dtype).detach().clone()))
            elif call.target in _ARITHMETIC and operand is not value and self._may_read(operand):
                stages.append(Stage(op, len(others)))
                others.append(operand)
            else:
                return None
        return Tail((*tail.calls, call), tuple(stages), tuple(others))

    def _is_per_channel(self, operand: Tensor) -> bool:
        sizes = enumerate(operand.shape, self.example.ndim - operand.ndim)
        channels = self.axis % self.example.ndim, self.example.size(self.axis)
        return all(size == 1 or (index, size) == channels for index, size in sizes)

    def _may_read(self, operand: Any) -> bool:
        other = self.flat.examples[operand] if isinstance(operand, Var) else operand
        return self.takes_others and isinstance(other, Tensor) and other.dtype == self.example.dtype


def is_elementwise(call: Call) -> bool:
    """Whether it is arithmetic or a quantizer."""
    return call.target in _ARITHMETIC or isinstance(callee(call), ActivationQuantizer)


def _is_like(other: Any, example: Tensor) -> bool:
    return isinstance(other, Tensor) and (other.shape, other.dtype) == (example.shape, example.dtype)


def _steps(call: Call, value: Var, example: Tensor) -> _Steps | None:
    """What a call does to `value`, if all of that are stages."""
    if _squares(call, value):
        return [("square", None)]
    if call.target in _ARITHMETIC:
        sides = zip(_ARITHMETIC[call.target], call.args, reversed(call.args), strict=True)
        return next(([(op, operand)] for op, own, operand in sides if op and own is value), None)
    if call.reads != [value] or call.args[0] is not value or call.kwargs:
        return None
    module, constants, channels = callee(call), call.args[1:], [-1, *[1] * (example.ndim - 2)]
    match module:
        case nn.LeakyReLU():
            return [("prelu", module.negative_slope)]
        case nn.PReLU():
            return [("prelu", module.weight.reshape(channels if len(module.weight) > 1 else []))]
        case nn.GELU():
            return [("gelu_tanh" if module.approximate == "tanh" else "gelu", None)]
        case nn.modules.batchnorm._BatchNorm(running_mean=Tensor() as mean, running_var=Tensor() as var, affine=True):
            scale = module.weight * (var + module.eps).rsqrt()
            return [("sub", mean.view(channels)), ("mul", scale.view(channels)), ("add", module.bias.view(channels))]
        case Op(op_type="Clamp"):
            return [("clamp_min", module.attrs.min), ("clamp_max", module.attrs.max)]
        case Op(op_type="Elu"):
            return [("elu", module.attrs.alpha)]
        case Op(op_type="HardSigmoid"):
            return [("mul", constants[0]), ("add", constants[1]), ("clamp_min", 0), ("clamp_max", 1)]
        case Op(op_type="Maximum" | "Minimum") if not constants[0].isnan().any():
            return [("clamp_min" if module.op_type == "Maximum" else "clamp_max", constants[0])]
        case Op(op_type="Swish") if all((beta == 1).all() for beta in constants):
            return [("silu", None)]
        case ActivationQuantizer() if isinstance(module.rounding.target, int):
            return _quantizer_steps(module.rounding.target, **module.parts())
        case Op():
            return _ACTIVATIONS.get(module.op_type)
    return _ACTIVATIONS.get(call.target if module is None else type(module))


def _squares(call: Call, value: Var) -> bool:
    if call.target not in (operator.mul, operator.pow) or call.args[0] is not value:
        return False
    return (
        call.args[1] is value
        if call.target is operator.mul
        else isinstance(call.args[1], int | float) and call.args[1] == 2
    )


def _quantizer_steps(
    levels: int, input_low: Tensor, input_high: Tensor, output_low: Tensor, output_high: Tensor
) -> _Steps | None:
    """FakeQuantize's own order of arithmetic, which decides near-ties."""
    span = input_high - input_low
    if levels > _MOST_LEVELS or not (span > 1e-30).all():
        return None
    scale, step = torch.full_like(span, levels - 1) / span, (output_high - output_low) / (levels - 1)
    index: _Steps = [("clamp_min", input_low), ("clamp_max", input_high), ("mul", scale), ("sub", input_low * scale)]
    return [*index, ("round", None), ("mul", step), ("add", output_low)]
