"""FSDP for a language model: each process keeps a part of its float weights, their gradients and AdamW's moments."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import parse_flag_from_env
from torch import Tensor, nn

from ovtorch.nn.tensors import gathered
from ovtorch.pretrained.layout import TransformerLayer
from ovtorch.train.feeding.network import Network
from ovtorch.train.feeding.texts import TextExamples
from ovtorch.train.memory import shared_weights

TOPIC = "sharding"
_LARGE = 1_000_000_000  # float weights; below that, a copy in each process is faster


def wants_sharding(model: nn.Module, data: Any, processes: Accelerator) -> bool:
    if processes.num_processes == 1 or not isinstance(data, TextExamples):
        return False
    return parse_flag_from_env("ACCELERATE_USE_FSDP") or sum(weight.numel() for weight in model.parameters()) >= _LARGE


def sharded(network: Network, device: torch.device) -> Network:
    """A copy on `device`, which never holds all of it. FSDP can't be undone, so `network` stays to take the result."""
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    model = copy.deepcopy(network.model, shared_weights(network.model))
    mesh = init_device_mesh(device.type, (torch.distributed.get_world_size(),))
    layers = [each for each in model.modules() if isinstance(each, TransformerLayer)]
    # The network is the root, since a task may call the model's parts, or let it generate.
    for module in (*layers, root := Network(model, tasks=network.tasks)):
        fully_shard(module, mesh=mesh, reshard_after_forward=True)
    return root.to(device)


def is_sharded(tensor: Tensor) -> bool:
    return hasattr(tensor, "device_mesh")


def whole(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Copies on the CPU. If they are sharded, all processes must ask at once."""
    return {name: gathered(tensor.detach()).to("cpu", copy=True) for name, tensor in tensors.items()}


def placed_like(parameter: Tensor | None, values: Tensor) -> Tensor:
    """This process's part of `values`, if they are for a sharded parameter and of its shape."""
    if parameter is None or not is_sharded(parameter) or values.shape != parameter.shape:
        return values
    from torch.distributed.tensor import distribute_tensor

    like: Any = parameter
    return distribute_tensor(values, like.device_mesh, like.placements, src_data_rank=None)
