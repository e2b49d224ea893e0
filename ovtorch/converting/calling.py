"""How a module is called: its inputs as a file will declare them, and examples to trace and to test it with."""

import inspect
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ovtorch.converting.tracing import blaming
from ovtorch.data.other_sizes import REFUSALS, accepted_sizes
from ovtorch.data.synthetic import example_steps
from ovtorch.graph.interface import TensorSpec
from ovtorch.ir.errors import IRError
from ovtorch.ir.types import Bounds
from ovtorch.nn.audit import wrappers_of
from ovtorch.nn.dry_run import dry_run
from ovtorch.nn.inputs import in_file_order
from ovtorch.nn.introspection import adapters_of, has_state
from ovtorch.nn.module import IRModule
from ovtorch.nn.outputs import flatten
from ovtorch.ops.state import ReadValue
from ovtorch.program.identifiers import identifier

Steps = list[list[Tensor]]
"""The inputs of one call after another."""

_STEPS_WITH_STATE = 3
_FAILS = "without example_inputs= it got inputs that suit its IR, and failed on them"


@dataclass(frozen=True)
class Input:
    name: str
    axes: tuple[Bounds, ...]
    keyword: str | None = None  # None if the module takes it by position
    original: int | None = None  # which input of the source it is
    is_declared: bool = False  # it has that one's shape


@dataclass(frozen=True)
class Caller:
    """Calls a module with tensors in the order of the file's inputs."""

    model: nn.Module
    inputs: tuple[Input, ...]
    steps: Steps  # examples; several only for a model with state

    def call(self, *values: Tensor) -> Any:
        pairs = list(zip(self.inputs, map(Tensor.clone, values), strict=True))  # a forward may write to its inputs
        return self.model(
            *(x for each, x in pairs if not each.keyword), **{e.keyword: x for e, x in pairs if e.keyword}
        )

    def flat(self, *values: Tensor) -> list[Tensor]:
        return [tensor for _, tensor, _ in flatten(self.call(*values))]

    def trials(self) -> list[Steps]:
        """Calls that test a conversion: the examples, other values, and other sizes of the open axes.

        Each list of steps starts from a fresh state.
        """
        axes = [{axis: bounds for axis, bounds in enumerate(each.axes) if bounds.size is None} for each in self.inputs]
        first = self.steps[0]
        others, values = list(accepted_sizes(self.model, self.flat, first, axes)), list(map(_other_values, first))
        with suppress(*REFUSALS), dry_run(self.model):
            self.flat(*values)
            others.append(values)
        if any(type(module).__name__ == ReadValue.op_type for module in self.model.modules()):
            return [self.steps, *([values] for values in others)]
        return [[*self.steps, *others]]

    def with_open_axes(self) -> "Caller":
        """Where no file declares an input's shape, each axis is open along which the module takes larger inputs."""
        groups: defaultdict[tuple[int, int], list[int]] = defaultdict(list)  # sizes that may have to stay equal
        for index, (each, value) in enumerate(zip(self.inputs, self.steps[0], strict=True)):
            for axis, size in enumerate(value.shape):
                if not each.is_declared or each.axes[axis].size is None:
                    groups[axis, size].append(index)
        axes = [list(each.axes) for each in self.inputs]
        for (axis, size), members in groups.items():
            if undeclared := [index for index in members if not self.inputs[index].is_declared]:
                tried = [{axis: Bounds(size)} if index in members else {} for index in range(len(axes))]
                is_open = any(accepted_sizes(self.model, self.flat, self.steps[0], tried))
                for index in undeclared if is_open else ():
                    axes[index][axis] = Bounds()
        return replace(self, inputs=tuple(replace(e, axes=tuple(a)) for e, a in zip(self.inputs, axes, strict=True)))


def _other_values(value: Tensor) -> Tensor:
    """Still in the example's range. Zeros and ones may be a mask, which not every order suits."""
    if not value.numel() or ((value == 0) | (value == 1)).all():
        return value
    moved = value.roll(1, -1) if value.ndim > 1 else value
    return moved.lerp(value.mean(), 0.1) if value.is_floating_point() else moved


def caller_for(model: nn.Module, source: IRModule | None, given: Any) -> Caller:
    """From example inputs, or else from the source's. Any shape that the source doesn't declare is fixed so far."""
    *_, inner = wrappers_of(model)
    arguments = _arguments(inner)
    if source and (text := [adapter.spec.name for adapter in adapters_of(source) if adapter.is_text]):
        raise IRError(f"the input {text[0]!r} takes strings, which can't be converted. Cut the model behind it.")
    if given is not None:
        caller = _from_example(model, source, given, arguments)
    elif source:
        caller = _from_source(model, source, arguments)
    else:
        raise IRError(
            f"a {type(inner).__name__} doesn't say which inputs it takes. Pass example_inputs=, or like= with the IR "
            "whose inputs it has."
        )
    problem = "it fails on the example" if given is not None else _FAILS
    with blaming(model, problem), dry_run(model):
        if not caller.flat(*caller.steps[0]):
            raise IRError("it returns no tensor")
    return caller


def _arguments(model: nn.Module) -> dict[str, bool]:
    """The names that a module's forward takes, each with whether it needs it."""
    if isinstance(model, IRModule):
        return {}
    parameters = inspect.signature(model.forward).parameters.values()
    return {p.name: p.default is p.empty for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}


def _index_of(name: str, specs: Sequence[TensorSpec]) -> int | None:
    known = ({spec.name, *spec.names} for spec in specs)
    return next((index for index, names in enumerate(known) if name in {*names, *map(identifier, names)}), None)


def _from_source(model: nn.Module, source: IRModule, arguments: Mapping[str, bool]) -> Caller:
    """A forward that names the source's inputs gets those that it names. Any other gets all, by position."""
    keywords: dict[int, str | None] = {
        i: name for name in arguments if (i := _index_of(name, source.inputs)) is not None
    }
    if not keywords or any(is_needed and name not in keywords.values() for name, is_needed in arguments.items()):
        keywords = dict.fromkeys(range(len(source.inputs)))
    with blaming(model, _FAILS):
        steps = example_steps(source, count=_STEPS_WITH_STATE if has_state(source) else 1)
    inputs = tuple(_declared(source, index, steps[0][index], keywords[index]) for index in sorted(keywords))
    return Caller(model, inputs, [[step[index] for index in sorted(keywords)] for step in steps])


def _from_example(model: nn.Module, source: IRModule | None, given: Any, arguments: Mapping[str, bool]) -> Caller:
    specs = source.inputs if source else ()
    if isinstance(given, Mapping) and specs and not given.keys() & arguments.keys():
        given = in_file_order(specs, [given], {}) if all(_index_of(key, specs) is not None for key in given) else given
    values = list(
        given.values() if isinstance(given, Mapping) else given if isinstance(given, tuple | list) else [given]
    )
    names = list(given) if isinstance(given, Mapping) else [*arguments][: len(values)]
    names += [f"input_{index}" for index in range(len(names), len(values))]
    if not values or not all(isinstance(value, Tensor | np.ndarray) for value in values):
        raise IRError("example_inputs= takes the tensors of one call: one of them, a tuple, or a dict by name.")
    has_names = all(_index_of(name, specs) is not None for name in names) or len(values) != len(specs)
    rows = []
    for position, (name, value) in enumerate(zip(names, values, strict=True)):
        tensor, keyword = _as_input(model, value), name if isinstance(given, Mapping) else None
        index = _index_of(name, specs) if has_names or keyword else position
        found = Input(name, tuple(Bounds(size, size) for size in tensor.shape), keyword)
        if source and index is not None:
            dtype, declared = specs[index].dtype or tensor.dtype, _declared(source, index, tensor, keyword)
            tensor = tensor.to(dtype) if dtype.is_floating_point == tensor.is_floating_point() else tensor
            fits = len(declared.axes) == tensor.ndim and all(map(Bounds.admits, declared.axes, tensor.shape))
            found = declared if fits else replace(declared, axes=found.axes, is_declared=False)
        rows.append((found, tensor))
    if isinstance(given, Mapping):  # the file's inputs keep their order
        rows.sort(key=lambda row: len(specs) if row[0].original is None else row[0].original)
    return Caller(model, tuple(found for found, _ in rows), [[tensor for _, tensor in rows]])


def _declared(source: IRModule, index: int, value: Tensor, keyword: str | None) -> Input:
    axes = adapters_of(source)[index].axes
    return Input(source.inputs[index].name, (Bounds(),) * value.ndim if axes is None else axes, keyword, index, True)


def _as_input(model: nn.Module, value: Tensor | np.ndarray) -> Tensor:
    """Floats are f32, unless the model is a double one."""
    tensor = value.detach().cpu() if isinstance(value, Tensor) else torch.from_numpy(value.copy())
    is_double = any(parameter.dtype == torch.float64 for parameter in model.parameters())
    return tensor.to(torch.float64 if is_double else torch.float32) if tensor.is_floating_point() else tensor
