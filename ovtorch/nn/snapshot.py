"""The way back from a module to a graph."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from ovtorch.graph.edits.branches import put_branches, put_weights
from ovtorch.graph.edits.dequantize import with_float_weights
from ovtorch.graph.edits.metadata import with_metadata
from ovtorch.ir.baseline import baseline_of
from ovtorch.ir.constant import Constant, ModuleOwnedConstant, PackedConstant, TensorConstant
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Graph, Node
from ovtorch.ir.packing import decode, pack
from ovtorch.layers.packed_weight import PackedView
from ovtorch.layers.weight_quantizers import RoundedFloats, WeightQuantizer
from ovtorch.lower.blueprint import Binding
from ovtorch.nn.adapted import adaptation_of
from ovtorch.nn.audit import (
    Edited,
    folded_constant_error,
    member_at,
    require_same_behavior,
    require_same_layers,
    wrappers_of,
)
from ovtorch.nn.block import Block
from ovtorch.nn.hooks import replay_hooks
from ovtorch.nn.module import IRModule
from ovtorch.nn.tensors import gathered, in_eval_mode
from ovtorch.program.nodes import Member, leaves


def innermost(model: object) -> object:
    """What is inside wrappers such as DistributedDataParallel and PEFT's."""
    if isinstance(model, nn.Module):
        *_, model = wrappers_of(model)
    if (config := getattr(model, "active_peft_config", None)) and config.is_prompt_learning:
        raise IRError(f"an IR cannot hold the virtual tokens of {type(config).__name__}. Use LoRA.")
    return model


def unwrap(model: object) -> IRModule:
    """The loaded model inside such wrappers."""
    if isinstance(model := innermost(model), IRModule):
        return model
    raise (Edited if isinstance(model, nn.Module) else IRError)(
        f"expected a model from ovtorch.load, not a {type(model).__name__}. If it wraps one, pass that one; "
        "any other module can be saved, and that file loaded."
    )


def snapshot(model: nn.Module, *, strict: bool = True) -> Graph:
    """A graph that computes what `model` now computes in eval mode. Its weights may share the model's memory.

    PEFT's adapters are merged into float weights, and become branches beside quantized ones.

    Args:
        model: a loaded model, or one of the wrappers that `unwrap` takes.
        strict: if False, hooks, patched methods and changed settings are left out of the graph instead of refused.

    Raises:
        Edited: the model has been changed in a way that its graph can't follow.
    """
    module = unwrap(model)
    module._require_editable()
    require_same_layers(module)
    with in_eval_mode(model):
        if replay_hooks(model, module, strict=strict):
            require_same_layers(module)
        if strict:
            require_same_behavior(module)
        return with_metadata(_with_current_values(module), module.metadata)


def is_edited(model: nn.Module) -> bool:
    """Whether it takes the converter to save `model`."""
    try:
        snapshot(model)
    except Edited:
        return True
    return False


def float_weights_in_quantizers(model: IRModule) -> list[str]:
    """The keys of the weights that the file had quantized, but that a merged adapter has left between the codes."""
    with in_eval_mode(model):
        return [binding.keys[0] for binding in model._blueprint.bindings.values() if _left_its_codes(model, binding)]


def _with_current_values(model: IRModule) -> Graph:
    blueprint, floats = model._blueprint, {}
    graph, adaptation = blueprint.graph.copy(), adaptation_of(model)
    twins = dict(zip(blueprint.graph.walk(), graph.walk(), strict=True))
    for original, node in twins.items():
        if not (stored := node.constant) or not (binding := blueprint.bindings.get(original)):
            continue
        if not adaptation.untied.isdisjoint(binding.keys):
            binding = replace(
                binding, keys=tuple(k for k in binding.keys if k not in adaptation.untied) or binding.keys[:1]
            )
        if isinstance(quantizer := _quantizer(model, binding), WeightQuantizer):
            node.constant = _codes(model, quantizer, binding, stored)
            is_unpacked = member_at(model, binding.keys[0].rpartition(".")[0]).is_unpacked
            if _left_its_codes(model, binding) or (is_unpacked and binding.keys[0] not in adaptation.untied):
                floats[node] = binding.as_stored(_tensor(model, binding.keys, stored))
            continue
        tensor = binding.as_stored(_tensor(model, binding.keys, stored))
        if isinstance(stored, ModuleOwnedConstant):
            tensor = _with_values(tensor, binding)
            if (merged := adaptation.merged.get(binding.keys[0])) is not None:
                tensor = PackedView(tensor.shape, tensor, partial(_as_stored, binding, merged))
            elif _is_parametrized(model, binding.keys[0]):
                tensor = _on_demand(model, binding, tensor)
            node.constant = TensorConstant(stored.element_type, stored.shape, tensor, stored.sample, is_weight=True)
        elif tensor.is_meta:
            continue
        elif binding.exact:  # the forward rounds a quantizer's numbers as the file will
            node.constant = TensorConstant(stored.element_type, stored.shape, tensor.to(stored.element_type.dtype))
        elif not _has_values_of(tensor, stored):
            if not _is_only_read_as_buffer(model, original, binding):
                raise folded_constant_error(binding.keys[0])
            node.constant = _edited_buffer(tensor, binding, stored)
    for each in list(graph.with_bodies()) if adaptation.branches or adaptation.own_weights else ():
        put_branches(each, _within(each, twins, adaptation.branches))
        put_weights(each, blueprint.view.registry, _within(each, twins, adaptation.own_weights))
    return with_float_weights(graph, blueprint.view.registry, floats) if floats else graph


def _within(graph: Graph, twins: Mapping[Node, Node], entries: Mapping[Node, Any]) -> dict[Node, Any]:
    """The entries for the layers of `graph`, by those and not by their originals."""
    return {twins[node]: entry for node, entry in entries.items() if graph.nodes.get(node.id) is twins[node]}


def _as_stored(binding: Binding, lazy: Tensor) -> Tensor:
    return binding.as_stored(lazy.clone())


def _is_parametrized(model: IRModule, key: str) -> bool:
    path, _, name = key.rpartition(".")
    return parametrize.is_parametrized(member_at(model, path), name)


def _on_demand(model: IRModule, binding: Binding, like: Tensor) -> Tensor:
    """A parametrized weight that is computed when it is read. Holding them all would double the model's memory."""

    def compute() -> Tensor:
        with in_eval_mode(member_at(model, binding.keys[0].rpartition(".")[0])):
            return binding.as_stored(gathered(member_at(model, binding.keys[0])))

    return PackedView(like.shape, like, compute)


def _quantizer(model: IRModule, binding: Binding) -> WeightQuantizer | None:
    return member_at(model, binding.quantizer) if binding.quantizer else None


def _left_its_codes(model: IRModule, binding: Binding) -> bool:
    quantizer = _quantizer(model, binding)
    return not (quantizer is None or quantizer.rounds or quantizer.holds(member_at(model, binding.keys[0])))


def _codes(model: IRModule, quantizer: WeightQuantizer, binding: Binding, stored: Constant) -> Constant:
    if quantizer.codes is not None:
        keys = tuple(f"{key.rpartition('.')[0]}.quantizer.codes" for key in binding.keys)
        codes = _with_values(_tied(model, keys), binding).contiguous()
        return PackedConstant(stored.element_type, stored.shape, codes.view(torch.uint8).reshape(-1))
    weight = _with_values(_tensor(model, binding.keys, stored), binding)
    if isinstance(quantizer, RoundedFloats):  # it needs no baseline: the forward rounds as the file will
        return TensorConstant(stored.element_type, stored.shape, binding.as_stored(weight), is_weight=True)
    if not weight.isfinite().all():
        raise IRError(f"{binding.keys[0]!r} holds NaN or infinity, which has no code. Train with a lower lr.")
    codes = quantizer.requantized(weight, stored.raw()).cpu().reshape(-1)
    return PackedConstant(stored.element_type, stored.shape, pack(codes, stored.element_type.bits))


def _has_values_of(tensor: Tensor, stored: Constant) -> bool:
    """A cast is no edit, so a buffer that has only been through one keeps the file's precision."""
    values = stored.values()
    values = values.to(tensor.dtype) if tensor.is_floating_point() else values
    return _are_equal(tensor.cpu().reshape(stored.shape), values)


def _edited_buffer(tensor: Tensor, binding: Binding, stored: Constant) -> Constant:
    element_type = stored.element_type
    if element_type.is_float and element_type.bits > 8:
        return TensorConstant(element_type, stored.shape, tensor, baseline_of(stored.values(), element_type))
    edited = TensorConstant(element_type, stored.shape, tensor)
    written = decode(edited.raw(), element_type, stored.shape)
    if not torch.equal(written.double(), tensor.cpu().double().reshape(stored.shape)):
        raise Edited(f"{binding.keys[0]!r} has new values that its type, {element_type.name}, can't hold. Put it back.")
    return edited


def _is_only_read_as_buffer(model: IRModule, const: Node, binding: Binding) -> bool:
    """False if some layer has the Const's old values in its code, or in a constant that was folded from it."""
    served: set[Node] = set()
    for key in binding.keys:
        path = tuple(key.split("."))
        for depth, block in enumerate(accumulate(path[:-1], member_at, initial=model)):
            for call in block._program.calls if isinstance(block, Block) else ():
                members = [leaf for leaf in leaves(call.args) if isinstance(leaf, Member)]
                is_its_layer = call.target == Member(path[depth:-1])
                if is_its_layer or Member(path[depth:]) in members:
                    served.update(call.nodes)
    blueprint = model._blueprint
    graph = next(each for each in blueprint.graph.with_bodies() if each.nodes.get(const.id) is const)
    repeats = {const, *(node for node, source in blueprint.aliases.items() if source is const)}
    readers = (node for node in graph if any(graph.producer(value) in repeats for value in node.inputs))
    return all(node in served or node in repeats or node.type in ("ShapeOf", "Result") for node in readers)


def _with_values(tensor: Tensor, binding: Binding) -> Tensor:
    if tensor.is_meta:
        raise IRError(f"{binding.keys[0]!r} is on the meta device and has no values. Load the model on a real device.")
    return tensor


def _tensor(model: IRModule, keys: tuple[str, ...], stored: Constant) -> Tensor:
    if (tensor := _tied(model, keys)).numel() != stored.numel:
        raise Edited(f"{keys[0]!r} no longer holds the {list(stored.shape)} values of its IR constant. Put it back.")
    return tensor


def _tied(model: IRModule, keys: tuple[str, ...]) -> Tensor:
    """The one tensor that the model holds under these keys."""
    tensor = gathered(first := member_at(model, keys[0]))
    for key in keys[1:]:
        if (
            (twin := member_at(model, key)) is not first
            and not tensor.is_meta
            and not _are_equal(gathered(twin), tensor)
        ):
            raise Edited(f"{keys[0]!r} and {key!r} are one constant in the IR, but now differ. Tie them again.")
    return tensor


def _are_equal(one: Tensor, other: Tensor) -> bool:
    if one.dtype != other.dtype or one.shape != other.shape:
        return False
    return torch.equal(one, other) or (one.is_floating_point() and torch.allclose(one, other, 0, 0, equal_nan=True))
