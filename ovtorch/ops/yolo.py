"""Layers of Darknet's YOLO detectors."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ovtorch.ops.base import Kind, Op
from ovtorch.ops.registry import register_op


@register_op("RegionYolo", versions="v0")
class RegionYolo(Op):
    @dataclass(frozen=True)
    class Attributes:
        coords: int
        classes: int
        axis: int
        end_axis: int
        do_softmax: bool = True

    def forward(self, x: Tensor) -> Tensor:
        attrs = self.attrs
        parts = [2, attrs.coords - 2, 1, attrs.classes]
        centre, size, objectness, classes = x.unflatten(1, (-1, sum(parts))).split(parts, 2)
        classes = classes.softmax(2) if attrs.do_softmax else classes.sigmoid()
        y = torch.cat([centre.sigmoid(), size, objectness.sigmoid(), classes], 2).flatten(1, 2)
        return y.flatten(attrs.axis, attrs.end_axis) if attrs.do_softmax else y


@register_op("ReorgYolo", versions="v0", kind=Kind.MOVEMENT)
class ReorgYolo(Op):
    """Not SpaceToDepth: Darknet reads its input as if it had fewer channels and larger sides."""

    @dataclass(frozen=True)
    class Attributes:
        stride: tuple[int, ...]

        def __post_init__(self) -> None:
            if min(self.stride, default=0) < 1:
                raise ValueError("stride must be positive")

    def forward(self, x: Tensor) -> Tensor:
        (images, channels, height, width), stride = x.shape, self.attrs.stride[0]
        blocks = x.reshape(images, channels // stride**2, height, stride, width, stride).permute(0, 3, 5, 1, 2, 4)
        return blocks.reshape(images, channels * stride**2, height // stride, width // stride)
