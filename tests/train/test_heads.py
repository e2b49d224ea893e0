import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
import torch

import ovtorch
from ovtorch.data.summary import summarize
from tests.graph.edits.support import assert_survives_save, conv, graph_of, ints, linear, reshape, weights
from tests.graphs import named, parameter, weight


def pooled(x):
    return ops.reduce_mean(ops.relu(conv(x, 6)), ints(2, 3), True)


def features(x):
    return reshape(pooled(x), 1, 6)


# Each network, with the sizes of its output after the batch and the classes.
HEADS = {
    "linear": (lambda x: linear(features(x), 6), ()),
    "one output": (lambda x: reshape(ops.sigmoid(linear(features(x), 1)), 1, 1), ()),
    "no bias": (lambda x: ops.softmax(ops.matmul(features(x), weights(6, 4), False, False), 1), ()),
    "convolution": (lambda x: ops.softmax(reshape(conv(pooled(x), 4, 1), 1, 4), 1), ()),
    "flattened by -1": (lambda x: reshape(conv(pooled(x), 4, 1), -1, 4), ()),
    "per pixel": (lambda x: reshape(conv(ops.relu(conv(x, 6)), 4, bias=False), 1, 4, 16), (16,)),
    "scaled": (lambda x: ops.multiply(linear(features(x), 4), weights(1, 4)), ()),
    "upsampling": (lambda x: ops.convolution_backprop_data(ops.relu(conv(x, 6)), weights(6, 4, 2, 2), [2, 2]), (8, 8)),
}


@pytest.mark.parametrize("count", [1, 8])
@pytest.mark.parametrize("case", HEADS)
def test_the_new_head_trains_and_saves(case, count, tmp_path):
    network, sizes = HEADS[case]
    model = ovtorch.replace_head(ovtorch.load(graph_of(network, x=[1, 3, 4, 4])), count)
    x = torch.randn(1, 3, 4, 4)
    assert model(x).shape == model.outputs[0].shape == (1, count, *sizes)
    model(x).square().sum().backward()
    assert [p.grad is not None for p in model.parameters()] == [True] * 4
    assert_survives_save(model, [x], tmp_path)


@pytest.mark.parametrize(
    ("name", "quantized"),
    [("digits", "packed"), ("digits_int8", "packed"), ("digits_int8", "trainable"), ("digits_int8", "float")],
)
def test_the_backbone_and_the_old_model_stay_as_they_are(name, quantized, tmp_path):
    old, x = ovtorch.load(f"models/{name}.xml", quantized=quantized), torch.rand(4, 1, 8, 8)
    before, state = old(x), old.state_dict()
    new = ovtorch.replace_head(old, 2, labels=["even number", "odd"])
    assert new.classifier.weight.shape == (2, 512)
    assert new.classifier.weight.requires_grad
    for key, tensor in new.state_dict().items():
        if not key.startswith("classifier"):
            assert torch.equal(tensor, state[key])
            assert tensor.data_ptr() != state[key].data_ptr()
    assert torch.equal(old(x), before)
    saved = ovtorch.load(assert_survives_save(new, [x], tmp_path, 2e-2 if "int8" in name else 1e-4))
    assert new.metadata["model_info"]["labels"] == saved.metadata["model_info"]["labels"] == "even_number odd"
    assert old.metadata["model_info"]["labels"].startswith("zero one")


def test_old_labels_are_removed(tmp_path):
    model = ovtorch.replace_head(ovtorch.load("models/digits.xml"), 3)
    ovtorch.save(model, tmp_path / "net.xml")
    assert model.metadata["model_info"] == ovtorch.load(tmp_path / "net.xml").metadata["model_info"]
    assert "labels" not in model.metadata["model_info"]


def test_the_setup_is_kept_and_the_head_is_never_frozen():
    old = ovtorch.load("models/digits.xml", dtype=torch.bfloat16, trainable={"*": False}).train()
    old.block2.requires_grad_().eval()
    new = ovtorch.replace_head(old, 3)
    assert {p.dtype for p in new.parameters()} == {torch.bfloat16}
    assert {key.split(".")[0] for key, p in new.named_parameters() if p.requires_grad} == {"block2", "classifier"}
    assert (new.training, new.block1.training, new.block2.training) == (True, True, False)


def two_heads(x):
    shared = features(x)
    age, mood = named(linear(shared, 1), "fc_age"), ops.softmax(named(linear(shared, 4), "fc_mood"), 1)
    mood.output(0).set_names({"mood"})
    return age, mood


@pytest.mark.parametrize("layer", ["mood", "fc_mood"])
def test_one_head_among_several(layer):
    old, x = ovtorch.load(graph_of(two_heads, x=[1, 3, 4, 4])), torch.randn(1, 3, 4, 4)
    age, mood = ovtorch.replace_head(old, 7, layer=layer)(x)
    assert torch.equal(age, old(x)[0])
    assert mood.shape == (1, 7)
    with pytest.raises(ovtorch.IRError, match=r"2 heads.*layer="):
        ovtorch.replace_head(old, 7)


def test_a_head_that_is_tied_to_the_embedding_leaves_that_alone():
    def network(x):
        table = weights(9, 4)
        return ops.matmul(ops.gather(table, ops.convert(x, np.int32), 0), table, False, True)

    old = ovtorch.load(graph_of(network, x=[-1, -1]))
    new = ovtorch.replace_head(old, 2)
    assert new(torch.ones(3, 5)).shape == (3, 5, 2)
    assert torch.equal(next(new.parameters()), next(old.parameters()))


def test_a_layer_that_needs_the_old_outputs_is_named():
    source = graph_of(lambda x: named(ops.variadic_split(linear(x, 5), 1, ints(4, 1)), "culprit").output(0), x=[1, 3])
    with pytest.raises(ovtorch.IRError, match=r"its 5 outputs: layer 'culprit'.*outputs="):
        ovtorch.replace_head(ovtorch.load(source), 3)


@pytest.mark.parametrize(
    ("count", "options", "message"),
    [
        (0, {}, "whole number"),
        (2.0, {}, "whole number"),
        (2, {"labels": ["a"]}, "one name for each"),
        (2, {"labels": "ab"}, "one name for each"),
        (2, {"labels": ["a", "\0"]}, "control characters"),
        (2, {"layer": "logit"}, "Did you mean 'logits'"),
        (2, {"layer": "image"}, "no Linear or convolutional head"),
    ],
)
def test_bad_arguments(count, options, message):
    with pytest.raises(ovtorch.IRError, match=message):
        ovtorch.replace_head(ovtorch.load("models/digits.xml"), count, **options)


def classifier(folder, classes, **model_info):
    x = parameter([1, 3, 8, 8])
    features = named(ops.reduce_mean(ops.relu(x), [2, 3]), "features")
    model = ov.Model([ops.matmul(features, weight(classes, 3), False, True)], [x])
    for key, value in model_info.items():
        model.set_rt_info(value, ["model_info", key])
    ov.save_model(model, folder / "net.xml")
    return folder / "net.xml"


@pytest.mark.parametrize("labels", [None, ["x", "y"]])
def test_nothing_describes_the_old_classes(tmp_path, labels):
    old = {"labels": "a b c", "label_ids": "1 2 3", "label_info": "{}", "multilabel": "True", "hierarchical": "True"}
    path = classifier(tmp_path, 3, **old, hierarchical_config="{}", model_type="Classification")
    model = ovtorch.replace_head(ovtorch.load(path), 2, labels=labels)
    ovtorch.save(model, path)
    expected = {"model_type": "Classification"} | ({"labels": "x y"} if labels else {})
    assert model.metadata["model_info"] == ovtorch.load(path).metadata["model_info"] == expected


@pytest.mark.parametrize(
    ("classes", "edit"),
    [
        (1000, lambda path: ovtorch.replace_head(ovtorch.load(path), 5)),
        (5, lambda path: ovtorch.replace_head(ovtorch.load(path), 1000)),
        (1000, lambda path: ovtorch.load(path, outputs="features")),
    ],
)
def test_an_edit_keeps_the_assumed_image_format(tmp_path, classes, edit):
    path = classifier(tmp_path, classes)
    ovtorch.save(edit(path), tmp_path / "edited.xml")
    assert summarize(ovtorch.load(tmp_path / "edited.xml"))["images"] == summarize(ovtorch.load(path))["images"]


def test_the_runtime_still_finds_an_old_files_converter_record(test_data, tmp_path):
    path = test_data / "real-irs/runnable/head-pose-estimation-adas-0001-int8-v10.xml"
    model = ovtorch.replace_head(ovtorch.load(path), 2, layer="angle_y_fc", labels=["left", "right"])
    ovtorch.save(model, tmp_path / "new.xml")
    before, after = (ov.Core().read_model(each) for each in (path, tmp_path / "new.xml"))
    for keys in (["MO_version"], ["conversion_parameters", "framework"], ["optimization", "version"]):
        assert after.get_rt_info(keys).astype(str) == before.get_rt_info(keys).astype(str)
    assert after.get_rt_info(["model_info", "labels"]).astype(str) == "left right"
