"""The loss of anchor-free YOLOs, for one image at a time, which keeps the memory for a crowded one small."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.graph.detectors.heads import Yolo
from ovtorch.kernels.boxes import extent, iou
from ovtorch.tasks.detection.coco import keypoint_area, keypoint_sigmas
from ovtorch.tasks.detection.tensors import Targets

_CANDIDATES = 10  # cells that learn each object
_SCORE_POWER, _OVERLAP_POWER = 0.5, 6
_CLASS_GAIN, _OVERLAP_GAIN, _SIDE_GAIN, _KEYPOINT_GAIN, _VISIBILITY_GAIN = 0.5, 7.5, 1.5, 12.0, 1.0
_TINY = 1e-9


class Assignment(NamedTuple):
    """The cells that learn an object. `quality` is the score that each is to give, and the weight of its box."""

    cells: Tensor
    objects: Tensor
    quality: Tensor
    is_best: Tensor  # among the cells of its object


def yolo_losses(yolo: Yolo, logits: Tensor, anchors: Tensor, images: list[Targets]) -> Tensor:
    """For each image. `anchors` has each cell's x and y in pixels, and its stride."""
    terms = [
        _terms(yolo, each, anchors, objects.select(~objects.crowds))
        for each, objects in zip(logits, images, strict=True)
    ]
    sums, weights = (torch.stack(column) for column in zip(*terms, strict=True))
    return (sums / weights.sum(0).clamp_min(1)).sum(1) * len(images)


@torch.no_grad()
def assign(scores: Tensor, boxes: Tensor, anchors: Tensor, objects: Targets) -> Assignment:
    """Task-aligned assignment (Feng et al., 2021): an object goes to the cells in it that predict it best."""
    centres = (objects.boxes[:, :2] + objects.boxes[:, 2:]) / 2
    reach = (extent(objects.boxes) / 2).clamp_min(anchors[0, 2] / 2)  # a tiny object may hold no cell's centre
    is_inside = ((anchors[:, :2] - centres[:, None]).abs() <= reach[:, None]).all(2)
    overlaps = iou(objects.boxes.T[:, :, None], boxes.T[:, None]).clamp_(0, 1)
    alignment = scores.T[objects.classes] ** _SCORE_POWER * overlaps**_OVERLAP_POWER + _TINY
    best = (alignment * is_inside).topk(min(_CANDIDATES, len(anchors)), 1).indices
    is_chosen = torch.zeros_like(is_inside).scatter_(1, best, True) & is_inside

    cells = is_chosen.any(0).nonzero()[:, 0]
    owners = overlaps.where(is_chosen, -1)[:, cells].argmax(0)  # of several objects, that which it overlaps most
    alignment, overlaps = alignment[owners, cells], overlaps[owners, cells]

    def peak(values: Tensor) -> Tensor:
        return values.new_zeros(len(centres)).scatter_reduce(0, owners, values, "amax")[owners]

    # Of equally aligned cells, only the last counts as the best.
    is_best = cells == peak(cells * (alignment == peak(alignment)))
    return Assignment(cells, owners, alignment / peak(alignment) * peak(overlaps), is_best)


def _terms(yolo: Yolo, logits: Tensor, anchors: Tensor, objects: Targets) -> tuple[Tensor, Tensor]:
    """The summed losses of the classes, boxes and keypoints, and the weights that make each a mean."""
    sides, classes, offsets = logits.tensor_split([4 * yolo.bins, 4 * yolo.bins + yolo.classes], 1)
    misses = F.softplus(classes).sum()  # the binary cross-entropy if no cell held an object
    if not len(objects.classes):
        return torch.stack([_CLASS_GAIN * misses, 0 * misses, 0 * misses]), logits.new_zeros(3)
    sides = sides.unflatten(1, (4, yolo.bins))
    cells, owners, quality, is_best = assign(classes.sigmoid(), _boxes(sides.detach(), anchors), anchors, objects)
    sides, anchors, truth = sides[cells], anchors[cells], objects.select(owners)

    # Without NMS only one cell may report an object. The others still learn its box, which takes far fewer steps.
    scores = quality * is_best if yolo.top else quality
    class_loss = misses - (classes[cells, truth.classes] * scores).sum()
    overlap = _complete_iou(_boxes(sides, anchors), truth.boxes)
    box_loss = ((_OVERLAP_GAIN * (1 - overlap) + _SIDE_GAIN * _side_loss(sides, anchors, truth)) * quality).sum()
    keypoint_loss = _keypoint_loss(yolo, offsets[cells], anchors, truth).sum() if yolo.keypoints else 0 * misses
    weights = torch.stack([scores.sum(), quality.sum(), quality.new_tensor(len(cells))])
    return torch.stack([_CLASS_GAIN * class_loss, box_loss, keypoint_loss]), weights


def _boxes(sides: Tensor, anchors: Tensor) -> Tensor:
    bins = sides.size(2)
    cells = sides[..., 0] if bins == 1 else sides.softmax(2) @ torch.arange(bins).to(sides)
    near, far = (cells * anchors[:, 2:]).chunk(2, 1)
    return torch.cat([anchors[:, :2] - near, anchors[:, :2] + far], 1)


def _complete_iou(boxes: Tensor, truth: Tensor) -> Tensor:
    """CIoU (Zheng et al., 2020): less the distance of the centres, and the difference in aspect."""
    sides, true_sides = extent(boxes).clamp_min(1e-3), extent(truth)
    shared = (boxes[:, 2:].minimum(truth[:, 2:]) - boxes[:, :2].maximum(truth[:, :2])).relu().prod(1)
    overlap = shared / (sides.prod(1) + true_sides.prod(1) - shared)
    hull = boxes[:, 2:].maximum(truth[:, 2:]) - boxes[:, :2].minimum(truth[:, :2])
    distance = (boxes - truth).unflatten(1, (2, 2)).mean(1).square().sum(1) / hull.square().sum(1)
    aspect = (2 / math.pi * (sides[:, 0].atan2(sides[:, 1]) - true_sides[:, 0].atan2(true_sides[:, 1]))).square()
    return overlap - distance - aspect * (aspect / (1 - overlap + aspect + _TINY)).detach()


def _side_loss(sides: Tensor, anchors: Tensor, truth: Targets) -> Tensor:
    """Distribution focal loss (Li et al., 2020), or without bins the absolute error as a share of the input."""
    pixels, bins = (
        torch.cat([anchors[:, :2] - truth.boxes[:, :2], truth.boxes[:, 2:] - anchors[:, :2]], 1),
        sides.size(2),
    )
    if bins == 1:
        return ((sides[..., 0] * anchors[:, 2:] - pixels) / truth.size.tile(2)).abs().mean(1)
    cells = (pixels / anchors[:, 2:]).clamp(0, bins - 1)
    two_nearest = (1 - (cells[..., None] - torch.arange(bins).to(cells)).abs()).relu()
    return -(two_nearest * sides.log_softmax(2)).sum(2).mean(1)


def _keypoint_loss(yolo: Yolo, offsets: Tensor, anchors: Tensor, truth: Targets) -> Tensor:
    """Keypoint similarity (Maji et al., 2022). It is flat far off and close by, so the distance is added."""
    offsets, gain = offsets.unflatten(1, (yolo.keypoints, -1)), yolo.keypoint_gain
    points = anchors[:, None, :2] + (offsets[..., :2] * gain - (gain - 1) / 2) * anchors[:, None, 2:]
    distances = (points - truth.keypoints[..., :2]).norm(dim=2) / keypoint_area(truth.boxes)[:, None].clamp_min(
        1
    ).sqrt()
    similarity = torch.exp(-((distances / distances.new_tensor(keypoint_sigmas(yolo.keypoints))) ** 2) / 8)
    is_labelled = truth.keypoints[..., 2] > 0
    errors = (1 - similarity + distances.log1p()) * is_labelled
    loss = _KEYPOINT_GAIN * errors.sum(1) / is_labelled.sum(1).clamp_min(1)
    if yolo.keypoint_values == 2:
        return loss
    visibility = F.binary_cross_entropy_with_logits(offsets[..., 2], is_labelled.to(offsets), reduction="none")
    return loss + _VISIBILITY_GAIN * visibility.mean(1)
