"""The error that ovtorch raises on purpose, and the helpers that word it."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class IRError(Exception):
    """The base of every error that ovtorch raises on purpose. Its message names the cause and the remedy."""


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place`, such as a file or a layer, before the message of any IRError raised inside."""
    try:
        yield
    except IRError as error:
        error.args = (f"{place}: {error}",)
        raise


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names nearest to a mistyped one."""
    names = list(dict.fromkeys(known))
    containing = [candidate for candidate in names if name.lower() in candidate.lower()]
    if near := difflib.get_close_matches(name, names) or containing[:3]:
        return f"Did you mean {' or '.join(map(repr, near))}?"
    return f"Known names: {', '.join(map(repr, names[:8])) or 'none'}{', ...' if len(names) > 8 else '.'}"
