"""Fourier transforms. A complex number travels as a last axis of its two parts."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.ops.base import HostInt, HostInts, Kind
from ovtorch.ops.normalization import at_least_f32
from ovtorch.ops.registry import register_op
from ovtorch.ops.tables import FLOATS, FloatOp, Rows, define


def _complex(pairs: Tensor) -> Tensor:
    return torch.complex(*pairs.unbind(-1))


def _pairs(x: Tensor) -> Tensor:
    return torch.view_as_real(x.resolve_conj())


class Transform(FloatOp):
    function: Callable[[Tensor, list[int] | None, list[int]], Tensor]

    def forward(self, x: Tensor, axes: HostInts, sizes: HostInts | None = None) -> Tensor:
        return self.function(at_least_f32(x), sizes, axes).to(x.dtype)


def _dft(x: Tensor, sizes: list[int] | None, axes: list[int]) -> Tensor:
    return _pairs(torch.fft.fftn(_complex(x), sizes, axes))


def _idft(x: Tensor, sizes: list[int] | None, axes: list[int]) -> Tensor:
    return _pairs(torch.fft.ifftn(_complex(x), sizes, axes))


def _rdft(x: Tensor, sizes: list[int] | None, axes: list[int]) -> Tensor:
    return _pairs(torch.fft.rfftn(x, sizes, axes))


def _irdft(x: Tensor, sizes: list[int] | None, axes: list[int]) -> Tensor:
    return torch.fft.irfftn(_complex(x), sizes, axes)


_TRANSFORMS: Rows = {"DFT": ("v7", _dft), "IDFT": ("v7", _idft), "RDFT": ("v9", _rdft), "IRDFT": ("v9", _irdft)}
globals().update(define(Transform, Kind.OPAQUE, FLOATS, _TRANSFORMS))


def _centered(window: Tensor, frame_size: int) -> Tensor:
    missing = frame_size - window.shape[0]
    return F.pad(at_least_f32(window), [missing // 2, missing - missing // 2])


@register_op("STFT", "v15")
class STFT(FloatOp):
    @dataclass(frozen=True)
    class Attributes:
        transpose_frames: bool = False

    def forward(self, signal: Tensor, window: Tensor, frame_size: HostInt, frame_step: HostInt) -> Tensor:
        spectra = _pairs(torch.fft.rfft(signal.unfold(-1, frame_size, frame_step) * _centered(window, frame_size)))
        return (spectra.transpose(-2, -3) if self.attrs.transpose_frames else spectra).to(signal.dtype)


@register_op("ISTFT", "v16")
class ISTFT(FloatOp):
    """Samples that no window covers are zero, where `torch.istft` raises."""

    @dataclass(frozen=True)
    class Attributes:
        center: bool = False
        normalized: bool = False

    def forward(
        self, spectra: Tensor, window: Tensor, frame_size: HostInt, frame_step: HostInt, length: HostInt | None = None
    ) -> Tensor:
        window = _centered(window, frame_size)
        norm = "ortho" if self.attrs.normalized else "backward"
        frames = torch.fft.irfft(_complex(at_least_f32(spectra)).mT, frame_size, norm=norm) * window
        weights = _overlap_add(window.square().expand(frames.shape[-2:]), frame_step)
        signal = _overlap_add(frames, frame_step) / weights.masked_fill(weights == 0, 1)
        margin = frame_size // 2 if self.attrs.center else 0
        extension = -margin if length is None else length + margin - signal.shape[-1]
        return F.pad(signal, [-margin, extension]).to(spectra.dtype)


def _overlap_add(frames: Tensor, step: int) -> Tensor:
    count, size = frames.shape[-2:]
    positions = torch.arange((count - 1) * step + size, device=frames.device)
    signal = frames.new_zeros(*frames.shape[:-2], positions.shape[0])
    return signal.index_add(-1, positions.unfold(0, size, step).flatten(), frames.flatten(-2))
