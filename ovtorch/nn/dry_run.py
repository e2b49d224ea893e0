"""Running a model for our own purposes, so that its owner sees no trace of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from ovtorch.ops.randomness import RandomUniform
from ovtorch.ops.state import StateOp


@contextmanager
def dry_run(model: nn.Module) -> Iterator[None]:
    """Eval mode, a fresh state and no gradients. Modes, state and the random generator are put back afterwards."""
    modes = {module: module.training for module in model.modules()}
    variables = [module.variable for module in modes if isinstance(module, StateOp)]
    states = [variable.value for variable in variables]
    draws = {module: module.drawn for module in modes if isinstance(module, RandomUniform)}
    # The classes that `to_source` writes keep their variables in a dict.
    tables = [vars(module).get("state") for module in modes if type(module).__name__ == "ReadValue"]
    written = [(table, dict(table)) for table in tables if isinstance(table, dict)]
    try:
        model.eval()
        for table, _ in written:
            table.clear()
        for layer in draws:
            layer.reset_state()
        for variable in variables:
            variable.value = None
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            yield
    finally:
        model.train(modes[model])  # some modules do more in train() than set the flag
        for module, training in modes.items():
            module.training = training
        for variable, state in zip(variables, states, strict=True):
            variable.value, variable.assigned = state, None
        for table, entries in written:
            table.clear()
            table.update(entries)
        for layer, drawn in draws.items():
            layer.drawn = drawn


def as_list(outputs: Any) -> list[Any]:
    """What an IRModule returned, as one value for each output."""
    return list(outputs) if isinstance(outputs, tuple) else [outputs]
