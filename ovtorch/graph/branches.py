"""Adapters as a file holds them: a low-rank branch beside a quantized layer, `layer(x) + up(down(x))`.

Merging one into the layer's codes would round most of it away. Other tools drop unknown attributes but keep names, so
the layers of a branch are marked by theirs. Unmarked layers of the same form are ordinary ones.
"""

from typing import NamedTuple

from ovtorch.graph.pattern import Pattern, anything, apply, match
from ovtorch.graph.query import GraphView
from ovtorch.ir.graph import Node

MARK = "/ovtorch_branch/"
_PRODUCTS = ("MatMul", "Convolution")


class Branch(NamedTuple):
    layer: Node
    down: Node  # of the layer's type, with as many outputs as the rank
    up: Node
    sum: Node


def is_in_branch(node: Node) -> bool:
    return MARK in node.name


def with_branch(layer: Pattern, down: Pattern) -> Pattern:
    """A layer with a branch that starts with `down`. The second weight is captured as "up"."""
    up = apply(_PRODUCTS, down, anything.named("up"))
    return layer + up.where(lambda view, value: is_in_branch(view.producer(value)))


_ANY_LAYER = apply((*_PRODUCTS, "Gather"), ...)
_BRANCHED = with_branch(_ANY_LAYER, _ANY_LAYER)


def adds_branch(view: GraphView, node: Node) -> bool:
    """Whether `node` is the sum of a layer and its branch, and so gives what the layer alone once gave."""
    return node.type == "Add" and match(_BRANCHED, view, node) is not None


def branches_in(view: GraphView) -> dict[Node, Branch]:
    """By the layer that each belongs to."""
    sums = (view.sole_reader(node) for node in view.graph if is_in_branch(node))
    matches = (match(_BRANCHED, view, node, exclusive=True) for node in sums if node)
    return {found.nodes[0]: Branch(*found.nodes) for found in matches if found}


def weight_port(layer: Node) -> int:
    """Which input of a MatMul, a convolution or an embedding's Gather is its weight."""
    return 0 if layer.type == "Gather" else 1
