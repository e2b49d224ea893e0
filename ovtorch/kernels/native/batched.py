"""Products of two activations."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ovtorch.kernels.frozen.base import Stage
from ovtorch.kernels.native import layout, operands
from ovtorch.kernels.native import library as c
from ovtorch.kernels.native.epilogue import epilogue
from ovtorch.kernels.native.kernel import NativeKernel
from ovtorch.kernels.native.plan import Planner, Unplannable


class BatchedProduct(NativeKernel):
    """With the axis -2 it computes `(b.mT @ a.mT).mT`, which spares a transposed `b` its copy."""

    arity = 2

    def __init__(self, stages: Sequence[Stage], axis: int = -1) -> None:
        super().__init__(stages)
        self.axis = axis

    @staticmethod
    def takes(a: Tensor, b: Tensor) -> bool:
        """Not if either broadcasts."""
        return a.ndim == b.ndim > 1 and (*a.shape[:-2], a.size(-1)) == b.shape[:-1] and b.numel() > 0

    def layer(self, x: Tensor, *second: Tensor) -> Tensor:
        return torch.matmul(x, *second)

    def shape(self, given: torch.Size, *second: Tensor) -> Sequence[int]:
        (b,) = second
        if not self.takes(b.new_empty(given), b):
            raise Unplannable
        return *given[:-1], b.size(-1)

    def emit(
        self, planner: Planner, x: Tensor, y: Tensor, stages: Sequence[Stage], others: Sequence[Tensor], *second: Tensor
    ) -> None:
        (b,) = second
        x, matrices = (x, b) if self.axis == -1 else (b.mT, x)
        x, matrices = layout.stored_as(planner, x, dtype=torch.float32), layout.in_whole_vectors(planner, matrices)
        parameters = c.Batched(
            operands.rows(planner, x),
            planner.operand(matrices, matrices.stride(-2)),
            operands.tiling(planner, y.numel() // y.size(-1), y.size(-1)),
            epilogue(planner, x, y, stages, others),
            *x.shape[-2:],
        )
        planner.add("batched", parameters, operands.work_of(planner, y, x.size(-1) + 12))
