"""The vocabulary between analysis and code: variables, the tensors that modules hold, and steps."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from torch import nn

from ovtorch.ir.graph import Node

Path = tuple[str, ...]


@dataclass(eq=False)
class Var:
    """A value that the forward computes: a tensor or, if `host`, Python numbers."""

    hint: str = ""
    host: bool = False
    source: tuple[Node, int] | None = None  # the IR layer and output that it is


@dataclass(eq=False)
class Held:
    """A parameter or buffer."""

    load: Callable[[], Any]
    const: Node | None = None  # the Const that it is saved to; None if it was folded from several
    transposed: bool = False  # it is the transpose of the Const's matrix
    name: str = "constant"
    exact: bool = False  # a quantizer's range, which is never cast
    shape: tuple[int, ...] = ()  # of a stock layer's weight
    factor: float = 1.0  # the Const holds it multiplied by this


Arg = Var | Held | int | float | bool | None | list["Arg"]


@dataclass(frozen=True)
class Casts:
    """How a step differs once the model is cast or under autocast. A cast is the name of a method of `Castable`."""

    operands: tuple[str, ...] = ()  # for each argument, perhaps empty
    result: str = ""
    unmixed: int | None = None  # autocast is turned off, on the device of this argument
    exact: bool = False  # it computes in the file's dtypes

    def apply(self, template: str, first: int) -> str:
        """`template`, whose placeholders from `first` on are the step's arguments, with the casts written in."""
        casts = {f"_{index}": cast for index, cast in enumerate(self.operands, first) if cast}
        template = re.sub(r"\b_\d+\b", lambda m: f"self.{casts[m[0]]}({m[0]})" if m[0] in casts else m[0], template)
        if self.unmixed is not None:
            return f"self._without_autocast(lambda: {template}, _{first + self.unmixed})"
        return f"self.{self.result}({template})" if self.result else template


NO_CASTS = Casts()


@dataclass(eq=False)
class Step:
    """One statement: a call of `module`, or an expression in which `_0`, `_1`, ... stand for the arguments."""

    nodes: tuple[Node, ...]  # the IR layers that it computes
    args: list[Arg]
    outputs: list[Var]
    module: nn.Module | None = None
    template: str = ""
    unpacks: bool = False  # it gives a tuple
    weights: dict[str, Held] = field(default_factory=dict)  # attributes of `module`
    effect: bool = False  # it runs even if nothing reads its outputs
    scope: Path = ()  # the block that it belongs to
    name: Path = ()  # where `module` goes within that block
    casts: Casts = NO_CASTS

    @property
    def reads(self) -> list[Var]:
        return [arg for arg in leaves(self.args) if isinstance(arg, Var)]

    @property
    def held(self) -> list[Held]:
        return [*self.weights.values(), *(arg for arg in leaves(self.args) if isinstance(arg, Held))]


def leaves(args: list[Any]) -> Iterator[Any]:
    for arg in args:
        if isinstance(arg, list):
            yield from leaves(arg)
        else:
            yield arg


def exchange(args: list[Any], new: Callable[[Any], Any]) -> list[Any]:
    """`args` with `new(leaf)` in the place of each leaf."""
    return [exchange(arg, new) if isinstance(arg, list) else new(arg) for arg in args]


class Variables(dict[tuple[Node, int], Var]):
    """The variable for each output of each layer, made on first use."""

    def __missing__(self, source: tuple[Node, int]) -> Var:
        node, port = source
        names = [*node.outputs[port].names, *([node.name] if node.type == "Parameter" else [])]
        words = [word for name in names if (word := name.rstrip("0123456789._:")).isidentifier()]
        telling = [word for word in words if len(word) < 24 and word.islower() and word not in ("input", "result")]
        return self.setdefault(source, Var(next(iter(telling), ""), source=source))
