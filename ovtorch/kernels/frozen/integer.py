"""Convolutions and linear layers of int8 graphs, through oneDNN. They take and give floats, and multiply integers."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.kernels.frozen.base import Grid, Kernel, Stage, Weight, Window
from ovtorch.kernels.frozen.portable import split_pads

_ONE_PIXEL = Window((1, 1), (1, 1), (1, 1), lambda _: (0, 0, 0, 0))


class OneDnnInteger(Kernel):
    """The input lies on `grid`, which is uniform and has a zero.

    oneDNN reorders the weight in every call unless it was packed for sizes like `x`'s.
    """

    def __init__(
        self,
        stages: Sequence[Stage],
        weight: Weight,
        bias: Tensor | None,
        window: Window | None,
        grid: Grid,
        x: Tensor,
    ) -> None:
        super().__init__(stages)
        assert weight.scale is not None
        codes, self.scale = weight.values, weight.scale
        self.step, self.zero_point = grid.step[0], int(grid.zero_point)
        self.is_linear, self.window = window is None, window or _ONE_PIXEL
        self.bias, self.zero_points = None if bias is None else bias.clone(), torch.zeros(len(codes), dtype=torch.long)
        codes = codes if window else codes[:, :, None, None]
        stride, dilation, groups = self.window.stride, self.window.dilation, self.window.groups
        self.floats = Weight(codes, self.scale).floats
        self.inputs = codes.size(1) * groups
        image, padding = self._as_image(x)
        self.weight = torch.ops.onednn.qconv_prepack(
            codes, self.scale, self.step, self.zero_point, stride, padding, dilation, groups, image.shape
        )

    def layer(self, x: Tensor) -> Tensor:
        window, (image, padding) = self.window, self._as_image(x)
        if image.size(1) != self.inputs:
            raise RuntimeError(f"expected {self.inputs} channels, but got the shape {list(x.shape)}")
        geometry = self.bias, window.stride, padding, window.dilation, window.groups
        if image.sum().isnan():  # no code stands for it
            y = F.conv2d(image, self.floats(), *geometry)
        else:
            codes = (image / self.step).add_(self.zero_point + 0.5).to(torch.uint8, memory_format=torch.channels_last)
            y = torch.ops.onednn.qconv_pointwise.default(
                *(codes, self.step, self.zero_point, self.weight, self.scale, self.zero_points, *geometry),
                *(1.0, 0, torch.float32, "none", [], ""),
            )
        return y.movedim(1, -1).reshape(*x.shape[:-1], len(self.scale)) if self.is_linear else y

    def _as_image(self, x: Tensor) -> tuple[Tensor, list[int]]:
        return split_pads(self.window, x.reshape(1, 1, -1, x.size(-1)).movedim(-1, 1) if self.is_linear else x)


@cache
def onednn_is_exact(largest_code: int) -> bool:
    """Whether the kernel is there, and exact for such weights. Without VNNI, sums of two products stop at 16 bits."""
    codes, x = torch.full((16, 16), -largest_code, dtype=torch.int8), torch.full((8, 16), 255.0)
    try:
        y = OneDnnInteger((), Weight(codes, torch.ones(16)), None, None, Grid((1.0,), (0.0,)), x)(x)
    except (AttributeError, RuntimeError):
        return False
    return bool((y == -16 * 255 * largest_code).all())
