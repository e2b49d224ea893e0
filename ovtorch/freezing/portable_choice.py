"""Choosing among torch's own kernels, where the native ones can't be had or are slower."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn

from ovtorch.freezing.choice import Chooser
from ovtorch.freezing.flat import callee
from ovtorch.freezing.weights import as_codes, as_int8, floats_of
from ovtorch.kernels.frozen import integer, portable
from ovtorch.kernels.frozen.base import Kernel, Stage, Window
from ovtorch.program.nodes import Call, Var

# Multiplications in a call, from which oneDNN repays the 50 to 100 µs that it takes to find its kernel.
_WORTH_ONEDNN = 1 << 20


class PortableChooser(Chooser):
    def rules(self) -> Sequence[Callable[[Call, Var], None]]:
        return self._convolution, self._linear

    def _convolution(self, call: Call, x: Var) -> None:
        found = self.convolution(call, x)
        if not (found and isinstance(layer := call.target, nn.Conv2d) and portable.has_onednn(self.dtype)):
            return
        (window, calls, x), tail = found, self.tail(call, 1)
        kernel = self._integer(call, x, tail.stages, window) or portable.OneDnnConv2d(
            tail.stages, floats_of(layer), layer.bias, window, self.flat.examples[x]
        )
        self.put(kernel, calls, tail, x)

    def _linear(self, call: Call, x: Var) -> None:
        if isinstance(layer := callee(call), nn.Linear) and layer.weight.numel():
            tail = self.tail(call, -1)
            self.put(self._integer(call, x, tail.stages, None) or self._product(call, x, tail.stages), [call], tail, x)

    def _product(self, call: Call, x: Var, stages: Sequence[Stage]) -> Kernel:
        layer: Any = call.target
        if self.dtype == torch.bfloat16 and (codes := as_codes(layer)) and portable.Int4Linear.takes(codes):
            return portable.Int4Linear(stages, codes, layer.bias)
        if self._is_large(call) and portable.has_onednn(self.dtype):
            return portable.OneDnnLinear(stages, floats_of(layer), layer.bias, self.flat.examples[x])
        return portable.Linear(stages, floats_of(layer), layer.bias)

    def _integer(self, call: Call, x: Var, stages: Sequence[Stage], window: Window | None) -> Kernel | None:
        grid = self.grids.get(x)
        if not (grid and grid.is_uniform and grid.has_zero and self.dtype == torch.float32 and self._is_large(call)):
            return None
        if not (weight := as_int8(call.target)) or not integer.onednn_is_exact(int(weight.values.int().abs().max())):
            return None
        return integer.OneDnnInteger(stages, weight, call.target.bias, window, grid, self.flat.examples[x])

    def _is_large(self, call: Call) -> bool:
        return self.flat.examples[call.outputs[0]].numel() * math.prod(call.target.weight.shape[1:]) >= _WORTH_ONEDNN
