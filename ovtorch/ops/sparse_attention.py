"""Attention over chosen blocks of keys, and the two ops that choose them.

Sequences are padded on the left. `lengths` counts the real keys of each, past and new, and positions and blocks are
counted from its first real token.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.ops.attention import with_sink
from ovtorch.ops.base import HostFloat
from ovtorch.ops.normalization import at_least_f32
from ovtorch.ops.registry import register_op
from ovtorch.ops.tables import FloatOp


def _last_positions(lengths: Tensor, count: int) -> Tensor:
    """The positions of the last `count` tokens of each sequence, which are negative for padding."""
    return lengths[:, None] + torch.arange(-count, 0, device=lengths.device)


@register_op("SparseAttention", "v17")
class SparseAttention(FloatOp):
    """Computed as dense attention under a mask."""

    @dataclass(frozen=True)
    class Attributes:
        key_block_size: int
        query_block_size: int = 1
        causal: bool = True

        def __post_init__(self) -> None:
            if min(self.key_block_size, self.query_block_size) < 1:
                raise ValueError("block sizes must be positive")

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        blocks: Tensor,
        block_counts: Tensor,
        lengths: Tensor | None = None,
        scale: HostFloat | None = None,
        sinks: Tensor | None = None,
    ) -> Tensor:
        if lengths is None:
            lengths = blocks.new_full([1], key.shape[2])
        mask = self._mask(blocks.long(), block_counts, lengths.long(), query.shape[2], key.shape[2])
        if mask.shape[1] > 1:
            mask = mask.repeat_interleave(query.shape[1] // mask.shape[1], dim=1)
        if sinks is not None:
            key, value, mask = with_sink(query, key, value, mask, False, sinks[:, None, None])
        return F.scaled_dot_product_attention(query, key, value, mask, scale=scale, enable_gqa=True)

    def _mask(self, blocks: Tensor, block_counts: Tensor, lengths: Tensor, query_count: int, key_count: int) -> Tensor:
        """Which keys each query sees: [batch, selection, query, key]."""
        size, device = self.attrs.key_block_size, blocks.device
        unused = key_count // size + 1  # a block that holds no key takes the entries past each row's count
        listed = (torch.arange(blocks.shape[-1], device=device) < block_counts[..., None]) & (blocks >= 0)
        chosen = blocks.new_zeros(*blocks.shape[:-1], unused + 1, dtype=torch.bool)
        chosen = chosen.scatter(-1, torch.where(listed, blocks.clamp(max=unused), unused), True)
        keys = _last_positions(lengths, key_count)[:, None, None, :]
        mask = chosen.gather(-1, (keys.clamp(min=0) // size).expand(*blocks.shape[:-1], -1))
        mask = mask[:, :, torch.arange(query_count, device=device) // self.attrs.query_block_size]
        if self.attrs.causal:  # a query also sees the block that is still filling up
            queries = _last_positions(lengths, query_count)[:, None, :, None]
            mask = (mask | (keys >= (queries + 1) // size * size)) & (keys <= queries)
        return mask & (keys >= 0)


@register_op("SparseAttentionIndexer", "v17")
class SparseAttentionIndexer(FloatOp):
    """The best-scoring complete blocks at or before each query, padded with -1, and their number."""

    @dataclass(frozen=True)
    class Attributes:
        key_block_size: int
        token_budget: int
        num_selection_heads: int = 1

        def __post_init__(self) -> None:
            if min(self.key_block_size, self.token_budget, self.num_selection_heads) < 1:
                raise ValueError("sizes and counts must be positive")
            if self.token_budget % self.key_block_size:
                raise ValueError("token_budget must be a multiple of key_block_size")

    def forward(
        self, query: Tensor, block_keys: Tensor, lengths: Tensor, weights: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        size, device = self.attrs.key_block_size, query.device
        budget = self.attrs.token_budget // size
        scores = (at_least_f32(query) @ at_least_f32(block_keys)[:, None].mT).relu()
        if weights is not None:
            scores = scores * weights.mT[..., None]
        scores = scores.unflatten(1, (self.attrs.num_selection_heads, -1)).sum(2)
        visible = ((_last_positions(lengths, query.shape[2]) + 1).clamp(min=0) // size)[:, None, :, None]
        scores = scores.masked_fill(torch.arange(block_keys.shape[1], device=device) >= visible, -math.inf)
        ranking = F.pad(scores.argsort(dim=-1, descending=True, stable=True), [0, budget])[..., :budget]
        blocks = ranking.masked_fill(torch.arange(budget, device=device) >= visible, -1)
        return blocks.int(), (blocks >= 0).sum(-1, dtype=torch.int32)


@register_op("QSAPrepare", "v17")
class QSAPrepare(FloatOp):
    """One key for each complete block, then the raw keys and the first rotation of the block that is filling up."""

    data_dependent = True

    @dataclass(frozen=True)
    class Attributes:
        key_block_size: int
        epsilon: float = 1e-6

        def __post_init__(self) -> None:
            if self.key_block_size < 2:
                raise ValueError("key_block_size must be at least 2")

    def forward(
        self,
        keys: Tensor,
        past_blocks: Tensor,
        lengths: Tensor,
        cos: Tensor,
        sin: Tensor,
        norm_weight: Tensor,
        waiting_keys: Tensor,
        waiting_rotation: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        size, device, (batch, count, width) = self.attrs.key_block_size, keys.device, keys.shape
        lengths = lengths.long().expand(batch)[:, None]
        past = (lengths - count).clamp(min=0)
        cached, complete = past // size, lengths // size
        if cos.numel():  # each token carries its cosines and sines after its key
            keys = torch.cat([keys, cos.expand(batch, -1, -1), sin.expand(batch, -1, -1)], dim=-1)
            waiting_keys = torch.cat([waiting_keys, waiting_rotation[:, None].expand(-1, size - 1, -1)], dim=-1)

        # The tokens from the end of the cached blocks on, as enough blocks to hold the incomplete one too.
        positions = cached * size + torch.arange((count // size + 2) * size, device=device)
        rows = torch.where(positions < past, positions % size, positions - lengths + count + size - 1)
        tokens = _rows(torch.cat([waiting_keys, keys], dim=1), rows, positions < lengths).unflatten(1, (-1, size))

        new_blocks = self._block_keys(tokens[..., :width], tokens[:, :, 0, width:], norm_weight)
        blocks = torch.arange(complete.max().item(), device=device)
        rows = torch.where(blocks < cached, blocks, blocks - cached + past_blocks.shape[1])
        incomplete = tokens[torch.arange(batch, device=device), (complete - cached)[:, 0]]
        all_blocks = _rows(torch.cat([past_blocks, new_blocks], dim=1), rows, blocks < complete)
        return all_blocks, incomplete[:, :-1, :width], incomplete[:, 0, width:]

    def _block_keys(self, keys: Tensor, rotations: Tensor, norm_weight: Tensor) -> Tensor:
        pooled = at_least_f32(keys).mean(2)
        if norm_weight.numel():
            pooled = F.rms_norm(pooled, pooled.shape[-1:], eps=self.attrs.epsilon) * norm_weight
        if rotations.shape[-1]:
            cos, sin = rotations.chunk(2, dim=-1)
            rotated, rest = pooled.tensor_split([cos.shape[-1]], dim=-1)
            first, second = rotated.chunk(2, dim=-1)
            pooled = torch.cat([rotated * cos + torch.cat([-second, first], dim=-1) * sin, rest], dim=-1)
        return pooled.to(keys.dtype)


def _rows(x: Tensor, rows: Tensor, valid: Tensor) -> Tensor:
    """`x[n, rows[n, i]]` where `valid[n, i]`, and zeros elsewhere."""
    return x.take_along_dim((rows * valid)[..., None], dim=1).masked_fill(~valid[..., None], 0)
