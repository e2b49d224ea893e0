"""What every frozen kernel is: a layer, and the elementwise stages that follow it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

# For each stage, in the order of `Op` in native.cpp: the function, and its form that overwrites the first argument.
STAGES: dict[str, tuple[Callable[..., Tensor], Callable[..., Tensor]]] = {
    "add": (torch.add, Tensor.add_),
    "mul": (torch.mul, Tensor.mul_),
    "clamp_min": (torch.clamp_min, Tensor.clamp_min_),
    "clamp_max": (torch.clamp_max, Tensor.clamp_max_),
    "prelu": (torch._prelu_kernel, torch._prelu_kernel),
    "round": (lambda x, _: x.round(), lambda x, _: x.round_()),
    "hardswish": (lambda x, _: F.hardswish(x), lambda x, _: F.hardswish(x, inplace=True)),
}


@dataclass(frozen=True)
class Stage:
    """An elementwise step. Its operand is a scalar, has a value for each channel, or is the call's `other` if None."""

    op: str
    operand: Tensor | None

    def equals(self, op: str, number: float) -> bool:
        return self.op == op and self.operand is not None and bool((self.operand == number).all())


class Axis(NamedTuple):
    input: int
    output: int
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    pad: int = 0  # before the input


@dataclass(frozen=True)
class Window:
    """How a convolution or pool moves over its input."""

    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    pads: Callable[[Sequence[int]], Sequence[int]]  # from the input's spatial sizes to the argument of F.pad
    groups: int = 1

    def axes(self, sizes: Sequence[int]) -> list[Axis]:
        pads, axes = list(self.pads(sizes)), []
        geometry = (sizes, self.kernel, self.stride, self.dilation, pads[-2::-2], pads[::-2])
        for size, kernel, stride, dilation, begin, end in zip(*geometry, strict=True):
            if (room := size + begin + end - (kernel - 1) * dilation - 1) < 0:
                raise RuntimeError(f"the kernel {list(self.kernel)} is larger than the input {list(sizes)}")
            axes.append(Axis(size, room // stride + 1, kernel, stride, dilation, begin))
        return axes


@dataclass(frozen=True)
class Codes:
    """A matrix as `(codes - zero_point) * scale`, with codes from 0 up."""

    codes: Tensor  # uint8 [outputs, grids, grid size]
    scale: Tensor  # [outputs, grids]
    zero_point: Tensor
    bits: int


def run_stages(stages: Sequence[Stage], x: Tensor, other: Tensor | None, *, owned: bool = True) -> Tensor:
    """The stages as torch ops. If `owned`, they may overwrite `x`."""
    for stage in stages:
        operand: Any = other if stage.operand is None else stage.operand
        keeps_shape = operand.shape == x.shape if stage.operand is None else operand.ndim <= x.ndim
        x = STAGES[stage.op][owned and keeps_shape](x, operand)
        owned = True
    return x


class Kernel:
    """Called with the layer's input, and with the other tensor of a residual or gate if a stage takes one."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages = tuple(stages)

    def __call__(self, x: Tensor, other: Tensor | None = None) -> Tensor:
        return run_stages(self.stages, self.layer(x), other)

    def layer(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # it never changes
