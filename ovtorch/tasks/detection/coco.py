"""COCO's mean average precision, by pycocotools.

Its two steps run apart. Each image is matched as it passes, which leaves a few numbers for each detection. Any
selection of the images can then be accumulated, as confidence intervals need.
"""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any, NamedTuple

import numpy as np
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torch import Tensor

from ovtorch.tasks.base import IGNORED
from ovtorch.tasks.detection.tensors import Detections, Targets

MOST_DETECTIONS = 300  # of an image; COCO's limit of 100 for each class applies too
_COCO_KEYPOINTS = 17
_AREA_OF_BOX = 0.53  # the share of its box that a person's mask covers in COCO, on average
_ANY_AREA = [[0, 1e10]]
_THRESHOLDS = np.arange(10)[:, None]  # the bit of each IoU from 0.5 to 0.95
_UNCOUNTED = len(_THRESHOLDS)  # the first bit of those that say so


class Matches(NamedTuple):
    """For each image.

    Attributes:
        classes: [images, MOST_DETECTIONS], filled up with IGNORED.
        outcomes: for each IoU threshold, a bit for a hit and a bit for a detection that doesn't count.
        objects: [images, classes], the number of those that are to be found.
    """

    classes: Tensor
    scores: Tensor
    outcomes: Tensor
    objects: Tensor


def keypoint_sigmas(count: int) -> np.ndarray:
    """How far each keypoint may be off, relative to the object: COCO's values for people, else Ultralytics'."""
    return (
        COCOeval(iouType="keypoints").params.kpt_oks_sigmas if count == _COCO_KEYPOINTS else np.full(count, 1 / count)
    )


def keypoint_area(boxes: Tensor) -> Tensor:
    """The area by which a keypoint's distance is measured."""
    return (boxes[..., 2:] - boxes[..., :2]).prod(-1) * _AREA_OF_BOX


def match(found: Sequence[Detections], targets: Sequence[Targets], classes: int, *, by_keypoints: bool) -> Matches:
    """By the overlap of boxes, or the similarity of keypoints. The detections are sorted by score."""
    truths = [each for index, image in enumerate(targets) for each in _annotations(index, image, iscrowd=image.crowds)]
    guesses = [each for index, image in enumerate(found) for each in _annotations(index, image, score=image.scores)]
    shape = len(found), MOST_DETECTIONS
    kinds, scores, outcomes = np.full(shape, IGNORED, np.int32), np.zeros(shape, np.float32), np.zeros(shape, np.int32)
    objects = np.zeros((len(found), classes), np.int32)
    present = sorted({each["category_id"] for each in (*truths, *guesses)})
    evaluator = _evaluator(truths, guesses, len(found), present, targets[0].keypoints.size(1) if by_keypoints else 0)
    with redirect_stdout(io.StringIO()):
        evaluator.evaluate()
    for entry in filter(None, evaluator.evalImgs):
        image, rows = entry["image_id"], [guesses[number - 1]["row"] for number in entry["dtIds"]]
        bits = (entry["dtMatches"] > 0) << _THRESHOLDS | entry["dtIgnore"] << _THRESHOLDS + _UNCOUNTED
        kinds[image, rows], scores[image, rows], outcomes[image, rows] = (
            entry["category_id"],
            entry["dtScores"],
            bits.sum(0),
        )
        objects[image, entry["category_id"]] = np.count_nonzero(entry["gtIgnore"] == 0)
    return Matches(*map(torch.from_numpy, (kinds, scores, outcomes, objects)))


def precisions(matches: Matches) -> dict[int, np.ndarray]:
    """For each class that has objects, the precision at 10 thresholds of IoU and 101 recalls."""
    classes, scores, outcomes = (field.flatten().numpy() for field in matches[:3])
    totals = {index: count for index, count in enumerate(matches.objects.sum(0).tolist()) if count}
    evaluator, entries = _evaluator([], [], 1, list(totals)), []
    for index, count in totals.items():  # all images as one
        own = classes == index
        # Misses behind the last hit change no precision, and most detections are such.
        own &= scores >= scores[own & (outcomes % (1 << _UNCOUNTED) > 0)].min(initial=np.inf)
        hits, uncounted = (outcomes[own] >> _THRESHOLDS + first & 1 for first in (0, _UNCOUNTED))
        entries.append({"dtScores": scores[own], "dtMatches": hits, "dtIgnore": uncounted, "gtIgnore": np.zeros(count)})
    with redirect_stdout(io.StringIO()):
        evaluator.params.maxDets = [len(classes)]
        evaluator.evaluate()  # of nothing, but it tells `accumulate` the parameters
        evaluator.evalImgs = entries
        evaluator.accumulate()
    return {index: evaluator.eval["precision"][:, :, place, 0, 0] for place, index in enumerate(totals)}


def _annotations(image: int, objects: Targets | Detections, **columns: Tensor) -> list[dict[str, Any]]:
    boxes, keypoints = objects.boxes.double(), objects.keypoints.double()
    columns |= {
        "category_id": objects.classes,
        "bbox": torch.cat([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], 1),
        "area": keypoint_area(boxes),
        "keypoints": torch.nn.functional.pad(keypoints, (0, 3 - keypoints.size(2))).flatten(1),
        "num_keypoints": (keypoints[..., -1] > 0).sum(1),
        "row": torch.arange(len(boxes)),
    }
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [{"image_id": image, **dict(zip(columns, row, strict=True))} for row in rows]


def _evaluator(
    truths: list[dict[str, Any]], guesses: list[dict[str, Any]], images: int, classes: list[int], keypoints: int = 0
) -> COCOeval:
    """The annotations' ids are their positions from 1."""

    def dataset(annotations: list[dict[str, Any]]) -> COCO:
        coco = COCO()
        coco.dataset = {
            "images": [{"id": index} for index in range(images)],
            "categories": [{"id": index} for index in classes],
            "annotations": [each | {"id": number} for number, each in enumerate(annotations, 1)],
        }
        coco.createIndex()
        return coco

    with redirect_stdout(io.StringIO()):  # it prints each step
        evaluator = COCOeval(dataset(truths), dataset(guesses), "keypoints" if keypoints else "bbox")
    evaluator.params.areaRng = _ANY_AREA
    if keypoints:
        evaluator.params.kpt_oks_sigmas = keypoint_sigmas(keypoints)
    return evaluator
