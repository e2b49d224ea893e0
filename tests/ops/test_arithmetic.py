"""Corners of the elementwise ops, reductions and conversions, where a nearby torch function gives something else."""

import math
import pickle

import pytest
import torch
from torch import tensor

from ovtorch.ir.errors import IRError
from ovtorch.ops.attributes import parse_attributes
from ovtorch.ops.registry import Registry, is_builtin
from tests.ops.modules import assert_equal, make_op

INF, NAN = math.inf, math.nan


@pytest.mark.parametrize(("floors", "expected"), [(True, [-4, -4, 3, 3]), (False, [-3, -3, 3, 3])])
def test_division_of_negative_integers(floors, expected):
    assert_equal(make_op("Divide", m_pythondiv=floors)(tensor([-7, 7, -7, 7]), tensor([2, -2, -2, 2])), expected)


def test_mod_follows_the_dividend_and_floor_mod_the_divisor():
    a, b = tensor([-7, 7]), tensor([3, -3])
    assert_equal(make_op("Mod")(a, b), [-1, 1])
    assert_equal(make_op("FloorMod")(a, b), [2, -2])
    assert_equal(make_op("FloorMod")(tensor(1e10), tensor(3.0)), 1.0)


@pytest.mark.parametrize("name", ["Divide", "Mod", "FloorMod"])
def test_integer_division_by_zero_spares_the_other_elements(name):
    assert make_op(name)(tensor([5, 5]), tensor([0, 4]))[1] == 1


def test_integers_stay_exact_and_wrap():
    assert_equal(make_op("Divide")(tensor([2**60 + 2]), tensor([2])), [2**59 + 1])
    assert_equal(make_op("ReduceSum")(tensor([2**40, 1]), [0]), 2**40 + 1)
    assert make_op("Add")(tensor([200], dtype=torch.uint8), tensor([100], dtype=torch.uint8)).tolist() == [44]
    assert_equal(make_op("Power")(tensor([2, 3]), tensor([-1, 2])), [0, 9])
    assert_equal(make_op("Sqrt")(tensor([2, 3, 7])), [1, 2, 3])


def test_pdpd_broadcasting_starts_at_its_axis():
    add = make_op("Add", auto_broadcast="pdpd", auto_broadcast_axis=0)
    assert_equal(add(torch.zeros(2, 2), tensor([1.0, 2.0])), [[1.0, 1.0], [2.0, 2.0]])


def test_rounding_away_from_zero_is_exact():
    rounded = make_op("Round", mode="half_away_from_zero")(tensor([0.49999997, 0.5, -2.5, 8388609, INF]))
    assert_equal(rounded, [0, 1, -3, 8388609, INF])


def test_clamp_rounds_bounds_inwards_and_keeps_nan():
    assert_equal(make_op("Clamp", min=-1.5, max=2.5)(tensor([-5, 5])), [-1, 2])
    assert_equal(make_op("Clamp", min=0, max=1e300)(tensor([-1, NAN, 3])), [0, NAN, 3])


def test_a_slope_that_fits_two_axes_belongs_to_the_channels():
    assert_equal(make_op("PRelu")(-torch.ones(1, 2, 2), tensor([2.0, 3.0])), [[[-2.0, -2.0], [-3.0, -3.0]]])
    assert_equal(make_op("PRelu")(-torch.ones(1, 1, 2), tensor([2.0, 3.0])), [[[-2.0, -3.0]]])


@pytest.mark.parametrize("name", ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2"])
def test_a_reduction_over_no_axes_reduces_nothing(name):
    assert_equal(make_op(f"Reduce{name}")(tensor([[-3.0, 4.0]]), []), [[3.0 if name[0] == "L" else -3.0, 4.0]])


def test_reductions_of_nothing():
    lowest = torch.finfo(torch.float32).min
    assert_equal(make_op("ReduceMax")(torch.empty(1, 0), [1]), [lowest])
    assert_equal(make_op("ReduceMax")(tensor([[-INF]]), [1]), [lowest])
    assert_equal(make_op("ReduceMin")(torch.empty(1, 0), [1]), [INF])
    assert_equal(make_op("ReduceMean")(torch.empty(1, 0), [1]), [0.0])


@pytest.mark.parametrize(
    ("target", "values", "expected"),
    [
        ("u8", [300.0, -2.0, 2.9], [44, 254, 2]),
        ("i4", [-8, 7, 9], [-8, 7, -7]),
        ("u4", [15, 17], [15, 1]),
        ("boolean", [NAN, 0.0, 0.1], [True, False, True]),
        ("f16", [1e5, 2049.0], [INF, 2048]),
        ("bf16", [2.7], [2.703125]),
        ("f8e4m3", [464.0, 470.0, 0.3], [448, NAN, 0.3125]),
        ("f8e5m2", [1e5, 300.0], [INF, 320]),
        ("f8e8m0", [-9.0, 0.75, 1.5, 3.0, 6.0, INF], [2.0**-127, 0.5, 2, 2, 8, 2.0**127]),
        ("f4e2m1", [-9.0, 0.75, 2.9], [-6, 1, 3]),
        ("nf4", [-2.0, 0.01], [-1, 0]),
    ],
)
def test_convert(target, values, expected):
    assert_equal(make_op("Convert", destination_type=target)(tensor(values)).double(), tensor(expected).double())


def test_convert_to_a_narrow_float_passes_small_gradients_and_follows_the_model():
    x = tensor([2.7, 1e5], dtype=torch.float64, requires_grad=True)
    y = make_op("Convert", destination_type="f16").double()(x)
    y.backward(torch.full_like(y, 1e-12))
    assert (y.dtype, y.tolist(), x.grad.tolist()) == (torch.float64, [2.69921875, INF], [1e-12, 1e-12])


def test_an_element_type_that_an_op_lacks_is_refused():
    with pytest.raises(IRError, match=r"takes floating-point data, not torch\.int32"):
        make_op("Softmax").check_dtypes(torch.int32)


@pytest.mark.parametrize(
    ("name", "attributes"),
    [("Clamp", {"min": 1, "max": 0}), ("Einsum", {"equation": "a1->a"}), ("Add", {"auto_broadcast": "left"})],
)
def test_invalid_attributes_are_refused(name, attributes):
    with pytest.raises(IRError, match="invalid"):
        make_op(name, **attributes)


@pytest.mark.parametrize("name", ["Relu", "Sqrt", "Mod", "ReduceMax", "DFT"])
def test_ops_from_tables_can_be_pickled(name):
    copy = pickle.loads(pickle.dumps(make_op(name)))
    assert type(copy).__name__ == name
    assert is_builtin(type(copy))


def test_the_pdpd_axis_is_read_from_its_dotted_name():
    add = Registry().classes["Add", "v1"]
    attrs = parse_attributes(add.Attributes, {"auto_broadcast": "pdpd", "auto_broadcast.auto_broadcast_axis": "0"})
    assert add(attrs)(torch.zeros(2, 2), torch.tensor([1.0, 2.0])).tolist() == [[1, 1], [2, 2]]
