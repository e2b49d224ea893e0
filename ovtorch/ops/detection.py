"""The last layers of detectors, which decode boxes and list the best. Their outputs carry no gradient."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from torch import Tensor

from ovtorch.kernels.boxes import apply_deltas, extent, iou, pad_rows, shrink
from ovtorch.kernels.suppression import best_per_image, boxes_at, candidates, order_by, suppress
from ovtorch.ops.base import Op
from ovtorch.ops.registry import register_op


@register_op("DetectionOutput", versions=("v0", "v8"))
class DetectionOutput(Op):
    """Rows of (image, label, score, x1, y1, x2, y2) by image, label and falling score, ended by an image of -1."""

    selects_boxes = discontinuous = True

    @dataclass(frozen=True)
    class Attributes:
        keep_top_k: tuple[int, ...]
        nms_threshold: float
        confidence_threshold: float = 0.0
        top_k: int = -1
        background_label_id: int = 0
        code_type: Literal["caffe.PriorBoxParameter.CORNER", "caffe.PriorBoxParameter.CENTER_SIZE"] = (
            "caffe.PriorBoxParameter.CORNER"
        )
        variance_encoded_in_target: bool = False
        share_location: bool = True
        clip_before_nms: bool = False
        clip_after_nms: bool = False
        decrease_label_id: bool = False
        normalized: bool = False
        input_height: int = 1
        input_width: int = 1
        objectness_score: float = 0.0

        def __post_init__(self) -> None:
            if not self.keep_top_k:
                raise ValueError("keep_top_k needs a value")
            if self.decrease_label_id and self.background_label_id != 0:
                raise ValueError("decrease_label_id needs background_label_id=0")

    @torch.no_grad()
    def forward(
        self,
        deltas: Tensor,
        scores: Tensor,
        priors: Tensor,
        objectness: Tensor | None = None,
        first_deltas: Tensor | None = None,
    ) -> Tensor:
        attrs, keep = self.attrs, self.attrs.keep_top_k[0]
        count = priors.shape[2] // (4 if attrs.normalized else 5)
        scores = scores.unflatten(1, (count, -1)).mT
        images, classes, _ = scores.shape
        rows = images * (keep if keep > 0 else classes * (attrs.top_k if attrs.top_k > 0 else count))
        if scores.is_meta:
            return scores.new_empty(1, 1, rows, 7)

        if objectness is not None:
            scores = scores.masked_fill(objectness[:, None, 1::2] < attrs.objectness_score, 0)
        boxes = self._decode(priors, count, [deltas] if first_deltas is None else [first_deltas, deltas])
        picks = suppress(boxes, scores, self._candidates(scores, priors), attrs.nms_threshold)
        picks = picks[:, picks[2].argsort(stable=True)]  # between equal scores, the earlier prior stays
        picks = picks[:, best_per_image(picks, scores[*picks], keep)]
        picks = picks[:, order_by(picks[0], picks[1])]

        boxes = boxes_at(boxes, scores, picks)
        heads = torch.stack([picks[0], picks[1] - int(attrs.decrease_label_id), scores[*picks]], 1)
        detections = torch.cat([heads, boxes.clamp(0, 1) if attrs.clip_after_nms else boxes], 1)
        return pad_rows(detections, rows, end_marker=True)[None, None]

    def _decode(self, priors: Tensor, count: int, stages: list[Tensor]) -> Tensor:
        attrs = self.attrs
        boxes = priors[:, :1].unflatten(2, (count, -1))[..., -4:]
        variances = 1 if attrs.variance_encoded_in_target else priors[:, 1:, : 4 * count].unflatten(2, (count, 4))
        for stage in stages:
            if not attrs.normalized:
                boxes = boxes / boxes.new_tensor([attrs.input_width, attrs.input_height] * 2)
            deltas = stage.unflatten(1, (count, -1, 4)).transpose(1, 2) * variances
            boxes = boxes + deltas if attrs.code_type.endswith("CORNER") else apply_deltas(boxes, deltas)
            boxes = boxes.clamp(0, 1) if attrs.clip_before_nms else boxes
        return boxes

    def _candidates(self, scores: Tensor, priors: Tensor) -> Tensor:
        attrs, labels = self.attrs, torch.arange(scores.shape[1], device=scores.device)[:, None]
        allowed = labels != attrs.background_label_id
        if not attrs.normalized:  # such priors come from Proposal, whose list ends at an image of -1
            allowed = allowed & ((priors[:, :1, ::5] == -1).cumsum(2) == 0)
        if not attrs.decrease_label_id:
            return candidates(scores, allowed & (scores > attrs.confidence_threshold), attrs.top_k)
        # MXNet's way: a prior stands only for its best class, and top_k counts over all classes.
        allowed = allowed & (labels == scores.where(allowed, -math.inf).argmax(1, keepdim=True))
        picks = candidates(scores, allowed & (scores >= attrs.confidence_threshold))
        return picks[:, best_per_image(picks, scores[*picks], attrs.top_k).sort().values]


@register_op("ExperimentalDetectronDetectionOutput", versions="v6")
class ExperimentalDetectronDetectionOutput(Op):
    selects_boxes = discontinuous = True

    @dataclass(frozen=True)
    class Attributes:
        score_threshold: float
        nms_threshold: float
        max_delta_log_wh: float
        post_nms_count: int
        max_detections_per_image: int
        deltas_weights: tuple[float, ...]

        def __post_init__(self) -> None:
            if len(self.deltas_weights) != 4:
                raise ValueError("deltas_weights must have four values")

    @torch.no_grad()
    def forward(self, rois: Tensor, deltas: Tensor, scores: Tensor, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        attrs, rows = self.attrs, self.attrs.max_detections_per_image
        if rois.is_meta:
            return rois.new_empty(rows, 4), rois.new_empty(rows, dtype=torch.int32), rois.new_empty(rows)
        # Class 0 is the background. The runtime never cuts boxes at the image's far sides.
        deltas = deltas.unflatten(1, (-1, 4)).transpose(0, 1)[1:] / deltas.new_tensor(attrs.deltas_weights)
        boxes = shrink(apply_deltas(rois, deltas, 1, attrs.max_delta_log_wh), 1).clamp(min=0)
        scores = scores.T[None, 1:]
        picks = candidates(scores, (scores > attrs.score_threshold) & (extent(rois) > 0).all(1))
        picks = suppress(boxes, scores, picks, attrs.nms_threshold, attrs.post_nms_count, partial(iou, offset=1))
        if picks.shape[1] > rows:  # only then are they ordered by score instead of by class
            picks = picks[:, order_by(-scores[*picks], picks[2])[:rows]]
        classes = (picks[1] + 1).int()
        return pad_rows(boxes_at(boxes, scores, picks), rows), pad_rows(classes, rows), pad_rows(scores[*picks], rows)
