"""Keeping the ranges of a model's activation quantizers in step with the activations that training gives."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TypeGuard, cast

import torch
from torch import Tensor, nn

from ovtorch.layers.quantizers import ActivationQuantizer
from ovtorch.nn.dry_run import dry_run
from ovtorch.train.feeding.batches import Batch
from ovtorch.train.feeding.network import Network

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
    def observing(self, *, widens: bool = False) -> Iterator[None]:
        """With `widens`, each range at once takes in the values that reach it, so nothing is clipped."""
        with ExitStack() as hooks:
            for group in self._groups:
                for quantizer in group.quantizers:
                    hooks.enter_context(quantizer.register_forward_pre_hook(partial(group.observe, widens)))
            yield

    def step(self) -> None:
        """Call it after the backward pass, which needs the ranges that the forward pass had."""
        for group in self._groups:
            group.step()


class _Group:
    """Quantizers with one range. An extent is [2, ...]: how far values reach below zero, and above."""

    def __init__(self, quantizers: list[ActivationQuantizer]) -> None:
        self.quantizers, self._seen = quantizers, list[Tensor]()
        below, above = self._extent()
        self._steps = cast(int, quantizers[0].rounding.target) - 1
        self._has_zero_point = (below > 0) & ((above - below).abs() > 1.5 * (above + below) / self._steps)

    def observe(self, widens: bool, quantizer: nn.Module, args: tuple[Tensor, ...]) -> None:
        """What no trained weight leads to, such as the image itself, keeps its range."""
        if not (args[0].requires_grad and (quantizer.training or widens)):
            return
        x, shape = args[0].detach(), self.quantizers[0].input_low.shape
        axes = [axis for axis, size in enumerate((*[1] * (x.ndim - len(shape)), *shape)) if size == 1]
        extent = torch.stack([-x.amin(axes), x.amax(axes)]).float().relu().nan_to_num(0, 0).reshape(2, *shape)
        if widens:
            self._cover(extent.maximum(self._extent()), 1)
        else:
            self._seen.append(extent)

    def step(self) -> None:
        if self._seen:
            self._cover(torch.stack(self._seen).amax(0), _MOMENTUM)
            self._seen.clear()

    def _extent(self) -> Tensor:
        return torch.stack([-self.quantizers[0].input_low, self.quantizers[0].input_high]).float()

    def _cover(self, extent: Tensor, share: float) -> None:
        """Move this share of the way to the range of the same form that covers `extent`."""
        (below, above), (old_below, old_above) = extent, self._extent()
        is_symmetric = (old_below > 0) & ~self._has_zero_point
        above = old_above.lerp(above.maximum(below * is_symmetric), share).clamp_min(_LEAST_SHARE * old_above.max())
        below = old_below.lerp(below, share)
        # Rounded outwards, since small moves would otherwise be undone in each step.
        zero_point = (self._steps * below / (below + above) - 1e-3).ceil().clamp(1, self._steps - 1)
        below = above * (zero_point / (self._steps - zero_point)).where(self._has_zero_point, old_below / old_above)
        for quantizer in self.quantizers:
            for name, end in zip(_ENDS, (-below, above) * 2, strict=True):
                getattr(quantizer, name).copy_(end)


def widen_ranges(network: Network, batches: Iterable[Batch]) -> None:
    """Ranges from other data may clip these, and BatchNorm that is restored behind them would keep it so."""
    if ranges := MovingRanges(network.model):
        with ranges.observing(widens=True), dry_run(network.model), torch.enable_grad():
            for batch in batches:
                network(batch)


def _can_move(module: nn.Module) -> TypeGuard[ActivationQuantizer]:
    """Whether it only rounds, to a range around zero that is its own and that the user isn't training."""
    if not isinstance(module, ActivationQuantizer) or not module.state_dict().keys() >= set(_ENDS):
        return False
    low, high, output_low, output_high = ends = [getattr(module, end) for end in _ENDS]
    is_plain = torch.equal(low, output_low) and torch.equal(high, output_high) and low.shape == high.shape
    return is_plain and not any(end.requires_grad for end in ends) and bool(((low <= 0) & (high > 0)).all())
