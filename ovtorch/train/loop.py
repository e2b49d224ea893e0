"""The training loop."""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from threading import Event
from typing import Any

import torch
from accelerate import PartialState
from accelerate.data_loader import prepare_data_loader
from accelerate.utils import gather_object, reduce
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler

from ovtorch.ir.errors import IRError
from ovtorch.train.batches import Batch
from ovtorch.train.checkpoints import FILE_NAME, Progress, write_checkpoint
from ovtorch.train.control import derive_seed, reseed
from ovtorch.train.learner import Learner
from ovtorch.train.reporting import Reporter

_WARM_UP = 0.1  # of all steps


@dataclass(frozen=True)
class Settings:
    epochs: int
    lr: float
    weight_decay: float
    max_grad_norm: float | None
    accumulation: int
    patience: int | None
    seed: int
    checkpoint_dir: Path | None


def schedule(step: int, steps: int) -> float:
    """The share of the learning rate at a step from 0: a linear warm-up, then half a cosine."""
    warm = math.ceil(_WARM_UP * steps)
    return (step + 1) / warm if step < warm else (1 + math.cos(math.pi * (step + 1 - warm) / (steps + 1 - warm))) / 2


def is_shared_out(loader: DataLoader[Any]) -> bool:
    """Whether the caller has already given each process its own part, with torch's means or Accelerate's."""
    return isinstance(loader.sampler, DistributedSampler) or hasattr(loader, "total_batch_size")


def shard(loader: DataLoader[Any], processes: PartialState) -> DataLoader[Any]:
    """This process's share of the batches. All get equally many."""
    if processes.num_processes == 1 or is_shared_out(loader):
        return loader
    return prepare_data_loader(loader, None, processes.num_processes, processes.process_index, rng_types=[])


class Loop:
    def __init__(
        self,
        learner: Learner,
        train: DataLoader[Any],
        validation: DataLoader[Any] | None,
        settings: Settings,
        processes: PartialState,
        reporter: Reporter,
    ) -> None:
        self.learner, self.train, self.validation = learner, train, validation
        self.settings, self.processes, self.reporter = settings, processes, reporter
        self.progress = Progress()
        self.parameters = {name: p for name, p in learner.model.named_parameters() if p.requires_grad}
        matrices = [p for p in self.parameters.values() if p.squeeze().ndim > 1]
        vectors = [p for p in self.parameters.values() if p.squeeze().ndim <= 1]  # biases and norm scales
        groups = [{"params": matrices, "weight_decay": settings.weight_decay}, {"params": vectors, "weight_decay": 0.0}]
        self.optimizer = torch.optim.AdamW(groups, settings.lr, fused=learner.device.type in ("cpu", "cuda") or None)
        self.scaler = torch.amp.GradScaler(learner.device.type, enabled=learner.autocast == torch.float16)
        self.replica: nn.Module = learner
        if processes.num_processes > 1:
            self.replica = DistributedDataParallel(learner, find_unused_parameters=True)
        self.epoch_steps = math.ceil(len(train) / settings.accumulation)

    def run(self, interrupt: Event) -> str:
        """Train, and tell why that ended. The model is left with the best epoch's weights."""
        progress, steps = self.progress, self.epoch_steps * self.settings.epochs
        if self.validation and not progress.baseline:
            progress.baseline = self._validate()
            self.reporter.scores("before", progress.baseline)
        try:
            with self.reporter.bar(self._step_number(), steps):
                while not (ending := self._ending()):
                    self._train_epoch(interrupt)
                    self._finish_epoch()
        except KeyboardInterrupt:
            ending = "interrupted"
            self._write_checkpoint()
        if progress.best_weights:
            self.learner.model.load_state_dict(progress.best_weights, strict=False)
        return ending

    def _ending(self) -> str | None:
        done, best, patience = len(self.progress.history), self.progress.best_epoch, self.settings.patience
        if done >= self.settings.epochs:
            return "finished"
        return "early" if best and patience and done - best >= patience else None

    def _step_number(self) -> int:
        done = len(self.progress.history) * self.epoch_steps
        return done + math.ceil(self.progress.batches / self.settings.accumulation)

    def _train_epoch(self, interrupt: Event) -> None:
        progress = self.progress
        self.learner.train()
        batches = islice(self._batches(len(progress.history)), progress.batches, None)
        while group := list(islice(batches, self.settings.accumulation)):
            totals = [*self._accumulate(group), interrupt.is_set()]
            if self.processes.num_processes > 1:  # all must agree on what follows
                totals = reduce(torch.tensor(totals, device=self.learner.device), "sum").tolist()
            loss_sum, rows, interrupted = totals
            self._step(loss_sum / rows)
            progress.batches += len(group)
            progress.loss_sum += loss_sum
            progress.rows += int(rows)
            self.reporter.step(len(progress.history) + 1, progress.loss_sum / progress.rows)
            if interrupted:
                raise KeyboardInterrupt

    def _batches(self, epoch: int) -> Iterator[Batch]:
        """The same batches, and the same randomness in the steps on them, whenever this epoch is run."""
        loader, seed, device = self.train, self.settings.seed, self.learner.device
        for owner in (loader, loader.sampler):
            if hasattr(owner, "set_epoch"):
                owner.set_epoch(epoch)
            for name in ("generator", "synchronized_generator"):
                if generator := getattr(owner, name, None):
                    generator.manual_seed(derive_seed(seed, epoch))
        reseed(device, seed, epoch)
        for index, batch in enumerate(loader):
            reseed(device, seed, epoch, index, self.processes.process_index, 0)
            yield Batch.of(batch, self.learner.model)
            reseed(device, seed, epoch, index, self.processes.process_index, 1)

    def _accumulate(self, group: list[Batch]) -> tuple[float, int]:
        """Take the gradient of the mean loss over all rows. Returns the summed loss and the rows."""
        self.optimizer.zero_grad()
        sizes, losses = [batch.rows for batch in group], []
        for batch, size in zip(group, sizes, strict=True):
            waits = batch is not group[-1] and isinstance(self.replica, DistributedDataParallel)
            with self.replica.no_sync() if waits else nullcontext():  # type: ignore[operator]
                loss = self.replica(batch)
                self.scaler.scale(loss if len(group) == 1 else loss * (size / sum(sizes))).backward()
            losses.append(loss.detach())
        return sum(loss.item() * size for loss, size in zip(losses, sizes, strict=True)), sum(sizes)

    def _step(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise self._diverged(f"the loss became {loss}")
        self.scaler.unscale_(self.optimizer)
        norm = nn.utils.clip_grad_norm_(self.parameters.values(), self.settings.max_grad_norm or math.inf)
        if not (self.scaler.is_enabled() or norm.isfinite()):  # the scaler skips such a step, and tries a lower scale
            raise self._diverged(f"the gradient became {norm.item()}")
        for group in self.optimizer.param_groups:
            group["lr"] = self.settings.lr * schedule(self._step_number(), self.epoch_steps * self.settings.epochs)
        self.scaler.step(self.optimizer)
        self.scaler.update()

    def _diverged(self, what: str) -> IRError:
        folder = self.settings.checkpoint_dir
        kept = folder and (folder / FILE_NAME).exists()
        return IRError(
            f"{what} in epoch {len(self.progress.history) + 1}, at step {self._step_number() + 1}. Look for NaN or "
            "infinity in the data, check that the inputs are scaled as the model expects, or try a lower lr, such as "
            f"{self.settings.lr / 10:.1g}{', or no mixed precision' if self.learner.autocast else ''}."
            + (f" The last good checkpoint is in {str(folder)!r}; it can be resumed with another lr." if kept else "")
        )

    def _finish_epoch(self) -> None:
        progress = self.progress
        epoch = len(progress.history) + 1
        record = {"epoch": epoch, "train_loss": progress.loss_sum / max(progress.rows, 1)}
        if self.validation:
            record |= self._validate()
            if progress.best_epoch is None or rank(record) > rank(progress.history[progress.best_epoch - 1]):
                progress.best_epoch, progress.best_weights = epoch, self._changing_weights()
        progress.history.append(record)
        progress.batches, progress.loss_sum, progress.rows = 0, 0.0, 0
        self.reporter.scores(f"epoch {epoch}/{self.settings.epochs}", record, "best" * (progress.best_epoch == epoch))
        self._write_checkpoint()

    def _validate(self) -> dict[str, float]:
        assert self.validation is not None
        count, index = self.processes.num_processes, self.processes.process_index
        if count > 1:
            for buffer in self._statistics().values():  # each process has followed its own batches
                torch.distributed.broadcast(buffer, 0)
        reseed(self.learner.device, self.settings.seed)
        share = self.validation if is_shared_out(self.validation) else islice(self.validation, index, None, count)
        scores = self.learner.scores(gather_object([self.learner.tally(share)]))
        if not math.isfinite(scores["loss"]):
            raise self._diverged(f"the validation loss became {scores['loss']}")
        return {f"val_{name}": value for name, value in scores.items()}

    def _statistics(self) -> dict[str, Tensor]:
        model = self.learner.model
        return {
            f"{path}.{name}".lstrip("."): buffer
            for path, module in model.named_modules()
            if getattr(module, "track_running_stats", False)
            for name, buffer in module.named_buffers(recurse=False)
        }

    def _changing_weights(self) -> dict[str, Tensor]:
        """Copies of what training changes. Frozen weights need no room in a checkpoint."""
        changing = self.parameters | self._statistics()
        return {name: tensor.detach().to("cpu", copy=True) for name, tensor in changing.items()}

    def _order(self) -> dict[str, int]:
        """What decides which examples an epoch has already seen."""
        return {"seed": self.settings.seed, "batches": len(self.train), "processes": self.processes.num_processes}

    def _write_checkpoint(self) -> None:
        if self.settings.checkpoint_dir and self.processes.is_main_process:
            state = self.optimizer.state
            contents = {
                "weights": self._changing_weights(),
                "optimizer": {name: state[p] for name, p in self.parameters.items() if p in state},
                "scaler": self.scaler.state_dict(),
                "progress": vars(self.progress),
                "order": self._order(),
            }
            write_checkpoint(self.settings.checkpoint_dir, contents)

    def resume(self, checkpoint: dict[str, Any]) -> None:
        """The rate, the decay and the number of epochs may differ from those of the earlier run."""
        expected, stored = (
            {(name, tensor.shape) for name, tensor in weights.items()}
            for weights in (self.parameters | self._statistics(), checkpoint["weights"])
        )
        if expected != stored:
            raise IRError(
                f"the checkpoint is from another model, or froze other layers: they differ in "
                f"{min(expected ^ stored)[0]!r}. Resume with the earlier run's model and options, or use a new folder."
            )
        self.progress = Progress(**checkpoint["progress"])
        if self.progress.batches and checkpoint["order"] != self._order():
            raise IRError(
                f"the checkpoint stopped inside an epoch with {checkpoint['order']}, but this run has {self._order()}. "
                "Resume with the same data, batch size, seed and number of processes."
            )
        self.learner.model.load_state_dict(checkpoint["weights"], strict=False)
        names = {parameter: name for name, parameter in self.parameters.items()}
        in_order = [names[p] for group in self.optimizer.param_groups for p in group["params"]]
        moments = {
            i: checkpoint["optimizer"][name] for i, name in enumerate(in_order) if name in checkpoint["optimizer"]
        }
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        if checkpoint["scaler"]:
            self.scaler.load_state_dict(checkpoint["scaler"])
        self.reporter.say("resuming", f"after step {self._step_number()}")


def rank(scores: dict[str, float]) -> tuple[float, float]:
    """Higher is better: by the metric if there is a single one, and then by the loss."""
    metric = scores.get("val_accuracy", scores.get("val_mean_iou", -scores.get("val_mean_absolute_error", 0.0)))
    return metric, -scores["val_loss"]
