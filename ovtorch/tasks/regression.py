"""Numbers for each example, which may be the coordinates of landmarks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from ovtorch.data.augment import Augmentation, Warp
from ovtorch.data.drawing import with_points
from ovtorch.data.image_format import ImageFormat, Placement
from ovtorch.data.readers.files import some
from ovtorch.data.readers.listing import Column
from ovtorch.ir.errors import IRError, counted
from ovtorch.tasks.base import Prediction, Records, Request, Task, TensorTargets, Values, per_example, shaped_like
from ovtorch.tasks.charts import Chart, Plot
from ovtorch.tasks.classification import Classification, numbers_in
from ovtorch.tasks.head import Head

_MOST_RECORDED = 256  # errors of one example; of more, only their mean is kept
_COORDINATE = re.compile(r"(?:^|[\W_\d])([xy])(?:$|[\W_\d])", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Regression(Task):
    """Its `labels` are the names of the columns. Behind a Sigmoid, targets lie between 0 and 1."""

    name = "regression"
    wants = "a table or array with numbers for each example"
    metric = "mean_absolute_error"
    lower_is_better = True
    least_batch = Classification.least_batch
    breakdown = "column"

    @property
    def loss_name(self) -> str:  # type: ignore[override]
        return "binary cross-entropy" if self._is_bounded else "mean squared error"

    @property
    def _is_bounded(self) -> bool:
        return self.head.ends_in == "Sigmoid"

    @classmethod
    def from_model(cls, head: Head, image: ImageFormat | None, *, asked: bool) -> Self | None:
        is_plain_number = head.size == 1 and not head.ending and not head.labels
        return cls(head=head, labels=tuple(head.record.get("columns", ()))) if asked or is_plain_number else None

    @classmethod
    def from_columns(cls, request: Request) -> Self | None:
        head, columns = request.head, request.columns
        if head.ends_in not in (None, "Sigmoid") or any(c.kind not in ("numbers", "array") for c in columns):
            return None
        rows = np.concatenate([numbers_in(part) for part in request.parts])
        count, names = rows.shape[1], tuple(column.name for column in columns if column.kind == "numbers")
        if head.size != head.width and head.size not in (None, count):
            return None
        if head.ends_in == "Sigmoid":
            _require_fractions(torch.from_numpy(rows))
        renews = request.renews(head.size not in (None, count), counted(count, "number"))
        known = tuple(head.record.get("columns", ()))
        names = known if not renews and all(names) and sorted(known) == sorted(names) else names
        found = f"{counted(count, 'number')} each" + (
            f", in the order {some(names)}" if any(names) and count > 1 else ""
        )
        return cls(head=head, labels=names if all(names) else (), found=found, new_outputs=count if renews else None)

    @classmethod
    def from_tensors(cls, head: Head, targets: TensorTargets) -> Self | None:
        return cls(head=head) if targets.have_its_shape else None

    def read(self, columns: Sequence[Column]) -> Values:
        """Columns that the file was tuned on keep their places, in whatever order a table has them."""
        by_name = {column.name: column for column in columns}
        is_named = len(self.labels) == len(by_name) == len(columns)
        ordered = [by_name[name] for name in self.labels] if is_named else columns
        return numbers_in(ordered).astype(np.float32)

    def losses(self, logits: Tensor, target: Tensor) -> Tensor:
        target = shaped_like(logits, target)
        if not self._is_bounded:
            return per_example((logits - target).square()).sum(1)
        _require_fractions(target)
        entropy = -(target.xlogy(target) + (1 - target).xlogy(1 - target))  # so that a perfect fit scores 0
        return per_example(F.binary_cross_entropy_with_logits(logits, target, reduction="none") - entropy).sum(1)

    def values(self, logits: Tensor) -> Tensor:
        """What the model gives."""
        if self.head.ends_in == "Softmax":
            return logits.exp() / logits.exp().sum(self.head.class_axis, keepdim=True)
        return logits.sigmoid() if self._is_bounded else logits

    def record(self, logits: Tensor, target: Tensor) -> Records:
        predicted, actual = per_example(self.values(logits)), per_example(shaped_like(logits, target))
        pairs = {"predicted": predicted, "actual": actual} if actual.size(1) <= _MOST_RECORDED else {}
        return {"error": (predicted - actual).abs().mean(1), **pairs}

    def score(self, records: Records) -> dict[str, float]:
        return {"mean_absolute_error": float(records["error"].mean())}

    def by_class(self, records: Records) -> list[dict[str, Any]]:
        if "actual" not in records or records["actual"].size(1) == 1:
            return []
        errors = (records["predicted"] - records["actual"]).abs()
        return [
            {"label": self.label(index), "examples": len(errors), "mean_absolute_error": error}
            for index, error in enumerate(errors.mean(0).tolist())
        ]

    def charts(self, records: Records) -> list[Chart]:
        if "actual" not in records:
            return []
        pairs = enumerate(zip(records["actual"].T, records["predicted"].T, strict=True))
        series = {self.label(index): pair for index, pair in pairs}
        return [Plot("Predictions against targets", "target", "prediction", series, joined=False)]

    def decode(self, logits: Tensor, placement: Placement | None) -> Prediction:
        return self.truth(self.values(logits), placement)

    def truth(self, target: Tensor, placement: Placement | None) -> Prediction:
        return {"values": target.flatten().tolist()}

    def settings(self) -> dict[str, Any]:
        return {"columns": self.labels} if self.labels else {}


@dataclass(frozen=True, kw_only=True)
class Landmarks(Regression):
    """Points as x, y, x, y, ..., in shares of the image's width and height. They move with the image."""

    augmentation = Augmentation(shift=0.05, zoom=0.08, degrees=8)
    augments_by_default = True

    @classmethod
    def from_model(cls, head: Head, image: ImageFormat | None, *, asked: bool) -> Self | None:
        are_points = head.record.get("points") and (head.size or 0) % 2 == 0
        return super().from_model(head, image, asked=asked) if are_points else None

    @classmethod
    def from_columns(cls, request: Request) -> Self | None:
        """Only the names of the columns can tell points from other numbers."""
        columns = request.columns
        axes = [found[1].lower() if (found := _COORDINATE.search(column.name)) else "" for column in columns]
        if not request.image or axes != ["x", "y"] * (len(axes) // 2) or any(c.kind != "numbers" for c in columns):
            return None
        rows = np.concatenate([numbers_in(part) for part in request.parts])
        return super().from_columns(request) if -0.5 <= rows.min() <= rows.max() <= 1.5 else None

    @classmethod
    def from_tensors(cls, head: Head, targets: TensorTargets) -> None:
        return None

    def target(self, value: Any, placement: Placement | None) -> Tensor:
        assert placement is not None
        pixels = torch.tensor(value).view(-1, 2) * _sides(placement.original_size)
        return self._within_reach(placement.to_input(pixels) / _sides(placement.input_size)).flatten()

    def augment(self, target: Tensor, warp: Warp) -> Tensor:
        return self._within_reach(warp.points(target.view(len(target), -1, 2))).flatten(1)

    def truth(self, target: Tensor, placement: Placement | None) -> Prediction:
        """`values` are shares of the original image, as in the table, and `points` are its pixels."""
        if placement is None:
            return super().truth(target, placement)
        points = placement.to_original(target.view(-1, 2) * _sides(placement.input_size))
        return {"values": (points / _sides(placement.original_size)).flatten().tolist(), "points": points.tolist()}

    def draw(self, picture: Image.Image, prediction: Prediction) -> Image.Image:
        return with_points(picture, prediction["points"])

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"points": True}

    def _within_reach(self, points: Tensor) -> Tensor:
        return points.clamp(0, 1) if self._is_bounded else points


def _sides(size: tuple[int, int]) -> Tensor:
    """A height and width as x and y."""
    return torch.tensor(size[::-1])


def _require_fractions(target: Tensor) -> None:
    if (outside := (target < 0) | (target > 1)).any():
        raise IRError(
            f"the targets hold {float(target[outside][0]):g}, but the model ends in a Sigmoid, which gives 0 to 1. "
            "Scale them: divide coordinates by the image's width and height."
        )
