"""A new module from the edited graph of an old one."""

import copy
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from ovtorch.graph.edits.batch.free import free_batch_axis
from ovtorch.ir.constant import TensorConstant
from ovtorch.ir.graph import Graph, Node
from ovtorch.lower.compile import compile_graph
from ovtorch.nn.casting import plain_torch
from ovtorch.nn.module import IRModule
from ovtorch.nn.snapshot import snapshot, unwrap
from ovtorch.ops.registry import Registry


def rebuild(model: nn.Module, graph: Graph | None = None, **option_changes: Any) -> IRModule:
    """A module for `graph`, an edited snapshot of `model`, that is set up as `model` is and shares no memory with it.

    It keeps the device, the dtype, the mode, the metadata and which parameters are frozen. Its state starts afresh.
    """
    old = unwrap(model)
    graph = snapshot(old) if graph is None else graph
    options = replace(old._blueprint.options, **option_changes)
    dtype = None if old._anchor.dtype == torch.float32 else old._anchor.dtype
    with plain_torch():
        new = IRModule(compile_graph(graph, options), old._anchor.device, dtype)
    new.metadata = copy.deepcopy(old.metadata)
    modes = {path: module.training for path, module in old.named_modules()}
    for path, module in new.named_modules():
        module.training = modes.setdefault(path, modes[path.rpartition(".")[0]])
    _inherit_constants(old, new, keep_frozen="trainable" not in option_changes)
    return new


def free_batch(model: nn.Module) -> IRModule:
    """A copy of `model` that takes any batch size, as if it had been loaded with `any_batch=True`."""
    old = unwrap(model)
    return rebuild(old, free_batch_axis(snapshot(old), Registry(old._blueprint.options.ops)))


def parameter_of(model: IRModule, const: Node) -> nn.Parameter | None:
    """The parameter that holds a Const of the model's own graph."""
    binding = model._blueprint.bindings.get(const)
    if binding is None:
        return None
    path, _, name = binding.keys[0].rpartition(".")
    tensor = getattr(model.get_submodule(path), name, None)
    return tensor if isinstance(tensor, nn.Parameter) else None


def _inherit_constants(old: IRModule, new: IRModule, keep_frozen: bool) -> None:
    earlier = {(node.id, node.name): node for node in old._blueprint.graph.walk() if node.constant}
    for node in new._blueprint.graph.walk():
        if isinstance(node.constant, TensorConstant):  # it may be a view of one of the old buffers
            node.constant = replace(node.constant, tensor=node.constant.tensor.clone())
        if not (twin := earlier.get((node.id, node.name))):
            continue
        before, after = parameter_of(old, twin), parameter_of(new, node)
        if keep_frozen and before is not None and after is not None:
            after.requires_grad_(before.requires_grad)
