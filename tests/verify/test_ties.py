import numpy as np
import pytest
import torch
from openvino import opset13 as ops
from torch import nn

import ovtorch
from tests.verify.graphs import MODELS, nudge, parameter, weights, write


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def constant(*values):
    return Function(lambda *inputs: values)


@pytest.mark.parametrize(
    ("indices", "ok"), [([3, 1], True), ([2, 3], True), ([3, 3], False), ([0, 1], False), ([9, 1], False)]
)
def test_ties_in_topk(tmp_path, indices, ok):
    x = parameter([4])
    path = write(tmp_path / "a.xml", {"i": ops.topk(x, 2, 0, "max", "value", "i64").output(1)}, [x])
    assert ovtorch.check(path, torch.tensor([0.0, 1, 1, 1]), against=constant(torch.tensor(indices))).ok == ok


def test_the_runtimes_order_of_ties_is_no_alarm_downstream(tmp_path):
    x = parameter([2, 300])
    best = ops.topk(x, 40, 1, "max", "value", "i32").output(1)
    path = write(tmp_path / "a.xml", {"y": ops.gather(weights(300, 4), best, 0)}, [x])
    tied = torch.randint(3, (2, 300), generator=torch.Generator().manual_seed(0)).float()
    assert ovtorch.check(path, tied, layers=True)


@pytest.mark.parametrize(("box", "ok"), [(0, True), (1, True), (2, False)])
def test_ties_in_nms(tmp_path, box, ok):
    boxes, scores = parameter([1, 3, 4], name="boxes"), parameter([1, 1, 3], name="scores")
    nms = ops.non_max_suppression(boxes, scores, np.int64([5]), np.float32([0.5]), np.float32([0.0]))
    path = write(tmp_path / "a.xml", {"picks": nms.output(0)}, [boxes, scores])
    inputs = (torch.tensor([0.0, 0, 1, 1]).expand(1, 3, 4), torch.tensor([[[0.9, 0.9, 0.5]]]))
    assert ovtorch.check(path, inputs, against=constant(torch.tensor([[0, 0, box]]))).ok == ok


def test_detections_are_a_set():
    model = ovtorch.load(MODELS / "ssd.xml")
    image = torch.rand(1, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    rows = model(image).detach()
    rows[0, 0, [0, 1]] = rows[0, 0, [1, 0]]
    assert "set" in ovtorch.check(model, image, against=constant(rows)).outputs[0].note
    assert ovtorch.check(model, image, against=constant(rows))
    rows[0, 0, 0, 3] += 0.05
    assert not ovtorch.check(model, image, against=constant(rows))


def quantized_stack(path):
    """Wide and deep enough that f32 noise tips some quantizer on any input."""
    x = hidden = parameter([512, 256])
    for seed in range(6):
        ends = np.float32(-4), np.float32(4)
        hidden = ops.fake_quantize(hidden, *ends, *ends, 256)
        hidden = ops.matmul(hidden, weights(256, 256, seed=seed), False, True, name=f"fc{seed}")
    return write(path, {"y": hidden}, [x])


def test_a_quantized_model_is_judged_by_its_sensitivity_and_its_layers(tmp_path):
    path = quantized_stack(tmp_path / "a.xml")
    model = ovtorch.load(path)
    hook = model.get_layer("fc0").register_forward_hook(lambda module, args, output: output * (1 + 1e-6))
    report = ovtorch.check(model, against=path)
    assert report.ok and "every layer agrees" in report.outputs[0].note
    assert not ovtorch.check(model, against=path, rtol=1e-4)
    hook.remove()
    nudge(model.get_layer("fc3").weight, 1e-3)  # less than the noise, as far as the output tells
    assert ovtorch.check(model, against=path, layers=True).first_divergence == "fc3"


def test_inputs_on_the_levels_of_a_quantizer_still_show_the_sensitivity(tmp_path):
    model = ovtorch.load(path := quantized_stack(tmp_path / "a.xml"))
    model.get_layer("fc0").register_forward_hook(lambda module, args, output: output * (1 + 1e-6))
    pixels = torch.randint(256, (512, 256), generator=torch.Generator().manual_seed(0)) * (8 / 255) - 4
    report = ovtorch.check(model, pixels, against=path)
    assert report.ok and "moves the reference itself" in report.outputs[0].note


def test_noise_that_a_float_model_amplifies_is_no_alarm(tmp_path):
    x = parameter([64])
    path = write(tmp_path / "a.xml", {"y": ops.sin(ops.multiply(x, np.float32(1e4)))}, [x])
    assert "noise" in ovtorch.check(path, against=Function(lambda x: (x.double() * 1e4).sin().float())).outputs[0].note
    assert not ovtorch.check(path, against=Function(lambda x: (x * 1.0001e4).sin()))


def test_weights_dequantised_in_f16_are_as_right_as_in_f32(tmp_path):
    codes, scale = (weights(8, 64) * 300).astype(np.int8), np.float16(0.0123)

    def build(name, weight):
        x, ends = parameter([4, 64]), (np.float32(-4), np.float32(4))
        y = ops.matmul(ops.fake_quantize(x, *ends, *ends, 256, name="round"), weight, False, True, name="fc")
        return write(tmp_path / name, {"y": y}, [x])

    chain = ops.multiply(ops.convert(ops.constant(codes), np.float16), np.full((8, 1), scale))
    path, rounded = build("a.xml", ops.convert(chain, np.float32)), (codes * scale).astype(np.float32)
    report = ovtorch.check(path, against=build("b.xml", rounded))
    assert report.ok and "every layer agrees" in report.outputs[0].note
    assert not ovtorch.check(path, against=build("c.xml", rounded * np.float32(1.01)))


@pytest.mark.parametrize("grouped", [False, True])
def test_weights_behind_an_f16_quantizer_agree(tmp_path, grouped):
    x, limit = parameter([1, 4, 8, 8], np.float16), np.abs(weights(4, 1, 1, 1)).astype("f2")
    codes = np.random.default_rng(0).integers(0, 255, (4, 1 if grouped else 4, 3, 3), np.uint8)
    ends = map(ops.constant, (np.float16([0]), np.float16([254]), -limit, limit))
    weight = ops.fake_quantize(ops.convert(ops.constant(codes), np.float16), *ends, 255)
    convolve = ops.group_convolution if grouped else ops.convolution
    weight = ops.reshape(weight, [4, 1, 1, 3, 3], False) if grouped else weight
    path = write(tmp_path / "a.xml", {"y": convolve(x, weight, [1, 1], [0, 0], [0, 0], [1, 1])}, [x])
    path.write_text(path.read_text().replace('version="11"', 'version="10"', 1))  # so that the output is f32
    assert ovtorch.check(path, rtol=1e-5)
