"""What a file tells about the pixels that it expects.

Two kinds of metadata look alike and mean the opposite. A converter's parameters (`mean_values`, `scale_values`,
`reverse_input_channels`) record what it built into the graph, so the model takes plain BGR pixels. The same keys
under `model_info` tell the application what to do to such pixels first.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ovtorch.graph.interface import TensorSpec
from ovtorch.graph.model_info import looks_like_imagenet, section_of
from ovtorch.graph.pattern import captures, find, op
from ovtorch.graph.query import GraphView
from ovtorch.ir.constant import ModuleOwnedConstant
from ovtorch.ir.graph import Node, Value
from ovtorch.nn.introspection import blueprint_of
from ovtorch.nn.module import IRModule

_PLAIN_PIXELS = {"mean": (0.0,), "scale": (1.0,)}
_IMAGENET = {"mean": (123.675, 116.28, 103.53), "scale": (58.395, 57.12, 57.375)}
_RESIZE_TYPES = {"standard": "stretch", "crop": "crop", "fit_to_window": "pad", "fit_to_window_letterbox": "letterbox"}
_KEEP_VALUES = ("Convert", "Transpose", "Interpolate", "FakeQuantize")
_x, _operand = captures("x operand")
_STEP = _x + _operand | _x - _operand | _x * _operand | _x / _operand | op.Gather(_x, _operand, ...)
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Normalization:
    """The first layers of a graph, as `(input - mean) / scale` in the input's channel order."""

    mean: tuple[float, ...]
    scale: tuple[float, ...]
    reverses_channels: bool

    @property
    def takes_plain_pixels(self) -> bool:
        return _is_for_plain_pixels(self.mean, self.scale)


def _is_for_plain_pixels(mean: tuple[float, ...], scale: tuple[float, ...]) -> bool:
    """Whether these suit values up to 255, as opposed to values up to 1."""
    return max(map(abs, (*mean, *scale))) > 8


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


def stated_settings(metadata: Mapping[str, Any], spec: TensorSpec, in_graph: Normalization | None) -> dict[str, Any]:
    """The settings of an `ImageFormat` that follow from the file."""
    converter, info = _converter_parameters(metadata), section_of(metadata, "model_info")
    settings: dict[str, Any] = {}
    if _is_true(converter.get("reverse_input_channels")) or (in_graph and in_graph.reverses_channels):
        settings["color"] = "BGR"
    embedded = _is_true(info.get("embedded_processing"))
    if "reverse_input_channels" in info:
        outside = _is_true(info["reverse_input_channels"]) and not embedded
        settings["color"] = "RGB" if outside and not (in_graph and in_graph.reverses_channels) else "BGR"

    built_in = (
        embedded
        or spec.dtype == torch.uint8
        or (in_graph is not None and in_graph.takes_plain_pixels)
        or any(_numbers(converter.get(key)) for key in ("mean_values", "scale_values", "scale"))
    )
    mean, scale = _numbers(info.get("mean_values")), _numbers(info.get("scale_values"))
    if (mean or scale) and not (built_in and _is_for_plain_pixels(mean, scale)):
        settings |= {"mean": mean or (0.0,), "scale": scale or (1.0,)}
    elif built_in:
        settings |= _PLAIN_PIXELS

    if resize := _RESIZE_TYPES.get(str(info.get("resize_type"))):
        settings["resize"] = resize
    size = (*_numbers(info.get("orig_height")), *_numbers(info.get("orig_width")))
    if len(size) == 2 and min(size) >= 1:
        settings["size"] = tuple(map(int, size))
    return settings


def assumed_settings(
    model: IRModule, spec: TensorSpec, channels: int, in_graph: Normalization | None
) -> dict[str, Any]:
    """The custom of the tool that made the file: plain BGR pixels for Model Optimizer, and else RGB from 0 to 1."""
    metadata = model.metadata
    if "MO_version" in metadata or "cli_parameters" in metadata or blueprint_of(model).graph.version == 10:
        return {"color": "BGR", **_PLAIN_PIXELS, "resize": "stretch"}
    normalizes = in_graph is not None and (in_graph.mean, in_graph.scale) != ((0.0,), (1.0,))
    is_imagenet = channels == 3 and not normalizes and looks_like_imagenet(blueprint_of(model).graph)
    scaling = _IMAGENET if is_imagenet else {"mean": (0.0,), "scale": (255.0,)}
    return {"color": "RGB", **scaling, "resize": "stretch"}


def as_model_info(settings: Mapping[str, Any]) -> dict[str, str]:
    """The entries of `model_info` from which `stated_settings` reads these settings again."""
    reverses = settings["in_graph"] and settings["in_graph"]["reverses_channels"]
    entries = {
        "mean_values": " ".join(map(str, settings["mean"])),
        "scale_values": " ".join(map(str, settings["scale"])),
        "reverse_input_channels": str(settings["color"] == "RGB" and not reverses),
        "resize_type": next(name for name, resize in _RESIZE_TYPES.items() if resize == settings["resize"]),
    }
    return entries | dict(zip(("orig_height", "orig_width"), map(str, settings["size"] or ()), strict=False))


def _converter_parameters(metadata: Mapping[str, Any]) -> Mapping[str, Any]:
    return {**section_of(metadata, "cli_parameters"), **section_of(metadata, "conversion_parameters")}


def _is_true(text: object) -> bool:
    return str(text).lower() in ("true", "yes", "1")


def _numbers(text: object) -> tuple[float, ...]:
    return tuple(map(float, _NUMBER.findall(text))) if isinstance(text, str) else ()
