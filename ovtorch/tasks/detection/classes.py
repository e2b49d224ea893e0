"""From the classes of a data set to those of a detector."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ovtorch.data.readers.files import some
from ovtorch.data.readers.objects import Categories
from ovtorch.ir.errors import IRError, counted
from ovtorch.tasks.base import Request
from ovtorch.tasks.classes import plain


class Placed(NamedTuple):
    places: tuple[int, ...]  # for each of the data's classes, the model's
    labels: tuple[str, ...]
    is_new: bool  # the model needs a head for these classes


def place_categories(request: Request, data: Categories, labels: Sequence[str], count: int) -> Placed:
    """For a detector of `count` classes with these labels, or with none.

    Training on the model's own classes keeps their order. On any others, even a few of its own, it gets a new head.
    """
    names, keeps_head = data.names, request.new_head is False
    spellings = Counter(map(plain, names))
    if twins := [name for name in names if spellings[plain(name)] > 1]:
        raise IRError(f"the classes {some(twins)} are spellings of one name. Give all their objects the same.")
    known = {plain(label): index for index, label in enumerate(labels)}
    if spellings.keys() <= known.keys() and (keeps_head or len(names) == count) and not request.new_head:
        return Placed(tuple(known[plain(name)] for name in names), tuple(labels), False)
    by_position = Placed(tuple(range(len(names))), names, False)
    if data.are_numbers and len(names) <= count and (keeps_head or len(names) == count) and not request.new_head:
        return by_position._replace(labels=tuple(labels))
    if not request.training and labels:
        unknown = [name for name in names if plain(name) not in known]
        raise IRError(f"the model doesn't know {some(unknown)}. Its classes are {some(labels, 10)}.")
    fits = len(names) == count and (not labels or keeps_head)
    return by_position._replace(is_new=request.renews(not fits, f"{counted(len(names), 'class')} {some(names)}"))
