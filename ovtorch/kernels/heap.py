"""Giving freed memory back to the system."""

import ctypes
import sys

import torch

_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None  # only glibc has it


def release_freed_memory() -> None:
    """glibc keeps the gaps that freed tensors leave, and often can't fit a tensor of the same size into one.

    In a checkpointed decoder, those gaps grow with each layer as if its activations had been kept.
    """
    if _TRIM and not torch.compiler.is_compiling():
        _TRIM(0)
