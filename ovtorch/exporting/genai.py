"""A language model's adapters as the file that `openvino_genai.Adapter` takes, to switch on over the untuned folder."""

from collections.abc import Sequence

from torch import Tensor, nn

from ovtorch.exporting.companions import GENAI_ADAPTER
from ovtorch.graph.roles import weighted_layers
from ovtorch.layers.adapters import beyond_lora, is_tuner
from ovtorch.nn.adapted import Place, low_rank_at, places_in
from ovtorch.nn.introspection import blueprint_of, has_state
from ovtorch.nn.module import IRModule
from ovtorch.nn.tensors import in_eval_mode

_PREFIX = "base_model.model."  # PEFT's, which LLMPipeline takes off
_PLAIN_STARTS = (True, False, "gaussian", "orthogonal", "eva")  # the others move a part of each weight to its adapter


def adapter_files(outer: nn.Module, models: Sequence[IRModule]) -> tuple[dict[str, bytes], list[str]]:
    """The file, by its name, if PEFT has adapted `outer`, whose one IR is a language model; and any notice."""
    if len(models) != 1 or not any(map(is_tuner, (model := models[0]).modules())):
        return {}, []
    if not (has_state(model) and any("input_ids" in (spec.name, *spec.names) for spec in model.inputs)):
        return {}, []
    places = list(places_in(model))
    if not any(place.adapters for place in places):
        return {}, []
    if obstacle := _obstacle(outer, model, places):
        return {}, [f"The folder has the tuned model, but no {GENAI_ADAPTER}: GenAI's adapters can't hold {obstacle}."]
    from safetensors.torch import save  # it comes with PEFT

    tensors: dict[str, Tensor] = {}
    names = [node.name for node in weighted_layers(blueprint_of(model).view)]
    with in_eval_mode(model):
        for place in places:
            if factors := low_rank_at(place):
                # GenAI adapts each layer whose name contains the key. It has no scaling of its own: that is in `up`.
                is_clear = [name for name in names if place.path in name] == [place.node.name]
                key = _PREFIX + (place.path if is_clear else place.node.name)
                tensors |= {f"{key}.lora_A.weight": factors.down.cpu(), f"{key}.lora_B.weight": factors.up.cpu()}
    return {GENAI_ADAPTER: save(tensors)} if tensors else {}, []


def _obstacle(outer: nn.Module, model: IRModule, places: list[Place]) -> str | None:
    for place in places:
        if method := next(filter(None, (beyond_lora(place.tuner, name) for name in place.adapters)), None):
            return method
        if (place.adapters or "branch_up" in place.layer._parameters) and not isinstance(place.layer, nn.Linear):
            return f"the adapter on {place.path!r}"
        if place.is_copy:
            return "modules_to_save"
    for config in getattr(outer, "peft_config", {}).values():
        if (start := getattr(config, "init_lora_weights", True)) not in _PLAIN_STARTS:
            return f"init_lora_weights={start!r}"
        if getattr(config, "bias", "none") != "none":
            return "trained biases"
    trained = (key for key, tensor in model.named_parameters() if tensor.requires_grad)
    return next((f"the trained {key!r}" for key in trained if ".lora_" not in key and ".branch_" not in key), None)
