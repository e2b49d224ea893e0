"""What a model does when it is cast or moved."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Self

import torch
from torch import Tensor, nn

from ovtorch.program.nodes import Path


class Castable(nn.Module):
    """Holds fixed constants, which follow the module's device but keep their values through casts and `to_empty`."""

    def __init__(self) -> None:
        super().__init__()
        self._dtype = torch.float32
        self._fixed: dict[Path, Tensor | None] = {}  # by path: the values of a buffer while it is on the meta device

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        before = {path: owner._buffers[path[-1]] for path in self._fixed if (owner := self._owner(path)) is not None}
        super()._apply(fn, recurse)
        for path, values in before.items():
            owner, parked = self._owner(path), self._fixed[path]
            if owner is None or values is None or (result := owner._buffers[path[-1]]) is None:
                continue
            values = parked if values.is_meta and parked is not None else values
            owner._buffers[path[-1]] = values.to(result.device)
            self._fixed[path] = values if result.is_meta else None
        self._dtype = fn(torch.empty(0, dtype=self._dtype, device="cpu")).dtype
        return self

    def _owner(self, path: Path) -> nn.Module | None:
        """The module that holds a fixed constant, unless someone has replaced it."""
        owner: Any = self
        for name in path[:-1]:
            owner = getattr(owner, name, None)
        return owner if isinstance(owner, nn.Module) and path[-1] in owner._buffers else None


@contextmanager
def keeping_ties(model: nn.Module) -> Iterator[None]:
    """Torch unties tensors on the way to and from the meta device, and in `load_state_dict(assign=True)`."""
    homes: dict[int, list[tuple[dict[str, Any], str]]] = {}
    for module in model.modules():
        tables: tuple[dict[str, Any], ...] = (module._parameters, module._buffers)
        for table in tables:
            for name, tensor in table.items():
                if tensor is not None:
                    homes.setdefault(id(tensor), []).append((table, name))
    yield
    for (first, first_name), *others in homes.values():
        for table, name in others:
            table[name] = first[first_name]


def move_the_rest(model: nn.Module, device: torch.device, dtype: torch.dtype, given: list[Tensor]) -> None:
    """Move and cast what `model` holds besides the tensors that it was `given`."""
    kept = {id(x) for tensor in given for x in (tensor, tensor.grad if tensor.is_leaf else None)}

    def move(tensor: Tensor) -> Tensor:
        if id(tensor) in kept:
            return tensor
        tensor = torch.empty_like(tensor, device=device) if tensor.is_meta else tensor
        return tensor.to(device, dtype if tensor.is_floating_point() else None)

    model._apply(move)


@contextmanager
def plain_torch() -> Iterator[None]:
    """Constants are read and folded on the CPU, in the file's precision, whatever the caller's context."""
    on_cpu = nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu")
    with on_cpu, torch.autocast("cpu", enabled=False), torch.inference_mode(False):
        yield
