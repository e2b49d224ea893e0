"""A graph as one list of calls: stock layers first, then inline code, and the ops' own modules for all else."""

from dataclasses import replace

from torch import Tensor

from ovtorch.graph.analysis import Analysis
from ovtorch.graph.evaluate import UNSIGNED, takes_int64
from ovtorch.ir.errors import blamed
from ovtorch.ir.graph import Node, Value
from ovtorch.lower.context import LoweringContext, shortest
from ovtorch.lower.inline_ops import INLINE_OPS
from ovtorch.lower.layer_patterns import lower_to_layer
from ovtorch.lower.specs import LayerSpec
from ovtorch.ops.base import Kind, signature
from ovtorch.program.nodes import Call, Program, Var, call, identity


def lower_graph(analysis: Analysis) -> Program:
    """The calls that the graph's outputs and state need, in execution order."""
    context, graph = LoweringContext(analysis), analysis.graph
    nodes = [node for node in analysis.order if _runs(analysis, node)]
    # Stock layers choose the layout of their weights, so they come before any other use of those.
    for lower in (lower_to_layer, _lower_op):
        for node in nodes:
            if node not in context.covered:
                with blamed(node.label):
                    lower(context, node)
    bases = _bases(analysis)
    returned = [value for node in graph.results for value in analysis.inputs(node)]
    results = tuple(_result(context, value, bases.get(value, value)) for value in returned)
    inputs = tuple(context.variable(Value(node.id)) for node in graph.parameters)
    calls = _needed(context.calls, results, {node: index for index, node in enumerate(analysis.order)})
    return Program(inputs, calls, results, returns_tuple=analysis.is_body or len(results) > 1)


def _runs(analysis: Analysis, node: Node) -> bool:
    """False for inputs, constants and outputs, and for the layers that were folded or change nothing."""
    if node.type in ("Parameter", "Constant", "Result") or Value(node.id) in analysis.aliases:
        return False
    infos = [analysis.infos[value] for value in node.values]
    return not infos or any(info.folded is None and info.symbolic is None for info in infos)


def _lower_op(context: LoweringContext, node: Node) -> None:
    view, inputs = context.view, context.inputs(node)
    unsigned = {v for v in (*inputs, *node.values) if context.infos[v].dtype in UNSIGNED and takes_int64(view, node)}
    skips_indices = view.is_a(node, "MaxPool") and not view.readers[Value(node.id, 1)]  # they cost time
    values = node.values[:1] if skips_indices else node.values
    is_plain = node.type in INLINE_OPS and view.is_a(node, node.type) and unsigned.isdisjoint(inputs)
    if is_plain and len(values) == 1 and (inline := INLINE_OPS[node.type](context, node)):
        context.add([node], inline)
        return
    op, args = view.registry.prototype(node), []
    takes = signature(type(op))
    for port, value in enumerate(inputs):
        if host := takes.host(port):
            arg = context.host(value, host)
            args.append(shortest(arg) if isinstance(arg, float) and node.type == "ScaledDotProductAttention" else arg)
        else:
            x = context.tensor(value)
            args.append(context.emit(call(Tensor.long, x)) if value in unsigned else x)
    spec = LayerSpec(type(op), (op.attrs, node.version, len(values)), attributes={"output_types": op.output_types})
    outputs = [Var() if value in unsigned else context.variable(value) for value in values]
    context.add([node], replace(call(spec, *args), unpacks=takes.returns_tuple or len(node.outputs) > 1), outputs)
    for value, output in zip(values, outputs, strict=True):
        if value in unsigned:
            context.add((), call(Tensor.to, output, context.infos[value].dtype), [context.variable(value)])


def _bases(analysis: Analysis) -> dict[Value, Value]:
    """For each value that may be a view, the one whose memory it would share."""
    bases: dict[Value, Value] = {}
    for node in analysis.order:
        for source in analysis.inputs(node)[:1] if analysis.op_class(node).kind is Kind.MOVEMENT else ():
            bases |= {value: bases.get(source, source) for value in node.values if analysis.infos[value].folded is None}
    return bases


def _result(context: LoweringContext, value: Value, base: Value) -> Var:
    """An output never shares memory with the model's own tensors, so callers may write to it."""
    result, is_state = context.tensor(value), context.view.producer(base).type in ("Constant", "ReadValue")
    if isinstance(result, Var) and not is_state and context.infos[base].folded is None:
        return result
    return context.emit(call(Tensor.clone if context.infos[value].dtype else identity, result))


def _needed(calls: list[Call], results: tuple[Var, ...], position: dict[Node, int]) -> tuple[Call, ...]:
    """Layers keep the file's order; helper calls come right before their first use."""
    makers = {output: each for each in calls for output in each.outputs}
    roots = [each for each in calls if any(node.writes_state for node in each.nodes)]
    roots += [makers[var] for var in results if var in makers]
    live = _after_their_inputs(roots, makers)
    layers = sorted((each for each in live if each.nodes), key=lambda each: position[each.nodes[-1]])
    return _after_their_inputs([*layers, *roots], makers)


def _after_their_inputs(roots: list[Call], makers: dict[Var, Call]) -> tuple[Call, ...]:
    done: dict[Call, None] = {}
    pending = roots[::-1]
    while pending:
        missing = [] if pending[-1] in done else [makers[var] for var in pending[-1].reads if var in makers]
        if missing := [each for each in missing if each not in done]:
            pending += missing[::-1]
        else:
            done[pending.pop()] = None
    return tuple(done)
