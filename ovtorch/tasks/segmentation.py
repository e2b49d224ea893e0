"""One class for each pixel."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from ovtorch.data.augment import Augmentation, Warp
from ovtorch.data.drawing import with_mask
from ovtorch.data.image_format import ImageFormat, Placement
from ovtorch.data.images import open_image
from ovtorch.data.readers.files import some
from ovtorch.data.readers.listing import Column
from ovtorch.data.readers.masks import mask_value_name, mask_values
from ovtorch.graph.model_info import as_label
from ovtorch.ir.errors import IRError
from ovtorch.tasks.base import IGNORED, Prediction, Records, Request, Task, TensorTargets, Values
from ovtorch.tasks.charts import Chart, Plot
from ovtorch.tasks.classes import same_classes
from ovtorch.tasks.classification import ClassIndices, class_axis
from ovtorch.tasks.head import Head

_VOID = 255  # the customary value of pixels without a class
_MOST_MASK_VALUES = 200


@dataclass(frozen=True, kw_only=True)
class Segmentation(ClassIndices):
    places: Mapping[int, int] = field(default_factory=dict)  # the class of each value in the masks

    name = "segmentation"
    wants = "images/ with masks/, or an array with a class for each pixel"
    metric = "mean_iou"
    augmentation = Augmentation(shift=0.08, zoom=0.15, degrees=5)
    augments_by_default = True
    least_batch = 8

    @classmethod
    def from_model(cls, head: Head, image: ImageFormat | None, *, asked: bool) -> Self | None:
        is_told = head.ends_in in ("Softmax", "ArgMax") or head.model_info.get("model_type") == "Segmentation"
        # A detector's grid has many channels too, but is far coarser than the image.
        is_fine = not (image and image.size and head.is_map and head.map_size) or 8 * head.map_size[0] > image.size[0]
        is_likely = (head.ends_in == "Sigmoid" and head.width == 1) or (head.width not in (1, 3) and is_fine)
        if head.is_map and (asked or is_told or (image and is_likely and "model_type" not in head.model_info)):
            return cls(head=head, axis=head.class_axis, labels=_labels(head))
        return None

    @classmethod
    def from_columns(cls, request: Request) -> Self | None:
        head, (column, *others) = request.head, request.columns
        if others or not head.is_map or not _holds_masks(column, request.asked):
            return None
        values = _values_in(mask for part in request.parts for mask in part[0].values)
        width, real = head.width or 0, values - {_VOID, IGNORED}
        known = {int(value): index for index, value in enumerate(head.record.get("values", ()))}
        labels = _labels(head)
        if values <= known.keys() and not request.new_head:
            places, count, found = known, max(width, 2), f"masks of {len(values)} classes"
        elif real and max(real) < max(width, 3 * len(real)) and (real != {0} or IGNORED in values):  # class indices
            places, count = {value: value for value in real}, max(real) + 1
            found = f"masks of {count} classes" + (f"; {_VOID} marks no class" if _VOID in values else "")
        else:
            places, count = {value: index for index, value in enumerate(sorted(values))}, max(len(values), 2)
            names = tuple(mask_value_name(value) for value in sorted(values))
            labels, found = labels if count == len(labels) else names, f"masks whose classes are {some(names)}"
        # Class indices that the model has keep their places, even if the last ones have no examples.
        is_part = count < width and (request.new_head is False or (column.kind == "array" and 2 * count > width))
        renews = request.renews(not (count == max(width, 2) or is_part), f"{count} classes")
        labels = () if renews and len(labels) != count else labels
        new_outputs = count if renews else None
        return cls(head=head, axis=head.class_axis, labels=labels, found=found, new_outputs=new_outputs, places=places)

    @classmethod
    def from_tensors(cls, head: Head, targets: TensorTargets) -> Self | None:
        axis, logits = class_axis(targets), targets.logits
        if axis is None or logits.ndim != 4 or logits[0].numel() == logits.size(axis):
            return None
        return cls(head=head, axis=axis, labels=_labels(head))

    def read(self, columns: Sequence[Column]) -> Values:
        return columns[0].values

    def target(self, value: Any, placement: Placement | None) -> Tensor:
        mask = torch.from_numpy(_pixels(value))
        if placement:
            mask = placement.map_to_input(mask[None].double(), nearest=True, fill=IGNORED)[0].long()
        values, where = mask.unique(return_inverse=True)
        return torch.tensor([self.places.get(each, IGNORED) for each in values.tolist()])[where]

    def augment(self, target: Tensor, warp: Warp) -> Tensor:
        return warp.images(target.reshape(len(target), 1, *target.shape[-2:]), nearest=True).reshape(target.shape)

    def aligned(self, logits: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """A map of another size is compared at that of the masks."""
        scores, size = logits.movedim(self.axis, 1), target.shape[1:3] if target.size(-1) == 1 else target.shape[-2:]
        if scores.shape[2:] != size:
            logits = F.interpolate(scores, size, mode="bilinear").movedim(1, self.axis)
        return super().aligned(logits, target)

    def record(self, logits: Tensor, target: Tensor) -> Records:
        from torchmetrics.functional.classification import multiclass_confusion_matrix  # importing it takes seconds

        scores, classes = self.aligned(logits, target)
        pairs = zip(scores.argmax(1), classes, strict=True)
        options: dict[str, Any] = {"num_classes": scores.size(1), "ignore_index": IGNORED, "validate_args": False}
        matrices = torch.stack([multiclass_confusion_matrix(*pair, **options) for pair in pairs])
        both, actual = matrices.diagonal(0, 1, 2), matrices.sum(2)
        return {"both": both.clone(), "either": actual + matrices.sum(1) - both, "actual": actual}

    def score(self, records: Records) -> dict[str, float]:
        """A class that is in no mask and no prediction doesn't count."""
        return {"mean_iou": float(_ious(records).nanmean().nan_to_num(0))}

    def by_class(self, records: Records) -> list[dict[str, Any]]:
        columns = zip((records["actual"] > 0).sum(0).tolist(), _ious(records).tolist(), strict=True)
        rows = [
            {"label": self.label(index), "examples": count, "iou": iou} for index, (count, iou) in enumerate(columns)
        ]
        return [row for row in rows if not np.isnan(row["iou"])]

    def charts(self, records: Records) -> list[Chart]:
        ious = (records["both"] / records["either"]).nanmean(1).sort().values.nan_to_num(1)
        series = {"mean IoU": (torch.linspace(0, 1, len(ious)), ious)}
        return [Plot("Each image's score, from the worst to the best", "share of the images", "mean IoU", series)]

    def is_comparable(self, other: Task) -> bool:
        return super().is_comparable(other) and same_classes(self, other)

    def decode(self, logits: Tensor, placement: Placement | None) -> Prediction:
        classes = self.scores(logits)[0].argmax(0)
        if placement and placement.is_stretch:
            return self.truth(_resized_as_in_model_api(classes, placement.original_size), None)
        return self.truth(classes, placement)

    def truth(self, target: Tensor, placement: Placement | None) -> Prediction:
        """`mask` has a class index for each pixel of the original image, and 255 where there is none."""
        mask = target.where(target != IGNORED, _VOID).reshape(
            target.shape if target.ndim == 2 else target.squeeze().shape[-2:]
        )
        if placement:
            mask = placement.map_to_original(mask[None].float(), nearest=True, fill=_VOID)[0].long()
        classes, counts = mask[mask != _VOID].unique(return_counts=True)
        shares = {self.label(i): n / mask.numel() for i, n in zip(classes.tolist(), counts.tolist(), strict=True)}
        return {"mask": mask.numpy().astype(np.uint8 if mask.max() < 256 else np.uint16), "shares": shares}

    def caption(self, prediction: Prediction) -> str:
        largest = sorted(prediction["shares"].items(), key=lambda item: -item[1])[:4]
        return ", ".join(f"{label} ({share:.0%})" for label, share in largest)

    def draw(self, picture: Image.Image, prediction: Prediction) -> Image.Image:
        return with_mask(picture, prediction["mask"], [self.label(index) for index in range(self._count)])

    @property
    def _count(self) -> int:
        return max(self.new_outputs or self.head.width or 0, 2)

    def settings(self) -> dict[str, Any]:
        is_mapped = any(value != index for value, index in self.places.items())
        return {"values": list(self.places)} if is_mapped else {}

    def model_info(self) -> Mapping[str, str | None]:
        """Model API's labels leave out class 0, the background. It reads only NCHW maps of several scores."""
        names = map(self.label, range(1, self._count))
        is_readable = self.axis == 1 and self.head.ends_in != "ArgMax" and (self.new_outputs or self.head.width) != 1
        entries = {"labels": " ".join(map(as_label, names)), "blur_strength": None, "soft_threshold": None}
        return ({"model_type": "Segmentation"} if is_readable else {}) | entries


def _resized_as_in_model_api(classes: Tensor, size: tuple[int, int]) -> Tensor:
    """That is OpenCV's nearest neighbour, which goes by the corner of a pixel and not by its centre."""
    for axis, (new, old) in enumerate(zip(size, classes.shape, strict=True)):
        classes = classes.index_select(axis, (torch.arange(new, dtype=torch.float64) * (1 / (new / old))).long())
    return classes


def _labels(head: Head) -> tuple[str, ...]:
    count = max(head.width or 0, 2)
    labels = ["background", *head.labels] if len(head.labels) == count - 1 else head.labels
    return tuple(labels) if len(labels) == count else ()


def _holds_masks(column: Column, asked: bool) -> bool:
    if column.kind != "array":
        return column.kind == "masks" or (asked and column.kind == "images")
    array = np.asarray(column.values)
    return array[0].squeeze().ndim == 2 and (array.dtype.kind in "iub" or asked or bool(np.isin(array, (0, 1)).all()))


def _pixels(mask: Any) -> np.ndarray:
    return (mask_values(open_image(mask)) if isinstance(mask, str) else mask.squeeze()).astype(np.int64)


def _values_in(masks: Iterable[Any]) -> set[int]:
    values: set[int] = set()
    for mask in masks:
        values.update(np.unique(_pixels(mask)).tolist())
        is_jpeg = isinstance(mask, str) and mask.lower().endswith((".jpg", ".jpeg"))
        if len(values) > _MOST_MASK_VALUES or (is_jpeg and len(values) > 2):
            raise IRError(
                f"{f'with {mask!r}, ' if isinstance(mask, str) else ''}the masks have {len(values)} different values. "
                "Each should be a class: save masks as PNG, and resize them without smoothing."
            )
    return values


def _ious(records: Records) -> Tensor:
    return records["both"].sum(0) / records["either"].sum(0)
