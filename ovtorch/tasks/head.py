"""One output of a model, as tasks see it."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from ovtorch.graph.detectors.heads import Detector, last_branches
from ovtorch.graph.edits.head import heads_before
from ovtorch.graph.interface import main_input
from ovtorch.graph.model_info import labels_in, read_metadata, section_of, with_record
from ovtorch.graph.query import GraphView
from ovtorch.graph.sidecars import HEADS, recorded
from ovtorch.ir.errors import IRError, suggest
from ovtorch.ir.graph import Graph, Value
from ovtorch.ir.types import Shape
from ovtorch.nn.dry_run import as_list, dry_run
from ovtorch.nn.introspection import anchor_of, blueprint_of
from ovtorch.nn.module import IRModule
from ovtorch.tasks.endings import Ending, find_ending, is_decoded_length

_EXPLANATIONS = ("saliency_map", "feature_vector")  # outputs that Geti adds beside the answer
_PROBE_IMAGE = (3, 32, 96)  # for the axes that are open


@dataclass(frozen=True)
class Head:
    """What the file says about an output. For a module that is no IR, only the first three are known.

    Attributes:
        shape: that of its logits; None is any size.
        record: what ovtorch noted about it when it was tuned: its `task`, and that task's `settings`.
        selects_boxes: it is a detector's, and comes from DetectionOutput, NMS or their kin.
        is_auxiliary: it only explains another output's answer, or gives its length.
        batch_axis: 0, unless it is a sequence with its steps first.
        last_width: the outputs of its last layer with weights.
        detector: the model's head, if it is a detector of a known family.
        cut: the names of the last convolutions before it.
        threshold: the score from which the user wants objects reported.
        alphabet: the symbols that the user gives for its classes, if it reads text.
    """

    index: int
    name: str
    shape: Shape
    names: tuple[str, ...] = ()
    ending: Ending | None = None
    layout: str | None = None
    record: Mapping[str, Any] = field(default_factory=dict)
    model_info: Mapping[str, Any] = field(default_factory=dict)
    selects_boxes: bool = False
    converter: Mapping[str, Any] = field(default_factory=dict)  # the options with which the model was converted
    is_auxiliary: bool = False
    batch_axis: int = 0
    last_width: int | None = None
    detector: Detector | None = None
    cut: tuple[str, ...] = ()
    threshold: float | None = None
    alphabet: tuple[str, ...] = ()

    @property
    def ends_in(self) -> str | None:
        return self.ending.name if self.ending else None

    @property
    def size(self) -> int | None:
        """The numbers that it has for each example."""
        return None if None in self.shape[1:] else math.prod(size or 0 for size in self.shape[1:])

    @property
    def class_axis(self) -> int:
        if len(self.shape) != 4 or self.ends_in == "ArgMax":
            return 1 if self.ends_in == "ArgMax" or (len(self.shape) == 3 and self.shape[2] == 1) else -1
        _, first, second, last = self.shape
        has_few_last = last is not None and (first is None or second is None or 1 < last < min(first, second) // 4)
        is_last = self.layout == "NHWC" or (self.layout != "NCHW" and (first == second != last or has_few_last))
        return -1 if is_last else 1

    @property
    def width(self) -> int | None:
        """The classes that it scores, or its channels."""
        return self.shape[self.class_axis] if len(self.shape) > 1 else 1

    @property
    def is_map(self) -> bool:
        """Whether it has values for each pixel."""
        return len(self.shape) == 4 and (self.size is None or self.size != self.width)

    @property
    def map_size(self) -> tuple[int, int] | None:
        height, width = self.shape[2:] if self.class_axis == 1 else self.shape[1:3]
        return (height, width) if height and width else None

    @property
    def labels(self) -> list[str]:
        """The file's names for classes. With several heads they may be another's, so compare their number."""
        return list(self.record.get("labels") or labels_in({"model_info": self.model_info}))

    @property
    def cut_advice(self) -> str:
        """For a detector of an unknown family."""
        return (
            f"cut it with ovtorch.load(path, outputs={list(self.cut)}), train that with a loss of your own, and save "
            "it whole with into=path. See 'Other heads' in docs/detectors.md."
        )

    def __str__(self) -> str:
        return f"the output {self.name!r} [{', '.join('?' if size is None else str(size) for size in self.shape)}]"


def heads_of(model: IRModule) -> list[Head]:
    """One for each output."""
    view, info = blueprint_of(model).view, section_of(model.metadata, "model_info")
    records, heads = recorded(model.metadata, HEADS), []
    converter = {**section_of(model.metadata, "cli_parameters"), **section_of(model.metadata, "conversion_parameters")}
    for index, (result, spec) in enumerate(zip(view.graph.results, model.outputs, strict=True)):
        ending, above = find_ending(view, result.inputs[0]), view.graph.upstream([result.id])
        shape = ending.shape if ending and ending.is_decoder else spec.shape or ()
        boxes = any(view.op_class(view.graph.nodes[node_id]).selects_boxes for node_id in above)
        record = records.get(spec.name, {})
        head = Head(index, spec.name, shape, spec.names, ending, spec.layout, record, info, boxes, converter)
        is_auxiliary = spec.name in _EXPLANATIONS or is_decoded_length(view, result.inputs[0])
        width = _last_width(view.graph, result.inputs[0])
        head = replace(head, detector=blueprint_of(model).detector, cut=_cut_before(view, result.inputs[0]))
        heads.append(replace(head, is_auxiliary=is_auxiliary, batch_axis=_batch_axis(model, head), last_width=width))
    return heads


def _cut_before(view: GraphView, output: Value) -> tuple[str, ...]:
    ends = (branch.output for branch in last_branches(view, output)[0])
    return tuple(min(view.graph.port(end).names, default=view.producer(end).name, key=len) for end in ends)


def _last_width(graph: Graph, output: Value) -> int | None:
    layers = heads_before(graph, [output])
    shape = layers[0].outputs[0].shape if len(layers) == 1 else ()
    return shape[-1 if layers[0].type == "MatMul" else 1] if shape else None


def _batch_axis(model: IRModule, head: Head) -> int:
    """Where a sequence that is made from an image has the size of its batch. If sizes are open, one call shows it."""
    image, shape = main_input(model.inputs) if model.inputs else None, head.shape
    if len(shape) != 3 or not (image and image.shape and len(image.shape) == 4) or head.ends_in == "CTC decoder":
        return 0
    batch, others = image.shape[0], image.shape[1:]
    if shape.count(batch) > 1 and batch is None and len(model.inputs) == 1:
        sizes = [size or wish for size, wish in zip(others, _PROBE_IMAGE, strict=True)]
        with suppress(IRError), dry_run(model):  # `forward`, since a hook on the model may be what is asking
            output = as_list(model.forward(anchor_of(model).new_zeros([1, *sizes], dtype=image.dtype)))[head.index]
            shape, batch = tuple((head.ending.from_output(output) if head.ending else output).shape), 1
    return shape.index(batch) if batch in shape else 0


def with_head_records(graph: Graph, changes: Mapping[str, Mapping[str, Any] | None]) -> Graph:
    """`graph` with these records, by output name. None removes one."""
    old = recorded(read_metadata(graph), HEADS)
    new = {name: record for name, record in (old | dict(changes)).items() if record is not None}
    return graph if new == old else with_record(graph, {HEADS: json.dumps(new) if new else None})


def answering(heads: list[Head]) -> list[Head]:
    """The heads but for those that only explain another's answer."""
    return [head for head in heads if not head.is_auxiliary] or heads


def head_named(heads: list[Head], name: str) -> Head:
    by_name = {alias: head for head in heads for alias in (*head.names, head.name)}
    if name not in by_name:
        raise IRError(f"there is no output {name!r}. {suggest(str(name), by_name)}")
    return by_name[name]
