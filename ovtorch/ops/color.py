"""Between RGB and the YUV 4:2:0 layouts of video (ITU-R BT.601, limited range). Images are NHWC."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ovtorch.ops.base import Op
from ovtorch.ops.floating import as_float
from ovtorch.ops.registry import register_op


def _to_pixels(values: Tensor, dtype: torch.dtype) -> Tensor:
    """Uses up `values`: on a whole frame, each further temporary costs as much as the arithmetic."""
    return values.clamp(0, 255) if dtype.is_floating_point else values.add_(0.5).clamp_(0, 255).to(dtype)


def _to_rgb(y: Tensor, u: Tensor, v: Tensor, *, reverse: bool) -> Tensor:
    batch, height, width, _ = y.shape
    u, v = (as_float(plane).reshape(batch, height // 2, 1, width // 2) - 128 for plane in (u, v))
    tints = [1.596 * v, -0.391 * u - 0.813 * v, 2.018 * u]
    tint = torch.stack(tints[::-1] if reverse else tints, 1) - 1.164 * 16
    # Each chroma value serves 2 by 2 pixels: it is repeated along a row and broadcast over two rows.
    luma = as_float(y).reshape(batch, 1, height // 2, 2, width)
    planes = torch.add(torch.stack([tint, tint], -1).flatten(4), luma, alpha=1.164)
    return _to_pixels(planes, y.dtype).flatten(2, 3).permute(0, 2, 3, 1)


def _split_planes(image: Tensor) -> tuple[Tensor, Tensor]:
    height = image.shape[1] * 2 // 3
    return image[:, :height], image[:, height:].flatten(1)


@register_op("NV12toRGB", versions="v8")
class NV12toRGB(Op):
    def forward(self, y: Tensor, uv: Tensor | None = None) -> Tensor:
        y, chroma = _split_planes(y) if uv is None else (y, uv.flatten(1))
        return _to_rgb(y, chroma[:, 0::2], chroma[:, 1::2], reverse="BGR" in self.op_type)


@register_op("I420toRGB", versions="v8")
class I420toRGB(Op):
    def forward(self, y: Tensor, u: Tensor | None = None, v: Tensor | None = None) -> Tensor:
        if u is None or v is None:
            y, chroma = _split_planes(y)
            u, v = chroma.unflatten(1, (2, -1)).unbind(1)
        return _to_rgb(y, u, v, reverse="BGR" in self.op_type)


@register_op("RGBtoNV12", versions="v17")
class RGBtoNV12(Op):
    @dataclass(frozen=True)
    class Attributes:
        single_plane: bool = True

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        batch, height, width, _ = image.shape
        channels = as_float(image).unbind(3)
        r, g, b = channels[::-1] if "BGR" in self.op_type else channels
        y = _to_pixels(0.257 * r + 0.504 * g + 0.098 * b + 16, image.dtype)[..., None]
        uv = torch.stack([-0.148 * r - 0.291 * g + 0.439 * b, 0.439 * r - 0.368 * g - 0.071 * b], -1) + 128
        uv = _to_pixels(uv.clamp(0, 255).reshape(batch, height // 2, 2, width // 2, 2, 2).mean((2, 4)), image.dtype)
        return (torch.cat([y, uv.reshape(batch, -1, width, 1)], 1),) if self.attrs.single_plane else (y, uv)


@register_op("NV12toBGR", versions="v8")
class NV12toBGR(NV12toRGB):
    pass


@register_op("I420toBGR", versions="v8")
class I420toBGR(I420toRGB):
    pass


@register_op("BGRtoNV12", versions="v17")
class BGRtoNV12(RGBtoNV12):
    pass
