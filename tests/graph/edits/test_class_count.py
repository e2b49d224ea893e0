"""What depends on the number of classes follows a new head, or is named."""

import numpy as np
import openvino.opset1 as ops1
import openvino.opset13 as ops
import pytest
import torch

import ovtorch
from tests.graph.edits.support import assert_survives_save, conv, graph_of, ints, reshape, weights
from tests.graphs import named
from tests.oracle import run_runtime

ANCHORS = 3
FEATURES = torch.randn(1, 3, 4, 4, generator=torch.Generator().manual_seed(0))


def rows(x, count):
    return reshape(ops.transpose(named(conv(x, count, bias=False), "head"), ints(0, 2, 3, 1)), 1, -1)


def logits(x, count):
    return named(ops.matmul(reshape(x, 1, 48), weights(count, 48), False, True), "head")


def cut(x, start, stop, axis):
    return ops.slice(x, ints(start), ints(stop), ints(1), ints(axis))


def detector(x, count, opset):
    scores = reshape(ops.softmax(reshape(rows(x, count), 1, -1, count // ANCHORS), 2), 1, -1)
    boxes = reshape(conv(x, 4 * ANCHORS), 1, -1)
    corners = np.random.default_rng(0).random((48, 2))
    priors = np.float32([[np.hstack([corners, corners + 0.2]).ravel(), [0.1] * 192]])
    attrs = {"keep_top_k": [9], "nms_threshold": 0.5, "normalized": True, "num_classes": count // ANCHORS}
    return opset.detection_output(boxes, scores, ops.constant(priors), attrs)


def boxes_and_classes(x, count):
    both = ops.concat([conv(x, 4), named(conv(x, count, bias=False), "head")], 1)
    return ops.softmax(ops.variadic_split(both, 1, ints(4, count)).output(1), 1)


def anchor_fields(x, count):
    fields = reshape(rows(x, count), 1, 16, ANCHORS, count // ANCHORS)
    return ops.softmax(cut(fields, 5, count // ANCHORS, 3), 3)


FOLLOWED = {
    "softmax for each anchor": lambda x, n: ops.softmax(reshape(rows(x, n), 1, -1, n // ANCHORS), 2),
    "classes before anchors": lambda x, n: ops.softmax(reshape(logits(x, n), 1, n // ANCHORS, -1), 1),
    "DetectionOutput-1": lambda x, n: detector(x, n, ops1),
    "DetectionOutput-8": lambda x, n: detector(x, n, ops),
    "boxes and classes": boxes_and_classes,
    "fields of an anchor": anchor_fields,
    "without the background": lambda x, n: cut(logits(x, n), 1, n, 1),
    "sort": lambda x, n: ops.topk(logits(x, n), n, 1, "max", "value").output(0),
    "top 20": lambda x, n: ops.topk(logits(x, n), min(n, 20), 1, "max", "value").output(0),
    "RegionYolo": lambda x, n: ops.region_yolo(
        named(conv(x, n, bias=False), "head"), 4, n // ANCHORS - 5, ANCHORS, False, [0, 1, 2], 1, 3
    ),
}


@pytest.mark.parametrize("count", [18, 42])
@pytest.mark.parametrize("case", FOLLOWED)
def test_the_tail_is_that_of_a_model_with_so_many_classes(case, count, tmp_path):
    old, new = (graph_of(lambda x, n=n: FOLLOWED[case](x, n), x=[1, 3, 4, 4]) for n in (21, count))
    model = ovtorch.replace_head(ovtorch.load(old), count, layer="head")
    weight = next(node for node in new.get_ops() if node.get_friendly_name() == "head").input_value(1).get_node().data
    with torch.no_grad():
        for parameter in (p for p in model.parameters() if count in p.shape):
            parameter.copy_(torch.tensor(weight) if parameter.shape == weight.shape else 0)
    torch.testing.assert_close(model(FEATURES), torch.as_tensor(run_runtime(new, [FEATURES])[0]), rtol=0, atol=1e-4)
    assert_survives_save(model, [FEATURES], tmp_path)


def two_levels(x):
    return reshape(ops.concat([rows(x, 6), reshape(conv(x, 6, 1), 1, -1)], 1), 1, -1, 2)


REFUSED = {
    "one class": lambda x: ops.gather(logits(x, 6), ints(1), 1),
    "some classes": lambda x: cut(logits(x, 6), 0, 3, 1),
    "table of labels": lambda x: ops.gather(weights(6), ops.topk(logits(x, 6), 1, 1, "max", "value").output(1), 0),
    "table for each cell": lambda x: ops.add(named(conv(x, 6, bias=False), "head"), weights(1, 6, 4, 4)),
    "class from a flat index": lambda x: ops.floor_mod(
        ops.topk(rows(x, 6), 2, 1, "max", "value").output(1), np.int32(6)
    ),
    "one level of two": two_levels,
    "anchors that don't divide": lambda x: reshape(logits(x, 6), 1, 3, 2),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_layer_that_cannot_follow_is_named(case):
    source = graph_of(lambda x: named(REFUSED[case](x), "culprit"), x=[1, 3, 4, 4])
    with pytest.raises(ovtorch.IRError, match=r"its 6 outputs: layer 'culprit'"):
        ovtorch.replace_head(ovtorch.load(source), 8, layer="head")


@pytest.mark.parametrize("end", ["head", "scores"])
def test_a_part_with_a_new_head_goes_back_into_its_detector(end, tmp_path):
    source = graph_of(lambda x: detector(x, 6, ops1), x=[1, 3, 4, 4])
    source.get_results()[0].input_value(0).get_node().input_value(1).set_names({"scores"})
    ovtorch.save(ovtorch.load(source), path := tmp_path / "whole.xml")
    part = ovtorch.replace_head(ovtorch.load(path, outputs=end), 12)
    ovtorch.save(part, path, into=path)
    scores = ovtorch.load(path, outputs="scores")(FEATURES)
    torch.testing.assert_close(scores.view(48, 4).sum(1), torch.ones(48))
    assert 'num_classes="4"' in path.read_text()
    torch.testing.assert_close(ovtorch.load(path)(FEATURES), torch.as_tensor(run_runtime(path, [FEATURES])[0]))


def test_the_heads_of_several_maps_are_replaced_one_by_one(tmp_path):
    def network(x):
        levels = (named(conv(x, 6, stride=stride, bias=False), f"head{stride}") for stride in (1, 2))
        flat = named(ops.concat([reshape(ops.transpose(y, ints(0, 2, 3, 1)), 1, -1) for y in levels], 1), "flat")
        return ops.softmax(reshape(flat, 1, -1, 2), 2)

    ovtorch.save(ovtorch.load(graph_of(network, x=[1, 3, 4, 4])), path := tmp_path / "whole.xml")
    part = ovtorch.replace_head(ovtorch.load(path, outputs="flat"), 15, layer="head1")
    ovtorch.save(part := ovtorch.replace_head(part, 15, layer="head2"), path, into=path)
    torch.testing.assert_close(ovtorch.load(path)(FEATURES), part(FEATURES).view(1, 60, 5).softmax(2))
