"""From the names of classes in the data to their places in an output."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from ovtorch.data.readers.files import folded, natural, some
from ovtorch.ir.errors import IRError
from ovtorch.tasks.base import Request


class Classes(NamedTuple):
    places: dict[str, int]  # by each spelling in the data
    labels: tuple[str, ...]
    new_outputs: int | None
    found: str


def place_classes(request: Request, parts: Sequence[Sequence[str]], *, least: int = 2) -> Classes:
    """`parts` holds the class names in each part of the data. Classes that the model knows keep their places.

    An output with fewer values than `least` still tells that many classes apart.
    """
    head, spellings, usual = request.head, Counter(name for part in parts for name in part), dict[str, str]()
    for spelling, _ in spellings.most_common():
        usual.setdefault(plain(spelling), spelling)
    names = sorted(usual.values(), key=lambda name: (natural(name), name))
    count = max(head.width or 0, least)
    labels = tuple(head.labels) if len(head.labels) == count or len(head.labels) == count - 1 > 1 else ()
    labels = ("background", *labels) if len(labels) == count - 1 else labels  # as Model API reads such a list
    variants = sorted(set(spellings) - set(names))
    found = f"{len(names)} classes" + (f", counting {some(variants)} as other spellings" if variants else "")

    def places(indices: dict[str, int]) -> dict[str, int]:
        return {spelling: indices[plain(spelling)] for spelling in spellings}

    if len(names) < least and request.new_head is not False:
        raise IRError(f"the data has the one class {names[0]!r}. Add another, or pass --keep-head.")
    by_label = {plain(label): index for index, label in enumerate(labels)}
    known = by_label if usual.keys() <= by_label.keys() else {str(index): index for index in range(count)}
    # A few of many classes mean a new task. Most of them mean that some have no examples.
    if usual.keys() <= known.keys() and not request.new_head and (request.new_head is False or 2 * len(names) > count):
        return Classes(places(known), labels, None, found)
    if not request.training and labels:
        unknown = [name for name in names if plain(name) not in by_label]
        raise IRError(f"the model doesn't know {some(unknown)}. Its classes are {some(labels, 10)}.")
    trained = {plain(name) for name in parts[0]}
    if request.training and (untrained := [name for name in names if plain(name) not in trained]):
        raise IRError(
            f"the training data has no example of {some(untrained)}, which validation or test data has. "
            f"Its own classes are {some([name for name in names if plain(name) in trained])}. Name them alike."
        )
    fits = len(names) == count and (not labels or request.new_head is False)
    renews = request.renews(not fits, f"classes {some(names)}")
    indices = {plain(name): index for index, name in enumerate(names)}
    found = found if renews else f"{found}, in the order {some(names)}"
    return Classes(places(indices), tuple(names), len(names) if renews else None, found)


def same_classes(ours: Any, theirs: Any) -> bool:
    """For two tasks with `places`. A class that the data only numbers may be quite another one in another file."""
    if not (ours.head.labels and theirs.head.labels and ours.places and theirs.places):
        return max(ours.head.width or 0, 2) == max(theirs.head.width or 0, 2)
    shared = [name for name in ours.places.keys() & theirs.places.keys() if ours.places[name] >= 0]
    return all(plain(ours.label(ours.places[name])) == plain(theirs.label(theirs.places[name])) for name in shared)


def plain(label: str) -> str:
    """One form for "Sea lion" and "sea_lion.", or "7" and "07". The case of a single letter matters."""
    if label.isdecimal():
        return str(int(label))
    return label if len(label) == 1 else "_".join(folded(label).split()).rstrip(".")
