"""One check in progress: its two sides, its inputs, and what has been found out about them so far."""

import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from ovtorch.ir.errors import IRError
from ovtorch.ir.files import open_graph, write_graph
from ovtorch.ir.graph import Graph
from ovtorch.nn.introspection import blueprint_of, has_state
from ovtorch.nn.module import IRModule
from ovtorch.nn.snapshot import snapshot
from ovtorch.verify.divergence import Divergence, locate
from ovtorch.verify.layer_diff import GraphRunner, LayerDiff
from ovtorch.verify.outputs import OutputComparer, Table, pair_outputs
from ovtorch.verify.runners import ModuleRunner, Results, Runner, RuntimeRunner, Steps
from ovtorch.verify.runtime import RuntimeFailure
from ovtorch.verify.samples import gather_steps
from ovtorch.verify.traces import Tracer, pair_layers, trace_foreign, trace_loaded, trace_runtime

_DIFFED_SAMPLES = 3


@dataclass
class Comparison:
    """Whatever costs time is worked out when it is first asked for."""

    model: IRModule
    subject: Runner  # the model in PyTorch, unless the runtime stands in for it
    reference: Runner
    runtime: RuntimeRunner  # how to run a further IR
    example_inputs: Any
    seed: int
    comparer: OutputComparer
    cleanup: ExitStack
    folder: Path
    same_model: bool  # both sides are meant to compute one and the same IR
    notes: list[str] = field(default_factory=list)

    @cached_property
    def steps(self) -> Steps:
        is_needed = self.example_inputs is None and not self.same_model
        return gather_steps(self.model, self.example_inputs, self.seed, self.their_graph if is_needed else None)

    @cached_property
    def ours(self) -> Results:
        return self.subject.run(self.steps)

    @cached_property
    def theirs(self) -> Results:
        return self.reference.run(self.steps)

    @cached_property
    def table(self) -> Table:
        """The comparison before any allowance for noise."""
        return self.comparer.compare(self.ours, self.theirs, self.steps)

    @cached_property
    def graph_runner(self) -> GraphRunner:
        return GraphRunner(
            self.model, blueprint_of(self.model).graph, ModuleRunner(self.model, self.model.inputs, "").call
        )

    @cached_property
    def their_graph(self) -> Graph | None:
        try:
            if isinstance(self.reference, RuntimeRunner):
                graph = self.cleanup.enter_context(open_graph(self.reference.xml))
                graph.prune()
                return graph
            return snapshot(self.reference.module) if isinstance(self.reference.module, IRModule) else None
        except IRError:
            return None

    @cached_property
    def diffed_calls(self) -> list[int]:
        """The calls that are looked at layer by layer: the worst samples, or all the steps of a stateful model."""
        calls = range(len(self.steps))
        ranked = sorted(calls, key=lambda call: max(result.severity for result in self.table[call]), reverse=True)
        failing = [call for call in ranked if not all(result.ok for result in self.table[call])]
        return list(calls) if has_state(self.model) else failing[:_DIFFED_SAMPLES] or ranked[:1]

    @cached_property
    def layer_diff(self) -> LayerDiff | None:
        reference, graph, theirs = self.reference, self.graph_runner.graph, self.their_graph
        tracer: Tracer
        if isinstance(reference, ModuleRunner) and isinstance(reference.module, IRModule):
            tracer = partial(trace_loaded, reference, pair_layers(graph, blueprint_of(reference.module).graph))
        elif isinstance(reference, ModuleRunner):
            tracer = partial(trace_foreign, reference, graph)
        elif theirs:
            tracer = partial(trace_runtime, reference, graph, pair_layers(graph, theirs))
        else:
            self.notes.append("Layers were not compared, since ovtorch cannot read the reference's file.")
            return None
        try:
            steps = [self.steps[call] for call in self.diffed_calls]
            diff = LayerDiff(self.graph_runner, tracer, steps, self.comparer.tolerance.rtol, self.folder)
        except RuntimeFailure as error:
            self.notes.append(f"Layers were not compared. With inner tensors as outputs: {error}")
            return None
        diff.drop_false_pairs(foreign=theirs is None)
        diff.isolate()
        return diff

    @cached_property
    def divergence(self) -> Divergence | None:
        if self.layer_diff and (value := self.layer_diff.suspect):
            return locate(self.layer_diff, value, self.their_graph, self.runtime)
        return None

    def in_our_order(self, results: Results) -> Results:
        """Outputs of the reference, at the places of their partners among the model's."""
        pairs = pair_outputs(self.ours[0], results[0])
        return [
            [outputs[pairs[i]] if i in pairs else ours for i, ours in enumerate(self.ours[0])] for outputs in results
        ]

    def on_diffed_calls(self, results: Results) -> Results:
        return [results[call] for call in self.diffed_calls]

    def run_edited(self, graph: Graph) -> Results:
        """The outputs of a variant of either side's graph, in the runtime's exact configuration."""
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            write_graph(graph, xml := Path(folder, "edited.xml"))
            side = replace(self.runtime, xml=xml, weights=xml.with_suffix(".bin"), device="CPU", config=None)
            try:
                return side.run(self.steps)
            finally:
                side.runtime.release()  # it maps the file
