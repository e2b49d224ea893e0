"""The non-maximum suppression ops. Their outputs have one row per selected box and carry no gradient."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from ovtorch.kernels.boxes import corners, rotated_iou, shrink
from ovtorch.kernels.suppression import (
    best_per_image,
    boxes_at,
    candidates,
    matrix_decay,
    order_by,
    suppress,
    suppress_in_turn,
)
from ovtorch.ops.base import HostFloat, HostInt, Op
from ovtorch.ops.registry import register_op

Selection = tuple[Tensor, Tensor, Tensor]
IndexType = Literal["i32", "i64"]
INDEX_DTYPES = {"i32": torch.int32, "i64": torch.int64}


class _IndexNms(Op):
    """Gives rows of (image, class, box), rows of (image, class, score), and their number."""

    selects_boxes = discontinuous = True
    data_dependent = True

    @dataclass(frozen=True)
    class Attributes:
        sort_result_descending: bool = True
        output_type: IndexType = "i64"

    def _outputs(self, picks: Tensor, scores: Tensor) -> Selection:
        if self.attrs.sort_result_descending:
            order = order_by(-scores)
            picks, scores = picks[:, order], scores[order]
        indices = picks.T.to(INDEX_DTYPES[self.attrs.output_type]).contiguous()
        return indices, torch.stack([picks[0], picks[1], scores], 1), indices.new_tensor([len(indices)])


@register_op("NonMaxSuppression", versions=("v1", "v3", "v4", "v5", "v9"))
class NonMaxSuppression(_IndexNms):
    @dataclass(frozen=True)
    class Attributes(_IndexNms.Attributes):
        box_encoding: Literal["corner", "center"] = "corner"

    @torch.no_grad()
    def forward(
        self,
        boxes: Tensor,
        scores: Tensor,
        limit: HostInt = 0,
        iou_threshold: HostFloat = 0.0,
        score_threshold: HostFloat = 0.0,
        sigma: HostFloat = 0.0,
    ) -> Selection:
        first, second = boxes.unsqueeze(1).split(2, -1)
        if self.attrs.box_encoding == "center":
            boxes = corners(first, second)
        else:  # either diagonal may be given
            boxes = torch.cat([first.minimum(second), first.maximum(second)], -1)
        picks, limit = candidates(scores, scores > score_threshold), max(limit, 0)
        if sigma <= 0:
            picks = suppress(boxes, scores, picks, iou_threshold, limit, inclusive=True)
            return self._outputs(picks, scores[*picks])

        def decay(current: Tensor, latest: Tensor) -> Tensor:
            return torch.threshold_(
                latest.square_().mul_(-0.5 / sigma).exp_().mul_(current), score_threshold, -math.inf
            )

        picks, final = suppress_in_turn(boxes, scores, picks, limit, decay)
        return self._outputs(picks, final.to(scores.dtype))


@register_op("NMSRotated", versions="v13")
class NMSRotated(_IndexNms):
    @dataclass(frozen=True)
    class Attributes(_IndexNms.Attributes):
        clockwise: bool = True

    @torch.no_grad()
    def forward(
        self, boxes: Tensor, scores: Tensor, limit: HostInt, iou_threshold: HostFloat, score_threshold: HostFloat
    ) -> Selection:
        boxes = boxes.unsqueeze(1) * boxes.new_tensor([1, 1, 1, 1, 1 if self.attrs.clockwise else -1])
        picks = candidates(scores, scores > score_threshold)
        picks = suppress(boxes, scores, picks, iou_threshold, max(limit, 0), rotated_iou)
        return self._outputs(picks, scores[*picks])


class _BoxNms(Op):
    """Gives rows of (class, score, x1, y1, x2, y2), the flat index of each box, and each image's number of rows."""

    selects_boxes = discontinuous = True
    data_dependent = True

    @dataclass(frozen=True)
    class Attributes:
        sort_result_type: Literal["classid", "score", "none"] = "none"
        sort_result_across_batch: bool = False
        output_type: IndexType = "i64"
        score_threshold: float = 0.0
        nms_top_k: int = -1
        keep_top_k: int = -1
        background_class: int = -1
        normalized: bool = True

    def _candidates(self, scores: Tensor, eligible: Tensor) -> Tensor:
        foreground = torch.arange(scores.shape[1], device=scores.device)[:, None] != self.attrs.background_class
        return candidates(scores, eligible & foreground, self.attrs.nms_top_k)

    def _outputs(self, picks: Tensor, scores: Tensor, boxes: Tensor, indices: Tensor, images: int) -> Selection:
        attrs, dtype = self.attrs, INDEX_DTYPES[self.attrs.output_type]
        order = best_per_image(picks, scores, attrs.keep_top_k)
        # Within an image, the runtime's MatrixNms orders by score whatever sort_result_type says.
        if attrs.sort_result_type != "none" and (attrs.sort_result_across_batch or self.op_type != "MatrixNms"):
            key = picks[1, order] if attrs.sort_result_type == "classid" else -scores[order]
            order = order[order_by(key) if attrs.sort_result_across_batch else order_by(picks[0, order], key)]
        rows = torch.column_stack([picks[1], scores.to(boxes.dtype), boxes])
        return rows[order], indices[order, None].to(dtype), picks[0, order].bincount(minlength=images).to(dtype)


@register_op("MatrixNms", versions="v8")
class MatrixNms(_BoxNms):
    @dataclass(frozen=True)
    class Attributes(_BoxNms.Attributes):
        decay_function: Literal["gaussian", "linear"] = "linear"
        gaussian_sigma: float = 2.0
        post_threshold: float = 0.0

    @torch.no_grad()
    def forward(self, boxes: Tensor, scores: Tensor) -> Selection:
        picks = self._candidates(scores, scores > self.attrs.score_threshold)
        decayed = scores[*picks] * matrix_decay(boxes[:, None], scores, picks, 1 - self.attrs.normalized, self._decay)
        kept = decayed > self.attrs.post_threshold
        picks = picks[:, kept]
        indices = picks[0] * boxes.shape[1] + picks[2]
        return self._outputs(picks, decayed[kept], boxes.flatten(0, 1)[indices], indices, len(boxes))

    def _decay(self, overlap: Tensor, largest: Tensor) -> Tensor:
        if self.attrs.decay_function == "linear":
            return (1 - overlap) / (1 - largest + 1e-10)
        return ((largest.square() - overlap.square()) * self.attrs.gaussian_sigma).exp()


@register_op("MulticlassNms", versions=("v8", "v9"))
class MulticlassNms(_BoxNms):
    @dataclass(frozen=True)
    class Attributes(_BoxNms.Attributes):
        iou_threshold: float = 0.0
        nms_eta: float = 1.0

    @torch.no_grad()
    def forward(self, boxes: Tensor, scores: Tensor, counts: Tensor | None = None) -> Selection:
        eligible, shared = scores >= self.attrs.score_threshold, scores.dim() == 3
        if counts is None or shared:
            boxes = boxes.unsqueeze(1)
        else:  # each class has its own boxes, and the images' boxes follow each other
            position, ends = torch.arange(scores.shape[1], device=scores.device), counts.cumsum(0)[:, None, None]
            eligible = eligible & (ends - counts[:, None, None] <= position) & (position < ends)
            scores = scores.expand_as(eligible)
        picks = self._suppress(shrink(boxes, self.attrs.normalized - 1), scores, self._candidates(scores, eligible))
        indices = picks[0] * scores.shape[2] + picks[2] if shared else picks[2] * scores.shape[1] + picks[1]
        return self._outputs(picks, scores[*picks], boxes_at(boxes, scores, picks), indices, len(scores))

    def _suppress(self, boxes: Tensor, scores: Tensor, picks: Tensor) -> Tensor:
        threshold = self.attrs.iou_threshold
        if self.attrs.nms_eta >= 1 or threshold <= 0.5:
            return suppress(boxes, scores, picks, threshold, inclusive=True)

        worst = scores.new_zeros(())

        def tighten(current: Tensor, latest: Tensor) -> Tensor:
            nonlocal threshold, worst
            worst = worst.maximum(latest)
            threshold *= self.attrs.nms_eta if threshold > 0.5 else 1
            return current.masked_fill(worst >= threshold, -math.inf)

        return suppress_in_turn(boxes, scores, picks, scores.shape[2], tighten)[0]
