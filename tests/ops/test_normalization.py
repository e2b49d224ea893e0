import pytest
import torch
from torch import tensor

from tests.ops.modules import assert_equal, make_op

NORMS = [
    ("ReduceL2", {}),
    ("NormalizeL2", {"eps": 1e-12, "eps_mode": "add"}),
    ("NormalizeL2", {"eps": 1e-12, "eps_mode": "max"}),
    ("MVN", {"eps": 1e-12, "eps_mode": "inside_sqrt"}),
    ("MVN", {"eps": 1e-12, "eps_mode": "outside_sqrt"}),
]


@pytest.mark.parametrize(("name", "attributes"), NORMS)
def test_the_gradient_at_a_zero_row_is_finite(name, attributes):
    x = tensor([[0.0, 0.0], [3.0, 4.0]], requires_grad=True)
    make_op(name, **attributes)(x, [1]).sum().backward()
    assert x.grad.isfinite().all()


@pytest.mark.parametrize(("name", "attributes"), NORMS)
def test_half_precision_keeps_epsilons_and_large_squares(name, attributes):
    op, x = make_op(name, **attributes), tensor([[0.0, 0.0], [300.0, 900.0]])
    torch.testing.assert_close(op(x.half(), [1]), op(x, [1]).half())


def test_normalize_l2_over_no_axes_marks_what_is_not_zero():
    assert_equal(make_op("NormalizeL2", eps=1e-3)(tensor([-2.0, 0.0, 3.0]), []), [1.0, 0.0, 1.0])


def test_lrn_keeps_the_fraction_of_its_bias():
    assert_equal(make_op("LRN", alpha=1, beta=1, bias=0.25, size=1)(tensor([[0.5]]), [1]), [[1.0]])
