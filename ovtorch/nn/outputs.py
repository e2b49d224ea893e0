"""The tuple in which several outputs come back."""

from collections import namedtuple
from functools import cache
from typing import Any

from ovtorch.ir.errors import suggest
from ovtorch.pickling import reduce_as
from ovtorch.program.identifiers import identifier

Names = tuple[tuple[str, ...], ...]
"""For each output, its main name and then its others."""


@cache
def outputs_class(names: Names) -> Any:
    """A namedtuple that can also be indexed by IR name. Unlike a plain subclass of tuple, wrappers rebuild it whole."""
    indices = {name: index for index, aliases in reversed(list(enumerate(names))) for name in aliases}
    indices |= {aliases[0]: index for index, aliases in enumerate(names)}

    class Outputs(namedtuple("Outputs", [identifier(aliases[0]) for aliases in names], rename=True)):  # type: ignore[misc]
        __slots__ = ()

        def __getitem__(self, key: Any) -> Any:
            if isinstance(key, str) and key not in indices:
                raise KeyError(f"there is no output {key!r}. {suggest(key, indices)}")
            return tuple(self)[indices[key] if isinstance(key, str) else key]

        def __reduce__(self) -> tuple[Any, ...]:
            return reduce_as("outputs", names, tuple(self))

    return Outputs


def blank_outputs(names: Names) -> Any:
    """An instance by which a model holds on to its class. Unlike the class, it can be pickled."""
    return outputs_class(names)(*[None] * len(names))


def make_outputs(names: Names, values: tuple[Any, ...]) -> Any:
    return outputs_class(names)(*values)
