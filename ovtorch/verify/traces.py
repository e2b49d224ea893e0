"""The reference's inner tensors, each filed under the model's value that it corresponds to.

They wait in a file and are read one at a time, so memory does not grow with the depth of the model.
"""

import math
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lxml import etree
from torch import Tensor, nn

from ovtorch.data.results import as_array
from ovtorch.graph.query import GraphView
from ovtorch.ir.graph import Graph, Node, Port, Value
from ovtorch.ir.types import ElementType
from ovtorch.nn.dry_run import dry_run
from ovtorch.nn.introspection import blueprint_of, tapped
from ovtorch.nn.module import IRModule
from ovtorch.nn.rebuild import rebuild
from ovtorch.nn.snapshot import snapshot
from ovtorch.verify.runners import ExportedRunner, ModuleRunner, Results, Runner, RuntimeRunner, Steps, flatten
from ovtorch.verify.subgraph import subgraph
from ovtorch.verify.ties import is_discontinuous

BUDGET = 1 << 29  # bytes of inner tensors that the runtime holds at once
_MARK = "ovtorch-exposed-"

Shapes = Mapping[Value, tuple[int, ...]]
"""The values that are wanted, in execution order, each with its shape in the last call."""


@dataclass
class Trace:
    """The recorded tensors of the reference, for a few calls."""

    path: Path
    places: dict[tuple[int, Value], tuple[int, torch.dtype | None]] = field(default_factory=dict)  # by call and value
    outputs: Results = field(default_factory=list)  # the model's own, from the run that was traced
    parts: list[tuple[set[Value], "Trace"]] = field(default_factory=list)  # if it took several runs: the values of each
    unmatched: list[str] = field(default_factory=list)  # the reference's layers that have no partner

    @classmethod
    def within(cls, folder: Path) -> "Trace":
        return cls(Path(tempfile.mkdtemp(dir=folder), "tensors"))

    @property
    def values(self) -> set[Value]:
        return {value for _, value in self.places}

    def store(self, tensor: Tensor) -> tuple[int, torch.dtype]:
        with self.path.open("ab") as file:
            offset = file.tell()
            np.save(file, as_array(tensor))
        return offset, tensor.dtype

    def get(self, step: int, value: Value) -> Tensor | None:
        if (step, value) not in self.places:
            return None
        offset, dtype = self.places[step, value]
        with self.path.open("rb") as file:
            file.seek(offset)
            return torch.from_numpy(np.load(file)).to(dtype)


Tracer = Callable[[Shapes, Steps, Path], Trace]


def tracer_for(runner: Runner, view: GraphView) -> Tracer | None:
    """How to record the tensors of `runner` that correspond to those of `view`. None for an IR that we can't read."""
    if isinstance(runner, ExportedRunner):
        return partial(_trace_exported, runner)
    if isinstance(runner, RuntimeRunner):
        return partial(trace_runtime, runner, view, pair_layers(view.graph, runner.graph)) if runner.graph else None
    if isinstance(runner.module, IRModule):
        return partial(_trace_loaded, runner, pair_layers(view.graph, blueprint_of(runner.module).graph))
    return partial(_trace_foreign, runner, view)


def pair_layers(ours: Graph, theirs: Graph) -> dict[Value, Value]:
    """Our values and their namesakes: by a layer name that is unique or has the same id, or else by a tensor name."""
    counts = [Counter(node.name for node in graph) for graph in (ours, theirs)]
    by_name = {node.name: node for node in theirs if counts[0][node.name] == counts[1][node.name] == 1}
    by_tensor = {name: value for node in theirs for value in node.values for name in theirs.port(value).names}
    pairs = {}
    for node in ours:
        twin = theirs.nodes.get(node.id)
        partner = twin if twin and twin.name == node.name else by_name.get(node.name)
        for value in node.values:
            if partner and value.port < len(partner.outputs):
                pairs[value] = Value(partner.id, value.port)
            elif names := [name for name in ours.port(value).names if name in by_tensor]:
                pairs[value] = by_tensor[names[0]]
    return pairs


def trace_runtime(
    runner: RuntimeRunner, view: GraphView, pairs: Mapping[Value, Value], wanted: Shapes, steps: Steps, folder: Path
) -> Trace:
    trace, paired = Trace.within(folder), {value: shape for value, shape in wanted.items() if value in pairs}
    batches = list(_within_budget(paired))
    for batch in batches:
        # Each run fuses and rounds in its own way, so what a batch reads has to come from the same run.
        readers = [*map(view.producer, batch), *view.graph.results] if len(batches) > 1 else []
        values = {*batch, *(entry for node in readers for entry in subgraph(view, node, paired)[1])}
        xml = trace.path.with_name("exposed.xml")
        marks = _mark(runner.xml, {pairs[value] for value in values}, xml)
        results, offsets = replace(runner, xml=xml, exposed=list(marks.values())).run_exposed(steps, trace.path)
        part = Trace(trace.path)
        for step, places in enumerate(offsets):
            found = dict(zip(marks, places, strict=True))
            part.places |= {(step, value): (found[pairs[value]], None) for value in values if pairs[value] in found}
        trace.parts.append((set(batch), part))
        trace.places = part.places | trace.places
        trace.outputs = [[_unmarked(output) for output in outputs] for outputs in results]
    return trace


def _within_budget(wanted: Shapes) -> Iterator[list[Value]]:
    batch: list[Value] = []
    size = 0
    for value, shape in wanted.items():
        if batch and size + 4 * math.prod(shape) > BUDGET:
            yield batch
            batch, size = [], 0
        batch.append(value)
        size += 4 * math.prod(shape)
    yield batch


def _mark(source: Path, values: set[Value], target: Path) -> dict[Value, str]:
    """Copy the file's own XML with a further name on each of these tensors, since the runtime forgets layer ids."""
    net = etree.fromstring(source.read_bytes(), etree.XMLParser(resolve_entities=False, huge_tree=True))
    marks: dict[Value, str] = {}
    for layer in net.iterfind("layers/layer"):
        for index, port in enumerate(layer.iterfind("output/port")):
            if (value := Value(int(layer.attrib["id"]), index)) in values:
                marks[value] = f"{_MARK}{len(marks)}"
                port.set("names", f"{marks[value]},{port.get('names', '')}")
    target.write_bytes(etree.tostring(net))
    return marks


def _unmarked(output: Any) -> Any:
    return output._replace(names=tuple(name for name in output.names if not name.startswith(_MARK)))


def with_inner_outputs(model: IRModule) -> tuple[IRModule, list[Value]]:
    """A copy that also returns the tensors before and after each discontinuous layer, and which those are.

    Scores from a Sigmoid are among them, since the error that is allowed there would be blamed on a later layer.
    """
    view, graph = blueprint_of(model).view, snapshot(model, strict=False)
    around = [value for node in view.order if is_discontinuous(view, node) for value in (*node.inputs, *node.values)]
    around += [view.output(node) for node in view.order if node.type == "Sigmoid" and not _is_gate(view, node)]
    inner = [value for value in dict.fromkeys(around) if value.node in view.activations and view.readers[value]]
    for index, value in enumerate(inner):
        name, port = f"{_MARK}{index}", graph.port(value)
        kind = ElementType.f32 if port.element_type.is_float else port.element_type  # an f16 output would be rounded
        cast = graph.add(("Convert", "v0"), name, [value], {"destination_type": kind.name}, [Port(kind, port.shape)])
        graph.add(("Result", "v0"), f"{name}/result", cast.values, outputs=[])
    return rebuild(model, graph), inner


def _is_gate(view: GraphView, node: Node) -> bool:
    return any(reader.type == "Multiply" for reader, _ in view.readers[view.output(node)])


def _trace_exported(runner: ExportedRunner, wanted: Shapes, steps: Steps, folder: Path) -> Trace:
    assert runner.exposed
    trace, count, (variant, inner) = Trace.within(folder), len(runner.model.outputs), runner.exposed()
    for step, values in enumerate(steps):
        (outputs,) = variant.run([values])
        trace.outputs.append(outputs[:count])
        tensors = zip(inner, outputs[count:], strict=True)
        trace.places |= {(step, value): trace.store(output.value) for value, output in tensors if value in wanted}
    return trace


def _trace_loaded(
    runner: ModuleRunner, pairs: Mapping[Value, Value], wanted: Shapes, steps: Steps, folder: Path
) -> Trace:
    model = runner.module
    assert isinstance(model, IRModule)
    trace, partners = Trace.within(folder), {pairs[value]: value for value in wanted if value in pairs}

    def keep(node: Node, port: int, tensor: Tensor) -> Tensor:
        if blueprint_of(model).graph.nodes.get(node.id) is node and (value := partners.get(Value(node.id, port))):
            trace.places[len(trace.outputs), value] = trace.store(tensor)
        return tensor

    with dry_run(model), tapped(model, keep):
        for values in steps:
            trace.outputs.append(runner.call(values))
    return trace


def _trace_foreign(runner: ModuleRunner, view: GraphView, wanted: Shapes, steps: Steps, folder: Path) -> Trace:
    """The submodule outputs of a module that didn't come from `load`.

    The converter names each layer after the submodule that it came from.
    """
    trace, scopes = Trace.within(folder), _module_exits(view, wanted)
    calls: defaultdict[str, list[list[tuple[tuple[int, ...], tuple[int, torch.dtype]]]]] = defaultdict(list)
    paired: set[str] = set()

    def keep(path: str, module: nn.Module, args: Any, returned: Any) -> None:
        tensors = [tensor for _, tensor, _ in flatten(returned)] if path in scopes else []
        calls[path].append([(tuple(tensor.shape), trace.store(tensor)) for tensor in tensors])

    with ExitStack() as hooks, dry_run(runner.module):
        for path, module in runner.module.named_modules():
            if path and not isinstance(module, torch.jit.ScriptModule):
                hooks.enter_context(module.register_forward_hook(partial(keep, path)))
        for step, values in enumerate(steps):
            calls.clear()
            trace.outputs.append(runner.call(values))
            for path, returns in calls.items():  # inner modules return first, so they get a tensor that is shared
                exits = scopes.get(path, [])[-1:] if len(returns) == 1 else scopes.get(path, [])
                for value, tensors in zip(exits, returns, strict=True) if len(exits) == len(returns) else ():
                    fitting = [place for shape, place in tensors if len(shape) == len(wanted[value])]
                    if len(fitting) == 1:
                        trace.places.setdefault((step, value), fitting[0])
                        paired.add(path)
    trace.unmatched = [path for path in calls if path not in paired]
    return trace


def _module_exits(view: GraphView, wanted: Shapes) -> dict[str, list[Value]]:
    """By module path, the tensors that its layers hand to layers outside it, in execution order."""

    def paths(node: Node) -> list[str]:
        parts = node.name.removeprefix("__module.").partition("/")[0].split(".")
        return (
            [".".join(parts[: depth + 1]) for depth in range(len(parts))] if node.name.startswith("__module.") else []
        )

    exits = defaultdict(list)
    for value in wanted:
        for path in paths(view.producer(value)):
            if any(path not in paths(reader) and reader.type != "ShapeOf" for reader, _ in view.readers[value]):
                exits[path].append(value)
    return exits
