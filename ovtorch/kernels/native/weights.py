"""Weights in the order in which the C++ reads them."""

import ctypes
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.kernels.frozen.base import Grid, Stage, Weight
from ovtorch.kernels.native.operands import panel_vectors, per_channel


def in_panels(library: ctypes.CDLL, matrices: Tensor) -> Tensor:
    """[groups, outputs, depth] as [groups, panels, depth, width]."""
    width = panel_vectors(library, matrices.size(1)) * library.lanes()
    padded = F.pad(matrices, [0, 0, 0, missing]) if (missing := -matrices.size(1) % width) else matrices
    return padded.unflatten(1, (-1, width)).mT.clone(memory_format=torch.contiguous_format)


def from_panels(panels: Tensor, outputs: int) -> Tensor:
    """The first matrix."""
    return panels[0].mT.flatten(0, 1)[:outputs].clone(memory_format=torch.contiguous_format)


def as_words(runs: Tensor) -> Tensor:
    """The last axis as 32-bit words, filled up with zeros."""
    if missing := -runs.size(-1) % (4 // runs.element_size()):
        runs = F.pad(runs, [0, missing])
    return runs.contiguous().flatten().view(torch.float32).view(*runs.shape[:-1], -1)


@dataclass(frozen=True)
class Product:
    """The weights that are multiplied, where their sums start, and the stages that make these the layer's result."""

    weight: Tensor  # [outputs, ...]
    start: Tensor
    stages: tuple[Stage, ...] = ()

    @classmethod
    def of(
        cls, weight: Weight, bias: Tensor, dtype: torch.dtype, grid: Grid | None, *, in_floats: bool = False
    ) -> "Product":
        """For an input of `dtype`. If that is uint8, it holds codes of `grid`."""
        if grid and dtype is torch.uint8:
            return cls._of_codes(weight, bias, grid, in_floats=in_floats)
        dtype = torch.float32 if in_floats else dtype
        return cls(weight.values if weight.values.dtype == dtype else weight.floats().to(dtype), bias)

    @classmethod
    def _of_codes(cls, weight: Weight, bias: Tensor, grid: Grid, *, in_floats: bool) -> "Product":
        """If the grid has channels, each output reads only its own."""
        codes, scale = weight.values, 1.0 if weight.scale is None else weight.scale.double()
        sums, step = codes.flatten(1).sum(1, dtype=torch.float64), torch.tensor(grid.step, dtype=torch.float64)
        start, shift = -grid.zero_point * sums, bias + grid.near_zero * scale * sums
        stages = Stage("mul", (scale * step).float()), Stage("add", shift.float())
        if in_floats:
            return cls(codes.float(), start.float(), stages)
        return cls(codes, start.int().view(torch.float32), (Stage("from_integers"), *stages))

    def starts(self, fold: int = 1) -> Tensor:
        return per_channel(self.start.repeat(fold))


def multiplies_codes(library: ctypes.CDLL, weight: Weight) -> bool:
    """Whether this CPU's integer products are exact for these weights."""
    if weight.scale is None:
        return False
    largest = max(int(weight.values.int().abs().max()), 1)
    return largest <= library.largest_code() and 2 * 255 * largest * weight.values[0].numel() < 2**31


def integer_grid(library: ctypes.CDLL, weight: Weight, grid: Grid | None) -> Grid | None:
    """`grid`, if a layer that sums over channels can multiply its codes."""
    return grid if grid and grid.is_uniform and multiplies_codes(library, weight) else None


def float_type(library: ctypes.CDLL, dtype: torch.dtype, run: int) -> torch.dtype:
    """In which a model of `dtype` multiplies runs of so many inputs."""
    return dtype if dtype == torch.bfloat16 and library.multiplies_bf16() and run % 2 == 0 else torch.float32


def bias_of(bias: Tensor | None, outputs: int) -> Tensor:
    return torch.zeros(outputs, dtype=torch.float32) if bias is None else bias.detach().to(torch.float32, copy=True)
