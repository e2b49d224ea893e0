"""What the classes of a text recogniser stand for: as its file records, as the user gives, or as its answers show."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path

from ovtorch.data.readers.files import some
from ovtorch.ir.errors import IRError

Symbols = str | os.PathLike[str] | Sequence[str]
"""The characters themselves, a list of symbols, or a file with one line or with a line for each symbol."""
Votes = Counter[tuple[int, str]]
"""How often a model gave a class where the text has a symbol."""

_LEAST_VOTES = 2
_ROUNDS = 3
_BLANK_MARKS = ("#", "-", "_", "blank", "<blank>", "[blank]", "[CTCblank]")


@dataclass(frozen=True)
class Alphabet:
    """`symbols` has a character, or a token such as "<Anhui>", for each class. It is "" for the blank and if unknown.

    A character that it lacks is encoded as a number past its classes, which no answer can equal.
    """

    symbols: tuple[str, ...]
    blank: int

    @classmethod
    def of(cls, symbols: Sequence[str], *, blank_first: bool) -> "Alphabet":
        return cls(("", *symbols), 0) if blank_first else cls((*symbols, ""), len(symbols))

    @classmethod
    def unknown(cls, count: int, blank: int) -> "Alphabet":
        return cls(("",) * count, blank)

    def __len__(self) -> int:
        return len(self.symbols)

    @cached_property
    def classes(self) -> dict[str, int]:
        """By symbol. Published alphabets list a few symbols twice; the first counts."""
        return {symbol: index for index, symbol in reversed(list(enumerate(self.symbols))) if symbol}

    @property
    def labels(self) -> tuple[str, ...]:
        """A name for every class."""
        return tuple("<blank>" if index == self.blank else self.decode([index]) for index in range(len(self)))

    @cached_property
    def _token(self) -> re.Pattern[str]:
        tokens = sorted((symbol for symbol in self.classes if symbol[1:]), key=len, reverse=True)
        return re.compile("|".join([*map(re.escape, tokens), "."]), re.DOTALL)

    def split(self, text: str) -> list[str]:
        return self._token.findall(text)

    def encode(self, text: str) -> list[int]:
        return [self.classes[each] if each in self.classes else len(self) + ord(each) for each in self.split(text)]

    def decode(self, classes: Iterable[int]) -> str:
        """A class whose symbol is unknown is shown by its index, as "<19>"."""
        return "".join(chr(i - len(self)) if i >= len(self) else self.symbols[i] or f"<{i}>" for i in classes)

    def in_case_of(self, used: Collection[str]) -> "Alphabet":
        """If it has letters of one case only, and `used` has only the other, its classes stand for those."""
        ours, theirs = "".join(symbol for symbol in self.classes if not symbol[1:]), "".join(filter(_is_one, used))
        if not ((ours.islower() and theirs.isupper()) or (ours.isupper() and theirs.islower())):
            return self
        return replace(self, symbols=tuple(s.swapcase() if _is_one(s.swapcase()) else s for s in self.symbols))


def normalized(text: str) -> str:
    """One spelling for "é", whether it was typed as one code point or two."""
    return unicodedata.normalize("NFC", text)


def read_symbols(given: Symbols) -> tuple[str, ...]:
    # Path.is_file raises for a string that is too long to be a path, as an alphabet may be.
    names_file = isinstance(given, str) and (os.path.isfile(given) or given.endswith(".txt"))  # noqa: PTH113
    if isinstance(given, os.PathLike) or names_file:
        try:
            lines = Path(str(given)).read_text("utf-8-sig").strip("\n").split("\n")
        except (OSError, UnicodeDecodeError) as error:
            reason = error.strerror if isinstance(error, OSError) else "it is not in UTF-8"
            raise IRError(f"cannot read the alphabet {str(given)!r}: {reason}. Check the file.") from None
        given = lines if lines[1:] else lines[0]
    symbols = tuple(normalized(given) if isinstance(given, str) else map(normalized, given))
    if not symbols or not all(symbols):
        raise IRError("the alphabet is empty, or has an empty symbol. List the characters in the classes' order.")
    return symbols


def fitted(symbols: Sequence[str], count: int, blank: int, used: Collection[str] = ()) -> Alphabet | None:
    """`symbols` as the classes of a head, or None if they are too many or too few. `used` are those in the data.

    Open Model Zoo's lists have a mark in the blank's place. PaddleOCR's leave out a last class, for the space.
    """
    if len(symbols) == count and symbols[blank] in _BLANK_MARKS and symbols[blank] not in used:
        symbols = [*symbols[:blank], *symbols[blank + 1 :]]
    elif len(symbols) == count - 2 and blank == 0 and " " not in symbols:
        symbols = [*symbols, " "]
    return Alphabet((*symbols[:blank], "", *symbols[blank:]), blank) if len(symbols) == count - 1 else None


def misfit(symbols: Sequence[str], count: int) -> IRError:
    return IRError(
        f"the alphabet has {len(symbols)} symbols, {some(symbols)}, but the model has {count - 1} classes and a blank. "
        "Give one symbol for each class, in their order."
    )


def count_votes(answers: Sequence[Sequence[int]], texts: Sequence[Sequence[str]]) -> Votes:
    """Line up a model's answers with the true texts: first by position, then again by what that has shown."""
    votes: Votes = Counter()
    for answer, text in zip(answers, texts, strict=True):  # from both ends, in case the model adds or drops a symbol
        votes.update({*zip(answer, text, strict=False), *zip(answer[::-1], text[::-1], strict=False)})
    for _ in range(_ROUNDS):
        meanings, votes = _best_pairs(votes), Counter()
        for answer, text in zip(answers, texts, strict=True):
            matcher = SequenceMatcher(None, [meanings.get(index, "") for index in answer], text, autojunk=False)
            for _, start, end, first, last in matcher.get_opcodes():
                if end - start == last - first:
                    votes.update(zip(answer[start:end], text[first:last], strict=True))
    return votes


def established(
    unknown: Alphabet, votes: Votes, answers: Sequence[Sequence[int]], texts: Sequence[Sequence[str]]
) -> Alphabet:
    """A class gets the symbol that it mostly stood for, provided that such classes account for half of the texts."""
    given = Counter(index for answer in answers for index in answer)
    pairs = [pair for pair in _best_pairs(votes).items() if _LEAST_VOTES <= votes[pair] > given[pair[0]] / 2]
    meanings = dict(pairs) if 2 * sum(votes[pair] for pair in pairs) > sum(map(len, texts)) else {}
    return replace(unknown, symbols=tuple(meanings.get(index, "") for index in range(len(unknown))))


def origins(new: Alphabet, old: Alphabet, votes: Votes) -> dict[int, int]:
    """For classes of `new`, the class of `old` to start from: the same symbol, or what the model took it for."""
    taken_for = {symbol: index for (index, symbol), _ in sorted(votes.items(), key=lambda item: item[::-1])}
    taken_for |= old.classes
    return {new.blank: old.blank} | {
        i: taken_for[symbol] for i, symbol in enumerate(new.symbols) if symbol in taken_for
    }


def _best_pairs(votes: Votes) -> Mapping[int, str]:
    """One symbol for a class, and one class for a symbol, the surest first. A class that is spread over many loses."""
    totals = Counter(index for index, _ in votes.elements())
    meanings: dict[int, str] = {}
    taken: set[str] = set()
    for (index, symbol), _ in sorted(votes.items(), key=lambda item: (-(item[1] ** 2) / totals[item[0][0]], item[0])):
        if index not in meanings and symbol not in taken:
            meanings[index] = symbol
            taken.add(symbol)
    return meanings


def _is_one(symbol: str) -> bool:
    return len(symbol) == 1
