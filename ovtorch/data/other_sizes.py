"""A call's inputs at other sizes, to trace a model's dynamic axes and to test them."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor, nn

from ovtorch.ir.errors import IRError
from ovtorch.ir.types import Bounds
from ovtorch.nn.dry_run import dry_run
from ovtorch.nn.introspection import adapters_of
from ovtorch.nn.module import IRModule

REFUSALS = (IRError, RuntimeError, IndexError, ValueError, AssertionError)  # how a model turns inputs down
_Rule = Callable[[int, int], int]  # from an axis and its size to the new size
_OpenAxes = Sequence[dict[int, Bounds]]  # for each input

# Of each group, the first rule that the model accepts. Equal sizes stay equal, since they may have to.
_WIDER: list[_Rule] = [
    lambda axis, size: max(size, 2),
    lambda axis, size: size + 1 if axis else max(size, 2),  # a mask that spans the past and one new token
]
_OTHERS: list[list[_Rule]] = [
    [lambda axis, size: size if axis else 1],
    [lambda axis, size: size if axis else size + 1, lambda axis, size: size + 1],
    [
        lambda axis, size: size * 2 + 1 if axis else size,
        lambda axis, size: size * 2 if axis else size,
        lambda axis, size: size + 1 if axis else size,
    ],
    [lambda axis, size: 1 if axis else size, lambda axis, size: max(size // 2, 1) if axis else size],
]


def dynamic_axes(model: IRModule, values: Sequence[Tensor]) -> list[dict[int, Bounds]]:
    """For each input, the axes whose size the file leaves open."""
    return [
        {axis: bounds for axis, bounds in enumerate(adapter.axes or [Bounds()] * value.ndim) if bounds.size is None}
        for adapter, value in zip(adapters_of(model), values, strict=True)
    ]


def has_small_sizes(model: IRModule, values: Sequence[Tensor]) -> bool:
    """Whether a dynamic axis has the size 0 or 1, which a tracer takes for special."""
    pairs = zip(values, dynamic_axes(model, values), strict=True)
    return any(value.shape[axis] < 2 for value, axes in pairs for axis in axes)


def widened(model: IRModule, values: Sequence[Tensor]) -> list[Tensor] | None:
    """The inputs without such sizes, if the model accepts that."""
    wider = _first_accepted(model, model, values, dynamic_axes(model, values), _WIDER)
    return None if wider is None or has_small_sizes(model, wider) else wider


def at_other_sizes(model: IRModule, values: Sequence[Tensor]) -> Iterator[list[Tensor]]:
    """The inputs in a smaller and a larger batch, then longer and shorter, as far as the model accepts those."""
    return accepted_sizes(model, model, values, dynamic_axes(model, values))


def accepted_sizes(
    model: nn.Module, call: Callable[..., object], values: Sequence[Tensor], axes: _OpenAxes
) -> Iterator[list[Tensor]]:
    """The same for any module, which `call` runs."""
    return filter(None, (_first_accepted(model, call, values, axes, rules) for rules in _OTHERS))


def _first_accepted(
    model: nn.Module, call: Callable[..., object], values: Sequence[Tensor], axes: _OpenAxes, rules: list[_Rule]
) -> list[Tensor] | None:
    for rule in rules:
        resized = [_resized(value, open_axes, rule) for value, open_axes in zip(values, axes, strict=True)]
        if all(new.shape == old.shape for new, old in zip(resized, values, strict=True)):
            continue
        try:
            with dry_run(model):
                call(*resized)
        except REFUSALS:
            continue
        return resized
    return None


def _resized(value: Tensor, axes: dict[int, Bounds], rule: _Rule) -> Tensor:
    """Crops or repeats, so that ids, masks and pixels stay valid."""
    for axis, bounds in axes.items():
        old, wish = value.shape[axis], rule(axis, value.shape[axis])
        new = max(bounds.low, wish if bounds.high is None else min(wish, bounds.high))
        if old:
            value = value.index_select(axis, torch.arange(new, device=value.device) % old)
        else:
            value = value.new_zeros(*value.shape[:axis], new, *value.shape[axis + 1 :])
    return value
