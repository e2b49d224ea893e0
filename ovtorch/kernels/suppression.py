"""Non-maximum suppression for all images and classes at once.

Scores are [images, classes, boxes], and boxes broadcast to [images, classes, boxes, coordinates]. A selection is
a tensor of `picks` with the rows image, class and box, so `scores[*picks]` are the selected scores.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from ovtorch.kernels.boxes import iou

_BLOCK = 128  # candidates that are compared with each other in one step
_RIVALS = 768  # survivors that a block is compared with in one step, so that the pairs fit in the cache


def ranks(groups: Tensor) -> Tensor:
    """The position of each element among its equals, in a sorted vector."""
    groups = groups.contiguous()
    return torch.arange(len(groups), device=groups.device) - torch.searchsorted(groups, groups)


def order_by(*keys: Tensor) -> Tensor:
    """The stable order that sorts by the first key, then by the second, and so on."""
    order = keys[-1].argsort(stable=True)
    for key in reversed(keys[:-1]):
        order = order[key[order].argsort(stable=True)]
    return order


def candidates(scores: Tensor, eligible: Tensor, top_k: int = -1) -> Tensor:
    """The eligible picks by image, class and falling score: all, or the best `top_k` of each image and class."""
    if top_k > 0 and eligible.count_nonzero() > 2 * top_k * scores.shape[0] * scores.shape[1]:
        # Sorting is the dear part, so drop what can't be among the best.
        eligible = eligible & (scores >= scores.where(eligible, -math.inf).topk(top_k, sorted=False)[0].amin(-1, True))
    picks = eligible.nonzero().T
    picks = picks[:, order_by(_groups(picks, scores), -scores[*picks])]
    return picks if top_k < 0 else picks[:, ranks(_groups(picks, scores)) < top_k]


def best_per_image(picks: Tensor, scores: Tensor, limit: int) -> Tensor:
    """The positions in `picks` of each image's best `limit` (all if negative), by image and falling score."""
    order = order_by(picks[0], -scores)
    return order if limit < 0 else order[ranks(picks[0, order]) < limit]


def boxes_at(boxes: Tensor, scores: Tensor, picks: Tensor) -> Tensor:
    return boxes.expand(*scores.shape, -1)[*picks]


def suppress(
    boxes: Tensor,
    scores: Tensor,
    picks: Tensor,
    threshold: float,
    limit: int = -1,
    overlap: Callable[[Tensor, Tensor], Tensor] = iou,
    inclusive: bool = False,
) -> Tensor:
    """Those of the `candidates` that no better survivor of their image and class overlaps by more than `threshold`.

    With `inclusive`, reaching the threshold is enough. A `limit` that is not negative caps each image and class.
    """
    clashes = torch.ge if inclusive else torch.gt
    coordinates, groups = _coordinates_first(boxes_at(boxes, scores, picks)), _groups(picks, scores)
    positions = torch.arange(len(groups), device=groups.device)
    start, kept, rivals = 0, [positions[:0]], positions[:0]  # rivals: the survivors of the unfinished group
    while start < len(groups):
        block, start = positions[start : start + _BLOCK], start + _BLOCK
        last_group = groups[block[-1]]
        for chunk in rivals.split(_RIVALS) if len(rivals) else ():
            worst = overlap(coordinates[:, block, None], coordinates[:, None, chunk]).amax(1)
            block = block[~clashes(worst, threshold) | (groups[block] != groups[chunk[0]])]
        own, own_groups = coordinates[:, block], groups[block]
        beats = clashes(overlap(own[:, :, None], own[:, None]), threshold) & (own_groups[:, None] == own_groups)
        kept.append(block[_survivors(beats.triu_(1))])
        rivals = torch.cat([rivals, kept[-1]])
        rivals = rivals[groups[rivals] == last_group]
        if 0 <= limit <= len(rivals):
            start, rivals = int(torch.searchsorted(groups, last_group, right=True)), rivals[:0]
    survivors = torch.cat(kept)
    return picks[:, survivors if limit < 0 else survivors[ranks(groups[survivors]) < limit]]


def _survivors(beats: Tensor) -> Tensor:
    """Who no survivor beats. Each round settles at least one more candidate, and in practice most of them."""
    weights, alive = beats.float(), ~beats.any(0)
    while not torch.equal(alive, updated := alive.float() @ weights == 0):
        alive = updated
    return alive


def suppress_in_turn(
    boxes: Tensor, scores: Tensor, picks: Tensor, limit: int, rescore: Callable[[Tensor, Tensor, Tensor], Tensor]
) -> tuple[Tensor, Tensor]:
    """Up to `limit` picks per image and class with their final scores, where each pick changes the others' scores.

    `rescore(scores, overlap with the latest pick, largest overlap with any pick)` gives -inf to drop a candidate.
    """
    coordinates, current, slots = _by_group(boxes, scores, picks)
    final, worst = torch.full_like(current, -math.inf), torch.zeros_like(current)
    for _ in range(min(limit, current.shape[1])):
        best, slot = current.max(1, keepdim=True)
        if best.isneginf().all():
            break
        final.scatter_reduce_(1, slot, best, "amax")
        latest = iou(coordinates.gather(2, slot.expand(4, -1, -1)), coordinates)
        worst = worst.maximum(latest)
        current = rescore(current, latest, worst).scatter_(1, slot, -math.inf)
    final = final[slots]
    order = order_by(slots[0], -final)
    order = order[final[order] > -math.inf]
    return picks[:, order], final[order]


def matrix_decay(
    boxes: Tensor, scores: Tensor, picks: Tensor, offset: float, decay: Callable[[Tensor, Tensor], Tensor]
) -> Tensor:
    """For each candidate, the least `decay(overlap with a better one, that one's own largest overlap)`."""
    coordinates, padded, slots = _by_group(boxes, scores, picks)
    if not padded.numel():
        return padded.flatten()
    factors = []
    for chunk in coordinates.split(1 + _BLOCK * _RIVALS // padded.shape[1] ** 2, 1):
        overlaps = iou(chunk[..., None], chunk[:, :, None], offset).triu_(1)
        # Pairs in the wrong order have no overlap, which gives a factor of at least 1.
        factors.append(decay(overlaps, overlaps.amax(1).unsqueeze(2)).amin(1))
    return torch.cat(factors)[slots]


def _groups(picks: Tensor, scores: Tensor) -> Tensor:
    return picks[0] * scores.shape[1] + picks[1]


def _coordinates_first(boxes: Tensor) -> Tensor:
    """Areas overflow in half precision."""
    return boxes.detach().movedim(-1, 0).to(torch.promote_types(boxes.dtype, torch.float32)).contiguous()


def _by_group(boxes: Tensor, scores: Tensor, picks: Tensor) -> tuple[Tensor, Tensor, tuple[Tensor, Tensor]]:
    """Coordinates and scores with one padded row per image and class, and where in the rows each pick lies."""
    _, rows, counts = _groups(picks, scores).unique_consecutive(return_inverse=True, return_counts=True)
    slots, shape = (rows, ranks(rows)), (len(counts), max(counts.tolist(), default=0))
    coordinates = _coordinates_first(boxes.new_zeros(*shape, 4).index_put_(slots, boxes_at(boxes, scores, picks)))
    return coordinates, coordinates.new_full(shape, -math.inf).index_put_(slots, scores[*picks].to(coordinates)), slots
