"""Resizing: torch's kernels where they sample the same positions, and otherwise one axis at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ovtorch.ops.base import HostFloats, HostInts, Op
from ovtorch.ops.floating import as_float, round_like
from ovtorch.ops.padding import Pads, surely
from ovtorch.ops.registry import register_op

_SCALE_SLACK = 1e-6  # the runtime adds it to a scale, so that 3 * 0.333333 makes 1 element


@dataclass(frozen=True)
class Resampling:
    mode: Literal["nearest", "linear", "linear_onnx", "cubic", "bilinear_pillow", "bicubic_pillow"] = "nearest"
    shape_calculation_mode: Literal["sizes", "scales"] = "sizes"
    coordinate_transformation_mode: Literal[
        "half_pixel", "pytorch_half_pixel", "asymmetric", "tf_half_pixel_for_nn", "align_corners"
    ] = "half_pixel"
    nearest_mode: Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple"] = "round_prefer_floor"
    antialias: bool = False
    pads_begin: tuple[int, ...] = ()
    pads_end: tuple[int, ...] = ()
    cube_coeff: float = -0.75

    @property
    def is_pillow(self) -> bool:
        return self.mode.endswith("pillow")


class Axis(NamedTuple):
    """How one axis is resized."""

    dim: int
    size: int
    new_size: int
    scale: float | None  # None if it is exactly new_size / size

    @property
    def ratio(self) -> float:
        return self.new_size / self.size if self.scale is None else self.scale


def resize(x: Tensor, how: Resampling, targets: list[int] | list[float], dims: list[int] | None) -> Tensor:
    """Pad `x`, then resize `dims` to `targets`, which are sizes or scales."""
    zeros = (0,) * x.ndim
    x = Pads((how.pads_begin + zeros)[: x.ndim], (how.pads_end + zeros)[: x.ndim]).apply(x)
    axes, antialias = _changing_axes(x.shape, how, targets, dims)
    if not axes:
        return x
    if not antialias and (fused := _resize_with_torch(x, how, axes)) is not None:
        return fused
    if how.mode == "nearest":
        for axis in reversed(axes):
            x = x.index_select(axis.dim, _nearest(_positions(how, axis, x.device), how, axis))
        return x
    result = as_float(x)
    for axis in reversed(axes):
        result = _blend(result, axis, *_taps(how, axis, antialias, x.device))
        if how.is_pillow:  # Pillow stores the image between its passes
            result = as_float(round_like(result, x))
    return round_like(result, x)


def _changing_axes(
    shape: Sequence[int], how: Resampling, targets: list[int] | list[float], dims: list[int] | None
) -> tuple[list[Axis], bool]:
    """And whether they are filtered."""
    dims = list(range(len(shape))) if dims is None else [dim % len(shape) for dim in dims]
    wanted = dict(zip(dims, targets, strict=False))
    axes = [_axis(dim, size, wanted[dim], how) for dim, size in enumerate(shape) if dim in wanted]
    # Once any axis shrinks, the runtime scales the filter of every axis, also of those that grow.
    antialias = how.mode == "linear" and how.antialias and any(axis.ratio < 1 for axis in axes)
    return [a for a in axes if not surely(a.size == a.new_size) or (antialias and a.scale is not None)], antialias


def _axis(dim: int, size: int, target: float, how: Resampling) -> Axis:
    if how.shape_calculation_mode == "sizes":
        # A tracer would keep the floor of a symbolic size as another size, and could prove nothing about it.
        return Axis(dim, size, math.floor(target) if isinstance(target, float) else target, None)
    if surely(target == math.floor(target)):
        return Axis(dim, size, size * math.floor(target), None)
    new_size = math.floor(size * (target + _SCALE_SLACK))
    return Axis(dim, size, new_size, None if how.is_pillow or surely(new_size == size * target) else target)


def _resize_with_torch(x: Tensor, how: Resampling, axes: list[Axis]) -> Tensor | None:
    """The result of `F.interpolate`, or None if that would sample other positions."""
    if x.ndim not in (3, 4, 5) or not x.is_floating_point() or any(a.dim < 2 or a.scale is not None for a in axes):
        return None
    new_sizes = {axis.dim: axis.new_size for axis in axes}
    size = [new_sizes.get(dim, x.shape[dim]) for dim in range(2, x.ndim)]
    transform = how.coordinate_transformation_mode
    if transform == "pytorch_half_pixel" and all(axis.new_size > 1 for axis in axes):
        transform = "half_pixel"
    if how.mode == "nearest":
        # Only a power of two scales without rounding errors, which would break ties differently.
        exact = all(any(surely(a.new_size == a.size * factor) for factor in (2, 4, 8, 16, 32)) for a in axes)
        floors = transform in ("asymmetric", "tf_half_pixel_for_nn") and how.nearest_mode in ("floor", "simple")
        rounds = transform == "half_pixel" and how.nearest_mode.startswith("round")
        return F.interpolate(x, size) if exact and (floors or rounds) else None
    if how.is_pillow:
        # torch's filter repeats the first row of a result that is one pixel wide.
        if x.ndim != 4 or size[1] == 1 or x.element_size() < 4 or ("cubic" in how.mode and how.cube_coeff != -0.5):
            return None
        return F.interpolate(x, size, mode="bilinear" if how.mode == "bilinear_pillow" else "bicubic", antialias=True)
    cubic = how.mode == "cubic"
    if transform not in ("half_pixel", "align_corners") or (cubic and (x.ndim != 4 or how.cube_coeff != -0.75)):
        return None
    mode = "bicubic" if cubic else ("linear", "bilinear", "trilinear")[x.ndim - 3]
    return F.interpolate(x, size, mode=mode, align_corners=transform == "align_corners")


def _positions(how: Resampling, axis: Axis, device: torch.device) -> Tensor:
    """Where each output element lies in the input. Always in f32: its rounding decides the ties."""
    steps = torch.arange(axis.new_size, dtype=torch.float32, device=device)
    # Tensors, because a GPU divides by a Python number through its reciprocal.
    size, new_size = steps.new_full((), axis.size), steps.new_full((), axis.new_size)
    scale = new_size / size if axis.scale is None else steps.new_full((), axis.scale)
    match "half_pixel" if how.is_pillow else how.coordinate_transformation_mode:
        case "asymmetric":
            positions = steps / scale
        case "tf_half_pixel_for_nn":
            positions = (steps + 0.5) / scale
        case "align_corners":
            positions = steps * (size - 1) / (new_size - 1).clamp_min(1)
        case "pytorch_half_pixel":
            positions = ((steps + 0.5) / scale - 0.5) * (new_size > 1)
        case _:
            positions = (steps + 0.5) / scale - 0.5
    return torch.where(size == new_size, steps, positions)


def _nearest(positions: Tensor, how: Resampling, axis: Axis) -> Tensor:
    below = positions.floor()
    match how.nearest_mode:
        case "round_prefer_floor":
            nearest = below + (positions - below > 0.5)
        case "round_prefer_ceil":
            nearest = below + (positions - below >= 0.5)
        case "simple":
            nearest = torch.where(below.new_full((), axis.new_size) < axis.size, positions.ceil(), below)
        case _:
            nearest = below if how.nearest_mode == "floor" else positions.ceil()
    return nearest.long().clamp(0, axis.size - 1)


def _taps(how: Resampling, axis: Axis, antialias: bool, device: torch.device) -> tuple[Tensor, Tensor]:
    """The input elements that make each output element, and their weights: both [taps, new size]."""
    cubic, filtered = "cubic" in how.mode, antialias or how.is_pillow
    stretch = 1 / axis.ratio if antialias else torch.sym_max(1 / axis.ratio, 1.0) if how.is_pillow else 1
    radius = math.ceil(stretch * (2 if cubic else 1))
    positions = _positions(how, axis, device)
    indices = positions.floor() + torch.arange(1 - radius, radius + 1, device=device)[:, None]
    distance = (indices - positions).abs() / stretch
    weights = _cubic(distance, how.cube_coeff) if cubic else (1 - distance).clamp_min(0)
    if filtered:  # a filter leaves out what lies beyond the edge, where interpolation repeats the edge
        weights = weights * ((indices >= 0) & (indices < axis.size))
        total = weights.sum(0)
        weights = weights / total.masked_fill(total == 0, 1)
    return indices.long().clamp(0, axis.size - 1), weights


def _cubic(distance: Tensor, a: float) -> Tensor:
    """Keys' cubic convolution kernel."""
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (distance - 1) * (distance - 2).clamp_max(0) ** 2
    return torch.where(distance < 1, near, far)


def _blend(x: Tensor, axis: Axis, indices: Tensor, weights: Tensor) -> Tensor:
    taps = x.index_select(axis.dim, indices.flatten()).unflatten(axis.dim, indices.shape)
    return (taps * weights.to(x.dtype).view(*weights.shape, *[1] * (x.ndim - axis.dim - 1))).sum(axis.dim)


Request = tuple[Resampling, list[int] | list[float], list[int] | None]
"""The arguments of `resize` after the tensor."""


class Resizing(Op):
    request: Callable[..., Request]  # from the tensor's rank, and the arguments of `forward` after it

    def image_taps(self, shape: Sequence[int], *args: Any) -> list[tuple[Tensor, Tensor]] | None:
        """For the rows and the columns of an image, the inputs of each output and their weights: both [size, taps].

        None if the layer pads, or resizes other axes.
        """
        how, targets, dims = self.request(len(shape), *args)
        changing, antialias = _changing_axes(shape, how, targets, dims)
        if len(shape) != 4 or any(how.pads_begin + how.pads_end) or any(a.dim < 2 or a.new_size < 1 for a in changing):
            return None
        found, cpu = [], torch.device("cpu")
        for dim in (2, 3):
            axis = next((each for each in changing if each.dim == dim), None)
            if axis and how.mode != "nearest":
                indices, weights = _taps(how, axis, antialias, cpu)
            else:
                indices = (
                    _nearest(_positions(how, axis, cpu), how, axis) if axis else torch.arange(shape[dim], device=cpu)
                )
                indices, weights = indices[None], torch.ones_like(indices[None], dtype=torch.float32)
            found.append((indices.T, weights.T))
        return found


@register_op("Interpolate", versions="v11")
class Interpolate(Resizing):
    Attributes = Resampling

    def forward(self, x: Tensor, scales_or_sizes: HostFloats, axes: HostInts | None = None) -> Tensor:
        return resize(x, *self.request(x.ndim, scales_or_sizes, axes))

    def request(self, rank: int, scales_or_sizes: list[float], axes: list[int] | None = None) -> Request:
        return self.attrs, scales_or_sizes, axes


@register_op("Interpolate", versions="v4")
class InterpolateBySizesOrScales(Resizing):
    Attributes = Resampling

    def forward(self, x: Tensor, sizes: HostInts, scales: HostFloats, axes: HostInts | None = None) -> Tensor:
        return resize(x, *self.request(x.ndim, sizes, scales, axes))

    def request(self, rank: int, sizes: list[int], scales: list[float], axes: list[int] | None = None) -> Request:
        return self.attrs, sizes if self.attrs.shape_calculation_mode == "sizes" else scales, axes


@register_op("Interpolate", versions="v0")
class InterpolateFixedAxes(Resizing):
    @dataclass(frozen=True)
    class Attributes:
        axes: tuple[int, ...]
        mode: Literal["nearest", "linear", "linear_onnx", "cubic"]
        align_corners: bool = True
        antialias: bool = False
        pads_begin: tuple[int, ...] = ()
        pads_end: tuple[int, ...] = ()

    def forward(self, x: Tensor, sizes: HostInts) -> Tensor:
        return resize(x, *self.request(x.ndim, sizes))

    def request(self, rank: int, sizes: list[int]) -> Request:
        attrs, axes = self.attrs, sorted(self.attrs.axes)
        antialias = attrs.antialias and rank >= 5  # below that, the runtime takes `linear` for `linear_onnx`
        how = Resampling(attrs.mode, "sizes", "asymmetric", "simple", antialias, attrs.pads_begin, attrs.pads_end)
        if attrs.align_corners:
            how = replace(how, coordinate_transformation_mode="align_corners")
        elif "linear" in attrs.mode and not any(attrs.pads_begin + attrs.pads_end) and (rank, axes) != (4, [2, 3]):
            how = replace(how, coordinate_transformation_mode="half_pixel")
        return how, sizes, axes
