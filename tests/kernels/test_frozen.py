import math
from dataclasses import replace
from functools import partial
from itertools import combinations, product

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from ovtorch.kernels.frozen import integer, portable
from ovtorch.kernels.frozen.base import SAVED, Codes, Grid, Stage, Weight, Window, run_stages
from ovtorch.kernels.native import convolution, linear, norms, pooling
from ovtorch.kernels.native.attention import Attention
from ovtorch.kernels.native.batched import BatchedProduct
from ovtorch.kernels.native.kernel import Pointwise
from ovtorch.kernels.native.library import native_library
from ovtorch.kernels.native.plan import Buffer, _arrange
from ovtorch.kernels.native.transposed import TransposedConvolution
from tests.compiler import for_this_cpu_and, needs_compiler

seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)

pytestmark = needs_compiler


@pytest.fixture(scope="module", params=for_this_cpu_and("-mno-avx512vnni", "-mno-avx512f", "-mno-avx"))
def library(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CXX", request.param)
        return native_library()


@pytest.fixture(scope="module", params=[1, 3], autouse=True)
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


def some_stages(*shape):
    each = torch.randn(shape)
    steps = [("add", 0), ("prelu", each), ("save", None), ("mul", each), ("clamp_min", -each.abs())]
    steps += [("hardswish", None), ("clamp_max", torch.tensor(2.0)), ("sub_from", SAVED), ("add", each)]
    return [Stage(*step) for step in steps]


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4, equal_nan=True)


def assert_computes(library, kernel, x, plain):
    """In C++ and in torch, with a residual, with one that broadcasts, and with a gate."""
    calls = [kernel, partial(kernel.run, library)] if hasattr(kernel, "run") else [kernel]
    gate = torch.randn(*plain.shape[:2], *[1] * (plain.ndim - 2))
    for other, call in product((torch.randn_like(plain), torch.randn_like(plain[:1]), gate), calls):
        assert_close(call(x, other), run_stages(kernel.stages, plain.clone(), [other]))


def convolved(x, weight, bias, window):
    convolve = (F.conv1d, F.conv2d, F.conv3d)[x.ndim - 3]
    return convolve(window.padded(x), weight, bias, window.stride, 0, window.dilation, window.groups)


@st.composite
def windows(draw, dims, groups=1, borders=("constant", "constant", "reflect", "replicate")):
    def each(low, high, count=dims):
        return tuple(draw(st.integers(low, high)) for _ in range(count))

    pads, kernel, dilation, border = each(0, 3, 2 * dims), each(1, 4), each(1, 2), draw(st.sampled_from(borders))
    extras = each(4 if border == "reflect" else 1, 20 if dims < 3 else 7)
    sizes = [(k - 1) * d + extra for k, d, extra in zip(kernel, dilation, extras, strict=True)]
    return Window(kernel, each(1, 3), dilation, lambda _: pads, groups, border), sizes


# Groups, and the inputs and outputs of each.
CHANNELS = [(1, 3, 7), (1, 8, 1), (1, 70, 81), (3, 5, 18), (8, 4, 4), (6, 1, 2), (8, 1, 1), (21, 1, 1), (80, 1, 1)]


def convolution_of(library, stages, weight, bias, window, grid=None):
    if weight.values.shape[:2] == (window.groups, 1):
        return convolution.Depthwise(stages, weight, bias, window, grid)
    return convolution.Convolution(library, stages, weight, bias, window, grid)


@seeded
@given(st.data(), st.integers(1, 3), st.sampled_from(CHANNELS))
def test_convolutions_agree_with_torch(library, data, dims, channels):
    torch.manual_seed(0)
    groups, inputs, outputs = channels
    window, sizes = data.draw(windows(dims, groups))
    x, bias = torch.randn(2, groups * inputs, *sizes), torch.randn(groups * outputs)
    weight = torch.randn(groups * outputs, inputs, *window.kernel) / math.sqrt(inputs)
    plain, stages = convolved(x, weight, bias, window), some_stages(groups * outputs, *[1] * dims)
    assert_computes(library, convolution_of(library, stages, Weight(weight), bias, window), x, plain)
    if dims == 2 and portable.has_onednn(torch.float32):
        assert_computes(library, portable.OneDnnConv2d(stages, weight, bias, window, x), x, plain)


@pytest.mark.parametrize("border", ["constant", "reflect"])
@pytest.mark.parametrize(("size", "pad"), [((12, 12), 1), ((13, 9), 1), ((5, 211), 0), ((31, 4), 2)])
def test_winograd_is_as_precise_as_rounding(library, size, pad, border):
    torch.manual_seed(0)
    x, weight, bias = torch.randn(2, 35, *size), torch.randn(70, 35, 3, 3) / 18, torch.randn(70)
    window = Window((3, 3), (1, 1), (1, 1), lambda _: [pad] * 4, 1, border)
    kernel = convolution.Convolution(library, (), Weight(weight), bias, window)
    exact = convolved(x.double(), weight.double(), bias.double(), window)
    assert (kernel.run(library, x) - exact).norm() < 5e-7 * exact.norm()
    assert [form.winograd for form in kernel._packed] == [True]


@pytest.mark.parametrize(("stride", "pad"), [(1, 0), (2, 1)])
def test_winograd_takes_the_planes_of_a_volume(library, stride, pad):
    x, weight = torch.randn(2, 32, 5, 7, 6), torch.randn(40, 32, 1, 3, 3) / 17
    window = Window((1, 3, 3), (stride, 1, 1), (1, 1, 1), lambda _: [1, 1, 1, 1, pad, pad])
    kernel = convolution.Convolution(library, (), Weight(weight), None, window)
    assert_close(kernel.run(library, x), convolved(x, weight, None, window))
    assert [form.winograd for form in kernel._packed] == [True]


@pytest.mark.parametrize("bad", [math.nan, math.inf])
@pytest.mark.parametrize("channels", [(1, 8, 2), (1, 32, 32), (8, 4, 4), (8, 1, 1)])
def test_a_nan_or_infinity_reaches_only_what_depends_on_it(library, channels, bad):
    groups, inputs, outputs = channels
    x, weight = torch.randn(1, groups * inputs, 16, 16), torch.randn(groups * outputs, inputs, 3, 3)
    x[0, 1, 7, 6] = bad
    window = Window((3, 3), (1, 1), (1, 1), lambda _: [1] * 4, groups)
    assert_close(
        convolution_of(library, (), Weight(weight), None, window).run(library, x), convolved(x, weight, None, window)
    )


@seeded
@given(st.data(), st.integers(1, 3), st.sampled_from([1, 5, 40]))
def test_transposed_convolutions_agree_with_torch(library, data, dims, outputs):
    kernel, stride, padding = (data.draw(st.tuples(*[st.integers(*ends)] * dims)) for ends in ((1, 5), (1, 3), (0, 2)))
    geometry = stride, padding, tuple(data.draw(st.integers(0, each - 1)) for each in stride)
    x, weight, bias = torch.randn(2, 6, *(5, 7, 6)[:dims]), torch.randn(6, outputs, *kernel), torch.randn(outputs)
    stages, convolve = some_stages(outputs, *[1] * dims)[1:], getattr(F, f"conv_transpose{dims}d")
    actual = TransposedConvolution(library, stages, weight, bias, *geometry).run(library, x)
    assert_close(actual, run_stages(stages, convolve(x, weight, bias, *geometry)))


@seeded
@given(st.integers(1, 200), st.sampled_from([1, 7, 300, 700]), st.integers(1, 150))
def test_linear_layers_agree_with_torch(library, rows, inputs, outputs):
    torch.manual_seed(0)
    x, weight = torch.randn(inputs, rows).T, torch.randn(outputs, inputs) / math.sqrt(inputs)
    assert_computes(library, linear.Linear(library, some_stages(outputs), Weight(weight), None), x, F.linear(x, weight))


@seeded
@given(
    st.lists(st.integers(1, 3), max_size=2),
    st.integers(1, 120),
    st.sampled_from([1, 7, 300]),
    st.integers(1, 90),
    st.sampled_from([-1, -2]),
)
def test_products_of_activations_agree_with_torch(library, batch, rows, depth, columns, axis):
    torch.manual_seed(0)
    a, b = torch.randn(*batch, rows, depth) / math.sqrt(depth), torch.randn(*batch, columns, depth).mT
    stages, other = some_stages(columns) if axis == -1 else some_stages(rows, 1), torch.randn(rows, columns)
    assert_close(BatchedProduct(stages, axis).run(library, a, b, other), run_stages(stages, a @ b, [other]))


@pytest.mark.parametrize("inputs", [3, 40])
def test_bf16_is_rounded_only_once(library, inputs):
    x, weight = torch.randn(2, inputs, 9, 9).bfloat16(), torch.randn(20, inputs, 3, 3).bfloat16()
    window = Window((3, 3), (1, 1), (1, 1), lambda _: [1] * 4)
    actual = convolution.Convolution(library, [Stage("silu")], Weight(weight), None, window).run(library, x)
    expected = F.silu(convolved(x.float(), weight.float(), None, window))
    torch.testing.assert_close(actual.float(), expected, rtol=2**-8, atol=1e-4)


@seeded
@given(st.integers(1, 9), st.sampled_from([4, 8]), st.sampled_from([(1, 600), (3, 32), (5, 8)]), st.integers(1, 90))
def test_packed_weights_give_the_product_of_their_floats(library, rows, bits, grids, outputs):
    torch.manual_seed(0)
    codes = torch.randint(2**bits, (outputs, *grids), dtype=torch.uint8)
    scale, zero_point = torch.randn(outputs, grids[0]) / 2**bits, torch.randint(2**bits, (outputs, grids[0])).float()
    x, floats = torch.randn(rows, math.prod(grids)), ((codes - zero_point[..., None]) * scale[..., None]).flatten(1)
    kernel = linear.PackedLinear(library, some_stages(outputs), Codes(codes, scale, zero_point, bits), None)
    assert_computes(library, kernel, x, F.linear(x, floats))


@seeded
@given(st.integers(1, 3).flatmap(partial(windows, borders=["constant"])), st.sampled_from([1, 16, 75]))
def test_max_pool_agrees_with_torch_and_keeps_nan(library, drawn, channels):
    window, sizes = drawn
    kernel = tuple(2 * size + 2 for size in window.kernel)  # larger than any padding
    window, sizes = replace(window, kernel=kernel, dilation=(1,) * len(sizes)), [size + 9 for size in sizes]
    x = torch.randn(2, channels, *sizes)
    x.view(-1)[0] = math.nan
    pool = (F.max_pool1d, F.max_pool2d, F.max_pool3d)[len(sizes) - 1]
    expected = pool(window.padded(x, -math.inf), window.kernel, window.stride, 0, window.dilation)
    assert_close(pooling.MaxPool((), channels, window, None).run(library, x), expected)


@pytest.mark.parametrize("shape", [(2, 6, 1, 1), (2, 6, 70, 41), (1, 90, 9, 30), (2, 6, 300), (2, 18, 3, 4, 5)])
def test_norms_keep_their_precision_beside_a_large_mean(library, shape):
    x = torch.randn(shape) + 100
    kernels = [norms.GroupNorm((), x.ndim, groups, 1e-5) for groups in (1, 3, None)]
    kernels += [norms.Mean((), x.ndim, keeps_axes=True)]
    kernels += [
        norms.RowNorm((), norm, axis, 1e-5)
        for norm in ("standardize", "root_mean_square", "softmax")
        for axis in (1, -1)
    ]
    for kernel in kernels:
        torch.testing.assert_close(kernel.run(library, x), kernel.layer(x.double()).float(), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    "op", ["hardswish", "sigmoid", "silu", "tanh", "gelu", "gelu_tanh", "mish", "elu", "round", "square"]
)
def test_activations_are_as_precise_as_rounding(library, op):
    sizes = torch.cat([torch.logspace(-20, 6, 500), torch.linspace(0, 20, 2001), torch.tensor([87.5, 88.5, math.nan])])
    x, stages = torch.cat([sizes, -sizes]), [Stage(op, torch.tensor(0.7) if op == "elu" else None)]
    exact = run_stages(stages, x.double())
    atol = 4e-7 if "gelu" in op else 1e-35  # torch's own GELU is no closer
    torch.testing.assert_close(
        Pointwise(stages, -1).run(library, x).double(), exact, rtol=1e-6, atol=atol, equal_nan=True
    )


@seeded
@given(
    st.integers(1, 60),
    st.integers(1, 150),
    st.sampled_from([1, 24, 80]),
    st.sampled_from([None, "causal", bool, float]),
)
def test_attention_agrees_with_torch(library, queries, keys, depth, kind):
    torch.manual_seed(0)
    query, key, value = (torch.randn(2, length, 3, depth).transpose(1, 2) for length in (queries, keys, keys))
    seen = torch.rand(2, 1, queries, keys) < 0.7
    seen[0, 0, 0] = False
    masks = {bool: [seen], float: [torch.randn(1, 3, keys, queries).mT.where(seen, -math.inf)]}.get(kind, [])
    query[1, 0, 0, 0] = math.nan
    expected = F.scaled_dot_product_attention(query.nan_to_num(), key, value, *masks, is_causal=kind == "causal")
    expected[1, 0, 0] = math.nan
    assert_close(Attention(None, None, is_causal=kind == "causal").run(library, query, key, value, *masks), expected)


@pytest.mark.parametrize("shape", [(1, 2, 5, 5), (3, 5, 5), (1, 3, 2, 5)])
def test_a_native_kernel_has_no_plan_for_what_does_not_fit(library, shape):
    window = Window((3, 3), (1, 1), (1, 1), lambda _: (0, 0, 0, 0))
    with pytest.raises(RuntimeError, match="no plan"):
        convolution.Convolution(library, (), Weight(torch.zeros(4, 3, 3, 3)), None, window).run(
            library, torch.zeros(shape)
        )


@seeded
@given(
    st.data(), st.integers(0, 3), st.sampled_from([*CHANNELS, (1, 300, 81)]), st.sampled_from([0, 7, 128, 255, 30.4])
)
def test_the_integer_kernels_agree_with_floats(library, data, dims, channels, zero_point):
    torch.manual_seed(0)
    groups, inputs, outputs = channels if dims else (1, *channels[1:])
    window, sizes = data.draw(windows(dims, groups)) if dims else (None, [])
    largest, scale, bias = (
        library.largest_code() or 64,
        torch.rand(groups * outputs) / 2000,
        torch.randn(groups * outputs),
    )
    weight = Weight(
        torch.randint(-largest, largest, (len(bias), inputs, *(window.kernel if dims else ()))).char(), scale
    )
    x, grid = (
        (torch.randint(256, (2, groups * inputs, *sizes)) - zero_point) * 0.01,
        Grid((0.01,), (-0.01 * zero_point,)),
    )
    stages = some_stages(len(bias), *[1] * dims)
    if dims:
        kernels, plain = (
            [convolution_of(library, stages, weight, bias, window, grid)],
            convolved(x, weight.floats(), bias, window),
        )
    else:
        kernels, plain = [linear.Linear(library, stages, weight, bias, grid=grid)], F.linear(x, weight.floats(), bias)
    assert kernels[0].grid or not library.largest_code()
    if dims in (0, 2) and grid.has_zero and integer.onednn_is_exact(largest):
        kernels.append(integer.OneDnnInteger(stages, weight, bias, window, grid, x))
    for kernel in kernels:
        assert_computes(library, kernel, x, plain)


@given(st.lists(st.tuples(st.integers(1, 500), st.integers(0, 9), st.integers(0, 4))))
def test_buffers_that_live_together_never_overlap(drawn):
    buffers = [Buffer(size, steps=(first, first + length)) for size, first, length in drawn]
    size = _arrange(buffers)
    assert all(buffer.offset + buffer.size + 64 <= size for buffer in buffers)
    for a, b in combinations(buffers, 2):
        if max(a.steps[0], b.steps[0]) <= min(a.steps[1], b.steps[1]):
            assert a.offset + a.size <= b.offset or b.offset + b.size <= a.offset
