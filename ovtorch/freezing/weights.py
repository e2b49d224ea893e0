"""A layer's weights as the frozen kernels take them."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from ovtorch.kernels.frozen.base import Codes, Weight
from ovtorch.layers.quantized import QuantizedLayer
from ovtorch.layers.weight_quantizers import ScaledCodes

_F16_ROUNDING = torch.finfo(torch.float16).eps / 2


def rounds_to_f16(layer: Any) -> bool:
    return isinstance(layer, QuantizedLayer) and layer.quantizer.gives_f16


def floats_of(layer: Any) -> Tensor:
    weight = layer.dequantized() if isinstance(layer, QuantizedLayer) else layer.weight
    return weight.detach()


def as_codes(layer: nn.Module) -> Codes | None:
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


def as_int8(layer: nn.Module) -> Weight | None:
    """A weight as symmetric int8 codes and a scale for each output channel, however the file writes it.

    As in the runtime's integer kernels, the codes of an f16 graph stand for their values before the rounding to f16.
    """
    if not isinstance(layer, QuantizedLayer):
        return None
    if layer.weight.dtype != torch.float32:  # 16 bits would round the weight off its grid
        layer = copy.deepcopy(layer).float()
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
    is_exact = ((positions - codes).abs() < 1e-3 + _F16_ROUNDING * codes.abs() * rounds_to_f16(layer)).all()
    return Weight(codes.to(torch.int8).view(weight.shape), scale.clone()) if is_exact else None
