"""Pools and resizing."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ovtorch.kernels.frozen.base import Axis, Stage, Window
from ovtorch.kernels.native import layout, operands
from ovtorch.kernels.native import library as c
from ovtorch.kernels.native.epilogue import epilogue
from ovtorch.kernels.native.kernel import NativeKernel
from ovtorch.kernels.native.norms import mean_of
from ovtorch.kernels.native.plan import Planner, Unplannable
from ovtorch.kernels.native.windows import Axes, Windowed

Taps = tuple[Tensor, Tensor]
"""For each position of a resized axis, the inputs that make it and their weights. Both are [positions, taps]."""


class _Pool(Windowed):
    """`compute` is the layer in torch."""

    def __init__(self, stages: Sequence[Stage], channels: int, window: Window, compute: Callable[..., Tensor]) -> None:
        super().__init__(stages, window, channels, channels)
        self.compute = compute

    def layer(self, x: Tensor) -> Tensor:
        return self.compute(x)

    def slide(self, planner: Planner, fold: str, x: Tensor, axes: Axes, ending: Any, start: float) -> None:
        """`start` is where the fold starts, and stands for padding too."""
        count = len(x) * axes.pixels
        parameters = c.Channelwise(
            self.window_on(planner, x, axes, 0 if planner.grid_of(x) else start),
            operands.tiling(planner, count, self.outputs, most_rows=c.BLOCK if axes.taps < 64 else 8),
            ending,
            c.FOLDS.index(fold),
            0,
            planner.hold(operands.per_channel(torch.full([self.outputs], start, dtype=torch.float32, device="cpu"))),
        )
        planner.add("channelwise", parameters, count * math.ceil(self.outputs / planner.lanes) * (2 * axes.taps + 8))


class MaxPool(_Pool):
    @staticmethod
    def takes(axes: Sequence[Axis]) -> bool:
        """Not if a window may hold only padding."""
        return all(axis.reach < (axis.kernel if axis.dilation == 1 else 1) for axis in axes)

    def emit(self, planner: Planner, x: Tensor, y: Tensor, stages: Sequence[Stage], others: Sequence[Tensor]) -> None:
        d, h, w = axes = self.axes(x)
        if not self.takes(axes):
            raise Unplannable
        x = layout.as_rows(planner, x)
        if h.kernel * w.kernel / (h.kernel + w.kernel * h.stride) > 2:  # the lines first, and then the columns
            lines = planner.new((len(x), d.input, h.input, w.output, self.outputs), None, planner.grid_of(x))
            ending = epilogue(planner, x, lines, operands.decoding(planner, x))
            self.slide(
                planner, "maximum", x, Axes(Axis(d.input, d.input), Axis(h.input, h.input), w), ending, -math.inf
            )
            x, axes = lines, Axes(d, h, Axis(w.output, w.output))
        ending = epilogue(planner, x, y, [*operands.decoding(planner, x), *stages], others)
        self.slide(planner, "maximum", x, axes, ending, -math.inf)


class AvgPool(_Pool):
    def __init__(
        self,
        stages: Sequence[Stage],
        channels: int,
        window: Window,
        compute: Callable[..., Tensor],
        counts_padding: Callable[[Sequence[int]], bool],
    ) -> None:
        super().__init__(stages, channels, window, compute)
        self.counts_padding = counts_padding
        self.division = Stage("div", torch.tensor(math.prod(window.kernel), dtype=torch.float32))

    def emit(self, planner: Planner, x: Tensor, y: Tensor, stages: Sequence[Stage], others: Sequence[Tensor]) -> None:
        axes = self.axes(x)
        if all(axis == Axis(axis.input, 1, axis.input, axis.stride) for axis in axes):
            layout.pointwise(planner, mean_of(planner, x), y, [*operands.decoding(planner, x), *stages], others)
            return
        is_padded = self.pads_with_constant(axes)
        x = layout.stored_as(planner, x) if is_padded else layout.as_rows(planner, x)
        divides = not is_padded or self.counts_padding(x.shape[1:-1])
        stages = [*([self.division] if divides else []), *operands.decoding(planner, x), *stages]
        self.slide(planner, "sum" if divides else "mean_inside", x, axes, epilogue(planner, x, y, stages, others), 0.0)


class Resize(NativeKernel):
    """Its second argument holds the layer's settings, such as the sizes.

    `taps(shape, *settings)` gives those of both axes of an image, or None if the layer does anything else.
    """

    arity = 2

    def __init__(
        self, stages: Sequence[Stage], compute: Callable[..., Tensor], taps: Callable[..., Sequence[Taps] | None]
    ) -> None:
        super().__init__(stages)
        self.compute, self.taps = compute, taps

    def layer(self, x: Tensor, settings: Sequence[Any] = ()) -> Tensor:
        return self.compute(x, *settings).clone()

    def shape(self, given: torch.Size, settings: Sequence[Any] = ()) -> Sequence[int]:
        if not (taps := self.taps(given, *settings)):
            raise Unplannable
        return *given[:2], *(len(indices) for indices, _ in taps)

    def emit(
        self,
        planner: Planner,
        x: Tensor,
        y: Tensor,
        stages: Sequence[Stage],
        others: Sequence[Tensor],
        settings: Sequence[Any] = (),
    ) -> None:
        x, taps = layout.as_rows(planner, x), self.taps(x.movedim(-1, 1).shape, *settings) or ()
        h, w = (
            c.Sampling(size, *indices.shape, planner.hold(indices.contiguous()), planner.hold(weights.contiguous()))
            for size, (indices, weights) in zip(x.shape[1:3], taps, strict=True)
        )
        ending = epilogue(planner, x, y, [*operands.decoding(planner, x), *stages], others, spreads_nan=True)
        tiling = operands.tiling(planner, y.numel() // y.size(-1), y.size(-1))
        parameters = c.Resize(operands.rows(planner, x), tiling, ending, h, w)
        planner.add("resize", parameters, operands.work_of(planner, y, 4 * h.taps * w.taps + 8))
