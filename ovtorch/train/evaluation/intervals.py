"""How much a score depends on which examples happened to be chosen."""

import math
from collections.abc import Callable, Iterator, Sequence
from statistics import NormalDist
from typing import NamedTuple

import torch
from torch import Tensor

from ovtorch.tasks.base import Records, Task

Interval = tuple[float, float]

_Z = NormalDist().inv_cdf(0.975)  # for 95% confidence
_FEWEST_DRAWS, _MOST_DRAWS = 20, 200
_VALUES = 300_000_000  # that all draws together may copy, which bounds their time
_FEWEST_PAIRS = 6  # with fewer examples, even a win on each may be chance


class Difference(NamedTuple):
    value: float
    interval: Interval
    beyond_chance: bool


def metric_intervals(task: Task, records: Records) -> dict[str, Interval]:
    count, values = int((records["count"] > 0).sum()), task.score(records)
    samples, intervals = _bootstrap(task.score, [records]), {}
    for name, value in values.items():
        is_share = _is_share(task, name, samples[name])
        # A bootstrap would take 20 right answers of 20 for certain.
        if name in task.proportions or (is_share and value in (0, 1)):
            intervals[name] = _wilson(value, count)
        else:
            low, high = _around(value, samples[name], count)
            low = max(low, task.floors.get(name, 0.0)) if samples[name].min() >= 0 else low
            intervals[name] = low, min(high, 1.0) if is_share else high
    return intervals


def loss_interval(loss: float, parts: Sequence[Records]) -> Interval:
    """`parts` has the records of each task, and `loss` is the sum of their mean losses."""

    def total(*drawn: Records) -> dict[str, float]:
        return {"loss": sum(float(part["loss"].double().sum() / part["count"].sum().clamp_min(1)) for part in drawn)}

    samples = _bootstrap(total, [{key: part[key] for key in ("loss", "count")} for part in parts])["loss"]
    low, high = _around(loss, samples, len(parts[0]["count"]))
    return max(low, 0.0), high


def differences(ours: tuple[Task, Records], theirs: tuple[Task, Records]) -> dict[str, Difference]:
    """Our metrics less theirs. Each draw scores both on the same examples, so what they agree on adds no doubt."""
    (task, records), (other_task, other_records) = ours, theirs

    def gaps(first: Records, second: Records) -> dict[str, float]:
        values, others = task.score(first), other_task.score(second)
        return {name: value - others[name] for name, value in values.items() if name in others}

    count, values = max(int((records["count"] > 0).sum()), 1), task.score(records)
    samples, found = _bootstrap(gaps, [records, other_records]), {}
    for name, gap in gaps(records, other_records).items():
        # The doubt of one more example keeps a handful of changed answers from looking certain.
        doubt = 1 / count if _is_share(task, name, torch.tensor([values[name], values[name] - gap])) else 0
        low, high = _around(gap, samples[name], count, doubt)
        found[name] = Difference(gap, (low, high), count >= _FEWEST_PAIRS and (low > 0 or high < 0))
    return found


def _bootstrap(score: Callable[..., dict[str, float]], parts: Sequence[Records]) -> dict[str, Tensor]:
    """The scores of data sets that are drawn from this one. All `parts` get the same rows."""
    count, generator = len(parts[0]["count"]), torch.Generator().manual_seed(0)
    size = sum(values.numel() for part in parts for values in part.values())

    def draws() -> Iterator[dict[str, float]]:
        for _ in range(min(max(_VALUES // size, _FEWEST_DRAWS), _MOST_DRAWS)):
            rows = torch.randint(count, [count], generator=generator)
            yield score(*({name: values.index_select(0, rows) for name, values in part.items()} for part in parts))

    samples = list(draws())
    return {name: torch.tensor([sample[name] for sample in samples], dtype=torch.float64) for name in samples[0]}


def _around(value: float, samples: Tensor, count: int, doubt: float = 0) -> Interval:
    """From the samples' spread. Their percentiles can miss `value`: a draw lacks rare classes, which biases F1."""
    samples = samples[samples.isfinite()]
    if (freedom := min(count, len(samples)) - 1) < 1:
        return math.nan, math.nan
    student = _Z + (_Z**3 + _Z) / (4 * freedom)  # the first terms of Student's t
    reach = student * math.sqrt(float(samples.var()) * count / (count - 1) + doubt**2)
    return value - reach, value + reach


def _is_share(task: Task, name: str, values: Tensor) -> bool:
    """Whether this is a score from 0 to 1, and no error that happens to be small."""
    return name in task.proportions or (not task.lower_is_better and bool(((values >= 0) & (values <= 1)).all()))


def _wilson(share: float, count: int) -> Interval:
    weight = _Z**2 / max(count, 1)
    centre, reach = share + weight / 2, math.sqrt(weight * share * (1 - share) + weight**2 / 4)
    low, high = (centre - reach) / (1 + weight), (centre + reach) / (1 + weight)
    return min(max(low, 0.0), share), max(min(high, 1.0), share)
