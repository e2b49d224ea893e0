"""A program while calls in it are being replaced."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from ovtorch.graph.shape_exprs import OPERATORS
from ovtorch.program.nodes import Call, Var


class Rewriter:
    """Calls in execution order, with the maker and the readers of each variable. Patterns can search it."""

    def __init__(self, calls: Iterable[Call], results: Sequence[Var]) -> None:
        self.results = results
        self.makers: dict[Var, Call] = {}
        self.readers: defaultdict[Var, list[Call]] = defaultdict(list)
        self.replaced: dict[Call, list[Call]] = {}  # for each new call, the original ones that it stands for
        self._places: dict[Call, int] = {}
        for place, each in enumerate(calls):
            self._add(each, place)

    def __iter__(self) -> Iterator[Call]:
        """The calls that are there now, but for those that are replaced before their turn."""
        return (each for each in sorted(self._places, key=self._places.__getitem__) if each in self._places)

    def replace(self, old: Iterable[Call], new: Call) -> None:
        """Put `new` in the place of the last of `old`, with its outputs."""
        old = sorted((each for each in old if each in self._places), key=self._places.__getitem__)
        new = replace(new, outputs=old[-1].outputs, nodes=tuple(node for each in old for node in each.nodes))
        place = self._places[old[-1]]
        for each in old:
            del self._places[each]
            for var in set(each.reads):
                self.readers[var].remove(each)
        self._add(new, place)
        self.replaced[new] = [original for each in old for original in self.replaced.pop(each, [each])]

    def _add(self, new: Call, place: int) -> None:
        self._places[new] = place
        self.makers.update(dict.fromkeys(new.outputs, new))
        for var in set(new.reads):
            self.readers[var].append(new)

    # What patterns ask. A nested call is its own output.

    def producer(self, value: Any) -> Call | None:
        return value if isinstance(value, Call) else self.makers.get(value) if isinstance(value, Var) else None

    def inputs(self, node: Call) -> Sequence[Any]:
        return node.args

    def output(self, node: Call) -> Var | Call:
        return node.outputs[0] if node.outputs else node

    def is_a(self, node: Call, *kinds: Any) -> bool:
        return any(node.target is OPERATORS.get(kind, kind) for kind in kinds)

    def attrs(self, node: Call) -> Any:
        return SimpleNamespace(**node.kwargs)

    def number(self, value: Any) -> float | None:
        return value if isinstance(value, int | float) else None

    def sole_reader(self, node: Call) -> Call | None:
        if len(node.outputs) != 1 or node.outputs[0] in self.results:
            return None
        readers = self.readers[node.outputs[0]]
        return readers[0] if len(readers) == 1 else None

    def is_read_once(self, node: Call) -> bool:
        return not node.outputs or self.sole_reader(node) is not None
