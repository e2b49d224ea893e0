"""The MultiBox loss (Liu et al., 2016), for one image at a time."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.graph.detectors.heads import Ssd
from ovtorch.kernels.boxes import extent, iou
from ovtorch.tasks.detection.tensors import Targets

_MATCHING_OVERLAP = 0.5
_NEGATIVES, _FEWEST_NEGATIVES = 3, 10  # for each positive; an image without objects teaches too


def ssd_losses(ssd: Ssd, logits: Tensor, priors: Tensor, images: list[Targets]) -> Tensor:
    """For each image. `logits` has each prior's four offsets and its scores, and `priors` its box and variances."""
    terms = [_terms(ssd, each, priors, objects) for each, objects in zip(logits, images, strict=True)]
    sums, positives = zip(*terms, strict=True)
    return torch.stack(sums) * len(images) / max(sum(positives), 1)


def match_priors(priors: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """The priors that learn an object, and which: each object's best, and all that overlap one by half."""
    if not len(boxes):
        return (torch.zeros(0, dtype=torch.int64, device=priors.device),) * 2
    overlaps = iou(boxes.T[:, :, None], priors.T[:, None])
    overlaps[torch.arange(len(boxes)), overlaps.argmax(1)] += 1
    best, owners = overlaps.max(0)
    matched = (best >= _MATCHING_OVERLAP).nonzero()[:, 0]
    return matched, owners[matched]


def _terms(ssd: Ssd, logits: Tensor, priors: Tensor, objects: Targets) -> tuple[Tensor, int]:
    boxes, offsets, scores = objects.boxes / objects.size.tile(2), logits[:, :4], logits[:, 4:]
    matched, owners = match_priors(priors[:, :4], boxes)
    as_nothing = _class_loss(ssd, scores, None).index_fill(0, matched, 0)
    matched, owners = (each[~objects.crowds[owners]] for each in (matched, owners))
    hardest = as_nothing.topk(min(max(_NEGATIVES * len(matched), _FEWEST_NEGATIVES), len(priors))).values
    class_loss = _class_loss(ssd, scores[matched], objects.classes[owners]).sum() + hardest.sum()
    wanted = _offsets(ssd, priors[matched, :4], boxes[owners]) / priors[matched, 4:]
    return class_loss + F.smooth_l1_loss(offsets[matched], wanted, reduction="sum"), len(matched)


def _class_loss(ssd: Ssd, scores: Tensor, classes: Tensor | None) -> Tensor:
    """For each prior. None stands for no object."""
    columns = torch.tensor(ssd.object_columns, device=scores.device)
    if ssd.is_softmax:
        logs = scores.log_softmax(1)
        return -(logs[:, ssd.background] if classes is None else logs.gather(1, columns[classes, None])[:, 0])
    misses = F.softplus(scores[:, columns]).sum(1)
    return misses if classes is None else misses - scores.gather(1, columns[classes, None])[:, 0]


def _offsets(ssd: Ssd, priors: Tensor, boxes: Tensor) -> Tensor:
    """What DetectionOutput decodes to these boxes."""
    if ssd.moves_corners:
        return boxes - priors
    shifts = (boxes - priors).unflatten(1, (2, 2)).mean(1)
    return torch.cat([shifts / extent(priors), (extent(boxes) / extent(priors)).log()], 1)
