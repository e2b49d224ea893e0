"""Folding restored BatchNorm back into the convolutions."""

import math

import torch
from torch import Tensor

from ovtorch.build.edits.surgery import Readers, append_bias, bypass, own_constant, store
from ovtorch.build.layers import RESTORED
from ovtorch.build.roles import CONVOLUTIONS
from ovtorch.ir.graph import Graph, Node

_RESHAPES = ("Reshape", "Squeeze", "Unsqueeze")


def fold_restored_batchnorm(graph: Graph) -> None:
    """Fold each restored BatchNorm into the weights before it. Where those can't take it, it stays a plain layer."""
    for norm in [node for node in graph if RESTORED in node.layer_attrs]:
        norm.layer_attrs = {key: text for key, text in norm.layer_attrs.items() if key != RESTORED}
        _fold(graph, norm)
    graph.prune()


def _fold(graph: Graph, norm: Node) -> None:
    readers, source = graph.consumers(), norm.inputs[0]
    statistics = [own_constant(graph, value, readers) for value in norm.inputs[1:]]
    layer, bias = graph.producer(source), None
    if layer.type == "Add":
        operands = sorted(layer.inputs, key=lambda value: graph.producer(value).type not in CONVOLUTIONS)
        layer, bias = graph.producer(operands[0]), own_constant(graph, operands[1], readers, _RESHAPES)
        if bias is None or len(readers[operands[0]]) > 1:
            return
    if layer.type not in CONVOLUTIONS or len(readers[source]) > 1 or not all(statistics):
        return
    scale, shift, mean, variance = (_values(node) for node in statistics if node)
    slope = scale / (variance + float(norm.attrs["epsilon"])).sqrt()
    offset = shift - slope * mean
    if (bias and _values(bias).numel() != len(slope)) or not _scale_filters(graph, layer, slope, readers):
        return
    bypass(graph, norm, source)
    if bias:
        store(bias, (_values(bias).flatten() * slope + offset).float().view_as(_values(bias)))
    elif offset.any():
        append_bias(graph, layer, offset.float().view(1, -1, *[1] * len(layer.attrs["strides"].split(","))))


def _scale_filters(graph: Graph, layer: Node, slope: Tensor, readers: Readers) -> bool:
    """Multiply each filter by its slope: in the float weights, or in the scales of quantized ones."""
    weight = layer.inputs[1]
    shape = [size or 0 for size in graph.port(weight).shape]
    grouped, transposed = layer.type.startswith("Group"), layer.type.endswith("BackpropData")
    output_axes = {0, 1 + transposed} if grouped else {int(transposed)}
    spread = [size if axis in output_axes else 1 for axis, size in enumerate(shape)]
    if math.prod(spread) != len(slope):
        return False
    if const := own_constant(graph, weight, readers, _RESHAPES):
        store(const, (_values(const).view(shape) * slope.view(spread)).float().view_as(_values(const)))
        return True
    while graph.producer(weight).type in ("Convert", *_RESHAPES) and len(readers[weight]) == 1:
        weight = graph.producer(weight).inputs[0]
    decoder = graph.producer(weight)
    ports = {"Multiply": [1], "FakeQuantize": [3, 4]}.get(decoder.type, [])
    scales = [own_constant(graph, decoder.inputs[port], readers) for port in ports]
    if transposed or not ports or len(readers[weight]) > 1 or not all(_is_per_filter(s, slope) for s in scales):
        return False
    for const in filter(None, scales):
        store(const, (_values(const).flatten() * slope).float().view_as(_values(const)))
    return True


def _is_per_filter(const: Node | None, slope: Tensor) -> bool:
    shape = const.outputs[0].shape if const else ()
    return len(shape) > 2 and shape[-1] == 1 and shape[0] != 1 and math.prod(s or 0 for s in shape) == len(slope)


def _values(const: Node) -> Tensor:
    assert const.constant is not None
    return const.constant.values().to(torch.float64)
