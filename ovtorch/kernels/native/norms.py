"""Norms and means. A norm's weight and bias are its first stages."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.kernels.frozen.base import Stage
from ovtorch.kernels.native import layout, operands
from ovtorch.kernels.native import library as c
from ovtorch.kernels.native.epilogue import epilogue
from ovtorch.kernels.native.kernel import Allocate, NativeKernel, Pointwise
from ovtorch.kernels.native.plan import Planner, Unplannable

_CACHED = 8192  # floats that stay in the first cache between two passes


class RowNorm(NativeKernel):
    """One of `library.NORMS`, along an axis."""

    def __init__(self, stages: Sequence[Stage], norm: str, axis: int = -1, eps: float = 0.0) -> None:
        super().__init__(stages)
        self.norm, self.axis, self.eps = norm, axis, eps

    def layer(self, x: Tensor) -> Tensor:
        if self.norm == "softmax":
            return x.softmax(self.axis)
        normalize = F.layer_norm if self.norm == "standardize" else F.rms_norm
        return normalize(x.movedim(self.axis, -1), [x.size(self.axis)], eps=self.eps).movedim(-1, self.axis)

    def order(self, planner: Planner, x: Tensor, others: Sequence[Tensor]) -> list[int]:
        usual, stored = super().order(planner, x, others), operands.memory_order(x)
        return stored if stored[-1] == usual[-1] and not operands.spacing(x.permute(usual)) else usual

    def emit(self, planner: Planner, x: Tensor, y: Tensor, stages: Sequence[Stage], others: Sequence[Tensor]) -> None:
        x, width = layout.stored_as(planner, x), x.size(-1)
        tiling = operands.tiling(planner, x.numel() // width, width, most_rows=c.BLOCK if width * 24 < _CACHED else 12)
        ending = epilogue(planner, x, y, stages, others)
        parameters = c.RowNorm(operands.rows(planner, x), tiling, ending, c.NORMS.index(self.norm), self.eps)
        planner.add("row_norm", parameters, operands.work_of(planner, y, 24))


class GroupNorm(NativeKernel):
    """Without `groups`, an instance norm."""

    def __init__(self, stages: Sequence[Stage], rank: int, groups: int | None, eps: float) -> None:
        super().__init__(stages)
        self.rank, self.groups, self.eps = rank, groups, eps

    def layer(self, x: Tensor) -> Tensor:
        if x.ndim != self.rank:
            raise RuntimeError(f"it was optimized for {self.rank} axes, but got the shape {list(x.shape)}")
        return torch.group_norm(x, self.groups or x.size(1), eps=self.eps)

    def emit(self, planner: Planner, x: Tensor, y: Tensor, stages: Sequence[Stage], others: Sequence[Tensor]) -> None:
        size, rest = divmod(x.size(-1), self.groups or x.size(-1))
        if rest or x.ndim != self.rank:
            raise Unplannable
        x = layout.stored_as(planner, x)
        statistics = _moments(planner, x, size, self.eps)
        stages = [Stage("sub", len(others)), Stage("mul", len(others) + 1), *stages]
        layout.pointwise(planner, x, y, stages, [*others, *statistics])


class Mean(NativeKernel):
    """Over all axes behind the channels, in a tensor of this rank."""

    def __init__(self, stages: Sequence[Stage], rank: int, *, keeps_axes: bool) -> None:
        super().__init__(stages)
        self.rank, self.keeps_axes = rank, keeps_axes

    def layer(self, x: Tensor) -> Tensor:
        return x.mean(list(range(2, self.rank)), self.keeps_axes)

    def plan(self, planner: Planner, allocate: Allocate, *args: Tensor) -> Tensor:
        x, *others = args
        if x.ndim != self.rank:
            raise Unplannable
        mean = mean_of(planner, x.movedim(1, -1)).movedim(-1, 1)
        stages = [*operands.decoding(planner, x), *self.stages]
        return Pointwise(stages, 1).plan(planner, allocate, mean if self.keeps_axes else mean.flatten(1), *others)


def mean_of(planner: Planner, x: Tensor) -> Tensor:
    """Of each image and channel, in f32. For codes it is their mean."""
    return _moments(planner, layout.as_rows(planner, x), 1, None)[0]


def _moments(planner: Planner, x: Tensor, group_size: int, eps: float | None) -> tuple[Tensor, Tensor]:
    """For each image and channel its group's mean and, with `eps`, what normalises the variance."""
    images, *sizes, channels = x.shape
    pixels, chunk = math.prod(sizes), max(_CACHED // channels, 32)
    chunks = math.ceil(pixels / chunk)
    partial = planner.new((images, chunks, 2, channels), dtype=torch.float32)
    mean, factor = (planner.new((images, *[1] * len(sizes), channels), dtype=torch.float32) for _ in range(2))
    for step, work in (
        ("chunk_moments", operands.work_of(planner, x, 3)),
        ("join_moments", (images - 1) * chunks * channels),
    ):
        tensors = operands.rows(planner, x), *map(planner.operand, (partial, mean, factor))
        planner.add(
            step, c.Moments(*tensors, images, pixels, channels, chunk, group_size, eps is not None, eps or 0), work
        )
    return mean, factor
