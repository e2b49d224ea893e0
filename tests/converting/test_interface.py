"""Names, shapes, layouts and metadata: kept where they still apply, and only there."""

import numpy as np
import openvino.opset13 as ops
import pytest
import torch
from torch import nn

import ovtorch
from ovtorch.graph.model_info import labels_in
from tests.converting.support import Function, Then, census, images, saved_and_loaded, tokens
from tests.graphs import named, parameter, weight, write
from tests.oracle import core, relative_l2, run_runtime

DIGITS = "models/digits.xml"


@pytest.fixture
def digits():
    model = ovtorch.load(DIGITS)
    model.metadata["ovtorch"] = {"format": "1", "imagenet": "False"}
    model.metadata["model_info"]["mean_values"] = "7"
    return model


def test_an_unedited_model_is_saved_without_the_converter(saved, monkeypatch):
    monkeypatch.setattr("openvino.convert_model", None)
    ovtorch.save(ovtorch.load(DIGITS), saved, like=DIGITS)
    assert census(saved) == census(DIGITS)


def test_another_number_of_classes_drops_the_labels_and_the_task(saved, tmp_path):
    model = ovtorch.load(DIGITS)
    model.metadata["ovtorch"] = {"format": "1", "heads": '{"logits": {"task": "classification"}}'}
    ovtorch.save(model, tuned := tmp_path / "tuned.xml")
    model = ovtorch.load(tuned)
    model.classifier = nn.Linear(512, 3)
    again = saved_and_loaded(model, saved, images(), tolerance=2e-3)
    assert (again.outputs[0].name, again.outputs[0].shape) == ("logits", (None, 3))
    assert again.metadata["model_info"] == {"model_type": "Classification"} and "heads" not in again.metadata["ovtorch"]
    model.metadata["model_info"]["labels"] = ["a", "b", "c"]
    assert labels_in(saved_and_loaded(model, saved).metadata) == ["a", "b", "c"]


@pytest.mark.parametrize(("step", "count"), [(nn.Softmax(1), 10), (nn.Linear(10, 10), 0)])
def test_labels_stay_behind_a_softmax_but_not_behind_a_new_head(step, count, digits, saved):
    again = saved_and_loaded(Then(digits, step), saved, images(), precision="f32")
    assert again.inputs == digits.inputs and len(labels_in(again.metadata)) == count
    assert again.metadata["model_info"]["mean_values"] == "7"


def test_classes_behind_an_argmax_count_too(saved, tmp_path):
    x = parameter([1, 4])
    scores = named(ops.matmul(x, weight(3, 4), False, True), "__module.fc/aten::linear/MatMul")
    model = ovtorch.load(write(tmp_path, ops.topk(scores, 1, 1, "max", "value").output(1), [x]))
    model.metadata["model_info"] = {"labels": "a b c"}
    ovtorch.save(model, tmp_path / "labelled.xml")
    model = ovtorch.load(tmp_path / "labelled.xml")
    model.fc = nn.Linear(4, 5)
    assert not labels_in(saved_and_loaded(model, saved, [torch.randn(1, 4)]).metadata)


def test_a_wrapper_that_prepares_the_image_drops_the_image_format(digits, saved):
    model = nn.Sequential(Function(lambda pixels: pixels.permute(0, 3, 1, 2) / 255), digits)
    model.metadata = {"model_info": {"note": "takes bytes"}}
    pixels = torch.randint(256, (5, 8, 8, 1), dtype=torch.uint8)
    again = saved_and_loaded(model, saved, [pixels], example_inputs=pixels[:1].numpy())
    assert (again.inputs[0].name, again.inputs[0].dtype, again.inputs[0].layout) == ("image", torch.uint8, None)
    assert again.inputs[0].shape[::3] == (None, 1) and again.outputs[0].name == "logits"
    assert again.metadata["model_info"].keys() == {"labels", "model_type", "note"}


def test_a_text_classifier_takes_the_inputs_that_its_forward_names(saved):
    class Classifier(nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder, self.head = ovtorch.load("models/text_encoder.xml"), nn.Linear(32, 2)

        def forward(self, input_ids, labels=None):
            return self.head(self.encoder(input_ids=input_ids, attention_mask=torch.ones_like(input_ids)).mean(1))

    model = Classifier()
    again = saved_and_loaded(model, saved, tokens(3, 5)[:1], tokens(1, 40)[:1])
    assert again.inputs == model.encoder.inputs[:1] and (again.outputs[0].name, again.outputs[0].shape) == (
        "output",
        (None, 2),
    )
    assert not census("models/text_encoder.xml") - census(saved) - type(census(saved))(Parameter=1)


def test_any_module_with_an_example(saved):
    class Pair(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.norm = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)

        def forward(self, picture, gain):
            features = self.norm(self.conv(picture)).relu_()
            return features * gain[:, :, None, None], features.flatten(1).argmax(1)

    call = [torch.rand(3, 3, 9, 14), torch.rand(3, 4)]
    given = {"gain": np.ones((1, 4)), "picture": torch.rand(1, 3, 8, 8)}
    ovtorch.save(model := Pair().half(), saved, example_inputs=given)
    again = ovtorch.load(saved)
    assert [(spec.name, spec.shape) for spec in again.inputs] == [
        ("gain", (None, 4)),
        ("picture", (None, 3, None, None)),
    ]
    assert [spec.name for spec in again.outputs] == [
        "output_0",
        "output_1",
    ] and model.conv.weight.dtype == torch.float16
    assert relative_l2(run_runtime(saved, call[::-1])[0], model.float().eval()(*call)[0]) < 1e-5


def test_any_module_like_a_file(saved):
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 10))
    again, source = saved_and_loaded(model, saved, images(), tolerance=2e-3, like=DIGITS), ovtorch.load(DIGITS)
    assert (again.inputs, again.outputs, again.metadata) == (source.inputs, source.outputs, source.metadata)
    assert census(saved)["f16"] == 1 and str(core().read_model(saved).get_parameters()[0].layout) == "[N,C,H,W]"


def test_an_edited_part_goes_back_into_its_file(saved):
    part = ovtorch.load("models/ssd.xml", outputs=["box_offsets", "class_scores"])
    part.relu = nn.LeakyReLU(0.3)
    whole, image = ovtorch.load("models/ssd.xml"), [torch.rand(1, 3, 32, 32)]
    whole.relu = part.relu
    ovtorch.save(part, saved, into="models/ssd.xml")
    assert relative_l2(run_runtime(saved, image)[0], whole(*image)) < 1e-5
