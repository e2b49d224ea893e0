"""transformers' own model with the weights of an IR, including those that the converter folded or dropped."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from ovtorch.ir.errors import IRError, gist
from ovtorch.pretrained.base import IRPreTrainedModel
from ovtorch.pretrained.unfolding import adds_one, unscale_last_norm, unscaled_biases


@dataclass
class Restored:
    """A model of transformers' own class, and the weights that didn't simply carry over, by key.

    Attributes:
        restored: the IR had them in another form, or without their name.
        dropped: the IR doesn't have them. They are zero, or one in a norm's scale.
        left_out: the IR's weights that the model has no place for.
    """

    model: PreTrainedModel
    restored: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)


def stock_class(model: IRPreTrainedModel) -> Any:
    if model.config.model_type not in model.architectures:
        raise IRError(
            f"transformers has no {model.kind} class for the model type {model.config.model_type!r}, and no code "
            "from the folder is run. Use `ovtorch export -o net.py` for a PyTorch model without transformers."
        )
    return getattr(transformers, type(model).__name__)


@torch.no_grad()
def restore(model: IRPreTrainedModel, example: Mapping[str, Tensor]) -> Restored:
    """`model` has float weights, whose memory the result may share. `example` is a call's arguments."""
    state = model.state_dict()
    stock, report = _loaded(model, state)
    misfits = {key for key, *_ in report["mismatched_keys"]}
    missing, unscaled = misfits.union(report["missing_keys"]), unscaled_biases(model)
    loose = {
        key: unscaled.get(key, x) for key, x in state.items() if key in misfits or key in report["unexpected_keys"]
    }
    fixed = {key: x for key, x in model.named_buffers() if key not in state and x.is_floating_point() and x.numel() > 1}
    result = Restored(stock)
    _fill(result, missing, loose, fixed)
    # A key that transformers has renamed can't be looked up in `state`, but is still to be named.
    result.left_out = sorted({*loose, *(key for key in report["unexpected_keys"] if key not in state)})
    for path, layer in stock.named_modules():
        if f"{path}.weight" not in result.dropped and adds_one(layer):
            layer.weight = nn.Parameter(layer.weight - 1)
            result.restored.append(f"{path}.weight")
    if model.can_generate():
        result.restored += unscale_last_norm(stock, model, example)
    return result


def _loaded(model: IRPreTrainedModel, state: Mapping[str, Tensor]) -> tuple[PreTrainedModel, dict[str, Any]]:
    """transformers' own loading follows the renamings between the release that exported and the installed one."""
    config, state = deepcopy(model.config), dict(state)
    config._attn_implementation = None  # for the architecture to choose
    if (head := model.get_output_embeddings()) is not None and not config.is_encoder_decoder:
        config.tie_word_embeddings = head.weight is model.get_input_embeddings().weight
    try:
        with torch.device("meta"):
            outline = stock_class(model)(deepcopy(config))
        for path, layer in outline.named_modules():
            if isinstance(layer, Conv1D) and f"{path}.weight" in state:
                state[f"{path}.weight"] = state[f"{path}.weight"].T.contiguous()
        options = {"dtype": torch.float32, "output_loading_info": True, "ignore_mismatched_sizes": True}
        return stock_class(model).from_pretrained(None, config=config, state_dict=state, **options)
    except (ImportError, RuntimeError, ValueError) as error:
        raise IRError(f"transformers can't build this model: {gist(error)}. Check the folder's config.json.") from error


def _fill(result: Restored, missing: set[str], loose: dict[str, Tensor], fixed: dict[str, Tensor]) -> None:
    """Give each missing weight its values. Those that it takes leave `loose` or `fixed`."""
    held = result.model.state_dict(keep_vars=True)
    done = {tensor for key, tensor in held.items() if key not in missing}  # and so those that are tied to them
    for key, tensor in held.items():
        if tensor in done:
            continue
        done.add(tensor)
        path, _, name = key.rpartition(".")
        owner = result.model.get_submodule(path)
        values: Tensor | None
        if isinstance(owner, nn.modules.batchnorm._BatchNorm):  # the layer before it has all of it, also as a bias
            bias = _take(key, tensor, loose) if name == "bias" else None
            neutral = {"weight": 1, "running_var": 1 - owner.eps}.get(name, 0)
            values = torch.full_like(tensor, neutral) if bias is None else bias
        elif (values := _take(key, tensor, loose)) is None:
            values = _take(key, tensor, fixed)
        if values is None:
            tensor.fill_(1 if name == "weight" and tensor.ndim == 1 and not adds_one(owner) else 0)
            result.dropped.append(key)
        else:
            tensor.copy_(values.reshape(tensor.shape))
            result.restored.append(key)


def _take(key: str, weight: Tensor, candidates: dict[str, Tensor]) -> Tensor | None:
    """Take out the nearest tensor that fits a weight, from no further away than the siblings of its module."""
    path = key.split(".")[:-1]

    def nearness(other: str) -> int:
        return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(path, other.split("."), strict=False))))

    near = sorted((other for other in candidates if nearness(other) >= len(path) - 1), key=nearness, reverse=True)
    for other in near:
        is_alike = weight.squeeze().ndim > 1 or other.endswith("bias") == key.endswith("bias")
        if is_alike and candidates[other].squeeze().shape == weight.squeeze().shape:
            return candidates.pop(other)
    # Optimum splits the experts' gate and up projections, which transformers keeps in one tensor.
    halves = [other for other in near if other.split(".")[:-1] == path]
    if weight.ndim == 3 and [candidates[half].shape for half in halves] == [part.shape for part in weight.chunk(2, 1)]:
        return torch.cat([candidates.pop(half) for half in halves], 1)
    return None
