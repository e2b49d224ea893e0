"""Stacks of layers as lists, and module paths as places to cut."""

import copy
import pickle
from pathlib import Path

import pytest
import torch
from torch import nn

import ovtorch
from tests import stateful, zoo
from tests.graphs import assert_matches_runtime, named, ops, parameter, weight, write
from tests.quantized import fake_quantize, seeded
from tests.source.files import assert_same_model, from_source

MODELS = Path(__file__).parents[2] / "models"
IDS = torch.arange(18).reshape(2, 9)
TEXT = IDS, (IDS % 9 < 7).long()


@pytest.fixture
def encoder():
    return ovtorch.load(MODELS / "text_encoder.xml")


def by_hand(model, layers):
    """What the model gives with these layers, each of which gets the arguments of its first."""
    calls = []
    with model.layers[0].register_forward_pre_hook(lambda _, args: calls.append(args)):
        model(*TEXT)
    x, *rest = calls[0]
    for layer in layers:
        x = layer(x) if isinstance(layer, nn.Tanh) else layer(x, *rest)
    return x


EDITS = {
    "slice": (lambda m: setattr(m, "layers", m.layers[:1]), [0]),
    "list": (lambda m: setattr(m, "layers", nn.ModuleList(list(m.layers)[::-1])), [1, 0]),
    "del": (lambda m: m.layers.__delitem__(0), [1]),
    "del all": (lambda m: m.layers.__delitem__(slice(None)), []),
    "pop": (lambda m: m.layers.pop(), [0]),
    "append": (lambda m: m.layers.append(copy.deepcopy(m.layers[0])), [0, 1, 0]),
    "extend": (lambda m: m.layers.extend([nn.Tanh(), m.layers[1]]), [0, 1, None, 1]),
    "set": (lambda m: m.layers.__setitem__(-1, m.layers[0]), [0, 0]),
    "insert": (lambda m: m.layers.insert(0, nn.Tanh()), [None, 0, 1]),
}


@pytest.mark.parametrize("name", EDITS)
def test_a_stack_is_changed_like_a_list(encoder, tmp_path, name):
    edit, order = EDITS[name]
    expected = by_hand(encoder, [nn.Tanh() if index is None else encoder.layers[index] for index in order])
    edit(encoder)
    assert [*encoder.layers._modules] == [str(index) for index in range(len(order))]
    for model in (encoder, copy.deepcopy(encoder), pickle.loads(pickle.dumps(encoder))):
        assert torch.equal(model(*TEXT), expected)
    assert_same_model(from_source(encoder, tmp_path), encoder, TEXT)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["del", "append"])
def test_a_changed_stack_is_saved_as_it_now_is(encoder, tmp_path, name):
    EDITS[name][0](encoder)
    ovtorch.save(encoder, tmp_path / "net.xml")
    assert_matches_runtime(encoder, tmp_path / "net.xml", TEXT)


def test_a_slice_runs_and_shares_its_layers(encoder):
    mlp, x = encoder.layers[0].mlp, torch.randn(2, 32)
    assert torch.equal(mlp[2:](mlp[:2](x)), mlp(x))
    assert mlp[1:][1] is mlp[2] and len(mlp) == 3


@pytest.mark.slow
@pytest.mark.parametrize("name", ["llama", "t5"])
def test_the_last_layer_of_an_architecture_can_go(name):
    model, original = ovtorch.load(zoo.ir_path(name)), copy.deepcopy(zoo.original(name))
    for each in (model, original):
        del (each.model.layers if name == "llama" else each.encoder.block)[-1]
    torch.testing.assert_close(model(*zoo.inputs(name)), original(*zoo.inputs(name))[0], atol=1e-4, rtol=1e-4)


def test_a_quantized_copy_for_the_next_layer_is_never_taken_for_the_features(tmp_path):
    x = value = parameter([-1, 4])
    for index in range(3):
        scope = f"__module.layers.{index}"
        product = ops.matmul(
            fake_quantize(value, -1, 1, levels=3, name=f"fq{index}"), weight(4, 4, name=scope), False, True
        )
        value = named(named(product, f"{scope}.fc/aten::linear/MatMul") + value, f"{scope}/aten::add/Add")
    model, inputs = ovtorch.load(path := write(tmp_path, value, [x])), seeded(2, 4)
    for edit in (lambda layers: layers.pop(1), lambda layers: layers.append(copy.deepcopy(layers[2]))):
        with pytest.raises(ovtorch.IRError, match="only the last ones can go"):
            edit(model.layers)
    del model.layers[2]
    assert torch.equal(model(inputs), ovtorch.load(path, outputs="__module.layers.1/aten::add/Add")(inputs))


@pytest.mark.slow
def test_layers_that_hand_on_more_than_features_stay():
    layers = ovtorch.load(stateful.ir_path()).model.layers
    with pytest.raises(ovtorch.IRError, match="to_source"):
        del layers[1]
    assert len(layers) == 2 and layers[:1] == [layers[0]]


@pytest.mark.parametrize(
    ("name", "path"), [("digits", "block2"), ("digits_int8", "block2"), ("digits", "block1.conv"), ("digits", "pool")]
)
def test_a_module_path_stands_for_what_that_module_returns(name, path):
    xml, images, seen = MODELS / f"{name}.xml", torch.rand(2, 1, 8, 8), []
    model = ovtorch.load(xml)
    model.get_submodule(path).register_forward_hook(lambda module, args, output: seen.append(output))
    logits, front = model(images), ovtorch.load(xml, outputs=path)
    assert torch.equal(front(images), seen[0]) and front.outputs[0].name == path
    assert torch.equal(ovtorch.load(xml, inputs=path)(seen[0]), logits)


def test_a_mistyped_path_gets_a_suggestion():
    with pytest.raises(ovtorch.IRError, match=r"Did you mean 'layers\.1\.mlp'"):
        ovtorch.load(MODELS / "text_encoder.xml", outputs="layers.1.mpl")
