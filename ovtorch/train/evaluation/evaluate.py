"""`evaluate`: how good a model is on a data set, in PyTorch or in the OpenVINO runtime."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ovtorch.ir.errors import IRError
from ovtorch.ir.files import PathLike
from ovtorch.nn.audit import wrappers_of
from ovtorch.nn.dry_run import dry_run
from ovtorch.tasks.alphabet import Symbols
from ovtorch.train.edited import as_loaded
from ovtorch.train.evaluation.scoring import Evaluation, Scores, tally
from ovtorch.train.feeding.batches import Batch, as_loader
from ovtorch.train.feeding.data import DataOptions, scoring_data
from ovtorch.train.feeding.examples import Examples
from ovtorch.train.feeding.folder_calls import folder_in_runtime
from ovtorch.train.feeding.inference import device_of, in_runtime, with_logits
from ovtorch.train.feeding.models import open_model, reader_of
from ovtorch.train.feeding.network import Network
from ovtorch.train.feeding.objective import Objective, tasks_for_tensors
from ovtorch.train.feeding.texts import TextExamples, require_own_loss


def evaluate(
    model_or_path: nn.Module | PathLike,
    data: Any,
    *,
    split: str | None = None,
    runtime: bool = False,
    task: str | None = None,
    alphabet: Symbols | None = None,
    max_length: int | None = None,
    batch_size: int = 32,
    collate_fn: Callable[[list[Any]], Any] | None = None,
) -> Scores:
    """The metrics of the model's task and the loss, as a dict with the attributes `intervals` and `by_class`.

    Args:
        model_or_path: a model from `load` or `from_pretrained`, its path, or any module. It is left as it is.
        data: in any form that `finetune` takes.
        split: "train", "val" or "test", for a path. None takes the test part, else the validation part, else all.
        runtime: score the file in the OpenVINO runtime, in f32 or with its int8 kernels. A module is saved first.
        task: the name of the task, if it doesn't follow from the model and the data.
        alphabet: for a path, a text recogniser's characters in the order of its classes, or a file with one a line.
        max_length: for text from a path, the most tokens of an example. None is what the model takes.
        batch_size: the examples in a batch. Long texts come fewer at a time.
        collate_fn: makes a batch of a Dataset's examples.

    Raises:
        IRError: the data doesn't suit the model.
    """
    model = _without_wrappers(open_model(model_or_path, data))
    if isinstance(data, str | os.PathLike):
        model, options = reader_of(model, data), DataOptions(task=task, alphabet=alphabet, max_length=max_length)
        split, found = scoring_data(as_loaded(model), Path(data), options, split)
        data = found.parts[split]
        for remark in found.too_long:
            warnings.warn(remark, stacklevel=2)
    elif max_length is not None:
        raise IRError("max_length= is for text that is read from a path. Leave it out.")
    elif split is not None:
        raise IRError("split= picks a part of the data at a path. Leave it out, and pass that part itself.")
    require_own_loss(model, data)
    source = (model if isinstance(model_or_path, nn.Module) else model_or_path) if runtime else None
    return evaluation_of(model, data, batch_size, runtime=source, task=task, collate_fn=collate_fn).scores()


def evaluation_of(
    model: nn.Module,
    data: Any,
    batch_size: int = 32,
    *,
    runtime: nn.Module | PathLike | None = None,
    task: str | None = None,
    collate_fn: Callable[[list[Any]], Any] | None = None,
) -> Evaluation:
    """`runtime` is the model's file, or the model itself, for the OpenVINO runtime to run in its place."""
    with scoring(model, data, batch_size, runtime=runtime, task=task, collate_fn=collate_fn) as (network, batches):
        evaluation = Evaluation.of(network.tasks, tally(network, Objective(network), enumerate(batches)))
    if runtime is not None and any(task.loses_logits for task in network.tasks):
        evaluation.loss = None
    return evaluation


@contextmanager
def scoring(
    model: nn.Module,
    data: Any,
    batch_size: int,
    *,
    runtime: nn.Module | PathLike | None = None,
    task: str | None = None,
    collate_fn: Callable[[list[Any]], Any] | None = None,
) -> Iterator[tuple[Network, Iterator[Batch]]]:
    """A network with the data's tasks, and the batches for it. Running it leaves no trace in `model`."""
    if batch_size < 1:
        raise IRError(f"the batch size must be at least 1, not {batch_size}.")
    loader = as_loader(data, batch_size, shuffle=False, collate_fn=collate_fn)
    device = device_of(model) if runtime is None else torch.device("cpu")

    def batches() -> Iterator[Batch]:
        return (Batch.of(batch, model).to(device) for batch in loader)

    with ExitStack() as stack:
        stack.enter_context(dry_run(model))  # first, since even a loader that doesn't shuffle draws a random seed
        if isinstance(data, TextExamples):
            own = Network(model, tasks=data.tasks)
            yield stack.enter_context(folder_in_runtime(model, runtime, data.tasks[0])) if runtime else own, batches()
            return
        sample = next(batches())
        network = Network(model, sample) if runtime is None else stack.enter_context(in_runtime(model, runtime))
        tasks = data.tasks if isinstance(data, Examples) else tasks_for_tensors(network, sample, batches, task)
        network.tasks = tuple(tasks)
        if runtime is None:
            network = stack.enter_context(with_logits(model, sample.rows, tasks, sample))
            stack.enter_context(network.optimizing(len(loader) * sample.rows))
        yield network, batches()


def _without_wrappers(model: nn.Module) -> nn.Module:
    """Without those that don't change what it computes, such as `torch.compile`'s."""
    *_, inner = wrappers_of(model)
    return inner
