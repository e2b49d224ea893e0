"""Recognising a YOLO's head.

Exporters write its decoding in many ways, so no pattern is searched. The last convolutions are given random values, and
a reading of them is accepted only if its own decoding then gives the file's output.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby, permutations, product

import torch
from torch import Tensor

from ovtorch.graph.detectors.heads import Branch, Level, Yolo, last_branches
from ovtorch.graph.detectors.writer import Writer
from ovtorch.graph.detectors.yolo_decoding import cell_centres, write_decoding
from ovtorch.graph.evaluate import evaluate
from ovtorch.graph.query import CONVOLUTIONS, QUANTIZERS, GraphView
from ovtorch.ir.constant import BlankConstant
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Value

PROBE_SIZE = (256, 320)  # for open axes: multiples of any usual stride, with more cells than a head lists
_USUAL_TOP = 300
_LARGEST_IMAGE = 4096 * 4096
_MOST_LOGITS = 2**27
_FEWEST_STEPS = 120  # a table that is rounded to 7 bits is off by its largest value over this


def find_yolo(view: GraphView) -> Yolo | None:
    graph = view.graph
    if len(graph.results) != 1 or len(graph.parameters) != 1:
        return None
    output, image = graph.results[0].inputs[0], graph.parameters[0].outputs[0].shape
    if len(graph.port(output).shape) != 3 or len(image) != 4:
        return None
    if any(node.bodies for node in graph):  # a loop might never end
        return None
    branches, expectation = last_branches(view, output)
    if len(branches) < 2 or not any((graph.port(branch.output).shape[1] or 0) % 4 == 0 for branch in branches):
        return None
    with suppress(IRError), torch.no_grad(), torch.device("cpu"), torch.autocast("cpu", enabled=False):
        return _reading(view, branches, expectation)
    return None


def constants_around(view: GraphView, expectation: int | None) -> dict[Value, Tensor]:
    """The weights of that convolution, and the ranges of the quantizer before it."""
    if expectation is None:
        return {}
    node = view.graph.nodes[expectation]
    before = view.producer(node.inputs[0])
    values = [node.inputs[1], *(before.inputs[1:] if before.type == "FakeQuantize" else ())]
    return dict(zip(values, _computed(view, values, {}), strict=True))


def image_axes(shape: Sequence[int | None]) -> tuple[int, int]:
    """Those of the height and the width."""
    return (1, 2) if shape[3] in (1, 3) and shape[1] not in (1, 3) else (2, 3)


def _reading(view: GraphView, branches: Sequence[Branch], expectation: int | None) -> Yolo | None:
    graph, generator = view.graph, torch.Generator().manual_seed(0)
    if not (given := _blank_backbone(view, branches)):
        return None
    outputs, image = [branch.output for branch in branches], given[Value(graph.parameters[0].id)].shape
    shapes = {value: blank.shape for value, blank in zip(outputs, _computed(view, outputs, given), strict=True)}
    if sum(shape.numel() for shape in shapes.values()) > _MOST_LOGITS:
        return None
    if not (readings := list(_readings(branches, shapes, image[image_axes(image)[0]]))):
        return None
    # Few scores are high, so that none of the best are equal.
    logits = {value: torch.randn(shape, generator=generator) - 3 for value, shape in shapes.items()}
    given |= logits | _exact_tables(view, readings[0].levels, shapes)
    (expected,) = _computed(view, graph.results[0].inputs, given)
    write = Writer(graph.copy(), view.registry, {value: [x] for value, x in logits.items()})
    for yolo in filter(None, (_with_output(reading, shapes, expected.shape) for reading in readings)):
        (found,) = write.samples[write_decoding(write, yolo)]
        if found.shape == expected.shape and torch.allclose(found, expected.float(), rtol=2e-3, atol=2e-3):
            return replace(yolo, expectation=expectation)
    return None


def _blank_backbone(view: GraphView, branches: Sequence[Branch]) -> dict[Value, Tensor]:
    """Zeros for the input and the weights. If its size is fixed, for all before the branches, which saves computing."""
    graph = view.graph
    port = graph.parameters[0].outputs[0]
    axes = image_axes(port.shape)
    wishes = {0: 1} | dict(zip(axes, PROBE_SIZE, strict=True))
    shapes = {Value(graph.parameters[0].id): [size or wishes.get(axis, 3) for axis, size in enumerate(port.shape)]}
    if (port.shape[axes[0]] or 1) * (port.shape[axes[1]] or 1) > _LARGEST_IMAGE:
        return {}
    backbone = graph.upstream(branch.output.node for branch in branches) & view.activations
    layers = (node for node in map(graph.nodes.__getitem__, backbone) if node.type in CONVOLUTIONS)
    weights = (node.inputs[1] for node in layers if node.inputs[1].node in view.constant)
    shapes |= {weight: [size or 1 for size in graph.port(weight).shape] for weight in weights}
    if all(port.shape[axis] for axis in axes):
        declared = {value: graph.port(value).shape for node_id in backbone for value in graph.nodes[node_id].values}
        known = {value: shape for value, shape in declared.items() if shape and None not in shape[1:]}
        shapes |= {value: [size or 1 for size in shape] for value, shape in known.items()}
    return {
        value: torch.zeros((), dtype=graph.port(value).element_type.compute_dtype).expand(shape)
        for value, shape in shapes.items()
    }


def _readings(branches: Sequence[Branch], shapes: Mapping[Value, torch.Size], height: int) -> Iterator[Yolo]:
    """Each way to take these for boxes, classes and keypoints. Every level has its branches in the same order."""
    finest_first = sorted(branches, key=lambda branch: -shapes[branch.output][2:].numel())
    maps = {sides: list(group) for sides, group in groupby(finest_first, lambda branch: shapes[branch.output][2:])}
    widths = {tuple(shapes[branch.output][1] for branch in group) for group in maps.values()}
    if len(widths) != 1 or len(channels := widths.pop()) not in (2, 3):
        return
    for order in permutations(range(len(channels))):
        sides, classes, offsets = [*(channels[index] for index in order), 0][:3]
        levels = tuple(Level(round(height / rows), *(group[i] for i in order)) for (rows, _), group in maps.items())
        for (values, gain), corners in product(product((3, 2), (2, 1)) if offsets else [(2, 2)], (False, True)):
            if sides % 4 == offsets % values == 0:
                yield Yolo(levels, classes, sides // 4, corners, None, offsets // values, values, gain)


def _with_output(yolo: Yolo, shapes: Mapping[Value, torch.Size], output: torch.Size) -> Yolo | None:
    """The head that gives an output of this shape, with a column for each cell or a list of the best."""
    cells = sum(shapes[level.boxes.output][2:].numel() for level in yolo.levels)
    offsets = yolo.keypoints * yolo.keypoint_values
    if output[1:] == (4 + yolo.classes + offsets, cells):
        return yolo
    top = max(output[1], _USUAL_TOP) if output[1] == cells else output[1]
    return replace(yolo, top=top) if output[2] == 6 + offsets else None


def _exact_tables(view: GraphView, levels: Sequence[Level], shapes: Mapping[Value, torch.Size]) -> dict[Value, Tensor]:
    """For the constants of the decoding that are its bins, anchors or strides rounded to 8 bits, the exact values."""
    grids = [cell_centres(*shapes[level.boxes.output][2:]) for level in levels]
    centres = torch.cat(grids, 1)
    strides = torch.cat([torch.full_like(grid[0], level.stride) for grid, level in zip(grids, levels, strict=True)])
    tables = [centres, centres - 0.5, centres * strides, (centres - 0.5) * strides, strides, 2 * strides]
    decoding = map(view.graph.nodes.__getitem__, view.downstream(shapes))
    exact = {}
    for value in {value for node in decoding for value in node.inputs if value.node in view.constant}:
        (stored,) = _computed(view, [value], {})
        # A pickle's weights come later, and the only ones in a decoding are its bins.
        is_blank = any(
            isinstance(view.graph.nodes[i].constant, BlankConstant) for i in view.graph.upstream([value.node])
        )
        ideals = (*tables, torch.arange(float(stored.numel()))) if stored.is_floating_point() else ()
        errors = {x: (stored.flatten() - x.flatten()).abs().max() for x in ideals if x.numel() == stored.numel() > 1}
        if errors:
            table = torch.arange(float(stored.numel())) if is_blank else min(errors, key=errors.__getitem__)
            if is_blank or errors[table] <= table.max() / _FEWEST_STEPS:
                exact[value] = table.reshape(stored.shape).to(stored.dtype)
    return exact


def _computed(view: GraphView, wanted: Sequence[Value], given: Mapping[Value, Tensor]) -> list[Tensor]:
    """These values, with those that are `given` in the place of their layers, and without rounding activations."""
    values, needed, pending = dict(given), set(), list(wanted)
    while pending:
        if (value := pending.pop()) not in given and value.node not in needed:
            needed.add(value.node)
            pending += view.producer(value).inputs
    for node in (node for node in view.order if node.id in needed):
        operands = [values[value] for value in node.inputs]
        if node.constant:
            outputs = [node.constant.values().cpu()]
        elif node.type in QUANTIZERS and node.id in view.activations:
            outputs = operands[:1]
        else:
            outputs = evaluate(view, node, operands)
        values.update(zip(node.values, outputs, strict=False))
    return [values[value] for value in wanted]
