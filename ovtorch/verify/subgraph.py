"""Small parts of a graph, computed layer by layer. This sees inside what the model has fused or folded."""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.ir.types import ElementType
from ovtorch.ops.base import signature, to_host
from ovtorch.ops.registry import Registry

_SOURCES = ("Parameter", "ReadValue", "RandomUniform", "Multinomial")


class Unavailable(Exception):
    """A value can't be computed here: it needs a body, state, or weights that the graph has lent out."""


def varying(graph: Graph) -> set[int]:
    """The layers that depend on an input or on state. All others only prepare constants."""
    found: set[int] = set()
    for node in graph.in_order():
        if node.type in _SOURCES or any(value.node in found for value in node.inputs):
            found.add(node.id)
    return found


def subgraph(
    graph: Graph, tip: Node, boundary: Container[Value], among: Container[int]
) -> tuple[list[Node], list[Value]]:
    """The layers from `boundary` up to `tip`, in an order that runs, and the values of `boundary` that they read."""
    layers: dict[Node, None] = {}
    entries: dict[Value, None] = {}
    pending = [tip]
    while pending:
        inputs = pending[-1].inputs
        entries.update(dict.fromkeys(value for value in inputs if value in boundary))
        inner = [graph.producer(value) for value in inputs if value not in boundary and value.node in among]
        if missing := [node for node in inner if node not in layers and node.type != "Parameter"]:
            pending += missing[::-1]
        else:
            layers[pending.pop()] = None
    return list(layers), list(entries)


class LazyValues:
    """Computes a graph's values on demand, from those that `given` knows."""

    def __init__(self, graph: Graph, registry: Registry, given: Callable[[Value], Any] = lambda value: None) -> None:
        self.graph, self.registry, self.given = graph, registry, given
        self.rounded: Container[int] = ()  # the layers whose f16 results are really rounded to f16
        self._computed: dict[int, Sequence[Tensor]] = {}

    def value(self, value: Value) -> Tensor:
        if (known := self.given(value)) is not None:
            return known
        if value.node not in self._computed:
            self._computed[value.node] = self.compute(self.graph.producer(value))
        return self._computed[value.node][value.port]

    def values(self, values: Iterable[Value]) -> list[Tensor]:
        return [self.value(value) for value in values]

    def compute(self, node: Node, operands: Sequence[Tensor] | None = None) -> Sequence[Tensor]:
        """The outputs of one layer, whether or not `given` knows them."""
        if node.bodies or node.type in _SOURCES:
            raise Unavailable
        try:
            if stored := self.graph.nodes[node.id].constant:
                return [stored.values()]
            operands = self.values(node.inputs) if operands is None else operands
            if node.type == "Convert" and node.attrs["destination_type"].lower() == "f16":
                return [operands[0].float()]  # as the runtime computes it
            op = self.registry.create(node)
            hosts = [signature(type(op)).host(port) for port in range(len(operands))]
            with torch.no_grad():
                result = op(*(to_host(x, host) if host else x for x, host in zip(operands, hosts, strict=True)))
        except Exception as error:
            raise Unavailable from error
        if node.id in self.rounded and node.outputs[0].element_type is ElementType.f16 and isinstance(result, Tensor):
            return [result.half().float()]
        return result if isinstance(result, tuple | list) else [result]
