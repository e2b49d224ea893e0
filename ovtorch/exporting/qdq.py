"""Quantizers as ONNX's QuantizeLinear and DequantizeLinear, by which runtimes know where to use integer kernels.

Those have a whole number as their zero point. A quantizer on any other grid stays float arithmetic.
"""

import copy
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ovtorch.ir.types import ElementType
from ovtorch.layers.quantized import QuantizedEmbedding, QuantizedLayer
from ovtorch.layers.quantizers import ActivationQuantizer, Parts
from ovtorch.layers.weight_quantizers import RangedCodes, RoundedFloats, Rows, ScaledCodes, WeightQuantizer, pick
from ovtorch.nn.introspection import anchor_of
from ovtorch.nn.module import IRModule

_ROUNDING = 1e-4  # in steps: how far f32 arithmetic moves the points of an 8-bit grid
_MOST_LEVELS = 256


def with_qdq(model: IRModule) -> IRModule:
    """A copy to trace, in which each such quantizer is one operator. It is `model` if there is none.

    Weights follow only if activations do: onnxruntime would otherwise round the inputs of their layers to int8 too.
    """
    is_f32 = anchor_of(model).dtype == torch.float32
    found = {
        id(module): stand_in
        for module in model.modules()
        if is_f32 and isinstance(module, ActivationQuantizer) and (stand_in := _for_activations(module))
    }
    if not found:
        return model
    weights = {
        id(layer.quantizer): stored
        for layer in model.modules()
        if isinstance(layer, QuantizedLayer) and (stored := _for_weight(layer))
    }
    return copy.deepcopy(model, memo={**found, **weights})


def qdq_translations() -> dict[Any, Any]:
    from onnxscript import ir, opset18

    def constant(values: list[Any], dtype: Any) -> Any:
        return opset18.Constant(value=ir.tensor(values[0] if len(values) == 1 else values, dtype=dtype))

    def quantize_dequantize(x: Any, scales: list[float], zero_points: list[int], axis: int) -> Any:
        grid = constant(scales, ir.DataType.FLOAT), constant(zero_points, ir.DataType.UINT8)
        return opset18.DequantizeLinear(opset18.QuantizeLinear(x, *grid, axis=axis), *grid, axis=axis)

    def dequantize(codes: Any, scale: Any, zero_point: Any, axis: int) -> Any:
        return opset18.DequantizeLinear(codes, scale, zero_point, axis=axis)

    ours = torch.ops.ovtorch
    return {ours.quantize_dequantize.default: quantize_dequantize, ours.dequantize.default: dequantize}


@torch.library.custom_op("ovtorch::quantize_dequantize", mutates_args=())
def _quantize_dequantize(x: Tensor, scales: list[float], zero_points: list[int], axis: int) -> Tensor:
    scale, zero_point = (_along(axis, x.new_tensor(values), x) for values in (scales, zero_points))
    return (((x / scale).round() + zero_point).clamp(0, _MOST_LEVELS - 1) - zero_point) * scale


@torch.library.custom_op("ovtorch::dequantize", mutates_args=())
def _dequantize(codes: Tensor, scale: Tensor, zero_point: Tensor, axis: int) -> Tensor:
    return (codes.float() - _along(axis, zero_point, codes)) * _along(axis, scale, codes)


_quantize_dequantize.register_fake(lambda x, *_: torch.empty_like(x))
_dequantize.register_fake(lambda codes, *_: torch.empty_like(codes, dtype=torch.float32))


def _along(axis: int, values: Tensor, like: Tensor) -> Tensor:
    """`values` are one for each index of this axis, or a single one."""
    return values.reshape(() if values.numel() == 1 else (-1, *[1] * (like.ndim - 1 - axis % like.ndim)))


class _Grid(NamedTuple):
    scale: Tensor
    zero_point: Tensor  # whole numbers, as floats


def _output_grid(parts: Parts, levels: int) -> _Grid:
    low, high = torch.broadcast_tensors(parts["output_low"].double(), parts["output_high"].double())
    scale = (high - low) / (levels - 1)
    return _Grid(scale.float(), (-low / scale).round().float())


class _Activations(nn.Module):
    def __init__(self, grid: _Grid, levels: int) -> None:
        super().__init__()
        self.scales, self.zero_points = grid.scale.flatten().tolist(), grid.zero_point.flatten().int().tolist()
        self.axis = grid.scale.shape.index(len(self.scales)) - grid.scale.ndim if len(self.scales) > 1 else -1
        self.high = None if levels == _MOST_LEVELS else nn.Buffer((levels - 1 - grid.zero_point) * grid.scale)
        self.shape = grid.scale.shape

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim < len(self.shape) or (
            len(self.scales) > 1 and x.size(self.axis) == 1
        ):  # the ranges broadcast the data
            x = x + x.new_zeros(self.shape)
        x = x if self.high is None else torch.minimum(x, self.high)
        return _quantize_dequantize(x, self.scales, self.zero_points, self.axis % max(x.ndim, 1))


def _for_activations(quantizer: ActivationQuantizer) -> _Activations | None:
    levels, parts = quantizer.rounding.target, quantizer.parts()
    if not isinstance(levels, int) or levels > _MOST_LEVELS:
        return None
    ranges = torch.stack(torch.broadcast_tensors(*(parts[name].double() for name in quantizer.rounding.part_names)))
    scale, zero_point = grid = _output_grid(dict(zip(quantizer.rounding.part_names, ranges, strict=True)), levels)
    ends = torch.stack([-zero_point, levels - 1 - zero_point] * 2).double() * scale
    is_equal = ((ranges - ends).abs() < _ROUNDING * scale) & (zero_point >= 0) & (zero_point < _MOST_LEVELS)
    return _Activations(grid, levels) if is_equal.all() and max(scale.shape, default=1) == scale.numel() else None


class _Weight(WeightQuantizer):
    """Its scale and zero point are flat, as DequantizeLinear takes them."""

    def __init__(self, codes: Tensor, grid: _Grid, axis: int) -> None:
        element_type = ElementType.i8 if codes.dtype == torch.int8 else ElementType.u8
        super().__init__(element_type, codes.shape, {"scale": ElementType.f32, "zero_point": element_type})
        self.codes, self.scale, self.zero_point, self.axis = codes, grid.scale, grid.zero_point.to(codes.dtype), axis

    def _rounded(self, weight: Tensor | None, rows: Rows = None) -> Tensor:
        return pick(_dequantize(self.codes, self.scale, self.zero_point, self.axis), rows)


def _for_weight(layer: QuantizedLayer) -> _Weight | None:
    """The codes are found again from the floats, which tries the grid too."""
    quantizer = layer.quantizer
    if isinstance(layer, QuantizedEmbedding) or not layer.is_packed or not (found := _weight_grid(quantizer)):
        return None
    weight = quantizer()
    scale, zero_point = (part.flatten().squeeze() for part in torch.broadcast_tensors(*found))
    scale, zero_point = scale.where(scale != 0, 1), zero_point.where(scale != 0, 0)  # a channel of zeros
    for axis in (axis for axis, size in enumerate(weight.shape[:2]) if scale.numel() in (1, size)):
        steps = weight / _along(axis, scale, weight)
        if not ((steps - steps.round()).abs() < _ROUNDING).all():
            continue
        for dtype, offset in ((torch.int8, torch.zeros_like(zero_point)), (torch.uint8, zero_point)):
            codes = steps.round() + _along(axis, offset, weight)
            if all(torch.equal(x.to(dtype).float(), x) for x in (codes, offset)):
                return _Weight(codes.to(dtype), _Grid(scale, offset), axis)
    return None


def _weight_grid(quantizer: WeightQuantizer) -> _Grid | None:
    """None for codes of fewer than 8 bits, which would grow."""
    parts = quantizer.parts()
    if quantizer.bits < 8:
        return None
    if isinstance(quantizer, RangedCodes | RoundedFloats) and isinstance(levels := quantizer.rounding.target, int):
        return _output_grid(parts, levels)
    if isinstance(quantizer, ScaledCodes) and "scale" in parts:
        return _Grid(parts["scale"], parts.get("zero_point", torch.zeros_like(parts["scale"])))
    return None
