"""torch's own views and copies in a plan."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from ovtorch.kernels.native import layout, operands
from ovtorch.kernels.native.kernel import Allocate
from ovtorch.kernels.native.plan import Planner, Unplannable

_RESHAPES = (Tensor.reshape, Tensor.flatten)


class Movement(TorchFunctionMode):
    """Inside it, views of the planner's tensors are free, and what would copy them becomes steps.

    `allocate` is for the result of a `torch.cat`.
    """

    def __init__(self, planner: Planner, allocate: Allocate, *, prefers_channels_last: bool) -> None:
        super().__init__()
        self.planner, self.allocate, self.prefers_channels_last = planner, allocate, prefers_channels_last

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.cat:
            return self._concatenated(*args)
        if func is F.pad:
            return self._padded(*args)
        result = func(*args, **kwargs or {})
        if not isinstance(result, Tensor) or self.planner.owns(result):
            return result
        if func not in _RESHAPES:
            raise Unplannable
        return self._reshaped(args[0], result.shape)

    def _reshaped(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        grid = self.planner.grid_of(x)
        y = self.planner.new(shape, None, grid, x.dtype)
        target = y.view(x.shape)
        if self.prefers_channels_last and len(shape) == 4:
            image = self.planner.new(shape, operands.channels_last(4, 1), grid, x.dtype)
            with suppress(RuntimeError):  # the reshape crosses the channels' bounds
                y, target = image, image.view(x.shape)
        layout.copy(self.planner, x, target)
        return y

    def _concatenated(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        shape = list(parts[0].shape)
        shape[axis] = sum(part.size(axis) for part in parts)
        is_image = len(shape) == 4 and axis % 4 == 1
        order = operands.channels_last(4, 1) if is_image else operands.memory_order(max(parts, key=Tensor.numel))
        y = self.allocate(shape, order)
        for part, place in zip(parts, y.split([part.size(axis) for part in parts], axis), strict=True):
            if part.shape != place.shape:
                raise Unplannable
            if not _is_same_view(part, place):
                layout.move(self.planner, part, place)
        return y

    def _padded(self, x: Tensor, pads: Sequence[int]) -> Tensor:
        """With zeros."""
        planner, shape = self.planner, list(x.shape)
        amounts = dict(zip(range(x.ndim - 1, -1, -1), zip(pads[::2], pads[1::2], strict=True), strict=False))
        for axis, (before, after) in amounts.items():
            shape[axis] += before + after
        grid = planner.grid_of(x)
        y = inside = planner.new(shape, operands.memory_order(x), grid if grid and grid.has_zero else None)
        for axis, (before, after) in amounts.items():
            x = x.narrow(axis, max(-before, 0), x.size(axis) + min(before, 0) + min(after, 0))
            inside = inside.narrow(axis, max(before, 0), x.size(axis))
        if inside.shape != y.shape:
            layout.clear(planner, y)
        layout.move(planner, x, inside)
        return y


def _is_same_view(x: Tensor, y: Tensor) -> bool:
    is_at_same_place = x.untyped_storage() is y.untyped_storage() and x.storage_offset() == y.storage_offset()
    return is_at_same_place and x.stride() == y.stride()
