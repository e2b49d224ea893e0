"""A new module from the edited graph of an old one."""

import copy
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from ovtorch.graph.edits.batch.free import free_batch_axis
from ovtorch.ir.constant import TensorConstant
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Graph, Node
from ovtorch.layers.quantized import QuantizedLayer
from ovtorch.lower.compile import compile_graph
from ovtorch.nn.audit import TRAINING_SETTINGS, member_at
from ovtorch.nn.block import Block, Group
from ovtorch.nn.casting import plain_torch
from ovtorch.nn.contents import detached_attributes, join
from ovtorch.nn.module import IRModule
from ovtorch.nn.snapshot import snapshot, unwrap
from ovtorch.nn.tensors import in_eval_mode
from ovtorch.ops.registry import Registry


def rebuild(model: nn.Module, graph: Graph | None = None, **option_changes: Any) -> IRModule:
    """A module for `graph`, an edited snapshot of `model`, that is set up as `model` is and shares no memory with it.

    It keeps the device, the dtype, the mode, which parameters are frozen, and pruning masks and other
    reparametrizations of the weights that the edit left alone. Its state starts afresh.
    """
    old = unwrap(model)
    graph = snapshot(model) if graph is None else graph
    options = replace(old._blueprint.options, **option_changes)
    dtype = None if old._anchor.dtype == torch.float32 else old._anchor.dtype
    with plain_torch():
        new = IRModule(compile_graph(graph, options), old._anchor.device, dtype)
    _inherit_constants(old, new, keep_frozen="trainable" not in option_changes)
    _inherit_training_setup(old, new)
    modes = {path: module.training for path, module in old.named_modules()}
    for path, module in new.named_modules():
        module.training = modes.setdefault(path, modes[path.rpartition(".")[0]])
    return new


def free_batch(model: nn.Module) -> IRModule:
    """A copy of `model` that takes any batch size, as if it had been loaded with `any_batch=True`."""
    old = unwrap(model)
    return rebuild(old, free_batch_axis(snapshot(model), Registry(old._blueprint.options.ops)))


def parameter_of(model: IRModule, const: Node) -> nn.Parameter | None:
    """The parameter that holds a Const of the model's own graph."""
    binding = model._blueprint.bindings.get(const)
    if binding is None:
        return None
    path, _, name = binding.keys[0].rpartition(".")
    return getattr(member_at(model, path), "_parameters", {}).get(name)  # its layer may have been removed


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


def _inherit_training_setup(old: IRModule, new: IRModule) -> None:
    """The graph has the weights' values, but not what constrains them in training."""
    keys = {(node.id, node.name): binding.keys[0] for node, binding in old._blueprint.bindings.items()}
    layers = {
        binding.keys[0].rpartition(".")[0]: keys[node.id, node.name].rpartition(".")[0]
        for node, binding in new._blueprint.bindings.items()
        if (node.id, node.name) in keys
    }
    for path, old_path in layers.items():
        before, after = member_at(old, old_path), member_at(new, path)
        for name in {*TRAINING_SETTINGS}.intersection(old._fingerprints[old_path].changed_attributes(before)):
            setattr(after, name, getattr(before, name))
        held = before._parameters | before._buffers
        computed = [
            name for name in after._parameters if name not in held and name in old._fingerprints[old_path].shapes
        ]
        if computed and all(_is_same_weight(before, after, name) for name in computed):
            if isinstance(after, Block | Group) or hasattr(before, "quantizer") != hasattr(after, "quantizer"):
                raise IRError(
                    f"{join(old_path, computed[0])!r} is pruned or reparametrized, which can't be carried over to the "
                    "edited model. Make it a plain parameter first, and apply that again afterwards."
                )
            new.set_submodule(path, _reparametrized_copy(before, after))


def _is_same_weight(before: nn.Module, after: nn.Module, name: str) -> bool:
    with in_eval_mode(before):
        one, other = (
            layer.dequantized() if name == "weight" and isinstance(layer, QuantizedLayer) else getattr(layer, name)
            for layer in (before, after)
        )
    return one.shape == other.shape and torch.allclose(one.to(other), other)


def _reparametrized_copy(before: nn.Module, after: nn.Module) -> nn.Module:
    """A copy of `before` to take the place of `after`, whose plain parameters and quantizer it takes over."""
    memo = detached_attributes(before)
    theirs, ours = before._parameters | before._modules, after._parameters | after._modules
    memo |= {id(theirs[name]): ours[name] for name in theirs.keys() & ours.keys() if theirs[name] is not None}
    layer = copy.deepcopy(before, memo)
    if isinstance(before, QuantizedLayer) and before.quantizer.codes is not None:  # the copy may be trainable
        layer._parameters |= {name: x for name, x in after._parameters.items() if name == "weight"}
    return layer
