"""Detection layers, whose attributes and prior boxes state the number of classes and of locations."""

from ovtorch.graph.edits.sizes.factors import CLASSES
from ovtorch.graph.edits.sizes.tracker import MisfitError, Tracker, UnsureError
from ovtorch.ir.graph import Node


def follow_detection_output(tracker: Tracker, node: Node) -> None:
    attrs, priors = tracker.view.attrs(node), tracker.values[node.inputs[2]]
    boxes, scores = (tracker.layout(value)[1] for value in node.inputs[:2])
    counts = [x.shape[2] // (4 if attrs.normalized else 5) for x in priors]
    if boxes.holds_classes:
        raise UnsureError(node, "needs four numbers for each of its prior boxes")
    same_priors = all(x.equal(priors[0]) for x in priors)
    if len({n / count for n, count in zip(boxes.sizes, counts, strict=True)}) > 1 or (boxes.is_resized and same_priors):
        raise MisfitError(f"{node.label} has prior boxes for other locations.", between_operands=False)
    if boxes.is_resized and not attrs.normalized and max(attrs.input_height, attrs.input_width) > 1:
        raise UnsureError(node, f"divides boxes by the old image size, {attrs.input_height} x {attrs.input_width}")
    if not scores.holds_classes:
        return
    classes, rest = divmod(scores.sizes[1], counts[1])
    if rest or not all(part.holds_classes for part in scores.parts):
        raise UnsureError(node, f"needs the same number of scores for each of its {counts[1]} prior boxes")
    if not attrs.share_location or attrs.background_label_id >= classes:
        raise UnsureError(node, "has boxes for each of the old classes, or one of them as the background")
    if "num_classes" in node.attrs:
        node.attrs["num_classes"] = str(classes)


def follow_region_yolo(tracker: Tracker, node: Node) -> None:
    attrs, channels = tracker.view.attrs(node), tracker.layout(node.inputs[0])[1]
    if not channels.is_resized:
        return
    anchors = channels.old // (attrs.coords + 1 + attrs.classes)
    fields, rest = divmod(channels.sizes[1], anchors)
    if rest or fields <= attrs.coords + 1 or channels.origins != {CLASSES}:
        raise UnsureError(node, f"needs {anchors} x ({attrs.coords + 1} + the number of classes) channels")
    node.attrs["classes"] = str(fields - attrs.coords - 1)
