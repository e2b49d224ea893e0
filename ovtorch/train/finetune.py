"""`finetune`: from a model and data to a trained copy."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from ovtorch.data.augment import Augmentation
from ovtorch.ir.errors import IRError
from ovtorch.ir.files import PathLike
from ovtorch.nn.dry_run import dry_run
from ovtorch.nn.load import load
from ovtorch.nn.module import IRModule
from ovtorch.tasks.base import Task
from ovtorch.train import preparation
from ovtorch.train.batches import Batch, Rows, as_loader
from ovtorch.train.checkpoints import open_checkpoint
from ovtorch.train.control import deferred_interrupt, own_randomness, reseed
from ovtorch.train.data import DataOptions, training_data
from ovtorch.train.evaluate import evaluation_of
from ovtorch.train.examples import Examples
from ovtorch.train.fitting import fit_to_tasks
from ovtorch.train.identity import Identity
from ovtorch.train.learner import Learner, channel_axis
from ovtorch.train.loop import Loop, Settings, shard
from ovtorch.train.network import Network
from ovtorch.train.objective import Loss, Objective, takes_logits, tasks_for_tensors
from ovtorch.train.processes import join_processes, own_accelerator
from ovtorch.train.reporting import Reporter
from ovtorch.train.scoring import Scores

_CALIBRATION_BATCHES = 4
_LEAST_AUGMENTED_SIDE = 24  # pixels; resampling blurs smaller images away


@dataclass(frozen=True)
class FinetuneResult:
    """What `finetune` returns.

    Attributes:
        model: the trained copy, in eval mode. With validation data, it has the weights that scored best.
        history: a dict for each epoch, with `epoch`, `train_loss`, and with validation data `val_loss`, the task's
            metric, such as `val_accuracy`, and `val_metric` for one of your own.
        baseline: the validation scores before training.
        best_epoch: counted from 1, and 0 if no epoch beat the starting weights. None if the model has the latest
            weights: without validation data, or if those were best when the run was interrupted.
        stopped: "finished", "early" or "interrupted".
        choices: what `finetune` chose, in words, by topic.
        test: the model's scores on the test part of data that was given as a path, if it has one.
    """

    model: Any
    history: list[dict[str, float]]
    baseline: dict[str, float]
    best_epoch: int | None
    stopped: str
    choices: dict[str, str]
    test: Scores | None = None


def finetune(
    model: nn.Module | PathLike,
    train_data: Any,
    val_data: Any = None,
    *,
    loss: Loss | None = None,
    metric: Callable[[Any, Any], Any] | None = None,
    task: str | None = None,
    augment: bool | None = None,
    collate_fn: Callable[[list[Any]], Any] | None = None,
    epochs: int | None = None,
    lr: float | None = None,
    batch_size: int = 32,
    weight_decay: float = 0.01,
    max_grad_norm: float | None = 1.0,
    gradient_accumulation_steps: int = 1,
    mixed_precision: Literal["no", "bf16", "fp16"] | None = None,
    freeze: str | Sequence[str] = (),
    batchnorm: bool | None = None,
    patience: int | None = None,
    seed: int = 0,
    checkpoint_dir: PathLike | None = None,
    resume: bool = False,
    num_workers: int = 0,
    device: torch.device | str | None = None,
    progress: bool = True,
) -> FinetuneResult:
    """Train a copy of `model` with AdamW, a warm-up and a cosine decay. Ctrl-C or SIGTERM returns the work so far.

    A loaded IR is first made fit for training: its batch size is freed, folded BatchNorm is restored, and quantized
    weights become trainable. Under `torchrun` or `accelerate launch`, the processes share out the batches.

    Args:
        model: a model from `load`, its path, or any module, such as one around it. It is left as it is.
        train_data: a Dataset or DataLoader of `(inputs, target)` pairs, or tensors or arrays as `(inputs, targets)`.
            Several inputs are a tuple or a mapping by name; a mapping may also hold the target, as "labels".
            Or the path of data in any form that the command takes. The model then gets a new head if it needs one,
            and a fifth of the data is held out unless there is validation data.
        val_data: the same, to be scored before training and after each epoch.
        loss: `loss(outputs, target)`. None chooses one from the outputs and targets. That one, and torch's losses
            that take logits, get the logits if the graph ends in Softmax, Sigmoid or ArgMax.
        metric: `metric(outputs, target)`, which gives a batch's mean score, or a Metric of torchmetrics. It picks the
            best epoch. Higher is better, unless its attribute `higher_is_better` is False.
        task: the name of the task, such as "embedding", if it doesn't follow from the model and the data.
        augment: whether images are moved at random, with their masks and points. None does so for the tasks that
            gain by it, unless the data is a Dataset or DataLoader of your own.
        collate_fn: makes a batch of a Dataset's examples.
        epochs: None takes from 3 to 30, enough for about 300 steps.
        lr: the highest learning rate. None chooses it from the model.
        batch_size: the examples in a batch of one process. A DataLoader keeps its own.
        weight_decay: for weights, but not for biases and norms.
        max_grad_norm: the norm to which gradients are clipped, or None.
        gradient_accumulation_steps: the batches in one step.
        mixed_precision: None follows `accelerate launch`, and is otherwise "no".
        freeze: globs on the names of parameters or modules, applied in order. "!glob" thaws.
        batchnorm: whether to restore BatchNorm. None decides from the model and the batch size.
        patience: stop after so many epochs without a better validation score.
        seed: for shuffling and all other randomness in the run.
        checkpoint_dir: a folder for a checkpoint, which is renewed after each epoch and when the run is stopped.
        resume: go on from that checkpoint, if there is one yet.
        num_workers: the processes that read a Dataset.
        device: where to train. None takes an accelerator if there is one. The result is on the device of `model`.
        progress: whether to print the choices, a progress bar and the scores.

    Raises:
        IRError: the model can't be trained on this data, or the loss became NaN.
    """
    model = load(model) if isinstance(model, str | os.PathLike) else model
    if not isinstance(model, nn.Module):
        raise IRError(f"expected a module or the path of an IR, not a {type(model).__name__}.")
    if metric is not None and not callable(metric):
        raise IRError(f"metric= takes a function of the outputs and the target, not {metric!r}.")
    if loss is not None and not callable(loss):
        raise IRError(f"loss= takes a function of the outputs and the target, such as nn.L1Loss(), not {loss!r}.")
    _require_at_least(1, Integral, epochs=epochs, batch_size=batch_size, patience=patience)
    _require_at_least(1, Integral, gradient_accumulation_steps=gradient_accumulation_steps)
    _require_at_least(0, Integral, seed=seed, num_workers=num_workers)
    _require_at_least(0, Real, lr=lr, weight_decay=weight_decay, max_grad_norm=max_grad_norm)
    if mixed_precision not in (None, "no", "bf16", "fp16"):
        raise IRError(f"the mixed precision must be 'no', 'bf16' or 'fp16', not {mixed_precision!r}.")
    processes, target = join_processes(device)
    home = next((parameter.device for parameter in model.parameters()), target)
    reporter, test_data = Reporter(progress and processes.is_main_process), None
    if any(isinstance(data, str | os.PathLike) for data in (train_data, val_data)):
        model, train_data, val_data, test_data = _from_paths(model, train_data, val_data, task, seed, reporter)
    if (patience or metric) and val_data is None:
        raise IRError(f"{'patience' if patience else 'metric'}= goes by the validation score. Pass val_data too.")
    folder = None if checkpoint_dir is None else Path(checkpoint_dir)
    checkpoint = open_checkpoint(folder, resume)
    reading: dict[str, Any] = {"batch_size": batch_size, "num_workers": num_workers, "collate_fn": collate_fn}
    train = as_loader(train_data, shuffle=True, **reading)
    validation = None if val_data is None else as_loader(val_data, shuffle=False, **reading)

    with (
        own_randomness(target),
        own_accelerator(target, mixed_precision, gradient_accumulation_steps) as accelerator,
        torch.inference_mode(False),
        torch.enable_grad(),
    ):
        reseed(target, seed)
        samples = [Batch.of(batch, model).to(target) for batch in islice(train, _CALIBRATION_BATCHES)]
        # A run of format 1 edited no model inside another, and chose what to train by other rules.
        resumed_keys = set(checkpoint["weights"]) if checkpoint and checkpoint["format"] == 1 else None
        editable = [inner for inner in preparation.editable_in(model) if inner is model or resumed_keys is None]
        model = preparation.trainable_copy(model, editable, samples[0].rows, reporter.note).to(target)
        tasks = _tasks(model, samples[0], train, validation, loss, task)
        heads_only = preparation.spare_other_heads(model, [each.head.index for each in tasks], reporter.note)
        preparation.freeze_matching(model, [freeze] if isinstance(freeze, str) else freeze, reporter.note)
        for name, parameter in model.named_parameters() if resumed_keys else ():
            parameter.requires_grad_(parameter.requires_grad or name in (resumed_keys or ()))
        identity = Identity.of(model, train, validation) if folder else None
        may_edit = [inner for inner in preparation.editable_in(model) if inner is model or resumed_keys is None]
        for inner in _wanting_batchnorm(may_edit, batchnorm, samples[0], tasks):
            model = preparation.with_batchnorm(Network(model, samples[0], tasks), inner, samples, reporter.note)
        network = Network(model, samples[0], tasks)
        objective = Objective(network, loss.to(target) if isinstance(loss, nn.Module) else loss)
        learner = Learner(network, objective, samples[0], target)
        learner.augmentation = _augmentation(augment, tasks, samples[0], train)
        with network.tapping():
            learner.require_gradient(samples[0])
            del samples
            reporter.note("loss", objective.describe())
            if learner.augmentation:
                reporter.note("augmentation", str(learner.augmentation))
            if mixed_precision == "fp16" and not accelerator.native_amp:
                reporter.note("precision", "float32, since fp16 needs an accelerator; a CPU can use bf16")
            train = shard(train, accelerator)
            steps = math.ceil(len(train) / accelerator.gradient_accumulation_steps)
            epochs = epochs or preparation.default_epochs(steps)
            lr = preparation.default_lr(model, heads_only=heads_only and not freeze) if lr is None else lr
            place = target.type + (f" in {processes.num_processes} processes" if processes.num_processes > 1 else "")
            reporter.note("schedule", f"{epochs} epochs of {steps} steps on {place}, AdamW at up to {lr:g}")
            metric = metric.to(target) if isinstance(metric, nn.Module) else metric
            settings = Settings(epochs, lr, weight_decay, max_grad_norm, patience, seed, folder, identity, metric)
            loop = Loop(learner, train, validation, settings, accelerator, reporter)
            if checkpoint:
                loop.resume(checkpoint)
            with deferred_interrupt() as interrupt:
                stopped = loop.run(interrupt)
    model.zero_grad()
    done, model = loop.progress, model.eval()
    test = evaluation_of(model, test_data, batch_size).scores() if test_data else None
    return FinetuneResult(model.to(home), done.history, done.baseline, done.best_epoch, stopped, reporter.choices, test)


def _from_paths(
    model: nn.Module, train: Any, validation: Any, task: str | None, seed: int, reporter: Reporter
) -> tuple[IRModule, Examples, Examples, Examples | None]:
    if not isinstance(model, IRModule):
        raise IRError("only a model from ovtorch.load can read data from a path. Give this module a Dataset.")
    if not all(isinstance(data, str | os.PathLike | None) for data in (train, validation)):
        raise IRError("give both train_data and val_data as paths, or neither.")
    options = DataOptions(task=task)
    data = training_data(model, Path(train), options, validation=validation and Path(validation), test=None, seed=seed)
    for topic, text in data.notes:
        reporter.note(topic, text)
    model = fit_to_tasks(model, data, seed, reporter.note)
    return model, data.parts["train"], data.parts["validation"], data.parts.get("test")


def _tasks(
    model: nn.Module,
    sample: Batch,
    train: DataLoader[Any],
    validation: DataLoader[Any] | None,
    loss: Loss | None,
    name: str | None,
) -> Sequence[Task]:
    """None if a loss of the user's own is all that there is to go by."""
    if isinstance(train.dataset, Examples):
        return train.dataset.tasks

    def everything() -> Iterator[Batch]:
        return (Batch.of(batch, model) for loader in (train, validation or ()) for batch in loader)

    if loss and not (takes_logits(loss) or name):
        return ()
    with dry_run(model):
        return tasks_for_tensors(Network(model, sample), sample, everything, name)


def _wanting_batchnorm(
    models: Sequence[IRModule], wanted: bool | None, sample: Batch, tasks: Sequence[Task]
) -> Sequence[IRModule]:
    if wanted and not models:
        raise IRError("BatchNorm can be restored only in a model from ovtorch.load whose layers are as they loaded.")
    if wanted is not None:
        return models if wanted else ()
    target = sample.target
    makes_images = isinstance(target, Tensor) and target.is_floating_point() and min(target.shape[2:] or [0]) > 1
    if sample.rows < preparation.LEAST_BATCHNORM_ROWS or makes_images or not all(t.suits_batchnorm for t in tasks):
        return ()
    return [model for model in models if preparation.lacks_batchnorm(model)]


def _augmentation(
    wanted: bool | None, tasks: Sequence[Task], sample: Batch, train: DataLoader[Any]
) -> Augmentation | None:
    images, *others = (*sample.args, *sample.kwargs.values())
    is_image = isinstance(images, Tensor) and images.ndim == 4 and images.size(channel_axis(images)) in (1, 3)
    can = is_image and not others and bool(tasks) and all(task.augmentation for task in tasks)
    if wanted and not can:
        raise IRError(
            "augmentation needs images as the only input, and targets that are known to stay or to move with them: "
            "classes, masks, or points in columns such as x1, y1. Leave it off, or augment in a Dataset of your own."
        )
    if wanted is None and can and isinstance(train.dataset, Examples | Rows):
        is_large = min(images.movedim(channel_axis(images), 1).shape[2:]) >= _LEAST_AUGMENTED_SIDE
        wanted = is_large and all(task.augments_by_default for task in tasks)
    return tasks[0].augmentation if wanted else None


def _require_at_least(least: int, kind: type, **values: Any) -> None:
    for name, value in values.items():
        if value is not None and not (isinstance(value, kind) and least <= value < math.inf):  # type: ignore[operator]
            number = "a whole number" if kind is Integral else "a number"
            raise IRError(f"{name} must be {number} from {least} up, not {value!r}.")
