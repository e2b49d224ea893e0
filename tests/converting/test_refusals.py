"""An edit that can't be converted names its module, and leaves the old files whole."""

import os
import shutil

import pytest
import torch
from torch import nn

import ovtorch
from tests.converting.support import Function, images, saved_and_loaded, tokens


@pytest.mark.parametrize(
    ("layer", "reason"),
    [
        (Function(lambda x: x if x.sum() > 0 else -x), "reads the values of a tensor"),
        (Function(lambda x: torch.from_numpy(x.numpy() * 2)), "reads the values of a tensor"),
        (Function(torch.special.bessel_j0), "no translation of aten::special_bessel_j0"),
        (Function(lambda x: x / len(x)), "would not compute what the model does"),
        (nn.Conv2d(7, 7, 1), "failed on them: .*7 channels"),
    ],
)
def test_the_module_is_named(layer, reason, tmp_path):
    for suffix in (".xml", ".bin"):
        shutil.copy(f"models/digits{suffix}", tmp_path)
    model, before = ovtorch.load(tmp_path), {file: file.read_bytes() for file in tmp_path.iterdir()}
    model.block2.relu = layer
    with pytest.raises(ovtorch.IRError, match=rf"cannot convert 'block2.relu' \({type(layer).__name__}\): .*{reason}"):
        ovtorch.save(model, tmp_path / "digits.xml")
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
    assert not any("forward" in vars(module) for module in model.modules()) and max.__module__ == "builtins"


def test_a_size_that_the_file_leaves_open_is_never_fixed(saved):
    model = ovtorch.load("models/text_encoder.xml")
    model.register_forward_hook(lambda module, args, output: output / int(output.size(1)))
    with pytest.raises(ovtorch.IRError, match="sizes that become Python numbers"):
        ovtorch.save(model, saved, example_inputs=tokens(2, 5))


def test_sizes_that_no_file_declares_are_fixed_if_they_must_be(saved):
    with pytest.warns(UserWarning, match="takes 'x' only in the example's shape"):
        again = saved_and_loaded(Function(lambda x: x / len(x)), saved, images(), example_inputs=images())
    assert again.inputs[0].shape == (3, 1, 8, 8)


def test_numbers_from_item_are_followed_and_observers_may_read_values(saved):
    model, seen = ovtorch.load("models/digits.xml"), []
    model.block2.relu = Function(lambda x: x / x.max().item())
    model.block1.register_forward_hook(lambda module, args, output: seen.append(bool(output.any())))
    environment = dict(os.environ)
    saved_and_loaded(model, saved, images(), [images()[0] * 9])
    assert seen and dict(os.environ) == environment


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (nn.ReLU(), {}, "Pass example_inputs=, or like="),
        (nn.ReLU(), {"example_inputs": [1, 2]}, "takes the tensors of one call"),
        (nn.ReLU(), {"like": "missing.xml"}, "like=.*missing.xml"),
        (nn.ReLU(), {"like": "models/digits.xml", "precision": "int8"}, "precision must be"),
        (nn.Linear(3, 3), {"example_inputs": torch.ones(2)}, r"the model \(Linear\): it fails on the example"),
        (nn.Linear(3, 3, device="meta"), {"example_inputs": torch.ones(3)}, "meta device"),
        (Function(lambda x: None), {"example_inputs": torch.ones(3)}, "returns no tensor"),
    ],
)
def test_bad_arguments(model, options, message, saved):
    with pytest.raises(ovtorch.IRError, match=message):
        ovtorch.save(model, saved, **options)
    assert not saved.exists()
