"""A forward pass as data. The module, the frozen copy and the printed source are all made from it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch

from ovtorch.graph.value_info import Extent
from ovtorch.ir.graph import Node
from ovtorch.kernels.casts import Cast, without_autocast

Path = tuple[str, ...]


@dataclass(eq=False)
class Var:
    """A value that the forward computes: a tensor or, if `host`, Python numbers."""

    hint: str = ""  # for its name
    host: bool = False
    source: tuple[Node, int] | None = None  # the IR layer and output that it is
    dtype: torch.dtype | None = None
    shape: tuple[Extent, ...] | None = None  # None if not even its rank is known


@dataclass(frozen=True)
class Member:
    """A submodule or tensor, by its path from the block."""

    path: Path


@dataclass(frozen=True)
class Casts:
    """How a call differs once the model is cast or under autocast."""

    args: tuple[Cast | None, ...] = ()  # by position; it applies to each tensor in that argument
    result: Cast | None = None
    no_autocast: int | None = None  # autocast is turned off, on the device of the argument at this position
    exact: bool = False  # the call computes in the file's dtypes


NO_CASTS = Casts()


@dataclass(frozen=True, eq=False, slots=True)
class Call:
    """`outputs = target(*args, **kwargs)`.

    Attributes:
        target: a function, a method of `Tensor`, an operator such as `operator.add`, or a module.
        args: variables, tensors and literals; lists, tuples and slices of these; and nested calls without outputs.
        kwargs: the same, by name.
        nodes: the IR layers that it computes.
        unpacks: the target returns a tuple, whose first items are the outputs.

    While a graph is lowered, modules and tensors are `LayerSpec`s and `TensorRef`s. In a block they are `Member`s.
    """

    target: Any
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    outputs: tuple[Var, ...] = ()
    nodes: tuple[Node, ...] = ()
    unpacks: bool = False
    casts: Casts = NO_CASTS

    @property
    def reads(self) -> list[Var]:
        return [leaf for leaf in leaves(self) if type(leaf) is Var]

    def with_casts(self) -> "Call":
        """The call with its casts spelled out."""
        if self.casts.result is None and self.casts.no_autocast is None and not any(self.casts.args):
            return self
        casts = dict(enumerate(self.casts.args))
        args = tuple(map_leaves(arg, partial(_cast, casts.get(index))) for index, arg in enumerate(self.args))
        spelled = Call(self.target, args, self.kwargs)
        if self.casts.no_autocast is not None:
            operand = next(filter(_is_tensor, leaves(self.args[self.casts.no_autocast])))
            spelled = call(without_autocast, call(deferred, spelled), operand)
        elif self.casts.result:
            spelled = call(self.casts.result, spelled, DTYPE)
        return replace(spelled, outputs=self.outputs, nodes=self.nodes, unpacks=self.unpacks)


@dataclass(frozen=True, eq=False)
class Program:
    """The forward of one block. It never changes, so copies of a model share it."""

    inputs: tuple[Var, ...]
    calls: tuple[Call, ...]
    results: tuple[Var, ...]
    returns_tuple: bool
    indexed: bool = False  # the block offers its numbered children as `self[0]`

    def with_casts(self) -> "Program":
        """The program for a model that is cast or under autocast. It is this one if no call needs a cast."""
        calls = tuple(each.with_casts() for each in self.calls)
        return self if calls == self.calls else replace(self, calls=calls)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Program":
        return self


DTYPE = Member(("_dtype",))
"""The float dtype that the block has been cast to."""


def call(target: Any, *args: Any, **kwargs: Any) -> Call:
    """A call without outputs, to nest in another or to be given some."""
    return Call(target, args, kwargs)


# Targets that stand for Python's syntax.


def identity(value: Any) -> Any:
    return value


def starred(values: Any) -> Any:
    """`*values`, among the arguments of a call."""
    return values


def deferred(value: Any) -> Callable[[], Any]:
    """`lambda: value`."""
    return lambda: value


def leaves(arg: Any) -> Iterator[Any]:
    """The variables, tensors and literals in an argument, from left to right."""
    if type(arg) in (list, tuple):
        for item in arg:
            yield from leaves(item)
    elif type(arg) is Call:
        for item in (*arg.args, *arg.kwargs.values()):
            yield from leaves(item)
    elif type(arg) is slice:
        yield from leaves((arg.start, arg.stop, arg.step))
    else:
        yield arg


def calls_in(arg: Any) -> Iterator[Call]:
    """The calls in an argument, each before those in its own arguments."""
    if type(arg) is Call:
        yield arg
        arg = (*arg.args, *arg.kwargs.values())
    elif type(arg) is slice:
        arg = (arg.start, arg.stop, arg.step)
    for item in arg if type(arg) in (list, tuple) else ():
        yield from calls_in(item)


def map_leaves(arg: Any, new: Callable[[Any], Any]) -> Any:
    """`arg` with `new(leaf)` in the place of each leaf."""
    if type(arg) in (list, tuple):
        return type(arg)([map_leaves(item, new) for item in arg])
    if type(arg) is Call:
        kwargs = {name: map_leaves(item, new) for name, item in arg.kwargs.items()}
        return replace(arg, args=map_leaves(arg.args, new), kwargs=kwargs)
    return slice(*map_leaves((arg.start, arg.stop, arg.step), new)) if type(arg) is slice else new(arg)


def _is_tensor(leaf: Any) -> bool:
    return isinstance(leaf, Member) or (isinstance(leaf, Var) and not leaf.host)


def _cast(cast: Cast | None, leaf: Any) -> Any:
    return call(cast, leaf, DTYPE) if cast and _is_tensor(leaf) else leaf
