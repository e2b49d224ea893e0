from math import inf, nan

import pytest
import torch

from ovtorch.ir.types import ElementType
from ovtorch.kernels.quantize import fused_fake_quantize, fused_rounding
from ovtorch.layers.quantizers import ActivationQuantizer, Rounding
from ovtorch.layers.weight_quantizers import ScaledCodes
from ovtorch.ops.quantize import fake_quantize
from tests.compiler import for_this_cpu_and, needs_compiler

pytestmark = needs_compiler

SHAPE = (3, 19, 21, 23)
LAYOUTS = {
    "contiguous": lambda x: x,
    "channels-last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "a part of the channels": lambda x: torch.cat([x, x], 1).contiguous(memory_format=torch.channels_last)[:, :19],
    "repeated": lambda x: x[:1].expand_as(x),
}


def case(sizes=()):
    """Data that is full of near-ties and has the range's very ends, and ranges of these sizes."""
    generator = torch.Generator().manual_seed(0)
    low, high, end = torch.rand(3, *sizes, generator=generator) * 5 + 0.1
    x = -low + (high + low) * torch.randint(-40, 550, SHAPE, generator=generator) / 510
    x[0, 0, 0, :3] = torch.tensor([inf, -inf, nan])
    return torch.where(x > 1.05 * high, high, x).requires_grad_(), [-low, high, torch.tensor(-1.0), end]


def quantizer(ranges):
    rounding = Rounding(256)
    module = ActivationQuantizer(rounding, dict.fromkeys(rounding.part_names, ElementType.f32))
    for name, end in zip(rounding.part_names, ranges, strict=True):
        setattr(module, name, end)
    return module


@pytest.fixture(autouse=True, params=for_this_cpu_and("-mno-avx512f"))
def compiler(request, monkeypatch):
    monkeypatch.setenv("CXX", request.param)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("sizes", [(), (1, 19, 1, 1), (23,), (3, 1, 1, 1)], ids=str)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_values_are_those_of_the_definition_bit_for_bit(layout, sizes, dtype):
    x, ranges = case(sizes)
    x = LAYOUTS[layout](x.to(dtype))
    actual, expected = fused_fake_quantize(x, ranges, 256), fake_quantize(x, *ranges, 256)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
    assert actual.is_contiguous(memory_format=torch.channels_last) == (x.stride(1) == 1)
    for arrange in LAYOUTS.values():
        grad = arrange(torch.randn(SHAPE, dtype=dtype))
        torch.testing.assert_close(*(torch.autograd.grad(y, x, grad, retain_graph=True) for y in (actual, expected)))


@pytest.mark.parametrize("sizes", [(), (1, 19, 1, 1), (23,)], ids=str)
@pytest.mark.parametrize("outlier", [0.5, 9, nan])
@pytest.mark.parametrize("end", [2, 5])
def test_one_clipped_value_or_another_output_range_changes_the_gradient(sizes, outlier, end):
    x, ranges = torch.rand(SHAPE) + 0.5, [torch.full(sizes, value) for value in (0.25, 2.0, 0.25, float(end))]
    x[-1, -1, -1, -1] = outlier
    actual, expected = fused_fake_quantize(x.requires_grad_(), ranges, 256), fake_quantize(x, *ranges, 256)
    grad = torch.randn(SHAPE)
    torch.testing.assert_close(*(torch.autograd.grad(y, x, grad) for y in (actual, expected)))


@pytest.mark.parametrize("element_type", [ElementType.i8, ElementType.u4])
@pytest.mark.parametrize("has_zero_point", [False, True])
@pytest.mark.parametrize("sizes", [(), (3, 1, 1, 1), (3, 19, 1, 1), SHAPE, (1, 19, 1, 1), (23,)], ids=str)
def test_a_weight_in_training_is_rounded_as_it_is_saved(element_type, has_zero_point, sizes):
    torch.manual_seed(0)
    parts = {"scale": torch.randn(sizes)} | ({"zero_point": torch.randint(9, sizes).float()} if has_zero_point else {})
    parts["scale"].view(-1)[1:2] = 0
    module = ScaledCodes(element_type, SHAPE, dict.fromkeys(parts, ElementType.f32))
    for name, part in parts.items():
        setattr(module, name, part)
    weight = (torch.randint(-300, 300, SHAPE) / 2 * parts["scale"]).requires_grad_()  # half of them are near-ties
    is_fused = fused_rounding(weight, parts["scale"], parts.get("zero_point"), module.limits) is not None
    assert is_fused == (sizes[:1] in ((), (3,)))
    assert torch.equal(module(weight), module(weight.detach()))
    assert torch.equal(*torch.autograd.grad(module(weight), weight, grad := torch.randn(SHAPE)), grad)


def test_a_byte_is_saved_for_each_element():
    (x, ranges), saved = case(), []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor.nbytes), lambda _: None):
        quantizer(ranges)(x)
    assert sum(saved) == x.numel() + 4


def test_second_and_batched_derivatives():
    x, ranges = case((19, 1, 1))
    x, results = x.nan_to_num(), []
    for y in (quantizer(ranges)(x), fake_quantize(x, *ranges, 256)):
        (first,) = torch.autograd.grad(y.square().sum(), x, create_graph=True)
        batched = torch.autograd.grad(y, x, torch.ones(2, *SHAPE), retain_graph=True, is_grads_batched=True)
        results.append((torch.autograd.grad(first.sum(), x), batched))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize(
    "change",
    [
        lambda low, high: (high, low),
        lambda low, high: (low, low),
        lambda low, high: (low, high.requires_grad_()),
        lambda low, high: (low.expand(19, 21, 1), high),
        lambda low, high: (low.expand(2, 1, 1, 1, 1), high),
    ],
    ids=["falling", "empty", "learned", "two axes", "more axes than the data"],
)
def test_other_ranges_are_left_to_the_definition(change):
    x, (low, high, *output) = case()
    ranges = [*change(low, high), *output]
    assert fused_fake_quantize(x, ranges, 256) is None


@pytest.mark.parametrize(
    "transform",
    [
        lambda module, x: torch.autocast("cpu", torch.bfloat16)(module),
        lambda module, x: torch.export.export(module, (x,)).module(),
        lambda module, x: torch.compile(module, backend="eager", fullgraph=True),
    ],
    ids=["autocast", "export", "compile"],
)
def test_transforms_keep_the_values(transform):
    x, ranges = case()
    module = quantizer(ranges)
    torch.testing.assert_close(transform(module, x)(x), module(x), rtol=0, atol=0, equal_nan=True)


def test_training_needs_no_compiler(monkeypatch):
    x, ranges = case()
    expected = torch.autograd.grad(quantizer(ranges)(x).sum(), x)
    monkeypatch.setenv("CXX", "/no/such/compiler")
    torch.testing.assert_close(torch.autograd.grad(quantizer(ranges)(x).sum(), x), expected)
