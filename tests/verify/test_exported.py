"""`ovtorch export` reaches its verdict as `check` does."""

import numpy as np
import pytest
import torch
from openvino import opset13 as ops

import ovtorch
from ovtorch.verify import exported
from ovtorch.verify.metrics import Tolerance
from tests.verify.graphs import nudge, parameter, weights, write


@pytest.fixture
def quantized(tmp_path):
    x = y = parameter([1, 8, 96, 96])
    for depth in range(5):
        y = ops.fake_quantize(y, *map(np.float32, (-2.1, 3.9, -2.1, 3.9)), 256)
        y = ops.swish(ops.convolution(y, weights(8, 8, 3, 3, seed=depth) / 3, [1, 1], [1, 1], [1, 1], [1, 1]))
    return ovtorch.load(write(tmp_path / "a.xml", {"y": y}, [x]))


@pytest.mark.slow
def test_tipped_quantizers_pass_unless_a_tolerance_is_given(quantized, tmp_path):
    result = exported.export_file(quantized, tmp_path / "a.onnx", None, Tolerance())
    assert result.ok and "every layer agrees" in result.trials[0].outputs[0].note
    assert not exported.export_file(quantized, tmp_path / "a.onnx", None, Tolerance(1e-4)).ok


@pytest.mark.slow
def test_a_fault_that_is_smaller_than_the_quantizers_noise_fails(quantized, tmp_path, monkeypatch):
    write_onnx = exported._WRITERS[".onnx"]

    def with_a_wrong_weight(model, values, path):
        nudge(weight := list(model.parameters())[2], 0.003)
        written = write_onnx(model, values, path)
        nudge(weight, -0.003)
        return written

    monkeypatch.setitem(exported._WRITERS, ".onnx", with_a_wrong_weight)
    assert not exported.export_file(quantized, tmp_path / "a.onnx", None, Tolerance()).ok


def test_nothing_to_compare_is_no_pass(tmp_path):
    x = parameter([4])
    model = ovtorch.load(write(tmp_path / "a.xml", {"y": ops.log(x)}, [x]))
    result = exported.export_file(model, tmp_path / "a.pt2", -torch.ones(4), Tolerance())
    assert not result.ok and "nothing to compare" in result.error
