"""Fitting a model to the tasks of its data: new heads, and a record of the tasks and the image format."""

import torch

from ovtorch.data.image_format import with_image_format
from ovtorch.data.readers.files import some
from ovtorch.graph.edits.head import with_old_outputs
from ovtorch.graph.model_info import read_metadata
from ovtorch.nn.introspection import blueprint_of
from ovtorch.nn.module import IRModule
from ovtorch.nn.rebuild import rebuild
from ovtorch.nn.snapshot import snapshot
from ovtorch.tasks.base import Task
from ovtorch.tasks.head import answering, heads_of
from ovtorch.tasks.registry import with_tasks
from ovtorch.train.control import own_randomness, reseed
from ovtorch.train.feeding.data import TaskData
from ovtorch.train.heads import find_head, replace_head
from ovtorch.train.reporting import Note


def fit_to_tasks(model: IRModule, data: TaskData, seed: int, note: Note) -> IRModule:
    """A copy of `model` that is ready to train on `data`, and whose saved file tells what it was trained for."""
    with own_randomness(torch.device("cpu")):
        reseed(torch.device("cpu"), seed)
        for task in data.tasks:
            if task.new_outputs:
                model = _with_new_head(model, task, task.new_outputs)
                names = f": {some(task.labels)}" if task.labels else ""
                note("head", f"new, with {task.new_outputs} outputs{names}")
    graph = snapshot(model)
    graph = with_image_format(graph, data.image) if data.image else graph
    graph = with_tasks(graph, data.tasks, is_only_head=len(answering(heads_of(model))) == 1)
    model = rebuild(model, graph)
    model.metadata = read_metadata(graph)
    return model


def _with_new_head(old: IRModule, task: Task, count: int) -> IRModule:
    new = replace_head(old, count, layer=task.head.name, **task.head_options())
    if not task.origins:
        return new
    head, registry = find_head(old, task.head.name), blueprint_of(old).view.registry
    return rebuild(new, with_old_outputs(snapshot(new), snapshot(old), registry, head.id, task.origins))
