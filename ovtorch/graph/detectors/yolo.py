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
from ovtorch.graph.detectors.yolo_decoding import write_decoding
from ovtorch.graph.evaluate import EvaluationError, evaluate
from ovtorch.graph.query import QUANTIZERS, GraphView
from ovtorch.ir.constant import BlankConstant, ModuleOwnedConstant
from ovtorch.ir.graph import Node, Value

PROBE_SIZE = (256, 320)  # for open axes: multiples of any usual stride, with more cells than a head lists
_USUAL_TOP = 300
_LARGEST_IMAGE = 4096 * 4096
_BIN_ROUNDING = 0.1  # as 8-bit weights, the values of the bins are this far off at most


def find_yolo(view: GraphView) -> Yolo | None:
    graph = view.graph
    if len(graph.results) != 1 or len(graph.parameters) != 1:
        return None
    output, image = graph.results[0].inputs[0], graph.parameters[0].outputs[0].shape
    if len(graph.port(output).shape) != 3 or len(image) != 4:
        return None
    branches, expectation = last_branches(view, output)
    with suppress(EvaluationError), torch.device("cpu"), torch.autocast("cpu", enabled=False):
        return _reading(view, branches, expectation) if len(branches) > 1 else None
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
    outputs = [branch.output for branch in branches]
    for value, blank in zip(outputs, _computed(view, outputs, given), strict=True):
        given[value] = torch.randn(blank.shape, generator=generator) - 3  # few scores are high, and so none are equal
    given |= constants_around(view, expectation)
    if expectation is not None:
        bins = given[weight := graph.nodes[expectation].inputs[1]]
        exact = torch.arange(float(bins.numel())).view(1, -1, 1, 1)
        is_packed = not bins.any()  # and so can't be read from the graph
        if bins.shape != exact.shape or not (is_packed or torch.allclose(bins.float(), exact, atol=_BIN_ROUNDING)):
            return None
        given[weight] = exact
    (expected,) = _computed(view, graph.results[0].inputs, given)
    image = given[Value(graph.parameters[0].id)].shape
    size = [image[axis] for axis in image_axes(image)]
    write = Writer(graph.copy(), view.registry, {value: [given[value]] for value in outputs})
    for yolo in _readings(branches, {value: given[value].shape for value in outputs}, size, expected.shape):
        (found,) = write.samples[write_decoding(write, yolo)]
        if found.shape == expected.shape and torch.allclose(found, expected.float(), rtol=2e-3, atol=2e-3):
            return replace(yolo, expectation=expectation)
    return None


def _blank_backbone(view: GraphView, branches: Sequence[Branch]) -> dict[Value, Tensor]:
    """Zeros for the input. If its size is fixed, for all that leads to the branches too, which saves computing that."""
    graph = view.graph
    port = graph.parameters[0].outputs[0]
    axes = image_axes(port.shape)
    wishes = {0: 1} | dict(zip(axes, PROBE_SIZE, strict=True))
    shapes = {Value(graph.parameters[0].id): [size or wishes.get(axis, 3) for axis, size in enumerate(port.shape)]}
    if (port.shape[axes[0]] or 1) * (port.shape[axes[1]] or 1) > _LARGEST_IMAGE:
        return {}
    if all(port.shape[axis] for axis in axes):
        backbone = graph.upstream(branch.output.node for branch in branches) & view.activations
        declared = {value: graph.port(value).shape for node_id in backbone for value in graph.nodes[node_id].values}
        known = {value: shape for value, shape in declared.items() if shape and None not in shape[1:]}
        shapes |= {value: [size or 1 for size in shape] for value, shape in known.items()}
    return {
        value: torch.zeros((), dtype=graph.port(value).element_type.compute_dtype).expand(shape)
        for value, shape in shapes.items()
    }


def _readings(
    branches: Sequence[Branch], shapes: Mapping[Value, torch.Size], size: Sequence[int], output: torch.Size
) -> Iterator[Yolo]:
    """Each head that would give an output of this shape. Every level has its branches in the same order."""
    finest_first = sorted(branches, key=lambda branch: -shapes[branch.output][2:].numel())
    maps = {sides: list(group) for sides, group in groupby(finest_first, lambda branch: shapes[branch.output][2:])}
    widths = {tuple(shapes[branch.output][1] for branch in group) for group in maps.values()}
    if len(widths) != 1 or len(channels := widths.pop()) not in (2, 3):
        return
    strides = [round(size[0] / height) for height, _ in maps]
    cells = sum(sides.numel() for sides in maps)
    for order in permutations(range(len(channels))):
        sides, classes, offsets = [*(channels[index] for index in order), 0][:3]
        is_dense = output[1:] == (4 + classes + offsets, cells)
        if sides % 4 or not (is_dense or output[2] == 6 + offsets):
            continue
        top = None if is_dense else max(output[1], _USUAL_TOP) if output[1] == cells else output[1]
        groups = ([group[index] for index in order] for group in maps.values())
        levels = tuple(Level(stride, *group) for stride, group in zip(strides, groups, strict=True))
        keypoint_forms = product((3, 2), (2, 1)) if offsets else [(2, 2)]
        for (values, gain), corners in product(keypoint_forms, (not is_dense, is_dense)):
            if offsets % values == 0:
                yield Yolo(levels, classes, sides // 4, corners, top, offsets // values, values, gain)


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
            outputs = [_stored(node)]
        elif node.type in QUANTIZERS and node.id in view.activations:
            outputs = operands[:1]
        else:
            outputs = evaluate(view, node, operands)
        values.update(zip(node.values, outputs, strict=False))
    return [values[value] for value in wanted]


def _stored(node: Node) -> Tensor:
    """Of a weight that a module owns, the graph has only a sample. That is all of a small one; others count as zero."""
    stored = node.constant
    assert stored is not None
    if isinstance(stored, ModuleOwnedConstant):
        if stored.sample is not None and stored.sample.numel() == stored.numel and not stored.sample.is_meta:
            return stored.sample.cpu().reshape(stored.shape).to(stored.element_type.compute_dtype)
        stored = BlankConstant(stored.element_type, stored.shape)
    return stored.values().cpu()
