"""Region proposals: anchors refined by a network, then thinned out. The selected boxes carry no gradient."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Literal

import torch
from torch import Tensor

from ovtorch.kernels.boxes import apply_deltas, clip, corners, extent, grid_shifts, iou, pad_rows, shrink
from ovtorch.kernels.suppression import candidates, suppress
from ovtorch.ops.base import Op
from ovtorch.ops.registry import register_op
from ovtorch.ops.suppression import INDEX_DTYPES

_MAX_LOG_GROWTH = math.log(1000 / 16)


def _by_anchor(deltas: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """Feature maps as [images, 1, anchors, 4] and [images, 1, anchors], with a cell's anchors side by side."""
    deltas, scores = (maps.movedim(1, -1).flatten(1).unsqueeze(1) for maps in (deltas, scores))
    return deltas.unflatten(2, (-1, 4)), scores


def _best(scores: Tensor, count: int) -> Tensor:
    return candidates(scores, torch.ones_like(scores, dtype=torch.bool), count)


@register_op("Proposal", versions=("v0", "v4"))
class Proposal(Op):
    """Rows of (image, x1, y1, x2, y2) and their scores: `post_nms_topn` per image, ended early by an image of -1."""

    selects_boxes = discontinuous = True

    @dataclass(frozen=True)
    class Attributes:
        base_size: int
        pre_nms_topn: int
        post_nms_topn: int
        ratio: tuple[float, ...]
        scale: tuple[float, ...]
        nms_thresh: float = 0.0
        feat_stride: int = 1
        min_size: int = 1
        clip_before_nms: bool = True
        clip_after_nms: bool = False
        normalize: bool = False
        box_size_scale: float = 1.0
        box_coordinate_scale: float = 1.0
        framework: Literal["", "tensorflow"] = ""

    @torch.no_grad()
    def forward(self, scores: Tensor, deltas: Tensor, image: Tensor) -> tuple[Tensor, Tensor]:
        attrs, (images, channels, height, width), rows = self.attrs, scores.shape, self.attrs.post_nms_topn
        if scores.is_meta:
            return scores.new_empty(images * rows, 5), scores.new_empty(images * rows)
        image, shifts = image.flatten(), grid_shifts(height, width, attrs.feat_stride, attrs.feat_stride, 0, deltas)
        if attrs.framework == "tensorflow":  # its boxes start with y, and don't count pixels
            offset, limits = 0, image[:2]
            anchors = clip(self._anchors(deltas) + shifts.flip(-1), limits)
        else:
            offset, limits = 1, image[:2].flip(0)
            anchors = self._anchors(deltas) + shifts
        deltas, scores = _by_anchor(deltas, scores[:, channels // 2 :])
        deltas = deltas / deltas.new_tensor([attrs.box_coordinate_scale] * 2 + [attrs.box_size_scale] * 2)
        boxes = apply_deltas(anchors.flatten(0, 2), deltas, offset)
        boxes = clip(boxes, limits - offset) if attrs.clip_before_nms else boxes
        scores = scores * (extent(boxes, offset) >= attrs.min_size * image[2:].flip(0)).all(-1)
        best = _best(scores, attrs.pre_nms_topn)
        picks = suppress(boxes, scores, best, attrs.nms_thresh, rows, partial(iou, offset=offset))

        boxes = clip(boxes[*picks], limits) if attrs.clip_after_nms else boxes[*picks]
        table = torch.column_stack([picks[0], boxes / limits.tile(2) if attrs.normalize else boxes, scores[*picks]])
        parts = table.split(picks[0].bincount(minlength=images).tolist())
        table = torch.cat([pad_rows(part, rows, end_marker=True) for part in parts])
        return table[:, :5].contiguous(), table[:, 5].contiguous()

    def _anchors(self, like: Tensor) -> Tensor:
        base, caffe, sizes = self.attrs.base_size, not self.attrs.framework, []
        rounded = (lambda size: math.floor(size + 0.5)) if caffe else float
        for ratio, scale in product(self.attrs.ratio, self.attrs.scale):
            width = rounded(base / math.sqrt(ratio))
            sizes.append((width * scale - caffe, rounded(width * ratio) * scale - caffe))
        return corners(like.new_tensor((base - 1) / 2 if caffe else 0), like.new_tensor(sizes))


class _DetectronProposals(Op):
    selects_boxes = discontinuous = True

    @dataclass(frozen=True)
    class Attributes:
        min_size: float
        nms_threshold: float
        pre_nms_count: int
        post_nms_count: int

    @staticmethod
    def _refine(anchors: Tensor, deltas: Tensor, image: Tensor, offset: int) -> Tensor:
        boxes = shrink(apply_deltas(anchors, deltas, offset, _MAX_LOG_GROWTH), offset)
        return clip(boxes, image[..., :2].flip(-1) - offset)


@register_op("GenerateProposals", versions="v9")
class GenerateProposals(_DetectronProposals):
    data_dependent = True

    @dataclass(frozen=True)
    class Attributes(_DetectronProposals.Attributes):
        normalized: bool = True
        nms_eta: float = 1.0
        roi_num_type: Literal["i32", "i64"] = "i64"

        def __post_init__(self) -> None:
            if self.nms_eta != 1:
                raise ValueError("nms_eta must be 1")

    @torch.no_grad()
    def forward(self, image: Tensor, anchors: Tensor, deltas: Tensor, scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        attrs, offset, image = self.attrs, 1 - self.attrs.normalized, image[:, None, None]
        deltas, scores = _by_anchor(deltas, scores)
        boxes = self._refine(anchors.reshape(-1, 4), deltas, image, offset)
        large = (extent(boxes, offset) >= attrs.min_size * image[..., 2:].flip(-1)).all(-1)
        picks, overlap = _best(scores, attrs.pre_nms_count), partial(iou, offset=offset)
        picks = suppress(boxes, scores, picks[:, large[*picks]], attrs.nms_threshold, attrs.post_nms_count, overlap)
        counts = picks[0].bincount(minlength=len(scores))
        return boxes[*picks], scores[*picks], counts.to(INDEX_DTYPES[attrs.roi_num_type])


@register_op("ExperimentalDetectronGenerateProposalsSingleImage", versions="v6")
class ExperimentalDetectronGenerateProposalsSingleImage(_DetectronProposals):
    @torch.no_grad()
    def forward(self, image: Tensor, anchors: Tensor, deltas: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
        attrs, rows = self.attrs, self.attrs.post_nms_count
        if scores.is_meta:
            return scores.new_empty(rows, 4), scores.new_empty(rows)
        deltas, scores = _by_anchor(deltas[None], scores[None])
        boxes = self._refine(anchors, deltas, image, 1)
        scores = scores * (extent(boxes, 1) >= attrs.min_size).all(-1)
        picks = suppress(boxes, scores, _best(scores, attrs.pre_nms_count), attrs.nms_threshold, rows)
        return pad_rows(boxes[*picks], rows), pad_rows(scores[*picks], rows)


@register_op("ExperimentalDetectronTopKROIs", versions="v6")
class ExperimentalDetectronTopKROIs(Op):
    selects_boxes = discontinuous = True

    @dataclass(frozen=True)
    class Attributes:
        max_rois: int

    @torch.no_grad()
    def forward(self, rois: Tensor, scores: Tensor) -> Tensor:
        return pad_rows(rois[scores.argsort(descending=True, stable=True)[: self.attrs.max_rois]], self.attrs.max_rois)
