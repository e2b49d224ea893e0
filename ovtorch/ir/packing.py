"""Values to and from the bytes of the weights file."""

import math
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from ovtorch.ir.errors import IRError
from ovtorch.ir.types import ElementType

_F4_MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
CODEBOOKS = {
    ElementType.f4e2m1: (*_F4_MAGNITUDES, *(-magnitude for magnitude in _F4_MAGNITUDES)),
    ElementType.nf4: (
        -1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453,
        -0.28444138169288635, -0.18477343022823334, -0.09105003625154495, 0.0,
        0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224,
        0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0,
    ),
}  # fmt: skip


def byte_count(element_type: ElementType, shape: tuple[int, ...]) -> int:
    return (math.prod(shape) * element_type.bits + 7) // 8


def decode(raw: Tensor, element_type: ElementType, shape: tuple[int, ...]) -> Tensor:
    """The values in `raw` (flat uint8), as the element type's dtype. Whole-byte numbers share its memory."""
    count = math.prod(shape)
    if count == 0:
        return torch.empty(shape, dtype=element_type.dtype)
    if element_type is ElementType.boolean:
        return (raw != 0).reshape(shape)
    if element_type.bits >= 8:
        return raw.view(element_type.dtype).reshape(shape)
    codes = _unpack(raw, element_type.bits, count).reshape(shape)
    if element_type in CODEBOOKS:
        return torch.tensor(CODEBOOKS[element_type])[codes.int()]
    return (codes << 4).view(torch.int8) >> 4 if element_type is ElementType.i4 else codes


def encode(values: Tensor, element_type: ElementType) -> Tensor:
    """`values` as flat uint8. Floats round to the nearest of the type, and finite ones stay finite."""
    values = values.detach().cpu().reshape(-1)
    if values.numel() == 0:
        return torch.empty(0, dtype=torch.uint8)
    if element_type in CODEBOOKS:
        return pack(nearest_codes(values, element_type), element_type.bits)
    if element_type is ElementType.f16 and values.dtype != torch.float16:
        limit = torch.finfo(torch.float16).max
        values = torch.where(values.isinf(), values, values.clamp(-limit, limit))
    raw = values.to(element_type.dtype).contiguous().view(torch.uint8)
    return pack(raw, element_type.bits)


def nearest_codes(values: Tensor, element_type: ElementType) -> Tensor:
    """The uint8 codes of the codebook entries nearest to `values`."""
    values = values.float().contiguous()
    if element_type is ElementType.nf4:
        return torch.bucketize(values, _midpoints(CODEBOOKS[element_type], values)).to(torch.uint8)
    borders = _midpoints(_F4_MAGNITUDES, values)
    below, above = (torch.bucketize(values.abs(), borders, right=right) for right in (False, True))
    ties_to_even = torch.where(below % 2 == 0, below, above)
    return (ties_to_even + 8 * values.signbit()).to(torch.uint8)


def _midpoints(levels: tuple[float, ...], like: Tensor) -> Tensor:
    return like.new_tensor([(low + high) / 2 for low, high in pairwise(levels)])


def _unpack(raw: Tensor, bits: int, count: int) -> Tensor:
    if bits == 1:
        return torch.from_numpy(np.unpackbits(raw.numpy(), count=count))
    if 8 % bits == 0:
        fields = [(raw >> shift) & (2**bits - 1) for shift in range(0, 8, bits)]
        return torch.stack(fields, dim=1).reshape(-1)[:count]
    stream = np.unpackbits(raw.numpy(), count=count * bits, bitorder="little")
    return torch.from_numpy(np.packbits(stream.reshape(count, bits), axis=1, bitorder="little")[:, 0])


def pack(codes: Tensor, bits: int) -> Tensor:
    """Flat uint8 codes with only their low `bits` kept. Bytes of wider types stay as they are."""
    if bits >= 8:
        return codes
    stream = np.unpackbits(codes.numpy()[:, None], axis=1, count=bits, bitorder="little")
    return torch.from_numpy(np.packbits(stream, bitorder="big" if bits == 1 else "little"))


def decode_strings(raw: Tensor, shape: tuple[int, ...]) -> np.ndarray:
    """The items of a string constant: a count, count + 1 offsets, then UTF-8."""
    data, count = raw.numpy().tobytes(), math.prod(shape)
    start = 4 * (count + 2)
    header = np.frombuffer(data[:start].ljust(start, b"\xff"), "<i4").astype(np.int64)
    offsets = header[1:] + start
    if count and (header[0] != count or (np.diff([start, *offsets, len(data)]) < 0).any()):
        raise IRError(f"its bytes do not hold {count} strings. Use the .bin that was saved with this .xml.")
    items = [data[begin:end].decode(errors="replace") for begin, end in pairwise(offsets)]
    return np.array(items, dtype=object).reshape(shape)
