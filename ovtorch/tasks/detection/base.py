"""What all families of detectors share: their data, metrics and predictions."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ovtorch.data.drawing import with_boxes
from ovtorch.data.image_format import ImageFormat, Placement
from ovtorch.data.readers.files import some
from ovtorch.data.readers.listing import Column
from ovtorch.data.readers.objects import Categories, Objects
from ovtorch.ir.errors import IRError, counted
from ovtorch.tasks.base import IGNORED, Prediction, Records, Request, Task, Values, mapped
from ovtorch.tasks.charts import Chart, Plot
from ovtorch.tasks.classes import plain
from ovtorch.tasks.detection import coco
from ovtorch.tasks.detection.classes import place_categories
from ovtorch.tasks.detection.mosaic import Mosaic, MosaicAugmentation
from ovtorch.tasks.detection.tensors import Detections, Outputs, Targets, clipped
from ovtorch.tasks.head import Head

_SCORED_FROM = 0.001  # even faint detections add to the average precision
_MOST_CURVES = 8
_NO_DATA = Categories(())
_HAS_A_SIDE = re.compile(r"left|right|^(.|\d+)$", re.IGNORECASE)  # letters and digits have one too


@dataclass(frozen=True, kw_only=True)
class Detection(Task):
    """Its logits are `Outputs`, and its targets `Targets`.

    Attributes:
        categories: those of the data.
        places: for each of those, the model's class.
    """

    image: ImageFormat | None = None
    categories: Categories = _NO_DATA
    places: tuple[int, ...] = ()
    steps: int = 800

    name = "detection"
    wants = "boxes in the YOLO, COCO or Pascal VOC format"
    metric = "map50_95"
    least_batch, largest_batch = 8, 8
    augments_by_default = relearns = trains_in_bf16 = True
    usual_threshold: ClassVar[float]

    @classmethod
    def suits(cls, head: Head) -> bool:
        raise NotImplementedError

    @classmethod
    def from_model(cls, head: Head, image: ImageFormat | None, *, asked: bool) -> Self | None:
        if not (image and head.detector and cls.suits(head)):
            return None
        return cls(head=head, image=image, labels=head.detector.object_labels(head.labels))

    @classmethod
    def from_columns(cls, request: Request) -> Self | None:
        data, task = request.columns[0].categories, cls.from_model(request.head, request.image, asked=True)
        if not (data and task and (detector := request.head.detector)):
            return None
        places, labels, is_new = place_categories(request, data, task.labels, detector.classes)
        objects = sum(len(each.classes) for each in request.columns[0].values)
        found = f"{counted(len(data.names), 'class')}, {counted(objects, 'object')}"
        return replace(
            task,
            categories=data,
            places=places,
            labels=labels,
            found=found,
            new_outputs=len(places) if is_new else None,
        )

    @property
    def loses_logits(self) -> bool:
        return True

    @property
    def classes(self) -> int:
        assert self.head.detector
        return self.new_outputs or self.head.detector.classes

    def with_image(self, image: ImageFormat | None) -> Self:
        return replace(self, image=image)

    def head_options(self) -> dict[str, Any]:
        return {"labels": self.labels or None}

    # What a family defines, beside `taps` and `read_out`.

    def detections(self, rows: Tensor, size: Tensor, threshold: float) -> Detections:
        """From one image's rows of the output, the best by falling score. `size` is the input's width and height."""
        raise NotImplementedError

    def family_losses(self, logits: Tensor, anchors: Tensor, images: list[Targets]) -> Tensor:
        raise NotImplementedError

    def index_of(self, place: int) -> int:
        """The number by which the file's output names a class."""
        return place

    # Data.

    def read(self, columns: Sequence[Column]) -> Values:
        data, values = columns[0].categories, columns[0].values
        assert data
        if data.keypoints != self.categories.keypoints:
            raise IRError(
                f"one part of the data has {self.categories.keypoints} keypoints on each object, but another "
                f"{data.keypoints}. Make them alike."
            )
        known = dict(zip(map(plain, self.categories.names), self.places, strict=True))
        present = sorted({index for objects in values for index in objects.classes.tolist()})
        if unknown := [data.names[index] for index in present if plain(data.names[index]) not in known]:
            raise IRError(
                f"the validation or test data has {some(unknown)}, but the training data only "
                f"{some(self.categories.names)}. Name them alike."
            )
        places = np.array([known.get(plain(name), IGNORED) for name in data.names], np.int64)
        return [replace(objects, classes=places[objects.classes]) for objects in values]

    def target(self, value: Objects, placement: Placement | None) -> Targets:
        assert placement
        return Targets.of(value, placement)

    def collate(self, targets: list[Targets]) -> Targets:
        return Targets.batch(targets)

    def hold_out(self, values: Sequence[Objects], share: float, generator: np.random.Generator) -> list[int]:
        """An image counts for its rarest class, so that each class is in both parts if it can be."""
        totals = np.bincount(np.concatenate([each.classes for each in values]), minlength=self.classes)
        rarest = [min(each.classes.tolist(), key=totals.__getitem__, default=None) for each in values]
        return super().hold_out(rarest, share, generator)

    def group(self, value: Hashable) -> Hashable:
        return value

    @property
    def augmentation(self) -> MosaicAugmentation:
        has_sides = not self.categories.are_numbers and any(map(_HAS_A_SIDE.search, self.categories.names))
        return MosaicAugmentation(
            shift=0.1, zoom=0.4, mirrors=not has_sides, mosaic=0.5, brightness=0.3, saturation=0.5, tint=0.05
        )

    def warp(self, images: Tensor, target: Targets, progress: float) -> Mosaic:
        assert self.image
        return Mosaic(self.augmentation, self.image, target, progress)

    def augment(self, target: Targets, warp: Mosaic) -> Targets:
        return warp.targets(target)

    # Training and scoring.

    def losses(self, logits: Outputs, target: Targets) -> Tensor:
        if logits.logits is None or logits.anchors is None:
            return logits.rows.new_zeros(len(logits.rows))
        return self.family_losses(logits.logits.float(), logits.anchors[0].float(), target.images())

    def counts(self, target: Targets) -> Tensor:
        return torch.ones(len(target.classes), dtype=torch.int64, device=target.classes.device)

    def record(self, logits: Outputs, target: Targets) -> Records:
        images, found = mapped(Tensor.cpu, target).images(), []
        for rows, image in zip(logits.rows, images, strict=True):
            each = mapped(Tensor.cpu, self.detections(rows, image.size.to(rows), _SCORED_FROM))
            found.append(each._replace(boxes=clipped(each.boxes, image.frame)))
        return {
            prefix + name: values
            for prefix, by_keypoints in self.measures().items()
            for name, values in coco.match(found, images, self.classes, by_keypoints=by_keypoints)._asdict().items()
        }

    def measures(self) -> dict[str, bool]:
        """By the prefix of each pair of metrics, whether it compares keypoints rather than boxes."""
        return {"": False}

    def score(self, records: Records) -> dict[str, float]:
        return _named({prefix: [*_precisions(records, prefix).values()] for prefix in self.measures()})

    def by_class(self, records: Records) -> list[dict[str, Any]]:
        tables, counts = {prefix: _precisions(records, prefix) for prefix in self.measures()}, records["objects"].sum(0)
        return [
            {"label": self.label(index), "examples": int(counts[index])}
            | _named({prefix: [table[index]] for prefix, table in tables.items()})
            for index in tables[""]
        ]

    def charts(self, records: Records) -> list[Chart]:
        tables, counts = _precisions(records, ""), records["objects"].sum(0)
        commonest = sorted(tables, key=lambda index: -int(counts[index]))[:_MOST_CURVES]
        curves = {
            self.label(index): (torch.linspace(0, 1, 101), torch.from_numpy(tables[index][0])) for index in commonest
        }
        return [Plot("Precision and recall, as map50 counts hits", "recall", "precision", curves)] if curves else []

    def is_comparable(self, other: Task) -> bool:
        if not (super().is_comparable(other) and isinstance(other, Detection)):
            return False
        if not (self.labels and other.labels):
            return other.classes == self.classes
        pairs = zip(self.places, other.places, strict=True)
        return all(plain(self.label(ours)) == plain(other.label(theirs)) for ours, theirs in pairs)

    # Predictions.

    def decode(self, logits: Outputs, placement: Placement | None) -> Prediction:
        assert placement
        stated = self.head.model_info.get("confidence_threshold", self.usual_threshold)
        threshold = float(stated if self.head.threshold is None else self.head.threshold)
        found = self.detections(logits.rows[0], torch.tensor(placement.input_size[::-1]), threshold)
        boxes = self._described(found.classes, found.boxes, found.keypoints, placement)
        return {"boxes": [box | {"score": score} for box, score in zip(boxes, found.scores.tolist(), strict=True)]}

    def truth(self, target: Targets, placement: Placement | None) -> Prediction:
        assert placement
        keypoints = torch.cat([target.keypoints[..., :2], target.keypoints[..., 2:].clamp_max(1)], 2)
        return {"boxes": self._described(target.classes, target.boxes, keypoints, placement)}

    def _described(
        self, classes: Tensor, boxes: Tensor, keypoints: Tensor, placement: Placement
    ) -> list[dict[str, Any]]:
        whole = boxes.new_tensor([0, 0, *placement.original_size[::-1]])
        boxes = clipped(placement.to_original(boxes.view(-1, 2, 2)).flatten(1), whole)
        keypoints = torch.cat([placement.to_original(keypoints[..., :2]), keypoints[..., 2:]], 2)
        return [
            {"box": box, "label": self.label(place), "index": self.index_of(place)}
            | ({"keypoints": points} if points else {})
            for place, box, points in zip(classes.tolist(), boxes.tolist(), keypoints.tolist(), strict=True)
        ]

    def label(self, index: int) -> str:
        return self.labels[index] if index < len(self.labels) else str(self.index_of(index))

    def caption(self, prediction: Prediction) -> str:
        labels = [box["label"] for box in prediction["boxes"]]
        name = "{} x {}" if self.labels else "{} of class {}"
        return ", ".join(name.format(labels.count(label), label) for label in dict.fromkeys(labels)) or "nothing found"

    def draw(self, picture: Image.Image, prediction: Prediction) -> Image.Image:
        return with_boxes(picture, prediction["boxes"])

    # The saved file.

    def settings(self) -> dict[str, Any]:
        return {"labels": self.labels} if self.labels else {}


def unknown_head(head: Head, found: str) -> IRError:
    """For boxes that are given to a model which is no detector of a known family."""
    return IRError(
        f"the data has {found}, for detection, but {head} is of no detector that ovtorch knows: YOLOv8, YOLO11, YOLO26 "
        f"or an SSD. If it is a detector, {head.cut_advice} "
        "To train a classifier, give a folder that holds only a folder of images for each class."
    )


def _precisions(records: Records, prefix: str) -> dict[int, np.ndarray]:
    return coco.precisions(coco.Matches(*(records[prefix + name] for name in coco.Matches._fields)))


def _named(tables: Mapping[str, Sequence[np.ndarray]]) -> dict[str, float]:
    """The metrics of each prefix, as means over its classes' precisions. Without objects they are 0."""
    scores: dict[str, float] = {}
    for prefix, classes in tables.items():
        mean = np.mean(classes, (0, 2)) if classes else np.zeros(1)
        scores |= {f"{prefix}map50": float(mean[0]), f"{prefix}map50_95": float(mean.mean())}
    return scores
