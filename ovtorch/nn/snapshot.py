"""The way back from a module to a graph."""

import torch
from torch import Tensor, nn

from ovtorch.ir.baseline import baseline_of
from ovtorch.ir.constant import Constant, ModuleOwnedConstant, PackedConstant, TensorConstant
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Graph
from ovtorch.ir.packing import pack
from ovtorch.layers import stock
from ovtorch.layers.weight_quantizers import RoundedFloats, WeightQuantizer
from ovtorch.lower.blueprint import Binding
from ovtorch.nn.module import IRModule


def unwrap(model: object) -> IRModule:
    """The loaded model inside wrappers that don't change what it computes."""
    while isinstance(model, nn.Module) and not isinstance(model, IRModule):
        if isinstance(model, nn.parallel.DistributedDataParallel | nn.DataParallel):
            model = model.module
        elif "_orig_mod" in model._modules:  # torch.compile
            model = model._orig_mod
        elif hasattr(model, "merge_and_unload"):
            raise IRError("the model has PEFT adapters. Call merge_and_unload() on it, and pass what that returns.")
        else:
            break
    if not isinstance(model, IRModule):
        raise IRError(
            f"expected a model from ovtorch.load, not a {type(model).__name__}. If it wraps one, pass that one; "
            "for any other module, use openvino.convert_model."
        )
    return model


def snapshot(model: IRModule) -> Graph:
    """A graph that computes what `model` now computes in eval mode. Its weights may share the model's memory."""
    model._require_editable()
    blueprint = model._blueprint
    _require_unchanged_structure(model)
    graph = blueprint.graph.copy()
    for original, node in zip(blueprint.graph.walk(), graph.walk(), strict=True):
        if node.constant and (binding := blueprint.bindings.get(original)):
            node.constant = _current(model, binding, node.constant)
    return graph


def _find(model: nn.Module, path: str) -> object:
    found: object = model
    for part in path.split("."):
        found = getattr(found, part, None)
        found = getattr(found, "_checkpoint_wrapped_module", found)
    return found


def _require_unchanged_structure(model: IRModule) -> None:
    for path, record in model._fingerprints.items():
        if not path:
            continue
        module, built, settings = _find(model, path), record.module_class, record.settings
        if built is stock.Linear and type(module) is nn.Linear:  # they differ in their kernel alone
            built = nn.Linear
        # Sharding and parametrizations swap in a subclass, but keep the forward.
        same_code = (
            isinstance(module, built) and type(module).forward is built.forward and "forward" not in vars(module)
        )
        if same_code and isinstance(module, nn.Module) and module.extra_repr() == settings:
            continue
        if hasattr(module, "base_layer"):
            raise IRError(f"{path!r} is wrapped in an adapter. Call PEFT's merge_and_unload() first.")
        now = f"{type(module).__name__}({module.extra_repr()})" if isinstance(module, nn.Module) else repr(module)
        raise IRError(
            f"{path!r} was loaded as {built.__name__}({settings}) and is now {now}, which the IR cannot express. "
            "Put the original module back; for another number of outputs, use ovtorch.replace_head."
        )


def _current(model: IRModule, binding: Binding, stored: Constant) -> Constant:
    quantizer = _find(model, binding.quantizer) if binding.quantizer else None
    if isinstance(quantizer, WeightQuantizer) and quantizer.codes is not None:
        codes = _with_values(quantizer.codes, binding).contiguous()
        return PackedConstant(stored.element_type, stored.shape, codes.view(torch.uint8).reshape(-1))
    tensor, *twins = (_tensor(model, key, stored) for key in binding.keys)
    for key, twin in zip(binding.keys[1:], twins, strict=True):
        if twin.data_ptr() != tensor.data_ptr() and not torch.allclose(twin, tensor, 0, 0, equal_nan=True):
            raise IRError(
                f"{binding.keys[0]!r} and {key!r} are one constant in the IR, but now differ. Tie them again."
            )
    if isinstance(quantizer, WeightQuantizer) and not isinstance(quantizer, RoundedFloats):
        if not _with_values(tensor, binding).isfinite().all():
            raise IRError(f"{binding.keys[0]!r} holds NaN or infinity, which has no code. Train with a lower lr.")
        codes = quantizer.requantized(tensor, stored.raw()).cpu().reshape(-1)
        return PackedConstant(stored.element_type, stored.shape, pack(codes, stored.element_type.bits))
    tensor = binding.as_stored(tensor)
    if binding.exact and not tensor.is_meta:
        return TensorConstant(stored.element_type, stored.shape, tensor.to(stored.element_type.dtype))
    if isinstance(stored, ModuleOwnedConstant):
        # Behind a quantizer the forward already rounds as the file will, so there is no training to lose.
        baseline = None if binding.quantizer else stored.sample
    else:
        # A buffer that only went through the model's cast keeps the file's precision.
        untouched = tensor.is_meta or torch.equal(tensor.cpu().reshape(stored.shape), stored.values().to(tensor.dtype))
        if untouched or tensor.dtype != stored.element_type.compute_dtype:
            return stored
        baseline = baseline_of(stored.values(), stored.element_type) if stored.element_type.is_float else None
    return TensorConstant(
        stored.element_type, stored.shape, _with_values(tensor, binding), baseline, binding.role.is_stored
    )


def _with_values(tensor: Tensor, binding: Binding) -> Tensor:
    if tensor.is_meta:
        raise IRError(f"{binding.keys[0]!r} is on the meta device and has no values. Load the model on a real device.")
    return tensor


def _tensor(model: IRModule, key: str, stored: Constant) -> Tensor:
    tensor = _find(model, key)
    if not isinstance(tensor, Tensor) or tensor.numel() != stored.numel:
        raise IRError(f"{key!r} no longer holds the {list(stored.shape)} values of its IR constant. Put it back.")
    tensor = tensor.detach()
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor  # sharded by FSDP
