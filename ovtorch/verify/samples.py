"""The many forms of `example_inputs`, as the inputs of one call after another."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ovtorch.data.files import read_arrays, read_inputs
from ovtorch.data.synthetic import example_steps
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Graph
from ovtorch.nn.inputs import in_file_order
from ovtorch.nn.introspection import adapters_of, has_state
from ovtorch.nn.module import IRModule

_STEPS_WITH_STATE = 3


def gather_steps(model: IRModule, given: Any, seed: int, partner: Graph | None) -> list[list[Any]]:
    """Each value is validated, and has the type that the file declares, so that both sides get the same numbers."""
    count = _STEPS_WITH_STATE if has_state(model) else 1
    samples = example_steps(model, seed, count, partner) if given is None else _samples(model, given)
    return [_validated(model, values) for values in samples]


def first_sample(model: nn.Module, given: Any) -> Any:
    """The inputs of the first call, for a module that may not be a loaded one."""
    if isinstance(model, IRModule):
        return gather_steps(model, given, 0, None)[0]
    return given[0] if isinstance(given, tuple | list) and given and _is_sample(given[0]) else given


def _samples(model: IRModule, given: Any) -> Iterator[Sequence[Any]]:
    items = given if isinstance(given, tuple | list) else [given]
    takes_text = any(adapter.is_text for adapter in adapters_of(model))
    if items and all(isinstance(item, os.PathLike) or (isinstance(item, str) and not takes_text) for item in items):
        yield from _from_files(model, [os.fspath(item) for item in items])
    elif items and all(map(_is_sample, items)):
        yield from (in_file_order(model.inputs, [item] if isinstance(item, Mapping) else item, {}) for item in items)
    elif isinstance(given, list) and items and len(model.inputs) == 1 and all(map(_is_array, items)):
        yield from ([item] for item in items)
    else:
        yield in_file_order(model.inputs, items, {})


def _is_array(item: Any) -> bool:
    return isinstance(item, Tensor | np.ndarray)


def _is_sample(item: Any) -> bool:
    return isinstance(item, Mapping) or (isinstance(item, tuple | list) and bool(item) and all(map(_is_array, item)))


def _from_files(model: IRModule, sources: list[str]) -> Iterator[list[Any]]:
    """A sample ends once it has an array for every input."""
    group: list[str] = []
    arrays = 0
    for source in sources:
        path = Path(source)
        group.append(source)
        arrays += len(read_arrays(path)) if path.suffix.lower() == ".npz" and path.exists() else 1
        if arrays >= len(model.inputs):
            yield read_inputs(model, group)
            group, arrays = [], 0
    if group:
        yield read_inputs(model, group)


def _validated(model: IRModule, values: Sequence[Any]) -> list[Any]:
    anchor, admitted = torch.empty(0, dtype=torch.float32, device="cpu"), []
    for adapter, value in zip(adapters_of(model), values, strict=True):
        if isinstance(value, Tensor) and value.is_meta:
            raise IRError(f"the input {adapter.spec.name!r} is on the meta device. Pass one that has values.")
        value = adapter.admit(value, anchor)
        admitted.append(value.detach().to(adapter.spec.dtype) if isinstance(value, Tensor) else value)
    return admitted
