"""What quantized layers do when PEFT wraps and unwraps them, and what its wrappers hold.

PEFT tells a layer nothing, so its parent does: that sees the wrapper arrive, and leave. PEFT is optional, and so its
classes are known by their module.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from ovtorch.layers.low_rank import LowRank
from ovtorch.layers.quantized import QuantizedLayer

Tuner = Any  # PEFT's wrapper around one layer


class AdapterHost(nn.Module):
    """A module whose children may be quantized layers."""

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, nn.Module) and (old := self._modules.get(name)) is not None:
            if _is_from_peft(value) and (copies := value._modules.get("modules_to_save")) is not None:
                value.modules_to_save = _TrainableCopies(dict(copies.named_children()))
            before, after = _tuners_in(old), _tuners_in(value)
            for layer in after.keys() - before.keys():
                _adapt(layer, after[layer])
            for layer in before.keys() - after.keys():
                _release(layer, before[layer])
        super().__setattr__(name, value)


def is_tuner(module: nn.Module) -> bool:
    """Whether this is PEFT's wrapper that puts adapters on one layer."""
    return "base_layer" in module._modules and _is_from_peft(module)


def inside_peft(module: nn.Module) -> nn.Module | None:
    """What a PEFT model or wrapper runs, but for its adapters. None for any other module."""
    wrapper: Any = module
    if is_tuner(module):
        return wrapper.base_layer
    if "modules_to_save" in module._modules and _is_from_peft(module):
        names = [] if wrapper.disable_adapters else wrapper.active_adapters
        is_copied = names and all(name in wrapper.modules_to_save for name in names)
        return wrapper.modules_to_save[names[0]] if is_copied else wrapper.original_module
    if "base_model" in module._modules and _is_from_peft(module):
        has_virtual_tokens = any(config.is_prompt_learning for config in wrapper.peft_config.values())
        return None if has_virtual_tokens else wrapper.base_model.model
    return None


def applied_adapters(tuner: Tuner) -> list[str]:
    """The names of the adapters that a call adds to the layer. Merged ones are in its weight already."""
    if tuner.disable_adapters or tuner.merged:
        return []
    held = {name for table in tuner.adapter_layer_names for name in getattr(tuner, table)}
    return [name for name in tuner.active_adapters if name in held]


def beyond_lora(tuner: Tuner, name: str) -> str | None:
    """What makes an adapter more than two factors beside its layer, if anything does."""
    cls = type(tuner)
    if cls.__module__ != "peft.tuners.lora.layer":
        return f"PEFT's method {cls.__module__.split('.')[2]!r}"
    if tuner.use_dora.get(name):
        return "DoRA"
    if name in tuner.lora_variant:
        return f"LoRA's {type(tuner.lora_variant[name]).__name__}"
    if tuner.lora_bias.get(name):
        return "LoRA with lora_bias=True"
    if cls.__name__ == "ParamWrapper":
        return "LoRA with target_parameters="
    return "LoRA on a grouped convolution" if getattr(tuner.base_layer, "groups", 1) > 1 else None


def lora_factors(tuner: Tuner, name: str) -> LowRank:
    """An adapter's own parameters. `tuner.scaling[name]` is not in them."""
    if name in tuner.lora_embedding_A:
        return LowRank(tuner.lora_embedding_A[name], tuner.lora_embedding_B[name])
    return LowRank(tuner.lora_A[name].weight, tuner.lora_B[name].weight)


def lent_rank(tuner: Tuner) -> int:
    """How many components of the layer's own branch an adapter now stands in for."""
    loan = next((hook for hook in tuner._forward_pre_hooks.values() if isinstance(hook, _Loan)), None)
    if loan is None or tuner.disable_adapters:
        return 0
    return loan.rank if loan.adapter in (*applied_adapters(tuner), *tuner.merged_adapters) else 0


@dataclass(frozen=True)
class _Loan:
    """A pre-hook of a tuner whose adapter started as the first components of the layer's branch.

    Training thereby goes on where the file left off, and the next file needs no higher rank. While that adapter is
    switched off, the layer computes with those components again.
    """

    adapter: str
    rank: int

    def __call__(self, tuner: Tuner, inputs: Any) -> None:
        tuner.base_layer.lent_rank = lent_rank(tuner)


class _TrainableCopies(nn.ModuleDict):
    """PEFT's `modules_to_save`, in which packed layers get float weights. It adds a copy for each new adapter."""

    def add_module(self, name: str, module: nn.Module | None) -> None:
        for layer in module.modules() if module is not None else ():
            if isinstance(layer, QuantizedLayer) and layer.is_packed:
                layer.unpack()
        super().add_module(name, module)


def _is_from_peft(module: nn.Module) -> bool:
    return any(cls.__module__.startswith("peft.") for cls in type(module).__mro__)


def _tuners_in(module: nn.Module) -> dict[QuantizedLayer, Tuner]:
    layers = ((each._modules.get("base_layer"), each) for each in module.modules() if is_tuner(each))
    return {layer: tuner for layer, tuner in layers if isinstance(layer, QuantizedLayer)}


@torch.no_grad()
def _adapt(layer: QuantizedLayer, tuner: Tuner) -> None:
    if layer.quantizer.codes is None:  # or the next forward would round most of a merged adapter away
        layer.quantizer.suspend_rounding(layer.weight)
    names = applied_adapters(tuner)
    if not (branch := layer.branch) or layer.is_unpacked or len(names) != 1 or beyond_lora(tuner, names[0]):
        return
    (down, up), scaling = lora_factors(tuner, names[0]), tuner.scaling[names[0]]
    rank = min(branch.rank, len(down))
    if not up.is_meta:  # else PEFT is about to load it
        if not scaling or (not layer.is_packed and up.any() and down.any()):  # PiSSA has taken those from the weight
            return
        # One factor of a fresh adapter is zero. What it adds otherwise, it still adds.
        up[:, :rank] = branch.up[:, :rank] / scaling + (up[:, :rank] if down.any() else 0)
        down[:rank] = branch.down[:rank]
    tuner.register_forward_pre_hook(_Loan(names[0], rank))


@torch.no_grad()
def _release(layer: QuantizedLayer, tuner: Tuner) -> None:
    vars(layer).pop("lent_rank", None)
    if tuner.merged and (branch := layer.branch):
        branch.up[:, : lent_rank(tuner)] = 0  # they are in the weight now
    if layer.quantizer.codes is None:
        layer.quantizer.resume_rounding(layer.weight)
