"""A linear layer on packed weights, which never keeps them as floats and unpacks at most a block of rows at a time."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ovtorch.kernels import eager
from ovtorch.layers.weight_quantizers import WeightQuantizer

# In a block. On the CPU a larger one comes fresh from the system, which is slow; elsewhere each costs some launches.
_WEIGHTS_ON_CPU, _WEIGHTS_ELSEWHERE = 1 << 22, 1 << 26


class PackedLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, input: Tensor, bias: Tensor | None, quantizer: WeightQuantizer) -> Tensor:
        ctx.quantizer = quantizer
        if (output := quantizer.multiply(input, transposed=True)) is not None:
            return output if bias is None else output.add_(bias)
        parts = [eager.linear(input, block, None if bias is None else bias[rows]) for rows, block in _blocks(quantizer)]
        return torch.cat(parts, -1) if parts[1:] else parts[0].detach()  # nobody could write to a view from here

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        for_input, for_bias, _ = ctx.needs_input_grad
        return (
            _input_gradient(ctx.quantizer, grad) if for_input else None,
            grad.reshape(-1, grad.size(-1)).sum(0) if for_bias else None,
            None,
        )


def _input_gradient(quantizer: WeightQuantizer, grad: Tensor) -> Tensor:
    if (product := quantizer.multiply(grad, transposed=False)) is not None:
        return product
    parts = (eager.linear(grad[..., rows], block.to(grad.dtype).T, None) for rows, block in _blocks(quantizer))
    return sum(parts, next(parts).to(torch.promote_types(grad.dtype, torch.float32)))


def _blocks(quantizer: WeightQuantizer) -> Iterator[tuple[slice, Tensor]]:
    weights = _WEIGHTS_ON_CPU if quantizer.anchor.is_cpu else _WEIGHTS_ELSEWHERE
    return quantizer.blocks(max(weights // quantizer.weight_shape[1], 1))
