"""The few modules that the builder needs beside torch's own. None changes the geometry of the layer that it extends."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ovtorch.ir.types import ElementType
from ovtorch.kernels import eager
from ovtorch.ops.base import FactoryOp
from ovtorch.ops.padding import Window


class Linear(nn.Linear):
    """For weights large enough that another kernel pays."""

    LEAST_WEIGHTS = 1 << 17

    def forward(self, input: Tensor) -> Tensor:
        return eager.linear(input, self.weight, self.bias)


class Embedding(nn.Embedding):
    """As in the IR's Gather, a negative id counts from the end and one out of range gives zeros."""

    def reset_parameters(self) -> None:
        if not self.weight.is_meta:  # there, drawing numbers would import torch's compiler
            super().reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        ids, rows = input.long(), self.num_embeddings
        outside = (ids < -rows) | (ids >= rows)
        return self._look_up(ids % rows).masked_fill(outside.unsqueeze(-1), 0)

    def _look_up(self, ids: Tensor) -> Tensor:
        return super().forward(ids)


class _FrozenStatistics(nn.modules.batchnorm._BatchNorm):
    """Normalises with the file's statistics in training too, so that `.train()` changes no numbers."""

    def forward(self, input: Tensor) -> Tensor:
        return F.batch_norm(input, self.running_mean, self.running_var, self.weight, self.bias, False, 0.0, self.eps)


class FrozenBatchNorm1d(_FrozenStatistics, nn.BatchNorm1d):
    pass


class FrozenBatchNorm2d(_FrozenStatistics, nn.BatchNorm2d):
    pass


class FrozenBatchNorm3d(_FrozenStatistics, nn.BatchNorm3d):
    pass


class SamePad(nn.Module):
    """The padding of a strided `same_*` convolution, which depends on the input's size."""

    def __init__(self, window: Window, kernel: Sequence[int]) -> None:
        super().__init__()
        self.window, self.kernel = window, tuple(kernel)

    def forward(self, x: Tensor) -> Tensor:
        return self.window.pads(x.shape[2:], self.kernel).apply(x)


class FromSizes(FactoryOp):
    """Shape arithmetic that is wanted as a tensor after all."""

    def __init__(self, element_type: ElementType, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.element_type, self.shape = element_type, shape

    def forward(self, elements: list[float]) -> Tensor:
        dtype, device = self.dtype_for(self.element_type), self.anchor.device
        # Filling on the device needs no copy from the host, and takes symbolic sizes.
        return torch.stack([torch.full((), e, dtype=dtype, device=device) for e in elements]).reshape(self.shape)
