import pytest
import torch

from ovtorch import IRError
from ovtorch.ops.convolution import (
    BinaryConvolution,
    Convolution,
    ConvolutionBackpropData,
    GroupConvolution,
    GroupConvolutionBackpropData,
)
from ovtorch.ops.padding import TransposedWindow, Window

RAMP = torch.arange(1.0, 6.0).view(1, 1, 5)


@pytest.mark.parametrize(
    ("auto_pad", "stride", "expected"),
    [
        ("same_upper", 1, [21, 32, 43, 54, 5]),
        ("same_lower", 1, [10, 21, 32, 43, 54]),
        ("same_upper", 2, [21, 43, 5]),
        ("same_lower", 2, [10, 32, 54]),
        ("auto", 2, [21, 43, 5]),
        ("valid", 2, [21, 43]),
        ("notset", 2, [0, 21, 43]),
    ],
)
def test_even_kernel_is_padded_on_the_side_that_auto_pad_names(auto_pad, stride, expected):
    conv = Convolution(Window((stride,), pads_begin=(2,), pads_end=(0,), auto_pad=auto_pad))
    assert conv(RAMP, torch.tensor([[[1.0, 10.0]]])).flatten().tolist() == expected


def test_grouped_convolution_narrows_its_channels():
    x, weight = torch.tensor([1.0, 2, 3, 4]).view(1, 4, 1), torch.tensor([1.0, 10, 100, 1000]).view(2, 1, 2, 1)
    assert GroupConvolution(Window((1,)))(x, weight).tolist() == [[[21], [4300]]]


def test_transposed_convolution_with_groups_and_output_padding():
    conv = GroupConvolutionBackpropData(TransposedWindow((2,), pads_begin=(1,), pads_end=(1,), output_padding=(1,)))
    weight = torch.tensor([1.0, 2, 3, 10, 20, 30]).view(2, 1, 1, 3)
    assert conv(torch.tensor([[[1.0, 2], [3, 4]]]), weight).tolist() == [[[2, 5, 4, 6], [60, 130, 80, 120]]]


def test_transposed_convolution_may_crop_into_its_output_padding():
    conv = ConvolutionBackpropData(TransposedWindow((1,), pads_begin=(2,), pads_end=(0,), output_padding=(3,)))
    assert conv(torch.ones(1, 1, 1), torch.ones(1, 1, 1)).tolist() == [[[0, 0]]]


def test_negative_pads_crop():
    conv = Convolution(Window((1,), pads_begin=(-2,), pads_end=(1,)))
    assert conv(RAMP, torch.ones(1, 1, 1)).flatten().tolist() == [3, 4, 5, 0]


@pytest.mark.parametrize("attributes", [{"strides": (0,)}, {"strides": ()}, {"strides": (1, 1), "pads_end": (1,)}])
def test_impossible_windows_are_refused(attributes):
    with pytest.raises(ValueError, match="strides"):
        Window(**attributes)


def test_binary_weights_start_at_the_lowest_bit_of_each_byte():
    conv = BinaryConvolution(BinaryConvolution.Attributes((1, 1)))
    weight = torch.tensor([0, 1, 0, 0, 0, 0, 0, 0], dtype=torch.uint8).view(1, 8, 1, 1)
    assert conv(torch.eye(8).view(1, 8, 1, 8), weight).flatten().tolist() == [4, 4, 4, 4, 4, 4, 8, 4]
    with pytest.raises(IRError, match="multiple of 8"):
        conv(torch.ones(1, 3, 1, 1), weight[:, :3])
