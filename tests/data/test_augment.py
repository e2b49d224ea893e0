import pytest
import torch

from ovtorch.data.augment import Augmentation, Warp


@pytest.mark.parametrize("mirrors", [False, True])
def test_masks_and_points_move_with_the_image(mirrors):
    """The mask has half the image's size, and neither is square."""
    torch.manual_seed(0)
    warp = Warp(Augmentation(0.1, 0.2, 20, mirrors), 8, 60, 100)
    images = torch.zeros(8, 1, 60, 100)
    images[..., 20:28, 30:38] = 1
    expected = warp.points(torch.tensor([34 / 100, 24 / 60]).repeat(8, 1, 1))[:, 0]
    for moved in (warp.images(images), warp.images(images[..., ::2, ::2].long(), nearest=True)):
        planes = moved[:, 0].float()
        ys, xs = ((torch.arange(side) + 0.5) / side for side in planes.shape[1:])
        centres = torch.stack([planes.sum(1) @ xs, planes.sum(2) @ ys], 1) / planes.sum((1, 2))[:, None]
        torch.testing.assert_close(centres, expected, rtol=0, atol=0.002 if moved.is_floating_point() else 0.015)
    assert expected.std(0).min() > 0.02
    assert bool((expected[:, 0] > 0.55).any()) == mirrors
