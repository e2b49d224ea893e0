"""One class for each example, or for each token of a sequence."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.data.augment import Augmentation
from ovtorch.data.image_format import ImageFormat, Placement
from ovtorch.data.readers.listing import Column
from ovtorch.graph.model_info import as_label
from ovtorch.ir.errors import IRError
from ovtorch.tasks.base import (
    IGNORED,
    Prediction,
    Records,
    Request,
    Task,
    TensorTargets,
    Values,
    misfit,
    per_example,
    shaped_like,
)
from ovtorch.tasks.charts import Chart, Confusion
from ovtorch.tasks.classes import place_classes, same_classes
from ovtorch.tasks.head import Head

_TOP = 5


@dataclass(frozen=True, kw_only=True)
class ClassIndices(Task):
    """The loss of all tasks whose targets are class indices. `axis` is where the logits have their classes."""

    axis: int = 1
    loss_name = "cross-entropy"

    def scores(self, logits: Tensor) -> Tensor:
        """The logits with the classes on axis 1. A single logit tells two classes apart."""
        scores = logits[:, None] if logits.ndim == 1 else logits.movedim(self.axis, 1)
        return torch.cat([torch.zeros_like(scores), scores], 1) if scores.size(1) == 1 else scores

    def aligned(self, logits: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Scores as [batch, classes, places], and classes as [batch, places]."""
        scores, classes = self.scores(logits), per_example(target).long()
        scores = scores.reshape(*scores.shape[:2], -1)
        if classes.shape != scores[:, 0].shape:
            raise misfit(logits, target)
        wrong = (classes >= scores.size(1)) | ((classes < 0) & (classes != IGNORED))
        if wrong.any():
            raise IRError(
                f"the targets hold the class {int(classes[wrong][0])}, but the model scores the classes 0 to "
                f"{scores.size(1) - 1}. Number the classes from 0, or give it more with ovtorch.replace_head."
            )
        return scores, classes

    def losses(self, logits: Tensor, target: Tensor) -> Tensor:
        return F.cross_entropy(*self.aligned(logits, target), reduction="none").sum(1)

    def counts(self, target: Tensor) -> Tensor:
        return (per_example(target).long() != IGNORED).sum(1)


@dataclass(frozen=True, kw_only=True)
class Classification(ClassIndices):
    places: Mapping[str, int] = field(default_factory=dict)  # the index of each class name in the data

    name = "classification"
    wants = "a folder for each class, or a table or array with a class for each example"
    metric = "accuracy"
    proportions = ("accuracy",)
    augmentation = Augmentation(shift=0.08, zoom=0.1, degrees=5)
    least_batch = 12
    smoothing = 0.1
    trains_in_bf16 = True

    @classmethod
    def from_model(cls, head: Head, image: ImageFormat | None, *, asked: bool) -> Self | None:
        count, info = max(head.width or 0, 2), head.model_info
        labels = head.labels if len(head.labels) == count else []
        labels = ["background", *head.labels] if len(head.labels) == count - 1 > 1 else labels
        is_multi_label = str(info.get("multilabel")).lower() == "true"
        is_told = head.ends_in in ("Softmax", "ArgMax") or labels or info.get("model_type") == "Classification"
        if head.size == head.width and (asked or ((is_told or head.width == 1000) and not is_multi_label)):
            return cls(head=head, axis=head.class_axis, labels=tuple(labels))
        return None

    @classmethod
    def from_columns(cls, request: Request) -> Self | None:
        head, (column, *others) = request.head, request.columns
        if others or head.size != head.width or not _holds_classes(column, head.width or 0, request.asked):
            return None
        names = [[name for name in _names(part[0]) if name != str(IGNORED)] for part in request.parts]
        places, labels, new_outputs, found = place_classes(request, names)
        places = places | {str(IGNORED): IGNORED}
        if new_outputs and (head.width or 1) % 64 == 0 and not (head.ending or head.labels or request.asked):
            found += " (--task embedding keeps the output, to match identities by it)"
        return cls(head=head, axis=head.class_axis, labels=labels, found=found, new_outputs=new_outputs, places=places)

    @classmethod
    def from_tensors(cls, head: Head, targets: TensorTargets) -> Self | None:
        if (axis := class_axis(targets)) is None or targets.first[0].numel() != 1:
            return None
        return cls(head=head, axis=axis, labels=tuple(head.labels if len(head.labels) == head.width else ()))

    def read(self, columns: Sequence[Column]) -> Values:
        return [self.places[name] for name in _names(columns[0])]

    def group(self, value: Any) -> Hashable:
        return value

    def smoothed_losses(self, logits: Tensor, target: Tensor) -> Tensor:
        uniform = -per_example(self.scores(logits).log_softmax(1).mean(1)).mean(1) * self.counts(target)
        return self.losses(logits, target).lerp(uniform, self.smoothing)

    def record(self, logits: Tensor, target: Tensor) -> Records:
        scores, classes = self.aligned(logits, target)
        confidence, predicted = scores[..., 0].softmax(1).max(1)
        return {"predicted": predicted, "confidence": confidence, "actual": classes[:, 0]}

    def score(self, records: Records) -> dict[str, float]:
        predicted, actual = _counted(records)
        hits = (predicted == actual).sum() / max(len(actual), 1)
        return {"accuracy": float(hits), "f1": float(_f1(predicted, actual).nanmean().nan_to_num())}

    def by_class(self, records: Records) -> list[dict[str, Any]]:
        predicted, actual = _counted(records)
        f1 = _f1(predicted, actual).tolist()
        return [
            {
                "label": self.label(index),
                "examples": int((actual == index).sum()),
                "accuracy": float((predicted[actual == index] == index).float().mean()),
                "f1": f1[index],
            }
            for index in actual.unique().tolist()
        ]

    def charts(self, records: Records) -> list[Chart]:
        from torchmetrics.functional.classification import multiclass_confusion_matrix  # importing it takes seconds

        present, (predicted, actual) = torch.stack(_counted(records)).unique(return_inverse=True)
        if len(present) < 2:
            return []
        counts = multiclass_confusion_matrix(predicted, actual, len(present))
        return [Confusion([self.label(index) for index in present.tolist()], counts)]

    def is_comparable(self, other: Task) -> bool:
        return super().is_comparable(other) and same_classes(self, other)

    def decode(self, logits: Tensor, placement: Placement | None) -> Prediction:
        scores = self.scores(logits).flatten()
        is_separate = self.head.ends_in == "Sigmoid" and logits.numel() > 1
        return ranked(self, scores.sigmoid() if is_separate else scores.softmax(0))

    def truth(self, target: Tensor, placement: Placement | None) -> Prediction:
        return {"label": self.label(int(target if target.numel() == 1 else target.argmax()))}

    def caption(self, prediction: Prediction) -> str:
        return f"{prediction['label']} ({prediction['score']:.0%})" if "score" in prediction else prediction["label"]

    def model_info(self) -> Mapping[str, str | None]:
        labels = {"labels": " ".join(map(as_label, self.labels))} if self.labels else {}
        is_readable = self.head.ends_in != "ArgMax" and (self.new_outputs or self.head.width) != 1  # or it says class 0
        return ({"model_type": "Classification"} if is_readable else {}) | {"multilabel": None, **labels}


@dataclass(frozen=True, kw_only=True)
class SoftClassification(Classification):
    """Targets are class probabilities, such as one-hot rows or a teacher's outputs."""

    @classmethod
    def from_model(cls, head: Head, image: ImageFormat | None, *, asked: bool) -> None:
        return None

    @classmethod
    def from_columns(cls, request: Request) -> Self | None:
        head, columns = request.head, request.columns
        if head.size != head.width or any(column.kind not in ("numbers", "array") for column in columns):
            return None
        rows = np.concatenate([numbers_in(part) for part in request.parts])
        sums_to_one = rows.shape[1] > 1 and rows.min() >= 0 and np.allclose(rows.sum(1), 1, atol=1e-2)
        is_one_hot = head.ends_in != "Sigmoid" and np.isin(rows, (0, 1)).all()
        if not (sums_to_one and (request.asked or is_one_hot or head.ends_in in ("Softmax", "ArgMax"))):
            return None
        count, names = rows.shape[1], tuple(column.name for column in columns) if columns[1:] else ()
        if names and all(names):  # a column for each class is a class name for each row
            places, labels, new_outputs, found = place_classes(request, [names])
        else:
            renews, found, places = request.renews(count != head.width, f"{count} classes"), f"{count} classes", {}
            new_outputs, labels = (count, ()) if renews else (None, tuple(head.labels[:count]))
        return cls(head=head, axis=head.class_axis, labels=labels, found=found, new_outputs=new_outputs, places=places)

    @classmethod
    def from_tensors(cls, head: Head, targets: TensorTargets) -> Self | None:
        if targets.have_its_shape and (head.ends_in == "Softmax" or (not head.ending and targets.are_one_hot)):
            return cls(head=head, axis=targets.axis)
        return None

    def read(self, columns: Sequence[Column]) -> Values:
        return in_places(self, self.places, columns)

    def group(self, value: Any) -> Hashable:
        return int(value.argmax())

    def losses(self, logits: Tensor, target: Tensor) -> Tensor:
        return -per_example(shaped_like(logits, target) * logits.log_softmax(self.axis)).sum(1)

    def counts(self, target: Tensor) -> Tensor:
        return per_example(target).float().sum(1).round()  # the probabilities of each token or pixel sum to 1

    def record(self, logits: Tensor, target: Tensor) -> Records:
        predicted, actual = (per_example(x.argmax(self.axis)) for x in (logits, shaped_like(logits, target)))
        if actual.size(1) > 1:
            return {"correct": (predicted == actual).sum(1), "total": torch.full_like(actual[:, 0], actual.size(1))}
        return super().record(logits, actual)

    def score(self, records: Records) -> dict[str, float]:
        return _token_accuracy(records) if "correct" in records else super().score(records)

    def by_class(self, records: Records) -> list[dict[str, Any]]:
        return [] if "correct" in records else super().by_class(records)

    def charts(self, records: Records) -> list[Chart]:
        return [] if "correct" in records else super().charts(records)


@dataclass(frozen=True, kw_only=True)
class TokenClassification(ClassIndices):
    """A class for each place of a sequence."""

    name = "token-classification"
    wants = "an array with a class for each token"
    metric = "accuracy"
    trains_in_bf16 = True

    @classmethod
    def from_model(cls, head: Head, image: ImageFormat | None, *, asked: bool) -> Self | None:
        return cls(head=head, axis=-1) if asked and len(head.shape) == 3 else None

    @classmethod
    def from_columns(cls, request: Request) -> Self | None:
        head, arrays = request.head, [np.asarray(part[0].values) for part in request.parts if part[0].kind == "array"]
        if not arrays or arrays[0].dtype.kind not in "iu" or not arrays[0].ndim + 1 == len(head.shape) == 3:
            return None
        count = max(int(array.max()) for array in arrays) + 1
        renews = request.renews(count > max(head.width or 0, 2), f"{count} classes")
        return cls(head=head, axis=-1, found=f"{count} classes of tokens", new_outputs=count if renews else None)

    @classmethod
    def from_tensors(cls, head: Head, targets: TensorTargets) -> Self | None:
        return None if (axis := class_axis(targets)) is None else cls(head=head, axis=axis)

    def read(self, columns: Sequence[Column]) -> Values:
        return columns[0].values

    def record(self, logits: Tensor, target: Tensor) -> Records:
        scores, classes = self.aligned(logits, target)
        return {"correct": (scores.argmax(1) == classes).sum(1), "total": self.counts(target)}

    def score(self, records: Records) -> dict[str, float]:
        return _token_accuracy(records)

    def decode(self, logits: Tensor, placement: Placement | None) -> Prediction:
        return {"values": self.scores(logits).argmax(1).flatten().tolist()}

    def truth(self, target: Tensor, placement: Placement | None) -> Prediction:
        return {"values": target.flatten().tolist()}


def class_axis(targets: TensorTargets) -> int | None:
    """The axis that the logits have and the targets lack, if those are class indices."""
    logits, target = targets.logits, targets.first
    if targets.have_its_shape or (target.is_floating_point() and not (target == target.round()).all()):
        return None
    sizes = [size for size in target.shape if size != 1]
    for axis in (-1, 1) if logits.ndim == 3 else (1, -1) if logits.ndim > 1 else ():
        *others, classes = logits.movedim(axis, -1).shape
        if classes > 1 and [size for size in others if size != 1] == sizes:
            return axis
    return 1 if logits.ndim == 4 and target.ndim == 3 and min(logits.shape[1:]) > 1 else None  # a coarser map


def ranked(task: Task, scores: Tensor) -> Prediction:
    """The best class, with the few best under `top`."""
    best = scores.topk(min(_TOP, len(scores)))
    pairs = zip(best.indices.tolist(), best.values.tolist(), strict=True)
    top = [{"label": task.label(index), "index": index, "score": score} for index, score in pairs]
    return {**top[0], "top": top}


def numbers_in(columns: Sequence[Column]) -> np.ndarray:
    """A row of numbers for each example."""
    return np.concatenate([(values := column.numbers()).reshape(len(values), -1) for column in columns], 1)


def in_places(task: Task, places: Mapping[str, int], columns: Sequence[Column]) -> Any:
    """The columns' numbers, each at the place of its class if the columns are named after classes."""
    rows = numbers_in(columns).astype(np.float32)
    if not places:
        return rows
    placed = np.zeros((len(rows), task.new_outputs or task.head.width or 0), np.float32)
    placed[:, [places[column.name] for column in columns]] = rows
    return placed


def _holds_classes(column: Column, width: int, asked: bool) -> bool:
    """Whole numbers are classes unless the model gives one number, or they are too varied for that."""
    if column.kind not in ("numbers", "array"):
        return column.kind == "names"
    numbers = column.numbers()
    if numbers[0].size != 1 or (numbers % 1).any() or not (numbers := numbers[numbers != IGNORED]).size:
        return False
    repeat = len(np.unique(numbers)) <= max(len(numbers) / 2, 2)
    return asked or (width != 1 and (repeat or 0 <= numbers.min() <= numbers.max() < width))


def _names(column: Column) -> list[str]:
    return column.names() if column.kind == "names" else [str(int(number)) for number in column.numbers().ravel()]


def _counted(records: Records) -> tuple[Tensor, Tensor]:
    kept = records["actual"] != IGNORED
    return records["predicted"][kept], records["actual"][kept]


def _f1(predicted: Tensor, actual: Tensor) -> Tensor:
    """For each class; NaN if it is neither there nor predicted. Importing torchmetrics would take seconds of a run."""
    mentions = torch.cat([predicted, actual]).bincount()
    return 2 * actual[predicted == actual].bincount(minlength=len(mentions)) / mentions


def _token_accuracy(records: Records) -> dict[str, float]:
    return {"accuracy": float(records["correct"].sum() / records["total"].sum().clamp_min(1))}
