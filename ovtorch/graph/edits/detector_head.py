"""A detector's head for other classes, keypoints or sizes."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from ovtorch.graph.detectors.heads import Branch, Detector, Level, Ssd, Yolo
from ovtorch.graph.detectors.writer import Writer
from ovtorch.graph.detectors.yolo import PROBE_SIZE, constants_around, image_axes
from ovtorch.graph.detectors.yolo_decoding import write_decoding
from ovtorch.graph.edits.head import rewrite_convolution
from ovtorch.graph.model_info import read_metadata, section_of, with_entries, with_record
from ovtorch.graph.query import GraphView
from ovtorch.graph.sidecars import ULTRALYTICS, recorded
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Graph, Value
from ovtorch.ir.types import Shape
from ovtorch.ops.registry import Registry

Origins = Sequence[int | None]
"""For each new class, the old one whose weights it keeps, if any."""

_NOISE = 0.1  # in a new class's weights, as a share of the old ones' spread
_RARITY = math.log(4)  # by which a new class starts less likely than the old ones' average


def renew_detector(
    graph: Graph, registry: Registry, old: Detector, origins: Origins, keypoints: int
) -> tuple[Graph, list[Branch]]:
    """`graph` with a class for each of `origins` and so many keypoints, and the branches that have changed."""
    if keypoints != old.keypoints and not (keypoints > 0 and old.keypoints):
        raise IRError(
            f"the model has {old.keypoints or 'no'} keypoints, and can't get {keypoints}. "
            "Only a pose model has the layers for them, and it needs at least one."
        )
    if isinstance(old, Ssd):
        return _renew_ssd(graph.copy(), registry, old, origins)
    graph, levels = graph.copy(), []
    for level in old.levels:
        classes, points = _rewritten(graph, registry, level.classes, partial(_classes, origins)), level.keypoints
        if points and keypoints != old.keypoints:
            points = _rewritten(graph, registry, points, partial(_centred, keypoints, old))
        levels.append(Level(level.stride, level.boxes, classes, points))
    new = replace(old, levels=tuple(levels), classes=len(origins), keypoints=keypoints)
    graph = _with_decoding(graph, registry, new, constants_around(GraphView(graph, registry), old.expectation))
    if keypoints == old.keypoints:
        return graph, [level.classes for level in levels]
    changed = [branch for level in levels for branch in (level.classes, level.keypoints) if branch]
    return _recording(graph, kpt_shape=[keypoints, old.keypoint_values]), changed


def with_exact_decoding(graph: Graph, yolo: Yolo) -> Graph:
    """`graph` without the quantizers that a careless export has put on its boxes, anchors and strides."""
    view = GraphView(graph)
    return _with_decoding(graph.copy(), view.registry, yolo, constants_around(view, yolo.expectation))


def resize_yolo(graph: Graph, registry: Registry, yolo: Yolo, shape: Shape, resize: Callable[[Graph], Graph]) -> Graph:
    """`resize` gives the graph up to the branches this input. The anchors and strides behind those are made anew."""
    size, step = [shape[axis] for axis in image_axes(shape)], yolo.levels[-1].stride
    if any(side % step for side in size if side):
        raise IRError(f"this detector needs a height and a width that are multiples of {step}, not {size}.")
    backbone = graph.copy()
    del backbone.nodes[graph.results[0].id]
    for branch in yolo.branches:
        backbone.add(("Result", "v0"), f"branch_{branch.layer}", [branch.output], outputs=[])
    backbone = resize(backbone.pruned())

    # The old decoding goes beside the new backbone, so that its names and its expectation can be taken over.
    for result in backbone.results:
        del backbone.nodes[result.id]
    decoding = graph.upstream([graph.results[0].id]) - graph.upstream(branch.output.node for branch in yolo.branches)
    view = GraphView(graph, registry)
    shared = graph.upstream(decoding & view.constant)
    backbone.nodes |= {i: graph.nodes[i].copy() for i in sorted(decoding | shared) if i not in backbone.nodes}
    graph = _with_decoding(backbone, registry, yolo, constants_around(view, yolo.expectation))
    return _recording(graph, batch=shape[0] or 1, **({"imgsz": size} if all(size) else {}))


def _with_decoding(graph: Graph, registry: Registry, yolo: Yolo, constants: Mapping[Value, Tensor]) -> Graph:
    """Puts new layers between the branches and the output, which keeps its names and its type."""
    result = graph.results[0]
    old_name, old_port = graph.producer(result.inputs[0]).name, graph.port(result.inputs[0])
    samples = {value: [tensor] * 2 for value, tensor in constants.items()}
    for stride, *branches in yolo.levels:
        maps = [[1, 0, *(side // stride + more for side in PROBE_SIZE)] for more in (0, 1)]
        samples |= {branch.output: _blanks(graph, branch.output, maps) for branch in branches if branch}
    write = Writer(graph, registry, samples)
    result.inputs = [output := write.cast(write_decoding(write, yolo), old_port.element_type)]
    last = graph.producer(output)
    last.name, last.outputs = old_name, [replace(old_port, shape=graph.port(output).shape)]
    graph.prune()
    return graph


def _renew_ssd(graph: Graph, registry: Registry, old: Ssd, origins: Origins) -> tuple[Graph, list[Branch]]:
    if not old.branches:
        raise IRError(
            "this SSD puts its scores together in an unknown way, so it can't get other classes. "
            f"Train it on its own {old.classes}."
        )
    objects, background = old.object_columns, old.with_classes(len(origins)).background
    sources = [None if origin is None else objects[origin] for origin in origins]
    if background is not None:
        sources.insert(background, old.background)
    change = partial(_scores_of_priors, sources, old.columns, objects)
    branches = [_rewritten(graph, registry, branch, change) for branch in old.branches]
    outputs = [branch.output for branch in branches]
    maps = [[1, 0, side, side] for side in (1, 2)]
    write = Writer(graph, registry, {output: _blanks(graph, output, maps) for output in outputs})
    levels = [write.reshape(write("Transpose", output, [0, 2, 3, 1]), 0, -1, len(sources)) for output in outputs]
    logits = write.concat(levels, 1)
    scores = write("Softmax", logits, axis=2) if old.is_softmax else write("Sigmoid", logits)
    decoder = graph.nodes[old.decoder]
    decoder.inputs[1] = write.cast(write.reshape(scores, 0, -1), graph.port(decoder.inputs[1]).element_type)
    decoder.attrs["background_label_id"] = str(-1 if background is None else background)
    if "num_classes" in decoder.attrs:
        decoder.attrs["num_classes"] = str(len(sources))
    graph.prune()
    return graph, branches


def _blanks(graph: Graph, value: Value, wishes: Sequence[Sequence[int]]) -> list[Tensor]:
    """Samples of a feature map, which differ in each size that its port leaves open."""
    port = graph.port(value)
    shapes = ([size or wish for size, wish in zip(port.shape, each, strict=True)] for each in wishes)
    batches = ([port.shape[0] or rows, *shape[1:]] for rows, shape in enumerate(shapes, 1))
    return [torch.zeros(shape, dtype=port.element_type.compute_dtype) for shape in batches]


def _rewritten(graph: Graph, registry: Registry, branch: Branch, change: Callable[[Tensor], Tensor]) -> Branch:
    """`change` gets and gives a row for each output: its weights, and then its bias."""
    return Branch(branch.layer, rewrite_convolution(graph, registry, graph.nodes[branch.layer], change))


def _classes(origins: Origins, rows: Tensor) -> Tensor:
    return torch.stack([_any_object(rows) if origin is None else rows[origin] for origin in origins])


def _scores_of_priors(sources: Origins, columns: int, objects: Sequence[int], rows: Tensor) -> Tensor:
    priors = rows.unflatten(0, (-1, columns))
    return torch.stack([_any_object(old[objects]) if i is None else old[i] for old in priors for i in sources])


def _any_object(rows: Tensor) -> Tensor:
    """A new class starts as the average of the old ones, which already responds to whatever looks like an object."""
    row = rows.mean(0)
    row[:-1] += _NOISE * rows[:, :-1].std() * torch.randn_like(row[:-1])
    row[-1] -= _RARITY
    return row


def _centred(keypoints: int, old: Yolo, rows: Tensor) -> Tensor:
    """New keypoints start near the centre of their cell."""
    new = _NOISE * rows[:, :-1].std() * torch.randn(keypoints, old.keypoint_values, rows.size(1))
    new[..., -1] = 0
    return new.flatten(0, 1)


def _recording(graph: Graph, **entries: object) -> Graph:
    """With these changes to what the file's metadata.yaml says, and to the same entries in model_info."""
    metadata = read_metadata(graph)
    if export := recorded(metadata, ULTRALYTICS):
        graph = with_record(graph, {ULTRALYTICS: json.dumps(export | entries)})
    stated = entries.keys() & section_of(metadata, "model_info").keys()
    return with_entries(graph, "model_info", {key: str(entries[key]) for key in stated})
