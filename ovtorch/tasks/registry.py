"""The tasks, and how one is chosen for an output."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ovtorch.data.image_format import ImageFormat
from ovtorch.graph.model_info import read_metadata, section_of, with_classes, with_entries, with_spelling
from ovtorch.ir.errors import IRError, suggest
from ovtorch.ir.graph import Graph
from ovtorch.tasks.base import Request, Task, TensorTargets, misfit
from ovtorch.tasks.classification import Classification, SoftClassification, TokenClassification
from ovtorch.tasks.detection.base import unknown_head
from ovtorch.tasks.detection.ssd import SsdDetection
from ovtorch.tasks.detection.yolo import YoloDetection, YoloPose
from ovtorch.tasks.embedding import Embedding
from ovtorch.tasks.head import Head, with_head_records
from ovtorch.tasks.image_to_image import ImageToImage
from ovtorch.tasks.multi_label import MultiLabel
from ovtorch.tasks.regression import Landmarks, Regression
from ovtorch.tasks.segmentation import Segmentation
from ovtorch.tasks.text_recognition import TextRecognition

_DETECTORS = (YoloDetection, YoloPose, SsdDetection)
TASKS: tuple[type[Task], ...] = (  # the first that recognises a model and its data gets them
    *_DETECTORS,
    TextRecognition,
    ImageToImage,
    Embedding,
    Segmentation,
    SoftClassification,
    MultiLabel,
    Classification,
    TokenClassification,
    Landmarks,
    Regression,
)
_PRESETS: dict[str, dict[str, Any]] = {"landmarks": {"task": Landmarks.name, "points": True}}  # names for a record


def task_of_model(head: Head, image: ImageFormat | None, name: str | None = None) -> Task | None:
    """The task that `name` asks for, or that the file records or shows. None if the file alone can't tell."""
    head = replace(head, record={**head.record, **_PRESETS.get(name or "", {})})
    wanted = name or head.record.get("task")
    found = (each.from_model(head, image, asked=bool(wanted)) for each in _candidates(wanted))
    task = next((each for each in found if each and (isinstance(each, _DETECTORS) or not head.selects_boxes)), None)
    if name and not task:
        raise IRError(f"{head} doesn't suit the task {name!r}. Name another task, or another output with --head.")
    return task


def common_name(tasks: Sequence[Task | None]) -> str | None:
    """The name of a whole model's task, from those of its heads. None if they differ, or if one is unknown."""
    names = {task.name if task else None for task in tasks}
    return names.pop() if len(names) == 1 else None


def task_of_columns(request: Request, found: str, name: str | None = None) -> Task:
    """`found` says what the data has. A task that the file records is tried first."""
    head, recorded = request.head, request.head.record.get("task")
    has_boxes = request.columns[0].kind == "boxes"
    if has_boxes and not head.detector:
        raise unknown_head(head, found)
    if head.selects_boxes and not head.detector:
        raise IRError(f"{head} is of a detector that ovtorch doesn't know. To train it, {head.cut_advice}")
    attempts = [(each, True) for each in _candidates(name or recorded)] if name or recorded else []
    attempts += [] if name else [(each, False) for each in TASKS]
    # Only where it is named does another task take a detector's output for plain numbers.
    wants_boxes = has_boxes or bool(head.detector and (head.selects_boxes or not (name or recorded)))
    attempts = [(each, asked) for each, asked in attempts if each in _DETECTORS or not wants_boxes]
    if task := next(filter(None, (each.from_columns(replace(request, asked=asked)) for each, asked in attempts)), None):
        return task
    suitable = [each for each in _candidates(name) if each.from_model(head, request.image, asked=True)]
    suitable = [each for each in suitable if each in _DETECTORS or not wants_boxes]
    wishes = "".join(dict.fromkeys(f"\n  {each.name}: {each.wants}" for each in suitable or _candidates(name)))
    raise IRError(f"the data has {found}, which doesn't suit {head}. What would work:{wishes}")


def task_of_tensors(head: Head, targets: TensorTargets, name: str | None = None) -> Task:
    head = replace(head, record={**head.record, "task": name.lower()}) if name else head
    wanted = name or head.record.get("task")
    candidates = [*(_candidates(wanted) if wanted else ()), *(x for x in TASKS if x.told_by_tensors and not name)]
    if task := next(filter(None, (each.from_tensors(head, targets) for each in candidates)), None):
        return task
    raise misfit(targets.logits, targets.first)


def with_tasks(graph: Graph, tasks: Sequence[Task], *, is_only_head: bool) -> Graph:
    """`graph` with a record of these tasks, and for a single head, with what Model API needs to deploy it."""
    records = {}
    for task in tasks:
        labels = {"labels": task.labels} if task.labels and not (is_only_head and task.model_info()) else {}
        records[task.head.name] = {"task": task.name, **labels, **task.settings()}
        graph = task.fitted(graph)
    graph = with_head_records(graph, records)
    if not is_only_head or not (entries := dict(tasks[0].model_info())):
        return graph
    info = section_of(read_metadata(graph), "model_info")
    if "model_type" in info:  # another client's name for it, such as Ultralytics'
        entries.pop("model_type", None)
    if entries.get("labels", info.get("labels")) != info.get("labels"):
        graph = with_classes(graph, str(entries["labels"]).split())
    return with_spelling(with_entries(graph, "model_info", entries), tasks[0].labels)


def _candidates(name: str | None) -> Sequence[type[Task]]:
    if name is None:
        return TASKS
    name = _PRESETS.get(name, {}).get("task") or name
    if not (named := [each for each in TASKS if each.name == name.lower()]):
        raise IRError(f"there is no task {name!r}. {suggest(name, (each.name for each in TASKS))}")
    return named
