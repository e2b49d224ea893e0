"""Loops whose length is a dynamic size, for `torch.export`, which would unroll them for one length."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Tensors = Sequence[Tensor]


def is_open_length(count: int) -> bool:
    """Whether an export is being traced in which `count` is not fixed."""
    return torch.compiler.is_exporting() and not torch.compiler.is_dynamo_compiling() and not str(count).isdigit()


def scan(step: Callable[[Tensors, Tensors], tuple[Tensors, Tensors]], state: Tensors, inputs: Tensors) -> Tensors:
    """`state, outputs = step(state, row)` for each row of `inputs`. Gives the last state, then the stacked outputs."""
    from torch._higher_order_ops.scan import scan as torch_scan

    def own_memory(tensors: Tensors) -> list[Tensor]:
        return [tensor.clone(memory_format=torch.contiguous_format) for tensor in tensors]

    def body(state: Tensors, row: Tensors) -> tuple[Tensors, Tensors]:
        state, outputs = step(state, row)
        return own_memory(state), own_memory(outputs)

    last, outputs = torch_scan(body, own_memory(state), own_memory(inputs))
    return *last, *outputs
