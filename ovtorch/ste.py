"""Straight-through estimators: the value of a step or a clamp, with the gradient of the identity.

Values equal the plain operation's exactly. Bounds are numbers or tensors that broadcast, and get no gradient.

>>> x = torch.tensor([-1.5, 0.5, 2.7], requires_grad=True)
>>> round(x).tolist()
[-2.0, 0.0, 3.0]
>>> torch.autograd.grad(round(x).sum(), x)
(tensor([1., 1., 1.]),)
"""

import torch
from torch import Tensor, nn

__all__ = [
    "Ceil",
    "Clamp",
    "ClampMin",
    "DPURound",
    "Floor",
    "Round",
    "RoundToZero",
    "SignedClampMin",
    "ceil",
    "clamp",
    "clamp_",
    "clamp_min",
    "dpu_round",
    "floor",
    "round",
    "round_to_zero",
    "signed_clamp_min",
]

_Bound = Tensor | float


def _straight_through(x: Tensor, value: Tensor) -> Tensor:
    """`value`, with the gradient of `x`.

    The usual `x + (value - x).detach()` loses digits and turns infinities into NaN, and `torch.export` drops the
    backward of an autograd.Function. So autograd records a sum, whose contents we then replace behind its back.
    """
    value = value.detach()
    result = x + value
    result.detach().copy_(value)
    return result


def round(x: Tensor) -> Tensor:
    """Round half to even.

    >>> torch.func.jvp(round, (torch.tensor([0.5, 1.5, -1.5]),), (torch.ones(3),))
    (tensor([ 0.,  2., -2.]), tensor([1., 1., 1.]))
    """
    return _straight_through(x, x.round())


def floor(x: Tensor) -> Tensor:
    """Round down.

    >>> torch.func.grad_and_value(floor)(torch.tensor(-1.2))
    (tensor(1.), tensor(-2.))
    """
    return _straight_through(x, x.floor())


def ceil(x: Tensor) -> Tensor:
    """Round up.

    >>> torch.func.grad_and_value(ceil)(torch.tensor(1.2))
    (tensor(1.), tensor(2.))
    """
    return _straight_through(x, x.ceil())


def round_to_zero(x: Tensor) -> Tensor:
    """Drop the fraction.

    >>> torch.func.grad_and_value(round_to_zero)(torch.tensor(-1.7))
    (tensor(1.), tensor(-1.))
    """
    return _straight_through(x, x.trunc())


def dpu_round(x: Tensor) -> Tensor:
    """Round half to even, except that negative ties go up.

    >>> torch.func.grad_and_value(dpu_round)(torch.tensor(-1.5))
    (tensor(1.), tensor(-1.))
    """
    whole = x.trunc()
    return _straight_through(x, torch.where(x - whole == -0.5, whole, x.round()))


def clamp(x: Tensor, min: _Bound | None = None, max: _Bound | None = None) -> Tensor:
    """Limit to the bounds. Unlike in `torch.clamp`, one may be a number and the other a tensor.

    >>> torch.func.grad_and_value(clamp)(torch.tensor(5.0), -1, 1)
    (tensor(1.), tensor(1.))
    """
    value = x if min is None else x.clamp_min(min)
    return _straight_through(x, value if max is None else value.clamp_max(max))


def clamp_(x: Tensor, min: _Bound | None = None, max: _Bound | None = None) -> Tensor:
    """`clamp` in place. It also takes a parameter, which stays a leaf.

    >>> weight = nn.Parameter(torch.tensor([-3.0, 0.5]))
    >>> clamp_(weight, -1, 1).sum().backward()
    >>> weight.tolist(), weight.grad
    ([-1.0, 0.5], tensor([1., 1.]))
    """
    x.detach().copy_(clamp(x, min, max).detach())
    return x


def clamp_min(x: Tensor, min: _Bound) -> Tensor:
    """Limit from below.

    >>> torch.func.grad_and_value(clamp_min)(torch.tensor(-5.0), 2)
    (tensor(1.), tensor(2.))
    """
    return clamp(x, min)


def signed_clamp_min(x: Tensor, min: _Bound) -> Tensor:
    """Raise the magnitude to `min` and keep the sign. Zero of either sign gives `+min`.

    >>> torch.func.grad_and_value(signed_clamp_min)(torch.tensor(-0.1), 2)
    (tensor(1.), tensor(-2.))
    """
    magnitude = x.abs().clamp_min(min)
    return _straight_through(x, torch.where(x < 0, -magnitude, magnitude))


class Round(nn.Module):
    """`round` as a module."""

    def forward(self, x: Tensor) -> Tensor:
        return round(x)


class Floor(nn.Module):
    """`floor` as a module."""

    def forward(self, x: Tensor) -> Tensor:
        return floor(x)


class Ceil(nn.Module):
    """`ceil` as a module."""

    def forward(self, x: Tensor) -> Tensor:
        return ceil(x)


class RoundToZero(nn.Module):
    """`round_to_zero` as a module."""

    def forward(self, x: Tensor) -> Tensor:
        return round_to_zero(x)


class DPURound(nn.Module):
    """`dpu_round` as a module."""

    def forward(self, x: Tensor) -> Tensor:
        return dpu_round(x)


class _Bounded(nn.Module):
    """Holds tensor bounds as buffers, so that they follow `.to()` and are in `state_dict`."""

    min: _Bound

    def __init__(self, **bounds: _Bound | None) -> None:
        super().__init__()
        self._bound_names = tuple(bounds)
        for name, bound in bounds.items():
            setattr(self, name, nn.Buffer(bound.detach()) if isinstance(bound, Tensor) else bound)

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)}" for name in self._bound_names)


class Clamp(_Bounded):
    """`clamp` as a module, or `clamp_` if `inplace`."""

    max: _Bound | None

    def __init__(self, min: _Bound | None = None, max: _Bound | None = None, inplace: bool = False) -> None:
        super().__init__(min=min, max=max)
        self.inplace = inplace

    def forward(self, x: Tensor) -> Tensor:
        return (clamp_ if self.inplace else clamp)(x, self.min, self.max)


class ClampMin(_Bounded):
    """`clamp_min` as a module."""

    def __init__(self, min: _Bound) -> None:
        super().__init__(min=min)

    def forward(self, x: Tensor) -> Tensor:
        return clamp_min(x, self.min)


class SignedClampMin(_Bounded):
    """`signed_clamp_min` as a module."""

    def __init__(self, min: _Bound) -> None:
        super().__init__(min=min)

    def forward(self, x: Tensor) -> Tensor:
        return signed_clamp_min(x, self.min)
