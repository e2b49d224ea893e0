"""Any number of classes for each example: a yes or no for each."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.data.clients.model_api import numbers
from ovtorch.data.image_format import ImageFormat, Placement
from ovtorch.data.readers.listing import Column
from ovtorch.graph.model_info import as_label
from ovtorch.ir.errors import IRError
from ovtorch.tasks.base import Prediction, Records, Request, Task, TensorTargets, Values, per_example, shaped_like
from ovtorch.tasks.charts import Chart, Plot
from ovtorch.tasks.classes import place_classes, plain, same_classes
from ovtorch.tasks.classification import Classification, in_places, numbers_in, ranked
from ovtorch.tasks.head import Head

_MOST_RECORDED = 4096  # flags of one example; those of a whole map are only counted
_CURVES = 10


@dataclass(frozen=True, kw_only=True)
class MultiLabel(Task):
    places: Mapping[str, int] = field(default_factory=dict)  # the index of each class name in the data
    judged: tuple[int, ...] = ()  # if a table has columns for only some classes: it says nothing about the others

    name = "multi-label"
    wants = "a table with a column of 0 and 1 for each class, or with one column that lists classes as in 'cat;dog'"
    loss_name = "binary cross-entropy"
    metric = "accuracy"
    augmentation = Classification.augmentation
    least_batch = Classification.least_batch

    @classmethod
    def from_model(cls, head: Head, image: ImageFormat | None, *, asked: bool) -> Self | None:
        labels = head.labels if len(head.labels) == head.width else []
        is_told = str(head.model_info.get("multilabel")).lower() == "true"
        is_likely = head.ends_in == "Sigmoid" and len(labels) > 1 and "model_type" not in head.model_info
        return (
            cls(head=head, labels=tuple(labels))
            if head.size == head.width and (asked or is_told or is_likely)
            else None
        )

    @classmethod
    def from_columns(cls, request: Request) -> Self | None:
        head, columns = request.head, request.columns
        if head.size != head.width or (names := _class_names(request)) is None:
            return None
        if head.ends_in in ("Softmax", "ArgMax"):
            raise IRError(
                f"the data gives an example several classes or none, but {head} ends in {head.ends_in}, which picks "
                "one. Give each example one class, or use a model that ends in Sigmoid or in logits."
            )
        if all(name for part in names for name in part) and (
            columns[1:] or columns[0].kind == "names" or _names_a_flag(request)
        ):
            places, labels, new_outputs, found = place_classes(request, names, least=1)
            is_part = columns[0].kind != "names" and len(places) < (new_outputs or head.width or 0)
            judged, found = tuple(sorted(places.values())) if is_part else (), f"any of {found}"
            return cls(head=head, labels=labels, found=found, new_outputs=new_outputs, places=places, judged=judged)
        count = numbers_in(columns).shape[1]
        renews = request.renews(count != head.width, f"{count} flags")
        labels = () if renews or len(head.labels) != count else tuple(head.labels)
        return cls(head=head, labels=labels, found=f"{count} flags each", new_outputs=count if renews else None)

    @classmethod
    def from_tensors(cls, head: Head, targets: TensorTargets) -> Self | None:
        return cls(head=head) if targets.have_its_shape and targets.are_binary else None

    def read(self, columns: Sequence[Column]) -> Values:
        if columns[0].kind != "names":
            return in_places(self, self.places, columns)
        flags = np.zeros((len(columns[0].values), self.new_outputs or self.head.width or 0), np.float32)
        for row, names in enumerate(_lists(columns[0])):
            flags[row, [self.places[name] for name in names]] = 1
        return flags

    def losses(self, logits: Tensor, target: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(*self._rows(logits, target), reduction="none").sum(1)

    def counts(self, target: Tensor) -> Tensor:
        return super().counts(per_example(target)[:, self.judged] if self.judged else target)

    def record(self, logits: Tensor, target: Tensor) -> Records:
        logits, target = self._rows(logits, target)
        predicted, actual = logits > 0, target > 0.5
        flags = {"predicted": predicted, "actual": actual, "logits": logits} if actual.size(1) <= _MOST_RECORDED else {}
        return {"share": (predicted == actual).float().mean(1), **flags}

    def score(self, records: Records) -> dict[str, float]:
        """`accuracy` counts each flag by itself, and `f1` is the mean over the classes that occur."""
        if "actual" not in records:
            return {"accuracy": float(records["share"].mean())}
        return {"accuracy": float(records["share"].mean()), "f1": float(_f1(records).nanmean().nan_to_num(1))}

    def by_class(self, records: Records) -> list[dict[str, Any]]:
        if "actual" not in records:
            return []
        hits = (records["predicted"] == records["actual"]).float().mean(0)
        columns = zip(
            records["actual"].sum(0).tolist(), hits.tolist(), _f1(records).nan_to_num(0).tolist(), strict=True
        )
        return [
            {"label": self._label_of_column(index), "examples": count, "accuracy": accuracy, "f1": f1}
            for index, (count, accuracy, f1) in enumerate(columns)
        ]

    def charts(self, records: Records) -> list[Chart]:
        from torchmetrics.functional.classification import binary_precision_recall_curve  # importing it takes seconds

        if "actual" not in records:
            return []
        counts, series = records["actual"].sum(0), {}
        for index in counts.argsort(descending=True, stable=True)[: min(int(counts.count_nonzero()), _CURVES)].tolist():
            scores, actual = records["logits"][:, index].sigmoid(), records["actual"][:, index].long()
            precision, recall, _ = binary_precision_recall_curve(scores, actual)
            series[self._label_of_column(index)] = recall, precision
        return [Plot("Precision and recall of the commonest classes", "recall", "precision", series)]

    def is_comparable(self, other: Task) -> bool:
        return super().is_comparable(other) and same_classes(self, other)

    def decode(self, logits: Tensor, placement: Placement | None) -> Prediction:
        """`labels` lists every class that is likelier than not, or than the file's threshold for Model API."""
        scores, stated = logits.flatten().sigmoid(), numbers(self.head.model_info.get("confidence_threshold"))
        threshold = stated[0] if stated and not self.head.ending else 0.5
        chosen = [index for index in scores.argsort(descending=True).tolist() if scores[index] > threshold]
        return ranked(self, scores) | {"labels": [self.label(index) for index in chosen]}

    def truth(self, target: Tensor, placement: Placement | None) -> Prediction:
        return {"labels": [self.label(index) for index in (target.flatten() > 0.5).nonzero().flatten().tolist()]}

    def caption(self, prediction: Prediction) -> str:
        return ", ".join(prediction["labels"]) or "(none)"

    def model_info(self) -> Mapping[str, str | None]:
        labels = {"labels": " ".join(map(as_label, self.labels))} if self.labels else {}
        # Model API applies a sigmoid of its own, also after the model's. The metrics hold for a threshold of 0.5.
        threshold = str(1 / (1 + math.exp(-0.5))) if self.head.ends_in == "Sigmoid" else None
        return {"model_type": "Classification", "multilabel": "True", "confidence_threshold": threshold, **labels}

    def _rows(self, logits: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Both with a column for each flag that the data tells."""
        logits, target = per_example(logits), per_example(shaped_like(logits, target))
        return (logits[:, self.judged], target[:, self.judged]) if self.judged else (logits, target)

    def _label_of_column(self, column: int) -> str:
        return self.label(self.judged[column] if self.judged else column)


def _names_a_flag(request: Request) -> bool:
    """Whether a multi-label file is scored on one of its classes. Otherwise one column of 0 and 1 is two classes."""
    known = None if request.training else MultiLabel.from_model(request.head, request.image, asked=request.asked)
    return known is not None and plain(request.columns[0].name) in map(plain, known.labels)


def _class_names(request: Request) -> list[list[str]] | None:
    """The classes that each part of the data names, or None if it has no flags. Unnamed columns give empty names."""
    columns = request.columns
    if all(column.kind in ("numbers", "array") for column in columns):
        are_flags = all(np.isin(numbers_in(part), (0, 1)).all() for part in request.parts)
        is_two_classes = numbers_in(columns).shape[1] == 1 != request.head.width and not request.asked
        is_two_classes = is_two_classes and not _names_a_flag(request)
        return [[column.name for column in columns]] if are_flags and not is_two_classes else None
    if columns[1:] or columns[0].kind != "names":
        return None
    lists = [_lists(part[0]) for part in request.parts]
    lists_several = any(len(names) > 1 for part in lists for names in part)
    return [[name for names in part for name in names] for part in lists] if request.asked or lists_several else None


def _lists(column: Column) -> list[list[str]]:
    """Commas and spaces may be part of a name, as in "tabby, tabby cat", so they separate none."""
    return [[name for part in re.split("[;|]", text) if (name := part.strip())] for text in column.values]


def _f1(records: Records) -> Tensor:
    """For each class; NaN if it is neither there nor predicted. NumPy counts flags far faster than torchmetrics."""
    predicted, actual = records["predicted"].numpy(), records["actual"].numpy()
    both, said, there = (torch.tensor(flags.sum(0, np.int32)) for flags in (predicted & actual, predicted, actual))
    return 2 * both / (said + there)
