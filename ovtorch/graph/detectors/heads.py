"""What there is to know about a detector's head. Layers go by their ids, which edits keep."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ovtorch.graph.pattern import anything, match, op
from ovtorch.graph.query import GraphView
from ovtorch.ir.graph import Node, Value


class Branch(NamedTuple):
    """One of the last convolutions."""

    convolution: int
    output: Value  # behind its bias, if it has one


class Level(NamedTuple):
    """The branches that predict from one feature map."""

    stride: int
    boxes: Branch
    classes: Branch
    keypoints: Branch | None = None


@dataclass(frozen=True)
class Yolo:
    """The anchor-free head of YOLOv8 and its successors. Each cell of each level predicts one object.

    Attributes:
        bins: a cell gives its distance to each side of the box as a distribution over so many, or with 1 as a number.
        corners: the output has boxes as x1, y1, x2, y2, and not as centre and size.
        top: it lists only so many best objects, which need no NMS. None gives a column for each cell.
        keypoint_values: 2 for x and y, or 3 with a visibility.
        keypoint_gain: the cells by which a keypoint moves for each unit that its branch gives.
        expectation: the convolution that turns distributions into distances.
    """

    levels: tuple[Level, ...]
    classes: int
    bins: int
    corners: bool
    top: int | None
    keypoints: int = 0
    keypoint_values: int = 2
    keypoint_gain: int = 2
    expectation: int | None = None

    @property
    def branches(self) -> list[Branch]:
        """Level by level: boxes, classes and any keypoints."""
        return [branch for _, *branches in self.levels for branch in branches if branch]

    def describe(self) -> dict[str, Any]:
        family = "YOLO26" if self.bins == 1 else "YOLOv10" if self.top else "YOLOv8/YOLO11"
        strides = [level.stride for level in self.levels]
        return _described(family, len(strides), self.classes, self.keypoints, strides)


@dataclass(frozen=True)
class Ssd:
    """A head that scores and moves prior boxes, and ends in DetectionOutput.

    Attributes:
        decoder: that layer.
        activation: the Softmax or Sigmoid that gives its scores.
        branches: those of the scores, one for each level. Empty if the scores are put together in an unknown way.
        columns: the scores of each prior box.
        background: the column that stands for no object, if one does.
    """

    decoder: int
    activation: int
    is_softmax: bool
    branches: tuple[Branch, ...]
    columns: int
    background: int | None
    keypoints = 0

    @property
    def classes(self) -> int:
        return self.columns - (self.background is not None)

    def describe(self) -> dict[str, Any]:
        return _described("SSD", len(self.branches) or None, self.classes, 0, None)


Detector = Yolo | Ssd

_CONVOLUTION = op.Convolution(..., ...)
_BIASED = _CONVOLUTION + anything.where(lambda view, value: value.node in view.constant)


def branch_ending_at(view: GraphView, node: Node) -> Branch | None:
    found = match(_BIASED | _CONVOLUTION, view, node)
    return Branch(found.nodes[0].id, Value(node.id)) if found and len(node.outputs[0].shape) == 4 else None


def _described(family: str, levels: int | None, classes: int, keypoints: int, strides: Any) -> dict[str, Any]:
    return {"family": family, "levels": levels, "strides": strides, "classes": classes, "keypoints": keypoints}
