"""Sub-byte integers out of their bytes, on any device and in any trace."""

import torch
from torch import Tensor


def unpack_bits(packed: Tensor, bits: int, *, signed: bool = False) -> Tensor:
    """The `bits`-wide fields along the last axis of uint8 `packed`, in the order of the weights file."""
    if 8 % bits == 0:
        shifts = range(7, -1, -1) if bits == 1 else range(0, 8, bits)
        if torch.compiler.is_exporting():  # torch translates shifts of bytes into invalid ONNX
            half = (1 << bits - 1) * signed
            parts = [(packed.int() // (1 << shift) + half) % (1 << bits) - half for shift in shifts]
            return torch.stack(parts, dim=-1).flatten(-2).to(torch.int8 if signed else torch.uint8)
        source = packed.to(torch.int8) if signed else packed
        # Moving a field to the top and back down clears its neighbours and extends its sign.
        return torch.stack([(source << (8 - bits - shift)) >> (8 - bits) for shift in shifts], dim=-1).flatten(-2)
    places = torch.arange(8, dtype=torch.uint8, device=packed.device)
    stream = ((packed.unsqueeze(-1) >> places) & 1).flatten(-2)
    fields = stream[..., : stream.shape[-1] // bits * bits].unflatten(-1, (-1, bits))
    return (fields << places[:bits]).sum(-1, dtype=torch.uint8)
