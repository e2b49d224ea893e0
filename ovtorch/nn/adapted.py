"""What PEFT has done to a model, in the terms of its graph. Reading it leaves the model as it is."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor, nn

from ovtorch.ir.errors import IRError, gist
from ovtorch.ir.graph import Node
from ovtorch.layers.adapters import Tuner, applied_adapters, beyond_lora, is_tuner, lent_rank, lora_factors
from ovtorch.layers.low_rank import LowRank
from ovtorch.layers.packed_weight import PackedView
from ovtorch.layers.quantized import QuantizedLayer
from ovtorch.nn.audit import member_at, wrappers_of
from ovtorch.nn.contents import join
from ovtorch.nn.module import IRModule
from ovtorch.nn.tensors import gathered, in_eval_mode
from ovtorch.program.nodes import Member

_ADAPTABLE = (nn.Linear, nn.Embedding, nn.modules.conv._ConvNd)


@dataclass(frozen=True)
class Place:
    """A layer as the model now holds it."""

    path: str
    node: Node  # its product or lookup in the blueprint's graph
    layer: nn.Module
    tuner: Tuner  # or None
    is_copy: bool  # made for `modules_to_save`

    @property
    def adapters(self) -> list[str]:
        return applied_adapters(self.tuner) if self.tuner else []


@dataclass
class Adaptation:
    """What a snapshot must write beyond the values of the graph's own Consts."""

    merged: dict[str, Tensor] = field(default_factory=dict)  # by key, in the place of the model's own tensors
    branches: dict[Node, LowRank] = field(default_factory=dict)  # by layer
    own_weights: dict[Node, Tensor] = field(default_factory=dict)  # of the layers that leave a tie or their codes
    untied: set[str] = field(default_factory=set)  # the keys of those

    def give_own_weight(self, place: Place, weight: Tensor) -> None:
        self.own_weights[place.node] = weight
        self.untied.add(join(place.path, "weight"))


def adaptation_of(model: IRModule) -> Adaptation:
    """Raises IRError for adapters that an IR can't hold exactly."""
    found = Adaptation()
    ties = {key: binding.keys for binding in model._blueprint.bindings.values() for key in binding.keys}
    for place in places_in(model):
        layer, key = place.layer, join(place.path, "weight")
        if not isinstance(layer, _ADAPTABLE):
            continue
        is_quantized = isinstance(layer, QuantizedLayer)
        keeps_codes = isinstance(layer, QuantizedLayer) and not _has_left_its_codes(layer)
        if not place.adapters:
            if (is_quantized and not keeps_codes) or (place.is_copy and _is_untied(model, key, ties[key])):
                found.give_own_weight(place, _weight_of(layer, place.tuner))
        elif keeps_codes:
            if factors := low_rank_at(place):
                found.branches[place.node] = factors
        else:
            found.merged |= _merged_bias(place, ties)
            weight = PackedView(layer.weight.shape, layer.weight, partial(_merged_weight, place))  # one at a time
            if is_quantized or ties[key][1:]:
                found.give_own_weight(place, weight)
            else:
                found.merged[key] = weight
    return found


def places_in(model: IRModule) -> Iterator[Place]:
    """The layers that the model's forward calls."""
    copies: list[str] = []
    for block, built in model._fingerprints.items():
        for call in built.program.calls if built.program else ():
            if not isinstance(call.target, Member):
                continue
            path = join(block, *call.target.path)
            parent, _, name = path.rpartition(".")
            *wrappers, layer = wrappers_of(getattr(member_at(model, parent), name))
            tuners = list(filter(is_tuner, wrappers))
            if tuners and (tuners[1:] or not isinstance(layer, _ADAPTABLE)):
                raise IRError(f"an IR cannot hold the adapters on {path!r}. Call PEFT's merge_and_unload() first.")
            if tuners and tuners[0].merged and tuners[0].disable_adapters:
                raise IRError(f"the adapters on {path!r} are both merged and disabled. Call unmerge_adapter() first.")
            if any("modules_to_save" in each._modules for each in wrappers):
                copies.append(f"{path}.")
            if call.nodes:
                is_copy = f"{path}.".startswith(tuple(copies))
                yield Place(path, call.nodes[0], layer, tuners[0] if tuners else None, is_copy)


def low_rank_at(place: Place) -> LowRank | None:
    """The layer's own branch and its adapters as one, in f32. None if there are none, or they add nothing."""
    tuner, parts = place.tuner, []
    for name in place.adapters:
        if method := beyond_lora(tuner, name):
            raise IRError(
                f"{method} on the quantized layer {place.path!r} cannot be saved beside its codes. Use plain LoRA, or "
                "load the model with quantized='float', where adapters are merged."
            )
        down, up = _in_f32(lora_factors(tuner, name))
        parts.append(LowRank(down, up * tuner.scaling[name]))
    if isinstance(place.layer, QuantizedLayer) and (branch := place.layer.branch):
        return LowRank.sum_of([*parts, _in_f32(branch).without_first(lent_rank(tuner) if tuner else 0)])
    parts = [part for part in parts if part.down.any() and part.up.any()]
    return LowRank.sum_of(parts) if parts else None


def _in_f32(factors: LowRank) -> LowRank:
    if factors.up.is_meta:
        raise IRError("the adapters are on the meta device and have no values. Load them on a real device.")
    return LowRank(*(gathered(factor).float() for factor in factors))


def _has_left_its_codes(layer: QuantizedLayer) -> bool:
    """Without a branch, a weight that a merge has left between its codes needs no help from here."""
    return layer.is_unpacked or (
        layer.branch is not None and not layer.quantizer.rounds and not layer.quantizer.holds(layer.weight)
    )


def _is_untied(model: IRModule, key: str, twins: tuple[str, ...]) -> bool:
    return any(member_at(model, twin) is not member_at(model, key) for twin in twins if twin != key)


def _weight_of(layer: nn.Module, tuner: Tuner | None) -> Tensor:
    if not isinstance(layer, QuantizedLayer):
        return gathered(layer.weight)  # type: ignore[arg-type]
    if tuner:
        layer.lent_rank = lent_rank(tuner)  # as the next call would set it
    return gathered(layer.dequantized())


def _merged(place: Place) -> Tuner:
    """A copy of the tuner, on which PEFT has done the merge. So every method that it can merge is saved."""
    tuner = copy.deepcopy(place.tuner)
    try:
        with in_eval_mode(tuner):
            tuner.merge()
    except (NotImplementedError, RuntimeError, ValueError) as error:
        method = beyond_lora(place.tuner, place.adapters[0]) or "LoRA"
        raise IRError(f"{method} on {place.path!r} cannot be merged: {gist(error)} Use another adapter.") from None
    return tuner


def _merged_weight(place: Place) -> Tensor:
    tuner = _merged(place)
    with in_eval_mode(tuner):
        return _weight_of(tuner.base_layer, tuner)


def _merged_bias(place: Place, ties: Mapping[str, tuple[str, ...]]) -> dict[str, Tensor]:
    """By its key, if the merge changes it. What can't be merged is found out here, before anything is written."""
    if not any(beyond_lora(place.tuner, name) for name in place.adapters):
        return {}
    old, new = (getattr(layer, "bias", None) for layer in (place.layer, _merged(place).base_layer))
    if old is None or new is None or torch.equal(gathered(old), gathered(new)):
        return {}
    if ties[key := join(place.path, "bias")][1:]:
        raise IRError(f"the adapter changes the bias of {place.path!r}, which other layers share. Use plain LoRA.")
    return {key: gathered(new)}
