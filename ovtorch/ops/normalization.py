"""Normalisation by statistics of the data, or by stored ones."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.ops.base import HostInts
from ovtorch.ops.reduction import distinct_axes
from ovtorch.ops.registry import register_op
from ovtorch.ops.tables import FloatOp


def at_least_f32(x: Tensor) -> Tensor:
    """In half precision, squares overflow and a small epsilon is zero."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


@register_op("MVN", ("v0", "v6"))
class MVN(FloatOp):
    @dataclass(frozen=True)
    class Attributes:
        eps: float
        normalize_variance: bool = True
        eps_mode: Literal["inside_sqrt", "outside_sqrt"] = "inside_sqrt"
        across_channels: bool = False  # this and the next stand for the axes input in v0
        reduction_axes: tuple[int, ...] = ()

    def forward(self, x: Tensor, axes: HostInts | None = None) -> Tensor:
        attrs = self.attrs
        if axes is None:
            axes = list(attrs.reduction_axes or range(1 if attrs.across_channels else 2, x.ndim))
        axes = distinct_axes(axes, x.ndim)
        if not axes:  # each element is its own mean
            return x - x
        if not attrs.normalize_variance:
            return x - x.mean(axes, keepdim=True)
        if attrs.eps_mode == "outside_sqrt":
            centered = at_least_f32(x - x.mean(axes, keepdim=True))
            count = math.prod([x.shape[axis] for axis in axes])
            deviation = torch.linalg.vector_norm(centered, 2, axes, keepdim=True) / count**0.5
            return (centered / (deviation + attrs.eps)).to(x.dtype)
        last = list(range(x.ndim - len(axes), x.ndim))
        if axes == last:
            return F.layer_norm(x, x.shape[last[0] :], eps=attrs.eps)
        return F.layer_norm(x.movedim(axes, last), [x.shape[axis] for axis in axes], eps=attrs.eps).movedim(last, axes)


@register_op("GroupNormalization", "v12")
class GroupNormalization(FloatOp):
    @dataclass(frozen=True)
    class Attributes:
        num_groups: int
        epsilon: float

        def __post_init__(self) -> None:
            if self.num_groups < 1:
                raise ValueError("num_groups must be positive")

    def forward(self, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
        # F.group_norm refuses groups of a single value.
        return torch.group_norm(x, self.attrs.num_groups, scale, bias, self.attrs.epsilon)


@register_op("BatchNormInference", ("v0", "v5"))
class BatchNormInference(FloatOp):
    @dataclass(frozen=True)
    class Attributes:
        epsilon: float

    def forward(self, x: Tensor, gamma: Tensor, beta: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        if self.version == "v0":  # its data is the third input
            gamma, beta, x = x, gamma, beta
        # F.batch_norm has no gradient for the statistics, which a graph may compute.
        scale = gamma * (at_least_f32(variance) + self.attrs.epsilon).rsqrt()
        per_channel = [-1] + [1] * (x.ndim - 2)
        return torch.addcmul((beta - mean * scale).reshape(per_channel), x, scale.reshape(per_channel)).to(x.dtype)


@register_op("NormalizeL2", "v0")
class NormalizeL2(FloatOp):
    @dataclass(frozen=True)
    class Attributes:
        eps: float
        eps_mode: Literal["add", "max"] = "add"

    def forward(self, x: Tensor, axes: HostInts) -> Tensor:
        if not axes:  # the spec divides each element by itself
            return x.sign().abs()
        squares = at_least_f32(x).square().sum(distinct_axes(axes, x.ndim), keepdim=True)
        squares = squares + self.attrs.eps if self.attrs.eps_mode == "add" else squares.clamp(min=self.attrs.eps)
        return (x * squares.rsqrt()).to(x.dtype)


@register_op("GRN", "v0")
class GRN(FloatOp):
    @dataclass(frozen=True)
    class Attributes:
        bias: float = 1.0

    def forward(self, x: Tensor) -> Tensor:
        return (x * (at_least_f32(x).square().sum(1, keepdim=True) + self.attrs.bias).rsqrt()).to(x.dtype)


@register_op("LRN", "v0")
class LRN(FloatOp):
    @dataclass(frozen=True)
    class Attributes:
        alpha: float
        beta: float
        bias: float
        size: int

        def __post_init__(self) -> None:
            if self.size < 1:
                raise ValueError("size must be positive")

    def forward(self, x: Tensor, axes: HostInts) -> Tensor:
        attrs, axes = self.attrs, distinct_axes(axes, x.ndim)
        reach = (attrs.size - 1) // 2  # windows are centred, so an even size covers one element less
        sums = at_least_f32(x).square()
        for axis in axes:
            padded = F.pad(sums, [0, 0] * (x.ndim - 1 - axis) + [reach, reach])
            sums = padded.unfold(axis, 2 * reach + 1, 1).sum(-1)
        return (x * (attrs.bias + attrs.alpha / attrs.size ** len(axes) * sums).pow(-attrs.beta)).to(x.dtype)
