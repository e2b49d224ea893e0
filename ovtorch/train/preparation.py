"""What a published model needs before it trains well. Each step says what it did."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor, nn

from ovtorch.graph.edits.batchnorm import is_restored
from ovtorch.graph.query import QUANTIZERS
from ovtorch.graph.roles import matches_glob
from ovtorch.ir.errors import IRError, suggest
from ovtorch.layers.quantized import is_packed
from ovtorch.nn.introspection import blueprint_of, require_editable
from ovtorch.nn.module import IRModule
from ovtorch.nn.quantization_summary import describe_quantization
from ovtorch.nn.rebuild import free_batch, rebuild
from ovtorch.nn.trainable import with_parents
from ovtorch.train.batches import Batch
from ovtorch.train.batchnorm import folded_convolutions, restore_batchnorm
from ovtorch.train.learner import fixed_batch

Note = Callable[[str, str], None]
"""Takes a topic and what was chosen about it."""

_LEAST_BATCHNORM_ROWS = 8
_LARGEST_LR = 1e-3


def trainable_copy(model: nn.Module, rows: int, note: Note) -> nn.Module:
    """A copy that takes batches of `rows` and whose weights can take small steps."""
    given = model
    if isinstance(model, IRModule):
        require_editable(model)
    if isinstance(model, IRModule) and is_packed(model):
        model = rebuild(model, quantized="trainable")
        note("quantization", "training through the quantizers; the weights are saved in the file's form again")
    if isinstance(model, IRModule) and (size := fixed_batch(model)) and (size, rows) != (1, 1):
        try:
            model = free_batch(model)
            note("batch", f"freed from the file's size of {size}")
        except IRError as error:
            if size != 1:
                raise
            note("batch", f"run one example at a time, since {error}")
    model = copy.deepcopy(model) if model is given else model
    if any(p.requires_grad and p.dtype in (torch.float16, torch.bfloat16) for p in model.parameters()):
        model.float()
        note("weights", "cast to float32, since 16 bits would lose the updates; mixed_precision computes in 16 bits")
    return model


def has_quantized_weights(model: IRModule) -> bool:
    return bool(describe_quantization(model)["weights"])


def freeze_matching(model: nn.Module, globs: Sequence[str], note: Note) -> None:
    """A glob matches a parameter's name or a module above it. One that starts with "!" thaws again."""
    parameters = dict(model.named_parameters(remove_duplicate=False))
    paths = {name: with_parents(name) for name in parameters}
    for glob in globs:
        pattern = glob.removeprefix("!")
        if not (names := [name for name in parameters if any(matches_glob(path, pattern) for path in paths[name])]):
            known = (path for above in paths.values() for path in above)
            raise IRError(f"cannot freeze {glob!r}: it matches no parameter or module. {suggest(pattern, known)}")
        for name in names:
            parameters[name].requires_grad_(glob != pattern)
    if not (trained := _count(model)):
        remedy = "Its weights are packed: load it with quantized='trainable'." if is_packed(model) else "Freeze less."
        raise IRError(f"the model has nothing to train. {remedy}")
    if globs:
        note("frozen", f"all but {trained:,} of {sum(p.numel() for p in model.parameters()):,} weights")


def _count(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad)


def needs_batchnorm(model: nn.Module, sample: Batch) -> bool:
    """Whether the model looks like a network that was trained with BatchNorm, and these batches can feed that."""
    if not isinstance(model, IRModule) or fixed_batch(model) or sample.rows < _LEAST_BATCHNORM_ROWS:
        return False
    graph = blueprint_of(model).graph
    types = {node.type for node in graph}
    if has_quantized_weights(model) or types & {*QUANTIZERS, "MVN", "GroupNormalization"}:
        return False  # it has norms of its own, or quantizer ranges that are made for folded weights
    target = sample.target
    if isinstance(target, Tensor) and target.is_floating_point() and target.ndim == 4 and min(target.shape[2:]) > 1:
        return False  # networks that make images are trained without it
    return not _has_restored_batchnorm(model) and len(folded_convolutions(model)) > 1


def with_batchnorm(model: nn.Module, batches: Iterable[Batch], note: Note) -> nn.Module:
    model = restore_batchnorm(model, [batch.kwargs or batch.args for batch in batches])
    count = sum(is_restored(node) for node in blueprint_of(model).graph)
    note("BatchNorm", f"restored behind {count} convolutions; saving folds it in again")
    return model


def _has_restored_batchnorm(model: nn.Module) -> bool:
    loaded = (module for module in model.modules() if isinstance(module, IRModule))
    return any(is_restored(node) for module in loaded for node in blueprint_of(module).graph)


def default_lr(model: nn.Module) -> float:
    """BatchNorm makes a network indifferent to the scale of its weights. Without it, larger ones need smaller steps.

    The rule gives the rates that are customary for BERT (5e-5), MiniLM (1e-4) and adapters (1e-3).
    """
    if _has_restored_batchnorm(model):
        return _LARGEST_LR
    return float(f"{min(_LARGEST_LR, 0.5 / math.sqrt(_count(model))):.1g}")


def default_epochs(steps_per_epoch: int) -> int:
    """Small data needs more passes to make enough steps."""
    return min(max(math.ceil(300 / steps_per_epoch), 3), 30)
