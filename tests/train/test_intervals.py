import pytest
import torch
from scipy import stats

from ovtorch.tasks.classification import Classification
from ovtorch.tasks.head import Head
from ovtorch.tasks.regression import Regression
from ovtorch.train.evaluation.intervals import differences, metric_intervals

HEAD = Head(0, "y", (None, 2))
CLASSES, NUMBERS = Classification(head=HEAD), Regression(head=HEAD)


def answers(count, wrong, classes=2):
    actual = torch.arange(count) % classes
    predicted = actual.clone()
    predicted[list(wrong)] = (predicted[list(wrong)] + 1) % classes
    return {"predicted": predicted, "actual": actual, "count": torch.ones(count)}


@pytest.mark.parametrize(("count", "wrong"), [(20, 0), (20, 20), (100, 13)])
def test_a_share_gets_wilsons_interval(count, wrong):
    expected = stats.binomtest(count - wrong, count).proportion_ci(method="wilson")
    assert metric_intervals(CLASSES, answers(count, range(wrong)))["accuracy"] == pytest.approx(
        tuple(expected), abs=1e-6
    )


@pytest.mark.parametrize("count", [10, 300])
def test_a_mean_gets_about_students_interval(count):
    errors = torch.rand(count, generator=torch.Generator().manual_seed(1)) + 3
    low, high = metric_intervals(NUMBERS, {"error": errors, "count": torch.ones(count)})["mean_absolute_error"]
    expected = stats.ttest_1samp(errors, 0).confidence_interval()
    assert (low + high) / 2 == pytest.approx(float(errors.mean()))
    assert high - low == pytest.approx(expected.high - expected.low, rel=0.15)  # 200 draws leave 5% of noise


def test_the_interval_holds_the_score_where_classes_are_rare():
    records = answers(200, range(0, 200, 3), classes=100)
    low, high = metric_intervals(CLASSES, records)["f1"]
    assert low < CLASSES.score(records)["f1"] < high


@pytest.mark.parametrize(
    ("count", "ours", "theirs", "beyond_chance"),
    [
        (200, range(80), range(92), True),  # the intervals of the two scores overlap widely
        (200, range(80), range(83), False),
        (200, range(40), range(40, 92), False),  # the same gain as in the first, among many changed answers
        (200, range(80), range(80), False),
        (3, (), range(3), False),
    ],
)
def test_differences_are_paired(count, ours, theirs, beyond_chance):
    gap = differences((CLASSES, answers(count, ours)), (CLASSES, answers(count, theirs)))["accuracy"]
    assert gap.value == pytest.approx((len(theirs) - len(ours)) / count, abs=1e-6)
    assert gap.beyond_chance is beyond_chance
