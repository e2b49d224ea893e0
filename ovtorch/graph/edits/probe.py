"""A graph run on several sets of inputs side by side, so that an edit sees real tensors and can try other layers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ovtorch.graph.evaluate import EvaluationError, common_shape, evaluate
from ovtorch.graph.query import GraphView
from ovtorch.ir.constant import TensorConstant
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Graph, Node, Port, PortLink, Value
from ovtorch.ir.opsets import OpKey
from ovtorch.ir.types import Bounds, ElementType, format_shape, parse_bounds
from ovtorch.ops.registry import STRUCTURAL, Registry

Runs = list[Tensor]
"""One value in each run. Runs in which it is the same hold the same object."""

NO_END = 2**31 - 1  # the bound of a slice that reaches the end of any axis; it fits 32-bit integers
_KEPT_ELEMENTS = 8  # tensors this small, such as shapes, stay at hand after their last use


class ProbeError(IRError):
    """A layer could not compute on the inputs of a probe."""


class Probe:
    """Walks a graph that it may change. A subclass decides what becomes of each layer that `layers` yields."""

    def __init__(self, graph: Graph, registry: Registry, arguments: Sequence[Runs], count: int) -> None:
        """`arguments` has the values of each Parameter in `count` runs."""
        self.graph, self.registry, self.count = graph, registry, count
        self.view = GraphView(graph, registry)  # of the graph before the edit
        self.values = {Value(node.id): runs for node, runs in zip(graph.parameters, arguments, strict=True)}

    def layers(self) -> Iterator[Node]:
        """Each layer that computes, and each Result, once its inputs are there. The caller stores its outputs."""
        order = [node for node in self.graph.in_order() if node.type != "Parameter" and not node.constant]
        last_use = {value: index for index, node in enumerate(order) for value in node.inputs}
        for index, node in enumerate(order):
            for value in node.inputs:
                if value not in self.values and (stored := self.graph.producer(value).constant):
                    self.values[value] = [stored.values()] * self.count
            yield node
            if node.type == "ReadValue":  # an edit may have put a layer between it and its readers
                last_use = {value: index for index, later in enumerate(order) for value in later.inputs}
            self.values = {
                value: runs
                for value, runs in self.values.items()
                if last_use.get(value, 0) > index or runs[0].numel() <= _KEPT_ELEMENTS
            }

    def compute(self, node: Node, runs: Sequence[int] | None = None) -> list[Runs]:
        """Each output of a layer in these runs, by default in all."""
        done: dict[tuple[int, ...], list[Tensor]] = {}
        outcomes = []
        for run in range(self.count) if runs is None else runs:
            operands = [self.values[value][run] for value in node.inputs]
            if (key := tuple(map(id, operands))) not in done:
                try:
                    done[key] = evaluate(self.view, node, operands)
                except EvaluationError as error:
                    raise ProbeError(f"{node.label} {error}") from error
            outcomes.append(done[key])
        return [list(column) for column in zip(*outcomes, strict=True)]

    def keep(self, node: Node, outputs: Sequence[Runs], *, keep_unknown: bool = True) -> None:
        """Store a layer's outputs, and declare their shapes in its ports.

        With `keep_unknown`, a size that the port leaves open stays so, although all runs agree on it.
        """
        self.values.update(zip(node.values, outputs, strict=False))
        for index, (port, runs) in enumerate(zip(node.outputs, outputs, strict=False)):
            shape = common_shape(runs)
            if keep_unknown:
                declared = port.shape if len(port.shape) == len(shape) else [None] * len(shape)
                shape = tuple(None if old is None else new for old, new in zip(declared, shape, strict=True))
            node.outputs[index] = replace(port, shape=shape)
        if node.type == "ReadValue" and parse_bounds(node.attrs.get("variable_shape", "...")) is not None:
            node.attrs["variable_shape"] = format_shape(node.outputs[0].shape)

    def emit(self, key: OpKey, *inputs: Value, **attrs: str) -> Value:
        """Add a layer, and compute it. Those that no edit ends up using are pruned."""
        node = self.graph.add(key, "", inputs, attrs)
        node.name, outputs, source = f"{key[0]}_{node.id}_edit", self.compute(node), self.graph.port(inputs[0])
        first = outputs[0][0]
        keeps_type = first.dtype == source.element_type.compute_dtype
        keeps_axes = first.ndim == len(source.shape) and key[0] != "ShapeOf"  # and so those of unknown size
        element_type = source.element_type if keeps_type else ElementType.of(first.dtype)
        node.outputs = [Port(element_type, source.shape if keeps_axes else tuple(first.shape))]
        self.keep(node, outputs)
        return Value(node.id)

    def constant(self, values: Any, dtype: torch.dtype = torch.int64) -> Value:
        tensor = torch.as_tensor(values, dtype=dtype)
        value = self.graph.add_constant("", TensorConstant.of(tensor))
        self.graph.producer(value).name = f"Constant_{value.node}_edit"
        self.values[value] = [tensor] * self.count
        return value

    def sizes(self, value: Value, axes: Sequence[int]) -> Value:
        """The sizes of these axes, as a vector."""
        shape = self.emit(("ShapeOf", "v3"), value, output_type="i64")
        return self.emit(("Gather", "v1"), shape, self.constant(axes), self.constant(0))

    def vector(self, elements: Sequence[int | Value]) -> Value:
        """Numbers and vectors, joined."""
        if not any(isinstance(element, Value) for element in elements):
            return self.constant(elements)
        parts = [element if isinstance(element, Value) else self.constant([element]) for element in elements]
        return self.emit(("Concat", "v0"), *parts, axis="0")

    def body_arguments(self, node: Node, tag: str) -> list[tuple[PortLink, Runs]]:
        """What each Parameter of a body gets in its first iteration."""
        body, arguments = node.bodies[tag], []
        links = {link.inner: link for link in sorted(body.inputs, key=lambda link: link.outer is None)}
        for parameter in body.graph.parameters:
            link, port = links[parameter.id], parameter.outputs[0]
            if link.outer is None:
                runs = [torch.zeros([1] * len(port.shape), dtype=port.element_type.dtype)] * self.count
            else:
                runs = self.values[node.inputs[link.outer]]
            if link.axis is not None:
                parts = {id(x): x.narrow(link.axis, 0, min(link.part_size, x.shape[link.axis])) for x in runs}
                runs = [parts[id(x)] for x in runs]
            arguments.append((link, runs))
        return arguments

    def declare_body_inputs(self) -> None:
        """Give a body's Parameters the shapes of their arguments."""
        for node in self.graph.parameters:
            if parse_bounds(node.attrs["shape"]) is not None:
                self.keep(node, [self.values[Value(node.id)]])
                node.attrs["shape"] = format_shape(node.outputs[0].shape)


@contextmanager
def seeded() -> Iterator[None]:
    """A probe is the same in every load, runs on the CPU and leaves the caller's random numbers alone."""
    with torch.random.fork_rng(devices=[]), torch.no_grad(), torch.device("cpu"), torch.autocast("cpu", enabled=False):
        torch.default_generator.manual_seed(0)
        yield


def can_probe(graph: Graph, registry: Registry) -> bool:
    """Whether we have every op, and can make up a value for every input."""
    has_ops = all(node.key in registry.classes or node.key in STRUCTURAL for node in graph.walk())
    has_text = any(port.element_type is ElementType.string for node in graph for port in node.outputs)
    return has_ops and not has_text and all(parse_bounds(node.attrs["shape"]) is not None for node in graph.parameters)


def input_bounds(node: Node) -> tuple[Bounds, ...]:
    axes = parse_bounds(node.attrs["shape"])
    if axes is None or node.outputs[0].element_type is ElementType.string:
        raise IRError(f"the input {node.name!r} has no known rank or holds text. Give its shape with shapes=.")
    return axes


def declare_input(node: Node, axes: Sequence[Bounds]) -> None:
    node.attrs["shape"] = ",".join(map(str, axes))
    node.outputs = [replace(node.outputs[0], shape=tuple(axis.size for axis in axes))]


def size_within(axis: Bounds, wish: int) -> int:
    return max(axis.low, wish if axis.high is None else min(wish, axis.high))


def sample(node: Node, shape: Sequence[int]) -> Tensor:
    """Values for an input. Zeros and ones are valid as ids and as masks, which must leave something open."""
    dtype = node.outputs[0].element_type.compute_dtype
    if dtype.is_floating_point:
        return torch.rand(tuple(shape), dtype=dtype)
    bits = torch.randint(2, tuple(shape))
    torch.atleast_1d(bits)[..., :1] = 1
    return bits.to(dtype)
