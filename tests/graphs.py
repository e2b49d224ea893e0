"""Small IRs for tests, written by OpenVINO's own builder."""

import numpy as np
import openvino as ov
import openvino.opset13 as ops
import torch

import ovtorch
from tests.oracle import as_list, relative_l2, run_runtime


def named(node, name):
    node.set_friendly_name(name)
    return node


def parameter(shape, dtype=np.float32, name="x"):
    node = named(ops.parameter(shape, dtype), name)
    node.output(0).set_names({name})
    return node


def weight(*shape, name=None):
    """A float constant whose values depend only on its shape and name."""
    values = np.random.default_rng([*shape, *(name or "").encode()]).normal(size=shape).astype(np.float32)
    return named(ops.constant(values), name) if name else ops.constant(values)


def write(path, outputs, inputs, *, compress=False, sinks=()):
    """Save a model as `path`, or as model.xml in that folder."""
    path = path / "model.xml" if path.is_dir() else path
    results = [ops.result(output) for output in (outputs if isinstance(outputs, list) else [outputs])]
    ov.save_model(ov.Model(results, list(sinks), inputs), path, compress_to_fp16=compress)
    return path


def assert_matches_runtime(model, path, inputs, tolerance=1e-5):
    with torch.no_grad():
        outputs = as_list(model(*inputs))
    for actual, expected in zip(outputs, run_runtime(path, inputs), strict=True):
        assert actual.dtype == torch.from_numpy(expected).dtype
        assert relative_l2(actual, expected) <= tolerance


def load_checked(path, *inputs, **options):
    model = ovtorch.load(path, **options)
    assert_matches_runtime(model, path, inputs)
    return model


def train_a_step(model, inputs, lr=1e-2):
    optimizer = torch.optim.Adam(model.parameters(), lr)
    sum(output.square().mean() for output in as_list(model(*inputs)) if output.requires_grad).backward()
    optimizer.step()
