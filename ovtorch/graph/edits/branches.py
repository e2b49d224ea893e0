"""Writing adapters into a graph: as branches beside quantized layers, or merged into a weight."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import count

from torch import Tensor

from ovtorch.graph.branches import MARK, Branch, branches_in, is_in_branch, weight_port
from ovtorch.graph.edits.surgery import bypass
from ovtorch.graph.evaluate import evaluate_value
from ovtorch.graph.query import GraphView
from ovtorch.ir.constant import TensorConstant
from ovtorch.ir.graph import Graph, Node, Port, Value
from ovtorch.layers.low_rank import LowRank
from ovtorch.layers.packed_weight import PackedView
from ovtorch.ops.registry import Registry

_TRANSPOSED = {"transpose_a": "false", "transpose_b": "true"}


def put_branches(graph: Graph, adapters: Mapping[Node, LowRank]) -> None:
    """Give each layer this branch, in the place of the one that it has. Works in place."""
    view = GraphView(graph)
    present, sums, taken = branches_in(view), {}, {node.name.partition(MARK)[0] for node in graph}
    # Such names hold no module path. GenAI applies an adapter to every MatMul whose name contains the layer's.
    prefixes = (prefix for number in count() if (prefix := f"Add_{number}") not in taken)
    outputs = {result.inputs[0].node for result in graph.results}
    for layer, factors in adapters.items():
        if layer in present:
            _refill(view, present[layer], factors)
            continue
        added = sums[Value(layer.id)] = _add_branch(graph, layer, factors, prefixes)
        if layer.id in outputs:  # an output may go by the name of its layer
            added.name, layer.name = layer.name, f"{layer.name}/WithoutBiases"
    graph.redirect({value: Value(node.id) for value, node in sums.items()}, keep=sums.values())


def put_weights(graph: Graph, registry: Registry, weights: Mapping[Node, Tensor]) -> None:
    """Give each layer a float weight of its own, laid out as torch does, in the place of its weight and its branch."""
    view = GraphView(graph, registry)
    present = branches_in(view)
    for layer, weight in weights.items():
        is_flipped = layer.type == "MatMul" and not view.attrs(layer).transpose_b
        _replace_weight(graph, layer, present.get(layer), weight.T if is_flipped else weight)
    graph.prune()


def merge_branches(graph: Graph, registry: Registry, only: int | None = None) -> Graph:
    """The same model, with floats that hold both weight and branch: in all layers, or in the one with this id."""
    if not any(map(is_in_branch, graph.walk())):
        return graph
    merged = graph.copy()
    for old, new in zip(graph.with_bodies(), list(merged.with_bodies()), strict=True):
        view = GraphView(old, registry)
        for layer, branch in branches_in(view).items():
            if only is None or (old is graph and layer.id == only):
                shape = [size or 0 for size in old.port(layer.inputs[weight_port(layer)]).shape]
                weight = PackedView.on_cpu(shape, partial(_merged_weight, view, branch))  # one at a time is in memory
                twin = Branch(*(new.nodes[node.id] for node in branch))
                _replace_weight(new, twin.layer, twin, weight)
        new.prune()
    return merged


def with_branches_in_order(graph: Graph) -> Graph:
    """`graph` with ids that put each branch right behind its layer. Unnamed modules are numbered in that order."""
    view, after = GraphView(graph), dict[int, int]()
    for layer, branch in branches_in(view).items():
        weights = graph.upstream(node.inputs[weight_port(node)].node for node in (branch.down, branch.up))
        after |= dict.fromkeys((*weights, branch.down.id, branch.up.id, branch.sum.id), layer.id)
    if not after:
        return graph
    order = sorted(graph.nodes, key=lambda old: (after.get(old, old), old in after, old))
    ids = {old: new for new, old in enumerate(order)}
    nodes = (
        replace(node, id=ids[node.id], inputs=[Value(ids[value.node], value.port) for value in node.inputs])
        for node in graph
    )
    return replace(graph, nodes={node.id: node for node in nodes}, _next_id=0)


def _add_branch(graph: Graph, layer: Node, factors: LowRank, prefixes: Iterator[str]) -> Node:
    prefix, port = next(prefixes), layer.outputs[0]
    plain = Port(port.element_type, port.shape)

    def weight(name: str, values: Tensor) -> Value:
        constant = TensorConstant(port.element_type, tuple(values.shape), values, is_weight=True)
        return graph.add_constant(f"{prefix}{MARK}{name}/weight", constant)

    inputs = list(layer.inputs)
    inputs[weight_port(layer)] = weight("down", factors.down.T if layer.type == "Gather" else factors.down)
    attrs = _TRANSPOSED if layer.type == "MatMul" else layer.attrs
    down = graph.add(layer.key, f"{prefix}{MARK}down", inputs, attrs, [_narrowed(layer, plain, factors.rank)])
    key, attrs = ("MatMul", "v0"), _TRANSPOSED
    if layer.type == "Convolution":
        ones, zeros = (",".join([digit] * (factors.up.ndim - 2)) for digit in "10")
        key, attrs = layer.key, {"strides": ones, "dilations": ones, "pads_begin": zeros, "pads_end": zeros}
    up = graph.add(key, f"{prefix}{MARK}up", [Value(down.id), weight("up", factors.up)], attrs, [plain])
    layer.outputs = [plain]
    operands = [Value(layer.id), Value(up.id)]
    return graph.add(("Add", "v1"), f"{prefix}{MARK}sum", operands, {"auto_broadcast": "numpy"}, [port])


def _refill(view: GraphView, branch: Branch, factors: LowRank) -> None:
    """The Consts keep their element types."""
    down = factors.down.T if branch.down.type == "Gather" else factors.down
    for node, values in ((branch.down, down), (branch.up, factors.up)):
        *_, const = path = view.trace_back(node.inputs[weight_port(node)], view.is_float_cast)
        for each in path:
            each.outputs = [replace(each.outputs[0], shape=tuple(values.shape))]
        const.constant = TensorConstant(const.outputs[0].element_type, tuple(values.shape), values, is_weight=True)
    branch.down.outputs = [_narrowed(branch.layer, branch.down.outputs[0], factors.rank)]


def _narrowed(layer: Node, port: Port, rank: int) -> Port:
    shape = list(port.shape)
    if shape:
        shape[1 if layer.type == "Convolution" else -1] = rank
    return replace(port, shape=tuple(shape))


def _merged_weight(view: GraphView, branch: Branch) -> Tensor:
    weight, down, up = (evaluate_value(view.graph, n.inputs[weight_port(n)], view.registry) for n in branch[:3])
    if branch.layer.type == "Gather":
        return weight.addmm_(down, up.T)
    change = LowRank(down, up).product()
    return weight.add_(
        change.T if branch.layer.type == "MatMul" and not view.attrs(branch.layer).transpose_b else change
    )


def _replace_weight(graph: Graph, layer: Node, branch: Branch | None, values: Tensor) -> None:
    port = graph.port(layer.inputs[weight_port(layer)])
    constant = TensorConstant(port.element_type, tuple(size or 0 for size in port.shape), values, is_weight=True)
    layer.inputs[weight_port(layer)] = graph.add_constant(f"{layer.name}/weight", constant)
    if branch:
        name = layer.name if is_in_branch(branch.sum) else branch.sum.name
        bypass(graph, branch.sum, Value(layer.id))
        layer.name = name
