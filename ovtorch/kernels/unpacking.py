"""Sub-byte integers out of their bytes, on any device and in any trace; and on the CPU, straight to weights."""

import math
from collections.abc import Mapping
from ctypes import CDLL, Array, c_int64, c_void_p
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.kernels.compiler import Source
from ovtorch.kernels.eager import is_untraced

_LEAST_BYTES = 1 << 15  # a model with only smaller weights isn't worth a call of the compiler
_ZERO, _ONE = torch.tensor([0.0, 1.0], dtype=torch.float32, device="cpu")
_SOURCE = Source(
    "unpacking.cpp",
    (),
    {"decode": (c_void_p,) * 2, "multiply": (c_void_p, c_int64, c_int64, c_void_p, c_void_p)},
    "Packed int4 and int8 weights are then unpacked in every call, which takes several times as long.",
)


def unpack_bits(packed: Tensor, bits: int, *, signed: bool = False) -> Tensor:
    """The `bits`-wide fields along the last axis of uint8 `packed`, in the order of the weights file."""
    if 8 % bits == 0:
        shifts = range(7, -1, -1) if bits == 1 else range(0, 8, bits)
        if torch.compiler.is_exporting():  # torch translates shifts of bytes into invalid ONNX
            half = (1 << bits - 1) * signed
            parts = [(packed.int() // (1 << shift) + half) % (1 << bits) - half for shift in shifts]
            return torch.stack(parts, dim=-1).flatten(-2).to(torch.int8 if signed else torch.uint8)
        if bits == 4 and is_untraced(packed) and packed.ndim and packed.numel():
            wide = packed.to(torch.int16, memory_format=torch.contiguous_format)  # each byte, with room for two
            fields = wide.bitwise_or_(wide * 16).bitwise_and_(0x0F0F).view(torch.int8 if signed else torch.uint8)
            return fields.bitwise_xor_(8).sub_(8) if signed else fields
        source = packed.to(torch.int8) if signed else packed
        # Moving a field to the top and back down clears its neighbours and extends its sign.
        return torch.stack([(source << (8 - bits - shift)) >> (8 - bits) for shift in shifts], dim=-1).flatten(-2)
    places = torch.arange(8, dtype=torch.uint8, device=packed.device)
    stream = ((packed.unsqueeze(-1) >> places) & 1).flatten(-2)
    fields = stream[..., : stream.shape[-1] // bits * bits].unflatten(-1, (-1, bits))
    return (fields << places[:bits]).sum(-1, dtype=torch.uint8)


@dataclass(frozen=True)
class Decoder:
    """`(codes - zero_point) * scale` in one pass, where torch takes about ten. `unpacking.cpp` trusts its sizes."""

    library: CDLL
    shape: tuple[int, ...]
    bits: int
    packed: Tensor
    table: Tensor | None
    grid: list[Tensor]  # the zero point and the scale of each group

    @classmethod
    def of(cls, packed: Tensor, shape: tuple[int, ...], bits: int, parts: Mapping[str, Tensor]) -> "Decoder | None":
        """None where the kernel doesn't apply.

        Args:
            packed: the bytes of each row: int8 for signed codes, else uint8.
            shape: that of the codes. The kernel needs one scale and zero point along its last axis.
            bits: the width of a code.
            parts: any of "zero_point", "scale" and the "codebook" in which the codes are looked up.
        """
        grid = [parts.get("zero_point", _ZERO), parts.get("scale", _ONE)]
        applies = (
            is_untraced(packed, *parts.values())
            and packed.is_cpu
            and packed.dtype in (torch.uint8, torch.int8)
            and _LEAST_BYTES <= packed.numel() == math.prod(shape) * bits // 8
            and len(packed) == shape[0]
            and bits in (2, 4, 8)
            and shape[-1] * bits % 32 == 0
            and all(part.is_cpu and part.dtype == torch.float32 and not part.requires_grad for part in parts.values())
            and all(part.shape[-1:] in ((), (1,)) for part in grid)
        )
        if not (applies and shape[1:] and (library := _SOURCE.library())):
            return None
        table = F.pad(parts["codebook"], (0, 256)) if "codebook" in parts else None  # any code finds an entry
        grid = [part.expand(*shape[:-1], 1).contiguous() for part in grid]
        return cls(library, shape, bits, packed.contiguous(), table, grid)

    def weights(self) -> Tensor:
        weights = _ZERO.new_empty(self.shape)
        self.library.decode(self._struct(), weights.data_ptr())
        return weights

    def multiply(self, x: Tensor, *, transposed: bool) -> Tensor | None:
        """`x @ matrix`, or `x @ matrix.T`, where the matrix is `weights().flatten(1)`. None unless `x` is plain f32."""
        sizes = self.shape[0], math.prod(self.shape[1:])
        inputs, outputs = sizes[::-1] if transposed else sizes
        is_plain = x.is_cpu and x.dtype == torch.float32 and is_untraced(x) and torch._C._has_storage(x)
        if not (is_plain and x.shape[-1:] == (inputs,) and x.numel()) or torch.is_grad_enabled():
            return None
        x, result = x.contiguous(), x.new_empty(*x.shape[:-1], outputs)
        self.library.multiply(self._struct(), transposed, x.numel() // inputs, x.data_ptr(), result.data_ptr())
        return result

    def _struct(self) -> Array[c_int64]:
        addresses = (0 if x is None else x.data_ptr() for x in (self.packed, self.table, *self.grid))
        sizes = self.shape[0], math.prod(self.shape[1:]), self.shape[-1], self.bits
        return (c_int64 * 10)(*addresses, *sizes, self.packed.dtype == torch.int8, torch.get_num_threads())
