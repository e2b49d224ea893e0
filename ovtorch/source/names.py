"""Distinct names for things that would all like the same."""

from collections import Counter
from collections.abc import Hashable, Iterable


class Names:
    """The first to ask for `scale` gets it, and the next `scale2`."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)
        self._given: dict[tuple[Hashable, str], str] = {}
        self._numbers: Counter[str] = Counter()

    def of(self, thing: Hashable, stem: str) -> str:
        """The same name whenever an equal thing asks with this stem."""
        if (thing, stem) not in self._given:
            name = stem
            while name in self.taken:
                self._numbers[stem] += 1
                name = f"{stem}{'_' if stem[-1].isdigit() else ''}{self._numbers[stem] + 1}"
            self.taken.add(name)
            self._given[thing, stem] = name
        return self._given[thing, stem]
