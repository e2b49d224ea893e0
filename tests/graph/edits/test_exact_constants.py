"""Formulas whose constants are a little off give what the runtime gives, whether it recognises them or not."""

import numpy as np
import openvino.opset13 as ops
import pytest
import torch

import ovtorch
from tests.graphs import assert_matches_runtime, parameter, write
from tests.oracle import relative_l2

X = torch.linspace(-4, 4, 256).reshape(1, 4, 8, 8)


def clamp(x, c):
    return ops.clamp(x + c(3), 0, 6)


def relu6(x, c):
    return ops.minimum(ops.relu(x + c(3)), c(6))


def min_max(x, c):
    return ops.minimum(ops.maximum(x + c(3), c(0)), c(6))


def max_min(x, c):
    return ops.maximum(ops.minimum(x + c(3), c(6)), c(0))


def mvn(x, c):
    centred = x - ops.reduce_mean(x, [3], True)
    variance = ops.reduce_mean(ops.power(centred, np.float32(2)), [3], True)
    return centred * ops.power(variance + c(0.01), c(-0.5))


CLAMPS = clamp, relu6, min_max, max_min
GATES = {
    "erf of a quotient": lambda x, c: ops.erf(x / c(2**0.5)),
    "erf of a product": lambda x, c: ops.erf(x * c(0.5**0.5)),
    "tanh of a power": lambda x, c: ops.tanh((x + ops.power(x, c(3)) * c(0.044715)) * c(0.7978846)),
    "tanh of a cube": lambda x, c: ops.tanh((x + x * (x * x) * c(0.044715)) * c(0.7978846)),
    "tanh, factored": lambda x, c: ops.tanh((c(1) + x * c(0.044715) * x) * (x * c(0.7978846))),
}
ORDERS = {
    "half of x": lambda gate: lambda x, c: (x * c(0.5)) * (gate(x, c) + c(1)),
    "half of the gate": lambda gate: lambda x, c: x * ((gate(x, c) + c(1)) * c(0.5)),
    "half of all": lambda gate: lambda x, c: (x * (gate(x, c) + c(1))) * c(0.5),
    "two halves": lambda gate: lambda x, c: x * (gate(x, c) * c(0.5) + c(0.5)),
}
FORMULAS = {
    **{f"gelu, {gate}, {order}": ORDERS[order](GATES[gate]) for gate in GATES for order in ORDERS},
    **{f"hsigmoid, {f.__name__}": lambda x, c, f=f: f(x, c) * c(1 / 6) for f in CLAMPS},
    **{f"hswish, {f.__name__}": lambda x, c, f=f: x * (f(x, c) * c(1 / 6)) for f in CLAMPS},
    **{f"hswish, {f.__name__}, last": lambda x, c, f=f: x * f(x, c) * c(1 / 6) for f in CLAMPS},
    **{f"hswish, {f.__name__}, divided": lambda x, c, f=f: x * (f(x, c) / c(6)) for f in CLAMPS},
    "quick gelu": lambda x, c: x * ops.sigmoid(x * c(1.702)),
    "swish": lambda x, c: x / (c(1) + ops.exp(ops.negative(x))),
    "mish": lambda x, c: x * ops.tanh(ops.log(ops.exp(x) + c(1))),
    "leaky relu": lambda x, c: ops.maximum(x, x * c(0.1)),
    "subtraction": lambda x, c: ops.relu(x) + x * c(-1) * c(1),
    "l2 norm": lambda x, c: x / ops.sqrt(ops.reduce_sum(ops.power(ops.abs(x), c(2)), [1], True) + c(0.01)),
    "rms norm": lambda x, c: x * ops.power(ops.reduce_mean(x * x, [3], True) + c(0.01), c(-0.5)) * c(2),
    "mvn": mvn,
}


@pytest.mark.parametrize("name", FORMULAS)
def test_each_constant_a_little_off(name, tmp_path):
    count = []
    FORMULAS[name](parameter([*X.shape]), lambda value: count.append(value) or ops.constant(value, np.float32))
    x, outputs = parameter([*X.shape]), []
    for off, error in ((off, error) for off in range(len(count)) for error in (4e-4, 3e-2)):
        factors = (1 + error * (index == off and value != 3) for index, value in enumerate(count))
        # Another input for each variant, so that the runtime shares nothing between them.
        shifted = ops.roll(x, ops.constant([len(outputs) + 1]), ops.constant([2]))
        outputs.append(FORMULAS[name](shifted, lambda value, f=factors: ops.constant(value * next(f), np.float32)))
    path = write(tmp_path, outputs, [x])
    assert_matches_runtime(ovtorch.load(path), path, [X], 3e-6)


@pytest.mark.parametrize("quantized", ["packed", "float"])
def test_a_compressed_sixth_is_true_in_the_module_and_stays_in_the_file(quantized, tmp_path):
    x = parameter([*X.shape])

    def compressed(value):
        return ops.convert(ops.constant(np.float16([value])), "f32")

    path = write(tmp_path, x * (clamp(x, compressed) * compressed(1 / 6)), [x])
    model = ovtorch.load(path, quantized=quantized)
    assert relative_l2(model(X), torch.nn.functional.hardswish(X)) < 1e-6
    ovtorch.save(model, tmp_path / "saved.xml")
    assert (tmp_path / "saved.bin").read_bytes() == path.with_suffix(".bin").read_bytes()
    assert_matches_runtime(model, tmp_path / "saved.xml", [X], 1e-6)
