"""Fitting a model to the tasks of its data: new heads, and a record of the tasks and the image format."""

from collections.abc import Sequence
from typing import Any

import torch

from ovtorch.data.image_format import with_image_format
from ovtorch.data.readers.files import some
from ovtorch.graph.edits.head import with_old_outputs
from ovtorch.graph.model_info import read_metadata
from ovtorch.ir.errors import IRError
from ovtorch.nn.introspection import blueprint_of
from ovtorch.nn.module import IRModule
from ovtorch.nn.rebuild import rebuild
from ovtorch.nn.snapshot import snapshot
from ovtorch.tasks.base import Task
from ovtorch.tasks.head import answering, heads_of
from ovtorch.tasks.language.folders import pretrained_in
from ovtorch.tasks.registry import with_tasks
from ovtorch.train.adapters import has_adapters
from ovtorch.train.control import own_randomness, reseed
from ovtorch.train.feeding.data import TaskData
from ovtorch.train.heads import find_head, replace_head
from ovtorch.train.reporting import Note


def fit_to_tasks(model: Any, data: TaskData, seed: int, note: Note) -> Any:
    """A copy of `model` that is ready to train on `data`, and whose saved file tells what it was trained for."""
    if pretrained_in(model):
        return _with_classes(model, data.tasks[0], seed, note)
    model = _with_new_heads(model, data.tasks, seed, note)
    graph = snapshot(model)
    graph = with_image_format(graph, data.image) if data.image else graph
    graph = with_tasks(graph, data.tasks, is_only_head=len(answering(heads_of(model))) == 1)
    model = rebuild(model, graph)
    model.metadata = read_metadata(graph)
    return model


def _with_classes(model: Any, task: Task, seed: int, note: Note) -> Any:
    """A language model's folder tells its task already, so only a classifier changes."""
    inner = pretrained_in(model)
    if not task.new_outputs and list(task.labels) in ([], _labels_of(inner)):
        return model
    if has_adapters(model):
        raise IRError("a model with adapters can't get other classes. Pass it without them, and give lora=.")
    return around_again(inner, _with_new_heads(inner.networks["model"], [task], seed, note), task)


def around_again(pretrained: Any, network: IRModule, task: Task) -> Any:
    """A model from `from_pretrained` around its one IR as it is after being fitted to `task`."""
    return pretrained.with_network(network, list(task.labels) or ([] if task.new_outputs else _labels_of(pretrained)))


def _labels_of(pretrained: Any) -> list[str]:
    return [name for _, name in sorted(pretrained.config.id2label.items())]


def _with_new_heads(model: IRModule, tasks: Sequence[Task], seed: int, note: Note) -> IRModule:
    with own_randomness(torch.device("cpu")):
        reseed(torch.device("cpu"), seed)
        for task in tasks:
            if task.new_outputs:
                model = _with_new_head(model, task, task.new_outputs)
                names = f": {some(task.labels)}" if task.labels else ""
                note("head", f"new, with {task.new_outputs} outputs{names}")
    return model


def _with_new_head(old: IRModule, task: Task, count: int) -> IRModule:
    new = replace_head(old, count, layer=task.head.name, **task.head_options())
    if not task.origins:
        return new
    head, registry = find_head(old, task.head.name), blueprint_of(old).view.registry
    return rebuild(new, with_old_outputs(snapshot(new), snapshot(old), registry, head.id, task.origins))
