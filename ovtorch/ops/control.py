"""If, Loop and TensorIterator: ops that run subgraphs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Body, Graph, Node, Port, PortLink
from ovtorch.ops.base import FactoryOp, HostInt, Op
from ovtorch.ops.padding import surely
from ovtorch.ops.registry import register_op
from ovtorch.ops.scanning import Tensors, is_open_length, scan


@dataclass(frozen=True)
class Wiring:
    """A body's port map, with positions among its arguments and results in place of layer ids."""

    inputs: tuple[PortLink, ...]  # one for each argument
    outputs: tuple[PortLink, ...]  # one for each output of the layer
    carried: dict[int, int]  # argument -> the result that replaces it after an iteration
    condition: int | None  # the result that says whether a Loop goes on, unless it always does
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
        conditions = [link.inner for link in body.outputs if link.purpose == "execution_condition"]
        return cls(
            tuple(feeds[node.id] for node in graph.parameters),
            tuple(replace(outputs[outer], inner=position[outputs[outer].inner]) for outer in sorted(outputs)),
            {position[parameter]: position[result] for result, parameter in body.back_edges},
            next((position[result] for result in conditions if not _is_true(graph, graph.nodes[result])), None),
            tuple(replace(node.outputs[0], names=(), extras=()) for node in graph.parameters),
            tuple(replace(graph.port(node.inputs[0]), names=(), extras=()) for node in graph.results),
        )


def _is_true(graph: Graph, result: Node) -> bool:
    constant = graph.producer(result.inputs[0]).constant
    return constant is not None and bool(constant.values().all())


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

    def _tensor(self, number: int, port: Port) -> Tensor:
        return self.anchor.new_full((1,) * len(port.shape), number, dtype=port.element_type.dtype)


@register_op("If", versions="v8")
class If(ControlFlow):
    tags = ("then_body", "else_body")
    data_dependent = True

    def attach(self, wiring: Mapping[str, Body], bodies: Mapping[str, Callable[..., Any]]) -> None:
        super().attach(wiring, bodies)
        shapes = [[each.results[link.inner].shape for link in each.outputs] for each in self.wiring.values()]
        ops = [op for op in self.modules() if isinstance(op, Op) and op is not self]
        self.is_plain = shapes[0] == shapes[1] and all(op.pure and not op.data_dependent for op in ops)

    def forward(self, condition: HostInt, *inputs: Tensor) -> tuple[Tensor, ...]:
        # Where torch.cond might fail, torch.compile can still break the graph here; an export has no other way.
        traced = torch.compiler.is_exporting() or (self.is_plain and torch.compiler.is_compiling())
        if not traced or surely(condition) or surely(condition == 0):  # type: ignore[arg-type]
            return self._branch("then_body" if condition else "else_body", condition, inputs)
        return torch.cond(condition, self._traced("then_body", inputs), self._traced("else_body", inputs))

    def _traced(self, tag: str, inputs: Sequence[Tensor]) -> Callable[[], tuple[Tensor, ...]]:
        """torch.cond wants results that share no memory, and have like strides in both branches."""
        return lambda: tuple(
            result.clone(memory_format=torch.contiguous_format)
            for result in self._branch(tag, tag == "then_body", inputs)
        )

    def _branch(self, tag: str, condition: int, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        wiring = self.wiring[tag]
        arguments = [
            inputs[link.outer - 1] if link.outer else self._tensor(condition, port)
            for link, port in zip(wiring.inputs, wiring.arguments, strict=True)
        ]
        results = getattr(self, tag)(*arguments)
        return tuple(results[link.inner] for link in wiring.outputs)


class Iteration(ControlFlow):
    """Runs a body again and again. All progress lives in local variables, so an interrupt leaves nothing behind."""

    body: Callable[..., tuple[Tensor, ...]]

    def iterate(self, inputs: Sequence[Any], limit: int | None) -> tuple[Tensor, ...]:
        """Run until `limit` iterations are done, a sliced input is used up, or the body says stop."""
        wiring = self.wiring["body"]
        arguments: list[Any] = [None if link.outer is None else inputs[link.outer] for link in wiring.inputs]
        sliced = {i: link for i, link in enumerate(wiring.inputs) if link.axis is not None}
        counts = [_extent(arguments[i], link)[1] for i, link in sliced.items()] + ([] if limit is None else [limit])
        limit = reduce(torch.sym_min, counts) if counts else None
        if limit is not None and wiring.condition is None and is_open_length(limit):
            return self._scanned(arguments, limit)
        slices = {i: _slices(arguments[i], link) for i, link in sliced.items()}
        counters = {i: wiring.arguments[i] for i, link in enumerate(wiring.inputs) if link.outer is None}
        history: list[list[Tensor]] = [[] for _ in wiring.outputs]
        step = 0
        while step != limit:
            for index, parts in slices.items():
                arguments[index] = parts[step]
            for index, port in counters.items():
                arguments[index] = self._tensor(step, port)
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

    def _scanned(self, given: list[Any], count: int) -> tuple[Tensor, ...]:
        wiring = self.wiring["body"]

        def advance(state: Tensors, row: Tensors) -> tuple[Tensors, Tensors]:
            arguments, (step,) = list(given), row
            for index, (link, port) in enumerate(zip(wiring.inputs, wiring.arguments, strict=True)):
                if link.outer is None:
                    arguments[index] = step.reshape([1] * len(port.shape)).to(port.element_type.dtype)
                elif link.axis is not None:
                    part = torch.arange(link.part_size, device=step.device) + _extent(given[index], link)[0]
                    arguments[index] = given[index].index_select(link.axis, part + step * link.stride)
            for index, value in zip(wiring.carried, state[1:], strict=True):
                arguments[index] = value
            results = self.body(*arguments)
            carried = [results[result] for result in wiring.carried.values()]
            return [step, *carried], [results[link.inner] for link in wiring.outputs]

        steps = torch.arange(count, device=self.anchor.device)
        first = [steps.new_zeros(()), *(given[index] for index in wiring.carried)]  # scan needs some state
        stacks = scan(advance, first, [steps])[len(first) :]
        return tuple(_joined(stack, link) for stack, link in zip(stacks, wiring.outputs, strict=True))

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


def _joined(stack: Tensor, link: PortLink) -> Tensor:
    """An output, from the results of all iterations."""
    if link.axis is None:
        return stack[-1]
    axis = link.axis % (stack.ndim - 1)
    return (stack.flip(0) if link.stride < 0 else stack).movedim(0, axis).flatten(axis, axis + 1)


def _extent(x: Tensor, link: PortLink) -> tuple[int, int]:
    """Where the first part of `x` begins, and how many there are. `start` and `end` may count from the back."""
    assert link.axis is not None
    size = x.shape[link.axis]
    start, end = (bound + size if bound < 0 else bound for bound in (link.start, link.end))
    if (link.start, link.end) in ((0, -1), (-1, 0)):  # the whole axis, in terms that a compiler can simplify
        low, high = 0, size
    else:
        low, high = torch.sym_max(torch.sym_min(start, end), 0), torch.sym_min(torch.sym_max(start, end) + 1, size)
    count = torch.sym_max((high - low - link.part_size) // abs(link.stride) + 1, 0)
    return low if link.stride > 0 else high - link.part_size, count


def _slices(x: Tensor, link: PortLink) -> Sequence[Tensor]:
    """The part of `x` for each iteration."""
    assert link.axis is not None
    first, count = _extent(x, link)
    starts = [first + step * link.stride for step in range(count)]
    if link.part_size == 1:  # one node in the autograd graph, where each narrow would fill a whole gradient
        parts = x.split(1, link.axis)
        return [parts[start] for start in starts]
    return [x.narrow(link.axis, start, link.part_size) for start in starts]


@register_op("Loop", versions="v5")
class Loop(Iteration):
    data_dependent = True

    def forward(self, trip_count: HostInt, condition: HostInt, *inputs: Tensor) -> tuple[Tensor, ...]:
        """As Python numbers, a constant or a size lets a compiler unroll the loop."""
        wiring, operands = self.wiring["body"], [trip_count, condition, *inputs]
        for link, port in zip(wiring.inputs, wiring.arguments, strict=True):
            if link.outer in (0, 1):
                operands[link.outer] = self._tensor((trip_count, condition)[link.outer], port)
        return self.iterate(operands, 0 if not condition else None if trip_count < 0 else trip_count)


@register_op("TensorIterator", versions="v0")
class TensorIterator(Iteration):
    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        if any(link.axis is not None for link in self.wiring["body"].inputs):
            return self.iterate(inputs, None)
        return self.iterate(inputs, 1)
