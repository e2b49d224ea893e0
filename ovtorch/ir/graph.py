"""A model as plain data: layers, the values between them, and whatever else the file held."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ovtorch.ir.constant import Constant
from ovtorch.ir.errors import DAMAGED, IRError
from ovtorch.ir.opsets import OpKey, spell
from ovtorch.ir.ordering import cyclic_groups, topological_order
from ovtorch.ir.types import ElementType, Shape


@dataclass(frozen=True)
class Element:
    """XML that we carry from reader to writer without interpreting it, such as rt_info."""

    tag: str
    attrs: dict[str, str] = field(default_factory=dict)
    children: tuple["Element", ...] = ()
    text: str = ""


class Value(NamedTuple):
    """A tensor in a graph: the id of the layer that makes it, and which of its outputs it is."""

    node: int
    port: int = 0


@dataclass(frozen=True)
class Port:
    """An output as the file declares it. The runtime infers type and shape again, so they are only hints."""

    element_type: ElementType = ElementType.f32
    shape: Shape = ()  # also empty for an unknown rank
    names: tuple[str, ...] = ()
    extras: tuple[Element, ...] = ()


@dataclass(frozen=True)
class PortLink:
    """One entry of a port map, between a port of the outer layer and a Parameter or Result of its body."""

    outer: int | None  # an input or output index; None for Loop's special ports
    inner: int  # a layer id in the body
    axis: int | None = None
    start: int = 0
    end: int = -1
    stride: int = 1
    part_size: int = 1
    purpose: str = ""


@dataclass(frozen=True)
class Body:
    """A subgraph of If, Loop or TensorIterator, and how it is wired."""

    graph: "Graph"
    inputs: tuple[PortLink, ...]
    outputs: tuple[PortLink, ...]
    back_edges: tuple[tuple[int, int], ...] = ()  # (Result id, Parameter id)


@dataclass(eq=False)
class Node:
    """A layer."""

    id: int
    name: str
    type: str
    version: str  # the op's own version, such as "v8"; for a custom op, the file's version string
    spelling: tuple[str, str]  # `type` and `version` as the file writes them
    attrs: dict[str, str] = field(default_factory=dict)
    inputs: list[Value] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)
    constant: Constant | None = None
    bodies: dict[str, Body] = field(default_factory=dict)  # by tag: body, then_body, else_body
    output_names: tuple[str, ...] | None = None  # of a Result
    layer_attrs: dict[str, str] = field(default_factory=dict)
    extras: tuple[Element, ...] = ()
    input_extras: dict[int, tuple[Element, ...]] = field(default_factory=dict)

    @property
    def key(self) -> OpKey:
        return self.type, self.version

    @property
    def label(self) -> str:
        """The layer as error messages name it."""
        return f"layer {self.name!r} ({self.type if self.type.isidentifier() else repr(self.type)})"

    @property
    def values(self) -> list[Value]:
        return [Value(self.id, port) for port in range(len(self.outputs))]

    @property
    def writes_state(self) -> bool:
        """Such a layer runs even if nothing reads its outputs."""
        return self.type == "Assign" or any(node.writes_state for body in self.bodies.values() for node in body.graph)

    def copy(self) -> "Node":
        return replace(
            self,
            attrs=dict(self.attrs),
            inputs=list(self.inputs),
            outputs=list(self.outputs),
            bodies={tag: replace(body, graph=body.graph.copy()) for tag, body in self.bodies.items()},
        )


@dataclass(eq=False)
class Graph:
    """Layers by id, in document order, which is also the order of the model's inputs and outputs."""

    name: str = ""
    version: int = 11
    nodes: dict[int, Node] = field(default_factory=dict)
    extras: tuple[Element, ...] = ()
    net_attrs: dict[str, str] = field(default_factory=dict)
    _next_id: int = field(default=0, repr=False)

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes.values())

    @property
    def parameters(self) -> list[Node]:
        return [node for node in self if node.type == "Parameter"]

    @property
    def results(self) -> list[Node]:
        return [node for node in self if node.type == "Result"]

    def producer(self, value: Value) -> Node:
        return self.nodes[value.node]

    def port(self, value: Value) -> Port:
        return self.nodes[value.node].outputs[value.port]

    def consumers(self) -> defaultdict[Value, list[tuple[Node, int]]]:
        """For each value, the layers that read it, each with the index of its input."""
        readers = defaultdict(list)
        for node in self:
            for index, value in enumerate(node.inputs):
                readers[value].append((node, index))
        return readers

    def walk(self) -> Iterator[Node]:
        """Every layer, those in bodies included."""
        for node in self:
            yield node
            for body in node.bodies.values():
                yield from body.graph.walk()

    def with_bodies(self) -> Iterator["Graph"]:
        """This graph and every body in it."""
        yield self
        yield from (body.graph for node in self.walk() for body in node.bodies.values())

    def in_order(self) -> list[Node]:
        """The layers in execution order. Ids break ties, so the order of the XML has no effect."""
        ids, edges = sorted(self.nodes), [(value.node, node.id) for node in self for value in node.inputs]
        is_sorted = all(source < target for source, target in edges)  # as converters number them
        if (order := ids if is_sorted else topological_order(ids, edges)) is None:
            node = self.nodes[min(cyclic_groups(ids, edges)[0])]
            raise IRError(f"the edges form a cycle through {node.label}. {DAMAGED}")
        return [self.nodes[node_id] for node_id in order]

    def upstream(self, node_ids: Iterable[int]) -> set[int]:
        """These layers and all that they depend on."""
        found, pending = set(), list(node_ids)
        while pending:
            if (node_id := pending.pop()) not in found:
                found.add(node_id)
                pending.extend(value.node for value in self.nodes[node_id].inputs)
        return found

    def copy(self) -> "Graph":
        """A graph that can be edited on its own. Constants are immutable, and shared."""
        return replace(self, nodes={node.id: node.copy() for node in self})

    def add(
        self,
        key: OpKey,
        name: str,
        inputs: Iterable[Value] = (),
        attrs: Mapping[str, str] | None = None,
        outputs: Iterable[Port] = (Port(),),
    ) -> Node:
        """Append a layer."""
        if not self._next_id or self._next_id in self.nodes:
            self._next_id = max(self.nodes, default=-1) + 1
        node = Node(self._next_id, name, *key, spell(*key), dict(attrs or {}), list(inputs), list(outputs))
        self.nodes[node.id] = node
        self._next_id += 1
        return node

    def add_constant(self, name: str, constant: Constant) -> Value:
        node = self.add(("Constant", "v0"), name, outputs=[Port(constant.element_type, constant.shape)])
        node.constant = constant
        return Value(node.id)

    def redirect(self, replacements: Mapping[Value, Value], *, keep: Iterable[Node] = ()) -> None:
        """Make every layer but those in `keep` read the replacement of each value."""
        kept = set(keep)
        for node in self:
            if node not in kept:
                node.inputs = [replacements.get(value, value) for value in node.inputs]

    def pruned(self) -> "Graph":
        """A copy without the layers that `prune` drops."""
        graph = self.copy()
        graph.prune()
        return graph

    def prune(self) -> None:
        """Drop the layers that reach no output and no state. Like the runtime, keep unused inputs."""
        live = self.upstream(node.id for node in self if node.type in ("Parameter", "Result") or node.writes_state)
        self.nodes = {node.id: node for node in self if node.id in live}
