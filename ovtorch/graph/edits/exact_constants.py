"""Activations that are spelled out with rounded constants, such as 0.16663 for a sixth in f16.

The runtime recognises these formulas within a tolerance, and then computes the true activation, as the original network
did. The formulas and tolerances are those of its HSigmoid, HSwish and Gelu fusions.
"""

import math
from itertools import count

import torch

from ovtorch.graph.edits.surgery import put_constant
from ovtorch.graph.pattern import Pattern, anything, captures, match, op
from ovtorch.graph.query import GraphView
from ovtorch.ir.constant import TensorConstant
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.ops.registry import Registry

_CONSTANTS = {  # by name: the true value, and how far off the file's may be
    "sixth": (1 / 6, 1e-4),
    "root_2": (math.sqrt(2), 1e-3),
    "root_half": (math.sqrt(0.5), 1e-3),
    "cubic": (0.044715, 1e-3),
    "root_2_by_pi": (math.sqrt(2 / math.pi), 1e-2),
}


def _about(name: str) -> Pattern:
    true, tolerance = _CONSTANTS[name]
    return anything.named(name).where(lambda view, value: abs((view.number(value) or 0) - true) <= tolerance)


(x,) = captures("x")
sixth, root_2, root_half, cubic, root_2_by_pi = map(_about, _CONSTANTS)
clamp = op.Clamp(x + 3, min=0, max=6) | op.Minimum(op.Maximum(x + 3, 0), 6) | op.Maximum(op.Minimum(x + 3, 6), 0)
relu6 = op.Minimum(op.Relu(x + 3), 6)
erf = op.Erf(x / root_2 | x * root_half)
tanh_of_product = op.Tanh((x + x * (x * x) * cubic) * root_2_by_pi)
tanh_of_power = op.Tanh((x + x**3 * cubic) * root_2_by_pi)
tanh_factored = op.Tanh((1 + x * (x * cubic)) * (x * root_2_by_pi))
_ACTIVATIONS = (
    (clamp | relu6 | x * relu6) * sixth
    | (x * 0.5) * (1 + (erf | tanh_of_product | tanh_of_power | tanh_factored))
    | x * (0.5 * (1 + (erf | tanh_of_product | tanh_of_power)))
    | (x * (1 + (erf | tanh_of_product))) * 0.5
    | x * (0.5 + 0.5 * op.Erf(x * root_half))
)
_TELLTALES = {"Clamp", "Minimum", "Erf", "Tanh"}


def with_exact_constants(graph: Graph, registry: Registry) -> Graph:
    """The graph as the runtime computes it. It is `graph` itself if no constant is off."""
    repairs = [_repairs(GraphView(each, registry)) for each in graph.with_bodies()]
    if not any(repairs):
        return graph
    graph = graph.copy()
    for each, found in zip(list(graph.with_bodies()), repairs, strict=True):
        # Ids decide the order of layers, and so their module paths. Ids below all others leave that order alone.
        ids = count(min(each.nodes, default=0) - 1, -1)
        for node_id, ((reader, rounded), true) in zip(ids, found.items(), strict=False):
            values = torch.full([1] * len(each.port(rounded).shape), true, dtype=torch.float32)
            exact = put_constant(each, node_id, f"{reader.name}/Exact", TensorConstant.of(values))
            each.nodes[reader.id].inputs = [exact if v == rounded else v for v in each.nodes[reader.id].inputs]
    return graph


def _repairs(view: GraphView) -> dict[tuple[Node, Value], float]:
    """The true value of each rounded constant, by the layer that reads it and that input."""
    repairs: dict[tuple[Node, Value], float] = {}
    for node in view.graph if any(node.type in _TELLTALES for node in view.graph) else ():
        if node.type == "Multiply" and (found := match(_ACTIVATIONS, view, node)):
            for name in filter(found.__contains__, _CONSTANTS):
                value, true = found[name], _CONSTANTS[name][0]
                is_f32 = view.graph.port(value).element_type.compute_dtype == torch.float32
                if is_f32 and not math.isclose(view.number(value) or 0, true, rel_tol=1e-7):
                    repairs |= {(reader, value): true for reader in found.nodes if value in reader.inputs}
    return repairs
