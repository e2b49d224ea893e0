"""Texts with a target each: another text, or a class."""

import re
from collections.abc import Sequence

from ovtorch.data.readers.files import some
from ovtorch.data.readers.language.chats import COMPLETIONS, PROMPTS
from ovtorch.data.readers.language.layouts import Reader
from ovtorch.data.readers.language.records import Records, as_text, key_of, naming
from ovtorch.data.readers.listing import Listing, NoTargetsError
from ovtorch.ir.errors import IRError

SOURCES = (
    "source", "src", "sourcetext", "inputtext", "inputs", *PROMPTS, "text", "sentence", "document", "article",
    "dialogue",
)  # fmt: skip
TEXTS = ("text", "sentence", "review", "comment", "content", "message", "tweet", "utterance", "query", "input")
_TARGETS = ("tgt", "targettext", "targets", *COMPLETIONS, "summary", "highlights", "translation", "label")
_LABELS = ("labeltext", "labelname", "label", "labels", "class", "category", "sentiment", "intent", "target")
TWO_TEXTS = (
    ("sentence1", "sentence2"), ("premise", "hypothesis"), ("text", "textpair"), ("text1", "text2"),
    ("texta", "textb"), ("question1", "question2"), ("question", "sentence"),
)  # fmt: skip
_OF_THE_ROW = ("id", "idx", "index", "row", "no", "nr", "unnamed0", "split", "")


def texts_to_classify(records: Records) -> list[str]:
    """The column of the texts or the two of a pair, if their names tell."""
    choices = ([records.named([name]) for name in names] for names in (*TWO_TEXTS, *zip(TEXTS)))
    return next(([name for name in names if name] for names in choices if all(names)), [])


def others(records: Records, taken: Sequence[str | None]) -> list[str]:
    """The columns that are left, but for those that only number the rows."""
    return [name for name in records.names if name not in taken and key_of(name) not in _OF_THE_ROW]


def _completed(
    records: Records, columns: Sequence[str], inputs: Sequence[str], target: str | None, wanted: str
) -> tuple[Sequence[str], str]:
    """The columns of the inputs and the target. `inputs` and `target` are what their names tell."""
    if columns:
        *named, target = map(records.find, columns)
        inputs = named or [name for name in inputs if name != target]
    rest = others(records, [*inputs, target])
    if len(rest) == (not inputs) + (not target) or (inputs and target):
        return inputs or rest[:1], target or rest[-1]
    raise records.lacking(wanted)


def _listing(records: Records, inputs: Sequence[str], target: str) -> Listing:
    if not any(as_text(row.get(target)).strip() for row in records.rows):
        raise NoTargetsError(f"{records.place(0)}: there is nothing in {target!r}. Add the targets.")
    column = records.column(target, records.texts(target))
    return Listing(tuple(map(records.texts, inputs)), (column,), f"from {some(inputs)} to {target!r}")


def _translations(records: Records, columns: Sequence[str]) -> Listing:
    if columns[2:]:
        raise IRError("--columns takes the column of the inputs and that of the targets. Join further inputs to it.")
    source = records.named(SOURCES)
    wanted = "'source' and 'target'"
    inputs, target = _completed(records, columns, [source] if source else [], records.named(_TARGETS), wanted)
    listing = _listing(records, inputs, target)
    unused = [name for name in others(records, [*inputs, target]) if key_of(name) in (*SOURCES, "context")]
    if unused and not columns[1:]:
        raise IRError(
            f"{str(records.path)!r} has {some([*inputs, *unused])}, but the model takes one text. Join them, or name "
            "the input's column and then the target's with --columns."
        )
    return listing


def _classes(records: Records, columns: Sequence[str]) -> Listing:
    if columns[3:]:
        raise IRError("--columns takes the column of the texts, or the two of a pair, and then that of the classes.")
    named, label = texts_to_classify(records), records.named(_LABELS)
    inputs, target = _completed(records, columns, named, label, "'text' and 'label'")
    if not (columns or named or label) and _variety(records, target) > _variety(records, inputs[0]):
        inputs, target = [target], inputs[0]
    if all(as_text(row.get(target)) == "-1" for row in records.rows):  # as in GLUE
        raise NoTargetsError(f"{records.place(0)}: every class is -1, which hides it. Add the classes.")
    return _listing(records, inputs, target)


def _variety(records: Records, name: str) -> int:
    return len({as_text(row.get(name)) for row in records.rows})


def _heads_classes(first: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """An example's class comes again below it."""
    repeats = any(cell and row[index : index + 1] == [cell] for index, cell in enumerate(first) for row in below)
    return naming({*TEXTS, *_LABELS})(first, below) or not repeats


def _heads_translations(first: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Names such as "en" and "de" are single words, which few examples are."""
    return naming({*SOURCES, *_TARGETS})(first, below) or all(re.fullmatch(r"[\w-]{0,24}", x, re.ASCII) for x in first)


TRANSLATION_READER = Reader(_heads_translations, _translations)
CLASS_READER = Reader(_heads_classes, _classes)
