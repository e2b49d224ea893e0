"""Frozen layers made of torch's own kernels, for where there is no C++ compiler and for 16-bit floats."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.kernels.frozen.base import Codes, Kernel, Stage, Window, run_stages

_POST_OPS = {"silu": "swish", "hardswish": "hardswish", "sigmoid": "sigmoid", "tanh": "tanh"}
_INT4_GRIDS = (32, 64, 128, 256)


def has_onednn(dtype: torch.dtype) -> bool:
    ops = torch.ops.mkldnn
    if not (torch.backends.mkldnn.is_available() and hasattr(ops, "_convolution_pointwise")):
        return False
    return dtype == torch.float32 or (dtype == torch.bfloat16 and ops._is_mkldnn_bf16_supported())


def split_pads(window: Window, x: Tensor) -> tuple[Tensor, list[int]]:
    """`x` with any uneven padding applied, and the padding that is left to the convolution."""
    left, right, top, bottom = window.pads(x.shape[2:])
    is_even = window.border == "constant" and left == right >= 0 and top == bottom >= 0
    return (x, [top, left]) if is_even else (window.padded(x), [0, 0])


def _as_post_op(stage: Stage) -> str:
    return "relu" if stage.equals("clamp_min", 0) else _POST_OPS.get(stage.op, "none")


class OneDnnConv2d(Kernel):
    """oneDNN takes an activation, or a residual and a ReLU, into the convolution. Other stages follow in place."""

    def __init__(self, stages: Sequence[Stage], weight: Tensor, bias: Tensor | None, window: Window, x: Tensor) -> None:
        super().__init__(stages)
        self.window, self.bias = window, None if bias is None else bias.clone()
        self.geometry = list(window.stride), list(window.dilation), window.groups
        x, padding = split_pads(window, x)
        self.weight = torch.ops.mkldnn._reorder_convolution_weight(weight.clone(), padding, *self.geometry, x.shape)
        self.adds = any(stage.op == "add" and stage.other == 0 for stage in stages[:1])
        self.activation = next(map(_as_post_op, stages[self.adds :]), "none")
        self.activation = self.activation if self.activation == "relu" or not self.adds else "none"
        self.rest = self.stages[self.adds + (self.activation != "none") :]

    def __call__(self, x: Tensor, *others: Tensor) -> Tensor:
        convolve, args = torch.ops.mkldnn._convolution_pointwise, self._arguments(x)
        if not self.adds:
            return run_stages(self.rest, convolve.default(*args, self.activation, [], ""), others)
        # torch 2.11 can't tell the layout of a residual with one pixel.
        if others[0].shape != self._output_shape(x) or others[0].shape[2:] == (1, 1):
            return super().__call__(x, *others)
        other = others[0].contiguous(memory_format=torch.channels_last)
        activation = None if self.activation == "none" else self.activation
        y = convolve.binary(args[0], other, *args[1:], "add", None, activation, [], "")
        return run_stages(self.rest, y, others)

    def layer(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._convolution_pointwise.default(*self._arguments(x), "none", [], "")

    def _arguments(self, x: Tensor) -> tuple[object, ...]:
        x, padding = split_pads(self.window, x)
        return x.contiguous(memory_format=torch.channels_last), self.weight, self.bias, padding, *self.geometry

    def _output_shape(self, x: Tensor) -> tuple[int, ...]:
        return x.size(0), self.weight.size(0), *(axis.output for axis in self.window.axes(x.shape[2:]))


class OneDnnLinear(Kernel):
    def __init__(self, stages: Sequence[Stage], weight: Tensor, bias: Tensor | None, x: Tensor) -> None:
        super().__init__(stages)
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight.clone(), x.numel() // x.size(-1))
        self.bias = None if bias is None else bias.clone()

    def layer(self, x: Tensor) -> Tensor:
        y = torch.ops.mkldnn._linear_pointwise.default(
            x.reshape(-1, x.size(-1)), self.weight, self.bias, "none", [], ""
        )
        return y.view(*x.shape[:-1], y.size(1))


class Int4Linear(Kernel):
    """torch's packed product, which is vectorised for bf16 only."""

    def __init__(self, stages: Sequence[Stage], weight: Codes, bias: Tensor | None) -> None:
        super().__init__(stages if bias is None else (Stage("add", bias.clone()), *stages))
        self.weight = torch._convert_weight_to_int4pack_for_cpu(weight.codes.flatten(1).int(), 1)
        middle = (8 - weight.zero_point) * weight.scale  # the kernel counts from the code 8
        self.grids = torch.stack([weight.scale.T, middle.T], -1).bfloat16().contiguous()
        self.grid_size = weight.codes.size(2)

    @staticmethod
    def takes(weight: Codes) -> bool:
        return weight.bits == 4 and weight.codes.size(0) % 16 == 0 and weight.codes.size(2) in _INT4_GRIDS

    def layer(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.size(-1)).contiguous()
        y = torch._weight_int4pack_mm_for_cpu(rows, self.weight, self.grid_size, self.grids)
        return y.view(*x.shape[:-1], y.size(1))


class Linear(Kernel):
    def __init__(self, stages: Sequence[Stage], weight: Tensor, bias: Tensor | None) -> None:
        super().__init__(stages)
        self.weight, self.bias = weight.clone(), None if bias is None else bias.clone()

    def layer(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight, self.bias)
