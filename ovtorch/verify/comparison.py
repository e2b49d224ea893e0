"""A model and its reference on the same inputs, and what has been computed about them so far."""

import tempfile
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ovtorch.ir.errors import IRError
from ovtorch.ir.files import write_graph
from ovtorch.ir.graph import Graph
from ovtorch.nn.introspection import blueprint_of, has_state
from ovtorch.nn.module import IRModule
from ovtorch.verify.divergence import Divergence, locate
from ovtorch.verify.layer_diff import GraphRunner, LayerDiff
from ovtorch.verify.outputs import OutputComparer, Table, pair_outputs
from ovtorch.verify.runners import ModuleRunner, Results, Runner, RuntimeRunner, Steps
from ovtorch.verify.runtime import RuntimeFailure
from ovtorch.verify.traces import tracer_for

_DIFFED_SAMPLES = 3


@dataclass
class Comparison:
    """What a verdict needs. Whatever costs time is computed when it is first asked for."""

    model: IRModule
    subject: Runner  # the model in PyTorch, or in the runtime if that is what the user asked to check
    reference: Runner
    steps: Steps
    comparer: OutputComparer
    folder: Path  # for temporary files
    seed: int = 0
    notes: list[str] = field(default_factory=list)

    @cached_property
    def ours(self) -> Results:
        return self.subject.run(self.steps)

    @cached_property
    def theirs(self) -> Results:
        return self.reference.run(self.steps)

    @cached_property
    def table(self) -> Table:
        """The outputs' differences, before any allowance for rounding noise."""
        return self.comparer.compare(self.ours, self.theirs, self.steps)

    @cached_property
    def main(self) -> GraphRunner:
        """The model's main graph, as opposed to the body of a loop or branch."""
        return GraphRunner(self.model, blueprint_of(self.model).view, ModuleRunner(self.model, self.model.inputs).call)

    @cached_property
    def diffed_calls(self) -> list[int]:
        """The calls that are compared layer by layer: the worst samples, or all the steps of a stateful model."""
        calls = range(len(self.steps))
        ranked = sorted(calls, key=lambda call: max(result.severity for result in self.table[call]), reverse=True)
        failing = [call for call in ranked if not all(result.ok for result in self.table[call])]
        return list(calls) if has_state(self.model) else failing[:_DIFFED_SAMPLES] or ranked[:1]

    @cached_property
    def layer_diff(self) -> LayerDiff | None:
        """None if the reference's inner tensors are out of reach. A note then says why."""
        if not (tracer := tracer_for(self.reference, self.main.view)):
            self.notes.append("Layers were not compared, since ovtorch cannot read the reference's file.")
            return None
        try:
            steps = [self.steps[call] for call in self.diffed_calls]
            diff = LayerDiff(self.main, tracer, steps, self.comparer.tolerance.rtol, self.folder)
        except (RuntimeFailure, IRError) as error:
            self.notes.append(f"Layers were not compared. With inner tensors as outputs: {error}")
            return None
        diff.drop_false_pairs(foreign=self.reference.graph is None)
        diff.measure_own_errors()
        return diff

    def in_our_order(self, results: Results) -> Results:
        """Outputs of the reference, each at the place of its partner among the model's."""
        pairs = pair_outputs(self.ours[0], results[0])
        return [
            [outputs[pairs[i]] if i in pairs else ours for i, ours in enumerate(self.ours[0])] for outputs in results
        ]


@dataclass(kw_only=True)
class Diagnosis(Comparison):
    """A comparison that can run experiments in the OpenVINO runtime, to find where and why the outputs differ."""

    runtime: RuntimeRunner  # the settings with which further IRs are run
    same_model: bool  # both runners are meant to compute one and the same IR

    @cached_property
    def divergence(self) -> Divergence | None:
        if self.layer_diff and (value := self.layer_diff.suspect):
            return locate(self.layer_diff, value, self.reference.graph, self.runtime)
        return None

    def run_edited(self, graph: Graph) -> Results:
        """The outputs of a variant of the model or the reference, in the runtime's exact configuration."""
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            write_graph(graph, xml := Path(folder, "edited.xml"))
            runner = replace(self.runtime, xml=xml, weights=xml.with_suffix(".bin"), device="CPU", config=None)
            try:
                return runner.run(self.steps)
            finally:
                runner.runtime.release()  # Windows can't delete a file that the runtime has mapped
