"""A model's inputs and outputs, as the runtime presents them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ovtorch.graph.value_info import ValueInfo
from ovtorch.ir.graph import Graph, Node, Port, Value
from ovtorch.ir.types import Shape, parse_bounds
from ovtorch.pickling import reduce_as

_V10_INTEGERS = (torch.int32, torch.int64, torch.uint32, torch.uint64)


@dataclass(frozen=True)
class TensorSpec:
    """One input or output of a model."""

    name: str
    names: tuple[str, ...]  # every tensor name that the file gives it, perhaps none
    shape: Shape | None  # None is any size for an axis, and any rank for the whole
    dtype: torch.dtype | None  # None for strings, and for an input that takes any type
    layout: str | None = None  # such as "NCHW"

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_as("spec", self.name, self.names, self.shape, self.dtype, self.layout)

    def __str__(self) -> str:
        sizes = "..." if self.shape is None else ", ".join("?" if size is None else str(size) for size in self.shape)
        return f"{self.name!r}: {str(self.dtype or 'any').removeprefix('torch.')}[{sizes}]"


def main_input(inputs: Sequence[TensorSpec]) -> TensorSpec:
    """The one that holds the examples. An image may come after an input that only serves it, such as a mask."""
    return next((spec for spec in inputs if len(spec.shape or ()) == 4), inputs[0])


def input_specs(graph: Graph) -> tuple[TensorSpec, ...]:
    specs: list[TensorSpec] = []
    taken: set[str] = set()
    for node in graph.parameters:
        port = node.outputs[0]
        names = _distinct(*port.names, node.name) if graph.version == 10 else port.names
        dtype = port.element_type.dtype if port.element_type.bits else None
        specs.append(
            TensorSpec(
                _main_name(names, node.name, taken),
                names,
                None if parse_bounds(node.attrs["shape"]) is None else port.shape,
                torch.float32 if graph.version == 10 and dtype == torch.float16 else dtype,
                _layout(port, node),
            )
        )
    return tuple(specs)


def output_specs(graph: Graph, infos: dict[Value, ValueInfo]) -> tuple[TensorSpec, ...]:
    specs: list[TensorSpec] = []
    taken: set[str] = set()
    for node in graph.results:
        value = node.inputs[0]
        producer, port, info = graph.producer(value), graph.port(value), infos[value]
        names = port.names if node.output_names is None else node.output_names
        narrow = info.dtype == torch.float32 and port.element_type.is_float and port.element_type.bits < 32
        dtype = port.element_type.dtype if narrow else info.dtype
        if graph.version == 10:
            names = _distinct(*port.names, producer.name + (f".{value.port}" if len(producer.outputs) > 1 else ""))
            dtype = torch.int32 if dtype in _V10_INTEGERS else torch.float32
        specs.append(
            TensorSpec(_main_name(names, node.name, taken), names, _shape(info, port), dtype, _layout(port, node))
        )
    return tuple(specs)


def _shape(info: ValueInfo, port: Port) -> Shape | None:
    shape = info.shape
    if shape is None or info.static or len(shape) != len(port.shape):
        return shape
    return tuple(None if declared is None else size for size, declared in zip(shape, port.shape, strict=True))


def _distinct(*names: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for name in names if name))


def _main_name(names: tuple[str, ...], layer_name: str, taken: set[str]) -> str:
    """The runtime's `any_name`, or else the layer's name, made unique and added to `taken`."""
    name = min(names, default=layer_name)
    while not name or name in taken:
        name = f"{name}_{len(taken)}"
    taken.add(name)
    return name


def _layout(port: Port, node: Node) -> str | None:
    for info in (*port.extras, *node.extras, *(e for extras in node.input_extras.values() for e in extras)):
        for attribute in info.children:
            if attribute.attrs.get("name") == "layout" and (text := attribute.attrs.get("layout", "").strip("[]")):
                axes = text.replace(" ", "").upper().split(",")
                return "".join(axes) if all(len(axis) == 1 or axis == "..." for axis in axes) else ",".join(axes)
    return None
