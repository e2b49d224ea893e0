"""Exported files, imported into this process. `to_source` itself starts another one, which takes seconds."""

import importlib.util
import subprocess

import ruff
import torch

from ovtorch.exporting.source import SourceFiles
from tests.oracle import as_list


def imported(path):
    spec = importlib.util.spec_from_file_location("net", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def from_source(model, folder, *, literal=False):
    """What `load()` of the model's file returns. The file is `folder / "net.py"`."""
    SourceFiles(model, literal=literal).write(folder / "net.py")
    return imported(folder / "net.py").load()


def assert_passes_ruff(path):
    for command in (["check"], ["format", "--check"]):
        done = subprocess.run([ruff.find_ruff_bin(), *command, "--isolated", "--no-cache", path], capture_output=True)
        assert done.returncode == 0, done.stdout.decode()


def assert_same_model(net, model, inputs, tolerance=1e-5):
    """They have the same weights under the same keys, and give the same outputs and gradients."""
    assert net.state_dict().keys() == model.state_dict().keys()
    assert dict(net.named_parameters()).keys() == dict(model.named_parameters()).keys()
    for ours, theirs in zip(*(_outputs_with_gradients(each, inputs) for each in (net, model)), strict=True):
        _assert_close(ours, theirs, tolerance)
    scale = max((float(p.grad.abs().max()) for p in model.parameters() if p.grad is not None), default=0)
    for name, parameter in model.named_parameters():
        twin = net.get_parameter(name)
        assert (twin.requires_grad, twin.grad is None) == (parameter.requires_grad, parameter.grad is None), name
        if parameter.grad is not None:
            torch.testing.assert_close(twin.grad, parameter.grad, rtol=10 * tolerance, atol=tolerance * scale)


def _outputs_with_gradients(model, inputs):
    model.zero_grad()
    outputs = as_list(model(*inputs))
    if losses := [output.sin().sum() for output in outputs if output.requires_grad]:
        sum(losses).backward()
    return [output.detach() for output in outputs]


def _assert_close(actual, expected, tolerance):
    scale = float(expected.double().nan_to_num(0, 0, 0).abs().max()) if expected.numel() else 0
    exact = not expected.is_floating_point()
    torch.testing.assert_close(actual, expected, rtol=0, atol=0 if exact else tolerance * scale, equal_nan=True)
