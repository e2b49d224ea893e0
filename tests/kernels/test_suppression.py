import math

import pytest
import torch

from ovtorch.kernels.boxes import corners, iou, rotated_iou
from ovtorch.kernels.suppression import candidates, suppress


def one_by_one(boxes, scores, threshold, limit):
    clashes, kept = (iou(boxes.T[:, :, None], boxes.T[:, None]) > threshold).numpy(), []
    for index in scores.argsort(descending=True, stable=True).tolist():
        if scores[index] > 0 and len(kept) != limit and not clashes[index, kept].any():
            kept.append(index)
    return kept


@pytest.mark.parametrize("limit", [-1, 0, 7, 150])
def test_groups_of_unequal_sizes_match_a_plain_loop(limit):
    torch.manual_seed(0)
    boxes = corners(torch.rand(2, 1, 700, 2), 0.05 + 0.1 * torch.rand(2, 1, 700, 2))
    scores = torch.rand(2, 4, 700) - torch.tensor([0, 1, 0.98, 0.7])[:, None]
    picks = suppress(boxes, scores, candidates(scores, scores > 0), 0.3, limit)
    assert picks.T.tolist() == [
        [image, label, index]
        for image in range(2)
        for label in range(4)
        for index in one_by_one(boxes[image, 0], scores[image, label], 0.3, limit)
    ]


def test_a_suppressed_box_suppresses_nothing_along_a_long_chain():
    boxes = torch.arange(300.0)[:, None] * torch.tensor([1, 0, 1, 0]) + torch.tensor([0, 0, 1.5, 1])
    scores = torch.ones(1, 1, 300)
    assert suppress(boxes, scores, candidates(scores, scores > 0), 0.1)[2].tolist() == list(range(0, 300, 2))


def test_top_k_takes_the_first_of_equal_scores():
    scores = torch.tensor([[[1.0, 2, 2, 0, 2, 3, 2, 2]]])
    assert candidates(scores, scores > 0, 3)[2].tolist() == [5, 1, 2]


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ((0, 0, 2, 2, 0), 1),
        ((0, 0, 2, 2, math.pi / 2), 1),
        ((0, 0, 2, 2, math.pi / 4), math.sqrt(0.5)),
        ((1, 0, 2, 2, 0), 1 / 3),
        ((2, 0, 2, 2, 0), 0),
        ((0, 0, 1, 1, 0.3), 0.25),
        ((0, 0, 0, 0, 0), 0),
    ],
)
def test_rotated_overlap_with_a_square(other, expected):
    pair = torch.tensor([(0.0, 0, 2, 2, 0), other]).T
    assert rotated_iou(pair, pair.flip(1)).tolist() == pytest.approx([expected] * 2, abs=1e-6)
