"""`finetune`: from a model and data to a trained copy."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import nn

from ovtorch.ir.errors import IRError, counted
from ovtorch.ir.files import PathLike
from ovtorch.nn.module import IRModule
from ovtorch.tasks.alphabet import Symbols
from ovtorch.tasks.base import BATCH_SIZE
from ovtorch.tasks.language.folders import pretrained_in
from ovtorch.train.adapters import has_adapters
from ovtorch.train.control import deferred_interrupt
from ovtorch.train.edited import as_loaded, described_for
from ovtorch.train.evaluation.evaluate import evaluation_of
from ovtorch.train.evaluation.scoring import Scores
from ovtorch.train.feeding.data import DataOptions, TaskData, training_data
from ovtorch.train.feeding.models import open_model, reader_of
from ovtorch.train.feeding.objective import Loss
from ovtorch.train.fitting import around_again, fit_to_tasks
from ovtorch.train.processes import join_processes
from ovtorch.train.recipe import Recipe
from ovtorch.train.reporting import Reporter
from ovtorch.train.run import Run, run_training

_FEWEST_TO_PICK = 100  # fewer held-out examples pick an epoch by chance, and are missed in training
_LAST_RATE = 0.3  # of the learning rate, for the last epochs that take them in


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
        held_out: if fewer than 100 examples of such data were held out, they picked no epoch and were trained on in the
            end. These are their scores from before that.
    """

    model: Any
    history: list[dict[str, float]]
    baseline: dict[str, float]
    best_epoch: int | None
    stopped: str
    choices: dict[str, str]
    test: Scores | None = None
    held_out: Scores | None = None


def finetune(
    model: nn.Module | PathLike,
    train_data: Any,
    val_data: Any = None,
    *,
    loss: Loss | None = None,
    metric: Callable[[Any, Any], Any] | None = None,
    task: str | None = None,
    alphabet: Symbols | None = None,
    augment: bool | None = None,
    lora: int | None = None,
    max_length: int | None = None,
    collate_fn: Callable[[list[Any]], Any] | None = None,
    epochs: int | None = None,
    lr: float | None = None,
    batch_size: int | None = None,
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
        model: a model from `load` or `from_pretrained`, its path, or any module. It is left as it is.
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
        alphabet: for a path, a text recogniser's characters in the order of its classes, or a file with one a line.
            None takes those that the file records, or that its answers on the data show.
        augment: whether images are moved at random, with their masks and points. None does so in runs of 15
            epochs or more, for the tasks that gain by it, unless the data is a Dataset or DataLoader of your own.
        lora: the rank of LoRA adapters to train in place of the weights, or 0 for none. None is 8 for a language
            model's folder that is quantized or large, and otherwise 0.
        max_length: for text from a path, the most tokens of an example. None is what the model takes.
        collate_fn: makes a batch of a Dataset's examples.
        epochs: None takes from 3 to 30, enough for about 300 steps. A text recogniser that can't read the data yet
            gets 1,000 steps, and a language model from 40 to 100.
        lr: the highest learning rate. None chooses it from the model.
        batch_size: the examples in a batch of one process. None is 32, or down to 8 for little data from a path.
            A DataLoader keeps its own.
        weight_decay: for weights, but not for biases and norms.
        max_grad_norm: the norm to which gradients are clipped, or None.
        gradient_accumulation_steps: the batches in one step.
        mixed_precision: None follows `accelerate launch`. Otherwise it is bf16 for large classifiers and detectors on
            a CPU that has it, and else "no".
        freeze: globs on the names of parameters or modules, applied in order. "!glob" thaws.
        batchnorm: whether to restore BatchNorm. None decides from the model and the batch size.
        patience: stop after so many epochs without a better validation score.
        seed: for shuffling and all other randomness in the run.
        checkpoint_dir: a folder for a checkpoint, which is renewed after each epoch and when the run is stopped.
        resume: go on from that checkpoint, if there is one yet.
        num_workers: the processes that read a Dataset. Without any, threads read the images of a path.
        device: where to train. None takes an accelerator if there is one. The result is on the device of `model`.
        progress: whether to print the choices, a progress bar and the scores.

    Raises:
        IRError: the model can't be trained on this data, or the loss became NaN.
    """
    recipe = Recipe(
        loss=loss,
        metric=metric,
        task=task,
        augment=augment,
        collate_fn=collate_fn,
        epochs=epochs,
        lr=lr,
        batch_size=batch_size,
        weight_decay=weight_decay,
        max_grad_norm=max_grad_norm,
        gradient_accumulation_steps=gradient_accumulation_steps,
        mixed_precision=mixed_precision,
        freeze=[freeze] if isinstance(freeze, str) else freeze,
        batchnorm=batchnorm,
        patience=patience,
        seed=seed,
        checkpoint_dir=None if checkpoint_dir is None else Path(checkpoint_dir),
        resume=resume,
        num_workers=num_workers,
        lora=lora,
        shares_frozen=isinstance(model, str | os.PathLike) or isinstance(train_data, TaskData),
    )
    model = given = open_model(model, train_data, quantized="trainable" if lora == 0 else "packed")
    processes, target = join_processes(device)
    home = next((parameter.device for parameter in model.parameters()), target)
    reporter, test_data, held_out = Reporter(progress and processes.is_main_process), None, None
    if any(isinstance(data, str | os.PathLike) for data in (train_data, val_data)):
        options = DataOptions(task=task, alphabet=alphabet, max_length=max_length)
        model, train_data = _from_paths(model, train_data, val_data, options, seed, reporter)
        test_data = train_data.parts.get("test")
    elif max_length is not None:
        raise IRError("max_length= is for text that is read from a path. Leave it out.")
    if isinstance(train_data, TaskData):
        run, held_out = _run_on_parts(model, train_data, recipe, target, reporter)
    elif (patience or metric) and val_data is None:
        raise IRError(f"{'patience' if patience else 'metric'}= goes by the validation score. Pass val_data too.")
    else:
        run = run_training(model, train_data, val_data, recipe, target, reporter)
    with deferred_interrupt():  # the trained model is returned all the same
        test = evaluation_of(run.model, test_data, batch_size or BATCH_SIZE).scores() if test_data else None
    done, tuned = run.progress, run.model.to(home)
    if (folder := pretrained_in(given)) and isinstance(tuned, IRModule):  # its IR has read the data
        tuned = around_again(folder, tuned, train_data.tasks[0])
    return FinetuneResult(
        tuned, done.history, done.baseline, done.best_epoch, run.stopped, reporter.choices, test, held_out
    )


def _from_paths(
    model: nn.Module, train: Any, validation: Any, options: DataOptions, seed: int, reporter: Reporter
) -> tuple[nn.Module, TaskData]:
    loaded = as_loaded(model := reader_of(model, train))
    if not all(isinstance(data, str | os.PathLike | None) for data in (train, validation)):
        raise IRError("give both train_data and val_data as paths, or neither.")
    data = training_data(loaded, Path(train), options, validation=validation and Path(validation), test=None, seed=seed)
    for topic, text in data.notes:
        reporter.note(topic, text)
    if loaded is not model:
        return described_for(model, loaded, data), data
    return fit_to_tasks(loaded, data, seed, reporter.note), data


def _run_on_parts(
    model: nn.Module, data: TaskData, recipe: Recipe, device: torch.device, reporter: Reporter
) -> tuple[Run, Scores | None]:
    """A few held-out examples only tell whether training helps. They are then scored, and trained on with the rest."""
    train, validation = data.parts["train"], data.parts["validation"]
    is_scarce = data.held_out and len(validation) < _FEWEST_TO_PICK and not (recipe.patience or recipe.metric)
    first = run_training(model, train, validation, replace(recipe, picks_epoch=not is_scarce), device, reporter)
    if not is_scarce or first.stopped != "finished" or first.progress.best_epoch == 0:
        return first, None
    epochs = math.ceil(len(first.progress.history) / 3)
    everything = replace(train, rows=np.union1d(train.rows, validation.rows))
    recipe = replace(first.recipe, epochs=epochs, lr=_LAST_RATE * (first.recipe.lr or 0), augment=False)
    recipe = replace(recipe, batchnorm=False, checkpoint_dir=None, resume=False, shares_frozen=True)
    recipe = replace(recipe, lora=None if has_adapters(first.model) else 0)
    with deferred_interrupt():
        scores = evaluation_of(first.model, validation, recipe.batch_size or BATCH_SIZE).scores()
        reporter.note(
            "all data", f"{counted(epochs, 'more epoch')} on all {len(everything)} examples, since they are few"
        )
        try:
            last = run_training(first.model, everything, None, recipe, device, reporter.without_notes())
        except IRError as error:
            reporter.note("all data", f"given up, since {error}")
            return first, None
    if last.stopped != "finished":
        return replace(first, stopped=last.stopped), None
    return replace(first, model=last.model), scores
