"""The error that ovtorch raises on purpose, and the helpers that word it."""

import difflib
import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

DAMAGED = "The file is damaged: download or convert it again."
_LINE_WIDTH = 2000


class IRError(Exception):
    """The base of every error that ovtorch raises on purpose. Its message names the cause and the remedy."""

    def __str__(self) -> str:
        # Messages quote files, directly or through other libraries' errors, and end up in terminals.
        return "\n".join(plain(_shorten(line)) for line in super().__str__().split("\n"))


def plain(value: object) -> str:
    """`value` as text in which control characters are spelled out."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in str(value))


def _shorten(line: str) -> str:
    return line if len(line) <= _LINE_WIDTH else f"{line[: _LINE_WIDTH // 2]} [...] {line[-_LINE_WIDTH // 2 :]}"


def gist(error: BaseException) -> str:
    """The first line of another library's error, to quote inside a sentence."""
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def remedy_for(error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return "Free some space, or choose another path."
    return "Choose a shorter name." if error.errno == errno.ENAMETOOLONG else "Change that, or choose another path."


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place`, such as a file or a layer, before the message of any IRError raised inside."""
    try:
        yield
    except IRError as error:
        error.args = (f"{place}: {error}",)
        raise


@contextmanager
def blamed(layer: str) -> Iterator[None]:
    """Like `located`, around building one layer. Inputs and attributes can clash in more ways than we can foresee."""
    with located(layer):
        try:
            yield
        except (ArithmeticError, LookupError, MemoryError, RuntimeError, TypeError, ValueError) as error:
            if isinstance(error, IRError):
                raise
            raise IRError(
                f"its inputs and attributes don't fit together ({gist(error)}). Convert the model again; if OpenVINO "
                "runs this file, report it as a bug in ovtorch."
            ) from error


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names nearest to a mistyped one."""
    names = list(dict.fromkeys(known))
    containing = [candidate for candidate in names if name.lower() in candidate.lower()]
    if near := difflib.get_close_matches(name, names) or containing[:3]:
        return f"Did you mean {' or '.join(map(repr, near))}?"
    return f"Known names: {', '.join(map(repr, names[:8])) or 'none'}{', ...' if len(names) > 8 else '.'}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}{'es' if noun.endswith(('s', 'x')) else 's'}"
