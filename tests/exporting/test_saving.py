import shutil
from pathlib import Path

import numpy as np
import openvino.opset13 as ops
import pytest
import torch
from torch import nn

import ovtorch
from tests.graphs import assert_matches_runtime, parameter, train_a_step, weight, write
from tests.oracle import run_runtime

IMAGES = [torch.rand(2, 1, 8, 8, generator=torch.Generator().manual_seed(0))]


@pytest.fixture
def digits(tmp_path):
    shutil.copy("models/digits.bin", tmp_path)
    return Path(shutil.copy("models/digits.xml", tmp_path))


def head(model):
    return next(name for name, module in model.named_modules() if isinstance(module, nn.Linear))


def test_saving_over_the_source(digits):
    model = ovtorch.load(digits)
    train_a_step(model, IMAGES)
    ovtorch.save(model, digits, precision="f32")
    assert_matches_runtime(model, digits, IMAGES)
    assert 'element_type="f16"' not in digits.read_text()


def test_compressing_an_f32_file(digits):
    size = digits.with_suffix(".bin").stat().st_size
    ovtorch.save(ovtorch.load(digits), digits, precision="f32")
    model = ovtorch.load(digits)
    ovtorch.save(model, digits, precision="f16")
    assert digits.with_suffix(".bin").stat().st_size <= size + 16
    assert "decompression" in digits.read_text()
    assert_matches_runtime(model, digits, IMAGES)


def test_f32_weights_in_an_f16_graph(tmp_path):
    x = parameter([1, 3], np.float16)
    path = write(tmp_path, ops.matmul(x, weight(3, 2).data.astype(np.float16), False, False), [x])
    model = ovtorch.load(path)
    train_a_step(model, [torch.ones(1, 3)])
    ovtorch.save(model, path, precision="f32")
    again = ovtorch.load(path)
    assert again(torch.ones(1, 3)).dtype == torch.float16
    torch.testing.assert_close(again.state_dict(), model.state_dict(), rtol=0, atol=0)


def test_an_equal_layer_may_take_the_place_of_another(digits):
    model = ovtorch.load(digits)
    model.set_submodule(head(model), nn.Linear(model.get_submodule(head(model)).in_features, 10))
    ovtorch.save(model, digits, precision="f32")
    assert_matches_runtime(model, digits, IMAGES)


@pytest.mark.parametrize(
    "change", [lambda old: nn.Linear(old.in_features, 3), lambda old: nn.Sequential(old, nn.Tanh())]
)
def test_a_replaced_layer_is_saved_over_the_source(digits, change):
    model = ovtorch.load(digits)
    model.set_submodule(head(model), change(model.get_submodule(head(model))))
    ovtorch.save(model, digits, precision="f32")
    assert_matches_runtime(model, digits, IMAGES)


@pytest.mark.slow
def test_a_quantized_v10_file_computes_the_same_in_f32(test_data, tmp_path):
    path = test_data / "real-irs" / "runnable" / "head-pose-estimation-adas-0001-int8-v10.xml"
    ovtorch.save(ovtorch.load(path), tmp_path / "f32.xml", precision="f32")
    image = [torch.rand(1, 3, 60, 60, generator=torch.Generator().manual_seed(0)) * 255]
    np.testing.assert_allclose(run_runtime(tmp_path / "f32.xml", image), run_runtime(path, image), rtol=1e-5)
