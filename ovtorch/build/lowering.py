"""A graph as steps: stock layers first, then idioms, and the registry's modules for all else."""

from torch import nn

from ovtorch.build.analysis import Analysis
from ovtorch.build.idioms import IDIOMS
from ovtorch.build.layers import RULES
from ovtorch.build.plan import Plan
from ovtorch.build.runs import UNSIGNED
from ovtorch.build.steps import Arg, Held, Step, Var, leaves
from ovtorch.ir.errors import blamed
from ovtorch.ir.graph import Node, Value
from ovtorch.ops.base import Kind, signature


def lower(analysis: Analysis) -> tuple[list[Step], list[Arg]]:
    """The steps that the graph's outputs and state need, in execution order, and those outputs."""
    plan = Plan(analysis)
    nodes = [node for node in analysis.order if _runs(analysis, node)]
    # Stock layers choose the layout of their weights, so they come before any other use of those.
    for node in nodes:
        if node.type in RULES and node not in plan.covered and analysis.is_standard(node) and node.outputs:
            with blamed(node.label):
                RULES[node.type](plan, node)
    for node in nodes:
        if node not in plan.covered:
            with blamed(node.label):
                _lower_layer(plan, node)
    bases = _bases(analysis)
    results = [
        _result(plan, value, bases.get(value, value)) for node in analysis.graph.results for value in plan.inputs(node)
    ]
    position = {node: index for index, node in enumerate(analysis.order)}
    return _needed(plan.steps, results, position), results


def _runs(analysis: Analysis, node: Node) -> bool:
    """False for the layers that were folded, turned into shape arithmetic or found to change nothing."""
    if node not in analysis.ops or Value(node.id) in analysis.aliases:
        return False
    facts = [analysis.facts[value] for value in node.values]
    return not facts or any(fact.known is None and fact.sizes is None for fact in facts)


def _lower_layer(plan: Plan, node: Node) -> None:
    analysis, inputs, op = plan.analysis, plan.inputs(node), plan.analysis.ops[node]
    unsigned = [analysis.widens(node) and plan.facts[value].dtype in UNSIGNED for value in inputs]
    if node.type == "MaxPool" and analysis.is_standard(node) and not analysis.consumers[Value(node.id, 1)]:
        op.output_count = 1  # indices cost time
    if node.type in IDIOMS and analysis.is_standard(node) and op.output_count == 1 and not any(unsigned):
        idiom = IDIOMS[node.type](plan, node)
        if isinstance(idiom, nn.Module):
            plan.add([node], [plan.tensor(inputs[0])], module=idiom)
        elif idiom:
            plan.add([node], idiom[1], template=idiom[0])
        if idiom:
            del plan.steps[-1].outputs[1:]
            return
    takes, args = signature(type(op)), []
    for port, value in enumerate(inputs):
        if host := takes.host(port):
            args.append(plan.host(value, host))
        else:
            args.append(plan.express("_0.long()", plan.tensor(value)) if unsigned[port] else plan.tensor(value))
    stateful = node.type == "Assign" or any(n.type == "Assign" for b in node.bodies.values() for n in b.graph.walk())
    plan.add([node], args, module=op, unpacks=takes.returns_tuple or len(node.outputs) > 1, effect=stateful)
    step = plan.steps[-1]
    del step.outputs[op.output_count :]
    for port, output in enumerate(step.outputs):
        if (dtype := plan.facts[Value(node.id, port)].dtype) in UNSIGNED and analysis.widens(node):
            step.outputs[port] = Var()
            plan.steps.append(Step((), [step.outputs[port]], [output], template=f"_0.to({dtype})"))


def _bases(analysis: Analysis) -> dict[Value, Value]:
    """For each value that may be a view, the one whose memory it would share."""
    bases: dict[Value, Value] = {}
    for node, op in analysis.ops.items():
        for source in analysis.inputs(node)[:1] if op.kind is Kind.MOVEMENT else ():
            bases |= {value: bases.get(source, source) for value in node.values if analysis.facts[value].known is None}
    return bases


def _result(plan: Plan, value: Value, source: Value) -> Arg:
    """An output never shares memory with the model's own tensors, so callers may write to it."""
    result, origin = plan.tensor(value), plan.graph.producer(source)
    shared = (
        isinstance(result, Held) or plan.facts[source].known is not None or origin.type in ("Constant", "ReadValue")
    )
    return plan.express("_0.clone()", result) if shared and plan.facts[value].dtype else result


def _needed(steps: list[Step], results: list[Arg], position: dict[Node, int]) -> list[Step]:
    """Layers keep the file's order; helper steps come right before their first use."""
    makers = {output: step for step in steps for output in step.outputs}
    roots = [step for step in steps if step.effect] + [makers[arg] for arg in leaves(results) if arg in makers]
    live = _after_their_inputs(roots, makers)
    layers = sorted((step for step in live if step.nodes), key=lambda step: position[step.nodes[-1]])
    return _after_their_inputs(layers + roots, makers)


def _after_their_inputs(roots: list[Step], makers: dict[Var, Step]) -> list[Step]:
    done: dict[Step, None] = {}
    pending = roots[::-1]
    while pending:
        missing = [] if pending[-1] in done else [makers[var] for var in pending[-1].reads if var in makers]
        if missing := [step for step in missing if step not in done]:
            pending += missing[::-1]
        else:
            done[pending.pop()] = None
    return list(done)
