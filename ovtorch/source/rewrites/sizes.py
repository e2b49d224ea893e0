"""Shape arithmetic that is wanted as a tensor."""

from typing import Any

import torch
from torch import Tensor

from ovtorch.graph.pattern import Match, anything, apply
from ovtorch.layers.stock import FromSizes
from ovtorch.program.nodes import Var, call
from ovtorch.source.rewrites.flow import Flow, Rules

spell_sizes = Rules()


@spell_sizes.rule(apply(FromSizes, anything.named("elements")))
def _from_sizes(flow: Flow, found: Match, out: Var) -> Any:
    """Unlike `torch.tensor`, `new_full` keeps a size open when the model is traced."""
    layer, elements = found.nodes[0].target.held, found["elements"]
    like, dtype = flow.tensor_behind(elements), layer.element_type.compute_dtype
    if len(elements) == 1:
        return call(Tensor.new_full, like, layer.shape, elements[0], dtype=dtype)
    stacked = call(torch.stack, [call(Tensor.new_full, like, (), each, dtype=dtype) for each in elements])
    return stacked if len(layer.shape) == 1 else call(Tensor.reshape, stacked, *layer.shape)
