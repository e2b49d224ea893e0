"""The geometry of sliding windows: how much convolutions and poolings pad, in every `auto_pad` mode."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

AutoPad = Literal["explicit", "notset", "valid", "same_upper", "same_lower", "auto"]


def surely(condition: bool) -> bool:
    """Whether a condition on sizes holds. Asking never ties a compiled or exported graph to the answer."""
    if not torch.compiler.is_compiling():
        return condition
    from torch.fx.experimental.symbolic_shapes import statically_known_true  # slow to import

    return statically_known_true(condition)


class Pads(NamedTuple):
    """Elements to add before and after each of a tensor's last axes. Negative numbers crop."""

    begin: tuple[int, ...]
    end: tuple[int, ...]

    @property
    def is_even(self) -> bool:
        """Whether torch's `padding=` arguments can express these pads."""
        return all(surely(b == e) and surely(b >= 0) for b, e in zip(self.begin, self.end, strict=True))

    @property
    def flat(self) -> list[int]:
        """The pads in `F.pad`'s order."""
        return [pad for pair in zip(self.begin[::-1], self.end[::-1], strict=True) for pad in pair]

    def apply(self, x: Tensor, value: float = 0) -> Tensor:
        return x if all(surely(pad == 0) for pad in self.flat) else F.pad(x, self.flat, value=value)


@dataclass(frozen=True)
class Window:
    """The attributes that all sliding-window ops share."""

    strides: tuple[int, ...]
    dilations: tuple[int, ...] = ()
    pads_begin: tuple[int, ...] = ()
    pads_end: tuple[int, ...] = ()
    auto_pad: AutoPad = "explicit"

    def __post_init__(self) -> None:
        if not 1 <= len(self.strides) <= 3:
            raise ValueError("strides needs a value for each of 1 to 3 spatial axes")
        self._fill("dilations", 1)
        self._fill("pads_begin", 0)
        self._fill("pads_end", 0)
        if min(self.strides + self.dilations) < 1:
            raise ValueError("strides and dilations must be positive")

    def _fill(self, name: str, default: int) -> None:
        """Give an empty or unused list its default on every axis."""
        unused = name.startswith("pads") and self.auto_pad not in ("explicit", "notset")
        if unused or not getattr(self, name):
            object.__setattr__(self, name, (default,) * len(self.strides))
        if len(getattr(self, name)) != len(self.strides):
            raise ValueError(f"{name} needs as many values as strides")

    @property
    def pads_to_same(self) -> bool:
        return self.auto_pad in ("same_upper", "same_lower", "auto")

    def spans(self, kernel: Sequence[int]) -> list[int]:
        """How far a dilated kernel reaches along each axis."""
        return [(k - 1) * d + 1 for k, d in zip(kernel, self.dilations, strict=True)]

    def fixed_pads(self, kernel: Sequence[int]) -> Pads | None:
        """The pads if they are the same for inputs of every size."""
        return None if self.pads_to_same and max(self.strides) > 1 else self.pads([1] * len(kernel), kernel)

    def pads(self, sizes: Sequence[int], kernel: Sequence[int]) -> Pads:
        """What a convolution or pooling adds around an input with these spatial sizes."""
        if not self.pads_to_same:
            return Pads(self.pads_begin, self.pads_end)
        axes = zip(sizes, self.spans(kernel), self.strides, strict=True)
        totals = [torch.sym_max(span - 1 - (size - 1) % stride, 0) for size, span, stride in axes]
        return _halve(totals, more_at_end=self.auto_pad != "same_lower")


@dataclass(frozen=True)
class TransposedWindow(Window):
    """The attributes of transposed convolutions."""

    output_padding: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self._fill("output_padding", 0)

    def crops(self, sizes: Sequence[int], kernel: Sequence[int], output_shape: Sequence[int] | None = None) -> Pads:
        """What to cut off an unpadded transposed convolution's result. Negative numbers add zeros.

        The input's spatial `sizes` matter only with an `output_shape`.
        """
        if output_shape is None:
            return Pads(self.pads_begin, tuple(e - p for e, p in zip(self.pads_end, self.output_padding, strict=True)))
        axes = zip(sizes, self.strides, self.spans(kernel), output_shape, strict=True)
        excess = [(size - 1) * stride + span - wanted for size, stride, span, wanted in axes]
        begin = self.pads_begin
        if self.pads_to_same:
            totals = [torch.sym_max(e + p, 0) for e, p in zip(excess, self.output_padding, strict=True)]
            begin = _halve(totals, more_at_end=self.auto_pad == "same_lower").begin
        return Pads(begin, tuple(e - b for e, b in zip(excess, begin, strict=True)))

    def torch_output_padding(self, crops: Pads) -> list[int] | None:
        """The `output_padding` that makes these crops beside `padding=crops.begin`, if torch allows it."""
        extra = [b - e for b, e in zip(crops.begin, crops.end, strict=True)]
        axes = zip(crops.begin, extra, self.strides, strict=True)
        return extra if all(surely(b >= 0) and surely(p >= 0) and surely(p < s) for b, p, s in axes) else None


def _halve(totals: Sequence[int], *, more_at_end: bool) -> Pads:
    less, more = tuple(total // 2 for total in totals), tuple((total + 1) // 2 for total in totals)
    return Pads(less, more) if more_at_end else Pads(more, less)
