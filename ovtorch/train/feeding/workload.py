"""How much a model computes, which decides whether a faster way repays its setup."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn


@dataclass
class Workload:
    """Of the convolutions and linear layers."""

    products: int = 0
    weights: int = 0
    outputs: int = 0

    def _add(self, layer: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        shape = layer.weight.shape
        self.products += (inputs[0] if getattr(layer, "transposed", False) else output).numel() * math.prod(shape[1:])
        self.weights += math.prod(shape)
        self.outputs += output.numel()


@contextmanager
def counting_work(model: nn.Module) -> Iterator[Workload]:
    """That of the calls inside the block."""
    work = Workload()
    with ExitStack() as hooks:
        for layer in model.modules():
            if isinstance(layer, nn.Linear | nn.modules.conv._ConvNd):
                hooks.enter_context(layer.register_forward_hook(work._add))
        yield work
