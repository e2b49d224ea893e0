"""The loss of a whole model: that of each task, or the user's own."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils import _pytree as pytree

from ovtorch.ir.errors import IRError, located
from ovtorch.tasks.base import Task, TensorTargets
from ovtorch.tasks.head import Head, answering, head_named
from ovtorch.tasks.registry import task_of_tensors
from ovtorch.train.feeding.batches import Batch
from ovtorch.train.feeding.gradients import missing_gradient, require_no_selection
from ovtorch.train.feeding.network import Forward, Network

Loss = Callable[[Any, Any], Tensor]


class Objective:
    """A sum of terms, each of which is the mean over its targets in all the batches of a step."""

    def __init__(self, network: Network, loss: Loss | None = None) -> None:
        self.tasks, self.heads, self.custom = network.tasks, network.heads, loss

    def targets(self, target: Any) -> list[Tensor]:
        """Those of each task."""
        by_index = split_targets(self.heads, target) if self.tasks else {}
        return [by_index[task.head.index] for task in self.tasks]

    def counts(self, batch: Batch) -> Tensor:
        """The number of targets in each term."""
        if self.custom and not (self.tasks and takes_logits(self.custom)):
            return torch.tensor([float(batch.rows)])
        pairs = zip(self.tasks, self.targets(batch.target), strict=True)
        counts = torch.tensor([float(task.counts(target).sum()) for task, target in pairs])
        return counts[:1] if self.custom else counts

    def sums(self, forward: Forward, batch: Batch, *, smoothed: bool = False) -> Tensor:
        """The summed loss of each term."""
        if not self.custom:
            triples = zip(self.tasks, forward.logits, self.targets(batch.target), strict=True)
            terms = ((task.smoothed_losses if smoothed else task.losses)(y, target) for task, y, target in triples)
            return torch.stack([term.sum() for term in terms])
        outputs = forward.logits[0] if len(self.tasks) == 1 and takes_logits(self.custom) else forward.outputs
        loss = self.custom(pytree.tree_map_only(Tensor, _widened, outputs), batch.target)
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            found = f"the shape {list(loss.shape)}" if isinstance(loss, Tensor) else f"a {type(loss).__name__}"
            raise IRError(f"the loss must give a tensor with one number, but gave {found}. Return the batch's mean.")
        return loss.reshape(1) * float(self.counts(batch))

    def describe(self) -> str:
        def place(task: Task) -> str:
            return f" on the logits before the final {task.head.ends_in}" if task.head.ending else ""

        if self.custom:
            name = getattr(self.custom, "__name__", type(self.custom).__name__)
            return name + ("".join(map(place, self.tasks)) if takes_logits(self.custom) else "")
        return " + ".join(
            task.loss_name + (f" of {task.head.name!r}" if self.heads[1:] else "") + place(task) for task in self.tasks
        )


def tasks_for_tensors(
    network: Network, sample: Batch, everything: Callable[[], Iterable[Batch]], name: str | None = None
) -> list[Task]:
    """A task for each output that the data has targets for."""
    if not isinstance(sample.target, Mapping):
        require_no_selection(network.model, list(range(len(network.heads))))
    with torch.no_grad():
        logits = network.logits_of(network(sample).outputs)
    if not any(isinstance(each, Tensor) and each.is_floating_point() for each in logits):
        raise missing_gradient(network.model, sample)

    def targets_of(index: int) -> Iterable[Tensor]:
        return (split_targets(network.heads, batch.target)[index] for batch in everything())

    tasks = []
    for index, first in split_targets(network.heads, sample.target).items():
        if not isinstance(first, Tensor):
            raise IRError(f"a target is a {type(first).__name__} and no tensor. Turn class names into indices.")
        with located(f"the output {network.heads[index].name!r}"):
            targets = TensorTargets(logits[index], first, partial(targets_of, index))
            tasks.append(task_of_tensors(network.heads[index], targets, name))
    return tasks


def split_targets(heads: Sequence[Head], target: Any) -> dict[int, Tensor]:
    """By the index of the output that each is for."""
    if isinstance(target, Mapping):
        return {head_named(list(heads), name).index: values for name, values in target.items()}
    if isinstance(target, tuple | list) and len(target) == len(heads):
        return dict(enumerate(target))
    if len(candidates := answering(list(heads))) == 1:
        return {candidates[0].index: target}
    raise IRError(
        f"the model has the outputs {[head.name for head in heads]}. Give the targets as a mapping by output name or "
        "one for each output, keep one output with ovtorch.load(path, outputs=[...]), or pass a loss."
    )


def takes_logits(loss: Loss) -> bool:
    functions = (F.cross_entropy, F.binary_cross_entropy_with_logits)
    return isinstance(loss, nn.CrossEntropyLoss | nn.BCEWithLogitsLoss) or loss in functions


def _widened(output: Tensor) -> Tensor:
    return output.float() if output.dtype in (torch.float16, torch.bfloat16) else output
