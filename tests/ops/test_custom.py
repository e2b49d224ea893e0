"""The examples of docs/custom-ops.md, run from that page."""

import re
from fractions import Fraction
from math import floor
from pathlib import Path

import numpy as np
import openvino.opset13 as ops
import pytest
import torch

import ovtorch
from ovtorch.ops import registry
from tests.graphs import named, parameter, train_a_step, weight, write


@pytest.fixture(autouse=True)
def private_registry(monkeypatch):
    monkeypatch.setattr(registry, "_REGISTERED", dict(registry._REGISTERED))


def register_examples():
    exec(
        "\n".join(re.findall(r"```python\n(.*?)```", Path("docs/custom-ops.md").read_text(), re.DOTALL)),
        {"__name__": "__main__"},
    )


def with_custom_layer(path, layer_type, data):
    """Turn the file's ReLU into a custom layer."""
    path.write_text(
        path.read_text().replace(
            'type="ReLU" version="opset1">', f'type="{layer_type}" version="extension"><data {data}/>'
        )
    )
    return path


def test_threshold_trains_and_saves(tmp_path):
    x = parameter([1, 3])
    y = ops.relu(ops.matmul(x, np.eye(3, dtype=np.float32), False, True))
    path = with_custom_layer(write(tmp_path, y, [x]), "Threshold", 'threshold="0.5" value="-1"')
    with pytest.raises(ovtorch.IRError, match=r"(?s)'Threshold', version 'extension'.*register_op"):
        ovtorch.load(path)
    register_examples()
    assert ("Threshold", "extension") in ovtorch.supported_ops()
    model, data = ovtorch.load(path), torch.tensor([[0.25, 0.5, 2.0]], requires_grad=True)
    assert model(data).tolist() == [[-1, -1, 2]]
    assert torch.autograd.grad(model(data).sum(), data)[0].tolist() == [[0, 0, 1]]
    train_a_step(model, [data])
    ovtorch.save(model, path)
    assert '<data threshold="0.5" value="-1"/>' in path.read_text()
    assert ovtorch.load(path)(data).tolist() == model(data).tolist() != [[-1, -1, 2]]


@pytest.mark.parametrize(("multiplier", "shift"), [(2**30, 0), (1518500250, -7), (2**31 - 1, -31), (-(2**20), 3)])
def test_fixed_point_multiply_is_exact(multiplier, shift, tmp_path):
    register_examples()
    x, values = parameter([-1], np.int32), [0, 1, -1, 3, -3, 2**31 - 1, -(2**31), 123456789]
    path = with_custom_layer(
        write(tmp_path, ops.relu(x), [x]), "FixedPointMultiply", f'multiplier="{multiplier}" shift="{shift}"'
    )
    expected = [floor(Fraction(value * multiplier, 2 ** (31 - shift)) + Fraction(1, 2)) for value in values]
    assert ovtorch.load(path)(values).tolist() == expected


def test_an_override_holds_for_one_load_and_is_never_fused_or_folded(tmp_path):
    @ovtorch.register_op("Add", versions=("v1",), kind=ovtorch.Kind.BROADCAST)
    class Doubled(ovtorch.Op):
        def forward(self, a, b):
            return 2 * (a + b)

    x = parameter([1, 2])
    y = named(ops.matmul(x, weight(2, 2), False, True) + weight(2), "sum")
    path, data = write(tmp_path, [y, ops.add(np.float32(1), np.float32(2))], [x]), torch.ones(1, 2)
    plain, doubled = ovtorch.load(path), ovtorch.load(path, ops=[Doubled])
    assert isinstance(doubled.get_layer("sum"), Doubled)
    torch.testing.assert_close(list(doubled(data)), [2 * output for output in plain(data)])
