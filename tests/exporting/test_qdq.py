from collections import Counter

import numpy as np
import onnx
import onnxruntime
import openvino.opset13 as ops
import pytest
import torch

import ovtorch
from ovtorch.exporting.qdq import with_qdq
from ovtorch.layers.quantizers import ActivationQuantizer
from ovtorch.verify.exported import export_file
from ovtorch.verify.metrics import Tolerance
from tests import quantized
from tests.graphs import parameter, write
from tests.train.samples import MODELS, digits

STEPS = np.float32([0.01, 0.02, 0.04]).reshape(3, 1)


def quantizer(folder, low, high, shape=(2, 3, 50), **options):
    x = parameter(list(shape))
    return ovtorch.load(write(folder, quantized.fake_quantize(x, low, high, **options), [x]))


def has_float_quantizers(model):
    return any(isinstance(module, ActivationQuantizer) for module in model.modules())


@pytest.mark.parametrize(
    ("low", "high", "options"),
    [
        (0, 2.55, {}),
        (-1.28, 1.27, {}),
        (-1.27, 1.27, {"levels": 255}),
        (-0.3, 1.2, {"levels": 16}),
        (-30 * STEPS, 225 * STEPS, {}),
        (-30 * STEPS, 225 * STEPS, {"shape": (2, 1, 50)}),
    ],
    ids=["unsigned", "signed", "narrow", "4 bits", "per channel", "broadcasting"],
)
def test_a_grid_with_a_whole_zero_point_keeps_its_values(low, high, options, tmp_path):
    model = quantizer(tmp_path, low, high, **options)
    x = 3 * quantized.seeded(*model.inputs[0].shape)
    twin = with_qdq(model)
    assert has_float_quantizers(model) and not has_float_quantizers(twin)
    torch.testing.assert_close(twin(x), model(x))


@pytest.mark.parametrize(
    ("low", "high", "options"),
    [(-1, 1, {}), (0.01, 2.56, {}), (2.55, 0, {}), (0, 0, {}), (0, 255, {"output": (0, 1)}), (0, 1, {"levels": 257})],
    ids=["zero between levels", "zero outside", "falling", "empty", "another output range", "9 bits"],
)
def test_another_grid_stays_as_it_is(low, high, options, tmp_path):
    model = quantizer(tmp_path, low, high, **options)
    assert with_qdq(model) is model


@pytest.mark.parametrize(
    "weight",
    [
        lambda: quantized.scaled((4, 6)),
        lambda: quantized.scaled((4, 6), "u8", zero_point=True),
        lambda: quantized.scaled((4, 6), per="tensor"),
        lambda: quantized.scaled((4, 6), "i4"),
        lambda: quantized.ranged((4, 6)),
        lambda: quantized.rounded((4, 6)),
    ],
    ids=["i8", "u8", "per tensor", "i4", "ranged", "rounded"],
)
def test_weights_keep_their_values(weight, tmp_path):
    x = parameter([5, 6])
    y = ops.matmul(quantized.fake_quantize(x, -1.28, 1.27), weight(), False, True)
    model, values = ovtorch.load(write(tmp_path, y, [x])), quantized.seeded(5, 6)
    torch.testing.assert_close(with_qdq(model)(values), model(values))


@pytest.mark.slow
def test_an_int8_file_stays_int8(tmp_path):
    model, images = ovtorch.load(MODELS / "digits_int8.xml"), digits()[0]
    assert export_file(model, tmp_path / "net.onnx", None, Tolerance()).ok
    onnx.checker.check_model(written := onnx.load(tmp_path / "net.onnx"), full_check=True)
    counts = Counter(node.op_type for node in written.graph.node)
    quantizers = sum(isinstance(module, ActivationQuantizer) for module in model.modules())
    layers = counts["Conv"] + counts["Gemm"] + counts["MatMul"]
    assert (counts["QuantizeLinear"], counts["DequantizeLinear"]) == (quantizers, quantizers + layers)
    assert [port.name for port in written.graph.output] == ["logits"]
    (logits,) = onnxruntime.InferenceSession(tmp_path / "net.onnx").run(None, {"image": images.numpy()})
    assert (logits.argmax(1) == model(images).argmax(1).numpy()).mean() > 0.97  # with its integer kernels


@pytest.mark.slow
def test_integers_can_be_rounded(tmp_path):
    x = parameter([3], np.int64)
    model = ovtorch.load(write(tmp_path, ops.round(ops.ceiling(ops.floor(x)), "half_to_even"), [x]))
    assert export_file(model, tmp_path / "net.onnx", None, Tolerance()).ok
