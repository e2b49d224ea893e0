"""A class for a text, or for a pair of texts."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from ovtorch.data.readers.cells import number
from ovtorch.data.readers.language.pairs import CLASS_READER
from ovtorch.data.readers.listing import Column, Listing
from ovtorch.ir.errors import IRError
from ovtorch.nn.module import IRModule
from ovtorch.tasks.base import Prediction, Request
from ovtorch.tasks.classes import place_classes
from ovtorch.tasks.classification import Classification, ranked
from ovtorch.tasks.language.base import Encoded, Inputs, LanguageTask, logits_of, on_device_of, one_text


@dataclass(frozen=True, kw_only=True)
class TextClassification(LanguageTask, Classification):
    """`scores_alone`: the model scores each class by itself, with a sigmoid. Tuning then gives it a new head."""

    scores_alone: bool = False
    steps: int = 100

    name = "text-classification"
    wants = "a table or JSON Lines with 'text' and 'label'"
    reader = CLASS_READER
    least_batch = 8
    largest_batch = 16
    augmentation = None  # type: ignore[assignment]
    caption = Classification.caption

    @classmethod
    def suits(cls, config: Mapping[str, Any], networks: Mapping[str, IRModule]) -> bool:
        return bool((logits := logits_of(networks.get("model"))) and len(logits.shape or ()) == 2)

    def for_model(self, model: Any) -> Self:
        logits = logits_of(model.networks["model"])
        width = (logits and logits.shape and logits.shape[-1]) or model.config.num_labels
        names = [str(name) for _, name in sorted(model.config.id2label.items())]
        are_told = len(names) == width and names != [f"LABEL_{index}" for index in range(width)]
        head = replace(self.head, shape=(None, width), record={"labels": names if are_told else []})
        scores_alone = width == 1 or getattr(model.config, "problem_type", None) == "multi_label_classification"
        pad = getattr(model.config, "pad_token_id", None)  # a decoder finds the end of its text by this one
        return replace(self, head=head, labels=tuple(names), scores_alone=scores_alone, pad=pad)

    def for_data(self, request: Request, listing: Listing) -> Self:
        if self.scores_alone and request.new_head is False:
            remedy = "Leave out --keep-head." if request.training else "Use a model that was tuned on such data."
            raise IRError(f"this model scores each class by itself, but the data has one class a text. {remedy}")
        request = replace(request, new_head=True) if self.scores_alone else request
        places, labels, new_outputs, found = place_classes(request, [_classes(part[0]) for part in request.parts])
        found = f"{found}, {listing.found}"
        return replace(self, places=places, labels=labels, new_outputs=new_outputs, found=found, scores_alone=False)

    def encode(self, *example: Any) -> Sequence[Encoded]:
        *texts, label = example
        source, place = tuple(texts) if texts[1:] else texts[0], self.places[_class_name(label)]
        encoded = self.prompt(source)
        return [replace(encoded, target=np.array(place), source=source, truth=self.label(place), key=source)]

    def group(self, value: Any) -> Hashable:
        return int(value.target)

    def targets(self, examples: Sequence[Encoded]) -> Tensor:
        return torch.tensor([int(each.target) for each in examples])

    def run(self, model: nn.Module, inputs: Inputs, target: Tensor | None = None) -> Tensor:
        return model(**inputs).logits.float()

    def prompt(self, source: Any) -> Encoded:
        tokens, is_cut = self.truncated(*(source if isinstance(source, tuple) else [one_text(source)]))
        return Encoded(tokens, is_cut=is_cut)

    def answer(self, model: Any, prompts: Sequence[Encoded]) -> list[Prediction]:
        rows = self.run(model, on_device_of(model, self.inputs(prompts))).cpu().split(1)
        found = [ranked(self, row[0].sigmoid()) if self.scores_alone else self.decode(row, None) for row in rows]
        return [each | ({"input_truncated": True} if x.is_cut else {}) for each, x in zip(found, prompts, strict=True)]


def _classes(column: Column) -> list[str]:
    names = list(map(_class_name, column.names()))
    if (
        column.kind == "numbers"
        and (odd := next((row for row, x in enumerate(names) if (number(x) or 0) % 1), -1)) >= 0
    ):
        raise IRError(f"{column.place(odd)}: {names[odd]!r} is a fraction and no class. Give each text one class.")
    return names


def _class_name(cell: str) -> str:
    """pandas writes the class 1 as 1.0 if any cell of its column was empty."""
    return re.sub(r"^(\d+)[.,]0$", r"\1", cell)
