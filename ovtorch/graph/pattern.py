"""Patterns, written as the formula that they find.

    x, weight, bias = captures("x weight bias")
    found = match(op.MatMul(x, weight, transpose_a=False) + bias, view, node)
    found["bias"], found.nodes

`+` and `*` match in either order, `a | b` matches either, and a number matches a constant with that one element. In a
list of operands, `...` is any value, and at the end any number of them. A capture that occurs twice must be the same
value both times. The same patterns search an IR graph, through a `GraphView`, and a program, through a `Rewriter`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from types import EllipsisType
from typing import Any, Protocol

from ovtorch.graph.query import LOOKBACK


class Dataflow(Protocol):
    """What patterns search: nodes that compute values from values."""

    def producer(self, value: Any, /) -> Any: ...
    def inputs(self, node: Any, /) -> Sequence[Any]: ...
    def output(self, node: Any, /) -> Any: ...
    def is_a(self, node: Any, /, *kinds: Any) -> bool: ...
    def attrs(self, node: Any, /) -> Any: ...
    def number(self, value: Any, /) -> float | None: ...
    def sole_reader(self, node: Any, /) -> Any: ...
    def is_read_once(self, node: Any, /) -> bool: ...


@dataclass(frozen=True, slots=True)
class Match:
    """Indexing it with the name of a capture gives that value."""

    captured: Mapping[str, Any] = field(default_factory=dict)
    nodes: tuple[Any, ...] = ()  # those that the pattern spells out, each after its inputs

    def __getitem__(self, name: str) -> Any:
        return self.captured[name]

    def __contains__(self, name: str) -> bool:
        return name in self.captured


class Pattern(ABC):
    @abstractmethod
    def matches(self, flow: Dataflow, value: Any, so_far: Match) -> Iterator[Match]:
        """Each way in which `value` fits this pattern and agrees with what has been captured."""

    @property
    def parts(self) -> Sequence["Pattern"]:
        return ()

    @cached_property
    def kinds(self) -> frozenset[Any]:
        """The kinds of node that a match can contain."""
        return frozenset().union(*(part.kinds for part in self.parts))

    @cached_property
    def first_kinds(self) -> frozenset[Any]:
        """The kinds of node that a match can start with."""
        return frozenset().union(*(part.first_kinds for part in self.parts))

    @property
    def may_be_empty(self) -> bool:
        """Whether it can match a value without any node."""
        return not self.parts or any(part.may_be_empty for part in self.parts)

    def named(self, name: str) -> "Pattern":
        """Capture the value that this pattern matches."""
        return _Capture(name, self)

    def where(self, test: Callable[[Any, Any], Any]) -> "Pattern":
        """Match only if `test(flow, value)` holds."""
        return _Where(self, test)

    def __or__(self, other: "Operand") -> "Pattern":
        return _Either(self, _pattern(other))

    def __add__(self, other: "Operand") -> "Pattern":
        return _Apply(("Add",), (self, _pattern(other)), commutes=True)

    def __mul__(self, other: "Operand") -> "Pattern":
        return _Apply(("Multiply",), (self, _pattern(other)), commutes=True)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: "Operand") -> "Pattern":
        return apply("Subtract", self, other)

    def __truediv__(self, other: "Operand") -> "Pattern":
        return apply("Divide", self, other)

    def __rtruediv__(self, other: "Operand") -> "Pattern":
        return apply("Divide", other, self)

    def __pow__(self, other: "Operand") -> "Pattern":
        return apply("Power", self, other)

    def __matmul__(self, other: "Operand") -> "Pattern":
        return apply("MatMul", self, other)


Operand = Pattern | float | EllipsisType


# Writing patterns.


def captures(names: str) -> list[Pattern]:
    """For each word, a pattern that matches any value and captures it under that name."""
    return [anything.named(name) for name in names.split()]


def number(name: str) -> Pattern:
    """Any constant of one element. It is captured as a Python number."""
    return _Number(name)


def near(expected: float, rel_tol: float) -> Pattern:
    """A constant of one element that is close to `expected`."""
    return anything.where(
        lambda flow, value: (found := flow.number(value)) is not None and math.isclose(found, expected, rel_tol=rel_tol)
    )


def apply(kinds: Any, *operands: Operand, **attrs: Any) -> Pattern:
    """A node of this kind, or of one in a tuple of kinds, with these inputs and attributes.

    In a graph a kind is an op type. In a program it is a function, a `Tensor` method or the op type of an operator.
    """
    is_open = operands[-1:] == (...,)
    fixed = tuple(map(_pattern, operands[:-1] if is_open else operands))
    return _Apply(kinds if isinstance(kinds, tuple) else (kinds,), fixed, attrs, is_open)


class _Ops:
    """`op.Relu(x)` is `apply("Relu", x)`."""

    def __getattr__(self, op_type: str) -> Callable[..., Pattern]:
        return partial(apply, op_type)


def through(pattern: Pattern, passes: Callable[[Any, Any], bool]) -> Pattern:
    """`pattern`, followed by any number of nodes for which `passes(flow, node)` holds, such as casts."""
    return _Through(pattern, passes)


# Searching.


def find(pattern: Pattern, flow: Dataflow, node: Any, *, exclusive: bool = False) -> Iterator[Match]:
    """The matches that end at `node`. If `exclusive`, nothing else reads their inner values, so they can be fused."""
    for found in pattern.matches(flow, flow.output(node), Match()):
        if not exclusive or all(map(flow.is_read_once, found.nodes[:-1])):
            yield found


def match(pattern: Pattern, flow: Dataflow, node: Any, *, exclusive: bool = False) -> Match | None:
    """The first match that ends at `node`."""
    return next(find(pattern, flow, node, exclusive=exclusive), None)


def find_from(pattern: Pattern, flow: Dataflow, node: Any) -> Iterator[Match]:
    """The exclusive matches that start at `node`, the longest first."""
    ends = [node]
    while len(ends) < LOOKBACK and (reader := flow.sole_reader(ends[-1])) and flow.is_a(reader, *pattern.kinds):
        ends.append(reader)
    for end in reversed(ends):
        yield from (found for found in find(pattern, flow, end, exclusive=True) if found.nodes[0] is node)


# The kinds of pattern.


class _Anything(Pattern):
    def matches(self, flow: Dataflow, value: Any, so_far: Match) -> Iterator[Match]:
        yield so_far


@dataclass(eq=False)
class _Number(Pattern):
    name: str

    def matches(self, flow: Dataflow, value: Any, so_far: Match) -> Iterator[Match]:
        if (found := flow.number(value)) is not None and so_far.captured.get(self.name, found) == found:
            yield Match({**so_far.captured, self.name: found}, so_far.nodes)


@dataclass(eq=False)
class _Capture(Pattern):
    name: str
    inner: Pattern

    @property
    def parts(self) -> Sequence[Pattern]:
        return (self.inner,)

    def matches(self, flow: Dataflow, value: Any, so_far: Match) -> Iterator[Match]:
        if self.name not in so_far:
            yield from self.inner.matches(flow, value, Match({**so_far.captured, self.name: value}, so_far.nodes))
        # A graph's values are tuples. A program's, which may be tensors, are equal only to themselves.
        elif so_far[self.name] is value or (isinstance(value, tuple) and so_far[self.name] == value):
            yield so_far


@dataclass(eq=False)
class _Where(Pattern):
    inner: Pattern
    test: Callable[[Any, Any], Any]

    @property
    def parts(self) -> Sequence[Pattern]:
        return (self.inner,)

    def matches(self, flow: Dataflow, value: Any, so_far: Match) -> Iterator[Match]:
        return (found for found in self.inner.matches(flow, value, so_far) if self.test(flow, value))


@dataclass(eq=False)
class _Either(Pattern):
    first: Pattern
    second: Pattern

    @property
    def parts(self) -> Sequence[Pattern]:
        return self.first, self.second

    def matches(self, flow: Dataflow, value: Any, so_far: Match) -> Iterator[Match]:
        yield from self.first.matches(flow, value, so_far)
        yield from self.second.matches(flow, value, so_far)


@dataclass(eq=False)
class _Through(Pattern):
    inner: Pattern
    passes: Callable[[Any, Any], bool]

    @property
    def parts(self) -> Sequence[Pattern]:
        return (self.inner,)

    def matches(self, flow: Dataflow, value: Any, so_far: Match) -> Iterator[Match]:
        passed: list[Any] = []
        while len(passed) < LOOKBACK and (node := flow.producer(value)) and self.passes(flow, node):
            passed, value = [node, *passed], flow.inputs(node)[0]
        for found in self.inner.matches(flow, value, so_far):
            yield Match(found.captured, (*found.nodes, *passed))


@dataclass(eq=False)
class _Apply(Pattern):
    own_kinds: tuple[Any, ...]
    operands: tuple[Pattern, ...]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    is_open: bool = False  # the node may have further inputs
    commutes: bool = False

    @property
    def parts(self) -> Sequence[Pattern]:
        return self.operands

    @cached_property
    def kinds(self) -> frozenset[Any]:
        return super().kinds.union(self.own_kinds)

    @cached_property
    def first_kinds(self) -> frozenset[Any]:
        may_start = all(operand.may_be_empty for operand in self.operands)
        return super().first_kinds.union(self.own_kinds if may_start else ())

    @property
    def may_be_empty(self) -> bool:
        return False

    def matches(self, flow: Dataflow, value: Any, so_far: Match) -> Iterator[Match]:
        node = flow.producer(value)
        if node is None or not flow.is_a(node, *self.own_kinds):
            return
        inputs = flow.inputs(node)
        if len(inputs) < len(self.operands) or (len(inputs) > len(self.operands) and not self.is_open):
            return
        if any(getattr(flow.attrs(node), name) != wanted for name, wanted in self.attrs.items()):
            return
        for values in (inputs, inputs[::-1]) if self.commutes else (inputs,):
            for found in _match_all(self.operands, flow, values, so_far):
                yield Match(found.captured, (*found.nodes, node))


def _match_all(patterns: Sequence[Pattern], flow: Dataflow, values: Sequence[Any], so_far: Match) -> Iterator[Match]:
    if not patterns:
        yield so_far
        return
    for found in patterns[0].matches(flow, values[0], so_far):
        yield from _match_all(patterns[1:], flow, values[1:], found)


def _pattern(operand: Operand) -> Pattern:
    return operand if isinstance(operand, Pattern) else anything if operand is ... else near(operand, 0.0)


anything: Pattern = _Anything()
op = _Ops()
