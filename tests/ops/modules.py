"""Ops as bare modules, for tests with literal values."""

import torch

from ovtorch.ir.opsets import OPSETS
from ovtorch.ops.attributes import parse_attributes
from ovtorch.ops.registry import Registry


def make_op(op_type, **attributes):
    """The newest version of an op, with attributes as a file would spell them."""
    version = max(OPSETS[op_type], key=lambda name: int(name[1:]))
    op_class = Registry().classes[op_type, version]
    return op_class(parse_attributes(op_class.Attributes, {k: str(v) for k, v in attributes.items()}), version)


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, torch.as_tensor(expected), rtol=0, atol=0, equal_nan=True)
