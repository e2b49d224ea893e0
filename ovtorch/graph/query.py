"""What the structure of a graph tells: who reads a value, what it depends on, and what a name means."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from ovtorch.ir.constant import BlankConstant, ModuleOwnedConstant
from ovtorch.ir.errors import IRError, suggest
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.ir.types import ElementType
from ovtorch.ops.base import Op
from ovtorch.ops.registry import Registry, is_builtin

CONVOLUTIONS = ("Convolution", "GroupConvolution", "ConvolutionBackpropData", "GroupConvolutionBackpropData")
QUANTIZERS = ("FakeQuantize", "FakeConvert")
LOOKBACK = 32  # layers that a query follows back; without a bound, long chains would take quadratic time
LITERAL_ELEMENTS = 64  # up to this size a constant can be handled as Python numbers
_DATA_PORTS = {"ScatterUpdate": (0, 2), "SliceScatter": (0, 1), "Pad": (0, 3)}

Names = dict[str, list[Value]]


class GraphView:
    """A graph with the ops of its layers. Answers are cached, so make a new view after an edit."""

    def __init__(self, graph: Graph, registry: Registry | None = None) -> None:
        self.graph, self.registry = graph, registry or Registry()

    # Edges.

    @cached_property
    def order(self) -> list[Node]:
        return self.graph.in_order()

    @cached_property
    def readers(self) -> defaultdict[Value, list[tuple[Node, int]]]:
        """For each value, the layers that read it, each with the index of its input."""
        return self.graph.consumers()

    def producer(self, value: Value) -> Node:
        return self.graph.nodes[value.node]

    def inputs(self, node: Node) -> list[Value]:
        return node.inputs

    def output(self, node: Node) -> Value:
        return Value(node.id)

    def sole_reader(self, node: Node) -> Node | None:
        """The layer that reads the output of `node`, if nothing else does."""
        readers = self.readers[Value(node.id)]
        return readers[0][0] if len(readers) == 1 else None

    def is_read_once(self, node: Node) -> bool:
        return self.sole_reader(node) is not None

    def trace_back(self, value: Value, *passes: Callable[[Node], bool]) -> list[Node]:
        """The producer of `value`, and the producers of first inputs for as long as a layer passes one of the tests."""
        path = [self.producer(value)]
        while len(path) <= LOOKBACK and any(test(path[-1]) for test in passes):
            path.append(self.producer(self.inputs(path[-1])[0]))
        return path

    def downstream(self, values: Iterable[Value], through: Callable[[Node, int], bool] | None = None) -> set[int]:
        """The ids of the layers that depend on the elements of these tensors, and not just on their shapes.

        With `through`, only layers for which it holds are entered. It gets a layer and the index of its input.
        """
        found, pending = set(), list(values)
        while pending:
            for node, port in self.readers[pending.pop()]:
                if node.id not in found and node.type != "ShapeOf" and (through is None or through(node, port)):
                    found.add(node.id)
                    pending += node.values
        return found

    # Ops.

    def op_class(self, node: Node) -> type[Op]:
        """For its kind and traits. A Parameter, Const, Result or unknown op has the defaults of `Op`."""
        return self.registry.classes.get(node.key, Op)

    def attrs(self, node: Node) -> Any:
        """The layer's attributes, parsed."""
        return self.registry.prototype(node).attrs

    def is_standard(self, node: Node) -> bool:
        """Whether ovtorch's own op computes a layer, so that a pass may rely on what it does."""
        return node.key in self.registry.classes and is_builtin(self.registry.classes[node.key])

    def is_a(self, node: Node, *types: str) -> bool:
        """Whether a layer is the standard op of one of these types, and broadcasts as NumPy does if at all."""
        if node.type not in types or not node.outputs or not self.is_standard(node):
            return False
        return node.attrs.get("auto_broadcast", "").strip().lower() != "pdpd"

    def is_view(self, node: Node) -> bool:
        return self.op_class(node).is_view and self.is_standard(node)

    def is_float_cast(self, node: Node) -> bool:
        """Whether a layer converts to a float type of 16 bits or more."""
        return self.is_a(node, "Convert") and (target := self.attrs(node).destination_type).is_float and target.bits > 8

    def skips_rounding(self, node: Node) -> bool:
        """Whether this is a Convert to f16 that the runtime leaves in f32: on a weight, or anywhere in a v10 file."""
        to_f16 = self.is_a(node, "Convert") and self.attrs(node).destination_type is ElementType.f16
        return to_f16 and (self.graph.version == 10 or node.id in self.constant)

    # Constants.

    @cached_property
    def constant(self) -> set[int]:
        """The ids of the layers that follow from Consts alone, weights included."""
        found: set[int] = set()
        for node in self.order:
            from_constants = node.inputs and all(value.node in found for value in node.inputs)
            if node.constant or (from_constants and self._is_pure(node)):
                found.add(node.id)
        return found

    @cached_property
    def activations(self) -> set[int]:
        """The ids of the layers that depend on the elements of an input, on state or on chance.

        A layer that is neither among these nor constant follows from the sizes of tensors.
        """
        sources = [node for node in self.graph if node.type == "Parameter" or not self._is_pure(node)]
        return self.downstream(value for node in sources for value in node.values) | {node.id for node in sources}

    def _is_pure(self, node: Node) -> bool:
        return self.op_class(node).pure and all(self._is_pure(n) for body in node.bodies.values() for n in body.graph)

    def literal(self, value: Value) -> list[Any] | None:
        """The elements of a small Const, seen through views and float casts. None if a module owns them."""
        stored = self.trace_back(value, self.is_view, self.is_float_cast)[-1].constant
        if stored is None or isinstance(stored, ModuleOwnedConstant | BlankConstant) or not stored.element_type.bits:
            return None
        return stored.values().reshape(-1).tolist() if stored.numel <= LITERAL_ELEMENTS else None

    def number(self, value: Value) -> float | None:
        """The one element of a literal."""
        elements = self.literal(value)
        return elements[0] if elements and len(elements) == 1 else None

    def private_constant(self, value: Value, *, through_views: bool = False) -> Node | None:
        """The float Const that `value` is apart from casts, if nothing else reads it, so that an edit may change it."""
        path = self.trace_back(value, self.is_float_cast, *([self.is_view] if through_views else []))
        stored = path[-1].constant
        is_float = stored and stored.element_type.is_float and stored.element_type.bits > 8
        return path[-1] if is_float and all(map(self.is_read_once, path)) else None


def data_ports(node: Node) -> list[int]:
    """The inputs of a movement op whose elements it copies. The others say where the elements go."""
    ports = range(len(node.inputs)) if node.type == "Concat" else _DATA_PORTS.get(node.type, (0,))
    return [port for port in ports if port < len(node.inputs)]


def names_in(graph: Graph) -> Names:
    """The tensors that each name stands for. A layer's name means its outputs, and loses to a tensor's own name."""
    names: dict[str, list[Value]] = {}
    for node in graph:
        if len(node.outputs) > 1:
            names |= {f"{node.name}{mark}{value.port}": [value] for value in node.values for mark in ".:"}
    for node in sorted(graph, key=lambda node: (node.type != "Result", -node.id)):
        names[node.name] = node.inputs[:1] if node.type == "Result" else node.values
    # Files from Caffe repeat a tensor's name. It then means an input or output, or else the last such tensor.
    ends = [*(node.inputs[0] for node in graph.results), *(Value(node.id) for node in graph.parameters)]
    for value in (*(value for node in graph for value in node.values), *ends):
        names |= {name: [value] for name in graph.port(value).names}
    names |= {node.name: node.values for node in graph.parameters}
    return names | {name: node.inputs[:1] for node in graph.results for name in node.output_names or ()}


def find(graph: Graph, name: str, aliases: Names | None = None) -> list[Value]:
    """The tensors that a user means by `name`."""
    names = (aliases or {}) | names_in(graph)
    if names.get(name):
        return names[name]
    if any(node.name == name for node in graph.walk()):
        raise IRError(f"{name!r} is inside the body of a loop or branch. Name the layer that holds the body.")
    raise IRError(f"there is no layer or tensor {name!r}. {suggest(name, names)}")
