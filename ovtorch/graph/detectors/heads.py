"""What there is to know about a detector's head. Layers go by their ids, which edits keep."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from ovtorch.graph.pattern import anything, match, op
from ovtorch.graph.query import QUANTIZERS, GraphView
from ovtorch.ir.graph import Node, Value


class Branch(NamedTuple):
    """One of the last layers with weights."""

    layer: int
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

    def with_classes(self, count: int) -> Self:
        return replace(self, classes=count)

    def object_labels(self, labels: Sequence[str]) -> tuple[str, ...]:
        """The names of the classes, or none if a file's `labels` don't fit them."""
        return tuple(labels) if len(labels) == self.classes else ()

    def output_labels(self, labels: Sequence[str]) -> Sequence[str]:
        """The way back: a label for each number by which the output names a class."""
        return labels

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
        skips_background: the output numbers the classes without it.
        moves_corners: the offsets are those of a prior's corners, and not of its centre and size.
        has_variances: they are first multiplied by the priors' variances.
    """

    decoder: int
    activation: int
    is_softmax: bool
    branches: tuple[Branch, ...]
    columns: int
    background: int | None
    skips_background: bool
    moves_corners: bool
    has_variances: bool
    keypoints = 0

    @property
    def classes(self) -> int:
        return self.columns - (self.background is not None)

    @property
    def object_columns(self) -> list[int]:
        return [column for column in range(self.columns) if column != self.background]

    def with_classes(self, count: int) -> Self:
        """A background in the first column stays there, and any other becomes the last."""
        return replace(self, columns=self.columns - self.classes + count, background=self.background and count)

    def object_labels(self, labels: Sequence[str]) -> tuple[str, ...]:
        if len(labels) == self.columns:
            return tuple(labels[column] for column in self.object_columns)
        return tuple(labels) if len(labels) == self.classes else ()

    def output_labels(self, labels: Sequence[str]) -> Sequence[str]:
        if self.background is None or self.skips_background:
            return labels
        return (*labels[: self.background], "background", *labels[self.background :])

    def describe(self) -> dict[str, Any]:
        return _described("SSD", len(self.branches) or None, self.classes, 0, None)


Detector = Yolo | Ssd

_LONGEST_DECODING = 2000  # layers
_CONVOLUTION = op.Convolution(..., ...)
_BIASED = _CONVOLUTION + anything.where(lambda view, value: value.node in view.constant)


def branch_ending_at(view: GraphView, node: Node) -> Branch | None:
    found = match(_BIASED | _CONVOLUTION, view, node)
    return Branch(found.nodes[0].id, Value(node.id)) if found and len(node.outputs[0].shape) == 4 else None


def last_branches(view: GraphView, output: Value) -> tuple[list[Branch], int | None]:
    """The last convolutions before an output, and apart from them any that only weighs the bins of a Softmax."""
    branches, expectation, pending, seen = set(), None, [output.node], set[int]()
    while pending and len(seen) < _LONGEST_DECODING:
        node = view.graph.nodes[pending.pop()]
        if node.id in seen or node.id not in view.activations:
            continue
        seen.add(node.id)
        if node.type == "Parameter":
            return [], None
        if not (branch := branch_ending_at(view, node)):
            pending += [value.node for value in node.inputs]
        elif _reads_softmax(view, convolution := view.graph.nodes[branch.layer]):
            expectation = convolution.id
            pending.append(convolution.inputs[0].node)
        else:
            branches.add(branch)
    return ([], None) if pending else (sorted(branches), expectation)


def _reads_softmax(view: GraphView, node: Node) -> bool:
    path = view.trace_back(node.inputs[0], view.is_view, lambda each: view.is_a(each, "Transpose", *QUANTIZERS))
    return path[-1].type == "Softmax"


def _described(family: str, levels: int | None, classes: int, keypoints: int, strides: Any) -> dict[str, Any]:
    return {"family": family, "levels": levels, "strides": strides, "classes": classes, "keypoints": keypoints}
