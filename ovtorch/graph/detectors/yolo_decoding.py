"""The layers from a YOLO's branches to its output, for any size and any number of classes and keypoints."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ovtorch.graph.detectors.heads import Branch, Yolo
from ovtorch.graph.detectors.writer import Writer
from ovtorch.ir.graph import Value
from ovtorch.ir.types import ElementType

_F32 = ElementType.f32


def cell_centres(height: int, width: int, device: torch.device | None = None) -> Tensor:
    """[2, cells] of x and y in cells, row by row."""
    y, x = torch.meshgrid(*(torch.arange(size, device=device) + 0.5 for size in (height, width)), indexing="ij")
    return torch.stack([x, y]).flatten(1).float()


def write_decoding(write: Writer, yolo: Yolo) -> Value:
    """`write` has samples of the branches, and of the constants around `yolo.expectation`."""
    _, box_branches, class_branches, keypoint_branches = zip(*yolo.levels, strict=True)
    centres, strides = _grid(write, yolo)
    near, far = write.split(_distances(write, yolo, _joined(write, box_branches, 4 * yolo.bins)), [2, 2], 1)
    first, second = write("Subtract", centres, near), write("Add", centres, far)
    if not yolo.corners:
        first, second = write("Multiply", write("Add", first, second), 0.5), write("Subtract", second, first)
    boxes = write("Multiply", write.concat([first, second], 1), strides)
    columns = [boxes, write("Sigmoid", _joined(write, class_branches, yolo.classes))]
    if yolo.keypoints:
        offsets = _joined(write, keypoint_branches, yolo.keypoints * yolo.keypoint_values)
        columns.append(_keypoints(write, yolo, offsets, centres, strides))
    return _best(write, yolo.top, yolo.classes, columns) if yolo.top else write.concat(columns, 1)


def _joined(write: Writer, branches: Sequence[Branch], channels: int) -> Value:
    """[batch, channels, cells]"""
    return write.cast(write.concat([write.reshape(branch.output, 0, channels, -1) for branch in branches], 2), _F32)


def _grid(write: Writer, yolo: Yolo) -> tuple[Value, Value]:
    """The centres [1, 2, cells] and strides [1, 1, cells]: tables if the size is fixed, and otherwise layers."""
    sizes = [{x.shape[2:] for x in write.samples[level.boxes.output]} for level in yolo.levels]
    if all(len(each) == 1 for each in sizes):
        tables = [cell_centres(*each.pop()) for each in sizes]
        steps = [torch.full_like(table[:1], level.stride) for table, level in zip(tables, yolo.levels, strict=True)]
        return write.constant(torch.cat(tables, 1)[None]), write.constant(torch.cat(steps, 1)[None])
    centres, strides = [], []
    for level in yolo.levels:
        shape = write("ShapeOf", level.boxes.output, output_type="i64")
        size = write("Gather", shape, [2, 3], 0)
        rows, columns = (write("Range", 0, write("Gather", size, axis, 0), 1, output_type="f32") for axis in (0, 1))
        x, y = (write("Broadcast", each, size) for each in (columns, write("Unsqueeze", rows, 1)))
        centres.append(write("Add", write.concat([write.reshape(each, 1, 1, -1) for each in (x, y)], 1), 0.5))
        strides.append(write.reshape(write("Broadcast", float(level.stride), size), 1, 1, -1))
    return write.concat(centres, 2), write.concat(strides, 2)


def _distances(write: Writer, yolo: Yolo, logits: Value) -> Value:
    """[batch, 4, cells]. The file's own expectation stays with its quantizer, so that boxes don't move by a bit."""
    if yolo.bins == 1:
        return logits
    value = write("Softmax", write("Transpose", write.reshape(logits, 0, 4, yolo.bins, -1), [0, 2, 1, 3]), axis=1)
    if yolo.expectation is None:
        bins = torch.arange(float(yolo.bins)).view(1, -1, 1, 1)
        geometry = {"strides": "1,1", "dilations": "1,1", "pads_begin": "0,0", "pads_end": "0,0"}
        return write.reshape(write("Convolution", value, bins, **geometry), 0, 4, -1)
    expectation = write.graph.nodes[yolo.expectation]
    before = write.graph.producer(expectation.inputs[0])
    for node in [before, expectation] if before.type == "FakeQuantize" else [expectation]:
        node.inputs[0] = value
        (value,) = write.compute(node)
    return write.reshape(value, 0, 4, -1)


def _keypoints(write: Writer, yolo: Yolo, offsets: Value, centres: Value, strides: Value) -> Value:
    """[batch, keypoints * values, cells], in pixels."""
    offsets = write.reshape(offsets, 0, yolo.keypoints, yolo.keypoint_values, -1)
    points, *visibility = write.split(offsets, [2, 1], 2) if yolo.keypoint_values == 3 else [offsets]
    origins = write("Subtract", centres, (yolo.keypoint_gain - 1) / 2)
    points = write("Multiply", write("Add", write("Multiply", points, float(yolo.keypoint_gain)), origins), strides)
    values = write.concat([points, *(write("Sigmoid", each) for each in visibility)], 2)
    return write.reshape(values, 0, yolo.keypoints * yolo.keypoint_values, -1)


def _best(write: Writer, top: int, classes: int, columns: Sequence[Value]) -> Value:
    """[batch, top, 6 and the keypoints]: box, score and class of the best pairs of a cell and a class."""
    cells = {x.shape[2] for x in write.samples[columns[0]]}
    count: Value | int = min(top, *cells)
    if len(cells) > 1:
        count = write("Minimum", write("Gather", write("ShapeOf", columns[0], output_type="i64"), 2, 0), top)

    def largest(scores: Value) -> list[Value]:
        return write.outputs("TopK", scores, count, axis=1, mode="max", sort="value", index_element_type="i64")

    def at(rows: Value, places: Value) -> Value:
        """A Gather with batch_dims would be shorter, but crashes the CPU plugin on rows of four."""
        repeats = [1, 1, write.graph.port(rows).shape[2]]
        return write("GatherElements", rows, write("Tile", write("Unsqueeze", places, 2), repeats), axis=1)

    # The best pairs lie in the cells with the best scores, and those are far fewer to sort.
    _, places = largest(write("ReduceMax", columns[1], [1], keep_dims=False))
    boxes, scores, *keypoints = (at(write("Transpose", each, [0, 2, 1]), places) for each in columns)
    scores, pairs = largest(write.reshape(scores, 0, -1))
    places, labels = write("Divide", pairs, classes), write.cast(write("FloorMod", pairs, classes), _F32)
    numbers = [write("Unsqueeze", each, 2) for each in (scores, labels)]
    return write.concat([at(boxes, places), *numbers, *(at(each, places) for each in keypoints)], 2)
