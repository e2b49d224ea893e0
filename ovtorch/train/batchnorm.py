"""`restore_batchnorm`: put back the BatchNorm that the converter folded into the convolutions."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ovtorch.graph.detectors.heads import Yolo
from ovtorch.graph.edits.batchnorm import insert_batchnorm, is_restored
from ovtorch.graph.query import CONVOLUTIONS
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Node, Value
from ovtorch.lower.naming.paths import layer_path
from ovtorch.nn.channels_last import training_channels_last
from ovtorch.nn.dry_run import dry_run
from ovtorch.nn.introspection import blueprint_of, sites_of
from ovtorch.nn.module import IRModule
from ovtorch.nn.rebuild import rebuild
from ovtorch.nn.snapshot import snapshot, unwrap

_NORMS = ("BatchNormInference", "MVN", "GroupNormalization")
_ACTIVATIONS = ("Relu", "PRelu", "Clamp", "Elu", "Gelu", "HSwish", "Mish", "Swish")
_Convolution = nn.modules.conv._ConvNd
_BatchNorm = nn.modules.batchnorm._BatchNorm


def restore_batchnorm(model: nn.Module, batches: Iterable[Any]) -> IRModule:
    """A copy of `model` with a BatchNorm behind each convolution, which makes it train as the original network did.

    In eval mode the copy computes what `model` does, and `save` folds the BatchNorm layers in again. Heads, frozen
    convolutions and those with one output pixel get none. BatchNorm layers that the file holds learn statistics again.

    Args:
        model: a model from `load`.
        batches: a few batches of training inputs, each a tensor or array, a sequence in file order or a mapping by
            name. Targets that follow the inputs, as a DataLoader yields them, are ignored.

    Raises:
        IRError: the model has no convolution to train, or `batches` is empty or gives values that are not finite.
    """
    old = unwrap(model)
    if isinstance(batches, Tensor | np.ndarray | Mapping):
        batches = [batches]
    if not isinstance(batches, Iterable) and not hasattr(batches, "__getitem__"):
        raise IRError(f"batches must be an iterable of model inputs, not a {type(batches).__name__}.")
    convolutions: dict[Node, Any] = {
        node: (_norm_name(node, path), old.get_submodule(path).out_channels)
        for node, path in folded_convolutions(old).items()
    }
    norms = _layer_paths(old, _BatchNorm).items()
    trained = [node.id for node, path in norms if any(p.requires_grad for p in old.get_submodule(path).parameters())]
    graph = insert_batchnorm(snapshot(old), {node.id: norm for node, norm in convolutions.items()}, trained)
    if not any(map(is_restored, graph)):
        raise IRError(
            "the model has no trainable convolution that BatchNorm could follow. Train it as it is; "
            "if its weights are quantized, load it with quantized='trainable' or 'float'."
        )
    new = rebuild(old, graph)
    _calibrate(new, batches)
    return new


def folded_convolutions(model: IRModule) -> dict[Node, str]:
    """The convolutions that get a BatchNorm: the last IR layer of each, which may be its bias, and its module path."""
    view, found = blueprint_of(model).view, {}
    hidden = {node.id for node in view.graph if node.type in (*CONVOLUTIONS, "MatMul", *_ACTIVATIONS)}
    if isinstance(yolo := blueprint_of(model).detector, Yolo):
        hidden &= view.graph.upstream(branch.layer for branch in yolo.branches)  # what follows only decodes boxes
    for node, path in _layer_paths(model, _Convolution).items():
        output, pixels = Value(node.id), node.outputs[0].shape[2:]
        is_head = hidden.isdisjoint(view.downstream([output]))
        is_normalized = all(reader.type in (*_NORMS, "ShapeOf") for reader, _ in view.readers[output])
        is_pooled = bool(pixels) and all(size == 1 for size in pixels)  # a batch holds too few values per channel
        is_trained = any(p.requires_grad and p.ndim > 1 for p in model.get_submodule(path).parameters())
        if is_trained and not (is_head or is_normalized or is_pooled):
            found[node] = path
    return found


def _layer_paths(model: IRModule, kind: type[nn.Module]) -> dict[Node, str]:
    """The modules of this kind outside loops and branches, by the last IR layer that each computes."""
    outer = set(blueprint_of(model).graph)
    sites = (site for site in sites_of(model) if site.nodes[-1] in outer and not site.is_inline)
    return {site.nodes[-1]: site.path for site in sites if isinstance(model.get_submodule(site.path), kind)}


def _norm_name(node: Node, path: str) -> str:
    """A layer's name decides its module's path. This gives the original one if the converter left it on the bias."""
    scope, own = layer_path(node.name), tuple(path.split("."))
    if scope and (scope == own or scope[:-1] != own[:-1]):
        scope = (*own[:-1], f"{own[-1]}_bn")
    return (
        f"__module.{'.'.join(scope)}/aten::batch_norm/BatchNormInference" if scope else f"BatchNormInference_{node.id}"
    )


@torch.no_grad()
def _calibrate(model: IRModule, batches: Iterable[Any]) -> None:
    """Give each restored BatchNorm the statistics of its input, and the scale and shift that leave its output alone."""
    norms: dict[Node, Any] = {
        node: model.get_submodule(path) for node, path in _layer_paths(model, _BatchNorm).items() if is_restored(node)
    }
    seen = _observe(model, list(norms.values()), batches)
    for node, norm in norms.items():
        if not seen[norm]:
            raise IRError("batches is empty. Pass a few batches of training inputs.")
        counts, variances, means = (torch.stack(column) for column in zip(*seen[norm], strict=True))
        shares = (counts / counts.sum())[:, None]
        mean = (shares * means).sum(0)
        variance = (shares * (variances + (means - mean).square())).sum(0)
        if not variance.isfinite().all():
            source = blueprint_of(model).graph.producer(node.inputs[0])
            raise IRError(f"the batches give NaN or infinite values at {source.label}. Check their values and range.")
        slope = _exact(norm.weight) / (_exact(norm.running_var) + norm.eps).sqrt()
        offset = _exact(norm.bias) - slope * _exact(norm.running_mean)
        # The statistics are stored first, so that scale and shift make up for their rounding in a 16-bit model.
        norm.running_mean.copy_(mean)
        norm.running_var.copy_(variance.clamp(max=torch.finfo(norm.running_var.dtype).max))
        norm.weight.copy_(slope * (_exact(norm.running_var) + norm.eps).sqrt())
        norm.bias.copy_(offset + slope * _exact(norm.running_mean))


def _observe(model: IRModule, norms: list[nn.Module], batches: Iterable[Any]) -> dict[nn.Module, list[Any]]:
    """For each norm and batch, the number of values per channel, their variance and their mean."""
    seen: dict[nn.Module, list[Any]] = {norm: [] for norm in norms}

    def record(found: list[Any], _: nn.Module, args: tuple[Tensor]) -> None:
        x, axes = args[0].float(), [0, *range(2, args[0].ndim)]
        mean = x.mean(axes, keepdim=True)
        variance, mean = (x - mean).square_().mean(axes), mean.flatten()  # `var_mean` takes several times as long
        found.append((torch.tensor(x.numel() / x.shape[1], dtype=torch.float64), _exact(variance), _exact(mean)))

    with (
        dry_run(model),
        training_channels_last(model, blueprint_of(model).graph, calibrates=True),
        ExitStack() as hooks,
    ):
        for norm in norms:
            hooks.enter_context(norm.register_forward_pre_hook(partial(record, seen[norm])))
        for batch in batches:
            model(*_inputs_in(batch, model))
            model.reset_state()
    return seen


def _inputs_in(batch: Any, model: IRModule) -> list[Any]:
    if isinstance(batch, Mapping):
        known = {name for spec in model.inputs for name in (spec.name, *spec.names)}
        return [{name: value for name, value in batch.items() if name in known} or batch]
    if isinstance(batch, tuple | list) and batch:
        nested = isinstance(batch[0], tuple | list | Mapping)
        return _inputs_in(batch[0], model) if nested else list(batch[: len(model.inputs)])
    return [batch]


def _exact(tensor: Tensor) -> Tensor:
    return tensor.cpu().double()
