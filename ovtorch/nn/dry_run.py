"""Running a model for our own purposes, so that its owner sees no trace of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from ovtorch.nn.module import IRModule
from ovtorch.ops.randomness import RandomUniform


@contextmanager
def dry_run(model: nn.Module) -> Iterator[None]:
    """Eval mode, a fresh state and no gradients. Modes, state and the random generator are put back afterwards."""
    modes = {module: module.training for module in model.modules()}
    variables = [variable for module in modes if isinstance(module, IRModule) for variable in module._state.values()]
    states = [variable.value for variable in variables]
    draws = {module: module.drawn for module in modes if isinstance(module, RandomUniform)}
    try:
        model.eval()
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
        for layer, drawn in draws.items():
            layer.drawn = drawn


def as_list(outputs: Any) -> list[Any]:
    """What an IRModule returned, as one value for each output."""
    return list(outputs) if isinstance(outputs, tuple) else [outputs]
