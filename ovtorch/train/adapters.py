"""LoRA: which models get it, and on which layers. PEFT makes the adapters."""

import re
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from torch import nn

from ovtorch.graph.edits.head import heads_before
from ovtorch.ir.errors import IRError, counted
from ovtorch.layers.adapters import is_tuner
from ovtorch.layers.quantized import QuantizedLayer, is_packed
from ovtorch.nn.adapted import places_in
from ovtorch.nn.introspection import blueprint_of
from ovtorch.nn.module import IRModule
from ovtorch.tasks.language.folders import pretrained_in
from ovtorch.train.feeding.network import loaded_in
from ovtorch.train.reporting import Note

_RANK = 8
_LARGE = 300_000_000  # weights; training them all takes 16 bytes for each


def has_adapters(model: nn.Module) -> bool:
    return any(map(is_tuner, model.modules()))


def lora_rank(model: nn.Module, asked: int | None) -> int:
    """That of the adapters to add, or 0. A folder that was saved with some keeps their rank, and so its size."""
    if has_adapters(model):
        if asked is not None:
            raise IRError("the model has adapters already, and those are trained. Leave out lora=.")
        return 0
    if not pretrained_in(model) or asked:
        return asked or 0
    if asked == 0 and is_packed(model):
        raise IRError(
            "packed weights train only through adapters. Leave out lora=, or load with quantized='trainable'."
        )
    if asked == 0 or not (is_packed(model) or sum(weight.numel() for weight in model.parameters()) >= _LARGE):
        return 0
    branches = (layer.branch for layer in model.modules() if isinstance(layer, QuantizedLayer))
    return max((branch.rank for branch in branches if branch is not None), default=_RANK)


def add_adapters(model: nn.Module, rank: int, note: Note) -> None:
    """On each linear layer and convolution. A float head trains whole, unless it scores a vocabulary."""
    if find_spec("peft") is None:
        raise IRError("LoRA needs PEFT, which is in the extra ovtorch[transformers]. Run: pip install peft")
    from peft import LoraConfig, inject_adapter_in_model
    from peft.tuners.tuners_utils import cast_adapter_dtype

    inner = pretrained_in(model)
    if inner and inner.can_generate():
        spared, heads = [inner.get_output_embeddings()], []
        kinds: Any = nn.Linear
    else:
        heads = [
            head for network in (inner.networks.values() if inner else loaded_in(model)) for head in _heads(network)
        ]
        spared, kinds = list(heads), nn.Linear | nn.Conv1d | nn.Conv2d
    layers = ((name, layer) for name, layer in model.named_modules() if isinstance(layer, kinds))
    names = [name for name, layer in layers if layer not in spared and getattr(layer, "groups", 1) == 1]
    if not names:
        raise IRError("the model has no linear layer or convolution before its head for LoRA to adapt. Leave it out.")
    trained = [weight for head in heads for weight in head.parameters() if weight.requires_grad]
    exactly = "|".join(map(re.escape, names))  # PEFT would take a list for the endings of names
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=exactly), model)
    cast_adapter_dtype(model, "default")  # 16 bits would lose their updates
    for weight in trained:
        weight.requires_grad_()
    if any(weight.element_size() < 4 for weight in trained):
        model.float()
    count = sum(weight.numel() for weight in model.parameters() if weight.requires_grad)
    where = counted(len(names), "layer") + (" and the whole head" if trained else "")
    note("LoRA", f"rank {rank} on {where}: {count:,} weights are trained")


def _heads(network: IRModule) -> Sequence[nn.Module]:
    """Its last layers, as far as they have float weights."""
    graph = blueprint_of(network).graph
    last = {node.id for node in heads_before(graph, [result.inputs[0] for result in graph.results])}
    layers = (place.layer for place in places_in(network) if place.node.id in last)
    return [layer for layer in layers if not is_packed(layer)]
