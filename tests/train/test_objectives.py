import pytest
import torch
from torch.nn import functional as F

from ovtorch import IRError
from ovtorch.train import objectives
from ovtorch.train.learner import Learner
from ovtorch.train.logits import Activation
from ovtorch.train.objectives import choose_task

SIGMOID, SOFTMAX = Activation("Sigmoid", None, None), Activation("Softmax", None, None)


def scores(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def indices(*shape):
    return torch.randint(3, shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("output", "target", "ending", "task", "expected"),
    [
        (scores(4, 3), indices(4), None, "Classes", F.cross_entropy),
        (scores(1, 3), indices(1), None, "Classes", F.cross_entropy),
        (scores(4, 3, 1, 1), indices(4), SOFTMAX, "Classes", lambda y, t: F.cross_entropy(y.flatten(1), t)),
        (scores(4, 3, 3), indices(4, 3), None, "Classes", lambda y, t: F.cross_entropy(y.mT, t)),
        (scores(4, 3, 5), indices(4, 5), None, "Classes", F.cross_entropy),
        (scores(2, 3), torch.tensor([1, -100]), None, "Classes", F.cross_entropy),
        (scores(2, 3, 4, 5), indices(2, 4, 5), None, "Segments", F.cross_entropy),
        (scores(2, 4, 5, 3), indices(2, 4, 5), None, "Segments", lambda y, t: F.cross_entropy(y.movedim(3, 1), t)),
        (scores(4, 3), F.one_hot(indices(4), 3).float(), None, "Distribution", F.cross_entropy),
        (scores(4, 3), scores(4, 3).softmax(1), SOFTMAX, "Distribution", F.cross_entropy),
        (scores(4, 3), torch.ones(4, 3), None, "Flags", F.binary_cross_entropy_with_logits),
        (scores(2, 1), torch.tensor([0, 1]), SIGMOID, "Flags", lambda y, t: F.softplus(y[:, 0] * (1 - 2 * t)).mean()),
        (scores(4, 2), scores(4, 2).sigmoid(), SIGMOID, "Fractions", lambda y, t: torch.tensor(0.0)),
        (scores(4, 1), torch.tensor([20, 31, 45, 8]), None, "Numbers", lambda y, t: (y[:, 0] - t).square().mean()),
    ],
)
def test_the_loss_suits_output_and_target(output, target, ending, task, expected):
    chosen = choose_task(output, target, ending)
    assert type(chosen).__name__ == task
    torch.testing.assert_close(chosen.loss(output, target), expected(output, target))


def test_mean_iou_leaves_out_ignored_pixels_and_absent_classes():
    output = F.one_hot(torch.tensor([[[0, 0], [1, 1]]]), 3).movedim(3, 1).float()
    tally = objectives.Segments().tally(output, torch.tensor([[[0, 1], [1, -100]]]))
    assert Learner.scores([{"mean_iou": tally}]) == {"mean_iou": 0.5}


def test_a_coarse_map_is_compared_at_the_masks_size():
    output, target = scores(2, 3, 2, 2), indices(2, 8, 8)
    expected = F.cross_entropy(F.interpolate(output, 8, mode="bilinear"), target)
    torch.testing.assert_close(choose_task(output, target, None).loss(output, target), expected)


def test_pixel_coordinates_behind_a_sigmoid_are_refused():
    target = torch.tensor([[12.0, 30.5]])
    with pytest.raises(IRError, match=r"hold 12.*divide coordinates"):
        choose_task(scores(1, 2), target, SIGMOID).loss(scores(1, 2), target)
