"""Keeping the ranges of a model's activation quantizers in step with the activations that training gives."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TypeGuard, cast

import torch
from torch import Tensor, nn

from ovtorch.layers.quantizers import ActivationQuantizer

_MOMENTUM = 0.1
_ENDS = ("input_low", "input_high", "output_low", "output_high")
_LEAST_SHARE = 1e-3  # of the widest range of a tensor, for that of a silent channel


class MovingRanges:
    """Each range moves towards the extremes of the latest batch, and keeps the form that the runtime's kernels rely on.

    Ranges that are equal stay so, as those before a Concat must. A symmetric range stays symmetric, and zero
    stays a level.
    """

    def __init__(self, model: nn.Module) -> None:
        self._quantizers = {path: each for path, each in model.named_modules() if _can_move(each)}
        equals = defaultdict(list)
        for quantizer in self._quantizers.values():
            ends = quantizer.input_low.flatten().tolist(), quantizer.input_high.flatten().tolist()
            equals[quantizer.rounding, quantizer.input_low.shape, *map(tuple, ends)].append(quantizer)
        self._groups = [_Group(quantizers) for quantizers in equals.values()]

    def __len__(self) -> int:
        return len(self._quantizers)

    def buffers(self) -> dict[str, Tensor]:
        """By their keys in the model's `state_dict`."""
        return {f"{path}.{end}": getattr(each, end) for path, each in self._quantizers.items() for end in _ENDS}

    @contextmanager
    def observing(self) -> Iterator[None]:
        with ExitStack() as hooks:
            for group in self._groups:
                for quantizer in group.quantizers:
                    hooks.enter_context(quantizer.register_forward_pre_hook(partial(_observe, group)))
            yield

    def step(self) -> None:
        """Call it after the backward pass, which needs the ranges that the forward pass had."""
        for group in self._groups:
            group.step()


class _Group:
    def __init__(self, quantizers: list[ActivationQuantizer]) -> None:
        self.quantizers, self.seen = quantizers, list[Tensor]()
        low, high = quantizers[0].input_low.float(), quantizers[0].input_high.float()
        self._steps = cast(int, quantizers[0].rounding.target) - 1
        self._has_zero_point = (low < 0) & ((low + high).abs() > 1.5 * (high - low) / self._steps)

    @torch.no_grad()
    def step(self) -> None:
        if not self.seen:
            return
        old_low, old_high = self.quantizers[0].input_low.float(), self.quantizers[0].input_high.float()
        below, above = torch.stack(self.seen).amax(0).relu().nan_to_num(0, 0).reshape(2, *old_low.shape)
        self.seen.clear()
        below = below.where(old_low < 0, 0)
        above = above.where(self._has_zero_point, above.maximum(below))
        high = old_high.lerp(above, _MOMENTUM).clamp_min(_LEAST_SHARE * old_high.max())
        low = old_low.lerp(-below, _MOMENTUM)
        # Rounded outwards, since small moves would otherwise be undone in each step.
        zero_point = (self._steps * low / (low - high) - 1e-3).ceil().clamp(1, self._steps - 1)
        low = (high * zero_point / (zero_point - self._steps)).where(self._has_zero_point, old_low * high / old_high)
        for quantizer in self.quantizers:
            for name, end in zip(_ENDS, (low, high) * 2, strict=True):
                getattr(quantizer, name).copy_(end)


def _observe(group: _Group, quantizer: nn.Module, args: tuple[Tensor, ...]) -> None:
    """What no trained weight leads to, such as the image itself, keeps its range."""
    if quantizer.training and args[0].requires_grad:
        x, shape = args[0].detach(), group.quantizers[0].input_low.shape
        axes = [axis for axis, size in enumerate((*[1] * (x.ndim - len(shape)), *shape)) if size == 1]
        group.seen.append(torch.stack([-x.amin(axes), x.amax(axes)]).float())


def _can_move(module: nn.Module) -> TypeGuard[ActivationQuantizer]:
    """Whether it only rounds, to a range around zero that is its own and that the user isn't training."""
    if not isinstance(module, ActivationQuantizer) or not module.state_dict().keys() >= set(_ENDS):
        return False
    low, high, output_low, output_high = ends = [getattr(module, end) for end in _ENDS]
    is_plain = torch.equal(low, output_low) and torch.equal(high, output_high) and low.shape == high.shape
    return is_plain and not any(end.requires_grad for end in ends) and bool(((low <= 0) & (high > 0)).all())
