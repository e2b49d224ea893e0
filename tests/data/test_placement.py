import numpy as np
import pytest
import torch
from torch.nn import functional

from ovtorch.data.image_format import ImageFormat

FORMATS = [
    *(ImageFormat("NCHW", 1, (24, 32), resize=resize) for resize in ("stretch", "crop", "pad", "letterbox")),
    ImageFormat("NCHW", 1, (24, 24), resize="crop", resizer="transformers", crop_fraction=0.8),
    ImageFormat("NCHW", 1, None, resizer="transformers", edges=(20, None)),
    ImageFormat("NCHW", 1, None),
]


@pytest.mark.parametrize("size", [(90, 50), (40, 120)])
@pytest.mark.parametrize("image", FORMATS)
def test_points_and_maps_move_with_the_image(image, size):
    placement = image.placement(*size)
    rows, columns = torch.meshgrid(*(torch.arange(side) + 0.5 for side in size), indexing="ij")
    fed = torch.cat([image.tensor(ramp[..., None].numpy()) for ramp in (columns, rows)])
    left, top, right, bottom = placement.target
    x, y = (left + right) // 2 - 2, (top + bottom) // 2 + 3
    point = torch.tensor([x + 0.5, y + 0.5])
    torch.testing.assert_close(placement.to_original(point), fed[:, y, x], rtol=0, atol=0.1)
    torch.testing.assert_close(placement.to_input(placement.to_original(point)), point)
    mapped = placement.map_to_input(torch.stack([columns, rows]), nearest=False, fill=0)
    torch.testing.assert_close(mapped, fed, rtol=0, atol=0.5)

    back = placement.map_to_original(mapped, nearest=False, fill=-1)
    assert back.shape == (2, *size)
    assert (back[0] >= 0).all() == (placement.source == (0, 0, size[1], size[0]))
    assert (back - torch.stack([columns, rows]))[back >= 0].abs().max() < 2.5


def test_a_mask_keeps_its_classes_at_any_resolution():
    placement = ImageFormat("NCHW", 3, (16, 16), resize="letterbox").placement(20, 40)
    mask = torch.tensor([[[1, 7]]]).expand(1, 3, 2)
    small = placement.map_to_input(mask, nearest=True, fill=-100, size=(4, 4))
    assert small.tolist() == [[[-100] * 4, [1, 1, 7, 7], [1, 1, 7, 7], [-100] * 4]]
    assert torch.equal(placement.map_to_original(small, nearest=True, fill=0, size=(3, 2)), mask)


def test_scores_are_enlarged_bilinearly():
    scores = torch.randn(2, 4, 5)
    enlarged = ImageFormat("NCHW", 3, (16, 16)).placement(30, 21).map_to_original(scores, nearest=False, fill=0)
    torch.testing.assert_close(enlarged, functional.interpolate(scores[None], (30, 21), mode="bilinear")[0])


@pytest.mark.parametrize("size", [(1, 1), (1, 5000), (5000, 1)])
@pytest.mark.parametrize("image", FORMATS)
def test_slivers_fit_too(image, size):
    tensor = image.tensor(np.full((*size, 1), 9, np.uint8))
    assert tensor.shape[1:] == image.placement(*size).input_size
    assert tensor.max() == 9
