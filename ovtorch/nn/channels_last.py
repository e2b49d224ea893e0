"""When an eager model runs channels-last.

On the CPU that takes up to half the time off inference in networks with depthwise convolutions. It gives dense ones
nothing, and slows down most backward passes.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ovtorch.graph.query import QUANTIZERS
from ovtorch.ir.graph import Graph
from ovtorch.kernels.eager import is_untraced
from ovtorch.nn.customization import is_plain


def gains_from_channels_last(graph: Graph) -> bool:
    """Not with quantizers, which would turn the other rounding into whole steps."""
    types = {node.type for node in graph}
    return "GroupConvolution" in types and types.isdisjoint(QUANTIZERS)


def may_change_layout(model: nn.Module, inputs: Sequence[Any]) -> bool:
    """Whether this call is plain inference, in which no code but ours sees the tensors."""
    if torch.is_grad_enabled() or not is_untraced(*inputs) or nn.modules.module._global_forward_hooks:
        return False
    return all(x.is_cpu for x in inputs) and all(map(is_plain, model.children()))


def channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x
