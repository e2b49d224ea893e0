"""Connectionist temporal classification: greedy decoding and the loss."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ovtorch.ir.types import ElementType
from ovtorch.ops.base import HostInt, Op
from ovtorch.ops.registry import register_op


def _within(lengths: Tensor, steps: int) -> Tensor:
    return torch.arange(steps, device=lengths.device) < lengths[:, None]


def _changes(labels: Tensor) -> Tensor:
    """Where a label differs from the one before it."""
    return labels != F.pad(labels, (1, 0), value=-1)[:, :-1]


def _compact(labels: Tensor, keep: Tensor, fill: int) -> Tensor:
    """Move each row's kept labels to its front."""
    slots = torch.where(keep, keep.cumsum(1), 0)  # slot 0 takes what is dropped
    return F.pad(torch.full_like(labels, fill), (1, 0)).scatter(1, slots, labels)[:, 1:]


def _decode(logits: Tensor, valid: Tensor, blank: Tensor | int, merge_repeated: bool) -> tuple[Tensor, Tensor]:
    best = logits.argmax(-1)
    keep = valid & (best != blank)
    keep = keep & _changes(best) if merge_repeated else keep
    return _compact(best, keep, -1), keep.sum(1)


@register_op("CTCGreedyDecoder", versions="v0")
class CTCGreedyDecoder(Op):
    @dataclass(frozen=True)
    class Attributes:
        ctc_merge_repeated: bool = True

    def forward(self, logits: Tensor, mask: Tensor) -> Tensor:
        valid = (mask.T == 0).cumsum(1) == 0  # a sequence ends at its first zero
        labels, _ = _decode(logits.transpose(0, 1), valid, logits.shape[2] - 1, self.attrs.ctc_merge_repeated)
        return labels.to(logits.dtype)[:, :, None, None]


@register_op("CTCGreedyDecoderSeqLen", versions="v6")
class CTCGreedyDecoderSeqLen(Op):
    @dataclass(frozen=True)
    class Attributes:
        merge_repeated: bool = True
        classes_index_type: ElementType = ElementType.i32
        sequence_length_type: ElementType = ElementType.i32

    def forward(self, logits: Tensor, lengths: Tensor, blank: Tensor | None = None) -> tuple[Tensor, Tensor]:
        attrs, valid = self.attrs, _within(lengths, logits.shape[1])
        labels, counts = _decode(logits, valid, logits.shape[2] - 1 if blank is None else blank, attrs.merge_repeated)
        return labels.to(attrs.classes_index_type.dtype), counts.to(attrs.sequence_length_type.dtype)


@register_op("CTCLoss", versions="v4")
class CTCLoss(Op):
    @dataclass(frozen=True)
    class Attributes:
        preprocess_collapse_repeated: bool = False
        ctc_merge_repeated: bool = True
        unique: bool = False

    def forward(
        self, logits: Tensor, lengths: Tensor, labels: Tensor, label_lengths: Tensor, blank: HostInt | None = None
    ) -> Tensor:
        if logits.is_meta:
            return logits.new_empty(logits.shape[0])
        blank = logits.shape[2] - 1 if blank is None else blank
        keep = _within(label_lengths, labels.shape[1])
        if self.attrs.unique:
            keep = keep & ~(labels[:, :, None] == labels[:, None]).tril(-1).any(2)
        elif self.attrs.preprocess_collapse_repeated:
            keep = keep & _changes(labels)
        labels, label_lengths = _compact(labels.long(), keep, blank), keep.sum(1)
        scores = logits.log_softmax(2, dtype=torch.promote_types(logits.dtype, torch.float32))
        if self.attrs.ctc_merge_repeated:
            loss = F.ctc_loss(scores.transpose(0, 1), labels, lengths.long(), label_lengths, blank, reduction="none")
        else:
            loss = _loss_without_merging(scores, lengths, labels, label_lengths, blank)
        return loss.to(logits.dtype)


def _loss_without_merging(scores: Tensor, lengths: Tensor, labels: Tensor, label_lengths: Tensor, blank: int) -> Tensor:
    """The loss when each step emits either a blank or the next label, and never repeats one."""
    never = torch.finfo(scores.dtype).min / 4  # a finite log of 0 keeps the gradients finite
    valid = _within(lengths, scores.shape[1])[:, :, None]
    stay = torch.where(valid, scores[:, :, blank, None], 0)
    advance = torch.where(valid, scores.gather(2, labels[:, None].expand(-1, scores.shape[1], -1)), never)
    emitted = F.pad(scores.new_zeros(labels.shape[0], 1), (0, labels.shape[1]), value=never)  # by number of labels
    for stays, advances in zip(stay.unbind(1), advance.unbind(1), strict=True):
        emitted = torch.logaddexp(emitted + stays, F.pad(emitted[:, :-1] + advances, (1, 0), value=never))
    return -emitted.gather(1, label_lengths[:, None])[:, 0]
