"""From a tensor that differs to the IR layer at fault: inside a fused layer, a constant's preparation or a body."""

import tempfile
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from ovtorch.graph.query import GraphView
from ovtorch.ir.errors import IRError
from ovtorch.ir.files import write_graph
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.ir.types import format_shape
from ovtorch.nn.introspection import Site, sites_of
from ovtorch.verify.layer_diff import GraphRunner, LayerDiff, LayerResult
from ovtorch.verify.metrics import Difference, Tolerance, as_tensor, compare
from ovtorch.verify.runners import Output, RuntimeRunner
from ovtorch.verify.runtime import RuntimeFailure
from ovtorch.verify.subgraph import LazyValues, Unavailable, subgraph
from ovtorch.verify.traces import pair_layers, trace_runtime

_ITERATIONS = 4  # of a loop, this many from the start and from the end are replayed
_EXACTLY = Tolerance(1e-7, 0.0)


@dataclass(frozen=True)
class Divergence:
    """The layer at fault."""

    node: Node
    error: Difference  # the layer's own
    detail: str | None = None  # what the reference's layer has that ours has not
    within: tuple[str, ...] = ()  # the layers whose bodies hold it
    operands: Sequence[Tensor] = ()
    rows: Sequence[LayerResult] = ()  # the tensors of those bodies


def locate(diff: LayerDiff, value: Value, theirs: Graph | None, runtime: RuntimeRunner) -> Divergence:
    """The layer that makes `value` differ.

    `theirs` is the reference's graph, if it has one. `runtime` says how to run a body of it.
    """
    graph, last = diff.graph, diff.graph.producer(value)
    if theirs is None:
        return Divergence(last, diff.own[value])
    pairs = pair_layers(graph, theirs)
    layers, error, tensors = _narrow_down(diff, value)
    found = next(filter(None, (_mismatch(diff, layer, theirs, pairs) for layer in layers)), None)
    node, detail = found or (_likeliest(diff, layers, pairs), None)
    if (
        node.bodies
        and value in pairs
        and (inner := _locate_in_body(diff, node, theirs.producer(pairs[value]), runtime))
    ):
        return replace(inner, within=(node.name, *inner.within))
    if node.values[0] not in pairs:
        detail = "the reference has no layer of that name"
    operands: list[Tensor] = []
    with suppress(Unavailable):
        operands = tensors.values(node.inputs)
    return Divergence(node, error, detail, operands=operands)


def _narrow_down(diff: LayerDiff, value: Value) -> tuple[list[Node], Difference, LazyValues]:
    """Narrow down the layers that the model computes in one go, by giving each the reference's inputs."""
    graph, step, whole = diff.graph, diff.worst_step[value], diff.own[value]
    layers, entries = subgraph(diff.view, graph.producer(value), diff.paired)
    tensors = diff.on_their_inputs(diff.trace, step)
    inner = [output for node in layers for output in node.values if diff.view.readers[output]]
    errors: dict[Value, Difference] = {}
    with suppress(RuntimeFailure):
        if len(layers) > 1:
            trace = diff.tracer({v: diff.shapes.get(v, ()) for v in (*entries, *inner)}, diff.steps, diff.folder)
            tensors = diff.on_their_inputs(trace, step)
            for output in (output for output in inner if output in trace.values):
                with suppress(Unavailable):
                    computed = tensors.compute(graph.producer(output))[output.port]
                    errors[output] = diff.difference(computed, tensors.value(output))
    failing = [output for output, error in errors.items() if not error.ok and error.relative_l2 > whole.relative_l2 / 5]
    culprit = failing[0] if failing else max(errors, key=lambda output: errors[output].passing_rtol, default=None)
    if culprit and (failing or errors[culprit].passing_rtol > whole.passing_rtol / 5):
        return subgraph(diff.view, graph.producer(culprit), trace.values)[0], errors[culprit], tensors
    return layers, whole, tensors


def _likeliest(diff: LayerDiff, layers: list[Node], pairs: Mapping[Value, Value]) -> Node:
    """A layer that the reference lacks. Failing that, the first of the fused call, which a hook may have changed."""
    fused = [node for site in _sites(diff, layers[-1]) for node in site.nodes if node in layers]
    return next((node for node in (*fused, *layers) if node.values[0] not in pairs), (fused or layers[-1:])[0])


def _mismatch(diff: LayerDiff, node: Node, theirs: Graph, pairs: Mapping[Value, Value]) -> tuple[Node, str] | None:
    """How a layer differs from its partner. If a layer that computes its constant input differs, that is named."""
    if not node.values or node.values[0] not in pairs:
        return None
    ours, partner = diff.runner.current, theirs.producer(pairs[node.values[0]])
    if unlike := _op_mismatch(diff, node, partner):
        return node, unlike
    for port, (mine, other) in enumerate(zip(node.inputs, partner.inputs, strict=False)):
        if mine.node not in diff.view.constant:
            continue
        with suppress(Unavailable):
            a, b = LazyValues(ours).value(mine), LazyValues(GraphView(theirs, ours.registry)).value(other)
            if (difference := compare(a, b, _EXACTLY)).ok:
                continue
            makers = ours.graph.upstream([mine.node])
            for maker in (layer for layer in ours.order if layer.id in makers):
                twin = pairs.get(Value(maker.id))
                is_computed = twin and not (maker.constant or theirs.producer(twin).constant)
                if twin and is_computed and (unlike := _op_mismatch(diff, maker, theirs.producer(twin))):
                    return maker, unlike
            extent = f"{difference.mismatched} of {difference.size} values differ, by up to {difference.max_abs:.3g}"
            return node, f"in its constant input {port}, {ours.producer(mine).name!r}, {difference.problem or extent}"
    return None


def _op_mismatch(diff: LayerDiff, ours: Node, theirs: Node) -> str | None:
    if ours.type != theirs.type:
        return f"it is a {ours.type}, but the reference's is a {theirs.type}"
    try:  # parsed, so that spelling and defaults don't count
        mine, other = (vars(diff.view.attrs(node)) for node in (ours, theirs))
    except (IRError, KeyError):
        mine, other = ours.attrs, theirs.attrs
    changed = [key for key in mine if key in other and mine[key] != other[key]]
    return "; ".join(f"its {key} is {mine[key]!r}, but the reference's is {other[key]!r}" for key in changed) or None


def _sites(diff: LayerDiff, node: Node) -> list[Site]:
    return [site for site in sites_of(diff.runner.model) if node in site.nodes]


def _locate_in_body(diff: LayerDiff, node: Node, partner: Node, runtime: RuntimeRunner) -> Divergence | None:
    """The runtime can't expose a body's tensors, so run the body as a model of its own on what it was given."""
    op = diff.runner.model.get_submodule(_sites(diff, node)[0].path)
    for tag, steps in _body_calls(diff, op, node).items():
        if not steps or tag not in partner.bodies:
            continue
        ours, theirs = node.bodies[tag].graph, partner.bodies[tag].graph.copy()
        theirs.prune()
        if len(ours.parameters) != len(theirs.parameters):
            continue
        for parameter, given in zip(theirs.parameters, zip(*steps, strict=True), strict=True):
            sizes = zip(*(tensor.shape for tensor in given), strict=False)
            parameter.attrs["shape"] = format_shape(tuple(s[0] if len(set(s)) == 1 else None for s in sizes))
        xml = Path(tempfile.mkdtemp(dir=diff.folder), "body.xml")
        write_graph(theirs, xml)
        reference = replace(runtime, xml=xml, weights=xml.with_suffix(".bin"), inputs=())
        view, call = GraphView(ours, diff.view.registry), partial(_call, getattr(op, tag))
        runner = GraphRunner(diff.runner.model, view, call, partial(_body, diff, node, tag))
        with suppress(RuntimeFailure):
            tracer = partial(trace_runtime, reference, view, pair_layers(ours, theirs))
            inner = LayerDiff(runner, tracer, steps, diff.tolerance.rtol, diff.folder)
            inner.measure_own_errors()
            if value := inner.suspect:
                found = locate(inner, value, theirs, runtime)
                return replace(found, rows=[*inner.rows, *found.rows])
    return None


def _body_calls(diff: LayerDiff, op: nn.Module, node: Node) -> dict[str, list[Sequence[Any]]]:
    """The arguments of each body in its first and last iterations."""
    first: dict[str, list[Sequence[Any]]] = {tag: [] for tag in node.bodies}
    last = {tag: deque[Sequence[Any]](maxlen=_ITERATIONS) for tag in node.bodies}

    def keep(tag: str, module: nn.Module, arguments: Sequence[Any]) -> None:
        (first if len(first[tag]) < _ITERATIONS else last)[tag].append(arguments)

    with ExitStack() as hooks, suppress(IRError):
        for tag in node.bodies:
            hooks.enter_context(getattr(op, tag).register_forward_pre_hook(partial(keep, tag)))
        diff.correcting(diff.paired)
    return {tag: [*first[tag], *last[tag]] for tag in node.bodies}


def _call(body: nn.Module, values: Sequence[Any]) -> list[Output]:
    return [Output("", (), "", as_tensor(result)) for result in body(*values)]


def _body(diff: LayerDiff, node: Node, tag: str, main: Graph) -> Graph:
    return diff.runner.locate(main).nodes[node.id].bodies[tag].graph
