"""The steps of one graph as they are being collected, and what patterns may ask about that graph."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ovtorch.build.analysis import Analysis
from ovtorch.build.quantized.layers import QuantizedWeight
from ovtorch.build.quantized.passes import Quantized
from ovtorch.build.quantized.patterns import RESHAPES
from ovtorch.build.roles import LOOKBACK, Role
from ovtorch.build.steps import Arg, Held, Step, Var
from ovtorch.build.stock import FromSizes
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Node, Value
from ovtorch.ir.packing import decode_strings
from ovtorch.ir.types import ElementType
from ovtorch.ops.base import Host


class Plan:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self.graph, self.facts, self.inputs = analysis.graph, analysis.facts, analysis.inputs
        self.steps: list[Step] = list(analysis.arithmetic.steps.values())
        self.covered: set[Node] = set()
        self._tensors: dict[Value, Arg] = {}
        self._hosts: dict[tuple[Value, Host], Arg] = {}
        self._weights: dict[Node, Held] = {}

    # Questions about the graph.

    def attrs(self, node: Node) -> Any:
        return self.analysis.ops[node].attrs

    def literal(self, value: Value) -> list[Any] | None:
        """The elements of a small constant that is no weight."""
        known = self.facts[value].known
        return None if known is None or known.numel() > 64 else known.reshape(-1).tolist()

    def sole_reader(self, value: Value, *types: str) -> Node | None:
        """The one layer that reads `value`, if it is of one of these types and free to be fused."""
        readers = self.analysis.consumers[value]
        if len(readers) != 1 or readers[0].type not in types or readers[0] in self.covered:
            return None
        node = readers[0]
        fusable = self.analysis.is_standard(node) and getattr(self.attrs(node), "auto_broadcast", "") != "pdpd"
        return node if fusable and node.outputs else None

    def other_input(self, node: Node, value: Value) -> Value:
        first, second = self.inputs(node)
        return second if first == value else first

    def weight_source(self, value: Value, role: Role = Role.PARAMETER) -> tuple[Node, bool] | None:
        """The Const of this role that `value` is a view of, and whether the view transposes its matrix."""
        node = self.graph.producer(value)
        transposed = node.type == "Transpose" and self.analysis.is_standard(node)
        if transposed:
            if self.literal(self.inputs(node)[1]) != [1, 0]:
                return None
            node = self.graph.producer(self.inputs(node)[0])
        for _ in range(LOOKBACK):
            if not (node.type in RESHAPES and self.analysis.is_standard(node)):
                break
            node = self.graph.producer(self.inputs(node)[0])
        return (node, transposed) if self.analysis.roles.get(node) is role and self.facts[value].static else None

    def weight(
        self,
        value: Value,
        shape: Sequence[int],
        *,
        transposed: bool = False,
        role: Role = Role.PARAMETER,
        quantizable: bool = False,
    ) -> Held | None:
        """The tensor of `shape` that holds `value` or its transpose, unless its Const is held in another layout."""
        if not (source := self.weight_source(value, role)):
            return None
        const, flip = source[0], source[1] != transposed
        if isinstance(const.constant, Quantized) and not quantizable:
            return None
        if const not in self._weights:
            load = partial(_load_weight, const, tuple(shape), flip)
            self._weights[const] = Held(load, const, flip, "weight", shape=tuple(shape))
        held = self._weights[const]
        return held if (held.transposed, held.shape) == (flip, tuple(shape)) else None

    # Arguments for steps.

    def variable(self, value: Value) -> Var:
        return self.analysis.variables[self.graph.producer(value), value.port]

    def tensor(self, value: Value) -> Arg:
        if value not in self._tensors:
            self._tensors[value] = self._make_tensor(value)
        return self._tensors[value]

    def _make_tensor(self, value: Value) -> Arg:
        node, fact = self.graph.producer(value), self.facts[value]
        if isinstance(node.constant, Quantized):
            self.weight(value, node.constant.shape, quantizable=True)
        if held := self._weights.get(node):  # a stock layer holds it, perhaps in its own layout
            assert node.constant is not None
            weight: Arg = held
            if isinstance(node.constant, Quantized):
                self.steps.append(Step((), [], [weight := Var("weight")], QuantizedWeight(), weights={"weight": held}))
            if not held.transposed and held.shape == node.constant.shape:
                return weight
            template = "_0.T.reshape(_1)" if held.transposed else "_0.reshape(_1)"
            return self.express(template, weight, [*node.constant.shape])
        if node.constant:
            return Held(partial(_load_constant, node, fact.known), node)
        if (known := fact.known) is not None:
            return Held(partial(known.clone, memory_format=torch.contiguous_format))
        if fact.sizes:
            module = FromSizes(ElementType.of(fact.sizes.dtype), fact.sizes.shape)
            self.steps.append(Step((node,), [list(fact.sizes.elements)], [self.variable(value)], module))
        return self.variable(value)

    def host(self, value: Value, host: Host) -> Arg:
        """`value` as Python numbers. Only values that depend on data are read back from a tensor."""
        fact = self.facts[value]
        if fact.known is None and fact.sizes is None:
            if (value, host) not in self._hosts:
                template = "_0.reshape(-1).tolist()" if host.many else "_0.item()"
                self._hosts[value, host] = self.express(template, self.tensor(value), host=True)
            return self._hosts[value, host]
        elements: list[Arg] = list(fact.sizes.elements) if fact.sizes else fact.probes[0].reshape(-1).tolist()
        if not host.many and len(elements) != 1:
            raise IRError(f"one of its inputs has {len(elements)} elements instead of one. Convert the model again.")
        return elements if host.many else elements[0]

    def express(self, template: str, *args: Arg, host: bool = False) -> Var:
        """Add a step that stands for no IR layer."""
        self.steps.append(Step((), list(args), [Var("n" if host else "", host)], template=template))
        return self.steps[-1].outputs[0]

    def add(self, nodes: Sequence[Node], args: list[Arg], **how: Any) -> None:
        """Add the step that computes these layers. It gives the outputs of the last one."""
        self.covered.update(nodes)
        self.steps.append(Step(tuple(nodes), args, [self.variable(value) for value in nodes[-1].values], **how))


def _load_weight(const: Node, shape: tuple[int, ...], transposed: bool) -> Tensor:
    assert const.constant is not None
    values = const.constant.own_values()
    return values.reshape(shape[::-1]).T.contiguous() if transposed else values.reshape(shape)


def _load_constant(const: Node, known: Tensor | None) -> Any:
    assert const.constant is not None
    if const.constant.element_type is ElementType.string:
        return decode_strings(const.constant.raw(), const.constant.shape)
    return const.constant.own_values() if known is None else known.clone()
