"""Keeping the ranges of a model's activation quantizers in step with the activations that training gives."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeGuard, cast

import torch
from torch import Tensor, nn

from ovtorch.kernels.native.operands import memory_order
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
        alike = defaultdict[Any, Any](lambda: defaultdict(list))
        for quantizer in self._quantizers.values():
            ends = quantizer.input_low.flatten().tolist(), quantizer.input_high.flatten().tolist()
            alike[quantizer.rounding, quantizer.input_low.shape][*map(tuple, ends)].append(quantizer)
        self._stacks = [_Stack(list(by_range.values())) for by_range in alike.values()]

    def __len__(self) -> int:
        return len(self._quantizers)

    def buffers(self) -> dict[str, Tensor]:
        """By their keys in the model's `state_dict`."""
        return {f"{path}.{end}": getattr(each, end) for path, each in self._quantizers.items() for end in _ENDS}

    @contextmanager
    def observing(self, *, widens: bool = False) -> Iterator[None]:
        """With `widens`, each range at once takes in the values that reach it, so nothing is clipped."""
        with ExitStack() as hooks:
            for stack in self._stacks:
                for row, quantizers in enumerate(stack.rows):
                    for quantizer in quantizers:
                        hooks.enter_context(quantizer.register_forward_pre_hook(partial(stack.observe, row, widens)))
            yield

    def step(self) -> None:
        """Call it after the backward pass, which needs the ranges that the forward pass had."""
        for stack in self._stacks:
            stack.step()


class _Stack:
    """Ranges of one shape and number of levels, which move in one computation. The quantizers of a row share a range.

    An extent is [2, rows, values]: how far values reach below zero, and above.
    """

    def __init__(self, rows: list[list[ActivationQuantizer]]) -> None:
        self.rows, self._seen = rows, dict[int, tuple[Tensor, Tensor]]()
        self._shape, self._steps = rows[0][0].input_low.shape, cast(int, rows[0][0].rounding.target) - 1
        below, above = self._extent(range(len(rows)))
        self._has_zero_point = (below > 0) & ((above - below).abs() > 1.5 * (above + below) / self._steps)

    def observe(self, row: int, widens: bool, quantizer: nn.Module, args: tuple[Tensor, ...]) -> None:
        """What no trained weight leads to, such as the image itself, keeps its range."""
        if not (args[0].requires_grad and (quantizer.training or widens)):
            return
        low, high = _extremes(args[0].detach(), self._shape)
        if widens:
            self._cover([row], _extent_of([(low, high)]).maximum(self._extent([row])), 1)
        else:
            seen = self._seen.get(row)
            self._seen[row] = (low.fmin(seen[0]), high.fmax(seen[1])) if seen else (low, high)

    def step(self) -> None:
        if self._seen:
            self._cover(list(self._seen), _extent_of(self._seen.values()), _MOMENTUM)
            self._seen.clear()

    def _extent(self, rows: Iterable[int]) -> Tensor:
        return _extent_of((self.rows[row][0].input_low, self.rows[row][0].input_high) for row in rows)

    def _cover(self, rows: list[int], extent: Tensor, share: float) -> None:
        """Move this share of the way to the ranges of the same form that cover `extent`."""
        (below, above), (old_below, old_above), has_zero_point = extent, self._extent(rows), self._has_zero_point[rows]
        is_symmetric, least = (old_below > 0) & ~has_zero_point, _LEAST_SHARE * old_above.amax(1, keepdim=True)
        above = old_above.lerp(above.maximum(below * is_symmetric), share).clamp_min(least)
        below = old_below.lerp(below, share)
        # Rounded outwards, since small moves would otherwise be undone in each step.
        zero_point = (self._steps * below / (below + above) - 1e-3).ceil().clamp(1, self._steps - 1)
        below = above * (zero_point / (self._steps - zero_point)).where(has_zero_point, old_below / old_above)
        lows, highs = (ends.view(-1, *self._shape) for ends in (-below, above))
        for row, low, high in zip(rows, lows, highs, strict=True):
            for quantizer in self.rows[row]:
                for name, end in zip(_ENDS, (low, high) * 2, strict=True):
                    getattr(quantizer, name).copy_(end)


def _extent_of(ranges: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
    lows, highs = map(torch.stack, zip(*ranges, strict=True))
    return torch.stack([-lows, highs]).float().relu().nan_to_num(0, 0).view(2, len(lows), -1)


def _extremes(x: Tensor, shape: torch.Size) -> tuple[Tensor, Tensor]:
    """For each range of this shape. On channels-last tensors, the plain calls take 4 to 30 times as long."""
    if shape.numel() == 1:
        return x.permute(memory_order(x)).aminmax()
    axes = [axis for axis, size in enumerate((*[1] * (x.ndim - len(shape)), *shape)) if size == 1]
    x = x.float()
    return x.amin(axes), x.amax(axes)


def widen_ranges(network: Network, batches: Iterable[Batch]) -> None:
    """Ranges from other data may clip these, and BatchNorm that is restored behind them would keep it so."""
    if ranges := MovingRanges(network.model):
        with (
            network.channels_last(calibrates=True),
            ranges.observing(widens=True),
            dry_run(network.model),
            torch.enable_grad(),
        ):
            for batch in batches:
                network(batch)


def _can_move(module: nn.Module) -> TypeGuard[ActivationQuantizer]:
    """Whether it only rounds, to a range around zero that is its own and that the user isn't training."""
    if not isinstance(module, ActivationQuantizer) or not module.state_dict().keys() >= set(_ENDS):
        return False
    low, high, output_low, output_high = ends = [getattr(module, end) for end in _ENDS]
    is_plain = torch.equal(low, output_low) and torch.equal(high, output_high) and low.shape == high.shape
    return is_plain and not any(end.requires_grad for end in ends) and bool(((low <= 0) & (high > 0)).all())
