"""A linear layer on packed weights, which never keeps them as floats and unpacks only a block of rows at a time."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ovtorch.kernels import eager
from ovtorch.layers.weight_quantizers import WeightQuantizer

# Writing floats to memory costs as much as multiplying them with thirty tokens, so for few tokens a block is to stay in
# the core's cache. For many, larger blocks multiply faster.
_LEAST_WEIGHTS, _WEIGHTS_PER_TOKEN, _MOST_WEIGHTS = 1 << 18, 1 << 11, 1 << 22
_LEAST_ROWS = 256
_WEIGHTS_OFF_CPU = 1 << 26  # each block costs some launches there


class PackedLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, input: Tensor, bias: Tensor | None, quantizer: WeightQuantizer) -> Tensor:
        ctx.quantizer, outputs, output = quantizer, quantizer.weight_shape[0], None
        for rows, block in _blocks(quantizer, input):
            part = eager.linear(input, block, None if bias is None else bias[rows])
            if len(block) == outputs:
                return part.detach()  # autograd forbids writing to a view that a Function returns
            if output is None:
                output = part.new_empty(*part.shape[:-1], outputs)
            output[..., rows] = part
        assert output is not None
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        for_input, for_bias, _ = ctx.needs_input_grad
        total = None
        for rows, block in _blocks(ctx.quantizer, grad) if for_input else ():
            part = eager.linear(grad[..., rows], block.to(grad.dtype).T, None)
            total = part.to(torch.promote_types(part.dtype, torch.float32)) if total is None else total.add_(part)
        return total, grad.reshape(-1, grad.size(-1)).sum(0) if for_bias else None, None


def _blocks(quantizer: WeightQuantizer, tokens: Tensor) -> Iterator[tuple[slice, Tensor]]:
    wanted = max(_LEAST_WEIGHTS * torch.get_num_threads(), _WEIGHTS_PER_TOKEN * tokens.shape[:-1].numel())
    weights = min(wanted, _MOST_WEIGHTS) if tokens.is_cpu else _WEIGHTS_OFF_CPU
    start = 0
    for block in quantizer.blocks(max(weights // quantizer.weight_shape[1] // 64 * 64, _LEAST_ROWS)):
        yield slice(start, start := start + len(block)), block
