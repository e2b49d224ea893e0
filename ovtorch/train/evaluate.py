"""`evaluate`: how good a model is on a data set, in PyTorch or in the OpenVINO runtime."""

import copy
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ovtorch.ir.errors import IRError
from ovtorch.ir.files import PathLike
from ovtorch.nn.dry_run import dry_run
from ovtorch.nn.load import load
from ovtorch.nn.module import IRModule
from ovtorch.train.batches import Batch, as_loader
from ovtorch.train.data import DataOptions, scoring_data
from ovtorch.train.examples import Examples
from ovtorch.train.inference import device_of, for_batches, in_runtime
from ovtorch.train.network import Network
from ovtorch.train.objective import Objective, tasks_for_tensors
from ovtorch.train.scoring import Evaluation, Scores, tally


def evaluate(
    model_or_path: nn.Module | PathLike,
    data: Any,
    *,
    split: str | None = None,
    runtime: bool = False,
    task: str | None = None,
    batch_size: int = 32,
    collate_fn: Callable[[list[Any]], Any] | None = None,
) -> Scores:
    """The metrics of the model's task and the loss, as a dict with the attributes `intervals` and `by_class`.

    Args:
        model_or_path: a model from `load`, its path, or any module. It is left as it is.
        data: in any form that `finetune` takes.
        split: "train", "val" or "test", for a path. None takes the test part, else the validation part, else all.
        runtime: score the file in the OpenVINO runtime, in f32 or with its int8 kernels. A module is saved first.
        task: the name of the task, if it doesn't follow from the model and the data.
        batch_size: the examples in a batch.
        collate_fn: makes a batch of a Dataset's examples.

    Raises:
        IRError: the data doesn't suit the model.
    """
    model = model_or_path if isinstance(model_or_path, nn.Module) else load(model_or_path)
    if isinstance(data, str | os.PathLike):
        if not isinstance(model, IRModule):
            raise IRError("only a model from ovtorch.load can read data from a path. Give this module a Dataset.")
        split, found = scoring_data(model, Path(data), DataOptions(task=task), split)
        data = found.parts[split]
    elif split is not None:
        raise IRError("split= picks a part of the data at a path. Leave it out, and pass that part itself.")
    source = model_or_path if runtime else None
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
    loader = as_loader(data, batch_size, shuffle=False, collate_fn=collate_fn)
    device = torch.device("cpu") if runtime else device_of(model)

    def batches() -> Iterator[Batch]:
        return (Batch.of(batch, model).to(device) for batch in loader)

    with ExitStack() as stack:
        sample = next(batches())
        if runtime is not None:
            network = stack.enter_context(in_runtime(model, runtime))
        else:
            stack.enter_context(dry_run(model))
            network = Network(for_batches(model, sample.rows), sample)
        tasks = data.tasks if isinstance(data, Examples) else tasks_for_tensors(network, sample, batches, task)
        network.tasks = tuple(tasks)
        has_decoder = any((ending := network.heads[each.head.index].ending) and ending.is_decoder for each in tasks)
        if has_decoder and runtime is None:  # only a tap can see its logits, and that may add a module
            network = Network(copy.deepcopy(network.model), sample, tasks)
            stack.enter_context(network.tapping())
        evaluation = Evaluation.of(tasks, tally(network, Objective(network), enumerate(batches())))
    evaluation.loss = None if has_decoder and runtime is not None else evaluation.loss
    return evaluation
