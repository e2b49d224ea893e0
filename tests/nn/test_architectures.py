"""Converted transformers models: they match the runtime, and have and train the original's parameters."""

import pytest
import torch
from torch import nn

import ovtorch
from tests import pretrained, zoo
from tests.graphs import assert_matches_runtime, train_a_step
from tests.oracle import as_list, relative_l2

# In the others the converter folds BatchNorm, scales or looked-up tables into weights, or copies shared biases.
UNFOLDED = [
    "bart", "bert", "bloom", "convnextv2", "distilbert", "gemma2", "gpt2", "gpt_neox", "llama", "marian", "mistral",
    "modernbert", "mpnet", "phi", "qwen2", "qwen3", "roberta", "t5", "vit", "opt", "whisper",
]  # fmt: skip


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[] if n in ("bert", "llama", "resnet") else pytest.mark.slow) for n in zoo.ARCHITECTURES],
)
def test_matches_the_runtime_before_and_after_training(name, tmp_path):
    model, inputs = ovtorch.load(zoo.ir_path(name)), zoo.inputs(name)
    assert_matches_runtime(model, zoo.ir_path(name), inputs, 1e-4)
    train_a_step(model, inputs, lr=1e-3)
    assert all(parameter.grad is not None for parameter in model.parameters())
    ovtorch.save(model, tmp_path / "tuned.xml")
    assert_matches_runtime(model, tmp_path / "tuned.xml", inputs, 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", UNFOLDED)
def test_parameters_and_gradients_are_the_originals(name):
    model, original, inputs = ovtorch.load(zoo.ir_path(name)), zoo.original(name), zoo.inputs(name)
    for table in (module for module in original.modules() if isinstance(module, nn.Embedding)):
        table.padding_idx = None  # an IR doesn't tell which row was kept from learning
    for module in (model.train(), original):
        torch.manual_seed(0)
        sum((output * torch.randn(output.shape)).sum() for output in as_list(module(*inputs))).backward()
    theirs = dict(original.named_parameters(remove_duplicate=False))
    used = [parameter for parameter in original.parameters() if parameter.grad is not None]
    assert len(list(model.parameters())) == len(used)
    largest = max(parameter.grad.norm() for parameter in used)
    for key, parameter in model.named_parameters():
        # The converter drops the name of a constant that is added as it is.
        twin = theirs[key.replace("vit.embeddings.bias", "vit.embeddings.position_embeddings")]
        expected = twin.grad.T if name == "gpt2" and ".c_" in key and twin.ndim == 2 else twin.grad
        if (name, key) == ("t5", "decoder.final_layer_norm.weight"):  # the converter multiplied it by the logits' scale
            expected = expected * original.config.d_model**0.5
        # A key's bias cancels in the softmax, so its gradient is rounding noise on both sides.
        assert expected.norm() < 1e-6 * largest or relative_l2(parameter.grad.flatten(), expected.flatten()) < 1e-3, key


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet50", "minilm", "distilgpt2", "whisper-tiny"])
def test_pretrained_models_match_the_runtime(name):
    path = pretrained.ir_path(name)
    assert_matches_runtime(ovtorch.load(path), path, pretrained.inputs(name), 1e-4)


def count(model, layer):
    return sum(isinstance(module, layer) for module in model.modules())


@pytest.mark.slow
def test_resnet18_looks_like_the_original():
    model = ovtorch.load(pretrained.ir_path("resnet18"))
    assert (count(model, nn.Conv2d), count(model, nn.Linear)) == (20, 1)
    assert {"conv1.weight", "layer2.0.downsample.0.weight", "layer4.1.conv2.bias", "fc.bias"} < set(model.state_dict())


@pytest.mark.slow
def test_minilm_looks_like_the_original():
    model, fired = ovtorch.load(pretrained.ir_path("minilm")), []
    assert [count(model, layer) for layer in (nn.Linear, nn.LayerNorm, nn.Embedding)] == [37, 13, 3]
    for index, block in enumerate(model.encoder.layer):
        block.register_forward_hook(lambda _, __, output, index=index: fired.append((index, output.shape[-1])))
    model(*pretrained.inputs("minilm"))
    assert fired == [(index, 384) for index in range(6)]


def test_shapes_are_python_numbers():
    model = ovtorch.load(zoo.ir_path("llama"))
    assert "tolist" not in model.code
    assert not {"ShapeOf", "FromSizes"} & {type(module).__name__ for module in model.modules()}
    assert count(model, nn.RMSNorm) == 5
