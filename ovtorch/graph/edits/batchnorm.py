"""Putting BatchNorm back behind convolutions for training, and folding it in again for the file."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace

import torch
from torch import Tensor

from ovtorch.graph.edits.surgery import add_floats, append, append_bias, bypass, store
from ovtorch.graph.pattern import anything, apply, match, op
from ovtorch.graph.query import CONVOLUTIONS, GraphView
from ovtorch.ir.constant import TensorConstant
from ovtorch.ir.graph import Graph, Node

_RESTORED = "ovtorch_restored"  # among a layer's `layer_attrs`
_EPSILON = 1e-5
_F32_NOISE = 2.0**-22
_CONVOLUTION = apply(CONVOLUTIONS, ...)
_NORMALIZED = op.BatchNormInference(_CONVOLUTION + anything.named("bias") | _CONVOLUTION, ...)


def is_restored(node: Node) -> bool:
    """Whether this is a BatchNorm that learns its statistics in training, and that `save` folds away."""
    return _RESTORED in node.layer_attrs


def insert_batchnorm(graph: Graph, behind: Mapping[int, tuple[str, int]], existing: Collection[int]) -> Graph:
    """A graph with restored BatchNorm layers, which change no value yet.

    Args:
        graph: is left as it is.
        behind: by the id of the layer that it is to follow, the name of a new BatchNorm and its number of channels.
        existing: the ids of the file's own BatchNorm layers that are to learn their statistics too.
    """
    graph = graph.copy()
    norms = [graph.nodes[node_id] for node_id in existing]
    for node_id, (name, channels) in behind.items():
        node = graph.nodes[node_id]
        constants = [
            add_floats(graph, f"{name}/{part}", torch.full([channels], fill), node.outputs[0].element_type)
            for part, fill in (("scale", 1.0), ("shift", 0.0), ("mean", 0.0), ("variance", 1 - _EPSILON))
        ]
        norms.append(append(graph, node, ("BatchNormInference", "v5"), name, *constants, epsilon=str(_EPSILON)))
    for norm in norms:
        norm.layer_attrs = norm.layer_attrs | {_RESTORED: "true"}
    return graph


def fold_batchnorm(graph: Graph) -> Graph:
    """Fold each restored BatchNorm into the weights before it. Where those can't take it, it stays a plain layer."""
    graph = graph.copy()
    for norm in list(filter(is_restored, graph)):
        norm.layer_attrs = {key: text for key, text in norm.layer_attrs.items() if key != _RESTORED}
        _fold(GraphView(graph), norm)
    graph.prune()
    return graph


def _fold(view: GraphView, norm: Node) -> None:
    if not (found := match(_NORMALIZED, view, norm, exclusive=True)):
        return
    layer, statistics = found.nodes[0], [view.private_constant(value) for value in norm.inputs[1:]]
    bias = view.private_constant(found["bias"], through_views=True) if "bias" in found else None
    if not all(statistics) or ("bias" in found and not bias):
        return
    scale, shift, mean, variance = (_values(node) for node in statistics if node)
    slope = scale / (variance + view.attrs(norm).epsilon).sqrt()
    slope = slope.masked_fill((slope - 1).abs() < _F32_NOISE, 1)  # so an untrained layer changes no bit
    offset = shift - slope * mean
    if (bias and _values(bias).numel() != len(slope)) or not _scale_filters(view, layer, slope):
        return
    bypass(view.graph, norm, norm.inputs[0])
    if bias:
        _update(bias, _values(bias).flatten() * slope + offset)
    elif offset.any():
        append_bias(view.graph, layer, offset.float().view(1, -1, *[1] * len(view.attrs(layer).strides)))


def _scale_filters(view: GraphView, layer: Node, slope: Tensor) -> bool:
    """Multiply each filter by its slope: in the float weights, or in the scales of quantized ones."""
    weight = layer.inputs[1]
    shape = [size or 0 for size in view.graph.port(weight).shape]
    grouped, transposed = layer.type.startswith("Group"), layer.type.endswith("BackpropData")
    output_axes = {0, 1 + transposed} if grouped else {int(transposed)}
    spread = [size if axis in output_axes else 1 for axis, size in enumerate(shape)]
    if math.prod(spread) != len(slope):
        return False
    if const := view.private_constant(weight, through_views=True):
        _update(const, _values(const).view(shape) * slope.view(spread))
        return True
    path = view.trace_back(weight, view.is_float_cast, view.is_view)
    ports = {"Multiply": [1], "FakeQuantize": [3, 4]}.get(path[-1].type, [])
    scales = [view.private_constant(path[-1].inputs[port]) for port in ports]
    if transposed or not (
        ports and all(map(view.is_read_once, path)) and all(_is_per_filter(s, slope) for s in scales)
    ):
        return False
    for const in filter(None, scales):
        _update(const, _values(const).flatten() * slope)
    return True


def _is_per_filter(const: Node | None, slope: Tensor) -> bool:
    shape = const.outputs[0].shape if const else ()
    return len(shape) > 2 and shape[-1] == 1 and shape[0] != 1 and math.prod(s or 0 for s in shape) == len(slope)


def _update(const: Node, values: Tensor) -> None:
    """Folding is part of training, so a weight keeps its baseline."""
    stored = const.constant
    assert stored is not None
    if isinstance(stored, TensorConstant):
        const.constant = replace(stored, tensor=values.float())
    else:
        store(const, values.float().reshape(stored.shape))


def _values(const: Node) -> Tensor:
    assert const.constant is not None
    return const.constant.values().to(torch.float64)
