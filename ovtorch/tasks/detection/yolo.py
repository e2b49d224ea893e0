"""YOLOv8, YOLO11 and YOLO26, for boxes and for pose."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from ovtorch.data.readers.listing import Column
from ovtorch.graph.detectors.heads import Yolo
from ovtorch.graph.detectors.yolo_decoding import cell_centres
from ovtorch.graph.edits.detector_head import with_exact_decoding
from ovtorch.graph.model_info import as_label, read_metadata, with_record
from ovtorch.graph.sidecars import ULTRALYTICS, recorded
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Graph
from ovtorch.kernels.boxes import corners
from ovtorch.kernels.suppression import candidates, suppress
from ovtorch.tasks.base import Request, Tapped, Values
from ovtorch.tasks.detection.base import Detection
from ovtorch.tasks.detection.coco import MOST_DETECTIONS
from ovtorch.tasks.detection.mosaic import MosaicAugmentation
from ovtorch.tasks.detection.tensors import Detections, Outputs, Targets
from ovtorch.tasks.detection.yolo_loss import yolo_losses
from ovtorch.tasks.head import Head

_NMS_OVERLAP = 0.7  # as Ultralytics suppresses


@dataclass(frozen=True, kw_only=True)
class YoloDetection(Detection):
    loss_name = "YOLO's for classes and boxes, with task-aligned assignment"
    usual_threshold = 0.25

    @classmethod
    def suits(cls, head: Head) -> bool:
        return isinstance(head.detector, Yolo) and not head.detector.keypoints

    @property
    def yolo(self) -> Yolo:
        """As it is with any new head."""
        assert isinstance(self.head.detector, Yolo)
        return self.head.detector.with_classes(self.classes)

    def read(self, columns: Sequence[Column]) -> Values:
        return [replace(each, keypoints=each.keypoints[:, : self.yolo.keypoints]) for each in super().read(columns)]

    def taps(self, head: Head) -> Sequence[int]:
        assert isinstance(head.detector, Yolo)
        return [branch.layer for branch in head.detector.branches]

    def read_out(self, head: Head, output: Tensor, taps: Sequence[Tapped], rows: int) -> Outputs:
        output = output.detach().float() if self.yolo.top else output.detach().float().mT
        if not taps:
            return Outputs(output)
        each, logits, anchors = len(taps) // len(self.yolo.levels), [], []
        for index, level in enumerate(self.yolo.levels):
            maps = torch.cat([tap.output for tap in taps[index * each : (index + 1) * each]], 1)
            centres = cell_centres(maps.size(2), maps.size(3), maps.device)
            logits.append(maps.permute(0, 2, 3, 1).flatten(1, 2))
            anchors.append(torch.cat([centres, torch.ones_like(centres[:1])]).T * level.stride)
        return Outputs(output, torch.cat(logits, 1), torch.cat(anchors).expand(rows, -1, -1))

    def family_losses(self, logits: Tensor, anchors: Tensor, images: list[Targets]) -> Tensor:
        return yolo_losses(self.yolo, logits, anchors, images)

    def detections(self, rows: Tensor, size: Tensor, threshold: float) -> Detections:
        yolo = self.yolo
        boxes, middle, keypoints = rows.tensor_split([4, 6 if yolo.top else 4 + yolo.classes], 1)
        scores, classes = (middle[:, 0], middle[:, 1].long()) if yolo.top else middle.max(1)
        boxes = boxes if yolo.corners else corners(boxes[:, :2], boxes[:, 2:])
        keypoints = keypoints.reshape(len(rows), yolo.keypoints, yolo.keypoint_values)
        found = Detections(classes, scores, boxes, keypoints).select(scores > threshold)
        if not yolo.top:
            found = found.select(self._survivors(found))
        return found.select(found.scores.argsort(descending=True, stable=True)[:MOST_DETECTIONS])

    def _survivors(self, found: Detections) -> Tensor:
        """Of non-maximum suppression within each class."""
        is_own = (found.classes == found.classes.unique()[:, None])[None]
        scores = found.scores.expand(is_own.shape)
        overlap = float(self.head.model_info.get("iou_threshold", _NMS_OVERLAP))
        return suppress(found.boxes, scores, candidates(scores, is_own), overlap, MOST_DETECTIONS)[2]

    def model_info(self) -> Mapping[str, str | None]:
        is_readable = not (self.yolo.top or self.yolo.keypoints or self.yolo.corners)
        return ({"model_type": "YOLOv8"} if is_readable else {}) | (
            {"labels": " ".join(map(as_label, self.labels))} if self.labels else {}
        )

    def fitted(self, graph: Graph) -> Graph:
        """It decodes as the loss does, and records what Ultralytics reads from a folder's metadata.yaml."""
        yolo, size = self.yolo, self.image and self.image.size
        graph = graph if self.new_outputs else with_exact_decoding(graph, yolo)
        export: dict[str, Any] = {
            "task": "pose" if yolo.keypoints else "detect",
            "imgsz": size,
            "stride": yolo.levels[-1].stride,
        }
        export |= {"batch": graph.parameters[0].outputs[0].shape[0] or 1, "end2end": bool(yolo.top)}
        export |= {"kpt_shape": [yolo.keypoints, yolo.keypoint_values]} if yolo.keypoints else {}
        return with_record(graph, {ULTRALYTICS: json.dumps(recorded(read_metadata(graph), ULTRALYTICS) | export)})


@dataclass(frozen=True, kw_only=True)
class YoloPose(YoloDetection):
    name = "pose"
    wants = "boxes with keypoints, in the YOLO or COCO format"
    loss_name = "YOLO's for classes, boxes and keypoints, with task-aligned assignment"

    @classmethod
    def suits(cls, head: Head) -> bool:
        return isinstance(head.detector, Yolo) and head.detector.keypoints > 0

    @classmethod
    def from_columns(cls, request: Request) -> Self | None:
        if not (task := super().from_columns(request)) or not (detector := request.head.detector):
            return None
        if not (count := task.categories.keypoints):
            raise IRError(
                f"the model finds {detector.keypoints} keypoints on each object, but the data has only boxes. "
                "Label the keypoints, or start from a model for detection."
            )
        renews = count != detector.keypoints and request.renews(True, f"{count} keypoints")
        new_outputs = task.classes if renews else task.new_outputs
        return replace(task, new_outputs=new_outputs, found=f"{task.found} with {count} keypoints each")

    @property
    def yolo(self) -> Yolo:
        return replace(yolo := super().yolo, keypoints=self.categories.keypoints or yolo.keypoints)

    def head_options(self) -> dict[str, Any]:
        return super().head_options() | {"keypoints": self.yolo.keypoints}

    @property
    def augmentation(self) -> MosaicAugmentation:
        limits, flips = super().augmentation, self.categories.flips
        return replace(limits, mirrors=limits.mirrors and flips is not None, flips=flips or ())

    def measures(self) -> dict[str, bool]:
        return {"": True, "box_": False}
