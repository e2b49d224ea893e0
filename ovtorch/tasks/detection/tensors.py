"""What detection computes on. Positions are in pixels of the model's input, and boxes are x1, y1, x2, y2."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ovtorch.data.placement import Placement
from ovtorch.data.readers.objects import Objects
from ovtorch.tasks.base import IGNORED


class Targets(NamedTuple):
    """The objects in an image. In a batch, each field has the images first, and missing objects are of class IGNORED.

    Attributes:
        keypoints: [objects, keypoints, 3]. The third number is 0 for one that isn't labelled.
        crowds: true for the boxes in which neither a hit nor a miss counts.
        frame: the box that the image fills. The rest of the input is padding.
        size: the input's width and height.
    """

    classes: Tensor
    boxes: Tensor
    keypoints: Tensor
    crowds: Tensor
    frame: Tensor
    size: Tensor

    @classmethod
    def of(cls, objects: Objects, placement: Placement) -> Self:
        sides, frame = torch.tensor(placement.original_size[::-1]), torch.tensor(placement.target).float()
        boxes = placement.to_input(torch.from_numpy(objects.boxes).view(-1, 2, 2) * sides).flatten(1)
        keypoints = torch.tensor(objects.keypoints)
        keypoints[..., :2] = placement.to_input(keypoints[..., :2] * sides)
        classes, crowds = torch.from_numpy(objects.classes), torch.from_numpy(objects.ignored)
        size = torch.tensor(placement.input_size[::-1]).float()
        return cls(classes, boxes, keypoints, crowds, frame, size).cropped(frame)

    @classmethod
    def batch(cls, images: Sequence[Self]) -> Self:
        classes, *others = zip(*images, strict=True)
        return cls(pad_sequence(list(classes), True, IGNORED), *(pad_sequence(list(each), True) for each in others))

    def images(self) -> list[Self]:
        """The way back from a batch."""
        images = (type(self)(*fields) for fields in zip(*self, strict=True))
        return [each.select(each.classes != IGNORED) for each in images]

    def select(self, kept: Tensor) -> Self:
        return type(self)(self.classes[kept], self.boxes[kept], self.keypoints[kept], self.crowds[kept], *self[4:])

    def cropped(self, window: Tensor, least_share: float = 0, least_side: float = 0) -> Self:
        """What shows through a box: the objects of which more than these are left, and the keypoints inside it."""
        boxes, points = clipped(self.boxes, window), self.keypoints[..., :2]
        is_inside = ((points >= window[:2] - 0.5) & (points <= window[2:] + 0.5)).all(-1, keepdim=True)
        sides, old_sides = (each[:, 2:] - each[:, :2] for each in (boxes, self.boxes))
        kept = (sides > least_side).all(1) & (sides.prod(1) > least_share * old_sides.prod(1))
        return self._replace(boxes=boxes, keypoints=self.keypoints * is_inside).select(kept)


class Outputs(NamedTuple):
    """What a detector gives for a batch, with the images first.

    Attributes:
        rows: its output, [images, rows, numbers].
        logits: [images, anchors, numbers] from before the decoding. None if only the output can be seen.
        anchors: where each of those lies.
    """

    rows: Tensor
    logits: Tensor | None = None
    anchors: Tensor | None = None


class Detections(NamedTuple):
    """The objects that a detector reports for one image."""

    classes: Tensor
    scores: Tensor
    boxes: Tensor
    keypoints: Tensor  # [objects, keypoints, 2], or 3 with how sure it is that each is visible

    def select(self, kept: Tensor) -> Self:
        return type(self)(*(field[kept] for field in self))


def clipped(boxes: Tensor, window: Tensor) -> Tensor:
    return boxes.clamp(window[:2].tile(2), window[2:].tile(2))
