import pytest
import torch
from torch.nn import functional as F

from ovtorch import IRError
from ovtorch.tasks.base import TensorTargets
from ovtorch.tasks.endings import Ending
from ovtorch.tasks.head import Head
from ovtorch.tasks.registry import task_of_tensors


def scores(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def indices(*shape):
    return torch.randint(3, shape, generator=torch.Generator().manual_seed(0))


def task_for(logits, target, ending=None, others=()):
    head = Head(0, "y", tuple(logits.shape), ending=ending and Ending(ending, tuple(logits.shape), None))
    return task_of_tensors(head, TensorTargets(logits, target, lambda: [target, *others]))


def mean_loss(task, logits, target):
    return task.losses(logits, target).sum() / task.counts(target).sum()


@pytest.mark.parametrize(
    ("logits", "target", "ending", "name", "expected"),
    [
        (scores(4, 3), indices(4), None, "classification", F.cross_entropy),
        (scores(1, 3), indices(1), None, "classification", F.cross_entropy),
        (scores(4, 3, 1, 1), indices(4), "Softmax", "classification", lambda y, t: F.cross_entropy(y.flatten(1), t)),
        (scores(4, 3, 3), indices(4, 3), None, "token-classification", lambda y, t: F.cross_entropy(y.mT, t)),
        (scores(4, 3, 5), indices(4, 5), None, "token-classification", F.cross_entropy),
        (scores(2, 3), torch.tensor([1, -100]), None, "classification", F.cross_entropy),
        (scores(2, 3, 4, 5), indices(2, 4, 5), None, "segmentation", F.cross_entropy),
        (scores(2, 4, 5, 3), indices(2, 4, 5), None, "segmentation", lambda y, t: F.cross_entropy(y.movedim(3, 1), t)),
        (scores(4, 3), F.one_hot(indices(4), 3).float(), None, "classification", F.cross_entropy),
        (scores(4, 3), scores(4, 3).softmax(1), "Softmax", "classification", F.cross_entropy),
        (scores(4, 3), torch.ones(4, 3), None, "multi-label", F.binary_cross_entropy_with_logits),
        (scores(2, 1), torch.arange(2), "Sigmoid", "multi-label", lambda y, t: F.softplus(y.T * (1 - 2 * t)).mean()),
        (scores(4, 2), scores(4, 2).sigmoid(), "Sigmoid", "regression", lambda y, t: torch.tensor(0.0)),
        (scores(4, 1), torch.tensor([20, 31, 45, 8]), None, "regression", lambda y, t: (y[:, 0] - t).square().mean()),
    ],
)
def test_the_loss_suits_output_and_target(logits, target, ending, name, expected):
    task = task_for(logits, target, ending)
    assert task.name == name
    torch.testing.assert_close(mean_loss(task, logits, target), expected(logits, target))


@pytest.mark.parametrize(("later", "name"), [([1.0, 1, 0], "multi-label"), ([0.3, 7, 0], "regression")])
def test_the_loss_is_chosen_from_all_the_data(later, name):
    assert task_for(scores(3, 3), torch.eye(3), others=[torch.tensor([later])]).name == name


def test_mean_iou_leaves_out_ignored_pixels_and_absent_classes():
    logits = F.one_hot(torch.tensor([[[0, 0], [1, 1]]]), 3).movedim(3, 1).float()
    target = torch.tensor([[[0, 1], [1, -100]]])
    task = task_for(logits, target)
    assert task.score(task.record(logits, target)) == {"mean_iou": 0.5}


def test_a_coarse_map_is_compared_at_the_masks_size():
    logits, target = scores(2, 3, 2, 2), indices(2, 8, 8)
    expected = F.cross_entropy(F.interpolate(logits, 8, mode="bilinear"), target)
    torch.testing.assert_close(mean_loss(task_for(logits, target), logits, target), expected)


def test_pixel_coordinates_behind_a_sigmoid_are_refused():
    target = torch.tensor([[12.0, 30.5]])
    with pytest.raises(IRError, match=r"hold 12.*divide coordinates"):
        task_for(scores(1, 2), target, "Sigmoid").losses(scores(1, 2), target)


def test_smoothing_is_torchs():
    logits, target = scores(4, 3), torch.tensor([2, 0, -100, 1])
    expected = F.cross_entropy(logits, target, reduction="none", label_smoothing=0.1)
    torch.testing.assert_close(task_for(logits, target).smoothed_losses(logits, target), expected)
