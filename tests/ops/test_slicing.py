import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices

from ovtorch.ir.errors import IRError
from ovtorch.ops.attributes import parse_attributes
from ovtorch.ops.slicing import Slice, SliceScatter, StridedSlice, subscript

FIVE = torch.arange(5)
LARGEST = 2**63 - 1


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.data(), array_shapes(max_dims=4))
def test_subscript_is_numpy_indexing(data, shape):
    index = np.index_exp[data.draw(basic_indices(shape, allow_newaxis=True))]
    values = torch.arange(np.prod(shape)).reshape(shape)
    np.testing.assert_array_equal(subscript(values, index).numpy(), values.numpy()[index], strict=True)


@pytest.mark.parametrize(
    ("start", "stop", "step", "expected"),
    [
        (0, LARGEST, 2, [0, 2, 4]),
        (-LARGEST - 1, 2, 1, [0, 1]),
        (LARGEST, -LARGEST - 1, -2, [4, 2, 0]),
        (-1, -LARGEST, -1, [4, 3, 2, 1, 0]),
        (-9, -9, -1, [0]),  # NumPy gives nothing here
        (1, 3, -1, []),
    ],
)
@pytest.mark.filterwarnings("error")
def test_bounds_past_the_ends(start, stop, step, expected):
    assert Slice()(FIVE, [start], [stop], [step]).tolist() == expected
    assert StridedSlice()(FIVE, [start], [stop], [step]).tolist() == expected


def test_strided_slice_spells_all_five_masks_as_an_index():
    masks = StridedSlice.Attributes((1,), (0, 0, 0, 0, 1), (0, 1), (0, 0, 0, 1), (0, 0, 1))
    index = StridedSlice(masks).index([7, 7, 7, -1, 3], [2, 7, 7, 7, 7], [1, 1, 1, 1, -1])
    assert index == np.s_[:2:1, None, ..., -1, 3::-1]


def test_two_ellipses_are_refused():
    with pytest.raises(IRError, match="ellipsis_mask"):
        parse_attributes(StridedSlice.Attributes, {"ellipsis_mask": "1, 1"})


def test_slice_scatter_writes_backwards():
    assert SliceScatter()(FIVE, torch.tensor([7, 8]), [-1], [0], [-2]).tolist() == [0, 1, 8, 3, 7]
