"""SSDs that end in DetectionOutput."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ovtorch.graph.detectors.heads import Ssd
from ovtorch.graph.model_info import as_label
from ovtorch.tasks.base import Tapped
from ovtorch.tasks.detection.base import Detection
from ovtorch.tasks.detection.coco import MOST_DETECTIONS
from ovtorch.tasks.detection.ssd_loss import ssd_losses
from ovtorch.tasks.detection.tensors import Detections, Outputs, Targets
from ovtorch.tasks.head import Head


@dataclass(frozen=True, kw_only=True)
class SsdDetection(Detection):
    loss_name = "MultiBox, with the hardest negatives"
    usual_threshold = 0.5

    @classmethod
    def suits(cls, head: Head) -> bool:
        return isinstance(head.detector, Ssd)

    @property
    def ssd(self) -> Ssd:
        """As it is with any new head."""
        assert isinstance(self.head.detector, Ssd)
        return self.head.detector.with_classes(self.new_outputs) if self.new_outputs else self.head.detector

    def index_of(self, place: int) -> int:
        return place if self.ssd.skips_background else self.ssd.object_columns[place]

    def taps(self, head: Head) -> Sequence[int]:
        assert isinstance(head.detector, Ssd)
        return head.detector.activation, head.detector.decoder

    def read_out(self, head: Head, output: Tensor, taps: Sequence[Tapped], rows: int) -> Outputs:
        listed = output.detach().float().view(-1, 7)
        listed = listed[(listed[:, 0] < 0).cumsum(0) == 0]  # an image of -1 ends the list
        images = [listed[listed[:, 0] == index, 1:] for index in range(rows)]
        room = listed.new_zeros(output.numel() // 7 // rows, 6)  # the same in every call
        found = pad_sequence([*images, room], batch_first=True)[:-1]
        if not taps:
            return Outputs(found)
        (scores,), (offsets, _, priors) = (tap.inputs for tap in taps)
        logits = torch.cat([offsets.reshape(rows, -1, 4), scores.reshape(rows, -1, self.ssd.columns)], 2)
        boxes, *variances = priors[0].unflatten(1, (-1, 4))
        variances = variances if self.ssd.has_variances else [torch.ones_like(boxes)]
        return Outputs(found, logits, torch.cat([boxes, *variances], 1).expand(rows, -1, -1))

    def family_losses(self, logits: Tensor, anchors: Tensor, images: list[Targets]) -> Tensor:
        return ssd_losses(self.ssd, logits, anchors, images)

    def detections(self, rows: Tensor, size: Tensor, threshold: float) -> Detections:
        rows = rows[rows[:, 1] > threshold]
        rows = rows[rows[:, 1].argsort(descending=True, stable=True)[:MOST_DETECTIONS]]
        indices = rows.new_tensor([self.index_of(place) for place in range(self.classes)])
        classes = torch.searchsorted(indices, rows[:, 0].contiguous())
        return Detections(classes, rows[:, 1], rows[:, 2:] * size.tile(2), rows.new_zeros(len(rows), 0, 2))

    def model_info(self) -> Mapping[str, str | None]:
        labels = {"labels": " ".join(map(as_label, self.ssd.output_labels(self.labels)))} if self.labels else {}
        return {"model_type": "SSD", **labels}
