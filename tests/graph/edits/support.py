"""Small graphs for the tests of edits, and the checks that every edited model must pass."""

import numpy as np
import openvino as ov
import openvino.opset13 as ops
import torch

import ovtorch
from ovtorch.ir.files import read_graph
from tests.graphs import parameter
from tests.oracle import as_list, core, relative_l2, run_runtime


def weights(*shape):
    return ops.constant(
        np.random.default_rng(shape).normal(size=shape).astype(np.float32) / np.sqrt(shape[-1], dtype="f")
    )


def ints(*values):
    return ops.constant(np.array(values, dtype=np.int64))


def reshape(x, *target):
    return ops.reshape(x, ints(*target), False)


def conv(x, outputs, kernel=3, stride=1, bias=True):
    channels, pad = x.get_output_partial_shape(0)[1].get_length(), [kernel // 2] * 2
    y = ops.convolution(x, weights(outputs, channels, kernel, kernel), [stride] * 2, pad, pad, [1, 1])
    return ops.add(y, weights(1, outputs, 1, 1)) if bias else y


def linear(x, outputs):
    inputs = x.get_output_partial_shape(0)[-1].get_length()
    return ops.add(ops.matmul(x, weights(outputs, inputs), False, True), weights(outputs))


def graph_of(function, **shapes):
    """An ov.Model with an f32 input for each keyword."""
    inputs = [parameter(shape, name=name) for name, shape in shapes.items()]
    outputs = [y.output(0) if isinstance(y, ov.Node) else y for y in as_list(function(*inputs))]
    return ov.Model(outputs, inputs)


def assert_survives_save(model, inputs, folder, tolerance=1e-4):
    """The saved file gives the model's outputs in the runtime, and no port of it contradicts the runtime's shapes."""
    path = folder / "edited.xml"
    ovtorch.save(model, path, precision="f32")
    model.reset_state()
    with torch.no_grad():
        outputs = as_list(model(*inputs))
    for actual, expected in zip(outputs, run_runtime(path, inputs), strict=True):
        assert relative_l2(actual, expected) < tolerance
    assert_true_ports(path)
    return path


def assert_true_ports(path):
    inferred = {node.get_friendly_name(): node for node in core().read_model(path).get_ops()}
    graph = read_graph(path)
    names = [node.name for node in graph]
    for node in graph:
        if node.name not in inferred or names.count(node.name) > 1:
            continue
        for port, output in zip(node.outputs, inferred[node.name].outputs(), strict=False):
            shape = output.get_partial_shape()
            if shape.rank.is_static:
                assert len(port.shape) == len(shape), node.label
                for size, dim in zip(port.shape, shape, strict=True):
                    assert size is None or dim.compatible(ov.Dimension(size)), node.label
    for node in graph.parameters:
        assert inferred[node.name].get_partial_shape().is_dynamic == (None in node.outputs[0].shape)
