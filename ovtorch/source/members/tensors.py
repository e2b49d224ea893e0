"""The calls that make tensors in `__init__`."""

import hashlib
from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor, nn

from ovtorch.lower.context import shortest
from ovtorch.program.nodes import Call, call
from ovtorch.source import templates
from ovtorch.source.names import Names
from ovtorch.source.parts import Numbers, Size

_SPELLED_OUT = 16  # up to so many elements, a constant is written as its numbers


def placeholder(tensor: Tensor, name: str, sizes: list[Any] | None = None) -> Call:
    """A parameter or buffer whose values `load` reads."""
    if sizes is None:
        is_vector = sum(size > 1 for size in tensor.shape) == 1
        sizes = [Size(size, "width" if is_vector else "size") if size > 1 else size for size in tensor.shape]
    fill = torch.ones if name.startswith(("weight", "scale")) and tensor.is_floating_point() else torch.zeros
    return call(nn.Parameter if isinstance(tensor, nn.Parameter) else nn.Buffer, _filled(fill, sizes, tensor.dtype))


class Tables(dict[str, Tensor]):
    """The fixed constants that are stored beside the weights, by name."""

    def __init__(self) -> None:
        self._names = Names()

    def buffer(self, tensor: Tensor, stem: str) -> Call:
        if tensor.is_meta or not (values := _spelled(tensor.cpu())):
            self[name := self._names.of(contents_of(tensor), stem)] = tensor
            values = call(templates.constant, name)
        return call(nn.Buffer, values, persistent=False)


def contents_of(tensor: Tensor) -> Hashable:
    """It is equal for equal tensors."""
    if tensor.is_meta:
        return tensor
    flat = tensor.detach().cpu().reshape(-1).clone(memory_format=torch.contiguous_format)
    return tensor.shape, tensor.dtype, hashlib.sha256(flat.view(torch.uint8).numpy().data).digest()


def _filled(fill: Any, sizes: list[Any], dtype: torch.dtype) -> Call:
    return call(fill, *(sizes or [()]), **({} if dtype == torch.float32 else {"dtype": dtype}))


def _spelled(tensor: Tensor) -> Call | None:
    flat = tensor.reshape(-1)
    if tensor.is_floating_point() and tensor.itemsize == 1:
        return None
    for fill, value in ((torch.zeros, 0), (torch.ones, 1)):
        if bool((flat == value).all()):
            return _filled(fill, list(tensor.shape), tensor.dtype)
    if tensor.dtype in (torch.int32, torch.int64) and len(flat) > 3 and flat.tolist() == list(range(len(flat))):
        made, usual = call(torch.arange, len(flat)), torch.int64
    elif len(flat) <= _SPELLED_OUT:
        numbers = [shortest(x) if tensor.dtype == torch.float32 else x for x in flat.tolist()]
        made, usual = call(torch.tensor, Numbers(numbers) if tensor.ndim else numbers[0]), torch.tensor(numbers).dtype
    else:
        return None
    made = made if tensor.dtype == usual else call(made.target, *made.args, dtype=tensor.dtype)
    return call(Tensor.view, made, *tensor.shape) if tensor.ndim > 1 else made
