"""Each form of quantized weight, in each of the three modes."""

from functools import partial

import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
import torch
from torch import nn

import ovtorch
from ovtorch.lower.blueprint import Options
from ovtorch.lower.compile import compile_graph
from ovtorch.nn.module import IRModule
from ovtorch.nn.quantization_summary import describe_quantization
from ovtorch.nn.snapshot import snapshot
from tests.graphs import assert_matches_runtime, load_checked, parameter, train_a_step, weight, write
from tests.oracle import relative_l2
from tests.quantized import codes, constant, fake_quantize, ranged, rounded, scaled, seeded, stored_constants

MODES = ("packed", "trainable", "float")


def looked_up(shape):
    table = constant(np.linspace(-1, 1, 16)[::-1] ** 3, "f32")
    values = ops.gather(table, ops.convert(codes(shape, "u4"), "u8"), 0)
    return ops.multiply(values, constant(0.5, "f32"))


FORMS = {
    "i8 per tensor": partial(scaled, per="tensor"),
    "i8 with an f16-compressed scale": partial(scaled, kind="compressed"),
    "u8 with zero points": partial(scaled, element_type="u8", zero_point=True, kind="f16"),
    **{
        f"{name} per group": partial(scaled, element_type=name, per="group", kind="f16")
        for name in ("i4", "nf4", "f4e2m1", "f8e4m3", "f8e5m2")
    },
    "u4 with zero points": partial(scaled, element_type="u4", per="group", zero_point=True, kind="f16"),
    "u2 with zero points": partial(scaled, element_type="u2", per="group", zero_point=True, kind="f16"),
    "scale first": lambda shape: ops.multiply(constant(0.1, "f32"), ops.convert(codes(shape, "i8"), "f32")),
    "f8 without a scale": lambda shape: ops.convert(codes(shape, "f8e4m3"), "f32"),
    "codebook": looked_up,
    "u8 behind FakeQuantize": ranged,
    "i8 behind FakeQuantize": partial(ranged, element_type="i8", levels=255),
    "16 levels in u8": partial(ranged, levels=16),
    "f32 behind FakeQuantize": rounded,
    "f16 behind FakeQuantize": partial(rounded, element_type="f16"),
    "f32 behind FakeConvert": lambda shape: ops.fake_convert(
        weight(*shape, name="self.fc.weight"), constant(20.0, "f32")
    ),
}


@pytest.fixture(params=FORMS)
def linear(request, tmp_path):
    x = parameter([-1, 16])
    return write(tmp_path, ops.add(ops.matmul(x, FORMS[request.param]((6, 16)), False, True), weight(1, 6)), [x])


@pytest.mark.parametrize("mode", MODES)
def test_a_linear_layer_matches_the_runtime(linear, mode):
    model = load_checked(linear, seeded(3, 16), quantized=mode)
    assert isinstance(model.fc, nn.Linear)
    assert (type(model.fc) is nn.Linear) == (mode == "float")
    assert [name for name, _ in model.named_parameters()] == ["fc.weight", "fc.bias"][mode == "packed" :]
    assert not describe_quantization(model)["unrecognized"]


@pytest.mark.parametrize("mode", ["packed", "trainable"])
def test_saving_an_untrained_model_gives_the_same_constants(linear, mode, tmp_path):
    ovtorch.save(ovtorch.load(linear, quantized=mode), tmp_path / "saved.xml")
    assert stored_constants(tmp_path / "saved.xml") == stored_constants(linear)


def test_training_reaches_every_weight_and_is_saved_in_the_same_form(linear, tmp_path):
    model, x = ovtorch.load(linear, quantized="trainable"), seeded(3, 16)
    train_a_step(model, [x], lr=0.2)
    assert model.fc.weight.grad.ne(0).all()
    ovtorch.save(model, tmp_path / "saved.xml")
    assert_matches_runtime(model, tmp_path / "saved.xml", [x])
    before, after = stored_constants(linear), stored_constants(tmp_path / "saved.xml")
    assert after["self.fc.weight"] != before["self.fc.weight"]
    assert {n: (t, len(b)) for n, (t, b) in after.items()} == {n: (t, len(b)) for n, (t, b) in before.items()}
    for mode in MODES:
        assert relative_l2(IRModule(compile_graph(snapshot(model), Options(quantized=mode)))(x), model(x)) < 1e-6


def test_a_float_model_saves_as_one(linear, tmp_path):
    model = ovtorch.load(linear, quantized="float")
    ovtorch.save(model, tmp_path / "saved.xml")
    assert {kind for kind, _ in stored_constants(tmp_path / "saved.xml").values()} == {"f32"}
    assert_matches_runtime(model, tmp_path / "saved.xml", [seeded(3, 16)])


def convolution(x, filters, groups=1):
    function = ops.convolution if groups == 1 else ops.group_convolution
    return function(x, filters, [1, 1], [1, 1], [1, 1], [1, 1])


LAYERS = {
    "transposed matrix": (
        nn.Linear,
        [3, 8],
        lambda x: ops.matmul(x, scaled((8, 12), "i4", per="tensor"), False, False),
    ),
    "odd sizes": (nn.Linear, [3, 5], lambda x: ops.matmul(x, scaled((3, 5), "u4", zero_point=True), False, True)),
    "convolution": (nn.Conv2d, [1, 3, 5, 5], lambda x: convolution(x, scaled((4, 3, 3, 3)))),
    "grouped behind a Reshape": (
        nn.Conv2d,
        [1, 4, 5, 5],
        lambda x: convolution(x, ops.reshape(ranged((6, 2, 3, 3)), [2, 3, 2, 3, 3], False), 2),
    ),
    "transposed convolution": (
        nn.ConvTranspose2d,
        [1, 4, 5, 5],
        lambda x: ops.convolution_backprop_data(x, scaled((4, 3, 3, 3)), [2, 2], None, [1, 1], [1, 1], [1, 1]),
    ),
    "no stock layer": (None, [4, 2, 8], lambda x: ops.matmul(x, scaled((4, 8, 3), "i4"), False, False)),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", LAYERS)
def test_other_layers_run_train_and_save(name, mode, tmp_path):
    (kind, shape, build), x = LAYERS[name], parameter(LAYERS[name][1])
    model = load_checked(write(tmp_path, build(x), [x]), seeded(*shape), quantized=mode)
    assert kind is None or isinstance(model.fc, kind)
    if mode != "packed":
        train_a_step(model, [seeded(*shape)], lr=0.1)
    ovtorch.save(model, tmp_path / "saved.xml")
    assert_matches_runtime(model, tmp_path / "saved.xml", [seeded(*shape)])


@pytest.mark.parametrize("kernel", [1, 3])
def test_f16_filters_are_rounded_where_the_runtime_rounds_them(kernel, tmp_path):
    x, filters = parameter([1, 3, 5, 5]), scaled((4, 3, kernel, kernel), kind="f16").input_value(0)
    path = write(tmp_path, ops.convert(convolution(ops.convert(x, "f16"), filters), "f32"), [x])
    load_checked(path, seeded(1, 3, 5, 5).half().float())


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("decoded_twice", [False, True])
def test_a_tied_table_stays_one_weight(mode, decoded_twice, tmp_path):
    ids, stored, scale = parameter([-1], np.int64), codes((10, 8), "i4"), constant(np.full((10, 1), 0.1), "f32")
    table, twin = (ops.multiply(ops.convert(stored, "f32"), scale) for _ in range(2))
    path = write(tmp_path, ops.matmul(ops.gather(table, ids, 0), twin if decoded_twice else table, False, True), [ids])
    given = torch.tensor([3, -1, 0])
    model = load_checked(path, given, quantized=mode)
    assert len([*model.parameters()]) == (mode != "packed")
    assert sum(key.endswith("codes") for key in model.state_dict()) == (mode == "packed")
    if mode != "packed":
        train_a_step(model, [given], lr=0.2)
    ovtorch.save(model, tmp_path / "saved.xml")
    assert_matches_runtime(model, tmp_path / "saved.xml", [given])
    other = ovtorch.load(path, quantized=mode)
    for tensor in other.state_dict().values():
        tensor.zero_()
    other.load_state_dict(model.state_dict())
    assert torch.equal(other(given), model(given))


UNKNOWN = {
    "divided": lambda values: ops.divide(values, constant(np.full((6, 1), 50), "f32")),
    "offset": lambda values: ops.add(ops.multiply(values, constant(0.1, "f32")), weight(6, 1)),
    "scaled twice": lambda values: ops.multiply(ops.multiply(values, weight(1, 16)), weight(6, 1)),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", UNKNOWN)
def test_an_unknown_pattern_is_computed_frozen_and_reported(name, mode, tmp_path):
    x = parameter([3, 16])
    path = write(tmp_path, ops.matmul(x, UNKNOWN[name](ops.convert(codes((6, 16), "i8"), "f32")), False, True), [x])
    model = load_checked(path, seeded(3, 16), quantized=mode)
    assert not [*model.parameters()]
    assert describe_quantization(model)["unrecognized"] == ["self.fc.weight"]
    ovtorch.save(model, tmp_path / "saved.xml")
    assert stored_constants(tmp_path / "saved.xml") == stored_constants(path)


def test_the_scheme_is_described(tmp_path):
    x = parameter([3, 16])
    weights = scaled((6, 16), "u4", per="group", zero_point=True)
    model = ovtorch.load(write(tmp_path, ops.matmul(fake_quantize(x, -1, 1), weights, False, True), [x]), device="meta")
    scheme = {"type": "u4", "per": "group", "group_size": 4, "zero_point": True, "rounding": None}
    assert describe_quantization(model) == {
        "weights": [scheme | {"tensors": 1, "elements": 96}],
        "activations": [{"rounding": "256 levels", "quantizers": 1}],
        "unrecognized": [],
    }


@pytest.mark.parametrize("mode", ["packed", "trainable"])
def test_weights_in_a_body_are_quantized_too(mode, tmp_path):
    x, inner, other = parameter([3, 16]), parameter([3, 16], name="a"), parameter([3, 16], name="b")
    results = ops.result(ops.matmul(inner, scaled((16, 16), "i4"), False, True)), ops.result(ops.relu(other))
    choice = ops.if_op(ops.greater(ops.reduce_max(x, [0, 1]), np.float32(0)).output(0))
    choice.set_then_body(ov.Model([results[0]], [inner]))
    choice.set_else_body(ov.Model([results[1]], [other]))
    choice.set_input(x.output(0), inner, other)
    path = write(tmp_path, choice.set_output(*results), [x])
    model = load_checked(path, seeded(3, 16), quantized=mode)
    assert describe_quantization(model)["weights"][0]["type"] == "i4"
    ovtorch.save(model, tmp_path / "saved.xml")
    assert (tmp_path / "saved.bin").stat().st_size <= path.with_suffix(".bin").stat().st_size + 8
    assert_matches_runtime(model, tmp_path / "saved.xml", [seeded(3, 16)])
