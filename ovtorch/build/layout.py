"""When an eager model runs channels-last.

On the CPU that takes up to half the time off inference in networks with depthwise convolutions. It gives dense ones
nothing, and slows down most backward passes.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ovtorch.ir.graph import Graph
from ovtorch.kernels.eager import is_untraced


def gains_from_channels_last(graph: Graph) -> bool:
    """Not with quantizers, which would turn the other rounding into whole steps."""
    types = {node.type for node in graph}
    return "GroupConvolution" in types and types.isdisjoint({"FakeQuantize", "FakeConvert"})


def may_change_layout(model: nn.Module, inputs: Sequence[Any]) -> bool:
    """Whether this call is plain inference, in which no code but ours sees the tensors."""
    if torch.is_grad_enabled() or not is_untraced(*inputs) or nn.modules.module._global_forward_hooks:
        return False
    return all(x.is_cpu for x in inputs) and all(map(is_plain, model.children()))


def channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x


def is_plain(module: nn.Module) -> bool:
    """False if a user wrote, parametrized or hooked the module or one inside it."""
    return is_ours(module) and all(child is None or is_plain(child) for child in module._modules.values())


def is_ours(module: nn.Module) -> bool:
    stock = type(module).__module__.startswith(("ovtorch.", "torch.nn.modules."))
    return stock and not (module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module))
