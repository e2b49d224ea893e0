"""Convolutions over one to three axes. The algorithm, and so the order of the weights, follows from the sizes."""

import ctypes
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.kernels.frozen.base import Axis, Grid, Stage, Weight, Window
from ovtorch.kernels.native import layout, operands
from ovtorch.kernels.native import library as c
from ovtorch.kernels.native.epilogue import epilogue
from ovtorch.kernels.native.plan import Planner
from ovtorch.kernels.native.weights import (
    Product,
    as_words,
    bias_of,
    float_type,
    in_panels,
    integer_grid,
    multiplies_codes,
)
from ovtorch.kernels.native.windows import Axes, Windowed

_EPILOGUE_COST = 12  # in products of one vector
_SHORT_RUN = 64  # bytes, below which the pixels of a kernel's line are taken as one run
_WINOGRAD_CHANNELS, _WINOGRAD_PATCHES = 32, 36  # the least that repay its transforms, and its larger weights
_WINOGRAD_WEIGHTS = ((1, 0, 0), (0.5, 0.5, 0.5), (0.5, -0.5, 0.5), (0, 0, 1))


@dataclass(frozen=True)
class _Form:
    """A way to compute a convolution."""

    dtype: torch.dtype  # of the inputs that it multiplies
    fold: int = 1  # so many pixels of the output are computed as one, so that few channels fill a vector
    joined: bool = False
    winograd: bool = False


@dataclass(frozen=True)
class _Packed:
    panels: Tensor
    start: Tensor
    stages: tuple[Stage, ...]
    words: int  # in a run


class _Weighted(Windowed):
    """`grid` is that of the input, if a quantizer has put it on one."""

    def __init__(
        self, stages: Sequence[Stage], weight: Weight, bias: Tensor | None, window: Window, grid: Grid | None = None
    ) -> None:
        outputs, inputs = weight.values.shape[:2]
        super().__init__(stages, window, inputs * window.groups, outputs)
        self.weight, self.bias, self.grid = weight, bias_of(bias, outputs), grid
        self._packed: dict[_Form, _Packed] = {}

    def layer(self, x: Tensor) -> Tensor:
        window, convolve = self.window, (F.conv1d, F.conv2d, F.conv3d)[len(self.window.kernel) - 1]
        return convolve(
            window.padded(x), self.weight.floats(), self.bias, window.stride, 0, window.dilation, window.groups
        )

    def usable_grid(self, axes: Axes) -> Grid | None:
        return self.grid if self.grid and (self.grid.has_zero or not self.pads_with_constant(axes)) else None

    def packed(self, library: ctypes.CDLL, form: _Form) -> _Packed:
        if form not in self._packed:
            self._packed[form] = self.pack(library, form)
        return self._packed[form]

    def pack(self, library: ctypes.CDLL, form: _Form) -> _Packed:
        raise NotImplementedError


class Depthwise(_Weighted):
    def emit(self, planner: Planner, x: Tensor, y: Tensor, stages: Sequence[Stage], others: Sequence[Tensor]) -> None:
        *_, w = axes = self.axes(x)
        x = layout.stored_as(planner, x, self.usable_grid(axes))
        may_fold = w.stride == 1 and operands.can_fold(x, y, *others)
        fold = operands.best_fold(planner, w.output, self.outputs) if may_fold else 1
        packed = self.packed(planner.library, _Form(x.dtype, fold))
        axes = axes._replace(w=w._replace(output=w.output // fold, stride=w.stride * fold))
        parameters = c.Channelwise(
            self.window_on(planner, x, axes, self.zero_of(planner, x), width=fold),
            operands.tiling(planner, len(x) * axes.pixels, self.outputs * fold),
            epilogue(planner, x, y, [*packed.stages, *stages], others, fold),
            c.FOLDS.index("weigh" if packed.panels.is_floating_point() else "weigh_codes"),
            planner.hold(packed.panels),
            planner.hold(packed.start),
        )
        planner.add("channelwise", parameters, operands.work_of(planner, y, 2 * axes.taps + _EPILOGUE_COST))

    def pack(self, library: ctypes.CDLL, form: _Form) -> _Packed:
        in_integers = form.dtype is torch.uint8 and library.weighs_codes() and multiplies_codes(library, self.weight)
        product = Product.of(self.weight, self.bias, form.dtype, self.grid, in_floats=not in_integers)
        panels = in_panels(library, product.weight.flatten(1).repeat(form.fold, 1)[None])
        if not panels.is_floating_point():  # see `slide_codes`
            words = F.pad(panels, [0, 4 * library.lanes() - panels.size(-1)]).unflatten(-1, (1, -1, 4))
            panels = words * torch.eye(4, dtype=torch.int8, device="cpu")[:, None]
        return _Packed(panels.contiguous(), product.starts(form.fold), product.stages, 0)


class Convolution(_Weighted):
    def __init__(
        self,
        library: ctypes.CDLL,
        stages: Sequence[Stage],
        weight: Weight,
        bias: Tensor | None,
        window: Window,
        grid: Grid | None = None,
        *,
        has_gaps: bool = False,
    ) -> None:
        """With `has_gaps`, some weights are zeros that the layer itself doesn't multiply."""
        super().__init__(stages, weight, bias, window, integer_grid(library, weight, grid))
        # Groups that would leave most of a vector empty are computed together.
        sizes = (size for size in range(1, window.groups + 1) if window.groups % size == 0)
        wide_enough = (size for size in sizes if size * self.outputs >= library.lanes() * window.groups)
        self.merged = next(wide_enough, window.groups)
        self.groups, self.has_gaps = window.groups // self.merged, has_gaps or self.merged > 1

    def emit(self, planner: Planner, x: Tensor, y: Tensor, stages: Sequence[Stage], others: Sequence[Tensor]) -> None:
        d, h, w = axes = self.axes(x)
        inputs, outputs = self.inputs // self.groups, self.outputs // self.groups
        x = layout.stored_as(planner, x, self.usable_grid(axes), float_type(planner.library, planner.dtype, inputs))
        form = self._form(planner, x, axes, operands.can_fold(y, *others))
        packed, sizes = self.packed(planner.library, form), (h.output, w.output)
        if form.winograd:
            h, w = (axis._replace(output=math.ceil(axis.output / 2), kernel=4, stride=2) for axis in (h, w))
        axes, width = Axes(d, h, w := _folded(w, form.fold)), w.kernel if form.joined else 1
        count = len(x) * axes.pixels
        if all(axis.is_identity for axis in axes):
            axes = Axes.line(count)
        elif form.joined:
            axes = axes._replace(w=w._replace(kernel=1))
        spreads_nan = self.has_gaps or form.winograd or form.fold > 1
        parameters: Any = c.Dense(
            self.window_on(planner, x, axes, self.zero_of(planner, x), width=width),
            operands.tiling(
                planner,
                count,
                outputs * form.fold,
                self.groups,
                most_rows=c.BLOCK // 2 if form.winograd else c.BLOCK,
                by_panel=packed.panels.nbytes > x.numel() * x.element_size() and not form.winograd,
            ),
            epilogue(planner, x, y, [*packed.stages, *stages], others, form.fold, spreads_nan=spreads_nan),
            planner.hold(packed.panels),
            planner.hold(packed.start),
            packed.words,
            inputs * x.element_size(),
        )
        work = count * packed.panels.numel() / planner.lanes + operands.work_of(planner, y, _EPILOGUE_COST)
        if form.winograd:
            planner.add("winograd", c.Winograd(parameters, *sizes), work)
        else:
            planner.add("dense", parameters, work)

    def _form(self, planner: Planner, x: Tensor, axes: Axes, may_fold: bool) -> _Form:
        if self.groups > 1:
            return _Form(x.dtype)
        d, h, w = axes
        is_plain_3x3 = d.kernel == 1 and all((axis.kernel, axis.stride, axis.dilation) == (3, 1, 1) for axis in (h, w))
        patches = len(x) * d.output * math.ceil(h.output / 2) * math.ceil(w.output / 2)
        is_large = min(self.inputs, self.outputs) >= _WINOGRAD_CHANNELS and patches >= _WINOGRAD_PATCHES
        if is_plain_3x3 and is_large and x.dtype is torch.float32:
            return _Form(x.dtype, winograd=True)
        pixel = self.inputs * x.element_size()

        def cost(fold: int) -> float:
            products = d.kernel * h.kernel * _folded(w, fold).kernel * pixel / 4
            return math.ceil(fold * self.outputs / planner.lanes) * (products + _EPILOGUE_COST) / fold

        may_fold &= self.outputs < planner.lanes
        fold = min((fold for fold in range(1, planner.lanes + 1 if may_fold else 2) if w.output % fold == 0), key=cost)
        fold = fold if cost(fold) < 0.8 * cost(1) else 1
        w = _folded(w, fold)
        return _Form(x.dtype, fold, w.kernel > 1 and w.dilation == 1 and pixel < _SHORT_RUN and x.is_contiguous())

    def pack(self, library: ctypes.CDLL, form: _Form) -> _Packed:
        product = Product.of(self.weight, self.bias, form.dtype, self.grid)
        weight = product.weight.reshape(*product.weight.shape[:2], -1, self.window.kernel[-1])
        weight = _with_groups_merged(weight, self.groups, self.merged).movedim(1, -1)  # [outputs, lines, w, inputs]
        if form.winograd:
            transform = torch.tensor(_WINOGRAD_WEIGHTS, dtype=torch.float32)
            weight = (torch.kron(transform, transform) @ weight.flatten(1, 2)).unflatten(1, (4, 4))
        if form.fold > 1:
            weight = _for_adjacent_pixels(weight, form.fold, self.window.stride[-1], self.window.dilation[-1])
        words = as_words(weight.flatten(2) if form.joined else weight)
        panels = in_panels(library, words.flatten(1).unflatten(0, (self.groups, -1)))
        return _Packed(panels, product.starts(form.fold), product.stages, words.size(-1))


def _folded(axis: Axis, fold: int) -> Axis:
    if fold == 1:
        return axis
    kernel = axis.span + (fold - 1) * axis.stride
    return Axis(axis.input, axis.output // fold, kernel, fold * axis.stride, 1, axis.pad)


def _for_adjacent_pixels(weight: Tensor, fold: int, stride: int, dilation: int) -> Tensor:
    """A wider kernel, whose outputs are those of `fold` pixels."""
    outputs, height, width, inputs = weight.shape
    span = (width - 1) * dilation + 1
    wide = weight.new_zeros(fold, outputs, height, span + (fold - 1) * stride, inputs)
    for pixel in range(fold):
        wide[pixel, :, :, pixel * stride : pixel * stride + span : dilation] = weight
    return wide.flatten(0, 1)


def _with_groups_merged(weight: Tensor, groups: int, merged: int) -> Tensor:
    """Block-diagonal, for `groups` groups that each stand for `merged` of the layer's."""
    if merged == 1:
        return weight
    parts = weight.unflatten(0, (groups, merged, -1))
    wide = parts.new_zeros(*parts.shape[:3], merged, *parts.shape[3:])
    for index in range(merged):
        wide[:, index, :, index] = parts[:, index]
    return wide.flatten(3, 4).flatten(0, 2)
