import pytest
import torch

from ovtorch.ops.ordering import CumSum, TopK, Unique


@pytest.mark.parametrize("mode", ["max", "min"])
@pytest.mark.parametrize("k", [1, 7, 400])
def test_top_k_ties_go_to_the_lowest_index_in_long_rows(mode, k):
    data = torch.randint(4, (3, 1000), generator=torch.Generator().manual_seed(0)).float()
    _, indices = TopK(TopK.Attributes(axis=1, mode=mode, sort="value"))(data, k)
    assert indices.tolist() == data.argsort(stable=True, descending=mode == "max")[:, :k].tolist()


@pytest.mark.parametrize(("k", "expected"), [(0, []), (5, [4, 3, 1])])
def test_top_k_takes_no_more_than_there_is(k, expected):
    assert TopK()(torch.tensor([3, 1, 4]), k)[0].tolist() == expected


def test_unique_of_one_element():
    assert [output.tolist() for output in Unique()(torch.tensor([2]), 0)] == [[2], [0], [0], [1]]


def test_an_exclusive_sum_keeps_small_terms_before_a_large_one():
    assert CumSum(CumSum.Attributes(exclusive=True))(torch.tensor([1.0, 1e10, torch.inf])).tolist() == [0, 1, 1e10]
