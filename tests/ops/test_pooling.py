import pytest
import torch

from ovtorch.ops.pooling import AvgPool, MaxPool


def pool(op_class, values, output_count=1, **attributes):
    attributes = {name: (value,) if type(value) is int else value for name, value in attributes.items()}
    return op_class(op_class.Attributes(**attributes), output_count=output_count)(torch.as_tensor(values)[None, None])


@pytest.mark.parametrize(
    ("rounding_type", "expected"),
    [("floor", [1, 3, 5]), ("ceil_torch", [1, 3, 5]), ("ceil", [1, 3, 5, torch.finfo(torch.float32).min])],
)
def test_ceil_keeps_the_last_window_that_torch_drops(rounding_type, expected):
    window = {"kernel": 2, "strides": 2, "pads_begin": 1, "pads_end": 1, "rounding_type": rounding_type}
    assert pool(MaxPool, [1.0, 2, 3, 4, 5], **window)[0].flatten().tolist() == expected


def test_padding_never_wins_a_max_of_negative_values():
    values, indices = pool(MaxPool, [-3.0, -1, -2], 2, kernel=2, strides=1, auto_pad="same_lower")
    assert (values.flatten().tolist(), indices.flatten().tolist()) == ([-3, -1, -1], [0, 1, 1])


def test_the_lowest_integer_has_its_own_index():
    values, indices = pool(MaxPool, torch.zeros(2, dtype=torch.uint8), 2, kernel=1, strides=1, pads_begin=1, pads_end=0)
    assert (values.flatten().tolist(), indices.flatten().tolist()) == ([0, 0, 0], [0, 0, 1])


@pytest.mark.parametrize(
    ("pad", "exclude_pad", "expected"), [(1, True, [3, 3, 3, 3]), (1, False, [2, 3, 3, 1]), (0, False, [3, 3, 3])]
)
def test_average_of_a_window_that_hangs_over_the_end(pad, exclude_pad, expected):
    window = {"kernel": 3, "strides": 2, "pads_begin": pad, "pads_end": pad, "rounding_type": "ceil"}
    assert pool(AvgPool, [3.0] * 6, exclude_pad=exclude_pad, **window).flatten().tolist() == expected


def test_average_of_a_window_without_data_is_zero():
    assert pool(AvgPool, [1.0, 2, 3, 4], kernel=1, strides=2, rounding_type="ceil").flatten().tolist() == [1, 3, 0]
