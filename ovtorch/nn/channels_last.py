"""When an eager model runs channels-last.

On the CPU that takes up to half the time off inference in networks with depthwise convolutions. It gives dense ones
nothing. A training step on a batch of images gains about a fifth with either kind.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from ovtorch.graph.query import CONVOLUTIONS, QUANTIZERS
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


@contextmanager
def training_channels_last(model: nn.Module, graph: Graph, *, calibrates: bool = False) -> Iterator[None]:
    """Inside the block, training steps on the CPU run channels-last. If it `calibrates`, so do calls in eval mode.

    Not if the model has hooks or modules of the user's, whose `view` would fail. Hooks added inside must allow for it.
    The outputs keep the usual layout.
    """

    def reorder_images(model: nn.Module, args: Any, kwargs: Any) -> Any:
        applies = model.training or calibrates
        return pytree.tree_map_only(_is_planar_on_cpu, channels_last, (args, kwargs)) if applies else None

    def restore_order(model: nn.Module, _: Any, outputs: Any) -> Any:
        return pytree.tree_map_only(Tensor, Tensor.contiguous, outputs) if model.training or calibrates else None

    with ExitStack() as hooks:
        is_private = all(map(is_plain, model.children())) and not nn.modules.module._global_forward_hooks
        if is_private and any(node.type in CONVOLUTIONS for node in graph):
            hooks.enter_context(model.register_forward_pre_hook(reorder_images, with_kwargs=True))
            hooks.enter_context(model.register_forward_hook(restore_order, prepend=True))
        yield


def _is_planar_on_cpu(x: Any) -> bool:
    """An input with its channels last already becomes channels-last through the graph's own Transpose."""
    return isinstance(x, Tensor) and x.is_cpu and x.ndim == 4 and x.size(1) <= x.size(3)


def channels_last(x: Tensor) -> Tensor:
    return x.to(memory_format=torch.channels_last) if x.ndim == 4 else x
