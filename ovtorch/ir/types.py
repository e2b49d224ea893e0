"""Element types and shapes, as the XML spells them."""

import re
from enum import Enum
from typing import NamedTuple

import torch

from ovtorch.ir import limits
from ovtorch.ir.errors import IRError

Shape = tuple[int | None, ...]
"""Sizes by axis; None is any size."""


class ElementType(Enum):
    """An IR element type: its name in ports, its width, and the torch dtype that presents its values."""

    boolean = ("BOOL", 8, torch.bool)
    f64 = ("FP64", 64, torch.float64)
    f32 = ("FP32", 32, torch.float32)
    f16 = ("FP16", 16, torch.float16)
    bf16 = ("BF16", 16, torch.bfloat16)
    f8e4m3 = ("F8E4M3", 8, torch.float8_e4m3fn)
    f8e5m2 = ("F8E5M2", 8, torch.float8_e5m2)
    f8e8m0 = ("F8E8M0", 8, torch.float8_e8m0fnu)
    f4e2m1 = ("F4E2M1", 4, torch.float32)
    nf4 = ("NF4", 4, torch.float32)
    i64 = ("I64", 64, torch.int64)
    i32 = ("I32", 32, torch.int32)
    i16 = ("I16", 16, torch.int16)
    i8 = ("I8", 8, torch.int8)
    i4 = ("I4", 4, torch.int8)
    u64 = ("U64", 64, torch.uint64)
    u32 = ("U32", 32, torch.uint32)
    u16 = ("U16", 16, torch.uint16)
    u8 = ("U8", 8, torch.uint8)
    u6 = ("U6", 6, torch.uint8)
    u4 = ("U4", 4, torch.uint8)
    u3 = ("U3", 3, torch.uint8)
    u2 = ("U2", 2, torch.uint8)
    u1 = ("BIN", 1, torch.uint8)
    # Strings travel as NumPy arrays, and `dynamic` takes whatever it is given: their dtypes only fill the place.
    string = ("STRING", 0, torch.uint8)
    dynamic = ("UNSPECIFIED", 0, torch.float32)

    def __init__(self, precision: str, bits: int, dtype: torch.dtype) -> None:
        self.precision = precision
        self.bits = bits
        self.dtype = dtype

    def __repr__(self) -> str:
        return self.name

    @property
    def is_float(self) -> bool:
        return self.dtype.is_floating_point and self.bits > 0

    @property
    def compute_dtype(self) -> torch.dtype:
        """The dtype of such values inside a graph: like the runtime, we compute narrow floats in f32."""
        return torch.float32 if self.is_float and self.bits < 32 else self.dtype

    @classmethod
    def parse(cls, text: str) -> "ElementType":
        """The type that an attribute (`f32`) or a port (`FP32`) names, in any letter case."""
        if (found := _SPELLINGS.get(text.strip().lower())) is None:
            raise IRError(f"{text!r} is no element type. Use one of {', '.join(cls.__members__)}.")
        return found

    @classmethod
    def of(cls, dtype: torch.dtype) -> "ElementType":
        """The type that holds every value of a torch dtype."""
        return next(member for member in cls if member.dtype == dtype and member.bits >= 8)


_SPELLINGS = {
    "undefined": ElementType.dynamic,
    **{spelling: member for member in ElementType for spelling in (member.name, member.precision.lower())},
}


class Bounds(NamedTuple):
    """The sizes that an axis may have, both ends included."""

    low: int = 0
    high: int | None = None

    @property
    def size(self) -> int | None:
        return self.low if self.low == self.high else None

    def admits(self, size: int) -> bool:
        return (self.low == 0 or size >= self.low) and (self.high is None or size <= self.high)

    def __str__(self) -> str:
        if self.size is not None:
            return str(self.size)
        return "?" if self == Bounds() else f"{self.low or ''}..{'' if self.high is None else self.high}"


def parse_bounds(text: str) -> tuple[Bounds, ...] | None:
    """The axes of a `shape` attribute such as `1,?,2..8`, or None for an unknown rank."""
    body = "".join(text.split()).strip("[]")
    if body == "...":
        return None
    limits.require_within(body.count(",") + 1, limits.RANK, "axes in one shape")
    return tuple(_parse_axis(axis, text) for axis in body.split(",")) if body else ()


def _parse_axis(axis: str, text: str) -> Bounds:
    if axis in ("?", "-1"):
        return Bounds()
    if re.fullmatch(r"[0-9]{1,18}", axis):
        return Bounds(int(axis), int(axis))
    if match := re.fullmatch(r"([0-9]{0,18})\.\.([0-9]{0,18})", axis):
        bounds = Bounds(int(match[1] or 0), int(match[2]) if match[2] else None)
        if bounds.high is None or bounds.low <= bounds.high:
            return bounds
    raise IRError(f"{text!r} is no shape. Write sizes such as '1,3,?,2..8'.")


def format_shape(shape: Shape | None) -> str:
    """The `shape` attribute for these sizes."""
    return "..." if shape is None else ",".join("?" if size is None else str(size) for size in shape)
