"""The tuple in which several outputs come back."""

from collections import namedtuple
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from torch import Tensor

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


def flatten(returned: Any, name: str = "", keyed: bool = False) -> Iterator[tuple[str, Tensor, bool]]:
    """The tensors in what a module returned, each with its key if it has one, and whether a mapping holds it."""
    if isinstance(returned, Tensor):
        yield name, returned, keyed
    elif isinstance(returned, Mapping):
        for key, item in returned.items():
            yield from flatten(item, f"{name}.{key}" if name else str(key), True)
    elif isinstance(returned, tuple | list):
        for index, item in enumerate(returned):
            yield from flatten(item, name and f"{name}.{index}", keyed)
    elif hasattr(returned, "__dataclass_fields__"):
        yield from flatten(vars(returned), name)
