"""RNN, GRU and LSTM over a sequence, as a loop of the linear and pointwise steps."""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.kernels.frozen.base import Stage, Weight
from ovtorch.kernels.native import layout
from ovtorch.kernels.native.linear import Linear
from ovtorch.kernels.native.plan import Planned, Planner, Unplannable, Workspace

Cell = Literal["rnn", "gru", "gru_linear_before_reset", "lstm"]

_SIGMOID, _TANH = Stage("sigmoid"), Stage("tanh")
_PLUS, _TIMES, _MINUS = ([Stage(op, other) for other in range(3)] for op in ("add", "mul", "sub"))


class Direction:
    """One pass over the sequence. The weights are in the IR's order of gates."""

    def __init__(
        self, library: ctypes.CDLL, cell: Cell, w: Tensor, r: Tensor, bias: Tensor, *, backwards: bool
    ) -> None:
        self.cell, self.backwards, self.size = cell, backwards, r.size(1)
        size, gates = self.size, len(w)

        def linear(weight: Tensor, bias: Tensor | None, *stages: Stage) -> Linear:
            return Linear(library, stages, Weight(weight), bias)

        self.projection = linear(w, bias[:gates])
        if cell == "gru":
            self.recurrence, self.candidate = (
                linear(r[: 2 * size], None, _PLUS[0]),
                linear(r[2 * size :], None, _PLUS[0], _TANH),
            )
        elif cell == "gru_linear_before_reset":
            self.recurrence = linear(r, F.pad(bias[gates:], [2 * size, 0]))
        else:
            self.recurrence = linear(r, None, _PLUS[0])

    def plan(self, planner: Planner, x: Tensor, history: Tensor, state: Sequence[Tensor]) -> None:
        """`x` and `history` are [batch, steps, features]. `state` goes from the first to the last in place."""
        projected = self.projection.plan(planner, planner.new, x)
        with planner.loop(x.size(1)):
            now, output = (planner.in_turn(t.transpose(0, 1), backwards=self.backwards) for t in (projected, history))
            getattr(self, f"_{self.cell}")(planner, now, *state)
            layout.move(planner, state[0], output)

    def _rnn(self, planner: Planner, x: Tensor, hidden: Tensor) -> None:
        layout.pointwise(planner, self.recurrence.plan(planner, planner.new, hidden, x), hidden, [_TANH])

    def _lstm(self, planner: Planner, x: Tensor, hidden: Tensor, cell: Tensor) -> None:
        forget, admit, candidate, show = self.recurrence.plan(planner, planner.new, hidden, x).split(self.size, 1)
        step = partial(layout.pointwise, planner)
        step(admit, admit, [_SIGMOID])
        step(candidate, candidate, [_TANH, _TIMES[0]], [admit])
        step(forget, cell, [_SIGMOID, _TIMES[0], _PLUS[1]], [cell, candidate])
        step(cell, hidden, [_TANH])
        step(show, hidden, [_SIGMOID, _TIMES[0]], [hidden])

    def _gru(self, planner: Planner, x: Tensor, hidden: Tensor) -> None:
        gates, candidate = x.split(2 * self.size, 1)
        update, reset = self.recurrence.plan(planner, planner.new, hidden, gates).split(self.size, 1)
        layout.pointwise(planner, reset, reset, [_SIGMOID, _TIMES[0]], [hidden])
        _blend(planner, update, self.candidate.plan(planner, planner.new, reset, candidate), hidden)

    def _gru_linear_before_reset(self, planner: Planner, x: Tensor, hidden: Tensor) -> None:
        update, reset, candidate = self.recurrence.plan(planner, planner.new, hidden).split(self.size, 1)
        step, (x_update, x_reset, x_candidate) = partial(layout.pointwise, planner), x.split(self.size, 1)
        step(reset, candidate, [_PLUS[0], _SIGMOID, _TIMES[1], _PLUS[2], _TANH], [x_reset, candidate, x_candidate])
        step(update, update, _PLUS[:1], [x_update])
        _blend(planner, update, candidate, hidden)


def _blend(planner: Planner, update: Tensor, candidate: Tensor, hidden: Tensor) -> None:
    layout.pointwise(planner, hidden, hidden, _MINUS[:1], [candidate])
    layout.pointwise(planner, update, hidden, [_SIGMOID, _TIMES[0], _PLUS[1]], [hidden, candidate])


def sequence_kernel(library: ctypes.CDLL, directions: Sequence[Direction]) -> Callable[..., list[Any] | None]:
    """From x [batch, steps, inputs] and states [batch, directions, size] to the history and the last states.

    The history is [batch, directions, steps, size]. It computes in f32. None says that torch has to compute the call.
    """

    def trace(planner: Planner, x: Tensor, *first: Tensor) -> list[Tensor]:
        shape = (len(x), len(directions), directions[0].size)
        if x.ndim != 3 or any(state.shape != shape for state in first):
            raise Unplannable
        history = planner.new((*shape[:2], x.size(1), shape[2]), dtype=x.dtype)
        states, lasts = ([planner.new(shape, dtype=dtype) for _ in first] for dtype in (torch.float32, x.dtype))
        for given, state in zip(first, states, strict=True):
            layout.move(planner, given, state)
        for index, direction in enumerate(directions):
            direction.plan(planner, x, history[:, index], [state[:, index] for state in states])
        for state, last in zip(states, lasts, strict=True):
            layout.move(planner, state, last)
        return [history, *lasts]

    return Planned(library, torch.float32, trace, Workspace())
