"""Every op's samples on the GPU, against the CPU."""

import numpy as np
import pytest
import torch

import ovtorch
from tests.cuda.cases import DEVICE, calls_of, found, gradients, run

RECORDS = found("OVTORCH_TEST_CASES", "ops/*")


def computed(folder, device):
    """The outputs and the gradients of the inputs."""
    calls = calls_of(folder / "model.xml")
    inputs = [x.to(device).requires_grad_(x.is_floating_point()) if torch.is_tensor(x) else x for x in calls[0]]
    torch.manual_seed(0)
    outputs = run(ovtorch.load(folder / "model.xml", device=device), [inputs] * len(calls))
    assert all(output.device.type == device for output in outputs if torch.is_tensor(output))
    is_smooth = folder.name == "0"  # this sample keeps away from ties, where a gradient may go either way
    return outputs + gradients(outputs, [x for x in inputs if is_smooth and getattr(x, "requires_grad", False)])


@pytest.mark.parametrize("record", RECORDS, ids=[record.name for record in RECORDS])
def test_an_op_computes_as_on_the_cpu(record):
    for folder in sorted(record.iterdir()):
        for actual, expected in zip(computed(folder, DEVICE), computed(folder, "cpu"), strict=True):
            if not torch.is_tensor(expected):
                np.testing.assert_array_equal(actual, expected)
                continue
            rounding = max(1e-4, 2 * torch.finfo(expected.dtype).eps) if expected.is_floating_point() else 0
            torch.testing.assert_close(actual.cpu(), expected, rtol=rounding, atol=rounding, equal_nan=True)
