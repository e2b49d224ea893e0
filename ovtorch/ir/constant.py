"""The data of a Const layer, wherever it is kept."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from io import BufferedIOBase

import numpy as np
import torch
from torch import Tensor

from ovtorch.ir.errors import IRError
from ovtorch.ir.packing import byte_count, decode, encode
from ovtorch.ir.types import ElementType


@dataclass(frozen=True, eq=False)
class Constant(ABC):
    """A tensor and the element type that the file stores it in."""

    element_type: ElementType
    shape: tuple[int, ...]

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @abstractmethod
    def raw(self) -> Tensor:
        """The bytes of the weights file, as flat uint8."""

    def values(self) -> Tensor:
        """The values, in the element type's compute dtype. They may share this constant's memory."""
        return decode(self.raw(), self.element_type, self.shape).to(self.element_type.compute_dtype)

    def own_values(self) -> Tensor:
        """The values in memory of their own."""
        return self.values().clone(memory_format=torch.contiguous_format)

    def in_memory(self) -> "Constant":
        """The same constant, independent of any file."""
        return self


@dataclass(frozen=True, eq=False)
class FileConstant(Constant):
    """A range of an open weights file. It is read on demand, so loading holds no second copy of the weights."""

    file: BufferedIOBase
    offset: int
    size: int

    def raw(self) -> Tensor:
        raw = torch.empty(self.size, dtype=torch.uint8, device="cpu")
        self.file.seek(self.offset)
        if self.file.readinto(raw.numpy().data) != self.size:
            raise IRError("the weights file shrank while it was being read. Load it again once it is complete.")
        return raw

    def own_values(self) -> Tensor:
        return self.values()

    def in_memory(self) -> Constant:
        return PackedConstant(self.element_type, self.shape, self.raw())


@dataclass(frozen=True, eq=False)
class PackedConstant(Constant):
    """Bytes in the file's own form."""

    packed: Tensor

    def raw(self) -> Tensor:
        return self.packed.cpu()


@dataclass(frozen=True, eq=False)
class TensorConstant(Constant):
    """Values that are rounded to the element type only when written, so graph edits lose no precision."""

    tensor: Tensor  # in any shape that has the elements in the right order
    baseline: Tensor | None = None  # of the values that training started from; see baseline.py
    is_weight: bool = False

    @classmethod
    def of(cls, tensor: Tensor, element_type: ElementType | None = None) -> "TensorConstant":
        return cls(element_type or ElementType.of(tensor.dtype), tuple(tensor.shape), tensor.detach())

    def raw(self) -> Tensor:
        return encode(self.tensor, self.element_type)

    def values(self) -> Tensor:
        return self.tensor.to("cpu", self.element_type.compute_dtype).reshape(self.shape)


@dataclass(frozen=True, eq=False)
class BlankConstant(Constant):
    """The place of a weight whose values come later. Its zeros take no memory until they are written to."""

    def raw(self) -> Tensor:
        return _zero_bytes(byte_count(self.element_type, self.shape))

    def own_values(self) -> Tensor:
        dtype = self.element_type.compute_dtype
        return _zero_bytes(max(self.numel, 1) * dtype.itemsize).view(dtype)[: self.numel].reshape(self.shape)


def _zero_bytes(count: int) -> Tensor:
    return torch.from_numpy(np.zeros(count, np.uint8))


@dataclass(frozen=True, eq=False)
class ModuleOwnedConstant(Constant):
    """The place of values that a module now owns."""

    sample: Tensor  # the baseline of the values as they were loaded; see baseline.py

    def raw(self) -> Tensor:
        raise RuntimeError("This constant lives in a module; read it from a snapshot of that module's graph.")
