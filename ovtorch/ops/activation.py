"""Activations that have attributes or further inputs. The plain ones are rows in `unary`."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.ops.base import HostFloat, Kind
from ovtorch.ops.registry import register_op
from ovtorch.ops.tables import NUMBERS, FloatOp, TypedOp


@register_op("Elu", "v0", Kind.ELEMENTWISE)
class Elu(FloatOp):
    @dataclass(frozen=True)
    class Attributes:
        alpha: float = 0.0

    def forward(self, x: Tensor) -> Tensor:
        return F.elu(x, self.attrs.alpha)


@register_op("Selu", "v0", Kind.ELEMENTWISE)
class Selu(FloatOp):
    def forward(self, x: Tensor, alpha: HostFloat, scale: HostFloat) -> Tensor:
        return F.elu(x, alpha) * scale


@register_op("Gelu", ("v0", "v7"), Kind.ELEMENTWISE)
class Gelu(FloatOp):
    @dataclass(frozen=True)
    class Attributes:
        approximation_mode: Literal["erf", "tanh"] = "erf"

    def forward(self, x: Tensor) -> Tensor:
        return F.gelu(x, approximate="tanh" if self.attrs.approximation_mode == "tanh" else "none")


@register_op("HardSigmoid", "v0", Kind.ELEMENTWISE)
class HardSigmoid(FloatOp):
    def forward(self, x: Tensor, alpha: HostFloat, beta: HostFloat) -> Tensor:
        return (x * alpha + beta).clamp(0, 1)


@register_op("Swish", "v4", Kind.ELEMENTWISE)
class Swish(FloatOp):
    def forward(self, x: Tensor, beta: Tensor | None = None) -> Tensor:
        return F.silu(x) if beta is None else x * torch.sigmoid(x * beta)


@register_op("PRelu", "v0")
class PRelu(TypedOp):
    takes = NUMBERS

    def forward(self, x: Tensor, slope: Tensor) -> Tensor:
        # A vector of slopes belongs to the channels if it fits them, even where it would also fit the last axis.
        if slope.ndim == 1 and x.ndim > 1 and slope.shape[0] in (1, x.shape[1]):
            if x.is_floating_point():
                return F.prelu(x, slope.to(x.dtype))
            slope = slope.reshape([-1] + [1] * (x.ndim - 2))
        return torch.where(x > 0, x, x * slope)


@register_op("Softmax", ("v1", "v8"))
class Softmax(FloatOp):
    @dataclass(frozen=True)
    class Attributes:
        axis: int | None = None  # the default differs between versions

    def forward(self, x: Tensor) -> Tensor:
        if (axis := self.attrs.axis) is None:
            axis = 0 if self.version == "v1" else 1
        return x.softmax(axis)


@register_op("LogSoftmax", "v5")
class LogSoftmax(FloatOp):
    @dataclass(frozen=True)
    class Attributes:
        axis: int = 1

    def forward(self, x: Tensor) -> Tensor:
        return x.log_softmax(self.attrs.axis)
