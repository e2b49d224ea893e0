"""How a model's output becomes an image. Files don't state that, so it is found by comparing outputs with images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

_RANGES = {"0 to 1": ((0.0,), (255.0,)), "-1 to 1": ((127.5,), (127.5,)), "0 to 255": ((0.0,), (1.0,))}
_LEAST_SPREAD = 2.0  # in grey levels; an image with less is blank


@dataclass(frozen=True)
class OutputFormat:
    """Pixels from 0 to 255 are `output * scale + mean`, with channels in the order of `color`.

    Tensors here have their channels on axis -3, and pixels are RGB or grey.
    """

    mean: tuple[float, ...] = (0.0,)
    scale: tuple[float, ...] = (1.0,)
    color: str = "RGB"

    @classmethod
    def ranging(cls, name: str, color: str = "RGB") -> "OutputFormat":
        return cls(*_RANGES[name], color)

    def pixels(self, output: Tensor) -> Tensor:
        pixels = output * _per_channel(self.scale, output) + _per_channel(self.mean, output)
        return pixels.flip(-3) if self.color == "BGR" else pixels

    def output(self, pixels: Tensor) -> Tensor:
        pixels = pixels.flip(-3).float() if self.color == "BGR" else pixels.float()
        return (pixels - _per_channel(self.mean, pixels)) / _per_channel(self.scale, pixels)

    def __str__(self) -> str:
        named = (f"from {name}" for name, pair in _RANGES.items() if pair == (self.mean, self.scale))
        return f"{self.color} {next(named, 'scaled as the input is')}"


def settle_output_format(
    expected: OutputFormat, outputs: Sequence[Tensor], references: Sequence[Tensor], *, is_bounded: bool
) -> tuple[OutputFormat, bool]:
    """The format under which `outputs` look like the pixels `references`, and whether they showed it.

    An untrained model resembles nothing, so `expected` stays unless it gives blank images or values far out of range.
    """
    output, reference = (torch.cat([x.flatten(1) for x in each], 1)[..., None] for each in (outputs, references))

    def error(candidate: OutputFormat) -> float:
        return float((candidate.pixels(output) - reference).square().mean())

    def is_visible(candidate: OutputFormat) -> bool:
        pixels = candidate.pixels(output)
        return bool(pixels.std() > _LEAST_SPREAD and ((pixels - 127.5).abs() < 200).float().mean() > 0.9)

    ranges = [expected, *(() if is_bounded else (OutputFormat.ranging(name, expected.color) for name in _RANGES))]
    swapped = {"RGB": "BGR", "BGR": "RGB"}.get(expected.color, expected.color)
    best, other = (min((replace(x, color=color) for x in ranges), key=error) for color in (expected.color, swapped))
    best = other if 2 * error(other) < error(best) else best
    if 2 * error(best) < reference.var():
        return best, True
    if is_visible(expected) or not (visible := [each for each in ranges if is_visible(each)]):
        return expected, False
    return min(visible, key=error), True


def _per_channel(values: tuple[float, ...], like: Tensor) -> Tensor:
    return like.new_tensor(values).view(-1, 1, 1)
