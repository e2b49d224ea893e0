"""`any_batch`: undo a batch size that is baked into a graph."""

from dataclasses import replace

import torch

from ovtorch.ir.constant import TensorConstant
from ovtorch.ir.graph import Graph
from ovtorch.ir.types import format_shape
from ovtorch.ops.registry import Registry


def free_batch_axis(graph: Graph, registry: Registry) -> Graph:
    """`graph` for any size of its inputs' first axis."""
    for node in graph.parameters:
        if shape := node.outputs[0].shape:
            node.outputs = [replace(node.outputs[0], shape=(None, *shape[1:]))]
            node.attrs["shape"] = format_shape(node.outputs[0].shape)
    for node in list(graph):
        target = graph.producer(node.inputs[1]).constant if node.type == "Reshape" else None
        if target and (sizes := target.values().tolist())[:1] == [1] and graph.port(node.inputs[0]).shape[:1] == (1,):
            node.inputs[1] = graph.add_constant(f"{node.name}/Shape", TensorConstant.of(torch.tensor([0, *sizes[1:]])))
            node.attrs["special_zero"] = "true"
    return graph
