"""A loaded model as the classes that `print`, `model.code` and `to_source` show."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor

from ovtorch.ir.errors import IRError
from ovtorch.nn.block import programs_in, repr_with
from ovtorch.nn.casting import plain_torch
from ovtorch.program.nodes import Call, Path, Program, Var
from ovtorch.source.draft import Draft, draft_source
from ovtorch.source.printing.file import print_classes

Model = Any  # an IRModule, which imports this file


def draft_of(model: Model, *, literal: bool = False) -> Draft:
    mask = model._masked_cache.mask if model._masked_cache else None
    with plain_torch():
        return draft_source(model, programs_in(model), partial(_with_interface, model), mask, literal=literal)


def code_of(model: Model) -> str:
    return print_classes(draft_of(model))


def repr_of(model: Model) -> str:
    titles: dict[Path, str] = {}
    with suppress(IRError):  # as with a layer removed, which is just when someone wants a look
        titles = draft_of(model).titles
    return repr_with(model, titles | {(): model._get_name()})


def _with_interface(model: Model, program: Program) -> Program:
    """With the file's names for inputs and outputs, and the casts that `IRModule.forward` makes around the graph."""
    inputs, before, after = [], [], []
    for var, adapter in zip(program.inputs, model._adapters, strict=True):
        var.hint = adapter.spec.name if _is_telling(adapter.spec.name) else var.hint
        inputs.append(var if adapter.dtype == adapter.spec.dtype else replace(var, dtype=adapter.spec.dtype))
        before += [] if inputs[-1] is var else [_cast(inputs[-1], var)]
    results = []
    for var, spec, dtype in zip(program.results, model.outputs, model._blueprint.output_casts, strict=True):
        results.append(var if dtype is None else replace(var, dtype=dtype))
        after += [] if dtype is None else [_cast(var, results[-1])]
        if _is_telling(spec.name) and results[-1] not in inputs:
            results[-1].hint = spec.name
    return replace(program, inputs=tuple(inputs), calls=(*before, *program.calls, *after), results=tuple(results))


def _is_telling(name: str) -> bool:
    return name.isidentifier() and not re.fullmatch(r"[A-Z][A-Za-z]*_\d+", name)


def _cast(source: Var, result: Var) -> Call:
    return Call(Tensor.to, (source, result.dtype), outputs=(result,))
