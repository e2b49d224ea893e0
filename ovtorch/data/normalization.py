"""What the first layers of a graph do to an image."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ovtorch.graph.interface import TensorSpec
from ovtorch.graph.pattern import captures, find, op
from ovtorch.graph.query import GraphView
from ovtorch.ir.constant import ModuleOwnedConstant
from ovtorch.ir.graph import Node, Value
from ovtorch.nn.introspection import blueprint_of
from ovtorch.nn.module import IRModule

IMAGENET_MEAN, IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_KEEP_VALUES = ("Convert", "Transpose", "Interpolate", "FakeQuantize")
_x, _operand = captures("x operand")
_STEP = _x + _operand | _x - _operand | _x * _operand | _x / _operand | op.Gather(_x, _operand, ...)


@dataclass(frozen=True)
class Normalization:
    """The first layers of a graph, as `(input - mean) / scale` in the input's channel order."""

    mean: tuple[float, ...]
    scale: tuple[float, ...]
    reverses_channels: bool

    @property
    def takes_plain_pixels(self) -> bool:
        return is_for_plain_pixels(self.mean, self.scale)


def is_for_plain_pixels(mean: tuple[float, ...], scale: tuple[float, ...]) -> bool:
    """Whether these suit values up to 255, as opposed to values up to 1."""
    return max(map(abs, (*mean, *scale)), default=0) > 8


def color_order_of(mean: tuple[float, ...]) -> str | None:
    """RGB or BGR, if this is the mean colour of ImageNet's or CLIP's photos in that order."""
    pixels = mean if is_for_plain_pixels(mean, ()) else tuple(255 * value for value in mean)
    for order, known in (("RGB", IMAGENET_MEAN), ("BGR", IMAGENET_MEAN[::-1])):
        if len(pixels) == 3 and all(abs(ours - theirs) < 2 for ours, theirs in zip(pixels, known, strict=True)):
            return order
    return None


def video_format_of(model: IRModule, spec: TensorSpec) -> str | None:
    """NV12 or I420, if the input is such a frame or one of its planes. Its shape alone looks like a grey image."""
    view = blueprint_of(model).view
    value = Value(view.graph.parameters[model.inputs.index(spec)].id)
    while readers := [node for node, _ in view.readers[value] if node.type != "ShapeOf"]:
        if readers[0].type.startswith(("NV12to", "I420to")):
            return readers[0].type[:4]
        if readers[0].type not in _KEEP_VALUES:
            break
        value = Value(readers[0].id)
    return None


def find_normalization(model: IRModule, spec: TensorSpec, channels: int) -> Normalization | None:
    view = blueprint_of(model).view
    value = Value(view.graph.parameters[model.inputs.index(spec)].id)
    gain, offset, reverses = torch.ones(channels).double(), torch.zeros(channels).double(), False
    while len(readers := [node for node, _ in view.readers[value] if node.type != "ShapeOf"]) == 1:
        node = readers[0]
        steps = (found for found in find(_STEP, view, node) if found["x"] == value)
        operand = next((_small_constant(view, found["operand"]) for found in steps), None)
        if node.type == "Gather" and operand is not None and operand.tolist() == [2, 1, 0]:
            reverses = not reverses
        elif operand is not None and len(operand) in (1, channels) and _is_invertible(node, operand):
            operand = operand.flip(0) if reverses else operand
            if node.type in ("Add", "Subtract"):
                offset = offset + (operand if node.type == "Add" else -operand)
            else:
                factor = operand if node.type == "Multiply" else 1 / operand
                gain, offset = gain * factor, offset * factor
        elif node.type not in _KEEP_VALUES:
            break
        value = Value(node.id)
    found = Normalization(_rounded(-offset / gain), _rounded(1 / gain), reverses)
    return None if found == Normalization((0.0,), (1.0,), False) else found


def _is_invertible(node: Node, operand: Tensor) -> bool:
    is_shift = node.type in ("Add", "Subtract")
    return node.type != "Gather" and bool(operand.isfinite().all() and (is_shift or operand.all()))


def _small_constant(view: GraphView, value: Value) -> Tensor | None:
    stored = view.trace_back(value, view.is_view, lambda node: node.type == "Convert")[-1].constant
    if stored is None or stored.numel > 3:
        return None
    values = stored.sample if isinstance(stored, ModuleOwnedConstant) else stored.values()
    return values.double().reshape(-1)


def _rounded(values: Tensor) -> tuple[float, ...]:
    numbers = tuple(float(f"{number:.5g}") + 0.0 for number in values.tolist())
    return numbers[:1] if len(set(numbers)) == 1 else numbers
