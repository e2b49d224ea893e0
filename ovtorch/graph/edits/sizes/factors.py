"""An axis as a product of factors, so that a flattened 16 x 64 map differs from a 32 x 32 one."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

from ovtorch.ir.graph import Value

RUNS = 3
Sizes = tuple[int, ...]
"""One size in each run: the old one, then two samples of the new one."""

Origin = tuple[int, int] | str
"""What was resized: a layer's id and an axis of its output, or one of the two names below."""
CLASSES = "classes"  # the outputs of a new head
PER_ANCHOR = "per anchor"  # those of them that belong to one anchor: perhaps a box, and then the classes


class Source(NamedTuple):
    """Where a running model can read a size: `value.shape[axis] // divisor`."""

    value: Value
    axis: int
    divisor: int = 1


@dataclass(frozen=True)
class Factor:
    sizes: Sizes
    origins: frozenset[Origin] = frozenset()  # empty if the edit leaves it as the file has it
    is_open: bool = False  # it may differ from call to call
    source: Source | None = None
    parts: tuple["Axis", ...] = ()  # if a Concat made it, the axes that it is the sum of

    @classmethod
    def fixed(cls, size: int) -> "Factor":
        return cls((size,) * RUNS)

    @property
    def is_fixed(self) -> bool:
        return not self.origins and not self.is_open


@dataclass(frozen=True)
class Axis:
    factors: tuple[Factor, ...] = ()  # the outermost first

    @property
    def sizes(self) -> Sizes:
        return tuple(math.prod(factor.sizes[run] for factor in self.factors) for run in range(RUNS))

    @property
    def old(self) -> int:
        return self.sizes[0]

    @property
    def origins(self) -> frozenset[Origin]:
        return origins_of(self.factors)

    @property
    def is_resized(self) -> bool:
        return any(factor.origins for factor in self.factors)

    @property
    def is_open(self) -> bool:
        return any(factor.is_open for factor in self.factors)

    @property
    def is_fixed(self) -> bool:
        return all(factor.is_fixed for factor in self.factors)

    @property
    def holds_classes(self) -> bool:
        return not self.origins.isdisjoint((CLASSES, PER_ANCHOR))

    @property
    def in_words(self) -> str:
        """The axis at its new size, for a message."""
        return "one of any size" if self.is_open else f"one of {self.sizes[1]}"

    @property
    def parts(self) -> list["Axis"]:
        """The axes that a Concat joined into this one, or else this one."""
        if self.factors and self.factors[0].parts:
            return [Axis(part.factors + self.factors[1:]) for part in self.factors[0].parts]
        return [self]

    @property
    def seams(self) -> list[int]:
        """The old positions at which its parts begin and end."""
        return list(accumulate((part.old for part in self.parts), initial=0))


Layout = tuple[Axis, ...]
"""The axes of a tensor."""


def origins_of(items: Iterable[Factor | Axis]) -> frozenset[Origin]:
    return frozenset().union(*(item.origins for item in items))


def joined(parts: Sequence[Axis], value: Value, axis: int) -> Axis:
    """The axis along which a Concat joins `parts`. A fixed inner factor that they share, such as a box's 4, stays."""
    if len(parts) == 1:
        return parts[0]
    splits = [_without_fixed_tail(part) for part in parts]
    shared = math.gcd(*(tail for _, tail in splits)) or 1
    rests = tuple(Axis((*head, Factor.fixed(tail // shared))) for head, tail in splits)
    sizes = tuple(map(sum, zip(*(rest.sizes for rest in rests), strict=True)))
    total = Factor(sizes, origins_of(parts), any(part.is_open for part in parts), Source(value, axis, shared), rests)
    return Axis((total, Factor.fixed(shared)))


def read_from(axis: Axis, value: Value, index: int) -> Axis:
    """`axis` as an axis of this tensor, which tells the size of its factor if only one can vary."""
    varying = [factor for factor in axis.factors if not factor.is_fixed]
    if len(varying) != 1:
        return axis
    source = Source(value, index, math.prod(factor.sizes[0] for factor in axis.factors if factor.is_fixed))
    return Axis(tuple(factor if factor.is_fixed else replace(factor, source=source) for factor in axis.factors))


def _without_fixed_tail(axis: Axis) -> tuple[tuple[Factor, ...], int]:
    end = max((index + 1 for index, factor in enumerate(axis.factors) if not factor.is_fixed), default=0)
    return axis.factors[:end], Axis(axis.factors[end:]).old
