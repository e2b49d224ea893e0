"""Ops on rows of unequal length: padded sequences, segments, sparse matrices and strings."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from ovtorch.ops.base import FactoryOp, HostInt, HostInts, Kind, Op
from ovtorch.ops.registry import register_op


@register_op("ReverseSequence", versions="v0", kind=Kind.MOVEMENT)
class ReverseSequence(Op):
    @dataclass(frozen=True)
    class Attributes:
        batch_axis: int = 0
        seq_axis: int = 1

    def forward(self, data: Tensor, lengths: Tensor) -> Tensor:
        axes = (self.attrs.batch_axis, self.attrs.seq_axis)
        rows, lengths = data.movedim(axes, (0, 1)), lengths.long()[:, None]
        batch, time = (torch.arange(size, device=data.device) for size in rows.shape[:2])
        return rows[batch[:, None], torch.where(time < lengths, lengths - 1 - time, time)].movedim((0, 1), axes)


@register_op("GatherTree", versions="v1")
class GatherTree(Op):
    """Follows each beam of a search, [time, batch, beam], back from its last step."""

    def forward(self, tokens: Tensor, parents: Tensor, lengths: Tensor, end_token: Tensor) -> Tensor:
        steps, _, width = tokens.shape
        lengths = lengths.long().clamp(max=steps)[:, None]
        time = torch.arange(steps, device=tokens.device)[:, None, None]
        # beams[t] maps a beam at step t + span to its ancestor at step t. The span doubles until it covers all steps.
        beams = torch.where(time + 1 < lengths, parents.long().roll(-1, 0), torch.arange(width, device=tokens.device))
        span = 1
        while span < steps:
            beams = torch.cat([beams[:-span].gather(2, beams[span:]), beams[-span:]])
            span *= 2
        paths = tokens.gather(2, beams)
        return torch.where(((paths == end_token).cumsum(0) > 0) | (time >= lengths), end_token, paths)


@register_op("SegmentMax", versions="v16")
class SegmentMax(Op):
    data_dependent = True

    @dataclass(frozen=True)
    class Attributes:
        fill_mode: Literal["zero", "lowest"]

    def forward(self, data: Tensor, segments: Tensor, count: HostInt | None = None) -> Tensor:
        if count is None:
            count = int(segments.max()) + 1 if segments.numel() else 0
        limits = torch.finfo(data.dtype) if data.is_floating_point() else torch.iinfo(data.dtype)
        # One more row takes the segments beyond `count`.
        empty = data.new_full([count + 1, *data.shape[1:]], limits.min if self.attrs.fill_mode == "lowest" else 0)
        rows = segments.long().clamp(max=count).reshape([-1] + [1] * (data.ndim - 1)).expand_as(data)
        return empty.scatter_reduce(0, rows, data, "amax", include_self=False)[:count]


@register_op("SparseFillEmptyRows", versions="v16")
class SparseFillEmptyRows(Op):
    data_dependent = True

    def forward(
        self, values: Tensor, dense_shape: HostInts, indices: Tensor, default: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        is_empty = values.new_ones(dense_shape[0], dtype=torch.bool).index_fill(0, indices[:, 0].long(), False)
        rows = is_empty.nonzero().to(indices.dtype)
        indices = torch.cat([indices, torch.cat([rows, torch.zeros_like(rows)], 1)])
        values = torch.cat([values, default.expand(rows.shape[0])])
        order = (indices[:, 0].long() * dense_shape[1] + indices[:, 1]).argsort(stable=True)
        return indices[order], values[order], is_empty


@register_op("StringTensorUnpack", versions="v15")
class StringTensorUnpack(FactoryOp):
    data_dependent = True

    def forward(self, strings: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        encoded, device = [text.encode() for text in strings.flat], self.anchor.device
        lengths = torch.tensor([len(text) for text in encoded], dtype=torch.int32, device=device)
        ends = lengths.cumsum(0, dtype=torch.int32)
        symbols = torch.tensor(np.frombuffer(b"".join(encoded), np.uint8), device=device)
        return (ends - lengths).reshape(strings.shape), ends.reshape(strings.shape), symbols


@register_op("StringTensorPack", versions="v15")
class StringTensorPack(Op):
    data_dependent = True

    def forward(self, begins: Tensor, ends: Tensor, symbols: Tensor) -> np.ndarray:
        encoded, spans = bytes(symbols.tolist()), zip(begins.flatten().tolist(), ends.flatten().tolist(), strict=True)
        strings = [encoded[begin:end].decode(errors="replace") for begin, end in spans]
        return np.array(strings, dtype=object).reshape(begins.shape)
