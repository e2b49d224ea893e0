"""A line of text from its image, by connectionist temporal classification (CTC).

The model scores each symbol and a blank at every step along the image. The text is the best class of each step, without
repeats and blanks.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from ovtorch.data.augment import Augmentation
from ovtorch.data.image_format import ImageFormat, Placement
from ovtorch.data.readers.files import some
from ovtorch.data.readers.listing import Column
from ovtorch.graph.interface import TensorSpec
from ovtorch.ir.errors import IRError
from ovtorch.tasks.alphabet import Alphabet, count_votes, established, fitted, misfit, normalized, origins
from ovtorch.tasks.base import IGNORED, Prediction, Records, Request, Task, TensorTargets, Values
from ovtorch.tasks.charts import Chart, Plot
from ovtorch.tasks.endings import CTCDecoder
from ovtorch.tasks.head import Head

_ANSWERS = 256  # the examples on which the model is asked what it reads
_STEPS_FROM_NOTHING = 1000  # a model that can't read the data yet first learns to give only blanks
_NO_ALPHABET = "class indices, since the file names no alphabet; give it with --alphabet"


@dataclass(frozen=True, kw_only=True)
class TextRecognition(Task):
    """Its logits are [batch, steps, classes], and its targets are rows of classes that end in negative numbers."""

    alphabet: Alphabet | None = None  # None while only the logits can tell where the blank is

    name = "text-recognition"
    wants = "a table, such as labels.csv or gt.txt, with an image and its text in each row"
    loss_name = "CTC"
    metric = "cer"
    lower_is_better = True
    proportions = ("accuracy",)
    augmentation = Augmentation(shift=0.02, zoom=0.04, degrees=1)  # more would push characters out of a tight crop

    @classmethod
    def from_model(cls, head: Head, image: ImageFormat | None, *, asked: bool) -> Self | None:
        if not _has_steps(head) or not (asked or head.alphabet or _decoder(head)):
            return None
        task = cls(head=head, alphabet=_own_alphabet(head))
        if head.alphabet and task.alphabet:
            return replace(task, alphabet=task._alphabet_with(task.alphabet.blank))
        return task

    @classmethod
    def from_columns(cls, request: Request) -> Self | None:
        if not _suits(request):
            return None
        task = cls(head=request.head, alphabet=_own_alphabet(request.head))
        parts = [part[0] for part in (request.parts if request.training else request.parts[:1])]
        texts = [_texts(column) for column in parts]
        if not any(texts[0]):
            raise IRError(f"{parts[0].source!r} has no texts. Write each image's text beside its name.")
        rows = range(0, len(texts[0]), math.ceil(len(texts[0]) / _ANSWERS))
        steps, blank, answers = task._ask(request, rows)
        old = task.alphabet or Alphabet.unknown(_classes(task.head), blank)
        task = task._fitted(request, old, texts, dict(zip(rows, answers, strict=True)))
        for column in parts:
            task._require_room(column, steps)
        return task

    @classmethod
    def from_tensors(cls, head: Head, targets: TensorTargets) -> Self | None:
        task = cls.from_model(head, None, asked=head.record.get("task") == cls.name)
        if not task or targets.first.ndim != 2 or targets.first.is_floating_point():
            return None
        logits = task.arrange(targets.logits, len(targets.first))
        blank = 0 if (targets.first == _classes(head) - 1).any() else _likely_blank(logits)
        return task if task.alphabet else replace(task, alphabet=task._alphabet_with(blank))

    # Fitting the alphabet.

    def _ask(self, request: Request, rows: Sequence[int]) -> tuple[int, int, list[list[int]]]:
        """The model's number of steps, its blank, and what it reads in these examples."""
        paths, blanks = [], []
        for logits in request.logits(self, rows):
            paths.append(logits.argmax(-1))
            blanks.append(_likely_blank(logits))
        blank = self.alphabet.blank if self.alphabet else max(blanks, key=blanks.count)
        return len(paths[0]), blank, [_collapsed(path, blank) for path in paths]

    def _fitted(self, request: Request, old: Alphabet, parts: list[list[str]], by_row: dict[int, list[int]]) -> Self:
        """With the alphabet for the texts of the first part, and a new head if the old one lacks some of it."""
        given, source, blank_first = self.head.alphabet, "the file's alphabet", old.blank == 0
        if not request.training and len(old.classes) == len(old) - 1:
            given = ()  # a tuned file knows its own; the given one is for the file that it is compared with
        named = given and fitted(given, len(old), old.blank, set("".join(parts[0])))
        if named:
            old, source = named, "the given alphabet"
        elif given and (not request.training or request.new_head is False):
            raise misfit(given, len(old))
        other = Alphabet.of(given, blank_first=blank_first) if given and not named else None
        texts = [(other or old).split(text) for text in parts[0]]
        used = {symbol for text in texts for symbol in text}
        answers, asked = list(by_row.values()), [texts[row] for row in by_row]
        votes = count_votes(answers, asked)
        shown = established(old, votes, answers, asked)
        if not old.classes:
            old, source = shown, "an alphabet found from the model's answers"
        elif (recased := old.in_case_of(used)) != old:
            old, source = recased, f"{source}, in the data's case"
        if not (old.classes or request.training):
            raise IRError(
                "the file names no alphabet, and its answers don't match the texts well enough to show it. "
                "Give the characters of its classes with --alphabet."
            )
        lacking = sorted(used - (other or old).classes.keys())
        alphabet, task = old, self if shown.classes else replace(self, steps=_STEPS_FROM_NOTHING)
        if request.training and request.renews(bool(other or lacking), f"characters {some(lacking)}"):
            # An alphabet that the user or the file names is extended, so that the classes keep their order.
            is_named = given or (self.alphabet and self.alphabet.classes and not request.new_head)
            kept = [symbol for symbol in (other or old).symbols if symbol] if is_named else []
            alphabet = Alphabet.of([*kept, *sorted(used.difference(kept))], blank_first=blank_first)
            task = replace(task, new_outputs=len(alphabet), origins=origins(alphabet, old, votes))
            source = "a new alphabet"
        found = f"texts of {len(used)} different characters, in {source}"
        if empty := parts[0].count(""):
            found += f"; {empty} empty, for images without text"
        if unread := {symbol for part in parts for text in part for symbol in alphabet.split(text)} - {
            *alphabet.classes
        }:
            where = "only validation or test data has" if request.training else "the alphabet lacks"
            found += f"; {where} {some(sorted(unread))}, which count as errors"
        return replace(task, alphabet=alphabet, labels=alphabet.labels, found=found)

    def _alphabet_with(self, blank: int) -> Alphabet:
        given, count = self.head.alphabet, _classes(self.head)
        if given and not (alphabet := fitted(given, count, blank)):
            raise misfit(given, count)
        return alphabet if given and alphabet else self.alphabet or Alphabet.unknown(count, blank)

    def _require_room(self, column: Column, steps: int) -> None:
        for row, classes in enumerate(self.read([column])):
            if (needed := _needed_steps(classes.tolist())) > steps:
                raise IRError(
                    f"{column.place(row)}: the text needs {needed} steps, one for each character and one between two "
                    f"that are alike, but the model has {steps}. Split or remove the example, or widen the input with "
                    "--size."
                )

    # Data.

    @property
    def _alphabet(self) -> Alphabet:
        assert self.alphabet is not None  # all data settles it
        return self.alphabet

    def read(self, columns: Sequence[Column]) -> Values:
        return [np.array(self._alphabet.encode(text), np.int64) for text in _texts(columns[0])]

    def collate(self, targets: list[Tensor]) -> Tensor:
        return F.pad(pad_sequence(targets, batch_first=True, padding_value=IGNORED), (0, 1), value=IGNORED)

    def feed(self, images: Tensor, inputs: Sequence[TensorSpec]) -> Sequence[Tensor] | None:
        return self.head.ending.feed(images, inputs) if self.head.ending else None

    # Training and scoring.

    def arrange(self, logits: Tensor, rows: int) -> Tensor:
        if _decoder(self.head):
            return logits
        logits = logits.movedim((self.head.batch_axis, _class_axis(self.head)), (0, -1))
        return logits.reshape(rows, -1, logits.size(-1))  # a freed batch may lie along the steps, example by example

    def losses(self, logits: Tensor, target: Tensor) -> Tensor:
        """Characters that the alphabet lacks are left out."""
        blank, steps = self._alphabet.blank, logits.size(1)
        rows = [[index for index in row if 0 <= index < logits.size(2)] for row in target.tolist()]
        if (decoder := _decoder(self.head)) and not decoder.merges_repeats and logits.requires_grad:
            raise IRError("the model's CTC decoder keeps repeats, which CTC training relies on merging. Turn that on.")
        if any(blank in row or _needed_steps(row) > steps for row in rows):
            raise IRError(
                f"a target holds the blank, which is class {blank}, or is too long for the model's {steps} steps. "
                f"Give each example the classes of its characters, and fill the row up with {IGNORED}."
            )
        classes = target.new_tensor([index for row in rows for index in row], dtype=torch.int64)
        scores, lengths = logits.log_softmax(2).transpose(0, 1), [len(row) for row in rows]
        return F.ctc_loss(scores, classes, [steps] * len(rows), lengths, blank, reduction="none")  # type: ignore[arg-type]

    def counts(self, target: Tensor) -> Tensor:
        """An empty text is one target too: to say nothing."""
        return ((target >= 0) & (target < len(self._alphabet))).sum(1).clamp_min(1)

    def record(self, logits: Tensor, target: Tensor) -> Records:
        from torchmetrics.functional.text import char_error_rate  # importing it takes seconds

        edits, alphabet = [], self._alphabet
        for path, row in zip(logits.argmax(2), target, strict=True):
            said, true = (
                [alphabet.decode([index]) for index in classes]
                for classes in (self._classes_on(path, alphabet.blank), row[row >= 0].tolist())
            )
            edits.append(round(float(char_error_rate([said], [true])) * len(true)) if true else len(said))
        return {"edits": torch.tensor(edits), "characters": (target >= 0).sum(1)}

    def score(self, records: Records) -> dict[str, float]:
        """The character error rate is all edits over all characters. Accuracy counts texts without any error."""
        edits, characters = records["edits"].double(), records["characters"].sum().clamp_min(1)
        return {"cer": float(edits.sum() / characters), "accuracy": float((edits == 0).double().mean())}

    def charts(self, records: Records) -> list[Chart]:
        rates = (records["edits"] / records["characters"].clamp_min(1)).sort(descending=True).values
        series = {"CER": (torch.linspace(0, 1, len(rates)), rates)}
        return [Plot("Each text's errors, from the worst to the best", "share of the texts", "CER", series)]

    # Predictions.

    def _classes_on(self, path: Tensor, blank: int) -> list[int]:
        decoder = _decoder(self.head)
        return path[path != blank].tolist() if decoder and not decoder.merges_repeats else _collapsed(path, blank)

    def decode(self, logits: Tensor, placement: Placement | None) -> Prediction:
        alphabet = self.alphabet or self._alphabet_with(_likely_blank(logits))
        classes = self._classes_on(logits[0].argmax(1), alphabet.blank)
        indices = {} if alphabet.classes else {"indices": classes, "note": _NO_ALPHABET}
        return {"text": alphabet.decode(classes), **indices}

    def truth(self, target: Tensor, placement: Placement | None) -> Prediction:
        return {"text": self._alphabet.decode(target[target >= 0].tolist())}

    def caption(self, prediction: Prediction) -> str:
        return f"{prediction['text']} ({prediction['note']})" if "note" in prediction else prediction["text"]

    def settings(self) -> dict[str, Any]:
        """The alphabet has an entry for each class, and so takes the place of the labels."""
        return {"labels": (), "alphabet": self._alphabet.symbols, "blank": self._alphabet.blank}


def _decoder(head: Head) -> CTCDecoder | None:
    return head.ending if isinstance(head.ending, CTCDecoder) else None


def _class_axis(head: Head) -> int:
    """The last axis that is as wide as the last layer."""
    if head.ending and head.ending.is_decoder:
        return head.class_axis % len(head.shape)
    axes = [axis for axis, size in enumerate(head.shape) if size and size == head.last_width]
    return max(axes, default=len(head.shape) - 1)


def _classes(head: Head) -> int:
    return head.shape[_class_axis(head)] or 0


def _has_steps(head: Head) -> bool:
    """Whether the output has classes, and one other axis beside the batch. If it was given an alphabet, it must."""
    others = [size for axis, size in enumerate(head.shape) if axis not in (head.batch_axis, _class_axis(head))]
    has_steps = len(head.shape) in (3, 4) and _classes(head) > 1 and len(others) - others.count(1) == 1
    if head.alphabet and not has_steps:
        raise IRError(f"{head} reads no text. Leave out --alphabet, or name another output with --head.")
    return has_steps


def _suits(request: Request) -> bool:
    """Without a decoder, a table of texts could also be one of classes, for the tokens of a vision transformer."""
    head, (column, *others), image = request.head, request.columns, request.image
    if not _has_steps(head):
        return False
    is_told = bool(request.asked or head.alphabet or _decoder(head))
    are_texts = column.kind in ("names", "numbers") and bool(column.source or request.asked)
    if is_told and (others or not are_texts):
        remedy = "Name the column of the texts with --columns." if others else f"Give it {TextRecognition.wants}."
        raise IRError(f"{head} reads text, but the data has no single column of texts. {remedy}")
    if is_told or others or not (are_texts and image):
        return is_told
    is_wide = image.size is not None and image.size[1] >= 1.5 * image.size[0]
    return is_wide or (column.kind == "names" and 2 * len(set(column.values)) > len(column.values))


def _own_alphabet(head: Head) -> Alphabet | None:
    """As far as the file tells. A decoder tells at least its blank."""
    symbols, blank, count = head.record.get("alphabet", ()), head.record.get("blank", -1), _classes(head)
    if len(symbols) == count and blank in range(count):
        return Alphabet(tuple(map(str, symbols)), blank)
    return Alphabet.unknown(count, decoder.blank % count) if (decoder := _decoder(head)) else None


def _likely_blank(logits: Tensor) -> int:
    """The first class or the last. The blank scores above a character at nearly all steps but that one's own."""
    return 0 if (logits[..., 0] - logits[..., -1]).sign().sum() >= 0 else logits.size(-1) - 1


def _collapsed(path: Tensor, blank: int) -> list[int]:
    return [index for index in path.unique_consecutive().tolist() if index != blank]


def _needed_steps(classes: Sequence[int]) -> int:
    return len(classes) + sum(first == second for first, second in pairwise(classes))


def _texts(column: Column) -> list[str]:
    return [normalized(text) for text in column.texts()]
