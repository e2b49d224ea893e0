"""Which detector a graph is, if any."""

from weakref import WeakKeyDictionary

from ovtorch.graph.detectors.heads import Detector
from ovtorch.graph.detectors.ssd import find_ssd
from ovtorch.graph.detectors.yolo import find_yolo
from ovtorch.graph.query import GraphView

_FOUND: WeakKeyDictionary[GraphView, Detector | None] = WeakKeyDictionary()


def find_detector(view: GraphView) -> Detector | None:
    """None for any other model, and for a detector whose head is of no known family."""
    if view not in _FOUND:
        _FOUND[view] = find_ssd(view) or find_yolo(view)
    return _FOUND[view]
