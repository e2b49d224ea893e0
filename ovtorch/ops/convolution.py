"""Convolutions: plain, grouped, transposed and binary."""

from dataclasses import dataclass
from typing import Literal

import torch.nn.functional as F
from torch import Tensor

from ovtorch.ir.errors import IRError
from ovtorch.ops.base import HostInts, Op
from ovtorch.ops.floating import as_float, round_like
from ovtorch.ops.padding import TransposedWindow, Window
from ovtorch.ops.registry import register_op


def convolve(x: Tensor, weight: Tensor, window: Window, groups: int = 1, pad_value: float = 0) -> Tensor:
    pads = window.pads(x.shape[2:], weight.shape[2:])
    native = pads.is_even and pad_value == 0
    data = as_float(x if native else pads.apply(x, pad_value))
    conv = (F.conv1d, F.conv2d, F.conv3d)[x.ndim - 3]
    padding = pads.begin if native else 0
    return round_like(conv(data, as_float(weight), None, window.strides, padding, window.dilations, groups), x)


def convolve_transposed(
    x: Tensor, weight: Tensor, window: TransposedWindow, output_shape: list[int] | None, groups: int = 1
) -> Tensor:
    crops = window.crops(x.shape[2:], weight.shape[2:], output_shape)
    extra = window.torch_output_padding(crops)
    conv = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[x.ndim - 3]
    operands = as_float(x), as_float(weight), None, window.strides
    if extra is not None:
        return round_like(conv(*operands, crops.begin, extra, groups, window.dilations), x)
    whole = conv(*operands, 0, 0, groups, window.dilations)
    # Grow before cutting: a crop may reach past the result, into the output padding.
    grown = F.pad(whole, [(abs(crop) - crop) // 2 for crop in crops.flat])
    return round_like(F.pad(grown, [-((abs(crop) + crop) // 2) for crop in crops.flat]), x)


@register_op("Convolution", versions="v1")
class Convolution(Op):
    Attributes = Window

    def forward(self, x: Tensor, weight: Tensor) -> Tensor:
        return convolve(x, weight, self.attrs)


@register_op("GroupConvolution", versions="v1")
class GroupConvolution(Op):
    Attributes = Window

    def forward(self, x: Tensor, weight: Tensor) -> Tensor:
        return convolve(x, weight.flatten(0, 1), self.attrs, groups=weight.shape[0])


@register_op("ConvolutionBackpropData", versions="v1")
class ConvolutionBackpropData(Op):
    Attributes = TransposedWindow

    def forward(self, x: Tensor, weight: Tensor, output_shape: HostInts | None = None) -> Tensor:
        return convolve_transposed(x, weight, self.attrs, output_shape)


@register_op("GroupConvolutionBackpropData", versions="v1")
class GroupConvolutionBackpropData(Op):
    Attributes = TransposedWindow

    def forward(self, x: Tensor, weight: Tensor, output_shape: HostInts | None = None) -> Tensor:
        return convolve_transposed(x, weight.flatten(0, 1), self.attrs, output_shape, groups=weight.shape[0])


@register_op("BinaryConvolution", versions="v1")
class BinaryConvolution(Op):
    """A convolution of signs: a positive input or a set bit counts as 1, anything else as -1."""

    discontinuous = True

    @dataclass(frozen=True)
    class Attributes(Window):
        mode: Literal["xnor-popcount"] = "xnor-popcount"
        pad_value: float = 0.0

        def __post_init__(self) -> None:
            super().__post_init__()
            if self.pad_value not in (-1, 0, 1):
                raise ValueError("pad_value must be -1, 0 or 1")

    def forward(self, x: Tensor, weight: Tensor) -> Tensor:
        # Converters and the CPU plugin start these weights at each byte's lowest bit, unlike any other u1 data.
        if weight.numel() % 8:
            raise IRError("its weights fill no whole number of bytes. Pad its channels to a multiple of 8.")
        weight = weight.reshape(-1, 8).flip(1).view(weight.shape)
        signs, weight_signs = (2 * (bits > 0).to(as_float(x).dtype) - 1 for bits in (x, weight))
        return round_like(convolve(signs, weight_signs, self.attrs, pad_value=self.attrs.pad_value), x)
