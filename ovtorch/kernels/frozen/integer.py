"""Convolutions and linear layers of int8 graphs, through oneDNN's integer kernel."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from ovtorch.kernels.frozen.base import Kernel, Stage, Window
from ovtorch.kernels.frozen.native import Pointwise
from ovtorch.kernels.frozen.portable import split_pads

_ONE_PIXEL = Window((1, 1), (1, 1), (1, 1), lambda _: (0, 0, 0, 0))


@dataclass(frozen=True)
class Grid:
    """The values `(code - zero_point) * step`, for codes from 0 to 255."""

    step: float
    zero_point: int


class IntegerLayer(Kernel):
    """Takes and gives floats. Its input lies on `grid`, and its weight is `codes * scale`."""

    def __init__(
        self,
        library: ctypes.CDLL | None,
        stages: Sequence[Stage],
        weight: tuple[Tensor, Tensor],
        bias: Tensor | None,
        window: Window | None,
        grid: Grid,
    ) -> None:
        super().__init__(stages)
        codes, self.scale = weight
        self.library, self.grid, self.is_linear, self.window = library, grid, window is None, window or _ONE_PIXEL
        self.bias, self.zero_points = None if bias is None else bias.clone(), torch.zeros(len(codes), dtype=torch.long)
        codes = codes if window else codes[:, :, None, None]
        stride, dilation, groups = self.window.stride, self.window.dilation, self.window.groups
        self.inputs = codes.size(1) * groups
        self.weight = torch.ops.onednn.qconv_prepack(
            codes, self.scale, grid.step, grid.zero_point, stride, [0, 0], dilation, groups, None
        )
        self.rest = library and stages and Pointwise(library, stages, len(codes), on_images=window is not None)

    def __call__(self, x: Tensor, other: Tensor | None = None) -> Tensor:
        return self.rest(self.layer(x), other) if self.rest else super().__call__(x, other)

    def layer(self, x: Tensor) -> Tensor:
        window, grid = self.window, self.grid
        image, padding = split_pads(window, x.reshape(1, 1, -1, x.size(-1)).movedim(-1, 1) if self.is_linear else x)
        if image.size(1) != self.inputs:
            raise RuntimeError(f"expected {self.inputs} channels, but got the shape {list(x.shape)}")
        y = torch.ops.onednn.qconv_pointwise.default(
            *(self._encode(image), grid.step, grid.zero_point, self.weight, self.scale, self.zero_points),
            *(self.bias, window.stride, padding, window.dilation, window.groups),
            *(1.0, 0, torch.float32, "none", [], ""),
        )
        return y.movedim(1, -1).reshape(*x.shape[:-1], len(self.scale)) if self.is_linear else y

    def _encode(self, x: Tensor) -> Tensor:
        x, scale, shift = (
            x.contiguous(memory_format=torch.channels_last),
            1 / self.grid.step,
            self.grid.zero_point + 0.5,
        )
        if self.library is None or x.dtype != torch.float32:
            return (x * scale).add_(shift).to(torch.uint8)
        codes = torch.empty_like(x, dtype=torch.uint8)
        self.library.encode(x.data_ptr(), codes.data_ptr(), x.numel(), scale, shift, torch.get_num_threads())
        return codes


@cache
def is_exact(largest_code: int) -> bool:
    """Whether the kernel is there, and exact for such weights. Without VNNI, sums of two products stop at 16 bits."""
    codes = torch.full((16, 16), -largest_code, dtype=torch.int8)
    try:
        y = IntegerLayer(None, (), (codes, torch.ones(16)), None, None, Grid(1.0, 0))(torch.full((8, 16), 255.0))
    except (AttributeError, RuntimeError):
        return False
    return bool((y == -16 * 255 * largest_code).all())
