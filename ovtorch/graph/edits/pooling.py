"""Spelling pooling layers so that the runtime can run them in int8."""

from ovtorch.graph.query import GraphView
from ovtorch.ir.graph import Graph


def with_plain_rounding(graph: Graph) -> Graph:
    """`ceil` for `ceil_torch` wherever no window could start in the padding, so that the two mean the same.

    The runtime spells `ceil_torch` out in layers without int8 kernels, and then runs the next convolution in f32.
    """
    view = GraphView(graph := graph.copy())
    for node in graph:
        if view.is_a(node, "MaxPool") and (window := view.attrs(node)).rounding_type == "ceil_torch":
            axes = zip(window.pads_end, window.strides, window.spans(window.kernel), strict=True)
            if all(pad + stride <= span for pad, stride, span in axes):
                node.attrs["rounding_type"] = "ceil"
    return graph
