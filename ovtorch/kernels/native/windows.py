"""What the kernels that move a window over a sequence, an image or a volume share."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from ovtorch.kernels.frozen.base import Axis, Stage, Window
from ovtorch.kernels.native import library as c
from ovtorch.kernels.native import operands
from ovtorch.kernels.native.kernel import NativeKernel
from ovtorch.kernels.native.plan import Planner, Unplannable


class Axes(NamedTuple):
    """An image is a volume of one plane, and a sequence an image of one line."""

    d: Axis
    h: Axis
    w: Axis

    @classmethod
    def line(cls, count: int) -> Self:
        return cls(Axis(1, 1), Axis(1, 1), Axis(count, count))

    @property
    def taps(self) -> int:
        return math.prod(axis.kernel for axis in self)

    @property
    def pixels(self) -> int:
        """Of the output."""
        return math.prod(axis.output for axis in self)


class Windowed(NativeKernel):
    def __init__(self, stages: Sequence[Stage], window: Window, inputs: int, outputs: int) -> None:
        super().__init__(stages)
        self.window, self.inputs, self.outputs = window, inputs, outputs

    def shape(self, given: torch.Size) -> Sequence[int]:
        if len(given) != len(self.window.kernel) + 2 or given[1] != self.inputs:
            raise Unplannable
        axes = self.window.axes(given[2:])
        if any(axis.output < 1 or (self.window.border == "reflect" and axis.reach >= axis.input) for axis in axes):
            raise Unplannable
        return given[0], self.outputs, *(axis.output for axis in axes)

    def axes(self, x: Tensor) -> Axes:
        """For an input with its channels last."""
        return Axes(*[*Axes.line(1), *self.window.axes(x.shape[1:-1])][-3:])

    def pads_with_constant(self, axes: Axes) -> bool:
        return self.window.border == "constant" and any(axis.reach for axis in axes)

    def window_on(
        self, planner: Planner, x: Tensor, axes: Axes, padding: Tensor | float = 0.0, *, width: int = 1
    ) -> Any:
        """`padding` is what stands outside the input, as it is stored."""
        pixel = torch.as_tensor(padding, device="cpu").to(x.dtype).expand(x.size(-1))
        address = planner.hold(operands.per_channel(pixel.repeat(width)))
        return c.Window(operands.rows(planner, x), *axes, c.BORDERS.index(self.window.border), width, address)

    def zero_of(self, planner: Planner, x: Tensor) -> Tensor | float:
        grid = planner.grid_of(x)
        return grid.zero_point if grid else 0.0
