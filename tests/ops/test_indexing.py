import pytest
import torch

from ovtorch.ops.indexing import Gather, ScatterElementsUpdate, ScatterNDUpdate


def test_gather_gives_zeros_and_no_gradient_out_of_range():
    data = torch.tensor([torch.inf, 2.0, 3.0], requires_grad=True)
    picked = Gather()(data, torch.tensor([-1, 3, -4, 1, 1]), 0)
    picked.sum().backward()
    assert picked.tolist() == [3, 0, 0, 2, 2]
    assert data.grad.tolist() == [0, 2, 1]


@pytest.mark.parametrize("version", ["v1", "v7"])
def test_old_gathers_count_from_the_end_like_the_reference(version):
    assert Gather(version=version)(torch.tensor([5, 6, 7]), torch.tensor(-1), 0).tolist() == 7


def test_gather_with_a_batch_of_one():
    gather = Gather(Gather.Attributes(batch_dims=1))
    assert gather(torch.tensor([[[1, 2], [3, 4]]]), torch.tensor([[1, 5]]), 2).tolist() == [[[2, 0], [4, 0]]]


@pytest.mark.parametrize(
    ("reduction", "expected"), [("sum", [1, 1, 1]), ("sub", [0, 0, 1]), ("prod", [0, 1, 0]), ("max", [1, 1, 1])]
)
def test_scatter_on_booleans_is_logic(reduction, expected):
    data, updates = torch.tensor([0, 1, 1]).bool(), torch.tensor([1, 1, 1, 0]).bool()
    result = ScatterNDUpdate(ScatterNDUpdate.Attributes(reduction))(data, torch.tensor([[0], [0], [1], [2]]), updates)
    assert result.int().tolist() == expected


def test_the_mean_of_scattered_integers_rounds_down():
    scatter = ScatterElementsUpdate(ScatterElementsUpdate.Attributes("mean", use_init_val=False))
    assert scatter(torch.tensor([9, 9]), torch.tensor([0, 0]), torch.tensor([-1, -2]), 0).tolist() == [-2, 9]
