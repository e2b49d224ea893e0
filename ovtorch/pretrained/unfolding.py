"""Undoing the arithmetic that the converter did on weights in advance."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from ovtorch.graph.pattern import captures, match, op
from ovtorch.nn.introspection import blueprint_of
from ovtorch.nn.rebuild import parameter_of
from ovtorch.pretrained.base import IRPreTrainedModel

_scale, _bias = captures("scale bias")
_SCALED_LINEAR = op.MatMul(...) * _scale + _bias


def unscaled_biases(model: IRPreTrainedModel) -> dict[str, Tensor]:
    """The `b` of each `linear(x) * scale`, which the IR has as `x @ W * scale + b * scale`, by key."""
    keys, found = {parameter: key for key, parameter in model.named_parameters()}, {}
    for network in model.networks.values():
        view = blueprint_of(network).view
        for each in filter(None, (match(_SCALED_LINEAR, view, node) for node in view.graph)):
            consts = (view.trace_back(each[name], view.is_float_cast)[-1] for name in ("scale", "bias"))
            scale, bias = (parameter_of(network, const) for const in consts)
            if scale is not None and bias is not None and bias in keys and scale.numel() == bias.numel():
                found[keys[bias]] = (bias / scale.reshape(bias.shape)).nan_to_num(0, 0, 0)
    return found


def adds_one(layer: nn.Module) -> bool:
    """Whether this is a norm that scales by `1 + weight`, as Gemma's do. The IR has that sum."""
    weights = dict(layer.named_parameters())
    if not type(layer).__name__.endswith(("RMSNorm", "LayerNorm1P")) or "weight" not in weights:
        return False
    zeros = {name: torch.zeros_like(x) for name, x in weights.items()}
    return bool(torch.func.functional_call(layer, zeros, torch.rand_like(weights["weight"])[None, None]).any())


def unscale_last_norm(stock: PreTrainedModel, model: IRPreTrainedModel, example: Mapping[str, Tensor]) -> list[str]:
    """T5 multiplies its last norm's output by a number, which the IR has in that norm. Returns the changed keys."""
    ours, theirs = (each(**example).logits.double().flatten() for each in (model, stock))
    factor = float(theirs @ ours / (ours @ ours))
    if not factor > 0 or abs(factor - 1) < 1e-3 or (theirs - factor * ours).norm() > 1e-3 * theirs.norm():
        return []
    norms = (path for path, layer in stock.named_modules() if "Norm" in type(layer).__name__)
    norm = stock.get_submodule(path := list(norms)[-1])
    for name, parameter in list(norm.named_parameters()):
        setattr(norm, name, nn.Parameter(parameter / factor))
    return [f"{path}.{name}" for name, _ in norm.named_parameters()]
