"""Activation quantizers: learning their ranges, keeping them in f32, and taking them out."""

import numpy as np
import openvino.opset13 as ops
import pytest
import torch

import ovtorch
from tests.graphs import assert_matches_runtime, load_checked, parameter, train_a_step, weight, write
from tests.quantized import constant, fake_quantize, scaled, seeded, stored_constants

X = seeded(5, 8)


def learned(model):
    return {name for name, parameter in model.named_parameters() if parameter.requires_grad}


@pytest.fixture(params=[False, True], ids=["f32", "f16-compressed"])
def path(request, tmp_path):
    x = parameter([-1, 8])
    bounds = [constant(v, "f16" if request.param else "f32", n) for n, v in (("low", -1.1), ("high", 1.3))]
    bounds = [ops.convert(bound, "f32") if request.param else bound for bound in bounds]
    weights = scaled((6, 8), kind="compressed" if request.param else "f32")
    return write(tmp_path, ops.matmul(ops.fake_quantize(x, *bounds, *bounds, 16), weights, False, True), [x])


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("high", {"quantize.input_high"}),
        ("quantize", {"quantize.input_low", "quantize.input_high"}),
        ("*.input_low", {"quantize.input_low"}),
        ("*/scale", {"fc.quantizer.scale"}),
        ("fc.quantizer", {"fc.quantizer.scale"}),
    ],
)
@pytest.mark.parametrize("mode", ["packed", "trainable"])
def test_ranges_and_scales_are_learned_on_request_and_saved(path, mode, pattern, expected, tmp_path):
    model = load_checked(path, X, quantized=mode, trainable={pattern: True})
    assert learned(model) - {"fc.weight"} == expected
    for _ in range(2):  # a scale has no gradient while the weights still lie on its grid
        train_a_step(model, [X], lr=3e-3)
    ovtorch.save(model, tmp_path / "saved.xml")
    assert_matches_runtime(model, tmp_path / "saved.xml", [X])
    before, after = stored_constants(path), stored_constants(tmp_path / "saved.xml")
    assert sum(after[name] != before[name] for name in before if name != "self.fc.weight") == len(expected)


def test_a_rule_for_a_layer_leaves_its_scales_alone(path):
    assert learned(ovtorch.load(path, quantized="trainable", trainable={"fc": True})) == {"fc.weight"}
    with pytest.raises(ovtorch.IRError, match="quantized='trainable'"):
        ovtorch.load(path, trainable={"fc.weight": True})


@pytest.mark.parametrize("rules", [{}, {"high": True}, {"quantize": True}])
def test_ranges_keep_their_precision_in_a_cast_model(path, rules, tmp_path):
    for model in (ovtorch.load(path, trainable=rules).half(), ovtorch.load(path, trainable=rules, dtype=torch.half)):
        assert model.quantize.input_high.dtype == torch.float32
        assert model(X).dtype == torch.half
        ovtorch.save(model, tmp_path / "saved.xml")
        assert stored_constants(tmp_path / "saved.xml") == stored_constants(path)


def through_integers(value):
    """As ONNX's QuantizeLinear and DequantizeLinear are converted."""
    whole = ops.convert(ops.convert(fake_quantize(value, -12.8, 12.7, (0, 255)), "u8"), "f32")
    return ops.multiply(ops.subtract(whole, np.float32(128)), np.float32(0.1))


def test_gradients_pass_a_round_trip_through_integers(tmp_path):
    x = parameter([-1, 8])
    path = write(tmp_path, through_integers(ops.matmul(x, scaled((6, 8)), False, True)), [x])
    model = load_checked(path, X, quantized="trainable")
    model(X).sum().backward()
    assert model.fc.weight.grad.ne(0).all()
    ovtorch.save(model, tmp_path / "saved.xml")
    assert 'destination_type="u8"' in (tmp_path / "saved.xml").read_text()


@pytest.mark.parametrize(
    ("quantize", "expected"),
    [
        (lambda y: fake_quantize(y, -1, 1), lambda y: y),
        (lambda y: ops.fake_convert(y, np.float32(2)), lambda y: y),
        (lambda y: fake_quantize(y, 0, 6), torch.relu),
        (lambda y: fake_quantize(y, -1, 1, (5, 1)), lambda y: 3 - 2 * y),
        (lambda y: fake_quantize(y, -1, 1, levels=2), torch.sign),
        (through_integers, lambda y: y),
    ],
    ids=["plain", "f8", "fused ReLU", "rescaling", "threshold", "through integers"],
)
def test_float_mode_takes_out_the_rounding_and_nothing_else(quantize, expected, tmp_path):
    x, matrix = parameter([-1, 8]), weight(8, 6)
    output = quantize(ops.matmul(x, matrix, False, False))
    output.output(0).set_names({"y"})
    model = ovtorch.load(write(tmp_path, output, [x]), quantized="float")
    assert model.outputs[0].name == "y"
    torch.testing.assert_close(model(X), expected(X @ torch.from_numpy(matrix.data.copy())), atol=1e-5, rtol=1e-5)
    ovtorch.save(model, tmp_path / "saved.xml")
    assert_matches_runtime(model, tmp_path / "saved.xml", [X])
