"""Choosing a frozen kernel for each layer on the CPU."""

import copy
import ctypes
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ovtorch.freezing.flat import Flat, callee
from ovtorch.freezing.stages import Tail, grid_of, tail_of
from ovtorch.kernels.frozen import integer, native, portable
from ovtorch.kernels.frozen.base import Codes, Kernel, Stage, Window
from ovtorch.kernels.frozen.native import native_library
from ovtorch.layers import stock
from ovtorch.layers.quantized import QuantizedLayer
from ovtorch.layers.quantizers import ActivationQuantizer
from ovtorch.layers.weight_quantizers import ScaledCodes
from ovtorch.ops.detection import DetectionOutput
from ovtorch.ops.padding import Pads
from ovtorch.ops.pooling import MaxPool, PoolWindow
from ovtorch.program.nodes import Call, Var

# Multiplications in a call, from which oneDNN repays the 50 to 100 µs that it takes to find its kernel.
_WORTH_ONEDNN = 1 << 20
_WORTH_INTEGERS = 1 << 20  # and from which integers repay the encoding of their input
_NARROWEST_GROUP = 8  # output channels; the native kernel would leave most of each vector empty


class KernelChooser:
    """Replaces layers, with the elementwise calls after them, by kernels."""

    def __init__(self, flat: Flat) -> None:
        self.flat = flat
        self.grids = {each.outputs[0]: grid for each in flat if (grid := grid_of(flat, each))}

    @cached_property
    def library(self) -> ctypes.CDLL | None:
        return native_library() if self.flat.dtype == torch.float32 else None

    def run(self) -> None:
        for rule in (self._weighted, self._max_pool, self._rms_norm, self._detections, self._pointwise):
            for call in self.flat:
                if call.reads and call.outputs and self._suits(call.reads[0]):
                    rule(call)

    def _suits(self, x: Var) -> bool:
        example = self.flat.examples[x]
        return (
            isinstance(example, Tensor) and example.dtype == self.flat.dtype and min(example.ndim, example.numel()) > 0
        )

    def _put(self, kernel: Kernel, calls: list[Call], x: Var, tail: Tail) -> None:
        self.flat.replace([*calls, *tail.calls], Call(kernel, (x, *tail.other)))

    def _weighted(self, call: Call) -> None:
        layer, calls, (x, *_), (y, *_) = callee(call), [call], call.reads, call.outputs
        if isinstance(layer, nn.Conv1d | nn.Conv2d) and layer.padding_mode == "zeros":
            if isinstance(layer.padding, str) or self.flat.examples[x].ndim != len(layer.kernel_size) + 2:
                return
            before = self.flat.producer(x)
            window, padding = _window(layer, before if before and self.flat.is_read_once(before) else None)
            calls, x = [*padding, call], padding[0].reads[0] if padding else x
        elif isinstance(layer, nn.Linear):
            window = None
        else:
            return
        tail = tail_of(self.flat, y, 1 if window else -1)
        if layer.weight.numel() and (kernel := self._kernel(layer, window, tail.stages, x, y)):
            self._put(kernel, calls, x, tail)

    def _kernel(self, layer: Any, window: Window | None, stages: list[Stage], x: Var, y: Var) -> Kernel | None:
        example, bias, dtype = self.flat.examples[x], layer.bias, self.flat.dtype
        work = self.flat.examples[y].numel() * math.prod(layer.weight.shape[1:])
        is_2d = window is not None and len(window.kernel) == 2
        if x in self.grids and dtype == torch.float32 and work >= _WORTH_INTEGERS and (int8 := _as_int8(layer)):
            if self.library and integer.IntegerDense.takes(self.library, int8[0]):
                return integer.IntegerDense(self.library, stages, int8, bias, window, self.grids[x])
            large = not self.library and (is_2d or not window) and work >= _WORTH_ONEDNN
            if large and integer.onednn_is_exact(int(int8[0].int().abs().max())):
                return integer.OneDnnInteger(stages, int8, bias, window, self.grids[x], example)
        if not window and (codes := _as_codes(layer)):
            if self.library and native.PackedLinear.takes(codes):
                return native.PackedLinear(self.library, stages, codes, bias)
            if dtype == torch.bfloat16 and portable.Int4Linear.takes(codes):
                return portable.Int4Linear(stages, codes, bias)
        weight = (layer.dequantized() if isinstance(layer, QuantizedLayer) else layer.weight).detach()
        narrow = window and window.groups > 1 and 1 < len(weight) // window.groups < _NARROWEST_GROUP
        if self.library and not (narrow and is_2d and portable.has_onednn(dtype)):
            return native.Dense(self.library, stages, weight, bias, window)
        if window and is_2d and portable.has_onednn(dtype):
            return portable.OneDnnConv2d(stages, weight, bias, window, example)
        if not window and work >= _WORTH_ONEDNN and portable.has_onednn(dtype):
            return portable.OneDnnLinear(stages, weight, bias, example)
        return None if window else portable.Linear(stages, weight, bias)

    def _max_pool(self, call: Call) -> None:
        pool, (x, *_), (y, *indices) = callee(call), call.reads, call.outputs
        if indices or self.flat.examples[x].ndim != 4:
            return
        if isinstance(pool, MaxPool):
            attrs, floor = pool.attrs, [Stage("clamp_min", torch.tensor(torch.finfo(torch.float32).min))]
        elif type(pool) is nn.MaxPool2d and isinstance(pool.kernel_size, tuple):
            geometry: Any = (pool.stride, pool.dilation, pool.padding, pool.padding, "explicit", pool.kernel_size)
            attrs, floor = replace(PoolWindow(*geometry), rounding_type="ceil_torch" if pool.ceil_mode else "floor"), []
        else:
            return

        def pads(sizes: Sequence[int]) -> list[int]:
            return attrs.with_overhang(attrs.pads(sizes, attrs.kernel), sizes).flat

        if self.library:
            tail, window = tail_of(self.flat, y, 1), Window(attrs.kernel, attrs.strides, attrs.dilations, pads)
            kernel = native.MaxPool(self.library, floor + tail.stages, self.flat.examples[x].size(1), window)
            self._put(kernel, [call], x, tail)

    def _rms_norm(self, call: Call) -> None:
        norm = callee(call)
        if type(norm) is nn.RMSNorm and norm.weight is not None and norm.weight.ndim == 1 and norm.eps and self.library:
            self._put(native.RMSNorm(self.library, norm.weight, norm.eps), [call], call.reads[0], Tail())

    def _detections(self, call: Call) -> None:
        if type(op := callee(call)) is DetectionOutput and self.library:
            op = copy.copy(op)
            op.suppress = native.suppressor(self.library)
            self.flat.replace([call], replace(call, target=op))

    def _pointwise(self, call: Call) -> None:
        """Elementwise calls after any other layer, where one pass replaces several."""
        x = call.reads[0]
        example = self.flat.examples[x]
        axis = 1 if example.ndim == 4 else -1
        tail = tail_of(self.flat, x, axis, call)
        quantizes = any(isinstance(callee(other), ActivationQuantizer) for other in tail.calls)
        if (quantizes or (example.ndim == 4 and len(tail.stages) > 1 and example.size(1) >= 16)) and self.library:
            kernel = native.Pointwise(self.library, tail.stages, example.size(axis), on_images=axis == 1)
            self._put(kernel, [], x, tail)


def _window(layer: Any, before: Call | None) -> tuple[Window, list[Call]]:
    """A convolution's window, and the call of uneven padding that is now a part of it."""
    window = Window(layer.kernel_size, layer.stride, layer.dilation, lambda _: even, layer.groups)
    even = Pads(layer.padding, layer.padding).flat
    if before is None or any(even):
        return window, []
    if before.target is F.pad and len(before.reads) == 1 and len(fixed := before.args[1]) == len(even):
        return replace(window, pads=lambda _: fixed), [before]
    if isinstance(same := callee(before), stock.SamePad):
        return replace(window, pads=lambda sizes: same.window.pads(sizes, same.kernel).flat), [before]
    return window, []


def _as_codes(layer: nn.Module) -> Codes | None:
    """A linear layer's packed integers, if they have a scale for each row or for each part of one."""
    quantizer = layer.quantizer if isinstance(layer, QuantizedLayer) and layer.is_packed and not layer.branch else None
    if not isinstance(quantizer, ScaledCodes) or quantizer.codes is None or quantizer.element_type.is_float:
        return None
    codes, parts = quantizer.unpacked(), quantizer.parts()
    if "codebook" in parts or "scale" not in parts:
        return None
    tensors = [
        codes,
        *(part.expand(codes.shape) for part in (parts["scale"], parts.get("zero_point", torch.zeros(())))),
    ]
    tensors = [tensor.movedim(-1, 0) if quantizer.transposed else tensor for tensor in tensors]
    codes, scale, zero_point = [tensor.unsqueeze(1) if tensor.ndim == 2 else tensor for tensor in tensors]
    if codes.ndim != 3 or len(codes) != quantizer.weight_shape[0] or scale.stride(2) or zero_point.stride(2):
        return None
    bits = 4 if quantizer.bits <= 4 else 8
    offset = 2 ** (bits - 1) * quantizer.signed
    return Codes(codes.view(torch.uint8) + offset, scale[..., 0], zero_point[..., 0] + offset, bits)


def _as_int8(layer: nn.Module) -> tuple[Tensor, Tensor] | None:
    """A weight as symmetric int8 codes and a scale for each output channel, however the file writes it."""
    if not isinstance(layer, QuantizedLayer):
        return None
    weight, parts = layer.dequantized(), layer.quantizer.parts()
    levels = getattr(getattr(layer.quantizer, "rounding", None), "target", None)
    scale = (
        (parts["output_high"] - parts["output_low"]) / (levels - 1) if isinstance(levels, int) else parts.get("scale")
    )
    if scale is None or scale.numel() not in (1, len(weight)):
        return None
    scale = torch.where(scale == 0, 1.0, scale).reshape(-1).expand(len(weight)).contiguous()
    positions = weight.flatten(1) / scale[:, None]
    codes = positions.round().clamp(-128, 127)
    return (codes.to(torch.int8).view(weight.shape), scale) if (positions - codes).abs().max() < 1e-3 else None
