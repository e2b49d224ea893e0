"""The device and the IRs of the GPU tests. Nothing in this folder but `prepare.py` imports OpenVINO.

OVTORCH_TEST_CASES names a folder from `prepare.py`, and OVTORCH_TEST_DATA adds the published IRs.
OVTORCH_TEST_DEVICE=cpu tries the tests themselves.
"""

import os
from pathlib import Path

import torch
from torch import Tensor

import ovtorch
from ovtorch.data.synthetic import example_steps
from ovtorch.nn.dry_run import as_list

DEVICE = os.environ.get("OVTORCH_TEST_DEVICE") or ("cuda" if torch.cuda.is_available() else None)
MODELS = Path(__file__).parents[2] / "models"


def found(variable, pattern):
    folder = os.environ.get(variable)
    return sorted(Path(folder).glob(pattern)) if folder and DEVICE else []


GRAPHS = {
    **{path.stem: path for path in sorted(MODELS.glob("*.xml"))},
    **{path.parent.name: path for path in found("OVTORCH_TEST_CASES", "graphs/*/model.xml")},
    **{path.parent.name: path for path in found("OVTORCH_TEST_DATA", "detection/*/*.xml")},
    **{path.stem: path for path in found("OVTORCH_TEST_DATA", "real-irs/runnable/*.xml")},
}


def calls_of(path):
    """The inputs of successive calls, on the CPU."""
    stored = path.with_name("calls.pt")
    return torch.load(stored, weights_only=False) if stored.exists() else example_steps(ovtorch.load(path))


def run(model, calls):
    """The outputs of all calls, from a fresh state."""
    model.reset_state()
    return [output for inputs in calls for output in as_list(model(*inputs))]


def gradients(outputs, leaves):
    """Of a fixed random projection of the outputs. Leaves that it doesn't reach are left out."""
    generator = torch.Generator().manual_seed(0)
    outputs = [output for output in outputs if isinstance(output, Tensor) and output.requires_grad]
    weights = [torch.randn(output.shape, generator=generator).to(output) for output in outputs]
    grads = torch.autograd.grad(outputs, leaves, weights, allow_unused=True) if outputs and leaves else []
    return [grad for grad in grads if grad is not None]


def error(actual, expected):
    """The relative L2 distance of two lists of tensors, each taken as one vector."""
    assert [x.shape for x in actual] == [x.shape for x in expected]
    ours, theirs = (
        torch.cat([torch.zeros(1), *(x.detach().cpu().double().flatten() for x in side)]) for side in (actual, expected)
    )
    return float((ours - theirs).norm() / theirs.norm().clamp_min(1e-30))
