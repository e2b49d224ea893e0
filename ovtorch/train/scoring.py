"""A model's scores on a data set, and how sure they are."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any

import torch
from torch import Tensor

from ovtorch.tasks.base import Records, Task
from ovtorch.train.batches import Batch
from ovtorch.train.network import Network
from ovtorch.train.objective import Objective

CONFIDENCE = 0.95
_RESAMPLES = 300


class Scores(dict[str, float]):
    """The metrics and the loss by name. With several heads a name has its output's, as in "accuracy/gender".

    Attributes:
        task: the name of the task, or None for several different ones.
        examples: how many were scored.
        intervals: for each name, the 95% confidence interval: how much it depends on the choice of the examples.
        by_class: a row for each class or column, with its `label`, its `examples` and its metrics.
    """

    task: str | None
    examples: int
    intervals: dict[str, tuple[float, float]]
    by_class: list[dict[str, Any]]


@dataclass(frozen=True)
class Tally:
    """What one batch adds to an evaluation."""

    place: int  # of the batch
    rows: int
    sums: Tensor  # of each term of the loss
    counts: Tensor
    records: list[Records]  # for each task
    metric: float | None = None  # the user's own


@dataclass
class Evaluation:
    """`records` has those of each task for all examples, in the data's order, with the `loss` and `count` of each."""

    tasks: Sequence[Task]
    records: list[Records]
    examples: int
    loss: float | None  # None if a runtime gave only decoded outputs
    extra: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, tasks: Sequence[Task], tallies: Iterable[Tally]) -> "Evaluation":
        tallies = sorted(tallies, key=lambda tally: tally.place)
        records = [task.conclude(_joined([tally.records[i] for tally in tallies])) for i, task in enumerate(tasks)]
        sums, counts = (torch.stack([getattr(t, name) for t in tallies]).double().sum(0) for name in ("sums", "counts"))
        rows = sum(tally.rows for tally in tallies)
        own = [tally.metric * tally.rows / rows for tally in tallies if tally.metric is not None]
        return cls(tasks, records, rows, float((sums / counts.clamp_min(1)).sum()), {"metric": sum(own)} if own else {})

    def summary(self) -> dict[str, float]:
        """The loss, and the metric that each task is judged by."""
        pairs = zip(self.tasks, self.records, strict=True)
        main = {self.name(task, task.metric): task.score(records)[task.metric] for task, records in pairs}
        return ({} if self.loss is None else {"loss": self.loss}) | main | self.extra

    def scores(self) -> Scores:
        scores, names = Scores(), {task.name for task in self.tasks}
        scores.task, scores.examples = names.pop() if len(names) == 1 else None, self.examples
        scores.intervals, scores.by_class = {}, []
        for task, records in zip(self.tasks, self.records, strict=True):
            values = task.score(records)
            scores.update({self.name(task, key): value for key, value in values.items()})
            intervals = _bootstrap(task.score, records)
            intervals |= {key: _wilson(values[key], int((records["count"] > 0).sum())) for key in task.proportions}
            scores.intervals |= {self.name(task, key): interval for key, interval in intervals.items()}
            output = {"output": task.head.name} if self.tasks[1:] else {}
            scores.by_class += [output | row for row in task.by_class(records)]
        scores.update(({} if self.loss is None else {"loss": self.loss}) | self.extra)
        if self.loss is not None and len(self.records) == 1:
            scores.intervals |= _bootstrap(_mean_loss, {key: self.records[0][key] for key in ("loss", "count")})
        return scores

    def name(self, task: Task, metric: str) -> str:
        return f"{metric}/{task.head.name}" if self.tasks[1:] else metric


@torch.no_grad()
def tally(
    network: Network,
    objective: Objective,
    batches: Iterable[tuple[int, Batch]],
    metric: Callable[..., Any] | None = None,
) -> list[Tally]:
    """`batches` come with their places in the data."""
    tallies = []
    for place, batch in batches:
        forward, records = network(batch), []
        for task, logits, target in zip(network.tasks, forward.logits, objective.targets(batch.target), strict=True):
            found = task.record(logits, target) | {"loss": task.losses(logits, target), "count": task.counts(target)}
            records.append({name: values.to("cpu", copy=True) for name, values in found.items()})
        own = None if metric is None or (value := metric(forward.outputs, batch.target)) is None else float(value)
        sums, counts = objective.sums(forward, batch).cpu(), objective.counts(batch)
        tallies.append(Tally(place, batch.rows, sums, counts, records, own))
    return tallies


def _joined(parts: list[Records]) -> Records:
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def _mean_loss(records: Records) -> dict[str, float]:
    return {"loss": float(records["loss"].double().sum() / records["count"].sum().clamp_min(1))}


def _bootstrap(score: Callable[[Records], dict[str, float]], records: Records) -> dict[str, tuple[float, float]]:
    """The middle of the scores of data sets that are drawn from this one."""
    count, generator = len(records["count"]), torch.Generator().manual_seed(0)
    draws = (torch.randint(count, [count], generator=generator) for _ in range(_RESAMPLES))
    samples = [score({name: values[rows] for name, values in records.items()}) for rows in draws]
    ends = torch.tensor([1 - CONFIDENCE, 1 + CONFIDENCE], dtype=torch.float64) / 2
    columns = {name: torch.tensor([sample[name] for sample in samples], dtype=torch.float64) for name in samples[0]}
    return {name: tuple(column.nanquantile(ends).tolist()) for name, column in columns.items()}


def _wilson(share: float, count: int) -> tuple[float, float]:
    """Unlike a bootstrap, Wilson's interval admits that 20 right answers of 20 may have been luck."""
    weight = NormalDist().inv_cdf((1 + CONFIDENCE) / 2) ** 2 / max(count, 1)
    centre, reach = share + weight / 2, math.sqrt(weight * share * (1 - share) + weight**2 / 4)
    return max((centre - reach) / (1 + weight), 0.0), min((centre + reach) / (1 + weight), 1.0)
