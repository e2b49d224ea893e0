"""What the passes hand to each other, beside programs."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from torch import Tensor, nn

from ovtorch.graph.value_info import Extent
from ovtorch.ops.base import Op
from ovtorch.program.nodes import Call, Path, Program, Var, call, leaves


@dataclass(eq=False)
class Part:
    """A module or tensor of the model, as the target or an argument of a call.

    Attributes:
        path: where the model holds it. Unless it is pinned, that is only a wish for its name.
        pinned: it must stay at that path, since `state_dict` names it or its place in a sequence counts.
        owner: the module that makes it. `path` then starts from there.
    """

    path: Path
    held: Any
    pinned: bool = False
    owner: "Part | None" = None

    @property
    def is_constant(self) -> bool:
        return isinstance(self.held, Tensor) and not self.pinned


@dataclass(eq=False)
class Unit:
    """One instance of a class that is yet to be written.

    Attributes:
        members: what `__init__` assigns, by name: constructor calls, other units and literals.
        base: the call of the base class' constructor.
        light: the members that only finish what another layer computed, as norms and activations do.
    """

    title: str
    members: dict[str, Any]
    forward: Program | None = None
    base: Call = field(default_factory=lambda: call(nn.Module))
    light: frozenset[Path] = frozenset()
    path: Path | None = None
    doc: str = ""


@dataclass(eq=False)
class Definition:
    """A class of the file. As a target, it takes its arguments by name.

    Attributes:
        template: its code, in which variables stand for the arguments.
        defaults: by argument, in order; `REQUIRED` where there is none.
        op: the op whose methods it has.
    """

    template: Unit
    defaults: dict[Var, Any]
    op: type[Op] | None = None


REQUIRED = inspect.Parameter.empty


class Size(int):
    """A number that knows what an argument for it should be called."""

    label: str

    def __new__(cls, value: int, label: str) -> Self:
        size = super().__new__(cls, value)
        size.label = label
        return size


class Numbers(tuple[Any, ...]):
    """The elements of a constant. Where blocks differ in them, they are one argument."""


@dataclass(frozen=True)
class Loop:
    """A target that passes the argument at position `carried` through these layers of a list, one after the other."""

    path: Path
    carried: int
    start: int | None = None
    stop: int | None = None


@dataclass(frozen=True)
class Nested:
    """A target that is an attribute of a class."""

    owner: type
    name: str


def repeated(build: Any, start: int, stop: int) -> Any:
    """A target that stands for `*(build for index in range(start, stop))`."""
    return [build] * (stop - start)


INDEX = Var("index")
"""The variable of such a repetition."""


def is_index(name: str) -> bool:
    """Whether a module's name is its place in a list. A large number is only a name, as a tensor's id is."""
    return name.isdigit() and len(name) < 4


def shape_of(arg: Any) -> tuple[Extent, ...] | None:
    return tuple(arg.held.shape) if isinstance(arg, Part) else arg.shape if isinstance(arg, Var) else None


def are_told_apart(shape: Sequence[Extent]) -> bool:
    """False if two open sizes, such as a height and a width, are equal in the samples and could be confused."""
    open_sizes = [size for size in shape if not isinstance(size, int)]
    return len(set(open_sizes)) == len(open_sizes)


def rank_of(arg: Any) -> int | None:
    return None if (shape := shape_of(arg)) is None else len(shape)


def dtype_of(arg: Any) -> torch.dtype | None:
    return arg.held.dtype if isinstance(arg, Part) else arg.dtype if isinstance(arg, Var) else None


def is_float(arg: Any) -> bool:
    return dtype_of(arg) in (torch.float32, torch.float64)


def values_of(arg: Any) -> Tensor | None:
    """The values of a fixed constant."""
    return arg.held.cpu() if isinstance(arg, Part) and arg.is_constant and not arg.held.is_meta else None


def module_of(each: Call) -> nn.Module | None:
    return each.target.held if isinstance(each.target, Part) else None


def parts_in(each: Call) -> list[Part]:
    return [leaf for leaf in (each.target, *leaves(each)) if isinstance(leaf, Part)]


def frozen(value: Any) -> Any:
    """An argument in a form that compares by value."""
    match value:
        case Call():
            return value.target, frozen(value.args), tuple(value.kwargs), frozen([*value.kwargs.values()])
        case list() | tuple():
            return type(value), *map(frozen, value)
        case slice():
            return slice, frozen((value.start, value.stop, value.step))
    return type(value), value
