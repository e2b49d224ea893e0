"""Ultralytics, which leaves a metadata.yaml beside the file, and most of its settings in model_info too."""

from collections.abc import Mapping, Sequence
from typing import Any

from ovtorch.graph.interface import TensorSpec

_PIXELS = {"color": "RGB", "mean": (0.0,), "scale": (255.0,), "interpolation": "linear"}
_CLASSIFIER = {"resize": "crop", "resizer": "pillow", "crop_fraction": 1.0}
_OTHERS = {"resize": "letterbox", "resizer": "opencv", "pad_value": 114.0}
DETECTOR = _PIXELS | _OTHERS | {"size": (640, 640)}


def settings(export: Mapping[str, Any], info: Mapping[str, Any], outputs: Sequence[TensorSpec]) -> dict[str, Any]:
    """From the recorded metadata.yaml. Without one, a classifier is the only export that states no resize type."""
    if export:
        size = tuple(export["imgsz"])
        sized = {"size": size} if len(size) == 2 and min(size) > 0 else {}
        return _PIXELS | (_CLASSIFIER if export["task"] == "classify" else _OTHERS) | sized
    is_export = str(info.get("model_type")).startswith("YOLO") and "pad_value" in info
    if is_export and "resize_type" not in info and all(len(spec.shape or ()) != 3 for spec in outputs):
        return _PIXELS | _CLASSIFIER
    return {}
