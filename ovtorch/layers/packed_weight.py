"""The `weight` of a packed layer."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from ovtorch.ir.errors import IRError


class PackedView(Tensor):
    """A weight's shape, dtype and device at no cost. Computing with it unpacks it; writing to it would be lost."""

    unpack: Callable[[], Tensor]

    def __new__(cls, shape: Sequence[int], like: Tensor, unpack: Callable[[], Tensor]) -> "PackedView":
        view = Tensor._make_wrapper_subclass(cls, shape, dtype=like.dtype, device=like.device)
        view.unpack = unpack
        return view

    @classmethod
    def on_cpu(cls, shape: Sequence[int], unpack: Callable[[], Tensor]) -> "PackedView":
        return cls(shape, torch.empty(0, dtype=torch.float32, device="cpu"), unpack)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        if func._schema.is_mutable and isinstance(args[0], cls):
            refuse_write()
        if func is torch.ops.aten.detach.default:
            return cls(args[0].shape, args[0], args[0].unpack)
        args, kwargs = tree_map_only(cls, lambda view: view.unpack().detach().contiguous(), (args, kwargs or {}))
        result = func(*args, **kwargs)
        return tree_map_only(Tensor, _read_only, result) if func.is_view else result

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "data" or (name == "requires_grad" and value):
            refuse_write()
        super().__setattr__(name, value)

    def __setitem__(self, index: Any, value: Any) -> None:
        refuse_write()

    def requires_grad_(self, mode: bool = True) -> Tensor:
        return refuse_write() if mode else self

    def numpy(self, *, force: bool = False) -> Any:
        return self.clone().numpy(force=force)

    def tolist(self) -> Any:
        return self.clone().tolist()

    def __repr__(self) -> str:  # type: ignore[override]
        return repr(self.clone())


def _read_only(tensor: Tensor) -> PackedView:
    return PackedView(tensor.shape, tensor, lambda: tensor)


def refuse_write() -> NoReturn:
    raise IRError(
        "a packed weight cannot be changed. Load the model with quantized='trainable' or 'float'. Adapters need no "
        "merge: pass the PEFT model to ovtorch.save as it is."
    )
