import pytest
import torch
import torch.nn.functional as F

from ovtorch.ops.interpolate import Interpolate, Resampling


def resize_ramp(size, target, **attributes):
    ramp = torch.arange(size, dtype=torch.float32).view(1, 1, size)
    return Interpolate(Resampling(**attributes))(ramp, [target], [2]).flatten().tolist()


@pytest.mark.parametrize(
    ("nearest_mode", "expected"),
    [("round_prefer_floor", [0, 2]), ("round_prefer_ceil", [1, 3]), ("floor", [0, 2]), ("simple", [1, 3])],
)
def test_ties_break_as_nearest_mode_says(nearest_mode, expected):
    assert resize_ramp(4, 2, nearest_mode=nearest_mode) == expected


@pytest.mark.parametrize(
    ("transform", "size", "expected"),
    [
        ("asymmetric", 4, [0, 0.5, 1, 1]),
        ("half_pixel", 4, [0, 0.25, 0.75, 1]),
        ("tf_half_pixel_for_nn", 4, [0.25, 0.75, 1, 1]),
        ("align_corners", 3, [0, 0.5, 1]),
        ("half_pixel", 1, [0.5]),
        ("pytorch_half_pixel", 1, [0]),
    ],
)
def test_samples_where_the_transformation_says(transform, size, expected):
    assert resize_ramp(2, size, mode="linear_onnx", coordinate_transformation_mode=transform) == expected


def test_a_scale_is_not_recomputed_from_the_rounded_size():
    attributes = {"mode": "linear", "shape_calculation_mode": "scales", "coordinate_transformation_mode": "asymmetric"}
    assert resize_ramp(5, 0.5, **attributes) == [0, 2]
    assert len(resize_ramp(3, 0.333333, **attributes)) == 1


def test_antialias_filters_although_the_plugin_ignores_it():
    x = torch.rand(1, 2, 9, 12, generator=torch.Generator().manual_seed(0))
    resized = Interpolate(Resampling("linear", antialias=True))(x, [4, 5], [2, 3])
    torch.testing.assert_close(resized, F.interpolate(x, (4, 5), mode="bilinear", antialias=True))


def test_integer_pixels_are_rounded_and_saturated():
    x = torch.tensor([0, 255, 10], dtype=torch.uint8).view(1, 1, 1, 3)
    assert Interpolate(Resampling("cubic", cube_coeff=-0.5))(x, [4], [3]).flatten().tolist() == [0, 185, 189, 0]


def test_pillow_result_of_one_column_keeps_its_rows():
    x = torch.tensor([0.0, 4]).view(1, 1, 2, 1)
    assert Interpolate(Resampling("bilinear_pillow"))(x, [4, 1], [2, 3]).flatten().tolist() == [0, 1, 3, 4]
