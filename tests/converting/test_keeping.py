"""What came from an IR goes around the converter."""

import dataclasses

import numpy as np
import openvino.opset13 as ops
import pytest
import torch
from torch import nn

import ovtorch
from ovtorch.data.synthetic import example_steps
from tests import quantized, stateful, zoo
from tests.converting.support import Then, census, images, saved_and_loaded, touched
from tests.graphs import named, parameter, train_a_step, write
from tests.oracle import as_list, compiled, kernel_types, relative_l2, run_runtime

FORMS = {
    "u4 groups": lambda shape: quantized.scaled(shape, "u4", per="group", zero_point=True, kind="f16"),
    "nf4": lambda shape: quantized.scaled(shape, "nf4", kind="compressed"),
    "f8": lambda shape: quantized.scaled(shape, "f8e4m3"),
    "ranged": quantized.ranged,
    "rounded": quantized.rounded,
}


def quantized_linear(folder, weights):
    x = parameter([-1, 16])
    return write(folder, named(ops.matmul(x, weights, False, True), "__module.fc/aten::linear/MatMul"), [x])


@pytest.mark.parametrize("mode", ["packed", pytest.param("trainable", marks=pytest.mark.slow)])
@pytest.mark.parametrize("form", FORMS)
def test_codes_stay_as_they_are(form, mode, saved, tmp_path):
    path, x = quantized_linear(tmp_path, FORMS[form]((6, 16))), [quantized.seeded(3, 16)]
    model = ovtorch.load(path, quantized=mode)
    if mode == "trainable":
        train_a_step(model, x, lr=0.1)
    again = saved_and_loaded(touched(model), saved, x)
    assert str(again.fc.quantizer) == str(ovtorch.load(path).fc.quantizer)
    assert mode == "trainable" or torch.equal(again.fc.quantizer.codes, model.fc.quantizer.codes)


def test_rows_of_an_unsigned_weight_get_codes_again(saved, tmp_path):
    model = ovtorch.load(quantized_linear(tmp_path, quantized.scaled((6, 16), "u8", zero_point=True)))
    rows, model.fc = model.fc.weight[1:].clone(), nn.Linear(16, 5, bias=False)
    model.fc.weight.data = rows
    assert saved_and_loaded(model, saved, [quantized.seeded(3, 16)]).fc.quantizer.bits == 8


def test_an_activation_may_write_to_what_a_quantizer_gave(saved):
    model = ovtorch.load("models/digits_int8.xml")
    model.pool = nn.Sequential(nn.Hardtanh(0.1, 2, inplace=True), model.pool)
    saved_and_loaded(model, saved, images())


def test_a_pooling_that_rounds_up_keeps_the_next_convolution_in_int8(saved):
    model = ovtorch.load("models/digits_int8.xml")
    model.pool = nn.MaxPool2d(3, 2, ceil_mode=True)
    ovtorch.save(model, saved)
    assert kernel_types(saved) == kernel_types("models/digits_int8.xml")


def test_a_detector_keeps_its_last_layer_with_the_settings_that_it_has_now(saved):
    model = ovtorch.load("models/ssd.xml")
    model.detections.attrs = dataclasses.replace(model.detections.attrs, keep_top_k=(4,))
    again = saved_and_loaded(model, saved, [torch.rand(1, 3, 32, 32)])
    assert again.detections.attrs == model.detections.attrs and again.outputs[0].shape == (1, 1, 4, 7)


@pytest.mark.parametrize("edit", [touched, lambda model: Then(model, lambda outputs: as_list(outputs)[0] * 2)])
@pytest.mark.parametrize("name", ["stateful_rnn", "loop_rnn"])
def test_state_and_loops_stay(name, edit, saved):
    model = ovtorch.load(path := f"models/{name}.xml")
    steps = example_steps(model, seed=1)
    train_a_step(model, steps[0], lr=0.1)
    ovtorch.save(model := edit(model), saved)
    assert all(census(saved)[kind] == census(path)[kind] for kind in ("ReadValue", "Assign", "Loop", "TensorIterator"))
    request = compiled(saved).create_infer_request()
    getattr(model, "model", model).reset_state()
    for inputs in steps:
        assert relative_l2(request.infer([x.numpy() for x in inputs])[0], as_list(model(*inputs))[0]) < 1e-5


def test_shape_arithmetic_stays_open(saved, tmp_path):
    x = parameter([1, 2, -1])
    length = ops.convert(ops.gather(ops.shape_of(x), [2], 0), "f32")
    end = ops.minimum(ops.convert(ops.floor(ops.multiply(length, np.float32(0.7))), "i64"), np.int64(100))
    model = touched(ovtorch.load(write(tmp_path, ops.slice(x, [0], end, [1], [2]), [x])))
    saved_and_loaded(model, saved, *([torch.randn(1, 2, size)] for size in (10, 33, 500)))


@pytest.mark.parametrize(("lr", "stored"), [(0.05, "f16"), (1e-6, "f32")])
@pytest.mark.filterwarnings("ignore:Rounding to 16 bits")
def test_weights_stay_in_f16_unless_that_erases_their_training(lr, stored, saved):
    model = ovtorch.load("models/digits.xml")
    train_a_step(model, images(), lr)
    ovtorch.save(touched(model), saved)
    assert census(saved)[stored] == census("models/digits.xml")["f16"]


def test_a_custom_op_stays(saved, tmp_path):
    @ovtorch.register_op("Cube")
    class Cube(ovtorch.Op):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return x**3

    x = parameter([2, 3])
    path = write(tmp_path, ops.tanh(ops.sin(x)), [x])
    path.write_text(path.read_text().replace('type="Sin" version="opset1"', 'type="Cube" version="extension"'))
    model, x = ovtorch.load(path), torch.randn(2, 3)
    model.tanh = nn.Sigmoid()
    ovtorch.save(model, saved)
    assert census(saved)["Cube"] == 1 and torch.equal(ovtorch.load(saved)(x), (x**3).sigmoid())


@pytest.mark.slow
def test_a_decoder_keeps_its_cache(saved):
    ovtorch.save(touched(ovtorch.load(path := stateful.ir_path())), saved)
    old, new = (compiled(each).create_infer_request() for each in (path, saved))
    for step in stateful.steps():
        inputs = [x.numpy() for x in step]
        assert relative_l2(new.infer(inputs)[0], old.infer(inputs)[0]) < 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bert", "vit"])
def test_architectures(name, saved):
    ovtorch.save(touched(ovtorch.load(path := zoo.ir_path(name))), saved)
    for new, old in zip(*(run_runtime(each, zoo.inputs(name)) for each in (saved, path)), strict=True):
        assert relative_l2(new, old) < 1e-5
