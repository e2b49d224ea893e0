"""Reading a model's tensors without changing them."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from ovtorch.nn.casting import plain_torch


@contextmanager
def in_eval_mode(model: nn.Module) -> Iterator[None]:
    """In training mode, reading a weight can change it: spectral_norm takes a step of its power iteration."""
    training = [module for module in model.modules() if module.training]
    try:
        for module in training:
            module.training = False
        with plain_torch(), torch.no_grad(), torch.random.fork_rng(devices=[]):
            yield
    finally:
        for module in training:
            module.training = True


def gathered(tensor: Tensor) -> Tensor:
    tensor = tensor.detach()
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor  # sharded by FSDP
