"""What the kernels that move a window over an image or a sequence share."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ovtorch.kernels.frozen.base import Axis, Stage, Window
from ovtorch.kernels.native import library as c
from ovtorch.kernels.native import operands
from ovtorch.kernels.native.kernel import NativeKernel
from ovtorch.kernels.native.plan import Planner, Unplannable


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

    def axes(self, x: Tensor) -> tuple[Axis, Axis]:
        """For an input with its channels last. A sequence is an image of one line."""
        *_, h, w = Axis(1, 1), *self.window.axes(x.shape[1:-1])
        return h, w

    def pads_with_constant(self, h: Axis, w: Axis) -> bool:
        return self.window.border == "constant" and bool(h.reach or w.reach)

    def window_on(
        self, planner: Planner, x: Tensor, h: Axis, w: Axis, padding: Tensor | float = 0.0, *, width: int = 1
    ) -> Any:
        """`padding` is what stands outside the input, as it is stored."""
        pixel = torch.as_tensor(padding, device="cpu").to(x.dtype).expand(x.size(-1))
        address = planner.hold(operands.per_channel(pixel.repeat(width)))
        return c.Window(operands.rows(planner, x), h, w, c.BORDERS.index(self.window.border), width, address)

    def zero_of(self, planner: Planner, x: Tensor) -> Tensor | float:
        grid = planner.grid_of(x)
        return grid.zero_point if grid else 0.0
