"""The usual edits, on float and int8 files, and training after them."""

import copy

import pytest
import torch
from torch import nn

import ovtorch
from ovtorch.graph.model_info import labels_in
from tests.converting.support import Then, census, images, pruned, saved_and_loaded, tokens
from tests.oracle import kernel_types, relative_l2, run_runtime
from tests.quantized import quantize
from tests.train.samples import class_folders, colors_network, digits

FILES = ["models/digits.xml", "models/digits_int8.xml"]


class TwoHeads(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model, self.parity = model, nn.Linear(10, 2)

    def forward(self, image):
        logits = self.model(image)
        return {"logits": logits, "parity": self.parity(logits)}


def with_dropout(model):
    model.classifier = nn.Sequential(nn.Dropout(0.2), model.classifier)
    return model


@pytest.mark.parametrize("edit", [with_dropout, pruned])
@pytest.mark.parametrize("path", FILES)
def test_an_edit_keeps_the_interface_and_the_precision(edit, path, saved):
    model = edit(ovtorch.load(path)).train()
    ovtorch.save(model, saved)
    assert model.training and "forward" not in vars(model.block1.conv)
    again = ovtorch.load(saved)
    assert relative_l2(run_runtime(saved, images())[0], model.eval()(*images())) < 1e-5
    assert (again.inputs, again.outputs, again.metadata) == (model.inputs, model.outputs, model.metadata)
    assert census(saved) == census(path) and kernel_types(saved) == kernel_types(path)
    assert {key for key in again.state_dict() if "block" in key} == {
        key for key in ovtorch.load(path).state_dict() if "block" in key
    }


@pytest.mark.parametrize("path", FILES)
def test_a_second_head(path, saved):
    model = TwoHeads(ovtorch.load(path))
    ovtorch.save(model, saved)
    again, (logits, parity) = ovtorch.load(saved), run_runtime(saved, images())
    assert relative_l2(logits, run_runtime(path, images())[0]) < 1e-6
    assert relative_l2(parity, model(*images())["parity"]) < 1e-3  # in f16, as the file's other weights
    assert [spec.name for spec in again.outputs] == ["logits", "parity"] and len(labels_in(again.metadata)) == 10
    assert not census(path) - census(saved) and kernel_types(saved)[:4] == kernel_types(path)


@pytest.mark.parametrize("is_int8", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_dropping_two_encoder_layers_leaves_the_sizes_open(is_int8, saved, tmp_path):
    deep, path = ovtorch.load("models/text_encoder.xml"), tmp_path / "deep.xml"
    deep.layers.extend([copy.deepcopy(layer) for layer in deep.layers])
    for parameter in deep.layers[2:].parameters():
        parameter.data += 0.01 * torch.randn_like(parameter)
    saved_and_loaded(deep, path, tokens(2, 5))
    path = quantize(path, tmp_path / "int8.xml", [tokens(8, 16)]) if is_int8 else path
    model = ovtorch.load(path)
    del model.layers[2:]
    again = saved_and_loaded(model, saved, tokens(1, 3), tokens(4, 21), tolerance=2e-2 if is_int8 else 1e-5)
    assert again.inputs == model.inputs and census(saved)["ScaledDotProductAttention"] == 2
    before = kernel_types(path)  # with the products of attention, on CPUs where the runtime doesn't fuse them
    assert kernel_types(saved) == before[: len(before) // 2] and ("i8" in census(saved)) == is_int8


def test_an_inner_layer_with_new_weights_is_quantized_again_unless_floats_are_asked_for(saved):
    model = pruned(ovtorch.load("models/digits_int8.xml"))
    model.block2.conv.weight.data += 0.01 * torch.randn_like(model.block2.conv.weight)
    model.classifier = nn.Linear(512, 3)
    with pytest.warns(UserWarning, match="'block2.conv' are rounded to 8 bits"):
        rounded, weight = saved_and_loaded(model, saved).block2.conv.weight.clone(), model.block2.conv.weight
    assert (rounded - weight).abs().max() <= weight.abs().max() / 63 / 2
    assert kernel_types(saved)[:3] == kernel_types("models/digits_int8.xml")[:3] and census(saved)["i8"] == 3
    saved_and_loaded(model, saved, images(), precision="f32")
    assert census(saved)["i8"] == 2


@pytest.mark.slow
@pytest.mark.filterwarnings("error:The new weights")
def test_adapters_beside_a_quantized_layer_are_not_quantized(saved):
    from peft import LoraConfig, get_peft_model

    model = ovtorch.load("models/digits_int8.xml")
    model.pool = nn.AvgPool2d(2)
    model = get_peft_model(model, LoraConfig(r=2, target_modules=["classifier"], init_lora_weights=False))
    saved_and_loaded(model, saved, images(), tolerance=1e-3)  # they are in f16, as the file's other floats
    assert census(saved)["i8"] == 4


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The new weights", "ignore:Rounding to 16 bits")
@pytest.mark.parametrize("path", FILES)
def test_finetune_takes_an_edited_model(path, saved):
    model, (x, y) = with_dropout(pruned(ovtorch.load(path))), digits(512)
    model.classifier[1] = nn.Linear(512, 2)
    result = ovtorch.finetune(model, (x, y % 2), epochs=8, lr=3e-3, progress=False)
    assert isinstance(result.model.classifier[0], nn.Dropout)
    assert not torch.equal(result.model.block1.conv.weight, model.block1.conv.weight.clone())
    assert ovtorch.check(result.model)
    assert ovtorch.evaluate(result.model, (x, y % 2), runtime=True)["accuracy"] > 0.9
    ovtorch.save(result.model, saved)
    assert (
        census(saved)["FakeQuantize"] == census(path)["FakeQuantize"] and census(saved)["i8"] >= census(path)["i8"] - 1
    )


@pytest.mark.slow
@pytest.mark.parametrize("wraps", [False, True])
def test_finetune_reads_a_folder_for_an_edited_model(wraps, saved, tmp_path):
    model = ovtorch.load(colors_network(tmp_path / "colors.xml", labels=("a", "b", "c")))
    if wraps:
        model = Then(model, nn.Linear(3, 3))
    else:
        model.register_forward_hook(lambda module, args, output: output * 2)
    folder = class_folders(tmp_path / "data")
    result = ovtorch.finetune(model, folder, epochs=30, lr=0.05, augment=False, progress=False)
    ovtorch.save(result.model, saved)
    assert labels_in(ovtorch.load(saved).metadata) == sorted(each.name for each in folder.iterdir())
    assert ovtorch.evaluate(saved, folder)["accuracy"] == ovtorch.evaluate(result.model, folder)["accuracy"] == 1
    assert labels_in(getattr(model, "model", model).metadata) == ["a", "b", "c"]
    with pytest.raises(ovtorch.IRError, match="needs 2 outputs"):
        ovtorch.finetune(model, class_folders(tmp_path / "two", ("red", "blue")), progress=False)
