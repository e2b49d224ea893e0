"""What both ways of choosing kernels for the CPU share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ovtorch.freezing.flat import Flat, callee
from ovtorch.freezing.moves import fixed_pads, op_type
from ovtorch.freezing.stages import Tail, TailFinder
from ovtorch.kernels.frozen.base import Border, Grid, Kernel, Window
from ovtorch.layers import stock
from ovtorch.ops.padding import Pads
from ovtorch.program.nodes import Call, Var

_BORDERS: dict[str, Border] = {"reflect": "reflect", "edge": "replicate"}


class Chooser:
    """Replaces layers, with the elementwise calls after them, by kernels that compute in `dtype`."""

    def __init__(self, flat: Flat, grids: dict[Var, Grid], dtype: torch.dtype) -> None:
        self.flat, self.grids, self.dtype = flat, grids, dtype

    def rules(self) -> Sequence[Callable[[Call, Var], None]]:
        """Each gets every call on floats, with the first tensor that it reads."""
        raise NotImplementedError

    def run(self) -> None:
        for rule in self.rules():
            for call in self.flat:
                x = next((var for var in call.reads if not var.host), None)
                if x and call.outputs and self._holds_floats(x):
                    rule(call, x)

    def _holds_floats(self, x: Var) -> bool:
        example = self.flat.examples[x]
        return (
            isinstance(example, Tensor) and example.dtype == self.flat.dtype and min(example.ndim, example.numel()) > 0
        )

    def tail(self, call: Call, axis: int, *, takes_others: bool = True) -> Tail:
        y = call.outputs[0]
        return TailFinder(self.flat, self.flat.examples[y], axis, self.dtype, takes_others).after(y)

    def put(self, kernel: Kernel, calls: Sequence[Call], tail: Tail, *args: Any) -> None:
        self.flat.replace([*calls, *tail.calls], Call(kernel, (*args, *tail.others)))

    def convolution(self, call: Call, x: Var) -> tuple[Window, list[Call], Var] | None:
        """If the call is one: its window, the calls that make it up with its padding, and their input."""
        layer = callee(call)
        if (
            not isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Conv3d)
            or layer.padding_mode != "zeros"
            or isinstance(layer.padding, str)
        ):
            return None
        if self.flat.examples[x].ndim != len(layer.kernel_size) + 2 or not layer.weight.numel():
            return None
        even = Pads(layer.padding, layer.padding).flat
        window = Window(layer.kernel_size, layer.stride, layer.dilation, lambda _: even, layer.groups)
        before = self.flat.producer(x)
        if before and self.flat.is_read_once(before) and not any(even) and (padded := _with_padding(window, before)):
            return padded, [before, call], before.args[0]
        return window, [call], x


def _with_padding(window: Window, pad: Call) -> Window | None:
    if isinstance(same := callee(pad), stock.SamePad):
        return replace(window, pads=lambda sizes: same.window.pads(sizes, same.kernel).flat)
    if len(pad.reads) != 1 or pad.args[0] is not pad.reads[0]:
        return None
    if pad.target is F.pad:
        pads, border = pad.args[1], window.border
    elif op_type(pad) == "Pad" and pad.target.attrs.pad_mode in _BORDERS and min(pads := fixed_pads(pad) or [-1]) >= 0:
        border = _BORDERS[pad.target.attrs.pad_mode]
    else:
        return None
    spatial = pads[: 2 * len(window.kernel)]
    return None if any(pads[len(spatial) :]) else replace(window, pads=lambda _: spatial, border=border)
