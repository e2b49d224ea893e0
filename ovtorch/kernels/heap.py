"""When freed memory goes back to the system. Only glibc can be told."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None
_GLIBC = _LIBC if hasattr(_LIBC, "malloc_trim") else None
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # of mallopt(3)
# Setting any of them stops glibc from raising the thresholds by itself. This is where it would have got to.
_USUAL = {_TRIM_THRESHOLD: 64 << 20, _MMAP_THRESHOLD: 32 << 20, _MMAP_MAX: 65536}


def release_freed_memory() -> None:
    """glibc keeps the gaps that freed tensors leave, and often can't fit a tensor of the same size into one.

    In a checkpointed decoder, those gaps grow with each layer as if its activations had been kept.
    """
    if _GLIBC and not torch.compiler.is_compiling():
        _GLIBC.malloc_trim(0)


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """For work that repeats. Each step would otherwise give its pages back, and fault them in again."""
    if not _GLIBC:
        yield
        return
    _GLIBC.mallopt(_MMAP_MAX, 0)
    _GLIBC.mallopt(_TRIM_THRESHOLD, -1)
    try:
        yield
    finally:
        for parameter, value in _USUAL.items():
            _GLIBC.mallopt(parameter, value)
        release_freed_memory()
