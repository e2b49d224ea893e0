"""The processes and the device of a run, as `accelerate launch` or `torchrun` set them up."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, PartialState
from accelerate.state import AcceleratorState, GradientState
from accelerate.utils import parse_flag_from_env, patch_environment

from ovtorch.ir.errors import IRError

# Checkpoints, the best epoch and `save` need whole weights, so any sharding is left to train/sharding.py.
_SHARDING = ("ACCELERATE_USE_FSDP", "ACCELERATE_USE_DEEPSPEED", "ACCELERATE_USE_MEGATRON_LM")


def join_processes(device: torch.device | str | None) -> tuple[PartialState, torch.device]:
    """This process among those that a launcher started, and its device."""
    try:
        wanted = None if device is None else torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError):
        raise IRError(f"there is no device {str(device)!r} here. Leave it out to use what there is.") from None
    # `accelerate launch --cpu` sets this variable, which PartialState doesn't read.
    wants_cpu = parse_flag_from_env("ACCELERATE_USE_CPU") or ("LOCAL_RANK" in os.environ and str(wanted) == "cpu")
    processes = PartialState(cpu=wants_cpu or not torch.accelerator.is_available())
    own = processes.device if wanted is None or processes.num_processes > 1 else wanted
    return processes, torch.device("cpu") if own.type == "cpu" else own


@contextmanager
def own_accelerator(device: torch.device, mixed_precision: str | None, accumulation: int) -> Iterator[Accelerator]:
    """Accelerate keeps one set of settings for each process. This run's replace the caller's inside the block."""
    states = [AcceleratorState, GradientState, *([] if torch.distributed.is_initialized() else [PartialState])]
    callers = [dict(state._shared_state) for state in states]
    for state in states:
        state._shared_state.clear()
    try:
        with patch_environment(**dict.fromkeys(_SHARDING, "false")):
            accelerator = Accelerator(
                device_placement=False,
                mixed_precision=mixed_precision,
                gradient_accumulation_steps=accumulation,
                cpu=device.type == "cpu",
                kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
            )
        yield accelerator
    finally:
        for state, settings in zip(states, callers, strict=True):
            state._shared_state.clear()
            state._shared_state.update(settings)
