"""Random numbers: the runtime's own where a layer has a seed, and those of `torch.manual_seed` where both are zero."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from ovtorch.ir.types import ElementType
from ovtorch.ops.base import HostInt, HostInts, Op
from ovtorch.ops.generators import mersenne_twister, philox
from ovtorch.ops.normalization import at_least_f32
from ovtorch.ops.registry import register_op
from ovtorch.ops.tables import FloatOp


@register_op("RandomUniform", "v8")
class RandomUniform(Op):
    """As in the runtime, a seeded layer repeats at each call if aligned with PyTorch, and else moves on."""

    pure = False
    drawn = 0  # how many numbers earlier calls have taken

    @dataclass(frozen=True)
    class Attributes:
        output_type: ElementType
        global_seed: int = 0
        op_seed: int = 0
        alignment: Literal["tensorflow", "pytorch"] = "tensorflow"

    def forward(self, shape: HostInts, low: Tensor, high: Tensor) -> Tensor:
        low, high, count = low.reshape(()), high.reshape(()), math.prod(shape)
        if low.is_meta:
            return low.new_empty(shape)
        words = self._words(count, low.device).reshape(shape)
        if low.is_floating_point():
            if self.attrs.alignment == "pytorch":
                return (_fraction(words, 24) * (high - low) + low).to(low.dtype)
            return torch.addcmul(low, _fraction(words, 23), high - low).to(low.dtype)  # rounds once, as the runtime
        span = (high.long() - low).clamp(min=1)
        if low.dtype == torch.int64:  # the runtime has no such spans, which one word can't cover
            upper = self._words(count, low.device, stream=1).reshape(shape) >> 1
            words = torch.where(span > 2**32, upper << 32 | words, words)
        return (words % span + low).to(low.dtype)

    def reset_state(self) -> None:
        self.drawn = 0

    def _words(self, count: int, device: torch.device, stream: int = 0) -> Tensor:
        attrs = self.attrs
        if not (attrs.global_seed or attrs.op_seed):
            return torch.randint(2**32, [count], device=device)
        if attrs.alignment == "pytorch":
            return mersenne_twister(attrs.global_seed + stream, count, device)
        start = self.drawn * 256  # TensorFlow sets this many blocks aside for each number
        self.drawn += 0 if stream else count
        return philox(attrs.global_seed, attrs.op_seed + stream, start, count, device)


@register_op("Multinomial", "v13")
class Multinomial(FloatOp):
    pure = False

    @dataclass(frozen=True)
    class Attributes:
        convert_type: ElementType
        with_replacement: bool = False
        log_probs: bool = False
        global_seed: int = 0
        op_seed: int = 0

    def forward(self, probabilities: Tensor, count: HostInt) -> Tensor:
        attrs, shape = self.attrs, (probabilities.shape[0], count)
        weights = at_least_f32(probabilities.detach())
        weights = weights.softmax(-1) if attrs.log_probs else weights
        if (attrs.global_seed or attrs.op_seed) and not weights.is_meta:
            words = mersenne_twister((attrs.global_seed, attrs.op_seed), math.prod(shape), weights.device)
            draws = words.reshape(shape).float() * 2.0**-32
        else:
            draws = 1 - torch.rand(shape, device=weights.device)  # zero would pick a first class of no weight
        if attrs.with_replacement or count <= 1:
            return _classes_at(weights, draws).to(attrs.convert_type.dtype)
        classes = []
        for draw in draws.split(1, dim=1):
            classes.append(_classes_at(weights, draw))
            weights = weights.scatter(1, classes[-1], 0.0)
        return torch.cat(classes, dim=1).to(attrs.convert_type.dtype)


def _fraction(words: Tensor, digits: int) -> Tensor:
    return (words & (2**digits - 1)).float() * 2.0**-digits


def _classes_at(weights: Tensor, quantiles: Tensor) -> Tensor:
    totals = weights.cumsum(1)
    return torch.searchsorted(totals, quantiles * totals[:, -1:]).clamp(max=weights.shape[1] - 1)
