"""The calls into OpenVINO: its converter, its inference of shapes, and the op that stands for a piece of graph."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from ovtorch.converting.tracing import ROOT
from ovtorch.ir.files import read_graph, write_graph
from ovtorch.ir.graph import Graph, Port
from ovtorch.ir.telemetry import NO_TELEMETRY
from ovtorch.ir.types import Bounds, ElementType

PLACEHOLDER = "Placeholder"


@dataclass
class Placeholder:
    """All that the converter learns of a piece: its number, and its outputs."""

    index: int
    ports: Sequence[Port] = ()
    keeps_shape: bool = False  # its output has the shape of its first input, whatever the port says


class Unsupported(Exception):
    """The converter failed, at a layer of the module at `path` if that is known."""

    def __init__(self, problem: str, path: str = "") -> None:
        super().__init__(problem)
        self.path = path


@contextmanager
def _openvino() -> Iterator[Any]:
    with patch.dict(os.environ, NO_TELEMETRY):
        import openvino

        yield openvino


def call_unseen(placeholder: Placeholder, function: Callable[..., tuple[Tensor, ...]], *inputs: Tensor) -> Any:
    """`function(*inputs)`, which the trace records as one op of the type `PLACEHOLDER`."""
    op, inlined_extension = _extension()
    return inlined_extension(op, placeholder=placeholder)(function)(*inputs)


@cache
def _extension() -> tuple[type, Any]:
    with _openvino() as ov:
        from openvino.frontend.pytorch.inlined_extension import inlined_extension

    class Op(ov.Op):  # type: ignore[name-defined]
        def __init__(self, *inputs: Any, placeholder: Placeholder) -> None:
            super().__init__(self)
            self.placeholder, self.attrs = placeholder, {"index": placeholder.index}
            self.set_arguments(list(inputs))
            self.constructor_validate_and_infer_types()

        def validate_and_infer_types(self) -> None:
            for index, port in enumerate(self.placeholder.ports):
                shape = ov.PartialShape([-1 if size is None else size for size in port.shape])
                if self.placeholder.keeps_shape and self.get_input_partial_shape(0).rank.is_static:
                    shape = self.get_input_partial_shape(0)
                self.set_output_type(index, getattr(ov.Type, port.element_type.name), shape)

        def evaluate(self, outputs: Any, inputs: Any) -> bool:
            """Left out, it would claim success, and the op be folded into a constant of garbage."""
            return False

        def visit_attributes(self, visitor: Any) -> bool:
            visitor.on_attributes(self.attrs)
            return True

        def clone_with_new_inputs(self, inputs: list[Any]) -> "Op":
            return Op(*inputs, placeholder=self.placeholder)

    Op.__name__ = PLACEHOLDER  # which OpenVINO takes for the op's type
    return Op, inlined_extension


def convert_trace(traced: torch.jit.ScriptModule, inputs: Sequence[tuple[ElementType, Sequence[Bounds]]]) -> Graph:
    """The graph of a traced module, for inputs of these types and shapes."""
    with _openvino() as ov, tempfile.TemporaryDirectory(prefix="ovtorch-") as folder:
        declared = [
            (ov.PartialShape([ov.Dimension(str(axis)) for axis in axes]), getattr(ov.Type, element_type.name))
            for element_type, axes in inputs
        ]
        try:
            converted = ov.convert_model(traced, input=declared)
        except Exception as error:  # its errors have no base class of their own
            raise _unsupported(ov, traced) or Unsupported(" ".join(str(error).split())[-300:]) from error
        ov.serialize(converted, xml := Path(folder, "converted.xml"), xml.with_suffix(".bin"))
        del converted
        return read_graph(xml)


def _unsupported(ov: Any, traced: torch.jit.ScriptModule) -> Unsupported | None:
    """A partial conversion leaves the ops in place that have no IR, named by their modules."""
    from openvino.frontend.pytorch.ts_decoder import TorchScriptPythonDecoder

    with suppress(Exception):
        frontend = ov.frontend.FrontEndManager().load_by_framework("pytorch")
        decoder = TorchScriptPythonDecoder(traced)  # the frontend doesn't keep it alive
        for op in frontend.convert_partially(frontend.load(decoder)).get_ordered_ops():
            if op.get_type_name() == "PtFrameworkNode":
                scope, _, name = op.get_friendly_name().removesuffix("/PtFrameworkNode").rpartition("/")
                return Unsupported(
                    f"it has no translation of {name}", scope.removeprefix(f"__module.{ROOT}").strip(".")
                )
    return None


def with_inferred_shapes(graph: Graph) -> Graph:
    """`graph`, whose layers have names of their own, with the shapes in its ports that OpenVINO finds."""
    graph = graph.copy()
    with _openvino() as ov, tempfile.TemporaryDirectory(prefix="ovtorch-") as folder:
        write_graph(graph, xml := Path(folder, "model.xml"))
        core, nodes = ov.Core(), {node.name: node for node in graph}
        core.set_property({"ENABLE_MMAP": False})  # Windows can't delete a file that is mapped
        with suppress(RuntimeError):  # it lacks a custom op, or the check will say what is wrong
            for op in core.read_model(xml).get_ops():
                node = nodes.get(op.get_friendly_name())
                for index, output in enumerate(op.outputs()[: len(node.outputs)] if node else ()):
                    if node and output.partial_shape.rank.is_static:
                        shape = tuple(size.get_length() if size.is_static else None for size in output.partial_shape)
                        node.outputs[index] = replace(node.outputs[index], shape=shape)
    return graph
