"""How a run uses memory."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import nn

from ovtorch.kernels.heap import keeping_freed_memory
from ovtorch.tasks.language.folders import pretrained_in
from ovtorch.train.feeding.texts import TextExamples
from ovtorch.train.reporting import Note

_ON_THE_CPU = 1 << 30  # bytes of activations that a step may keep
_SHARE_OF_A_GPU = 0.2


@contextmanager
def checkpointing(model: nn.Module, data: Any, batch_size: int, device: torch.device, note: Note) -> Iterator[None]:
    """Inside the block, layers are computed again in the backward pass, if their activations would be too large."""
    inner = pretrained_in(model)
    if not isinstance(data, TextExamples) or inner.is_activation_checkpointing:
        yield
        return
    room = _SHARE_OF_A_GPU * torch.cuda.mem_get_info(device)[1] if device.type == "cuda" else _ON_THE_CPU
    if (size := _bytes_per_token(inner) * batch_size * data.longest) <= room:
        yield
        return
    note("memory", f"activation checkpointing, since a step would keep about {size / 1e9:.1f} GB")
    inner.activation_checkpointing_enable()
    inner.disable_input_require_grads()  # only reentrant checkpoints need those
    try:
        yield
    finally:
        inner.activation_checkpointing_disable()


def reusing_memory(data: Any, device: torch.device) -> AbstractContextManager[None]:
    """Not for texts, whose batches differ in size and would leave ever more gaps."""
    return keeping_freed_memory() if device.type == "cpu" and not isinstance(data, TextExamples) else nullcontext()


def _bytes_per_token(model: Any) -> int:
    """About what goes into and comes out of the linear layers. The logits are made a chunk at a time."""
    head = model.get_output_embeddings()
    layers = (layer for path, layer in model.named_modules() if isinstance(layer, nn.Linear) and "lora_" not in path)
    return 4 * sum(layer.in_features + layer.out_features for layer in layers if layer is not head)


def shared_weights(model: nn.Module) -> dict[int, Any]:
    """A memo for `deepcopy` by which the copy has the same storage. `own_trained_weights` must follow."""
    parameters = {id(weight): nn.Parameter(weight.data, weight.requires_grad) for weight in model.parameters()}
    return {id(buffer): buffer for buffer in model.buffers()} | parameters


def own_trained_weights(model: nn.Module) -> None:
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data = weight.data.clone()
