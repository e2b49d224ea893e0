"""A model's scores on a data set."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ovtorch.tasks.base import Records, Task
from ovtorch.train.evaluation.intervals import Interval, loss_interval, metric_intervals
from ovtorch.train.feeding.batches import Batch
from ovtorch.train.feeding.network import Network
from ovtorch.train.feeding.objective import Objective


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
    """What the batches of one process add to an evaluation."""

    places: Tensor  # for each example, that of its batch
    sums: Tensor  # of each term of the loss
    counts: Tensor
    records: list[Records]  # for each task
    metric: float | None = None  # the user's own, summed over the examples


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
        tallies = list(tallies)
        order = torch.cat([tally.places for tally in tallies]).argsort(stable=True)
        records = [task.conclude(_joined([t.records[i] for t in tallies], order)) for i, task in enumerate(tasks)]
        sums, counts = (torch.stack([getattr(t, name) for t in tallies]).sum(0) for name in ("sums", "counts"))
        own = [tally.metric / len(order) for tally in tallies if tally.metric is not None]
        loss = float((sums / counts.clamp_min(1)).sum())
        return cls(tasks, records, len(order), loss, {"metric": sum(own)} if own else {})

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
    """`batches` come with their places in the data. The list has one tally, or none if there is no batch."""
    ledgers, places, own = [_Ledger() for _ in network.tasks], list[int](), list[float]()
    sums = counts = torch.zeros((), dtype=torch.float64)
    for place, batch in batches:
        forward = network(batch)
        terms = zip(network.tasks, forward.logits, objective.targets(batch.target), ledgers, strict=True)
        for task, logits, target, ledger in terms:
            ledger.add(
                task.record(logits, target) | {"loss": task.losses(logits, target), "count": task.counts(target)}
            )
        if metric and (value := metric(forward.outputs, batch.target)) is not None:
            own.append(float(value) * batch.rows)
        sums, counts = sums + objective.sums(forward, batch).cpu().double(), counts + objective.counts(batch).double()
        places += [place] * batch.rows
    records = [ledger.records() for ledger in ledgers]
    return [Tally(torch.tensor(places), sums, counts, records, sum(own) if own else None)] if places else []


class _Ledger:
    """The records of many batches, in one buffer for each name.

    Small tensors that outlive their batch would split the allocator's free blocks, and memory would grow with the data.
    """

    def __init__(self) -> None:
        self._buffers: dict[tuple[str, np.dtype, tuple[int, ...]], bytearray] = defaultdict(bytearray)
        self._rows: Counter[Hashable] = Counter()

    def add(self, records: Records) -> None:
        for name, values in records.items():
            array = values.numpy(force=True)
            key = name, array.dtype, array.shape[1:]
            self._buffers[key] += array.tobytes()
            self._rows[key] += len(array)

    def records(self) -> Records:
        """Without those whose shape differs between batches, as it does for sequences of several lengths."""
        rows = max(self._rows.values(), default=0)
        return {
            name: torch.from_numpy(np.frombuffer(buffer, dtype).reshape(rows, *shape))
            for (name, dtype, shape), buffer in self._buffers.items()
            if self._rows[name, dtype, shape] == rows
        }


def _joined(parts: list[Records], order: Tensor) -> Records:
    """Those that all processes have alike, in the data's order."""
    first = parts[0]
    shared = [
        name for name in first if all(name in part and part[name].shape[1:] == first[name].shape[1:] for part in parts)
    ]
    return {name: torch.cat([part[name] for part in parts])[order] for name in shared} if parts[1:] else first
