import math
import os
import platform

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from ovtorch.kernels import suppression
from ovtorch.kernels.frozen import integer, native, portable
from ovtorch.kernels.frozen.base import Codes, Stage, Window, run_stages
from ovtorch.kernels.frozen.native import native_library

seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)


NARROWER = ["-mno-avx512vnni", "-mno-avx512f", "-mno-avx"] if platform.machine() == "x86_64" else []


@pytest.fixture(scope="module", params=["", *(pytest.param(flag, marks=pytest.mark.slow) for flag in NARROWER)])
def library(request):
    """ModuleFingerprint for this CPU, and as for older ones."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CXX", f"{os.environ.get('CXX', 'c++')} {request.param}")
        return native_library() or pytest.skip("there is no C++ compiler with OpenMP")


@pytest.fixture(scope="module", params=[1, 3], autouse=True)
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


def some_stages(*shape):
    each = torch.randn(shape)
    steps = [("add", None), ("prelu", each), ("mul", each), ("clamp_min", -each.abs()), ("hardswish", each)]
    return [Stage(*step) for step in (*steps, ("clamp_max", torch.tensor(2.0)), ("add", each))]


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4, equal_nan=True)


@st.composite
def windows(draw, dims, groups=1):
    def each(low, high, count=dims):
        return tuple(draw(st.integers(low, high)) for _ in range(count))

    pads, kernel, dilation = each(0, 3, 2 * dims), each(1, 4), each(1, 2)
    sizes = [(k - 1) * d + extra for k, d, extra in zip(kernel, dilation, each(1, 14), strict=True)]
    return Window(kernel, each(1, 3), dilation, lambda _: pads, groups), sizes


@seeded
@given(st.data(), st.integers(1, 2), st.sampled_from([(1, 3, 7), (1, 70, 81), (3, 5, 18), (21, 1, 1), (80, 1, 1)]))
def test_convolutions_agree_with_torch(library, data, dims, channels):
    torch.manual_seed(0)
    groups, inputs, outputs = channels
    window, sizes = data.draw(windows(dims, groups))
    x, bias = torch.randn(2, groups * inputs, *sizes), torch.randn(groups * outputs)
    weight = torch.randn(groups * outputs, inputs, *window.kernel) / math.sqrt(inputs)
    convolve = (F.conv1d, F.conv2d)[dims - 1]
    plain = convolve(F.pad(x, window.pads(sizes)), weight, bias, window.stride, 0, window.dilation, groups)
    stages = some_stages(groups * outputs, *[1] * dims)
    kernels = [native.Dense(library, stages, weight, bias, window)]
    if dims == 2 and portable.has_onednn(torch.float32):
        kernels.append(portable.OneDnnConv2d(stages, weight, bias, window, x))
    for kernel in kernels:
        for other in (torch.randn_like(plain), torch.randn_like(plain[:1])):
            assert_close(kernel(x, other), run_stages(stages, plain, other, owned=False))


@seeded
@given(st.integers(0, 200), st.sampled_from([1, 7, 300, 700]), st.integers(1, 150))
def test_linear_layers_agree_with_torch(library, rows, inputs, outputs):
    torch.manual_seed(0)
    x, weight = torch.randn(inputs, rows).T, torch.randn(outputs, inputs) / math.sqrt(inputs)
    stages, other = some_stages(outputs), torch.randn(rows, outputs)
    expected = run_stages(stages, F.linear(x, weight), other)
    assert_close(native.Dense(library, stages, weight, None, None)(x, other), expected)


@seeded
@given(st.integers(1, 9), st.sampled_from([4, 8]), st.sampled_from([(1, 600), (3, 32), (5, 8)]), st.integers(1, 90))
def test_packed_weights_give_the_product_of_their_floats(library, rows, bits, grids, outputs):
    torch.manual_seed(0)
    codes = torch.randint(2**bits, (outputs, *grids), dtype=torch.uint8)
    scale, zero_point = torch.randn(outputs, grids[0]) / 2**bits, torch.randint(2**bits, (outputs, grids[0])).float()
    x, floats = torch.randn(rows, math.prod(grids)), ((codes - zero_point[..., None]) * scale[..., None]).flatten(1)
    kernel = native.PackedLinear(library, (), Codes(codes, scale, zero_point, bits), None)
    assert_close(kernel(x), F.linear(x, floats))


@seeded
@given(windows(2), st.sampled_from([1, 16, 75]))
def test_max_pool_agrees_with_torch_and_keeps_nan(library, drawn, channels):
    window, sizes = drawn
    x = torch.randn(2, channels, *sizes)
    x[0, 0, 0, 0] = math.nan
    padded = F.pad(x, window.pads(sizes), value=-math.inf)
    expected = F.max_pool2d(padded, window.kernel, window.stride, 0, window.dilation)
    assert_close(native.MaxPool(library, (), channels, window)(x), expected)


@seeded
@given(st.integers(0, 300), st.floats(0, 1))
def test_suppression_keeps_the_same_boxes(library, count, threshold):
    torch.manual_seed(count)
    corners, scores = torch.rand(2, 1, count, 2), torch.rand(2, 3, count)
    boxes = torch.cat([corners, corners + torch.rand_like(corners) - 0.1], -1)
    picks = suppression.candidates(scores, scores > 0.2)
    expected = suppression.suppress(boxes, scores, picks, threshold)
    assert torch.equal(native.suppressor(library)(boxes, scores, picks, threshold), expected)


def test_rounding_goes_to_even_and_leaves_its_input(library):
    x = torch.tensor([[0.5, 1.5, 2.5, -0.5, 254.5, math.nan]])
    kernel = native.Pointwise(library, [Stage("round", torch.tensor(0.0))], 6, on_images=False)
    assert_close(kernel(x), x.round())
    assert_close(kernel(x[:, :4]), x[:, :4].round())
    assert x[0, 0] == 0.5


@pytest.mark.parametrize(
    "x", [torch.zeros(1, 2, 5, 5), torch.zeros(3, 5, 5), torch.zeros(1, 3, 2, 5), torch.zeros(1, 3, 5, 5).half()]
)
def test_a_native_kernel_refuses_what_does_not_fit(library, x):
    window = Window((3, 3), (1, 1), (1, 1), lambda _: (0, 0, 0, 0))
    with pytest.raises(RuntimeError, match=r"expected|larger"):
        native.Dense(library, (), torch.zeros(4, 3, 3, 3), None, window)(x)


@seeded
@given(st.data(), st.integers(0, 2), st.sampled_from([(1, 4, 7), (1, 300, 81), (3, 8, 18)]), st.integers(0, 255))
def test_the_integer_kernels_agree_with_floats(library, data, dims, channels, zero_point):
    torch.manual_seed(0)
    groups, inputs, outputs = channels if dims else (1, *channels[1:])
    window, sizes = data.draw(windows(dims, groups)) if dims else (None, [])
    largest, scale, bias = library.largest_code(), torch.rand(groups * outputs) / 2000, torch.randn(groups * outputs)
    codes = torch.randint(-largest, max(largest, 1), (len(bias), inputs, *(window.kernel if dims else ()))).char()
    x, grid = (torch.randint(256, (2, groups * inputs, *sizes)) - zero_point) * 0.01, integer.Grid(0.01, zero_point)
    weight = codes * scale.view(-1, *[1] * (dims + 1))
    if dims:
        convolve = (F.conv1d, F.conv2d)[dims - 1]
        plain = convolve(F.pad(x, window.pads(sizes)), weight, bias, window.stride, 0, window.dilation, groups)
    else:
        plain = F.linear(x, weight, bias)
    stages, kernels = some_stages(len(bias), *[1] * dims), []
    if integer.IntegerDense.takes(library, codes):
        kernels.append(integer.IntegerDense(library, stages, (codes, scale), bias, window, grid))
    if dims != 1 and integer.onednn_is_exact(largest):
        kernels.append(integer.OneDnnInteger(stages, (codes, scale), bias, window, grid, x))
    assert kernels or not largest
    for kernel in kernels:
        for other in (torch.randn_like(plain), torch.randn_like(plain[:1])):
            assert_close(kernel(x, other), run_stages(stages, plain, other, owned=False))
