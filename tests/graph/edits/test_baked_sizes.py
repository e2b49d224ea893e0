"""Shapes, bounds and tables that a file holds for one input size are followed, or their layer is named."""

import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
import torch

import ovtorch
from ovtorch.graph.edits.input_shapes import set_input_shapes
from ovtorch.ir.files import read_graph
from ovtorch.ops.registry import Registry
from tests.graph.edits.support import assert_survives_save, conv, graph_of, ints, linear, reshape, weights
from tests.graphs import named, parameter
from tests.oracle import relative_l2, run_runtime


def cut(x, start, stop, axis, step=1):
    return ops.slice(x, ints(start), ints(stop), ints(step), ints(axis))


def resize(x, h, w):
    return ops.interpolate(x, ints(h, w), "linear_onnx", "sizes", axes=ints(2, 3))


def pool(x, h, w):
    return ops.avg_pool(x, [h, w], [0, 0], [0, 0], [h, w], True)


def flat(x):
    return reshape(x, 1, x.get_output_partial_shape(0)[1].get_length(), -1)


def levels(x):
    return ops.softmax(ops.concat([flat(x), flat(conv(x, 3, stride=2))], 2), 2)


def recurrent(x, h, w):
    steps, zeros = ops.transpose(flat(x), ints(0, 2, 1)), ops.constant(np.zeros((1, 1, 2), "f4"))
    tables = weights(1, 6, 3), weights(1, 6, 2), weights(1, 6)
    return ops.gru_sequence(steps, zeros, ops.constant(np.int32([h * w])), *tables, 2, "forward").output(1)


def priors(x, h, w):
    attrs = {"min_size": [4.0], "offset": 0.5, "variance": [0.1]}
    return ops.add(reshape(conv(x, 4, stride=2), 1, -1), ops.prior_box(ints(h // 2, w // 2), ints(h, w), attrs))


def branch(x, h, w):
    layer = ops.if_op(ops.greater(ops.reduce_max(x, ints(0, 1, 2, 3)), np.float32(0)).output(0))
    inner = [parameter([1, 3, h, w]) for _ in range(2)]
    results = [ops.result(reshape(ops.softmax(flat(each), 2), 1, 3, h, -1)) for each in inner]
    layer.set_then_body(ov.Model(results[:1], inner[:1]))
    layer.set_else_body(ov.Model(results[1:], inner[1:]))
    layer.set_input(x.output(0), *inner)
    return layer.set_output(*results)


# Each is written for any size, so the graph for the new size is the reference for the resized one.
FOLLOWED = {
    "one side and -1": lambda x, h, w: reshape(ops.softmax(flat(x), 2), 1, 3, h, -1),
    "columns first": lambda x, h, w: reshape(ops.softmax(flat(ops.transpose(x, ints(0, 1, 3, 2))), 2), 1, 3, w, h),
    "pairs": lambda x, h, w: ops.reduce_max(reshape(x, 1, 3, h // 2, 2, w // 2, 2), ints(3, 5)),
    "patches": lambda x, h, w: linear(reshape(x, 1, 3, h, w // 4, 4), 2),
    "every other row": lambda x, h, w: cut(x, 1, h, 2, 2),
    "differences": lambda x, h, w: ops.subtract(cut(x, 1, h, 2), cut(x, 0, h - 1, 2)),
    "one level": lambda x, h, w: reshape(cut(levels(x), 0, h * w, 2), 1, 3, h, w),
    "split levels": lambda x, h, w: reshape(
        ops.variadic_split(levels(x), 2, ints(h * w, h * w // 4)).output(1), 1, 3, h // 2, w // 2
    ),
    "decoder": lambda x, h, w: resize(conv(x, 4, stride=2), h, w),
    "doubling": lambda x, h, w: resize(conv(x, 4), 2 * h, 2 * w),
    "image pooling": lambda x, h, w: ops.concat([x, resize(pool(x, h, w), h, w)], 1),
    "fixed resize": lambda x, h, w: conv(resize(x, 11, 11), 2),
    "resize before a Linear": lambda x, h, w: linear(reshape(resize(x, 4, 4), 1, 48), 2),
    "output shape": lambda x, h, w: ops.convolution_backprop_data(
        x, weights(3, 2, 3, 3), [2, 2], ints(2 * h, 2 * w), auto_pad="same_upper"
    ),
    "broadcast": lambda x, h, w: ops.concat([x, ops.broadcast(pool(x, h, w), ints(1, 3, h, w))], 1),
    "tile": lambda x, h, w: ops.concat([x, ops.tile(pool(x, h, w), ints(1, 1, h, w))], 1),
    "global pool": lambda x, h, w: pool(conv(x, 4), h, w),
    "ordinary pool": lambda x, h, w: pool(x, 2, 2),
    "sequence lengths": recurrent,
    "prior boxes": priors,
    "branch": branch,
}


@pytest.mark.parametrize(("size", "is_open"), [((4, 16), False), ((12, 20), False), ((12, 20), True)])
@pytest.mark.parametrize("case", FOLLOWED)
def test_what_is_sure_is_followed(case, size, is_open, tmp_path):
    old, new = (graph_of(lambda x, s=s: FOLLOWED[case](x, *s), x=[1, 3, *s]) for s in ((8, 8), size))
    model, x = ovtorch.load(old, shapes={"x": [1, 3, *((-1, -1) if is_open else size)]}), torch.randn(1, 3, *size)
    expected = run_runtime(new, [x])[0]
    assert model(x).shape == expected.shape
    assert relative_l2(model(x), expected) < 1e-4
    assert_survives_save(model, [x], tmp_path)


def column_of_best(x):
    return ops.floor_mod(ops.topk(flat(x), 2, 2, "max", "value").output(1), np.int32(8))


REFUSED = {
    "table with as many cells": lambda x: ops.add(flat(x), weights(1, 1, 64)),
    "Linear with as many cells": lambda x: ops.matmul(flat(x), weights(64, 2), False, False),
    "half": lambda x: cut(x, 0, 4, 2),
    "split lengths": lambda x: ops.variadic_split(x, 2, ints(3, -1)),
    "unbind": lambda x: ops.split(x, 3, 8),
    "indices": lambda x: ops.gather(flat(x), ints(9, 63), 2),
    "pad to a multiple": lambda x: ops.pad(x, ints(0, 0, 0, 0), ints(0, 0, 6, 6), "constant"),
    "roll": lambda x: ops.roll(x, ints(4), ints(2)),
    "windows or a grid": lambda x: reshape(x, 1, 3, 8, 2, 4),
    "halved or fixed": lambda x: resize(x, 4, 4),
    "adaptive or fixed": lambda x: pool(x, 4, 4),
    "index into coordinates": column_of_best,
    "sampling grid": lambda x: ops.grid_sample(x, weights(1, 8, 8, 2), {}),
}


@pytest.mark.parametrize("size", [(4, 16), (-1, -1)])
@pytest.mark.parametrize("case", REFUSED)
def test_what_is_not_sure_is_named(case, size):
    source = graph_of(lambda x: named(REFUSED[case](x), "culprit").output(0), x=[1, 3, 8, 8])
    with pytest.raises(ovtorch.IRError, match=r"cannot take shapes=.*layer 'culprit'"):
        ovtorch.load(source, shapes={"x": [1, 3, *size]})


def test_a_larger_image_is_not_cropped_to_suit_a_linear_layer():
    source = graph_of(lambda x: linear(cut(x, 0, 4, 3), 2), x=[1, 3, 8, 8])
    with pytest.raises(ovtorch.IRError, match="cannot take shapes="):
        ovtorch.load(source, shapes={"x": [1, 3, 8, 16]})


def test_constants_stay_where_the_file_leaves_the_size_open():
    model = ovtorch.load(graph_of(lambda x: cut(x, 0, 32, 1), x=[1, -1]), shapes={"x": [1, 64]})
    assert model.outputs[0].shape == (1, 32)


def test_a_model_that_cannot_be_probed_keeps_no_old_bound():
    x, other = parameter([1, 8], name="x"), ops.parameter(ov.PartialShape.dynamic(), np.float32, name="other")
    with pytest.raises(ovtorch.IRError, match="layer 'culprit'"):
        ovtorch.load(
            ov.Model([named(cut(x, 0, 8, 1, 2), "culprit"), ops.relu(other)], [x, other]), shapes={"x": [1, 16]}
        )
    model = ovtorch.load(ov.Model([ops.relu(x), ops.relu(other)], [x, other]), shapes={"x": [1, 16]})
    assert model(torch.ones(1, 16), torch.ones(2))[0].shape == (1, 16)


def test_the_edit_leaves_its_graph_alone():
    graph = read_graph("models/ssd.xml")
    before = [(dict(node.attrs), list(node.inputs), list(node.outputs)) for node in graph]
    set_input_shapes(graph, Registry(), {"image": [2, 3, -1, 48]})
    assert [(node.attrs, node.inputs, node.outputs) for node in graph] == before


def test_the_padding_same_is_kept_only_where_it_stays_the_same():
    def network(x):
        return named(ops.convolution(x, weights(2, 3, 3, 3), [2, 2], [0, 0], [1, 1], [1, 1]), "culprit")

    source = graph_of(network, x=[1, 3, 8, 8])
    assert ovtorch.load(source, shapes={"x": [1, 3, 12, 6]}).outputs[0].shape == (1, 2, 6, 3)
    for size in (9, -1):
        with pytest.raises(ovtorch.IRError, match="layer 'culprit'"):
            ovtorch.load(source, shapes={"x": [1, 3, size, 8]})


def test_a_resized_part_goes_back_at_the_size_of_its_file(tmp_path):
    source = graph_of(lambda x: ops.relu(named(resize(conv(x, 4, stride=2), 8, 8), "map")), x=[1, 3, 8, 8])
    ovtorch.save(ovtorch.load(source), path := tmp_path / "whole.xml")
    ovtorch.save(ovtorch.load(path, outputs="map", shapes={"x": [1, 3, 16, 12]}), path, into=path)
    x = torch.randn(1, 3, 8, 8)
    torch.testing.assert_close(ovtorch.load(path)(x), ovtorch.load(source)(x))


def test_a_decoder_goes_back_to_a_size_that_is_no_multiple_of_its_stride():
    source = graph_of(lambda x: FOLLOWED["decoder"](x, 8, 8), x=[1, 3, 8, 8])
    assert ovtorch.load(source, shapes={"x": [1, 3, 11, 15]}).outputs[0].shape == (1, 4, 11, 15)


def test_one_side_of_a_square_broadcast_follows_alone():
    source = graph_of(lambda x: FOLLOWED["broadcast"](x, 8, 8), x=[1, 3, 8, 8])
    assert ovtorch.load(source, shapes={"x": [1, 3, 8, 12]}).outputs[0].shape == (1, 6, 8, 12)
