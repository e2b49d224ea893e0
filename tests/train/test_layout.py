from contextlib import nullcontext

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import ovtorch
from ovtorch.train.feeding.network import Network
from tests.quantized import seeded
from tests.train import samples


def flat_loss(outputs, target):
    return F.mse_loss(outputs.view(-1), target.view(-1))


def trained(model):
    data = seeded(16, 3, 8, 8), seeded(16, 3, 8, 8).flip(0)
    options = {"loss": flat_loss, "epochs": 2, "batchnorm": False, "device": "cpu", "progress": False}
    return ovtorch.finetune(model, data, **options).model


@pytest.fixture
def model(tmp_path):
    return ovtorch.load(samples.segmenter(tmp_path))


def test_steps_run_channels_last_and_the_loss_and_the_weights_show_nothing_of_it(model, monkeypatch):
    layouts, convolve = set(), nn.Conv2d.forward

    def noting(module, x):
        layouts.add((module.training, x.is_contiguous(memory_format=torch.channels_last)))
        return convolve(module, x)

    monkeypatch.setattr(nn.Conv2d, "forward", noting)
    tuned = trained(model)
    assert layouts == {(True, True), (False, False)}
    assert all(weight.is_contiguous() for weight in tuned.parameters()) and not tuned._forward_hooks
    monkeypatch.setattr(Network, "channels_last", lambda _: nullcontext())
    torch.testing.assert_close(tuned.state_dict(), trained(model).state_dict())


def test_a_users_hook_sees_the_usual_layout(model):
    model.get_layer("conv2").register_forward_hook(lambda _, __, output: output.view(-1).view_as(output))
    assert not torch.equal(trained(model).get_layer("conv2").weight, model.get_layer("conv2").weight)
