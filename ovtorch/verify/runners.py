"""The things that are compared: a module, an IR in the runtime, and an exported file.

Each has a `label` for reports, a `graph` if ovtorch can tell its layers, and `run`, from inputs to outputs.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ovtorch.data.results import as_array
from ovtorch.graph.interface import TensorSpec
from ovtorch.ir.errors import IRError
from ovtorch.ir.files import open_graph
from ovtorch.ir.graph import Graph, Value
from ovtorch.ir.types import ElementType
from ovtorch.nn.dry_run import as_list, dry_run
from ovtorch.nn.introspection import anchor_of, blueprint_of
from ovtorch.nn.module import IRModule
from ovtorch.nn.outputs import flatten
from ovtorch.nn.snapshot import snapshot
from ovtorch.verify.metrics import as_tensor
from ovtorch.verify.runtime import EXACT, Runtime, RuntimeFailure

Steps = Sequence[Sequence[Any]]
"""The inputs of each call, in the order of the checked model's inputs."""


class Output(NamedTuple):
    label: str
    names: tuple[str, ...]  # empty if only its position tells which it is
    dtype: str  # as it is presented to callers
    value: Any
    optional: bool = False  # a model need not have a partner for it


Results = list[list[Output]]
"""By call, then by output."""


def dtype_name(value: Any) -> str:
    return str(value.dtype).removeprefix("torch.") if isinstance(value, Tensor) else "string"


@dataclass(frozen=True)
class ModuleRunner:
    """Any module, run by PyTorch."""

    module: nn.Module
    inputs: Sequence[TensorSpec]
    label: str = ""

    @cached_property
    def graph(self) -> Graph | None:
        with suppress(IRError):
            return snapshot(self.module, strict=False) if isinstance(self.module, IRModule) else None
        return None

    def run(self, steps: Steps) -> Results:
        with dry_run(self.module):
            return [self.call(values) for values in steps]

    def call(self, values: Sequence[Any]) -> list[Output]:
        module = self.module
        if isinstance(module, IRModule):
            order = input_order(self.inputs, [spec.names for spec in module.inputs])
            results = map(as_tensor, as_list(module(*(values[index] for index in order))))
            return [_loaded_output(module, spec, value) for spec, value in zip(module.outputs, results, strict=True)]
        tensors = [self._moved(value) for value in values]
        parameters = inspect.signature(module.forward).parameters
        keywords = [next((name for name in (spec.name, *spec.names) if name in parameters), "") for spec in self.inputs]
        by_name = all(name and parameters[name].kind is not inspect.Parameter.POSITIONAL_ONLY for name in keywords)
        try:
            returned = module(**dict(zip(keywords, tensors, strict=True))) if by_name else module(*tensors)
        except Exception as error:
            raise IRError(
                f"{self.label} failed on the inputs {', '.join(map(str, self.inputs))}: {error!r}. "
                "Wrap it in a module that takes them by these names or in this order."
            ) from error
        return [
            Output(
                name or f"output {index}", (name,) if name else (), dtype_name(value), as_tensor(value).clone(), keyed
            )
            for index, (name, value, keyed) in enumerate(flatten(returned))
        ]

    def _moved(self, value: Any) -> Any:
        """A copy on the module's device and in its dtype. Its forward may write to its inputs."""
        if not isinstance(value, Tensor):
            return value
        weight = next(
            (t for t in chain(self.module.parameters(), self.module.buffers()) if t.is_floating_point()), value
        )
        follows = value.is_floating_point() and weight is not value
        return value.to(weight.device, weight.dtype if follows else None, copy=True)


def _loaded_output(model: IRModule, spec: TensorSpec, value: Any) -> Output:
    """A model that was cast, as by `.half()`, still counts as having its file's output dtypes."""
    cast = anchor_of(model).dtype
    follows = cast != torch.float32 and value.dtype == cast and spec.dtype is not None
    return Output(
        spec.name, spec.names, str(spec.dtype).removeprefix("torch.") if follows else dtype_name(value), value
    )


def input_order(given: Sequence[TensorSpec], wanted: Sequence[Sequence[str]]) -> list[int]:
    """For each input of the reference, which of ours it gets: by name, and those without a namesake in file order."""
    indices = {name: index for index, spec in enumerate(given) for name in spec.names}
    order = [next((indices[name] for name in names if name in indices), None) for names in wanted]
    rest = [index for index in range(len(given)) if index not in order]
    if None in order and order.count(None) != len(rest):
        theirs = ", ".join(repr(min(names, default="?")) for names in wanted)
        raise IRError(
            f"the reference takes the inputs {theirs}, but the model takes {', '.join(map(str, given)) or 'none'}. "
            "Compare models that take the same inputs."
        )
    return [rest.pop(0) if index is None else index for index in order]


@dataclass(frozen=True)
class RuntimeRunner:
    """An IR, run by the OpenVINO runtime."""

    runtime: Runtime
    xml: Path
    weights: Path
    inputs: Sequence[TensorSpec]
    label: str
    device: str = "CPU"
    config: Mapping[str, Any] | None = None  # None is the exact configuration
    optional: Sequence[str] = ()  # the settings that a device may refuse
    exposed: Sequence[str] = ()  # the names of inner tensors that become further outputs
    _ports: list[list[tuple[list[str], str]]] = field(default_factory=list, init=False)

    @cached_property
    def graph(self) -> Graph | None:
        with suppress(IRError):
            return self.runtime.open_files.enter_context(open_graph(self.xml)).pruned()
        return None

    def run(self, steps: Steps) -> Results:
        return self.run_exposed(steps, None)[0]

    def run_exposed(self, steps: Steps, spool: Path | None) -> tuple[Results, list[list[int]]]:
        """The outputs of each call, and the offsets in `spool` of its exposed tensors."""
        compiled = self.runtime.compiled_for is self
        self.runtime.make_time_for(self.xml, self.weights, self.device)
        if not compiled:
            self.runtime.compiled_for = None
            with self._trying_to("read"):
                weights = str(self.weights.absolute()) if self.weights.exists() else ""  # the child may be elsewhere
                self._ports[:] = self.runtime.call("read", str(self.xml.absolute()), weights, list(self.exposed))
        inputs, outputs = self._ports
        order = input_order(self.inputs, [names for names, _ in inputs]) if self.inputs else range(len(inputs))
        arrays = [[as_array(values[index]) for index in order] for values in steps]
        if not compiled:
            with self._trying_to("compile"):
                config, optional = (
                    (EXACT, list(EXACT)) if self.config is None else (dict(self.config), list(self.optional))
                )
                self.runtime.call("compile", self.device, config, optional, arrays[0])
            self.runtime.compiled_for = self
        with self._trying_to("run"):
            calls = self.runtime.call("run", arrays, len(outputs), spool and str(spool))
        results = [
            [
                Output(min(names, default=f"output {index}"), tuple(names), _dtype_name(kind), _narrowed(array, kind))
                for index, ((names, kind), array) in enumerate(zip(outputs, call, strict=False))
            ]
            for call in calls
        ]
        return results, [call[len(outputs) :] for call in calls]

    @contextmanager
    def _trying_to(self, verb: str) -> Iterator[None]:
        try:
            yield
        except RuntimeFailure as error:
            raise RuntimeFailure(f"The runtime could not {verb} the model: {error}") from None


ExportedCall = Callable[[Sequence[Tensor]], list[Any]]


@dataclass(frozen=True)
class ExportedRunner:
    """A .pt2 or .onnx file that was written from `model`."""

    model: IRModule
    call: ExportedCall
    exposed: Callable[[], tuple["ExportedRunner", list[Value]]] | None = None  # with these tensors as further outputs
    label: str = "the exported file"

    @property
    def graph(self) -> Graph:
        return blueprint_of(self.model).graph

    def run(self, steps: Steps) -> Results:
        with dry_run(self.model):
            calls = [zip(self.model.outputs, map(as_tensor, self.call(values)), strict=True) for values in steps]
        return [[_loaded_output(self.model, spec, value) for spec, value in call] for call in calls]


def _dtype_name(kind: str) -> str:
    return kind if kind == "string" else str(ElementType.parse(kind).dtype).removeprefix("torch.")


def _narrowed(array: np.ndarray, kind: str) -> Any:
    return as_tensor(array) if kind in ("string", "dynamic") else as_tensor(array).to(ElementType.parse(kind).dtype)


Runner = ModuleRunner | RuntimeRunner | ExportedRunner
