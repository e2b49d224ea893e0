"""The driver: from a module that no loaded graph expresses to a graph."""

import copy
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ovtorch.converting.calling import Caller, caller_for
from ovtorch.converting.converter import with_inferred_shapes
from ovtorch.converting.interface import observe, with_description, with_names
from ovtorch.converting.keeping import Keeper
from ovtorch.converting.tracing import with_own_hooks
from ovtorch.converting.twins import find_twins
from ovtorch.converting.weights import with_source_storage
from ovtorch.graph.edits.int8_head import with_int8_heads
from ovtorch.graph.edits.pooling import with_plain_rounding
from ovtorch.graph.edits.storage import widen
from ovtorch.ir.errors import IRError, located
from ovtorch.ir.files import PathLike, write_graph
from ovtorch.ir.graph import Graph
from ovtorch.nn.audit import wrappers_of
from ovtorch.nn.block import HALF_DTYPES
from ovtorch.nn.casting import plain_torch
from ovtorch.nn.contents import detached_attributes
from ovtorch.nn.dry_run import dry_run
from ovtorch.nn.introspection import blueprint_of, require_editable
from ovtorch.nn.load import load
from ovtorch.nn.module import IRModule
from ovtorch.ops.base import Op
from ovtorch.ops.registry import Registry, is_builtin


@dataclass(frozen=True)
class Conversion:
    """A graph that should compute what `caller` does. Nothing has tested that yet."""

    graph: Graph
    caller: Caller
    source: IRModule | None
    ops: tuple[type[Op], ...]  # the user's own
    to_round: Sequence[str]  # the paths of the new inner layers that are marked to get 8-bit weights
    rounded_to_f16: Collection[str]  # the codes that the model, unlike the graph, decodes to f16
    notices: Sequence[str] = ()

    @property
    def source_file(self) -> Path | None:
        return blueprint_of(self.source).options.source if self.source else None

    def load(self) -> IRModule:
        """The graph as a model, with its weights unrounded."""
        with tempfile.TemporaryDirectory(prefix="ovtorch-") as folder:
            write_graph(widen(with_int8_heads(self.graph, as_floats=True)), xml := Path(folder, "converted.xml"))
            return load(xml, ops=self.ops)


def convert(
    model: nn.Module, like: PathLike | None = None, example_inputs: Any = None, *, opens_axes: bool = True
) -> Conversion:
    """`model` in eval mode as a graph, with the interface of `like` or else of the first loaded model in it.

    Without `opens_axes`, an input that neither of those declares keeps the example's shape.
    """
    model = _on_cpu_in_f32(model)
    with plain_torch(), with_own_hooks(model):
        loaded = [module for module in model.modules() if isinstance(module, IRModule)]
        for each in loaded:
            require_editable(each)
        ops = tuple({type(op): None for op in model.modules() if isinstance(op, Op) and _is_custom(type(op))})
        with located("like="):
            sources = loaded if like is None else [load(like, ops=ops), *loaded]
        source = sources[0] if sources else None
        caller = caller_for(model, source, example_inputs)
        caller = caller.with_open_axes() if opens_axes else caller
        interface, keeper = observe(caller, source), Keeper(model, sources, find_twins(caller, source))
        with dry_run(model), keeper.standing_in():
            graph = keeper.convert(model, caller.flat, caller.steps[0], [each.axes for each in caller.inputs])
        graph = with_inferred_shapes(with_names(with_plain_rounding(graph), caller, interface, source))
        graph = with_description(graph, model, interface, source)
        graph, to_round = with_source_storage(graph, model, source, Registry(ops), keeper.constants)
    return Conversion(graph, caller, source, ops, to_round, keeper.rounded_to_f16)


def _is_custom(op_class: type[Op]) -> bool:
    return "op_type" in vars(op_class) and not is_builtin(op_class)


def _on_cpu_in_f32(model: nn.Module) -> nn.Module:
    """The model without wrappers that change nothing, and a copy if it is on another device or has 16-bit weights."""
    *wrappers, inner = wrappers_of(model)
    model = next((each for each in wrappers if each._forward_hooks or each._forward_pre_hooks), inner)
    tensors = list(chain(model.parameters(), model.buffers()))
    if any(x.is_meta for x in tensors):
        raise IRError("the model is on the meta device and has no values. Load it on a real device.")
    is_narrow = any(x.dtype in HALF_DTYPES for x in model.parameters())
    if not is_narrow and all(x.is_cpu for x in tensors):
        return model
    return copy.deepcopy(model, detached_attributes(model)).to("cpu", torch.float32 if is_narrow else None)
