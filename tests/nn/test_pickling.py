"""Copies: deepcopy, pickle, torch.save and safetensors."""

import copy
import io
import pickle
import pickletools
from pathlib import Path

import numpy as np
import openvino.opset13 as ops
import pytest
import torch
from safetensors.torch import load_file, load_model, save_file, save_model
from torch import nn
from torch.nn.utils import parametrizations, prune

import ovtorch
from ovtorch import pickling
from tests import zoo
from tests.graphs import assert_matches_runtime, named, parameter, train_a_step, weight, write
from tests.oracle import as_list
from tests.quantized import scaled

ROOT = Path(__file__).parents[2]
STORED = sorted(ROOT.glob("tests/stored/format-*"))
FAMILIES = ["resnet", "vit", "bert", "gpt2", "t5", "wav2vec2"]
X = torch.linspace(-1, 1, 8).reshape(2, 4)


def pickled(value):
    return pickle.loads(pickle.dumps(value))


def through_torch_save(value, **options):
    torch.save(value, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False, **options)


def assert_same(model, twin, *inputs):
    assert all(map(torch.equal, as_list(twin(*inputs)), as_list(model(*inputs))))


def doubled(module, args, output):
    return 2 * output


@pytest.fixture
def model(tmp_path):
    x = parameter([-1, 4])
    y = ops.multiply(x, ops.constant(np.float32([1, 2, 3, 4])))
    for index in range(2):
        y = ops.matmul(y, weight(4, 4, name=f"self.blocks.{index}.fc.weight"), False, True)
        y = ops.matmul(ops.relu(y), weight(4, 4, name=f"self.blocks.{index}.out.weight"), False, True)
    return ovtorch.load(write(tmp_path, named(ops.add(y, x), "total"), [x]))


@pytest.mark.parametrize("name", FAMILIES)
def test_copies_run_train_and_save(name, tmp_path):
    model, inputs = ovtorch.load(zoo.ir_path(name)), zoo.inputs(name)
    for twin in (copy.deepcopy(model), through_torch_save(model)):
        assert_same(model, twin, *inputs)
        assert (twin.code, list(twin.state_dict())) == (model.code, list(model.state_dict()))
        assert len(list(twin.parameters())) == len(list(model.parameters()))
        train_a_step(twin, inputs)
        assert not torch.equal(as_list(twin(*inputs))[0], as_list(model(*inputs))[0])
    ovtorch.save(twin, tmp_path / "tuned.xml")
    assert_matches_runtime(twin, tmp_path / "tuned.xml", inputs, 1e-4)
    save_model(twin, tmp_path / "tuned.safetensors")
    load_model(model, tmp_path / "tuned.safetensors")
    assert_same(model, twin, *inputs)


@pytest.mark.parametrize("name", ["digits", "digits_int8", "text_encoder"])
def test_safetensors_takes_a_state_dict(name, tmp_path):
    state = ovtorch.load(ROOT / f"models/{name}.xml").state_dict()
    save_file(state, tmp_path / "model.safetensors")
    torch.testing.assert_close(load_file(tmp_path / "model.safetensors"), dict(state), rtol=0, atol=0)


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_what_earlier_releases_stored_still_opens(folder):
    calls, model = torch.load(folder / "calls.pt"), torch.load(folder / "model.pt", weights_only=False)
    assert model.training and not model.table.weight.requires_grad and model.block.fc.bias.requires_grad
    torch.testing.assert_close(model(calls["ids"]), calls["second"])
    model = ovtorch.load(folder / "model.xml")
    torch.testing.assert_close(model(calls["ids"]), calls["first"])
    model.to_empty(device="cpu").load_state_dict(torch.load(folder / "state_dict.pt"))
    torch.testing.assert_close(model(calls["ids"]), calls["second"])


def our_names(value):
    names = (name for op, name, _ in pickletools.genops(pickle.dumps(value, 2)) if op.name == "GLOBAL")
    return {name for name in names if "ovtorch" in name}


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_stored_wrappers_and_outputs_still_open(folder, tmp_path):
    stored, results = (torch.load(folder / name, weights_only=False) for name in ("wrapped.pt", "results.pt"))
    ids = results["ids"]
    for name in ("layers", "blocks"):
        torch.testing.assert_close(stored[name](ids), results[name])
        torch.testing.assert_close(pickled(stored[name])(ids), results[name])
        with torch.autocast("cpu", torch.bfloat16):
            torch.testing.assert_close(stored[name](ids), results[f"{name} under autocast"], atol=0.1, rtol=0.1)
    ovtorch.save(stored["blocks"], tmp_path / "saved.xml")
    assert_matches_runtime(stored["blocks"], tmp_path / "saved.xml", [ids], 1e-4)
    assert torch.equal(stored["outputs"]["logits"], results["blocks"][0])
    assert [(spec.name, spec.shape, spec.dtype) for spec in stored["inputs"]] == [("ids", (None, None), torch.int64)]


def test_the_current_format_is_stored_and_names_one_function_of_ours():
    for name in ("model.pt", "wrapped.pt"):
        stored = torch.load(ROOT / f"tests/stored/format-{pickling.FORMAT}" / name, weights_only=False)
        assert our_names(stored) == {"ovtorch.pickling restore"}


def test_layers_that_trade_places_keep_what_is_their_own():
    model = ovtorch.load(zoo.ir_path("bert"))
    layers = model.encoder.layer
    layers[0], layers[1] = layers[1], copy.deepcopy(layers[1])
    model.get_layer(model.outputs[1].name).register_forward_hook(doubled)
    assert our_names(model) == {"ovtorch.pickling restore"}
    assert_same(model, pickled(model), *zoo.inputs("bert"))


def test_a_newer_format_is_refused(model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(pickling, "FORMAT", pickling.FORMAT + 1)
        data = pickle.dumps(model)
    with pytest.raises(ovtorch.IRError, match=r"newer ovtorch.*Upgrade"):
        pickle.loads(data)


def test_an_optimizer_still_points_at_the_parameters(model):
    twin, optimizer = pickled((model, torch.optim.SGD(model.parameters(), 0.1)))
    assert [*map(id, optimizer.param_groups[0]["params"])] == [*map(id, twin.parameters())]


CHANGES = {
    "replaced": lambda model: setattr(model.blocks[0], "fc", nn.Linear(4, 4)),
    "wrapped": lambda model: model.blocks.__setitem__(1, nn.Sequential(model.blocks[1], nn.Tanh())),
    "tied": lambda model: setattr(model.blocks[0].fc, "weight", model.blocks[1].out.weight),
    "new bias": lambda model: setattr(model.blocks[0].fc, "bias", nn.Parameter(torch.ones(4))),
    "hooked": lambda model: model.blocks[0].register_forward_hook(doubled),
    "hooked inline": lambda model: model.get_layer("total").register_forward_hook(doubled),
    "pruned": lambda model: prune.l1_unstructured(model.blocks[0].fc, "weight", 0.5),
    "constant": lambda model: next(buffer for buffer in model.buffers() if buffer.numel()).mul_(3),
    "cast": lambda model: model.bfloat16(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_changes_survive(model, change):
    before = model(X)
    CHANGES[change](model)
    assert not torch.equal(model(X).float(), before)
    twin = pickled(pickled(model))
    assert our_names(twin) == {"ovtorch.pickling restore"}
    assert_same(model, twin, X)
    assert [key for key, _ in twin.named_parameters()] == [key for key, _ in model.named_parameters()]


def test_attributes_modes_and_frozen_parameters_survive(model):
    model.me, model.blocks[0].fc.note, model.extra = [model], "tuned", nn.Dropout(0.3)
    model.register_buffer("steps", torch.tensor(7), persistent=False)
    model.metadata["labels"] = "a b"
    model.train().blocks[1].eval().requires_grad_(False)
    for twin in (pickled(model), copy.deepcopy(model)):
        assert twin.me[0] is twin and twin.blocks[0].fc.note == "tuned" and twin.extra.p == 0.3
        assert twin.steps == 7 and "steps" not in twin.state_dict() and twin.metadata["labels"] == "a b"
        assert [each.training for each in twin.modules()] == [each.training for each in model.modules()]
        assert [p.requires_grad for p in twin.parameters()] == [True, True, False, False]
    assert copy.copy(model).blocks is model.blocks


def test_what_torch_cannot_pickle_is_refused(model):
    parametrizations.weight_norm(model.blocks[0].fc)
    with pytest.raises(RuntimeError, match="parametrized"):
        pickle.dumps(model)


def test_parts_pickle_on_their_own():
    model = ovtorch.load(zoo.ir_path("bert"))
    assert_same(model.pooler, pickled(model.pooler), torch.randn(2, 3, 32))
    assert_same(model.embeddings.word_embeddings, pickled(model.embeddings.word_embeddings), torch.tensor([1, -2]))


def test_map_location_moves_the_whole_model(model):
    assert through_torch_save(model, map_location="meta")(X).is_meta
    with torch.device("meta"):
        twin = pickled(model)
    assert_same(model, twin, X)


def test_weights_that_look_like_masks_by_now_stay_parameters(tmp_path):
    x = parameter([2, 4])
    y = ops.add(ops.matmul(x, weight(4, 4), False, False), weight(2, 4))
    model = ovtorch.load(write(tmp_path, ops.matmul(y, weight(4, 3), False, False), [x]))
    assert len(list(pickled(model).parameters())) == len(list(model.parameters())) == 3
    assert_same(model, pickled(model), X)


@pytest.mark.parametrize("options", [{"quantized": "packed"}, {"quantized": "trainable"}, {"quantized": "float"}])
def test_a_pickled_quantized_model_saves_the_same_file(options, tmp_path):
    model = ovtorch.load(ROOT / "models/digits_int8.xml", **options)
    ovtorch.save(model, tmp_path / "model.xml")
    ovtorch.save(twin := pickled(model), tmp_path / "twin.xml")
    assert_same(model, twin, torch.rand(2, 1, 8, 8))
    for suffix in ("xml", "bin"):
        assert (tmp_path / f"twin.{suffix}").read_bytes() == (tmp_path / f"model.{suffix}").read_bytes()


def test_an_edited_model_survives():
    images = torch.rand(8, 1, 8, 8)
    model = ovtorch.replace_head(ovtorch.restore_batchnorm(ovtorch.load(ROOT / "models/digits.xml"), [images]), 3)
    assert_same(model.train(), pickled(model), images)


def test_a_packed_table_without_a_telling_name_survives(tmp_path):
    ids = parameter([1, 3], np.int64, "ids")
    rows = ops.gather(scaled((6, 8), name="table"), ids, 0)
    model = ovtorch.load(write(tmp_path, ops.matmul(rows, weight(8, 2), False, False), [ids]))
    assert_same(model, pickled(model), torch.tensor([[1, 5, 3]]))
