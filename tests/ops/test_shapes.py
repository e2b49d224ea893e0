import numpy as np
import torch

from ovtorch.ops.shapes import Reshape, Squeeze, Tile, Transpose
from tests.ops.cases import run_op
from tests.ops.records import Case


def test_concat_keeps_the_order_of_more_than_ten_inputs(tmp_path):
    (joined,) = run_op("Concat", "v0", Case(*([index] for index in range(13)), axis=0), tmp_path)
    assert joined.tolist() == list(range(13))


def test_64_bit_integers_pass_unchanged(tmp_path):
    (joined,) = run_op("Concat", "v0", Case([2**40 + 5], [-(2**62)], axis=0), tmp_path)
    assert joined.tolist() == [2**40 + 5, -(2**62)]


def test_reshape_of_an_empty_batch_still_finds_the_open_size():
    assert Reshape(Reshape.Attributes(special_zero=True))(torch.empty(0, 3, 4), [0, -1]).shape == (0, 12)


def test_zero_is_a_size_without_special_zero():
    assert Reshape()(torch.empty(3, 0), [0, 5]).shape == (0, 5)


def test_squeeze_leaves_a_longer_axis_alone():
    assert Squeeze()(torch.empty(1, 3, 1), [1, -1]).shape == (1, 3)


def test_strings_can_be_reshaped():
    assert Squeeze()(np.array([["a", "b"]], dtype=object)).tolist() == ["a", "b"]


def test_an_empty_order_reverses_the_axes():
    assert Transpose()(torch.empty(2, 3, 4), []).shape == (4, 3, 2)


def test_tile_aligns_repeats_and_axes_at_the_end():
    assert Tile()(torch.tensor([[1], [2]]), [2]).tolist() == [[1, 1], [2, 2]]
    assert Tile()(torch.tensor([1, 2]), [2, 1]).tolist() == [[1, 2], [1, 2]]
