"""Post-training quantization of a tuned file. NNCF does it, in the runtime's child process."""

import math
import pickle
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from torch import Tensor

from ovtorch.exporting.folder import write_model
from ovtorch.graph.detectors.heads import Yolo
from ovtorch.graph.edits.head import heads_before
from ovtorch.graph.query import GraphView
from ovtorch.ir.errors import IRError
from ovtorch.ir.files import read_graph
from ovtorch.ir.paths import find_bin
from ovtorch.nn.introspection import blueprint_of
from ovtorch.nn.module import IRModule
from ovtorch.nn.quantization_summary import describe_quantization
from ovtorch.tasks.base import Task
from ovtorch.train.feeding.batches import Batch, as_loader
from ovtorch.train.feeding.examples import Examples
from ovtorch.train.feeding.network import call_inputs, fixed_batch
from ovtorch.verify.runners import as_array, input_order
from ovtorch.verify.runtime import Runtime, RuntimeFailure

_CALIBRATION_EXAMPLES = 300  # NNCF's own default
_CALIBRATION_BYTES = 1 << 30  # they wait in a temporary file
_NOTABLE_DROP, _NOTABLE_RISE = 0.02, 0.1  # as shares of a score, and of an error


def require_nncf() -> None:
    if find_spec("nncf") is None:
        raise IRError("--precision int8 needs NNCF, which is the extra ovtorch[int8]. Run: pip install nncf")


def is_quantized(model: IRModule) -> bool:
    return any(describe_quantization(model).values())


def quantize_file(model: IRModule, source: Path, target: Path, examples: Examples, seed: int) -> list[str]:
    """Write `source`, the file of `model`, to `target` in int8, with ranges from `examples`. Returns any notices."""
    view = blueprint_of(model).view
    sample = examples.subset(np.random.default_rng(seed).permutation(len(examples))[:_CALIBRATION_EXAMPLES])
    with tempfile.TemporaryDirectory(prefix="ovtorch-") as folder, Runtime(timeout=math.inf) as runtime:
        spool, draft, count = Path(folder, "calibration"), Path(folder, "int8.xml"), 0
        try:
            ports, _ = runtime.call("read", str(source.absolute()), str(find_bin(source).absolute()), [])
            order = input_order(model.inputs, [names for names, _ in ports])
            with spool.open("wb") as file:
                for inputs in calls_of(model, sample):
                    pickle.dump([as_array(inputs[index]) for index in order], file)
                    count += 1
                    if file.tell() > _CALIBRATION_BYTES:
                        break
            runtime.call("quantize", str(spool), count, str(draft), _behind_heads(model), _has_attention(view))
        except RuntimeFailure as error:
            raise IRError(f"NNCF could not quantize the model: {str(error).rstrip('.')}.") from None
        graph = read_graph(draft)
        if not any(node.type == "FakeQuantize" for node in graph.walk()):
            raise IRError("NNCF found no layer that it can quantize.")
        return write_model(graph, target, source)


def calls_of(model: IRModule, examples: Examples) -> Iterator[list[Tensor]]:
    """All inputs for each call of `model`, in its own batch size and types."""
    rows = fixed_batch(model) or 1
    for item in as_loader(examples, rows, shuffle=False):
        inputs = call_inputs(model, examples.tasks, Batch.of(item, model).first_rows(rows).args)
        yield [x.to(spec.dtype) for x, spec in zip(inputs, model.inputs, strict=True)]


def costs_much(task: Task, before: float, after: float) -> bool:
    """Whether quantizing has made the task's metric notably worse."""
    if task.lower_is_better:
        return after > before * (1 + _NOTABLE_RISE)
    return after < before - abs(before) * _NOTABLE_DROP


def _behind_heads(model: IRModule) -> list[str]:
    """Rounding the logits would save little time, and would make ties of close classes."""
    view = blueprint_of(model).view
    heads = heads_before(view.graph, [result.inputs[0] for result in view.graph.results])
    if isinstance(yolo := blueprint_of(model).detector, Yolo):  # its last layer with weights only decodes boxes
        heads = [view.graph.nodes[branch.layer] for branch in yolo.branches]
    return [view.graph.nodes[each].name for each in view.downstream(value for head in heads for value in head.values)]


def _has_attention(view: GraphView) -> bool:
    return any(
        node.type == "ScaledDotProductAttention"
        or (node.type == "MatMul" and all(value.node in view.activations for value in node.inputs))
        for node in view.graph
    )
