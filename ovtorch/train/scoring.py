"""A model's scores on a data set."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from ovtorch.tasks.base import Records, Task
from ovtorch.train.batches import Batch
from ovtorch.train.intervals import Interval, loss_interval, metric_intervals
from ovtorch.train.network import Network
from ovtorch.train.objective import Objective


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
    intervals: dict[str, Interval]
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
            scores.update({self.name(task, key): value for key, value in task.score(records).items()})
            scores.intervals |= {self.name(task, key): ends for key, ends in metric_intervals(task, records).items()}
            output = {"output": task.head.name} if self.tasks[1:] else {}
            scores.by_class += [output | row for row in task.by_class(records)]
        scores.update(({} if self.loss is None else {"loss": self.loss}) | self.extra)
        if self.loss is not None and self.records:
            scores.intervals["loss"] = loss_interval(self.loss, self.records)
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
