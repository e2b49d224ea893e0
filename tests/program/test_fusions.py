import numpy as np
import pytest
import torch
from torch.nn import functional as F

import ovtorch
from ovtorch.kernels import eager
from ovtorch.layers import stock
from ovtorch.nn.introspection import tapped
from tests.graphs import assert_matches_runtime, load_checked, named, ops, parameter, weight, write
from tests.quantized import seeded


def number(value):
    return ops.constant(np.float32(value))


@pytest.fixture
def attending(tmp_path):
    x, mask = parameter([-1, 2, -1, 4]), parameter([-1, 1, -1, -1], name="mask")
    scores = ops.matmul(x, ops.sin(x), False, True) * number(0.5) + mask
    y = ops.matmul(named(ops.softmax(scores, -1), "weights"), ops.cos(x), False, False)
    inputs = seeded(3, 2, 5, 4), seeded(3, 1, 5, 5)
    inputs[1][0, 0, 1] = torch.finfo(torch.float32).min
    return load_checked(write(tmp_path, y, [x, mask]), *inputs), inputs


def test_attention_is_fused_and_keeps_second_derivatives(attending):
    model, (x, mask) = attending
    assert "attention(" in model._sources[0].text and "attention(" in model.code
    torch.testing.assert_close(model(x.clone().requires_grad_(), mask), model(x, mask))
    assert torch.autograd.gradgradcheck(lambda x: model.double()(x, mask[1:2]), x[:1].double().requires_grad_())


def test_the_layers_inside_a_fusion_can_be_tapped_and_hooked(attending):
    (model, inputs), seen = attending, {}
    with tapped(model, lambda node, _, tensor: seen.setdefault(node.name, tensor)):
        model(*inputs)
    model.get_layer("weights").register_forward_hook(lambda _, __, y: seen.update(hooked=y))
    model(*inputs)
    assert seen["hooked"].shape == (3, 2, 5, 5) and torch.equal(seen["hooked"], seen["weights"])


@pytest.mark.parametrize(
    ("product", "fuses"),
    [
        (lambda x, gate, half: x * half * gate, True),
        (lambda x, gate, half: x * gate * half, True),
        (lambda x, gate, half: x * (gate * half), True),
        (lambda x, gate, half: x * gate * x, False),
        (lambda x, gate, half: gate * half, False),
    ],
)
def test_gelu_is_fused_in_any_order_of_its_factors(tmp_path, product, fuses):
    x = parameter([-1, 4])
    gate = ops.erf(x / number(2**0.5)) + number(1)
    model = load_checked(write(tmp_path, product(x, gate, number(0.5)), [x]), seeded(3, 4))
    assert ("F.gelu" in model.code) == fuses


@pytest.mark.parametrize("mkl_is_slow", [False, True])
def test_a_large_linear_layer_agrees_with_torchs_and_sees_new_weights(mkl_is_slow, tmp_path, monkeypatch):
    monkeypatch.setattr(eager, "_MKL_IS_SLOW", mkl_is_slow)
    x, inputs = parameter([-1, -1, 512]), seeded(2, 9, 512)
    model = load_checked(write(tmp_path, ops.matmul(x, weight(1024, 512), False, True) + weight(1024), [x]), inputs)
    (layer,) = (module for module in model.modules() if isinstance(module, stock.Linear))
    layer.weight.data.mul_(0.1)
    expected = F.linear(inputs, layer.weight, layer.bias)
    operands = inputs.requires_grad_(), layer.weight, layer.bias
    derivatives = []
    for y in (model(inputs).relu_(), F.linear(*operands).relu()):
        plain = torch.autograd.grad(y.square().mean(), operands, retain_graph=True)
        first = torch.autograd.grad(y.square().mean(), operands, create_graph=True)
        batched = torch.autograd.grad(y, inputs, seeded(2, *y.shape), retain_graph=True, is_grads_batched=True)
        derivatives.append((*plain, *first, *batched, *torch.autograd.grad(first[0].square().sum(), operands)))
    torch.testing.assert_close(*derivatives, rtol=1e-4, atol=1e-4)
    with torch.no_grad():
        torch.testing.assert_close(model(inputs), expected)
        torch.testing.assert_close(torch.vmap(layer)(inputs), expected)
        with torch.autocast("cpu"):
            assert layer(inputs).dtype == torch.bfloat16


def test_a_plain_linear_layer_may_take_a_large_ones_place(tmp_path):
    x = parameter([-1, 512])
    model = ovtorch.load(write(tmp_path, ops.matmul(x, weight(1024, 512), False, True) + weight(1024), [x]))
    model.linear = torch.nn.Linear(512, 1024)
    ovtorch.save(model, tmp_path / "saved.xml")
    assert_matches_runtime(model, tmp_path / "saved.xml", [seeded(3, 512)])
