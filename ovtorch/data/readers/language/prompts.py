"""The inputs of `predict` for a language model: texts, pairs of texts, chats, and files of these."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ovtorch.data.readers.language.chats import CHATS, Chat, as_messages, prompt_of
from ovtorch.data.readers.language.pairs import SOURCES, TEXTS, TWO_TEXTS, others, texts_to_classify
from ovtorch.data.readers.language.records import JSON_SUFFIXES, TABLE_SUFFIXES, naming, read_records, read_text
from ovtorch.ir.errors import IRError

_SUFFIXES = (".txt", *JSON_SUFFIXES, *TABLE_SUFFIXES)


def is_chat(item: Any) -> bool:
    return isinstance(item, list | tuple) and bool(item) and all(isinstance(x, Mapping) and "role" in x for x in item)


def texts_in(item: Any) -> Iterator[tuple[str, Any]]:
    """Each with the text that names it. A str is a file if it ends as one, and either exists or is a single word."""
    if isinstance(item, os.PathLike) or (isinstance(item, str) and _names_a_file(item)):
        sources = _in_file(Path(item))
    elif is_chat(item):
        sources = [_unanswered(Chat(as_messages(item)))]
    elif isinstance(item, list | tuple) and len(item) == 2 and all(isinstance(text, str) for text in item):
        sources = [tuple(item)]
    elif isinstance(item, str):
        sources = [item]
    else:
        raise IRError(f"cannot predict on a {type(item).__name__}. Pass texts, chats, or a file with one a line.")
    return ((as_name(source), source) for source in sources)


def as_name(source: str | Chat | tuple[str, ...]) -> str:
    if isinstance(source, Chat):
        return source.messages[-1]["content"]
    return source if isinstance(source, str) else "\n".join(source)


def _names_a_file(text: str) -> bool:
    return text.lower().endswith(_SUFFIXES) and (os.path.exists(text) or len(text.split()) == 1)


def _in_file(path: Path) -> Sequence[Any]:
    if path.suffix.lower() == ".txt":
        if not (lines := [line.strip() for line in read_text(path).split("\n") if line.strip()]):
            raise IRError(f"{str(path)!r} is empty. Write one text a line.")
        return lines
    records = read_records(path, naming({*CHATS, *SOURCES, *TEXTS, *(first for first, _ in TWO_TEXTS)}))
    if len(named := texts_to_classify(records)) == 2:
        return list(zip(*map(records.texts, named), strict=True))
    names = named or others(records, [])
    if not (name := records.named([*CHATS, *SOURCES]) or (names[0] if len(names) == 1 else None)):
        raise IRError(f"{records.place(0)} has no column 'text', 'prompt' or 'messages'. Name that of the inputs so.")
    return [_unanswered(prompt_of(records, row, name)) for row in range(len(records))]


def _unanswered(prompt: str | Chat) -> str | Chat:
    """Data to train on will do as input: a chat loses its last answer."""
    is_answered = isinstance(prompt, Chat) and len(prompt.messages) - 1 in prompt.answers
    return prompt.before(-1) if isinstance(prompt, Chat) and is_answered else prompt
