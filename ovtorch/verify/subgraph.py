"""Small parts of a graph, computed one IR layer at a time. This sees inside what the module has fused or folded."""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

from torch import Tensor

from ovtorch.graph.evaluate import evaluate
from ovtorch.graph.query import GraphView
from ovtorch.ir.constant import ModuleOwnedConstant
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Node, Value
from ovtorch.ir.types import ElementType


class Unavailable(Exception):
    """A value can't be computed from the graph alone: it needs a body, state, chance, or the module's own weights."""


def subgraph(view: GraphView, last: Node, boundary: Container[Value]) -> tuple[list[Node], list[Value]]:
    """The non-constant layers from `boundary` up to `last`, in execution order, and the boundary values they read."""
    layers: dict[Node, None] = {}
    entries: dict[Value, None] = {}
    pending = [last]
    while pending:
        inputs = pending[-1].inputs
        entries.update(dict.fromkeys(value for value in inputs if value in boundary))
        inner = [view.producer(value) for value in inputs if value not in boundary and value.node not in view.constant]
        if missing := [node for node in inner if node not in layers and node.type != "Parameter"]:
            pending += missing[::-1]
        else:
            layers[pending.pop()] = None
    return list(layers), list(entries)


class LazyValues:
    """A graph's tensors, computed on demand from those for which `given` doesn't return None."""

    def __init__(self, view: GraphView, given: Callable[[Value], Any] = lambda value: None) -> None:
        self.view, self.given = view, given
        self.round_to_f16: Container[int] = ()  # f16 layers compute in f32; the results of these are rounded afterwards
        self._computed: dict[int, Sequence[Tensor]] = {}

    def value(self, value: Value) -> Tensor:
        if (known := self.given(value)) is not None:
            return known
        if value.node not in self._computed:
            self._computed[value.node] = self.compute(self.view.producer(value))
        return self._computed[value.node][value.port]

    def values(self, values: Iterable[Value]) -> list[Tensor]:
        return [self.value(value) for value in values]

    def compute(self, node: Node, operands: Sequence[Tensor] | None = None) -> Sequence[Tensor]:
        """The outputs of one layer, whether or not `given` knows them."""
        view, stored = self.view, self.view.graph.nodes[node.id].constant
        if stored and not isinstance(stored, ModuleOwnedConstant):
            return [stored.values()]
        if node.bodies or node.key not in view.registry.classes or not view.op_class(node).pure:
            raise Unavailable
        try:
            outputs = evaluate(view, node, self.values(node.inputs) if operands is None else operands)
        except (IRError, RecursionError) as error:
            raise Unavailable from error
        if node.id in self.round_to_f16 and node.outputs[0].element_type is ElementType.f16:
            return [output.half().float() for output in outputs]
        return outputs
