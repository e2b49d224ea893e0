"""Looking into an optimized module."""

import torch

from ovtorch.freezing.segments import Segment
from ovtorch.kernels.frozen.base import Kernel
from tests.oracle import as_list, relative_l2


def segments(fast):
    return [member for member in vars(fast).values() if isinstance(member, Segment)]


def kernels(fast):
    inner = (call.target for segment in segments(fast) for call in segment.calls)
    return [member for member in (*vars(fast).values(), *inner) if isinstance(member, Kernel)]


def assert_same(fast, model, inputs, tolerance=1e-4):
    with torch.no_grad():
        pairs = zip(as_list(fast(*inputs)), as_list(model(*inputs)), strict=True)
    for actual, expected in pairs:
        assert actual.dtype == expected.dtype and actual.is_contiguous()
        assert torch.equal(actual.isnan(), expected.isnan())
        assert relative_l2(actual.double().nan_to_num(), expected.double().nan_to_num()) <= tolerance


def assert_planned(fast):
    """No call so far was left to torch for want of a plan."""
    assert all(all(segment.planned._plans.values()) for segment in segments(fast))
