"""A program while it is being rewritten."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ovtorch.build.codegen import Statement
from ovtorch.build.steps import Var


class Flow:
    """Statements in execution order, with the maker and the readers of each variable."""

    def __init__(self, statements: Iterable[Statement], results: Sequence[Var]) -> None:
        self.results = results
        self.places: dict[Statement, int] = {}
        self.makers: dict[Var, Statement] = {}
        self.readers: defaultdict[Var, list[Statement]] = defaultdict(list)
        self.replaced: dict[Statement, list[Statement]] = {}
        for place, statement in enumerate(statements):
            self._add(statement, place)

    def __iter__(self) -> Iterator[Statement]:
        """The statements that are there now and have not been replaced by their turn."""
        return (statement for statement in sorted(self.places, key=self.places.__getitem__) if statement in self.places)

    def sole_reader(self, var: Var) -> Statement | None:
        readers = self.readers[var]
        return readers[0] if len(readers) == 1 and var not in self.results else None

    def private_maker(self, arg: Any, *templates: str) -> Statement | None:
        """The statement that makes `arg` for one reader only, if it has one of these templates or none are given."""
        maker = self.makers.get(arg) if isinstance(arg, Var) and self.sole_reader(arg) else None
        return maker if maker and (not templates or maker.template in templates) else None

    def replace(self, old: Sequence[Statement], template: str, args: list[Any]) -> Statement:
        """Put one statement in the place of the last of `old`, with its outputs."""
        old = sorted(old, key=self.places.__getitem__)
        nodes = tuple(node for statement in old for node in statement.nodes)
        new, place = Statement(template, args, old[-1].outputs, old[-1].unpacks, nodes), self.places[old[-1]]
        for statement in old:
            del self.places[statement]
            for var in statement.reads:
                self.readers[var].remove(statement)
        self._add(new, place)
        self.replaced[new] = [original for statement in old for original in self.replaced.pop(statement, [statement])]
        return new

    def _add(self, statement: Statement, place: int) -> None:
        self.places[statement] = place
        self.makers.update(dict.fromkeys(statement.outputs, statement))
        for var in statement.reads:
            self.readers[var].append(statement)
