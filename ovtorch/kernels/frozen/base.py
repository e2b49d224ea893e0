"""What every frozen kernel is: a layer, and the elementwise stages that follow it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

SAVED = -1
"""As a stage's operand, the value that the last "save" stage saw."""

# In the order of `Op` in epilogue.h. Each takes the value and the operand, and may overwrite the value.
STAGES: dict[str, Callable[[Tensor, Any], Tensor]] = {
    "add": Tensor.add_,
    "sub": Tensor.sub_,
    "sub_from": Tensor.__rsub__,
    "mul": Tensor.mul_,
    "div": Tensor.div_,
    "clamp_min": Tensor.clamp_min_,
    "clamp_max": Tensor.clamp_max_,
    "prelu": torch._prelu_kernel,
    "elu": lambda x, alpha: F.elu_(x, float(alpha)),
    "round": lambda x, _: x.round_(),
    "square": lambda x, _: x.square_(),
    "hardswish": lambda x, _: F.hardswish(x, inplace=True),
    "sigmoid": lambda x, _: x.sigmoid_(),
    "silu": lambda x, _: F.silu(x, inplace=True),
    "tanh": lambda x, _: x.tanh_(),
    "gelu": lambda x, _: F.gelu(x),
    "gelu_tanh": lambda x, _: F.gelu(x, approximate="tanh"),
    "mish": lambda x, _: F.mish(x, inplace=True),
    "save": lambda x, _: x,
}
_OUT_OF_PLACE: dict[str, Callable[..., Tensor]] = STAGES | {
    "add": torch.add,
    "sub": torch.sub,
    "mul": torch.mul,
    "div": torch.div,
}


@dataclass(frozen=True, eq=False)
class Stage:
    """An elementwise step.

    Its operand is a tensor with one value or one for each channel, the position of one of the call's other tensors, or
    `SAVED`.
    """

    op: str
    operand: Tensor | int | None = None

    @cached_property
    def values(self) -> Tensor:
        """A constant operand as a vector, which has one element if all channels have the same."""
        assert isinstance(self.operand, Tensor)
        values = self.operand.flatten()
        return values[:1] if bool((values == values[0]).all()) else values

    @cached_property
    def number(self) -> float | None:
        return float(self.values) if isinstance(self.operand, Tensor) and len(self.values) == 1 else None

    @property
    def other(self) -> int | None:
        return self.operand if isinstance(self.operand, int) and self.operand != SAVED else None

    def equals(self, op: str, number: float) -> bool:
        return self.op == op and self.number == number


def run_stages(stages: Sequence[Stage], x: Tensor, others: Sequence[Tensor] = ()) -> Tensor:
    """The stages as torch ops, which may overwrite `x`."""
    operands = [*others, x]
    for stage in stages:
        operand = operands[stage.operand] if isinstance(stage.operand, int) else stage.operand
        if stage.op == "save":
            operands[SAVED] = x.clone()
        may_grow = operand is not None and (operand.ndim > x.ndim or operand.numel() > 1) and operand.shape != x.shape
        x = (_OUT_OF_PLACE if may_grow else STAGES)[stage.op](x, operand)
    return x


@dataclass(frozen=True)
class Grid:
    """The values `low + code * step`, for codes from 0 to 255. Both have one number, or one for each channel."""

    step: tuple[float, ...]
    low: tuple[float, ...]

    @property
    def is_uniform(self) -> bool:
        return len(self.step) == 1

    @cached_property
    def zero_point(self) -> Tensor:
        """The code that is nearest to zero."""
        return (-_doubles(self.low) / _doubles(self.step)).round().clamp(0, 255)

    @cached_property
    def near_zero(self) -> Tensor:
        """The value of that code."""
        return _doubles(self.low) + self.zero_point * _doubles(self.step)

    @cached_property
    def has_zero(self) -> bool:
        return bool((self.near_zero.abs() < 1e-4 * _doubles(self.step)).all())

    @cached_property
    def decoding(self) -> tuple[Stage, Stage]:
        return Stage("mul", _doubles(self.step).float()), Stage("add", _doubles(self.low).float())

    @cached_property
    def encoding(self) -> tuple[Stage, Stage]:
        """For values on the grid. The results lie close to whole numbers."""
        step, low = _doubles(self.step), _doubles(self.low)
        return Stage("mul", (1 / step).float()), Stage("sub", (low / step).float())


def _doubles(values: tuple[float, ...]) -> Tensor:
    return torch.tensor(values, dtype=torch.float64, device="cpu")


class Axis(NamedTuple):
    input: int
    output: int
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    pad: int = 0  # before the input

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def is_identity(self) -> bool:
        """Whether each output reads just the input at its own position."""
        return self == Axis(self.input, self.input)

    @property
    def reach(self) -> int:
        """How far the windows go beyond the input, on the side where they go further."""
        return max(self.pad, (self.output - 1) * self.stride + self.span - self.pad - self.input, 0)


Border = Literal["constant", "reflect", "replicate"]


@dataclass(frozen=True)
class Window:
    """How a convolution or pool moves over its input."""

    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    pads: Callable[[Sequence[int]], Sequence[int]]  # from the input's spatial sizes to the argument of F.pad
    groups: int = 1
    border: Border = "constant"

    def axes(self, sizes: Sequence[int]) -> list[Axis]:
        pads, axes = list(self.pads(sizes)), []
        geometry = (sizes, self.kernel, self.stride, self.dilation, pads[-2::-2], pads[::-2])
        for size, kernel, stride, dilation, begin, end in zip(*geometry, strict=True):
            room = size + begin + end - (kernel - 1) * dilation - 1
            axes.append(Axis(size, room // stride + 1, kernel, stride, dilation, begin))
        return axes

    def padded(self, x: Tensor, value: float | None = None) -> Tensor:
        return F.pad(x, list(self.pads(x.shape[2:])), self.border, value)


@dataclass(frozen=True)
class Weight:
    """Floats, or int8 codes with a scale for each output channel."""

    values: Tensor
    scale: Tensor | None = None

    def floats(self) -> Tensor:
        if self.scale is None:
            return self.values.float()
        return self.values * self.scale.view(-1, *[1] * (self.values.ndim - 1))


@dataclass(frozen=True)
class Codes:
    """A matrix as `(codes - zero_point) * scale`, with codes from 0 up."""

    codes: Tensor  # uint8 [outputs, grids, grid size]
    scale: Tensor  # [outputs, grids]
    zero_point: Tensor
    bits: int


class Kernel:
    """Called with the layer's arguments, and then with the other tensors that its stages take."""

    arity = 1

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages = tuple(stages)

    def __call__(self, *args: Any) -> Tensor:
        return run_stages(self.stages, self.layer(*args[: self.arity]), args[self.arity :])

    def layer(self, x: Tensor) -> Tensor:
        """Its result is a new tensor."""
        raise NotImplementedError

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # it never changes
