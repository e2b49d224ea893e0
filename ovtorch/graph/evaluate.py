"""Computing a layer on tensors without building a module, with the results that the module would give."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from ovtorch.graph.query import GraphView
from ovtorch.ir.errors import IRError, gist
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.ir.types import Shape
from ovtorch.ops.base import signature, to_host
from ovtorch.ops.control import ControlFlow
from ovtorch.ops.registry import Registry
from ovtorch.ops.state import StateOp, Variable

UNSIGNED = (torch.uint16, torch.uint32, torch.uint64)


class EvaluationError(IRError):
    """A layer could not compute on its operands. The message continues a sentence about that layer."""


def takes_int64(view: GraphView, node: Node) -> bool:
    """Whether the layer's op gets int64 in place of `UNSIGNED` types, on which torch can hardly compute."""
    return view.is_standard(node) and node.type != "Convert" and not node.bodies


@torch.no_grad()
def evaluate(view: GraphView, node: Node, operands: Sequence[Tensor], *, meta: bool = False) -> list[Tensor]:
    """The outputs of a layer, from a fresh state. With `meta`, the op's own tensors are on the meta device."""
    if view.skips_rounding(node) and operands[0].dtype == torch.float32:
        return [operands[0]]
    takes, widens = signature(view.op_class(node)), takes_int64(view, node)
    if meta or node.bodies or not view.op_class(node).pure:
        op = view.registry.create(node).to("meta" if meta else None)
    else:
        op = view.registry.prototype(node)
    if isinstance(op, StateOp):
        op.variable = Variable()
    if isinstance(op, ControlFlow):
        bodies = {tag: GraphView(body.graph, view.registry) for tag, body in node.bodies.items()}
        op.attach(node.bodies, {tag: partial(evaluate_graph, body) for tag, body in bodies.items()})
    try:
        args = [x.long() if widens and x.dtype in UNSIGNED else x for x in operands]
        result = op.forward(*(to_host(x, host) if (host := takes.host(port)) else x for port, x in enumerate(args)))
    except MemoryError:
        raise
    except Exception as error:  # inputs and attributes can clash in more ways than an op foresees
        given = (x.tolist() if takes.host(port) and x.numel() <= 8 else _outline(x) for port, x in enumerate(operands))
        raise EvaluationError(f"cannot compute on {', '.join(map(str, given))}: {gist(error)}.") from error
    outputs = list(result) if isinstance(result, tuple | list) else [result]
    for index, port in enumerate(node.outputs[: len(outputs)]):
        if port.element_type.dtype in UNSIGNED and outputs[index].dtype == torch.int64:
            outputs[index] = outputs[index].to(port.element_type.dtype)
    return outputs


def evaluate_graph(view: GraphView, *arguments: Tensor) -> tuple[Tensor, ...]:
    """A tensor for each Result, from one for each Parameter."""
    values = {node.values[0]: x for node, x in zip(view.graph.parameters, arguments, strict=True)}
    for node in view.order:
        if node.constant:
            values[node.values[0]] = node.constant.values()
        elif node.type not in ("Parameter", "Result"):
            values.update(zip(node.values, evaluate(view, node, [values[v] for v in node.inputs]), strict=False))
    return tuple(values[node.inputs[0]] for node in view.graph.results)


def evaluate_value(graph: Graph, value: Value, registry: Registry) -> Tensor:
    """A copy of a weight, in whichever form the file stores it."""
    part = replace(graph, nodes={node_id: graph.nodes[node_id] for node_id in graph.upstream([value.node])}).copy()
    part.add(("Result", "v0"), "weight", [value], outputs=[])
    return evaluate_graph(GraphView(part, registry))[0].to("cpu", torch.float32, copy=True)


def common_shape(runs: Sequence[Tensor]) -> Shape:
    """The shape of these tensors, with None where they differ."""
    if len({tensor.ndim for tensor in runs}) > 1:
        return ()
    return tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*(x.shape for x in runs), strict=True))


def _outline(tensor: Tensor) -> str:
    return f"{str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)}"
