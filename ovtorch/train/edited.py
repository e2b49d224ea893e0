"""Data from a path for an edited model. Tasks read a graph, so they are shown the one that `save` would write."""

import copy
from dataclasses import replace
from typing import Any

from torch import nn

from ovtorch.converting.convert import convert
from ovtorch.ir.errors import IRError
from ovtorch.nn.module import IRModule
from ovtorch.nn.snapshot import is_edited
from ovtorch.tasks.language.folders import pretrained_in
from ovtorch.train.feeding.data import TaskData
from ovtorch.train.feeding.network import loaded_in
from ovtorch.train.fitting import fit_to_tasks


def as_loaded(model: nn.Module) -> Any:
    """`model`, or if that is edited, a loaded model that computes the same."""
    if pretrained_in(model):
        return model
    if loaded_in(model) and is_edited(model):
        return convert(model).load()
    if not isinstance(model, IRModule):
        raise IRError(
            "only a model from ovtorch.load, or a module around one, reads data from a path. Give this one a Dataset."
        )
    return model


def described_for(model: nn.Module, loaded: IRModule, data: TaskData) -> nn.Module:
    """A shallow copy of the edited `model`, whose saved file tells what it was trained for. It keeps its heads."""
    for task in data.tasks:
        if task.new_outputs not in (None, task.head.width):
            raise IRError(
                f"the data needs {task.new_outputs} outputs in place of {task.head}, and an edited model gets no new "
                "head by itself. Give it such a head, or call ovtorch.replace_head before you edit it."
            )
    unchanged = replace(data, tasks=[replace(task, new_outputs=None) for task in data.tasks])
    model = copy.copy(model)
    vars(model)["metadata"] = fit_to_tasks(loaded, unchanged, 0, lambda topic, text: None).metadata
    return model
