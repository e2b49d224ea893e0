"""Saving a model with PEFT's adapters on it."""

import copy
import pickle
import runpy

import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
import torch
from torch import nn

import ovtorch
from ovtorch import IRError
from tests.graphs import named, parameter, weight, write
from tests.oracle import relative_l2, run_runtime
from tests.quantized import ranged, scaled, seeded, stored_constants

peft = pytest.importorskip("peft")
IDS = torch.tensor([[1, 5, 7], [0, 23, 2]])
ALL = ["embed", "fc", "head"]
FORMS = {
    "int4": lambda shape, name: scaled(shape, "u4", per="group", zero_point=True, kind="f16", name=name),
    "int8": lambda shape, name: scaled(shape, name=name),
    "ranged": lambda shape, name: ranged(shape, name=name),
    "float": lambda shape, name: named(weight(*shape), name),
}


def language_model(folder, form="int4", tied=False):
    """An embedding, a layer with a bias, and a head without one."""
    ids, table = ops.parameter([-1, -1], np.int64, name="ids"), FORMS[form]((24, 16), "self.embed.weight")
    x = named(ops.gather(table, ids, 0), "__module.embed/aten::embedding/Gather")
    matrix = FORMS[form]((16, 16), "self.fc.weight")  # the runtime wants the groups of int4 along the inputs
    x = named(ops.matmul(x, matrix, False, form == "int4"), "__module.fc/aten::linear/MatMul")
    x = ops.tanh(ops.add(x, weight(1, 1, 16)))
    y = ops.matmul(x, table if tied else FORMS[form]((24, 16), "self.head.weight"), False, True)
    return write(folder, named(y, "__module.head/aten::linear/MatMul"), [ids])


def adapted(model, targets=ALL, r=2, **options):
    return peft.get_peft_model(model, peft.LoraConfig(r=r, lora_alpha=3, target_modules=targets, **options))


def moved(tuned, size=0.05):
    """As after training."""
    with torch.no_grad():
        for tensor in filter(lambda tensor: tensor.requires_grad, tuned.parameters()):
            tensor += size * torch.randn_like(tensor)
    return tuned


def assert_saves_exactly(tuned, path, inputs=IDS):
    state, expected = copy.deepcopy(tuned.state_dict()), tuned(inputs)
    ovtorch.save(tuned, path)
    torch.testing.assert_close(tuned.state_dict(), state, rtol=0, atol=0)
    assert torch.equal(tuned(inputs), expected)
    assert relative_l2(run_runtime(path, [inputs])[0], expected) < 1e-4
    for mode in ("packed", "trainable", "float"):
        assert relative_l2(ovtorch.load(path, quantized=mode)(inputs), expected) < 1e-5, mode
    return ovtorch.load(path)


def size(path):
    return path.with_suffix(".bin").stat().st_size


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def saved(tmp_path):
    return tmp_path / "saved.xml"


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(("form", "mode"), [("int4", "packed"), ("int8", "trainable"), ("ranged", "packed")])
def test_quantized_weights_keep_their_codes(form, mode, tied, tmp_path, saved):
    path = language_model(tmp_path, form, tied)
    again = assert_saves_exactly(moved(adapted(ovtorch.load(path, quantized=mode), use_rslora=True)), saved)
    assert stored_constants(path).items() <= stored_constants(saved).items()
    original = ovtorch.load(path)
    assert dict(again.named_modules()).keys() == dict(original.named_modules()).keys()
    assert again.outputs == original.outputs
    branches = {f"{layer}.branch_{part}" for layer in ALL for part in ("down", "up")}
    assert again.state_dict().keys() - original.state_dict().keys() == branches
    assert torch.equal(pickle.loads(pickle.dumps(again))(IDS), again(IDS))


CONFIGS = {
    "lora": lambda: peft.LoraConfig(r=2, target_modules=ALL),
    "DoRA": lambda: peft.LoraConfig(r=2, target_modules=["fc", "head"], use_dora=True),
    "lora_bias": lambda: peft.LoraConfig(r=2, target_modules=["fc"], lora_bias=True),
    "ia3": lambda: peft.IA3Config(target_modules=["fc"], feedforward_modules=[]),
    "loha": lambda: peft.LoHaConfig(r=2, target_modules=["fc"]),
}


@pytest.mark.parametrize("method", CONFIGS)
def test_float_weights_take_whatever_peft_can_merge(method, tmp_path, saved):
    path = language_model(tmp_path, "float")
    again = assert_saves_exactly(moved(peft.get_peft_model(ovtorch.load(path), CONFIGS[method]())), saved)
    assert again.state_dict().keys() == ovtorch.load(path).state_dict().keys()
    assert stored_constants(saved).keys() == stored_constants(path).keys()


@pytest.mark.parametrize("method", [*CONFIGS][1:])
def test_quantized_weights_refuse_the_others_by_name(method, tmp_path, saved):
    tuned = peft.get_peft_model(ovtorch.load(language_model(tmp_path)), CONFIGS[method]())
    with pytest.raises(IRError, match=f"{method}.* on the quantized layer 'fc'.*quantized='float'"):
        ovtorch.save(tuned, saved)


@pytest.mark.parametrize("targets", [["head"], ["embed"], ALL])
def test_an_adapter_on_a_tied_float_weight_leaves_its_twin_alone(targets, tmp_path, saved):
    assert_saves_exactly(moved(adapted(ovtorch.load(language_model(tmp_path, "float", tied=True)), targets)), saved)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_tuning_goes_on_in_the_branch(rank, tmp_path, saved):
    model = assert_saves_exactly(moved(adapted(ovtorch.load(language_model(tmp_path)))), saved)
    before, earlier = model(IDS), size(saved)
    tuned = adapted(model, r=rank)
    torch.testing.assert_close(tuned(IDS), before)
    assert relative_l2(moved(tuned)(IDS), before) > 0.01
    with tuned.disable_adapter():
        torch.testing.assert_close(tuned(IDS), before)
    again = assert_saves_exactly(tuned, second := tmp_path / "second.xml")
    assert len(again.fc.branch_down) == max(rank, 2) and (size(second) == earlier) == (rank <= 2)
    tuned.save_pretrained(tmp_path / "adapter", save_embedding_layers=False)
    for twin in (
        pickle.loads(pickle.dumps(tuned)),
        peft.PeftModel.from_pretrained(ovtorch.load(saved), tmp_path / "adapter"),
    ):
        assert torch.equal(twin(IDS), tuned(IDS))
    assert torch.equal(tuned.unload()(IDS), before)


def test_a_branch_trains_without_peft_and_keeps_its_precision(tmp_path, saved):
    ovtorch.save(moved(adapted(ovtorch.load(language_model(tmp_path)))), saved, precision="f16")
    model, earlier = ovtorch.load(saved), size(saved)
    model(IDS).square().sum().backward()
    assert all(tensor.grad.any() for tensor in model.parameters())
    for tuned in (moved(model), moved(adapted(ovtorch.load(saved)))):
        ovtorch.save(tuned, second := tmp_path / "second.xml")
        assert size(second) == earlier and relative_l2(ovtorch.load(second)(IDS), tuned(IDS)) < 1e-3


def test_merging_over_a_branch_counts_it_once(tmp_path, saved):
    ovtorch.save(moved(adapted(ovtorch.load(language_model(tmp_path)), r=3)), saved)
    tuned = moved(adapted(ovtorch.load(saved, quantized="trainable")), 0.01)
    expected, merged = tuned(IDS), tuned.merge_and_unload()
    assert relative_l2(merged(IDS), expected) < 1e-5
    with pytest.warns(UserWarning, match="has floats there"):
        assert_saves_exactly(merged, saved)


@pytest.mark.parametrize("form", ["int4", "float"])
def test_the_active_adapters_are_saved(form, tmp_path, saved):
    path = language_model(tmp_path, form)
    tuned = moved(adapted(ovtorch.load(path)))
    for name, targets in (("second", ["fc"]), ("idle", ALL)):
        tuned.add_adapter(name, peft.LoraConfig(r=3, target_modules=targets, init_lora_weights=False))
    tuned.base_model.set_adapter(["default", "second"])
    assert_saves_exactly(tuned, saved)
    with tuned.disable_adapter():
        ovtorch.save(tuned, saved)
    assert stored_constants(saved) == stored_constants(path)


def test_untrained_adapters_add_nothing(tmp_path, saved):
    ovtorch.save(adapted(ovtorch.load(path := language_model(tmp_path))), saved)
    assert stored_constants(saved) == stored_constants(path)


@pytest.mark.parametrize("kept", ["head", "embed"])
@pytest.mark.parametrize(
    ("form", "mode", "tied"),
    [("int4", "packed", False), ("int4", "packed", True), ("int8", "trainable", True), ("float", "packed", True)],
)
def test_modules_to_save(form, mode, tied, kept, tmp_path, saved):
    path = language_model(tmp_path, form, tied)
    tuned = adapted(ovtorch.load(path, quantized=mode), ["fc"], modules_to_save=[kept])
    tuned(IDS).square().sum().backward()
    assert getattr(tuned, kept).weight.grad.any()
    assert_saves_exactly(moved(tuned), saved)
    tuned.save_pretrained(tmp_path / "adapter", save_embedding_layers=False)
    twin = peft.PeftModel.from_pretrained(ovtorch.load(path, quantized=mode), tmp_path / "adapter")
    assert torch.equal(twin(IDS), tuned(IDS)) and torch.equal(pickle.loads(pickle.dumps(tuned))(IDS), tuned(IDS))
    tuned.add_adapter("second", peft.LoraConfig(r=2, target_modules=["fc"], modules_to_save=[kept]))
    tuned.set_adapter("second")
    assert getattr(tuned, kept).weight.requires_grad


def test_modules_to_save_with_a_packed_weight_that_no_layer_takes(tmp_path, saved):
    x = parameter([16, -1])
    y = named(ops.matmul(scaled((16, 16), name="self.block.weight"), x, False, False), "__module.block/aten::mm/MatMul")
    y = named(ops.matmul(y, scaled((8, 16)), True, True), "__module.block/aten::mm/MatMul_1")
    y = named(ops.matmul(y, scaled((4, 8), name="self.head.weight"), False, True), "__module.head/aten::linear/MatMul")
    tuned = adapted(ovtorch.load(write(tmp_path, y, [x])), ["head"], modules_to_save=["block"])
    assert_saves_exactly(moved(tuned), saved, seeded(16, 3))


@pytest.mark.parametrize("outputs", [1, 4])
def test_the_bias_of_the_last_layer_stays_a_parameter(outputs, tmp_path, saved):
    x = parameter([-1, 16])
    y = named(ops.matmul(x, scaled((outputs, 16)), False, True), "__module.fc/aten::linear/MatMul")
    model = ovtorch.load(write(tmp_path, ops.add(y, weight(1, outputs)), [x]))
    assert assert_saves_exactly(moved(adapted(model, ["fc"])), saved, seeded(3, 16)).fc.bias.requires_grad


@pytest.mark.slow
def test_branches_become_source(tmp_path, saved):
    convolutional = ovtorch.load("models/digits_int8.xml")
    layers = [path for path, layer in convolutional.named_modules() if isinstance(layer, nn.Conv2d)]
    cases = (adapted(ovtorch.load(language_model(tmp_path))), IDS), (adapted(convolutional, layers), seeded(2, 1, 8, 8))
    for tuned, inputs in cases:
        ovtorch.save(moved(tuned), saved)
        ovtorch.to_source(ovtorch.load(saved), file := tmp_path / "net.py", overwrite=True)
        assert relative_l2(runpy.run_path(str(file))["load"]()(inputs), tuned(inputs)) < 1e-5


def test_convolutions(tmp_path, saved):
    x = parameter([-1, 4, 9, 9])
    y = ops.convolution(x, scaled((8, 4, 3, 3), name="a"), [2, 2], [0, 1], [1, 1], [1, 2])
    y = ops.relu(ops.add(named(y, "__module.a/aten::_convolution/Convolution"), weight(1, 8, 1, 1)))
    y = ops.convolution(y, scaled((4, 8, 2, 2), name="b"), [2, 2], [0, 0], [0, 0], [1, 1], "same_upper")
    path, inputs = write(tmp_path, named(y, "__module.b/aten::_convolution/Convolution"), [x]), seeded(2, 4, 9, 9)
    for source in (path, saved):
        again = assert_saves_exactly(moved(adapted(ovtorch.load(source), ["a", "b"])), saved, inputs)
        assert [len(layer.branch_down) for layer in (again.a, again.b)] == [2, 2]


@pytest.mark.slow
def test_an_int8_model_is_checked_optimized_and_given_a_new_head(saved):
    model, inputs = ovtorch.load("models/digits_int8.xml"), seeded(4, 1, 8, 8)
    layers = [path for path, layer in model.named_modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    tuned = moved(adapted(model, layers))
    ovtorch.save(tuned, saved)
    again = ovtorch.load(saved)
    assert relative_l2(again(inputs), tuned(inputs)) < 1e-5
    assert again.state_dict().keys() >= ovtorch.load("models/digits_int8.xml").state_dict().keys()
    assert ovtorch.check(tuned) and ovtorch.check(saved, layers=True)
    assert relative_l2(ovtorch.optimize(again, inputs)(inputs), again(inputs)) < 1e-2
    assert ovtorch.replace_head(again, 3)(inputs).shape == (4, 3)


def test_a_branch_survives_openvinos_own_saving(tmp_path, saved):
    model = assert_saves_exactly(moved(adapted(ovtorch.load(language_model(tmp_path)))), saved)
    again = ovtorch.load(ov.Core().read_model(saved))
    assert again.state_dict().keys() == model.state_dict().keys() and torch.equal(again(IDS), model(IDS))
