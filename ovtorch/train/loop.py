"""The training loop."""

import math
import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import islice
from threading import Event
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.data_loader import prepare_data_loader
from accelerate.utils import broadcast, gather_object
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler

from ovtorch.ir.errors import IRError, counted
from ovtorch.nn.tensors import gathered
from ovtorch.train.checkpoints import FILE_NAME, Progress, write_checkpoint
from ovtorch.train.control import derive_seed, reseed
from ovtorch.train.evaluation.scoring import Evaluation, tally
from ovtorch.train.feeding.batches import Batch
from ovtorch.train.identity import Identity
from ovtorch.train.learner import Learner
from ovtorch.train.preparation import layer_rates
from ovtorch.train.recipe import Recipe
from ovtorch.train.reporting import Reporter
from ovtorch.train.sharding import is_sharded, placed_like, whole

_WARM_UP = 0.1  # of all steps


def schedule(step: int, steps: int) -> float:
    """The share of the learning rate at a step from 0: a linear warm-up, then half a cosine."""
    warm = math.ceil(_WARM_UP * steps)
    return (step + 1) / warm if step < warm else (1 + math.cos(math.pi * (step + 1 - warm) / (steps + 1 - warm))) / 2


def is_shared_out(loader: DataLoader[Any]) -> bool:
    """Whether the caller has already given each process its own part, with torch's means or Accelerate's."""
    return isinstance(loader.sampler, DistributedSampler) or hasattr(loader, "total_batch_size")


def shard(loader: DataLoader[Any], processes: Accelerator) -> DataLoader[Any]:
    """This process's share of the batches. All get equally many."""
    if processes.num_processes == 1 or is_shared_out(loader):
        return loader
    sampler: Any = loader.sampler
    lacks_generator = getattr(sampler, "generator", True) is None
    share = prepare_data_loader(loader, None, processes.num_processes, processes.process_index, rng_types=[])
    if lacks_generator:  # without the one that Accelerate adds, they shuffle as a single process does
        sampler.generator = None
    return share


class Loop:
    def __init__(
        self,
        learner: Learner,
        train: DataLoader[Any],
        validation: DataLoader[Any] | None,
        recipe: Recipe,
        identity: Identity | None,
        accelerator: Accelerator,
        reporter: Reporter,
    ) -> None:
        self.learner, self.model, self.train, self.validation = learner, learner.network.model, train, validation
        self.recipe, self.accelerator, self.reporter = recipe, accelerator, reporter
        assert recipe.epochs and recipe.lr is not None
        self.epochs, self.lr, self.identity, self.progress = recipe.epochs, recipe.lr, identity, Progress()
        self.parameters = {name: p for name, p in self.model.named_parameters() if p.requires_grad}
        rates = layer_rates(self.model, learner.network.tasks)
        matrices = [p for p in self.parameters.values() if p.squeeze().ndim > 1 and p not in rates]
        vectors = [p for p in self.parameters.values() if p.squeeze().ndim <= 1]  # biases and norm scales
        groups = [{"params": matrices, "weight_decay": recipe.weight_decay}, {"params": vectors, "weight_decay": 0.0}]
        groups += [{"params": [p], "weight_decay": recipe.weight_decay, "rate": rate} for p, rate in rates.items()]
        optimizer = torch.optim.AdamW(groups, self.lr, fused=learner.device.type in ("cpu", "cuda") or None)
        self.is_sharded = any(map(is_sharded, self.parameters.values()))
        self.replica = accelerator.prepare_model(learner, evaluation_mode=self.is_sharded)  # that mode leaves out DDP
        self.optimizer = accelerator.prepare_optimizer(optimizer)
        self.accumulation: int = accelerator.gradient_accumulation_steps
        self.epoch_steps = math.ceil(len(train) / self.accumulation)

    def announce(self) -> None:
        learner, note, processes = self.learner, self.reporter.note, self.accelerator.num_processes
        note("loss", learner.objective.describe())
        if learner.smooths_labels:
            note("loss", f"labels smoothed by {max(task.smoothing for task in learner.network.tasks):g} in training")
        if learner.augmentation:
            note("augmentation", str(learner.augmentation))
        if learner.ranges:
            note("quantization", f"the ranges of {counted(len(learner.ranges), 'activation')} follow the data")
        if learner.uses_bf16:
            note("precision", "bf16 in the steps, since this CPU has it; weights, losses and scores stay float32")
        if self.recipe.mixed_precision == "fp16" and not self.accelerator.native_amp:
            note("precision", "float32, since fp16 needs an accelerator; a CPU can use bf16")
        place = learner.device.type + (f" in {processes} processes" if processes > 1 else "")
        length = f"{counted(self.epochs, 'epoch')} of {counted(self.epoch_steps, 'step')}"
        note("schedule", f"{length} on {place}, AdamW at up to {self.lr:g}")

    def run(self, interrupt: Event) -> str:
        """Train, and tell why that ended. The model is left with the best weights, which may be its first."""
        progress, steps = self.progress, self.epoch_steps * self.epochs
        if self.validation and not progress.baseline:
            progress.baseline, progress.best_epoch = self._validate(), 0
            progress.best_weights = self._changing_weights()
            self.reporter.scores("before", progress.baseline)
        try:
            with self.reporter.bar(self._step_number(), steps):
                while not (ending := self._ending()):
                    with self.learner.ranges.observing():
                        self._train_epoch(interrupt)
                    self._finish_epoch()
        except (KeyboardInterrupt, RuntimeError) as error:  # the signal ends a DataLoader's workers too
            if isinstance(error, RuntimeError) and not interrupt.is_set():
                raise
            ending = "interrupted"
            self._write_checkpoint()
            if self.validation and progress.batches and self._is_best(self._validate()):
                progress.best_epoch, progress.best_weights = None, {}
        self._load(progress.best_weights)
        return ending

    def _ending(self) -> str | None:
        done, best, patience = len(self.progress.history), self.progress.best_epoch, self.recipe.patience
        if done >= self.epochs:
            return "finished"
        return "early" if best is not None and patience and done - best >= patience else None

    def _step_number(self) -> int:
        done = len(self.progress.history) * self.epoch_steps
        return done + math.ceil(self.progress.batches / self.accumulation)

    def _train_epoch(self, interrupt: Event) -> None:
        progress = self.progress
        self.learner.train()
        batches = islice(self._batches(len(progress.history)), progress.batches, None)
        while group := list(islice(batches, self.accumulation)):
            counts = self._summed(sum(map(self.learner.objective.counts, group), torch.zeros(())))
            own = torch.stack([self._accumulate(group, counts), counts.new_tensor(interrupt.is_set())])
            loss, interrupted = self._summed(own).tolist()  # all processes must agree on what follows
            self._step(loss)
            progress.batches += len(group)
            progress.loss_sum += loss * int(counts[0])
            progress.rows += int(counts[0])
            self.reporter.step(len(progress.history) + 1, progress.loss_sum / max(progress.rows, 1))
            if interrupted:
                raise KeyboardInterrupt

    def _summed(self, values: Tensor) -> Tensor:
        """Over the processes."""
        values = values.to(self.learner.device)
        return values if self.accelerator.num_processes == 1 else self.accelerator.reduce(values, "sum")

    def _batches(self, epoch: int) -> Iterator[Batch]:
        """The same batches, and the same randomness in the steps on them, whenever this epoch is run."""
        loader, seed, device = self.train, self.recipe.seed, self.learner.device
        for owner in (loader, loader.sampler):
            if hasattr(owner, "set_epoch"):
                owner.set_epoch(epoch)
            for name in ("generator", "synchronized_generator"):
                if generator := getattr(owner, name, None):
                    generator.manual_seed(derive_seed(seed, epoch))
        reseed(device, seed, epoch)
        for index, batch in enumerate(loader):
            reseed(device, seed, epoch, index, self.accelerator.process_index, 0)
            progress = (epoch + index / len(loader)) / self.epochs
            yield self.learner.augmented(Batch.of(batch, self.model).to(device), progress)
            reseed(device, seed, epoch, index, self.accelerator.process_index, 1)

    def _accumulate(self, group: list[Batch], counts: Tensor) -> Tensor:
        """Take the gradient of the mean loss over all targets of a step. Returns this process's share of that loss."""
        self.optimizer.zero_grad()
        total = counts.new_zeros(())
        for batch in group:
            with nullcontext() if batch is group[-1] else self.accelerator.no_sync(self.replica):
                share = (self.replica(batch) / counts.clamp_min(1)).sum()
                # Accelerate averages over batches and processes, but these shares are to be added.
                self.accelerator.backward(share * (self.accumulation * self.accelerator.num_processes))
            total += share.detach()
        return total

    def _step(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise self._diverged(f"the loss became {loss}")
        norm = self.accelerator.clip_grad_norm_(self.parameters.values(), self.recipe.max_grad_norm or math.inf)
        if not (
            self.accelerator.scaler or (norm := gathered(norm)).isfinite()
        ):  # the scaler skips such a step, and tries a lower scale
            raise self._diverged(f"the gradient became {norm.item()}")
        for group in self.optimizer.param_groups:
            share = schedule(self._step_number(), self.epoch_steps * self.epochs)
            group["lr"] = self.lr * share * group.get("rate", 1)
        self.optimizer.step()
        self.learner.ranges.step()

    def _diverged(self, what: str) -> IRError:
        folder = self.recipe.checkpoint_dir
        kept = folder and (folder / FILE_NAME).exists()
        is_mixed = self.accelerator.native_amp or self.learner.uses_bf16
        return IRError(
            f"{what} in epoch {len(self.progress.history) + 1}, at step {self._step_number() + 1}. Look for NaN or "
            "infinity in the data, check that the inputs are scaled as the model expects, or try a lower lr, such as "
            f"{self.lr / 10:.1g}{', or no mixed precision' if is_mixed else ''}."
            + (f" The last good checkpoint is in {str(folder)!r}; it can be resumed with another lr." if kept else "")
        )

    def _finish_epoch(self) -> None:
        progress = self.progress
        epoch = len(progress.history) + 1
        record = {"epoch": epoch, "train_loss": progress.loss_sum / max(progress.rows, 1)}
        if self.validation:
            record |= self._validate()
            # Among a few examples one more miss is chance, so a lower loss also shows that training has helped.
            has_helped = not self.recipe.picks_epoch and record["val_loss"] < progress.baseline["val_loss"]
            if (self.recipe.picks_epoch or epoch == self.epochs) and (has_helped or self._is_best(record)):
                progress.best_epoch, progress.best_weights = epoch, self._changing_weights()
        progress.history.append(record)
        progress.batches, progress.loss_sum, progress.rows = 0, 0.0, 0
        self.reporter.scores(f"epoch {epoch}/{self.epochs}", record, "best" if progress.best_epoch == epoch else "")
        self._write_checkpoint()

    def _validate(self) -> dict[str, float]:
        assert self.validation is not None
        learner = self.learner.eval()
        metric: Any = self.recipe.metric
        # Shards can only be called together, so each process then scores all batches.
        count, index = (1, 0) if self.is_sharded else (self.accelerator.num_processes, self.accelerator.process_index)
        broadcast(list(self.learner.statistics().values()))  # each process has followed its own batches
        reseed(learner.device, self.recipe.seed)
        share: Any = enumerate(self.validation)
        share = share if is_shared_out(self.validation) else islice(share, index, None, count)
        batches = ((place, Batch.of(batch, self.model).to(learner.device)) for place, batch in share)
        keeps_state = hasattr(metric, "compute")  # a Metric of torchmetrics
        with learner.network.optimizing(len(self.validation) * (self.validation.batch_size or 1) // count):
            tallies = tally(learner.network, learner.objective, batches, metric.update if keeps_state else metric)
        scores = Evaluation.of(learner.network.tasks, tallies if self.is_sharded else gather_object(tallies)).summary()
        if keeps_state:
            scores["metric"] = float(metric.compute())
            metric.reset()
        if not math.isfinite(scores["loss"]):
            raise self._diverged(f"the validation loss became {scores['loss']}")
        return {f"val_{name}": value for name, value in scores.items()}

    def _is_best(self, scores: dict[str, float]) -> bool:
        best = self.progress.best_epoch
        return best is None or self._rank(scores) > self._rank([self.progress.baseline, *self.progress.history][best])

    def _rank(self, scores: dict[str, float]) -> tuple[float, float]:
        """Higher is better: by the user's metric or that of a single task, and then by the loss."""
        tasks, value = self.learner.network.tasks, 0.0
        if "val_metric" in scores:
            is_error = getattr(self.recipe.metric, "higher_is_better", True) is False
            value = -scores["val_metric"] if is_error else scores["val_metric"]
        elif len(tasks) == 1 and (value := scores.get(f"val_{tasks[0].metric}", 0.0)) and tasks[0].lower_is_better:
            value = -value
        return value, -scores["val_loss"]

    def _changing_weights(self) -> dict[str, Tensor]:
        """Copies of what training changes. Frozen weights need no room in a checkpoint."""
        return whole(self.parameters | self.learner.statistics())

    def _load(self, weights: dict[str, Tensor]) -> None:
        own = {name: placed_like(self.parameters.get(name), values) for name, values in weights.items()}
        self.model.load_state_dict(own, strict=False)

    def _order(self) -> dict[str, int]:
        """What decides which examples an epoch has already seen."""
        return {"seed": self.recipe.seed, "batches": len(self.train), "processes": self.accelerator.num_processes}

    def _write_checkpoint(self) -> None:
        if self.recipe.checkpoint_dir and (self.accelerator.is_main_process or self.is_sharded):
            state = {name: self.optimizer.state[p] for name, p in self.parameters.items() if p in self.optimizer.state}
            contents = {
                "weights": self._changing_weights(),
                "optimizer": {name: whole(moments) for name, moments in state.items()} if self.is_sharded else state,
                "scaler": self.accelerator.scaler.state_dict() if self.accelerator.scaler else {},
                "identity": self.identity and vars(self.identity),
                "progress": vars(self.progress),
                "order": self._order(),
            }
            try:
                if self.accelerator.is_main_process:
                    write_checkpoint(self.recipe.checkpoint_dir, contents)
            except IRError as error:  # the weights are still in memory, and the next attempt may succeed
                self.reporter.say("checkpoint", f"{error} Training goes on.")
                warnings.warn(f"A checkpoint was not written: {error}", stacklevel=5)

    def resume(self, checkpoint: dict[str, Any]) -> None:
        """The rate, the decay and the number of epochs may differ from those of the earlier run."""
        expected, stored = (
            {(name, tensor.shape) for name, tensor in weights.items()}
            for weights in (self.parameters | self.learner.statistics(), checkpoint["weights"])
        )
        if expected != stored:
            raise IRError(
                f"the checkpoint is from another model, or froze other layers: they differ in "
                f"{min(expected ^ stored)[0]!r}. Resume with the earlier run's model and options, or use a new folder."
            )
        if self.identity and checkpoint.get("identity"):
            self.identity.require_same(Identity(**checkpoint["identity"]))
        self.progress = Progress(**checkpoint["progress"])
        if self.progress.baseline and self._is_best(self.progress.baseline):  # format 1 didn't let the start compete
            self.progress.best_epoch, self.progress.best_weights = 0, self._changing_weights()
        if self.progress.batches and checkpoint["order"] != self._order():
            raise IRError(
                f"the checkpoint stopped inside an epoch with {checkpoint['order']}, but this run has {self._order()}. "
                "Resume with the same data, batch size, seed and number of processes."
            )
        self._load(checkpoint["weights"])
        names = {parameter: name for name, parameter in self.parameters.items()}
        in_order = [names[p] for group in self.optimizer.param_groups for p in group["params"]]
        moments = {
            i: {key: placed_like(self.parameters[name], x) for key, x in checkpoint["optimizer"][name].items()}
            for i, name in enumerate(in_order)
            if name in checkpoint["optimizer"]
        }
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        if checkpoint["scaler"] and self.accelerator.scaler:
            self.accelerator.scaler.load_state_dict(checkpoint["scaler"])
        self.reporter.say("resuming", f"after step {self._step_number()}")
