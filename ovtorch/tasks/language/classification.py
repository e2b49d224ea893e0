"""A class for a text, or for a pair of texts."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from ovtorch.data.readers.cells import number
from ovtorch.data.readers.language.pairs import CLASS_READER
from ovtorch.data.readers.listing import Listing
from ovtorch.ir.errors import IRError
from ovtorch.nn.module import IRModule
from ovtorch.tasks.base import Prediction, Request
from ovtorch.tasks.classes import place_classes
from ovtorch.tasks.classification import Classification, ranked
from ovtorch.tasks.language.base import Encoded, Inputs, LanguageTask, logits_of, on_device_of, one_text


@dataclass(frozen=True, kw_only=True)
class TextClassification(LanguageTask, Classification):
    """`is_multi_label`: the model scores each class by itself, which holds until it gets a new head."""

    is_multi_label: bool = False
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
        width = getattr(logits_of(model.networks["model"]), "shape", ())[-1] or model.config.num_labels
        names = [str(name) for _, name in sorted(model.config.id2label.items())]
        are_told = len(names) == width and names != [f"LABEL_{index}" for index in range(width)]
        head = replace(self.head, shape=(None, width), record={"labels": names if are_told else []})
        is_multi_label = getattr(model.config, "problem_type", None) == "multi_label_classification"
        return replace(self, head=head, labels=tuple(names), is_multi_label=is_multi_label)

    def for_data(self, request: Request, listing: Listing) -> Self:
        column = listing.targets[0]
        if column.kind == "numbers" and (fractions := [x for x in set(column.values) if _is_fraction(x)]):
            place = column.place(min(map(column.values.index, fractions[:100])))
            raise IRError(f"{place}: {column.name!r} holds a number that is no class. Give each text one class.")
        if self.is_multi_label and not request.new_head:
            raise IRError("this model gives several classes to a text, and the data one. Tune it with --new-head.")
        places, labels, new_outputs, found = place_classes(request, [part[0].texts() for part in request.parts])
        found = f"{found}, {listing.found}"
        return replace(self, places=places, labels=labels, new_outputs=new_outputs, found=found, is_multi_label=False)

    def encode(self, *example: Any) -> Sequence[Encoded]:
        *texts, label = example
        source, place = tuple(texts) if texts[1:] else texts[0], self.places[label]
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
        found = [ranked(self, row[0].sigmoid()) if self.is_multi_label else self.decode(row, None) for row in rows]
        return [each | ({"input_truncated": True} if x.is_cut else {}) for each, x in zip(found, prompts, strict=True)]


def _is_fraction(cell: str) -> bool:
    return bool((number(cell) or 0) % 1)
