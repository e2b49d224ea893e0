"""Non-maximum suppression for all images and classes at once.

Scores are [images, classes, boxes], and boxes broadcast to [images, classes, boxes, coordinates]. A selection is
a tensor of `picks` with the rows image, class and box, so `scores[*picks]` are the selected scores.
"""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from ovtorch.kernels.boxes import iou

_TILE = 128  # candidates that are compared with each other in one round; a power of two
_PAIRS = 2**17  # pairs of boxes whose overlaps are computed in one step, few enough to stay in the cache


def ranks(groups: Tensor) -> Tensor:
    """The position of each element among its equals, in a sorted vector."""
    _, run, lengths = groups.unique_consecutive(return_inverse=True, return_counts=True)
    return torch.arange(len(groups), device=groups.device) - (lengths.cumsum(0) - lengths).index_select(0, run)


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
    picks = picks[:, order_by(groups_of(picks, scores), -scores[*picks])]
    return picks if top_k < 0 else picks[:, ranks(groups_of(picks, scores)) < top_k]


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
    coordinates, groups = _coordinates_first(boxes_at(boxes, scores, picks)), groups_of(picks, scores)

    def clashes(better: Tensor, worse: Tensor) -> Iterator[Tensor]:
        """For a few pairs of tiles at a time, who beats whom, as ones and zeros."""
        sides = _take(coordinates, better.unsqueeze(2)), _take(coordinates, worse.unsqueeze(1))
        for overlaps in map(overlap, *(side.split(step, 1) for side in sides)):
            yield overlaps.ge_(threshold) if inclusive else overlaps.gt_(threshold)

    # In each round, the best tile of every group is settled, and its survivors thin out the group's other tiles.
    pending = torch.arange(len(groups), device=groups.device)
    kept, totals = torch.zeros_like(groups, dtype=torch.bool), groups.new_zeros(scores.shape[0] * scores.shape[1])
    while len(pending):
        tiles, leading = _tiles(pending, groups.index_select(0, pending))
        heads, step = tiles[leading], _PAIRS // tiles.shape[1] ** 2
        alive = torch.cat(list(map(_survivors, clashes(heads, heads), (heads >= 0).split(step))))
        kept[heads[alive]] = True
        totals[groups[heads[:, 0]]] += alive.sum(1)
        waiting = ~leading & ((totals[groups[tiles[:, 0]]] < limit) | (limit < 0))
        tails, owners = tiles[waiting], leading.cumsum(0)[waiting] - 1
        # A head's first member always survives, so repeating it pads the survivors harmlessly.
        rivals = heads.where(alive, heads[:, :1]).topk(int(alive.sum(1).max()), sorted=False).values
        free = torch.cat([beats.amax(1) for beats in clashes(rivals[owners], tails)]) == 0
        pending = tails[free & (tails >= 0)]
    picks = picks[:, kept]
    return picks if limit < 0 else picks[:, ranks(groups[kept]) < limit]


def _tiles(members: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
    """The members in rows that each hold one group and are padded with -1, and which rows begin a group."""
    rank = ranks(groups)
    width = min(_TILE, int(rank.max()) + 1)
    column = rank & (_TILE - 1)
    starts = column == 0
    leading, row = rank[starts] == 0, starts.cumsum(0) - 1
    return members.new_full((len(leading), width), -1).index_put_((row, column), members), leading


def _survivors(beats: Tensor, present: Tensor) -> Tensor:
    """Who no better survivor beats. Each step settles at least one more candidate, and in practice most of them."""
    beats, alive = beats.triu(1), present
    while not torch.equal(alive, updated := present & ((alive.to(beats.dtype)[:, None] @ beats)[:, 0] == 0)):
        alive = updated
    return alive


def _take(coordinates: Tensor, indices: Tensor) -> Tensor:
    flat = indices.flatten().clamp(min=0).expand(len(coordinates), -1)
    return coordinates.gather(1, flat).view(len(coordinates), *indices.shape)


def suppress_in_turn(
    boxes: Tensor, scores: Tensor, picks: Tensor, limit: int, rescore: Callable[[Tensor, Tensor], Tensor]
) -> tuple[Tensor, Tensor]:
    """Up to `limit` picks per image and class with their final scores, where each pick changes the others' scores.

    `rescore(scores, overlap with the latest pick)` gives -inf to drop a candidate.
    """
    coordinates, current, slots = _by_group(boxes, scores, picks)
    final = torch.full_like(current, -math.inf)
    for _ in range(min(limit, current.shape[1])):
        best, slot = current.max(1, keepdim=True)
        if best.max() == -math.inf:
            break
        final.scatter_reduce_(1, slot, best, "amax")
        latest = iou(coordinates.gather(2, slot.expand(4, -1, -1)), coordinates)
        current = rescore(current, latest).scatter_(1, slot, -math.inf)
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
    for chunk in coordinates.split(1 + _PAIRS // padded.shape[1] ** 2, 1):
        overlaps = iou(chunk[..., None], chunk[:, :, None], offset).triu_(1)
        # Pairs in the wrong order have no overlap, which gives a factor of at least 1.
        factors.append(decay(overlaps, overlaps.amax(1).unsqueeze(2)).amin(1))
    return torch.cat(factors)[slots]


def groups_of(picks: Tensor, scores: Tensor) -> Tensor:
    return picks[0] * scores.shape[1] + picks[1]


def _coordinates_first(boxes: Tensor) -> Tensor:
    """Areas overflow in half precision."""
    return boxes.detach().movedim(-1, 0).to(torch.promote_types(boxes.dtype, torch.float32)).contiguous()


def _by_group(boxes: Tensor, scores: Tensor, picks: Tensor) -> tuple[Tensor, Tensor, tuple[Tensor, Tensor]]:
    """Coordinates and scores with one padded row per image and class, and where in the rows each pick lies."""
    _, rows, counts = groups_of(picks, scores).unique_consecutive(return_inverse=True, return_counts=True)
    slots, shape = (rows, ranks(rows)), (len(counts), max(counts.tolist(), default=0))
    coordinates = _coordinates_first(boxes.new_zeros(*shape, 4).index_put_(slots, boxes_at(boxes, scores, picks)))
    return coordinates, coordinates.new_full(shape, -math.inf).index_put_(slots, scores[*picks].to(coordinates)), slots
