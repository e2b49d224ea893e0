"""If, Loop and TensorIterator: ops that run subgraphs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Body, Port, PortLink
from ovtorch.ops.base import FactoryOp
from ovtorch.ops.registry import register_op


@dataclass(frozen=True)
class Wiring:
    """A body's port map, with positions among its arguments and results in place of layer ids."""

    inputs: tuple[PortLink, ...]  # one for each argument
    outputs: tuple[PortLink, ...]  # one for each output of the layer
    carried: dict[int, int]  # argument -> the result that replaces it after an iteration
    condition: int | None  # the result that says whether a Loop goes on
    arguments: tuple[Port, ...]
    results: tuple[Port, ...]

    @classmethod
    def of(cls, body: Body) -> "Wiring":
        graph = body.graph
        position = {node.id: index for nodes in (graph.parameters, graph.results) for index, node in enumerate(nodes)}
        # The iteration number wins over an outer input that is wired to the same Parameter.
        feeds = {link.inner: link for link in sorted(body.inputs, key=lambda link: link.outer is None)}
        if unfed := [node.name for node in graph.parameters if node.id not in feeds]:
            raise IRError(f"its port map feeds nothing to the body's input {unfed[0]!r}. Convert the model again.")
        outputs = {link.outer: link for link in body.outputs if link.outer is not None}
        if any(link.axis is not None and (link.part_size < 1 or not link.stride) for link in body.inputs):
            raise IRError("its port map slices an input with a stride or part_size of 0. Convert the model again.")
        return cls(
            tuple(feeds[node.id] for node in graph.parameters),
            tuple(replace(outputs[outer], inner=position[outputs[outer].inner]) for outer in sorted(outputs)),
            {position[parameter]: position[result] for result, parameter in body.back_edges},
            next((position[link.inner] for link in body.outputs if link.purpose == "execution_condition"), None),
            tuple(replace(node.outputs[0], extras=()) for node in graph.parameters),
            tuple(replace(graph.port(node.inputs[0]), extras=()) for node in graph.results),
        )


class ControlFlow(FactoryOp):
    """An op with bodies. Each takes a tensor for every Parameter and returns a tuple with one for every Result."""

    tags: tuple[str, ...] = ("body",)

    def attach(self, wiring: Mapping[str, Body], bodies: Mapping[str, Callable[..., Any]]) -> None:
        """Give the op its bodies, by their tags in the file."""
        if missing := [tag for tag in self.tags if tag not in wiring]:
            raise IRError(f"it lacks its <{missing[0]}>. Convert the model again.")
        self.wiring = {tag: Wiring.of(wiring[tag]) for tag in self.tags}
        for tag in self.tags:
            if len(self.wiring[tag].outputs) < self.output_count:
                raise IRError(f"the port map of its <{tag}> leaves out an output. Convert the model again.")
            setattr(self, tag, bodies[tag])


@register_op("If", versions="v8")
class If(ControlFlow):
    tags = ("then_body", "else_body")
    data_dependent = True

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        tag = "then_body" if inputs[0].item() else "else_body"
        results = getattr(self, tag)(*(inputs[link.outer or 0] for link in self.wiring[tag].inputs))
        return tuple(results[link.inner] for link in self.wiring[tag].outputs)


class Iteration(ControlFlow):
    """Runs a body again and again. All progress lives in local variables, so an interrupt leaves nothing behind."""

    body: Callable[..., tuple[Tensor, ...]]

    def iterate(self, inputs: Sequence[Tensor], limit: int | None) -> tuple[Tensor, ...]:
        """Run until `limit` iterations are done, a sliced input is used up, or the body says stop."""
        wiring = self.wiring["body"]
        arguments: list[Any] = [None if link.outer is None else inputs[link.outer] for link in wiring.inputs]
        slices = {i: _slices(arguments[i], link) for i, link in enumerate(wiring.inputs) if link.axis is not None}
        limit = min([len(parts) for parts in slices.values()] + ([] if limit is None else [limit]), default=None)
        counters = {i: wiring.arguments[i] for i, link in enumerate(wiring.inputs) if link.outer is None}
        history: list[list[Tensor]] = [[] for _ in wiring.outputs]
        step = 0
        while step != limit:
            for index, parts in slices.items():
                arguments[index] = parts[step]
            for index, port in counters.items():
                arguments[index] = self.anchor.new_full((1,) * len(port.shape), step, dtype=port.element_type.dtype)
            results = self.body(*arguments)
            for index, result in wiring.carried.items():
                arguments[index] = results[result]
            for values, link in zip(history, wiring.outputs, strict=True):
                if link.axis is None:
                    values.clear()
                values.append(results[link.inner])
            step += 1
            if wiring.condition is not None and not results[wiring.condition].item():
                break
        if step == 0:
            return tuple(self._without_iterations(link, arguments) for link in wiring.outputs)
        return tuple(
            values[0] if link.axis is None else torch.cat(values[::-1] if link.stride < 0 else values, link.axis)
            for values, link in zip(history, wiring.outputs, strict=True)
        )

    def _without_iterations(self, link: PortLink, arguments: list[Tensor]) -> Tensor:
        """A carried output keeps its first value, a concatenated one is empty, and any other is zeros."""
        wiring = self.wiring["body"]
        for argument, result in wiring.carried.items():
            if result == link.inner and link.axis is None:
                return arguments[argument]
        port = wiring.results[link.inner]
        shape = [size or 0 for size in port.shape]
        if link.axis is not None:
            shape = shape or [0]
            shape[link.axis % len(shape)] = 0
        return self.anchor.new_zeros(shape, dtype=self.dtype_for(port.element_type))


def _slices(x: Tensor, link: PortLink) -> Sequence[Tensor]:
    """The part of `x` for each iteration. `start` and `end` are both included, and may count from the back."""
    assert link.axis is not None
    size = x.shape[link.axis]
    low, high = sorted(bound + size if bound < 0 else bound for bound in (link.start, link.end))
    low, high = max(low, 0), min(high + 1, size)
    starts = range(low, high - link.part_size + 1) if link.stride > 0 else range(high - link.part_size, low - 1, -1)
    if link.part_size == 1:  # one node in the autograd graph, where each narrow would fill a whole gradient
        parts = x.split(1, link.axis)
        return [parts[start] for start in starts[:: abs(link.stride)]]
    return [x.narrow(link.axis, start, link.part_size) for start in starts[:: abs(link.stride)]]


@register_op("Loop", versions="v5")
class Loop(Iteration):
    data_dependent = True

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        trip_count = int(inputs[0].item()) if inputs[1].item() else 0
        return self.iterate(inputs, None if trip_count < 0 else trip_count)


@register_op("TensorIterator", versions="v0")
class TensorIterator(Iteration):
    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        if any(link.axis is not None for link in self.wiring["body"].inputs):
            return self.iterate(inputs, None)
        return self.iterate(inputs, 1)
