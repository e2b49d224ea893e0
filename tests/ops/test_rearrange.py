import pytest
import torch

from ovtorch.ops.rearrange import Pad


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("constant", [3, 4, 0, 0, 0]),
        ("edge", [3, 4, 4, 4, 4]),
        ("reflect", [3, 4, 3, 2, 1]),
        ("symmetric", [3, 4, 4, 3, 2]),
    ],
)
def test_a_border_mirrors_what_the_other_side_crops(mode, expected):
    assert Pad(Pad.Attributes(mode))(torch.tensor([1, 2, 3, 4]), [-2], [3]).tolist() == expected


def test_cropping_may_reach_into_the_border():
    assert Pad()(torch.tensor([1, 2]), [-3], [3], torch.tensor(9)).tolist() == [9, 9]


def test_the_value_gets_a_gradient():
    value = torch.tensor(0.5, requires_grad=True)
    Pad()(torch.ones(2, 2), [1, 0], [0, 1], value).sum().backward()
    assert value.grad == 5
