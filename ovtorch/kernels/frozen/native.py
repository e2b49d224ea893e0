"""The kernels of `native.cpp`, for f32 on the CPU. That code trusts its sizes, so they are all checked here."""

import ctypes
import math
from collections.abc import Callable, Sequence
from ctypes import c_float, c_int, c_int64, c_void_p
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.kernels.compiler import Source
from ovtorch.kernels.frozen.base import STAGES, Axis, Codes, Kernel, Stage, Window, run_stages
from ovtorch.kernels.suppression import boxes_at, groups_of

_GRAIN = 1 << 16  # multiplications below which waking other threads costs more than it saves
_LAYER = (c_void_p, c_void_p, c_void_p, c_void_p, c_int)
_SIGNATURES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("dense", "depthwise", "max_pool", "pointwise"), _LAYER),
    "rms_norm": (c_void_p, c_void_p, c_void_p, c_int64, c_int64, c_float, c_int),
    "suppress": (c_void_p, c_void_p, c_void_p, c_int64, c_float),
    "encode": (c_void_p, c_void_p, c_int64, c_float, c_float, c_int),
}

native_library = Source(Path(__file__).with_name("native.cpp"), ("-ffp-contract=fast",), _SIGNATURES).library


class _Stage(ctypes.Structure):
    _fields_ = (("op", c_int64), ("operand", c_void_p))


class _Layer(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("weights", "grids", "scales", "offsets", "bias", "stages")),
        *((name, c_int64) for name in ("stage_count", "bits", "grid_size", "padding", "groups", "inputs")),
        *((name, c_int64) for name in ("outputs", "vectors", "batch")),
        *((name, c_int64 * 6) for name in ("h", "w")),
    )


class _Plan(NamedTuple):
    """A call for one shape of input."""

    given: torch.Size | None
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    layer: _Layer | None = None
    address: int = 0  # of `layer`; 0 if the output is empty
    parallel: bool = False


class NativeKernel(Kernel):
    """With a `window`, channels are the second axis and the output is channels-last. Without, they are the last."""

    def __init__(
        self,
        library: ctypes.CDLL,
        name: str,
        stages: Sequence[Stage],
        channels: tuple[int, int],
        window: Window | None = None,
        bias: Tensor | float | None = None,
    ) -> None:
        super().__init__(stages)
        self.function, self.window, (self.inputs, self.outputs) = getattr(library, name), window, channels
        groups = window.groups if window and name == "dense" else 1
        needed = -(-self.outputs // groups // library.lanes())
        self.panels = -(-needed // library.vectors())
        vectors = -(-needed // self.panels)
        self.width = vectors * library.lanes()
        self.cost = math.prod(window.kernel if window else ()) * (self.inputs // groups if name == "dense" else 8)
        self.least_rank = max((stage.operand.ndim for stage in stages if stage.operand is not None), default=0)
        self.held: list[Tensor] = []
        self.table = (_Stage * len(stages))(
            *(
                _Stage(list(STAGES).index(s.op), None if s.operand is None else self._per_channel(s.operand))
                for s in stages
            )
        )
        self.fields: dict[str, int] = {
            "bias": self._per_channel(torch.as_tensor(0.0 if bias is None else bias)),
            "stages": ctypes.addressof(self.table),
            "groups": groups,
            "inputs": self.inputs // groups,
            "outputs": self.outputs // groups,
            "vectors": vectors,
        }
        self.plan = _Plan(None)

    def __call__(self, x: Tensor, other: Tensor | None = None) -> Tensor:
        plan = self.plan
        if x.shape != plan.given:
            plan = self.plan = self._plan(x.shape, len(self.stages))
        if other is None and x.ndim >= self.least_rank:
            return self._run(plan, x, 0)
        if other is not None and other.shape == plan.shape and x.ndim >= self.least_rank:
            other = self._in_order(other)
            return self._run(plan, x, other.data_ptr())
        return super().__call__(x, other)  # a stage broadcasts

    def layer(self, x: Tensor) -> Tensor:
        return self._run(self._plan(x.shape, 0), x, 0)

    def _run(self, plan: _Plan, x: Tensor, other: int) -> Tensor:
        x = self._in_order(x)
        y = x.new_empty_strided(plan.shape, plan.strides)
        if plan.address:
            threads = torch.get_num_threads() if plan.parallel else 1
            self.function(plan.address, x.data_ptr(), other, y.data_ptr(), threads)
        return y

    def _in_order(self, x: Tensor) -> Tensor:
        """A tensor whose memory has the channels last."""
        if x.dtype is not torch.float32 or not x.is_cpu:
            raise RuntimeError(f"expected float32 on the CPU, but got {x.dtype} on {x.device}")
        if self.window is None:
            return x.contiguous()
        return x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x.movedim(1, -1).contiguous()

    def _plan(self, given: torch.Size, stage_count: int) -> _Plan:
        window, axes = self.window, [Axis(1, 1)] * 2
        fits = len(given) == len(window.kernel) + 2 if window else len(given) > 0
        if not fits or given[1 if window else -1] != self.inputs:
            raise RuntimeError(f"expected {self.inputs} channels, but got the shape {list(given)}")
        if window:
            axes += window.axes(given[2:])
            batch, stored = given[0], (given[0], *(axis.output for axis in axes[2:]), self.outputs)
        else:
            axes.append(Axis(rows := math.prod(given[:-1]), rows))
            batch, stored = 1, (*given[:-1], self.outputs)
        output = torch.empty(stored, device="meta")
        output = output.movedim(-1, 1) if window else output
        layer = _Layer(**self.fields, stage_count=stage_count, batch=batch, h=axes[-2], w=axes[-1])
        address = ctypes.addressof(layer) if output.numel() else 0
        return _Plan(given, output.shape, output.stride(), layer, address, output.numel() * self.cost > _GRAIN)

    def _hold(self, tensor: Tensor) -> int:
        self.held.append(tensor.contiguous())
        return self.held[-1].data_ptr()

    def _per_channel(self, values: Tensor, dtype: torch.dtype = torch.float32) -> int:
        """With room for the whole of the last panel."""
        return self._hold(
            F.pad(values.to("cpu", dtype).reshape(-1).expand(self.outputs), [0, self.panels * self.width])
        )

    def _in_panels(self, matrices: Tensor) -> int:
        """[groups, outputs, depth] as [groups, panels, depth, width]."""
        padded = F.pad(matrices, [0, 0, 0, self.panels * self.width - matrices.size(1)])
        return self._hold(padded.unflatten(1, (self.panels, self.width)).mT)


class Dense(NativeKernel):
    """A convolution or, without a window, a linear layer."""

    def __init__(
        self, library: ctypes.CDLL, stages: Sequence[Stage], weight: Tensor, bias: Tensor | None, window: Window | None
    ) -> None:
        groups = window.groups if window else 1
        channels = weight.size(1) * groups, weight.size(0)
        name = "depthwise" if channels == (groups, groups) and groups > 1 else "dense"
        super().__init__(library, name, stages, channels, window, bias)
        rows = weight.movedim(1, -1).flatten(1)
        self.fields["weights"] = self._in_panels(rows.unflatten(0, (self.fields["groups"], -1)))


class PackedLinear(NativeKernel):
    """A linear layer that reads 4 or 8 bits for each weight, and computes in f32."""

    def __init__(self, library: ctypes.CDLL, stages: Sequence[Stage], weight: Codes, bias: Tensor | None) -> None:
        outputs, grids, grid_size = weight.codes.shape
        super().__init__(library, "dense", stages, (grids * grid_size, outputs), None, bias)
        codes = weight.codes.flatten(1)
        codes = codes[:, ::2] | codes[:, 1::2] << 4 if weight.bits == 4 else codes
        self.fields |= {
            "weights": self._in_panels(codes.contiguous().view(torch.int32)[None]),
            "grids": self._in_panels(torch.stack([weight.scale, weight.zero_point], -1).flatten(1)[None].float()),
            "bits": weight.bits,
            "grid_size": grid_size,
        }

    @staticmethod
    def takes(weight: Codes) -> bool:
        return weight.codes.size(2) * weight.bits % 32 == 0


class MaxPool(NativeKernel):
    def __init__(self, library: ctypes.CDLL, stages: Sequence[Stage], channels: int, window: Window) -> None:
        super().__init__(library, "max_pool", stages, (channels, channels), window, -math.inf)


class Pointwise(NativeKernel):
    """Stages on their own, for images or along the last axis."""

    def __init__(self, library: ctypes.CDLL, stages: Sequence[Stage], channels: int, *, on_images: bool) -> None:
        window = Window((1, 1), (1, 1), (1, 1), lambda _: (0, 0, 0, 0)) if on_images else None
        super().__init__(library, "pointwise", stages, (channels, channels), window)

    def __call__(self, x: Tensor, other: Tensor | None = None) -> Tensor:
        shape = x.shape
        fits = len(shape) == 4 and shape[1] == self.inputs if self.window else shape[-1:] == (self.inputs,)
        return super().__call__(x, other) if fits else run_stages(self.stages, x, other, owned=False)


class RMSNorm(Kernel):
    """torch computes this in six passes on the CPU."""

    def __init__(self, library: ctypes.CDLL, weight: Tensor, eps: float) -> None:
        super().__init__(())
        self.function, self.weight, self.eps = library.rms_norm, weight.clone(), eps

    def layer(self, x: Tensor) -> Tensor:
        weight, count = self.weight, x.numel()
        if x.shape[-1:] != weight.shape or x.dtype is not torch.float32 or not x.is_cpu:
            return F.rms_norm(x, weight.shape, weight, self.eps)
        x, width = x.contiguous(), x.shape[-1]
        y, threads = torch.empty_like(x), torch.get_num_threads() if count > _GRAIN else 1
        self.function(x.data_ptr(), weight.data_ptr(), y.data_ptr(), count // width, width, self.eps, threads)
        return y


def suppressor(library: ctypes.CDLL) -> Callable[[Tensor, Tensor, Tensor, float], Tensor]:
    """`suppress` of suppression.py in one call, where that takes hundreds."""

    def suppress(boxes: Tensor, scores: Tensor, picks: Tensor, threshold: float) -> Tensor:
        coordinates = boxes_at(boxes, scores, picks).T.float().contiguous()
        groups = groups_of(picks, scores).contiguous()
        beaten = torch.zeros_like(groups, dtype=torch.int32)
        library.suppress(coordinates.data_ptr(), groups.data_ptr(), beaten.data_ptr(), len(groups), threshold)
        return picks[:, beaten == 0]

    return suppress
