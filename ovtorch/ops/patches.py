"""Cutting an image into patches, and adding patches up to an image."""

from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from ovtorch.ops.base import HostInts, Op
from ovtorch.ops.floating import as_float
from ovtorch.ops.padding import AutoPad, Pads, Window
from ovtorch.ops.registry import register_op


@register_op("ExtractImagePatches", versions="v3")
class ExtractImagePatches(Op):
    @dataclass(frozen=True)
    class Attributes:
        sizes: tuple[int, ...]
        strides: tuple[int, ...]
        rates: tuple[int, ...]
        auto_pad: AutoPad = "valid"

        def __post_init__(self) -> None:
            if any(len(pair) != 2 or min(pair) < 1 for pair in (self.sizes, self.strides, self.rates)):
                raise ValueError("sizes, strides and rates need two positive values each")

    def forward(self, x: Tensor) -> Tensor:
        attrs = self.attrs
        window = Window(attrs.strides, attrs.rates, auto_pad=attrs.auto_pad)
        x = window.pads(x.shape[2:], attrs.sizes).apply(x)
        for axis, span in enumerate(window.spans(attrs.sizes)):
            x = x.unfold(axis + 2, span, attrs.strides[axis])[..., :: attrs.rates[axis]]
        return x.permute(0, 4, 5, 1, 2, 3).flatten(1, 3)  # channels vary fastest, unlike in F.unfold


@register_op("Col2Im", versions="v15")
class Col2Im(Op):
    @dataclass(frozen=True)
    class Attributes(Window):
        strides: tuple[int, ...] = (1, 1)

    def forward(self, columns: Tensor, sizes: HostInts, kernel: HostInts) -> Tensor:
        attrs = self.attrs
        padded = [size + b + e for size, b, e in zip(sizes, attrs.pads_begin, attrs.pads_end, strict=True)]
        image = F.fold(as_float(columns), tuple(padded), tuple(kernel), attrs.dilations, 0, attrs.strides)
        crops = Pads(tuple(-pad for pad in attrs.pads_begin), tuple(-pad for pad in attrs.pads_end))
        return crops.apply(image if columns.is_floating_point() else image.long()).to(columns.dtype)
