"""Whether a module still computes what its class says."""

from torch import nn


def is_plain(module: nn.Module) -> bool:
    """False if a user wrote, parametrized or hooked the module or one inside it."""
    return has_plain_forward(module) and all(child is None or is_plain(child) for child in module._modules.values())


def has_plain_forward(module: nn.Module) -> bool:
    """The same for the module alone, whatever its children are."""
    stock = type(module).__module__.startswith(("ovtorch.", "torch.nn.modules."))
    return stock and not (module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module))
