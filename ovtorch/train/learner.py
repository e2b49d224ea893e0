"""What a training step runs: a network together with its objective."""

from contextlib import nullcontext
from typing import Self

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from ovtorch.data.augment import Augmentation
from ovtorch.tasks.language.folders import pretrained_in
from ovtorch.train.feeding.batches import Batch
from ovtorch.train.feeding.gradients import missing_gradient
from ovtorch.train.feeding.network import Network
from ovtorch.train.feeding.objective import Objective
from ovtorch.train.ranges import MovingRanges


class Learner(nn.Module):
    """Called on a batch, it gives the summed loss of each of the objective's terms."""

    def __init__(self, network: Network, objective: Objective, sample: Batch, device: torch.device) -> None:
        super().__init__()
        self.network, self.objective, self.device = network, objective, device
        self.augmentation: Augmentation | None = None
        self.smooths_labels = self.uses_bf16 = False
        self.ranges = MovingRanges(network.model if any(task.relearns for task in network.tasks) else nn.Module())
        self._norms = [module for module in network.modules() if isinstance(module, nn.modules.batchnorm._BatchNorm)]
        self._few_rows = max(1, sample.rows // 4)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for norm in self._norms:
            if norm.affine and not norm.weight.requires_grad:
                norm.eval()  # frozen means its statistics too
        return self

    def forward(self, batch: Batch) -> Tensor:
        is_remainder = self.training and batch.rows <= self._few_rows  # its statistics would be poor
        for norm in self._norms if is_remainder else ():
            norm.eval()
        with torch.autocast("cpu", torch.bfloat16) if self.uses_bf16 else nullcontext():
            forward = self.network(batch)
        if is_remainder:
            self.train()
        with torch.autocast(self.device.type, enabled=False):
            return self.objective.sums(forward, batch, smoothed=self.smooths_labels)

    def statistics(self) -> dict[str, Tensor]:
        """The buffers that training changes, by their keys in the model."""
        return self.ranges.buffers() | {
            f"{path}.{name}".lstrip("."): buffer
            for path, module in self.network.model.named_modules()
            if getattr(module, "track_running_stats", False)
            for name, buffer in module.named_buffers(recurse=False)
        }

    def trial_loss(self, sample: Batch) -> Tensor:
        # In eval mode no statistics move, but neither are activations checkpointed.
        self.train(bool(getattr(pretrained_in(self.network.model), "is_activation_checkpointing", False)))
        return self(sample).sum()

    def require_gradient(self, sample: Batch) -> None:
        if not self.trial_loss(sample).requires_grad:
            raise missing_gradient(self.network.model, sample, [task.head.index for task in self.network.tasks])

    def augmented(self, batch: Batch, progress: float) -> Batch:
        """The batch with its images, which are the only input, and its targets moved alike."""
        if not self.augmentation:
            return batch
        (images,), tasks = batch.args or batch.kwargs.values(), self.network.tasks
        axis, targets = channel_axis(images), self.objective.targets(batch.target)
        warp = tasks[0].warp(images.movedim(axis, 1), targets[0], progress)
        images = warp.images(images.movedim(axis, 1)).movedim(1, axis)
        moved = {id(old): task.augment(old, warp) for task, old in zip(tasks, targets, strict=True)}
        target = pytree.tree_map(lambda x: moved.get(id(x), x), batch.target, is_leaf=lambda x: id(x) in moved)
        return batch._replace(
            target=target, args=(images,) if batch.args else (), kwargs=dict.fromkeys(batch.kwargs, images)
        )


def channel_axis(images: Tensor) -> int:
    return 1 if images.size(1) in (1, 3) else 3
