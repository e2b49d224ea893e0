"""`finetune`: from a model and data to a trained copy."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal

import torch
from accelerate import PartialState
from accelerate.utils import parse_flag_from_env
from torch import nn

from ovtorch.ir.errors import IRError
from ovtorch.ir.files import PathLike
from ovtorch.train import preparation
from ovtorch.train.batches import Batch, as_loader
from ovtorch.train.checkpoints import open_checkpoint
from ovtorch.train.control import deferred_interrupt, own_randomness, reseed
from ovtorch.train.learner import Learner
from ovtorch.train.logits import bypassed
from ovtorch.train.loop import Loop, Settings, shard
from ovtorch.train.objectives import Loss
from ovtorch.train.reporting import Reporter

_AUTOCAST = {"no": None, "bf16": torch.bfloat16, "fp16": torch.float16}
_CALIBRATION_BATCHES = 4


@dataclass(frozen=True)
class FinetuneResult:
    """What `finetune` returns.

    Attributes:
        model: the trained copy, in eval mode. With validation data, it has the weights of the best epoch.
        history: a dict for each epoch, with `epoch`, `train_loss`, and with validation data `val_loss` and a metric:
            `val_accuracy`, `val_mean_iou` or `val_mean_absolute_error`.
        baseline: the validation loss and metric before training.
        best_epoch: counted from 1; None without validation data.
        stopped: "finished", "early" or "interrupted".
        choices: what `finetune` chose, in words, by topic.
    """

    model: Any
    history: list[dict[str, float]]
    baseline: dict[str, float]
    best_epoch: int | None
    stopped: str
    choices: dict[str, str]


def finetune(
    model: nn.Module,
    train_data: Any,
    val_data: Any = None,
    *,
    loss: Loss | None = None,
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
    """Train a copy of `model` with AdamW, a warm-up and a cosine decay. Ctrl-C returns the work so far.

    A loaded IR is first made fit for training: its batch size is freed, folded BatchNorm is restored, and quantized
    weights become trainable. Under `torchrun` or `accelerate launch`, the processes share out the batches.

    Args:
        model: a model from `load`, or any module, such as one around it. It is left as it is.
        train_data: a Dataset or DataLoader of `(inputs, target)` pairs, or tensors or arrays as `(inputs, targets)`.
            Several inputs are a tuple or a mapping by name; a mapping may also hold the target, as "labels".
        val_data: the same, to be scored before training and after each epoch.
        loss: `loss(outputs, target)`. None chooses one from the outputs and targets. That one, and torch's losses
            that take logits, get the logits if the graph ends in Softmax or Sigmoid.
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
        checkpoint_dir: a folder for a checkpoint, which is renewed after each epoch and on Ctrl-C.
        resume: go on from that checkpoint, if there is one yet.
        num_workers: the processes that read a Dataset.
        device: where to train. None takes an accelerator if there is one. The result is on the device of `model`.
        progress: whether to print the choices, a progress bar and the scores.

    Raises:
        IRError: the model can't be trained on this data, or the loss became NaN.
    """
    if not isinstance(model, nn.Module):
        raise IRError(f"expected a module, not a {type(model).__name__}. Load the file with ovtorch.load first.")
    if loss is not None and not callable(loss):
        raise IRError(f"loss= takes a function of the outputs and the target, such as nn.L1Loss(), not {loss!r}.")
    _require_at_least(1, Integral, epochs=epochs, batch_size=batch_size, patience=patience)
    _require_at_least(1, Integral, gradient_accumulation_steps=gradient_accumulation_steps)
    _require_at_least(0, Integral, seed=seed, num_workers=num_workers)
    _require_at_least(0, Real, lr=lr, weight_decay=weight_decay, max_grad_norm=max_grad_norm)
    if patience and val_data is None:
        raise IRError("patience= stops when the validation score does. Pass val_data too.")
    if (precision := mixed_precision or os.environ.get("ACCELERATE_MIXED_PRECISION", "no")) not in _AUTOCAST:
        raise IRError(f"the mixed precision must be 'no', 'bf16' or 'fp16', not {precision!r}.")
    processes, target = join_processes(device)
    home = next((parameter.device for parameter in model.parameters()), target)
    folder = None if checkpoint_dir is None else Path(checkpoint_dir)
    checkpoint = open_checkpoint(folder, resume)
    train = as_loader(train_data, batch_size, shuffle=True, num_workers=num_workers)
    validation = None if val_data is None else as_loader(val_data, batch_size, shuffle=False, num_workers=num_workers)
    reporter, choices = Reporter(progress and processes.is_main_process), {}

    def note(topic: str, choice: str) -> None:
        choices[topic] = choice
        reporter.say(topic, choice)

    with own_randomness(target), torch.inference_mode(False), torch.enable_grad():
        reseed(target, seed)
        samples = [Batch.of(batch, model) for batch in islice(train, _CALIBRATION_BATCHES)]
        model = preparation.trainable_copy(model, samples[0].rows, note).to(target)
        preparation.freeze_matching(model, [freeze] if isinstance(freeze, str) else freeze, note)
        if preparation.needs_batchnorm(model, samples[0]) if batchnorm is None else batchnorm:
            model = preparation.with_batchnorm(model, samples, note)
        learner = Learner(model, samples[0], loss, target, _AUTOCAST[precision])
        with bypassed(model, learner.objective.activations):
            learner.require_gradient(samples[0])
            del samples
            note("loss", learner.objective.describe())
            train = shard(train, processes)
            steps = math.ceil(len(train) / gradient_accumulation_steps)
            epochs = epochs or preparation.default_epochs(steps)
            lr = preparation.default_lr(model) if lr is None else lr
            place = f"{target.type}{f' in {processes.num_processes} processes' * (processes.num_processes > 1)}"
            note("schedule", f"{epochs} epochs of {steps} steps on {place}, AdamW at up to {lr:g}")
            settings = Settings(
                epochs, lr, weight_decay, max_grad_norm, gradient_accumulation_steps, patience, seed, folder
            )
            loop = Loop(learner, train, validation, settings, processes, reporter)
            if checkpoint:
                loop.resume(checkpoint)
            with deferred_interrupt() as interrupt:
                stopped = loop.run(interrupt)
    model.zero_grad()
    done = loop.progress
    return FinetuneResult(model.to(home).eval(), done.history, done.baseline, done.best_epoch, stopped, choices)


def join_processes(device: torch.device | str | None) -> tuple[PartialState, torch.device]:
    """This process among those that a launcher started, and its device."""
    try:
        wanted = None if device is None else torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError):
        raise IRError(f"there is no device {str(device)!r} here. Leave it out to use what there is.") from None
    # `accelerate launch --cpu` sets this variable, which PartialState doesn't read.
    wants_cpu = parse_flag_from_env("ACCELERATE_USE_CPU") or ("LOCAL_RANK" in os.environ and str(wanted) == "cpu")
    processes = PartialState(cpu=wants_cpu or not torch.accelerator.is_available())
    own = processes.device if wanted is None or processes.num_processes > 1 else wanted
    return processes, torch.device("cpu") if own.type == "cpu" else own


def _require_at_least(least: int, kind: type, **values: Any) -> None:
    for name, value in values.items():
        if value is not None and not (isinstance(value, kind) and least <= value < math.inf):  # type: ignore[operator]
            number = "a whole number" if kind is Integral else "a number"
            raise IRError(f"{name} must be {number} from {least} up, not {value!r}.")
