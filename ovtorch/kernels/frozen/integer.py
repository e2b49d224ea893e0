"""Convolutions and linear layers of int8 graphs. They take and give floats, and multiply integers."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from ovtorch.kernels.frozen.base import Kernel, Stage, Window
from ovtorch.kernels.frozen.native import NativeKernel
from ovtorch.kernels.frozen.portable import split_pads

_ONE_PIXEL = Window((1, 1), (1, 1), (1, 1), lambda _: (0, 0, 0, 0))


@dataclass(frozen=True)
class Grid:
    """The values `(code - zero_point) * step`, for codes from 0 to 255."""

    step: float
    zero_point: int


class IntegerDense(NativeKernel):
    """The input lies on `grid`, and the weight is `codes * scale`. Four channels' codes pass as one float."""

    def __init__(
        self,
        library: ctypes.CDLL,
        stages: Sequence[Stage],
        weight: tuple[Tensor, Tensor],
        bias: Tensor | None,
        window: Window | None,
        grid: Grid,
    ) -> None:
        (codes, scale), groups = weight, window.groups if window else 1
        super().__init__(library, "dense", stages, (codes.size(1) * groups // 4, len(codes)), window, bias)
        self.encode, self.grid = library.encode, grid
        rows = codes.movedim(1, -1).reshape(groups, len(codes) // groups, -1).contiguous()
        self.fields |= {
            "weights": self._in_panels(rows.view(torch.int32)),
            "scales": self._per_channel(scale * grid.step),
            "offsets": self._per_channel(-grid.zero_point * rows.sum(-1), torch.int32),
            "padding": grid.zero_point * 0x01010101,
        }

    @staticmethod
    def takes(library: ctypes.CDLL, codes: Tensor) -> bool:
        largest = max(int(codes.int().abs().max()), 1)
        return codes.size(1) % 4 == 0 and largest <= library.largest_code() and 255 * largest * codes[0].numel() < 2**31

    def __call__(self, x: Tensor, other: Tensor | None = None) -> Tensor:
        axis = 1 if self.window else -1
        if x.ndim <= axis or x.size(axis) != 4 * self.inputs:
            raise RuntimeError(f"expected {4 * self.inputs} channels, but got the shape {list(x.shape)}")
        stored, sizes = self._in_order(x), list(x.shape)
        del sizes[axis]
        words, scale, shift = x.new_empty((*sizes, self.inputs)), 1 / self.grid.step, self.grid.zero_point + 0.5
        self.encode(stored.data_ptr(), words.data_ptr(), x.numel(), scale, shift, torch.get_num_threads())
        return super().__call__(words.movedim(-1, axis), other)


class OneDnnInteger(Kernel):
    """The same through torch. oneDNN reorders the weight in every call unless it was packed for sizes like `x`'s."""

    def __init__(
        self,
        stages: Sequence[Stage],
        weight: tuple[Tensor, Tensor],
        bias: Tensor | None,
        window: Window | None,
        grid: Grid,
        x: Tensor,
    ) -> None:
        super().__init__(stages)
        codes, self.scale = weight
        self.grid, self.is_linear, self.window = grid, window is None, window or _ONE_PIXEL
        self.bias, self.zero_points = None if bias is None else bias.clone(), torch.zeros(len(codes), dtype=torch.long)
        codes = codes if window else codes[:, :, None, None]
        stride, dilation, groups = self.window.stride, self.window.dilation, self.window.groups
        self.inputs = codes.size(1) * groups
        image, padding = self._as_image(x)
        self.weight = torch.ops.onednn.qconv_prepack(
            codes, self.scale, grid.step, grid.zero_point, stride, padding, dilation, groups, image.shape
        )

    def layer(self, x: Tensor) -> Tensor:
        window, grid, (image, padding) = self.window, self.grid, self._as_image(x)
        if image.size(1) != self.inputs:
            raise RuntimeError(f"expected {self.inputs} channels, but got the shape {list(x.shape)}")
        codes = (image / grid.step).add_(grid.zero_point + 0.5).to(torch.uint8, memory_format=torch.channels_last)
        y = torch.ops.onednn.qconv_pointwise.default(
            *(codes, grid.step, grid.zero_point, self.weight, self.scale, self.zero_points),
            *(self.bias, window.stride, padding, window.dilation, window.groups),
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
        y = OneDnnInteger((), (codes, torch.ones(16)), None, None, Grid(1.0, 0), x)(x)
    except (AttributeError, RuntimeError):
        return False
    return bool((y == -16 * 255 * largest_code).all())
