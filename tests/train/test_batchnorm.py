import warnings
from collections import Counter

import numpy as np
import openvino.opset13 as ops
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import ovtorch
from ovtorch.ir.files import read_graph
from tests.graph.edits.support import assert_survives_save, conv, graph_of, weights
from tests.graphs import train_a_step
from tests.oracle import relative_l2


def norms(model):
    return [module for module in model.modules() if type(module) is nn.BatchNorm2d]


def op_types(path):
    return Counter(node.type for node in read_graph(path))


def dead_channel(x):
    kernel = weights(4, 3, 3, 3).data * np.float32([0, 1e-12, 1, 1]).reshape(4, 1, 1, 1)
    return ops.add(ops.convolution(x, kernel, [1, 1], [1, 1], [1, 1], [1, 1]), weights(1, 4, 1, 1))


def shared_weight(x):
    kernel = weights(3, 3, 1, 1)
    for _ in range(2):
        x = ops.relu(ops.convolution(x, kernel, [1, 1], [0, 0], [0, 0], [1, 1]))
    return x


LAYERS = {
    "plain": lambda x: conv(x, 4),
    "no bias": lambda x: conv(x, 4, bias=False),
    "dead channel": dead_channel,
    "depthwise": lambda x: ops.group_convolution(x, weights(3, 2, 1, 3, 3), [1, 1], [1, 1], [1, 1], [1, 1]),
    "transposed": lambda x: ops.convolution_backprop_data(x, weights(3, 4, 2, 2), [2, 2]),
    "grouped and transposed": lambda x: ops.group_convolution_backprop_data(x, weights(3, 1, 2, 2, 2), [2, 2]),
    "shared weight": shared_weight,
    "still there": lambda x: ops.batch_norm_inference(
        conv(x, 4), weights(4), weights(4), weights(4), np.float32([1, 2, 3, 4]), 1e-3
    ),
}


@pytest.mark.parametrize("case", LAYERS)
def test_outputs_are_unchanged_and_training_is_saved(case, tmp_path):
    old = ovtorch.load(graph_of(lambda x: conv(ops.relu(LAYERS[case](x)), 2), x=[-1, 3, 6, 6]))
    x, other = torch.randn(8, 3, 6, 6), 3 * torch.randn(2, 3, 6, 6)
    new = ovtorch.restore_batchnorm(old, [x])
    assert len(norms(new)) == 1 + (case == "shared weight")
    assert relative_l2(new(other), old(other)) < 1e-5
    assert relative_l2(new.train()(x), old(x)) < 1e-4  # the statistics are those of this batch
    train_a_step(new, [other])
    path = assert_survives_save(new.eval(), [other], tmp_path)
    assert op_types(path)["BatchNormInference"] == 2 * (case == "shared weight")
    assert "restored" not in path.read_text()


def test_statistics_are_those_of_all_batches_together():
    model, x = ovtorch.load("models/digits.xml"), torch.rand(12, 1, 8, 8) * torch.arange(12.0).view(-1, 1, 1, 1)
    expected = ovtorch.restore_batchnorm(model, x).state_dict()
    for batches in (
        iter(x.split([2, 10])),
        DataLoader(TensorDataset(x, torch.zeros(12)), batch_size=5),
        [{"image": part.numpy(), "label": 0} for part in x.split(6)],
    ):
        actual = ovtorch.restore_batchnorm(model, batches).state_dict()
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


def test_an_untrained_model_saves_as_the_file_that_it_came_from(tmp_path):
    old = ovtorch.load("models/digits.xml")
    new = ovtorch.restore_batchnorm(old, [torch.rand(8, 1, 8, 8)])
    assert new.state_dict().keys() > old.state_dict().keys()
    with warnings.catch_warnings(action="error"):
        ovtorch.save(new, tmp_path / "net.xml")
    assert op_types(tmp_path / "net.xml") == op_types("models/digits.xml")
    torch.testing.assert_close(ovtorch.load(tmp_path / "net.xml").state_dict(), old.state_dict())
    assert (len(norms(new)), len(norms(old))) == (3, 0)


def test_it_can_be_repeated_and_combined_with_other_edits(tmp_path):
    old, x = ovtorch.load("models/digits.xml", trainable={"block1.*": False}), torch.rand(8, 1, 8, 8)
    twice = ovtorch.restore_batchnorm(ovtorch.restore_batchnorm(old, [x]), [x * 2])
    assert relative_l2(twice(x), old(x)) < 1e-5
    headed = ovtorch.replace_head(twice, 3)
    assert len(norms(headed)) == 2  # none behind the frozen convolution
    assert op_types(assert_survives_save(headed, [x], tmp_path))["BatchNormInference"] == 0


@pytest.mark.parametrize("quantized", ["trainable", "float"])
def test_quantized_convolutions(quantized, tmp_path):
    old, x = ovtorch.load("models/digits_int8.xml", quantized=quantized), torch.rand(16, 1, 8, 8)
    new = ovtorch.restore_batchnorm(old, [x])
    assert len(norms(new)) == 3
    assert relative_l2(new(x), old(x)) < 1e-2
    train_a_step(new.train(), [x], lr=1e-3)
    assert op_types(assert_survives_save(new.eval(), [x], tmp_path, 2e-2))["BatchNormInference"] == 0


@pytest.mark.parametrize(
    ("name", "batches", "message"),
    [
        ("digits", [], "batches is empty"),
        ("digits", 3, "iterable of model inputs"),
        ("digits", [torch.full((2, 1, 8, 8), torch.nan)], "NaN or infinite"),
        ("digits", [torch.zeros(2, 8, 8)], "expects the shape"),
        ("digits_int8", [], "quantized='trainable'"),
        ("text_encoder", [], "no trainable convolution"),
    ],
)
def test_bad_input(name, batches, message):
    with pytest.raises(ovtorch.IRError, match=message):
        ovtorch.restore_batchnorm(ovtorch.load(f"models/{name}.xml"), batches)
