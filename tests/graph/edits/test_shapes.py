import openvino as ov
import openvino.opset13 as ops
import pytest
import torch

import ovtorch
from tests.graph.edits.support import assert_survives_save, conv, graph_of, ints, linear, reshape
from tests.graphs import named
from tests.oracle import as_list, core, relative_l2, run_runtime

# Each is written for any size, so the graph for the new size is the reference for the resized one.
NETWORKS = {
    "flatten": lambda x, h, w: reshape(conv(x, 4), 1, 4 * h * w),
    "flatten into -1 rows": lambda x, h, w: reshape(conv(x, 4), -1, 4 * h * w),
    "tokens": lambda x, h, w: linear(ops.transpose(reshape(conv(x, 4), 1, 4, h * w), ints(0, 2, 1)), 2),
    "flatten and back": lambda x, h, w: conv(reshape(ops.softmax(reshape(x, 1, 3, h * w), 2), 1, 3, h, w), 2),
    "anchors": lambda x, h, w: reshape(ops.transpose(conv(x, 8), ints(0, 2, 3, 1)), 1, h * w * 2, 4),
    "channel shuffle": lambda x, h, w: reshape(
        ops.transpose(reshape(conv(x, 6), 1, 2, 3, h, w), ints(0, 2, 1, 3, 4)), 1, 6, h, w
    ),
}


@pytest.mark.parametrize("shape", [[1, 3, 10, 7], [1, 3, -1, -1], [2, 3, -1, 7]])
@pytest.mark.parametrize("case", NETWORKS)
def test_reshape_constants_follow_the_input(case, shape, tmp_path):
    old, new = (graph_of(lambda x, h=h, w=w: NETWORKS[case](x, h, w), x=[1, 3, h, w]) for h, w in ((5, 5), (10, 7)))
    model, x = ovtorch.load(old, shapes={"x": shape}), torch.randn(shape[0], 3, 10, 7)
    assert model.inputs[0].shape == tuple(None if size == -1 else size for size in shape)
    assert relative_l2(model(x)[-1:], run_runtime(new, [x[-1:]])[0]) < 1e-5
    assert_survives_save(model, [x], tmp_path)


@pytest.mark.parametrize(
    ("name", "shape"),
    [("ssd", [1, 3, 48, 64]), ("ssd", [2, 3, 32, 32]), ("text_encoder", [2, 9]), ("loop_rnn", [1, 6, 4])],
)
def test_sample_models(name, shape, tmp_path):
    shapes = {spec.name: shape for spec in ovtorch.load(f"models/{name}.xml").inputs}
    model = ovtorch.load(f"models/{name}.xml", shapes=shapes)
    inputs = [(torch.rand(shape) + 1).to(spec.dtype) for spec in model.inputs]
    assert_survives_save(model, inputs, tmp_path)
    if shape[0] == 1:
        reference = core().read_model(f"models/{name}.xml")
        reference.reshape({key: ov.PartialShape(shape) for key in shapes})
        assert relative_l2(as_list(model(*inputs))[0], run_runtime(reference, inputs)[0]) < 1e-4


def test_another_batch_size_reaches_the_other_inputs():
    model = ovtorch.load(graph_of(lambda x, y: reshape(ops.add(x, y), 1, -1), x=[1, 4], y=[1, 4]), shapes={"x": [3, 4]})
    assert [spec.shape for spec in (*model.inputs, *model.outputs)] == [(3, 4)] * 3


@pytest.mark.parametrize(
    "network",
    [
        lambda x: named(
            ops.matmul(reshape(x, -1, 48), ops.constant(torch.ones(48, 2).numpy()), False, False), "culprit"
        ),
        lambda x: named(reshape(x, 1, 3, 2, 2, 2, 2), "culprit"),
    ],
)
def test_a_layer_that_needs_the_old_size_is_named(network):
    with pytest.raises(ovtorch.IRError, match=r"cannot take shapes=.*layer 'culprit'"):
        ovtorch.load(graph_of(network, x=[1, 3, 4, 4]), shapes={"x": [1, 3, 8, 8]})


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"imag": [1, 3, 8, 8]}, "Did you mean 'image'"),
        ({"image": [3, 8, 8]}, "a size for each"),
        ({"image": [1, 3, 8.5, 0]}, "list of sizes"),
        ({"image": "1,3,8,8"}, "list of sizes"),
        ([1, 3, 8, 8], "takes a dict"),
    ],
)
def test_bad_shapes(shapes, message):
    with pytest.raises(ovtorch.IRError, match=message):
        ovtorch.load("models/ssd.xml", shapes=shapes)
