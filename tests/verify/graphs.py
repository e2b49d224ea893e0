"""Tiny IRs for the tests of `check`, built with OpenVINO's own op functions."""

from pathlib import Path

import numpy as np
import openvino as ov
import torch
from openvino import opset13 as ops

MODELS = Path(__file__).parents[2] / "models"


def write(path, outputs, inputs, *, f16=False, sinks=()):
    """`outputs` maps names to nodes or their outputs."""
    ports = [value.output(0) if isinstance(value, ov.Node) else value for value in outputs.values()]
    for port, name in zip(ports, outputs, strict=True):
        port.get_tensor().set_names({name})
    ov.save_model(ov.Model([ops.result(port) for port in ports], list(sinks), inputs), path, compress_to_fp16=f16)
    return path


def parameter(shape, dtype=np.float32, name="x"):
    node = ops.parameter(shape, dtype, name=name)
    node.output(0).get_tensor().set_names({name})
    return node


def weights(*shape, seed=0):
    return (np.random.default_rng(seed).normal(size=shape) / shape[-1] ** 0.5).astype(np.float32)


def mlp(path, *, f16=False, gain=1.0, activation=ops.relu, names=("hidden", "y"), prefix=""):
    x = parameter([-1, 16])
    product = ops.matmul(x, weights(32, 16) * np.float32(gain), False, True, name=f"{prefix}fc1/product")
    hidden = activation(ops.add(product, weights(1, 32, seed=1), name=f"{prefix}fc1/bias"))
    hidden.friendly_name = f"{prefix}act"
    y = ops.matmul(hidden, weights(4, 32, seed=2), False, True, name=f"{prefix}fc2")
    available = {"hidden": hidden, "y": y, "renamed": y}
    return write(path, {name: available[name] for name in names}, [x], f16=f16)


def nudge(tensor, by=0.05):
    with torch.no_grad():
        tensor.view(-1)[1] += by


def kinds(report):
    return [cause.kind for cause in report.causes]
