import doctest
import io
from math import inf, nan

import pytest
import torch
from torch import nn

from ovtorch import ste

VALUES = [-inf, -1e30, -2.5, -1.5, -0.5, -0.0, 0.0, 0.25, 0.5, 1.5, 2.75, 8388609.0, inf, nan]
HUGE = VALUES[1]
CASES = {
    "round": ((), ste.Round, [-inf, HUGE, -2, -2, -0.0, -0.0, 0, 0, 0, 2, 3, 8388609, inf, nan]),
    "floor": ((), ste.Floor, [-inf, HUGE, -3, -2, -1, -0.0, 0, 0, 0, 1, 2, 8388609, inf, nan]),
    "ceil": ((), ste.Ceil, [-inf, HUGE, -2, -1, -0.0, -0.0, 0, 1, 1, 2, 3, 8388609, inf, nan]),
    "round_to_zero": ((), ste.RoundToZero, [-inf, HUGE, -2, -1, -0.0, -0.0, 0, 0, 0, 1, 2, 8388609, inf, nan]),
    "dpu_round": ((), ste.DPURound, [-inf, HUGE, -2, -1, -0.0, -0.0, 0, 0, 0, 2, 3, 8388609, inf, nan]),
    "clamp": ((-1, 2), ste.Clamp, [-1, -1, -1, -1, -0.5, -0.0, 0, 0.25, 0.5, 1.5, 2, 2, 2, nan]),
    "clamp_": (
        (torch.tensor(-1.0), 2),
        lambda *bounds: ste.Clamp(*bounds, inplace=True),
        [-1, -1, -1, -1, -0.5, -0.0, 0, 0.25, 0.5, 1.5, 2, 2, 2, nan],
    ),
    "clamp_min": ((1,), ste.ClampMin, [1, 1, 1, 1, 1, 1, 1, 1, 1, 1.5, 2.75, 8388609, inf, nan]),
    "signed_clamp_min": ((2,), ste.SignedClampMin, [-inf, HUGE, -2.5, -2, -2, 2, 2, 2, 2, 2, 2.75, 8388609, inf, nan]),
}
EXPECTED = torch.tensor([expected for _, _, expected in CASES.values()])
UPSTREAM = torch.arange(1.0, len(VALUES) + 1)
each_estimator = pytest.mark.parametrize("name", CASES)


class AllEstimators(nn.Module):
    def __init__(self):
        super().__init__()
        self.estimators = nn.ModuleList(module(*bounds) for bounds, module, _ in CASES.values())

    def forward(self, x):
        return torch.stack([estimator(x.clone()) for estimator in self.estimators])


def function(name):
    return lambda x: getattr(ste, name)(x.clone(), *CASES[name][0])


def assert_identical(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(actual.nan_to_num().signbit(), expected.nan_to_num().signbit())


def assert_straight_through(estimator, expected):
    x = torch.tensor(VALUES, requires_grad=True)
    y = estimator(x)
    assert_identical(y, expected)
    y.backward(UPSTREAM.expand_as(y))
    assert_identical(x.grad, UPSTREAM * (y.numel() // x.numel()))


@each_estimator
def test_function(name):
    assert_straight_through(function(name), torch.tensor(CASES[name][2]))


def test_modules():
    assert_straight_through(AllEstimators(), EXPECTED)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_gradients(mode):
    with mode():
        assert_identical(AllEstimators()(torch.tensor(VALUES)), EXPECTED)


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_compile(backend):
    assert_straight_through(torch.compile(AllEstimators(), backend=backend, fullgraph=True, dynamic=True), EXPECTED)


def test_exported_program_keeps_the_gradient():
    program = torch.export.export(AllEstimators(), (torch.zeros(3),), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    file = io.BytesIO()
    torch.export.save(program, file)
    assert_straight_through(torch.export.load(file).module(), EXPECTED)
    assert_identical(program.run_decompositions().module()(torch.tensor(VALUES)), EXPECTED)


@each_estimator
def test_func_transforms(name):
    x, expected = torch.tensor(VALUES), torch.tensor(CASES[name][2])
    gradients, values = torch.vmap(torch.func.grad_and_value(function(name)))(x)
    assert_identical(values, expected)
    assert_identical(gradients, torch.ones_like(x))
    values, tangents = torch.func.jvp(function(name), (x,), (UPSTREAM,))
    assert_identical(values, expected)
    assert_identical(tangents, UPSTREAM)


def test_second_derivative():
    assert torch.func.hessian(lambda x: ste.round(x) ** 3)(torch.tensor(1.7)) == 12


def test_autocast():
    with torch.autocast("cpu", torch.bfloat16):
        assert_straight_through(AllEstimators(), EXPECTED)


@each_estimator
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_dtype_is_kept(name, dtype):
    expected = torch.tensor(CASES[name][2][2:11], dtype=dtype)
    assert_identical(function(name)(torch.tensor(VALUES[2:11], dtype=dtype)), expected)


def test_dpu_round_moves_only_exact_ties():
    x = torch.nextafter(torch.tensor([-1.5, -1.5, -0.5, -0.5]), torch.tensor([0, -inf, 0, -inf]))
    assert ste.dpu_round(x).tolist() == [-1, -2, 0, -1]


def test_bounds_broadcast_and_get_no_gradient():
    x, low = torch.tensor([-5.0, 5.0], requires_grad=True), torch.tensor([[-1.0], [-2.0]], requires_grad=True)
    y = ste.clamp(x, low, 3)
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist(), low.grad) == ([[-1, 3], [-2, 3]], [2, 2], None)
    assert torch.equal(torch.vmap(lambda bound: ste.clamp(x, bound, 3))(low), y)


def test_only_the_in_place_clamp_changes_its_input():
    x = torch.tensor([-5.0, 5.0])
    ste.clamp(x, -1, 1)
    assert x.tolist() == [-5, 5]
    assert ste.clamp_(x, -1, 1) is x
    assert x.tolist() == [-1, 1]


def test_autograd_notices_a_saved_tensor_clamped_in_place():
    y = torch.ones(1, requires_grad=True).exp()
    with pytest.raises(RuntimeError, match="inplace"):
        ste.clamp_(y, 0, 1).backward()


def test_tensor_bounds_follow_the_module():
    module = ste.Clamp(torch.zeros(2), 6).double()
    assert list(module.state_dict()) == ["min"]
    assert module.min.dtype == torch.float64


def test_docstring_examples():
    failed, attempted = doctest.testmod(ste)
    assert attempted and not failed
