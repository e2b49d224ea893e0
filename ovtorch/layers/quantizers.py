"""The modules that hold a quantizer's numbers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from ovtorch.ir.types import ElementType
from ovtorch.kernels.quantize import fused_fake_quantize
from ovtorch.ops.quantize import fake_convert, fake_quantize

Parts = dict[str, Tensor]


@dataclass(frozen=True)
class Rounding:
    """What a FakeQuantize or FakeConvert layer rounds to: a number of levels, or an 8-bit float type."""

    target: int | ElementType

    @classmethod
    def of(cls, attrs: Any) -> "Rounding":
        return cls(attrs.levels if hasattr(attrs, "levels") else attrs.destination_type)

    @property
    def part_names(self) -> tuple[str, ...]:
        """The layer's inputs after the data."""
        ranges = ("input_low", "input_high", "output_low", "output_high")
        return ranges if isinstance(self.target, int) else ("scale", "shift")

    def function(self) -> Callable[..., Tensor]:
        if isinstance(self.target, int):
            return partial(fake_quantize, levels=self.target)
        return partial(fake_convert, dtype=self.target.dtype)

    def __str__(self) -> str:
        return f"{self.target} levels" if isinstance(self.target, int) else self.target.name


class Quantizer(nn.Module):
    """Holds ranges, scales or codes. They move with the model, but keep their precision when it is cast."""

    def __init__(self, part_types: Mapping[str, ElementType]) -> None:
        super().__init__()
        self.part_dtypes = {name: element_type.dtype for name, element_type in part_types.items()}
        for name in part_types:
            self.register_buffer(name, None)

    def parts(self) -> Parts:
        """The ranges or scales as the forward uses them."""
        return {name: self._usable(name, getattr(self, name)) for name in self.part_dtypes}

    def _usable(self, name: str, values: Tensor) -> Tensor:
        """`values` are those of a part, or some of them."""
        if values.requires_grad or isinstance(getattr(self, name), nn.Parameter):
            return as_stored(values, self.part_dtypes[name])
        return values if values.dtype == torch.float64 else values.float()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        def without_cast(tensor: Tensor) -> Tensor:
            result = fn(tensor)
            is_anchor = tensor.numel() == 0
            return result if is_anchor or result.dtype == tensor.dtype else tensor.to(result.device)

        return super()._apply(without_cast, recurse)


class ActivationQuantizer(Quantizer):
    """A FakeQuantize or FakeConvert layer together with its ranges."""

    input_low: Tensor  # only a FakeQuantize has these
    input_high: Tensor

    def __init__(self, rounding: Rounding, part_types: Mapping[str, ElementType]) -> None:
        super().__init__(part_types)
        self.rounding, self.function = rounding, rounding.function()

    def forward(self, x: Tensor) -> Tensor:
        parts = self.parts()
        if isinstance(levels := self.rounding.target, int):
            ranges = [parts[name] for name in self.rounding.part_names]
            if (fused := fused_fake_quantize(x, ranges, levels)) is not None:
                return fused
        return self.function(x, **parts)

    def extra_repr(self) -> str:
        return str(self.rounding)


def as_stored(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """`tensor` with the values that it has in `dtype`, as the file will hold it. Gradients pass unchanged."""
    return tensor if tensor.dtype == dtype else tensor + (tensor.to(dtype).to(tensor.dtype) - tensor).detach()
