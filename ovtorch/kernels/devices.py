"""Where accelerators compute otherwise than the CPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

_WITHOUT_FLOAT64 = ("mps",)


def dtype_on(device: torch.device, dtype: torch.dtype) -> torch.dtype:
    """`dtype`, or float32 in place of float64 on Apple's GPUs, which can't hold it."""
    return torch.float32 if dtype == torch.float64 and device.type in _WITHOUT_FLOAT64 else dtype


def multiplies_bf16() -> bool:
    """Whether this x86 CPU has instructions for it."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16")) and torch.backends.mkldnn.is_available()


def has_matrix_units() -> bool:
    """Whether the CPU has Intel's AMX."""
    return bool(torch.cpu.get_capabilities().get("amx_bf16"))


@contextmanager
def without_tf32() -> Iterator[None]:
    """True float32 on CUDA, for comparing results. TF32, which is cuDNN's default, is off by about 1e-3."""
    backends: Any = torch.backends
    cudnn, matmul = backends.cudnn, backends.cuda.matmul
    before = {setting: setting.fp32_precision for setting in (cudnn.conv, cudnn.rnn, matmul)}
    try:
        # torch.export reads cuDNN's older switch, and raises if that disagrees with the newer ones, which it sets.
        cudnn.allow_tf32, matmul.fp32_precision = False, "ieee"
        yield
    finally:
        cudnn.allow_tf32 = before[cudnn.conv] == "tf32"
        for setting, precision in before.items():
            setting.fp32_precision = precision
