import math

import numpy as np
import pytest
import torch

from ovtorch.verify.metrics import Tolerance, compare

NAN, INF = math.nan, math.inf


def pair(size=300_000, noise=1e-3, dtype=torch.float32):
    generator = torch.Generator().manual_seed(0)
    theirs = torch.randn(size, generator=generator, dtype=dtype)
    return theirs + noise * torch.randn(size, generator=generator, dtype=dtype), theirs


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_figures_match_their_definitions_and_inputs_stay(dtype):
    ours, theirs = pair(dtype=dtype)
    a, b = ours.double().clone(), theirs.double().clone()
    found = compare(ours, theirs, Tolerance())
    assert found.max_abs == pytest.approx(float((a - b).abs().max()), rel=1e-5)
    assert found.max_rel == pytest.approx(float(((a - b) / b).abs().max()), rel=1e-5)
    assert found.relative_l2 == pytest.approx(float((a - b).norm() / b.norm()), rel=1e-4)
    assert 1 - found.cosine == pytest.approx(1 - float(torch.cosine_similarity(a, b, 0)), rel=1e-2)
    assert torch.equal(ours.double(), a) and torch.equal(theirs.double(), b)


@pytest.mark.parametrize("given", [Tolerance(), Tolerance(1e-5, 1e-4), Tolerance(atol=1e-3)])
def test_the_passing_tolerances_pass_and_are_tight(given):
    ours, theirs = pair()
    found = compare(ours, theirs, given)
    assert not found.ok
    assert compare(ours, theirs, Tolerance(found.passing_rtol, given.atol)).ok
    assert not compare(ours, theirs, Tolerance(found.passing_rtol * 0.85, given.atol)).ok
    assert compare(ours, theirs, Tolerance(found.rtol, found.passing_atol)).ok


def test_explicit_tolerances_mean_what_they_mean_in_torch():
    ours, theirs = pair()
    assert compare(ours, theirs, Tolerance(1e-3, 1e-3)).mismatched == (~ours.isclose(theirs, 1e-3, 1e-3)).sum()


@pytest.mark.parametrize(
    ("ours", "theirs", "ok"),
    [
        ([NAN, INF, -INF, 1.0], [NAN, INF, -INF, 1.0], True),
        ([NAN, 1.0], [0.0, 1.0], False),
        ([0.0, 1.0], [NAN, 1.0], False),
        ([INF, 1.0], [-INF, 1.0], False),
        ([NAN, 1.0], [NAN, 1.1], False),
        ([-1e9, 1.0, 2.0], [-1e9, 1.0, 2.01], False),  # a mask's size excuses nothing
        ([-3e38, 3e38], [-3e38, 3.00001e38], True),
        ([1e-30, 2e-30], [1e-30, 3e-30], False),
        ([0.0, 0.0], [0.0, 0.0], True),
        ([], [], True),
        ([2**60 + 1], [2**60], False),
        ([True, False], [True, True], False),
        ([[1.0, 1.0]], [1.0, 1.0], False),
    ],
)
def test_special_values_and_shapes(ours, theirs, ok):
    assert compare(torch.tensor(ours), torch.tensor(theirs), Tolerance()).ok == ok


def test_tolerance_follows_the_dtype_and_spares_integers():
    ours, theirs = pair(1000)
    assert compare(ours.half(), theirs.half(), Tolerance()).ok
    assert not compare(torch.tensor([1000]), torch.tensor([1001]), Tolerance(rtol=0.1)).ok
    assert compare(torch.tensor([1000]), torch.tensor([1001]), Tolerance(atol=1)).ok
    assert not compare(np.array(["a"]), np.array(["b"]), Tolerance()).ok
