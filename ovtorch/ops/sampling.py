"""Ops that read an image at computed positions."""

from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from ovtorch.ops.base import Op
from ovtorch.ops.floating import as_float, round_like
from ovtorch.ops.padding import Window
from ovtorch.ops.registry import register_op


@register_op("GridSample", versions="v9")
class GridSample(Op):
    @dataclass(frozen=True)
    class Attributes:
        align_corners: bool = False
        mode: Literal["bilinear", "bicubic", "nearest"] = "bilinear"
        padding_mode: Literal["zeros", "border", "reflection"] = "zeros"

    def forward(self, x: Tensor, grid: Tensor) -> Tensor:
        attrs, dtype = self.attrs, torch.promote_types(as_float(x).dtype, grid.dtype)
        sampled = F.grid_sample(x.to(dtype), grid.to(dtype), attrs.mode, attrs.padding_mode, attrs.align_corners)
        # The runtime rounds 8-bit pixels and truncates wider integers.
        return (round_like(sampled, x) if x.element_size() == 1 else sampled).to(x.dtype)


@register_op("DeformableConvolution", versions=("v1", "v8"))
class DeformableConvolution(Op):
    """Samples the input once for each kernel element, which leaves a 1x1 convolution."""

    @dataclass(frozen=True)
    class Attributes(Window):
        group: int = 1
        deformable_group: int = 1
        bilinear_interpolation_pad: bool = False

        def __post_init__(self) -> None:
            super().__post_init__()
            if len(self.strides) != 2 or min(self.group, self.deformable_group) < 1:
                raise ValueError("it needs two strides, and at least one group and one deformable group")

    def forward(self, x: Tensor, offsets: Tensor, weight: Tensor, mask: Tensor | None = None) -> Tensor:
        attrs, (batch, _, height, width), out_sizes = self.attrs, x.shape, offsets.shape[2:]
        dtype = torch.promote_types(as_float(x).dtype, torch.float32)  # narrower floats can't hold a position
        kernel, planes = weight.shape[2:], batch * attrs.deformable_group
        rows, columns = (
            torch.arange(k, device=x.device)[:, None] * dilation + torch.arange(size, device=x.device) * stride - pad
            for k, dilation, size, stride, pad in zip(
                kernel, attrs.dilations, out_sizes, attrs.strides, attrs.pads(x.shape[2:], kernel).begin, strict=True
            )
        )
        down, right = offsets.to(dtype).reshape(planes, *kernel, 2, *out_sizes).unbind(3)
        rows = (down + rows[:, None, :, None]).flatten(1, 3)
        columns = (right + columns[None, :, None, :]).flatten(1, 3)
        grid = torch.stack([(2 * columns + 1) / width - 1, (2 * rows + 1) / height - 1], -1)
        edge = "zeros" if attrs.bilinear_interpolation_pad else "border"
        samples = F.grid_sample(x.to(dtype).reshape(planes, -1, height, width), grid, "bilinear", edge, False)
        gain = None if mask is None else mask.reshape(rows.shape)
        if not attrs.bilinear_interpolation_pad:
            inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
            gain = inside if gain is None else gain * inside
        samples = samples if gain is None else samples * gain[:, None]
        filters = as_float(weight).flatten(1)[:, :, None, None]
        patches = samples.to(filters.dtype).reshape(batch, -1, *out_sizes)
        return round_like(F.conv2d(patches, filters, groups=attrs.group), x)
