"""The input shapes of a file whose batch size was freed only for training. Its applications expect them back."""

from ovtorch.graph.edits.probe import declare_input
from ovtorch.ir.graph import Graph
from ovtorch.ir.types import parse_bounds

_FILE_SHAPE = "ovtorch_file_shape"  # among a Parameter's `layer_attrs`


def remembering_shapes(original: Graph, freed: Graph) -> Graph:
    """`freed`, with a note of the shape that each input has in `original`."""
    freed = freed.copy()
    for before, node in zip(original.parameters, freed.parameters, strict=True):
        node.layer_attrs = {_FILE_SHAPE: before.attrs["shape"]} | node.layer_attrs
    return freed


def with_file_shapes(graph: Graph) -> Graph:
    """`graph` with the shapes in those notes."""
    if not any(_FILE_SHAPE in node.layer_attrs for node in graph.parameters):
        return graph
    graph = graph.copy()
    for node in graph.parameters:
        node.layer_attrs = dict(node.layer_attrs)
        if (axes := parse_bounds(node.layer_attrs.pop(_FILE_SHAPE, "..."))) is not None:
            declare_input(node, axes)
    return graph
