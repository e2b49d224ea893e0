"""RNN, GRU and LSTM cells, and their sequences."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from ovtorch.ops.base import Op
from ovtorch.ops.registry import register_op
from ovtorch.ops.scanning import Tensors, is_open_length, scan

State = tuple[Tensor, ...]  # (hidden,), or (hidden, cell)
Step = Callable[[Tensor, State], State]

_SATURATING = 3e4  # makes a sigmoid exactly 0 or 1, and still fits f16


@dataclass(frozen=True)
class Gates:
    hidden_size: int = 0
    activations: tuple[Literal["sigmoid", "tanh", "relu"], ...] = ()
    clip: float = 0.0
    direction: Literal["forward", "reverse", "bidirectional"] = "forward"
    linear_before_reset: bool = False
    input_forget: bool = False


class Recurrent(Op):
    """One kind of cell. Its subclasses say how to take a step, and how to hand a whole sequence to torch."""

    Attributes = Gates
    usual_activations: ClassVar[tuple[str, ...]]

    @property
    def functions(self) -> tuple[str, ...]:
        """The names of the activations."""
        given, usual = self.attrs.activations, self.usual_activations
        return (given + usual[len(given) :])[: len(usual)]

    @property
    def limit(self) -> float | None:
        return self.attrs.clip if 0 < self.attrs.clip < torch.finfo(torch.float32).max else None

    def activate(self, which: int, x: Tensor) -> Tensor:
        return getattr(torch, self.functions[which])(x if self.limit is None else x.clamp(-self.limit, self.limit))

    def stepper(self, r: Tensor, bias: Tensor | None) -> Step:
        """A function from a step's projected input and the state to the next state."""
        raise NotImplementedError

    def fused(self, x: Tensor, state: State, valid: Tensor, w: Tensor, r: Tensor, bias: Tensor) -> State | None:
        """What `unrolled` gives, from torch's own kernel, or None if that has no such cell."""
        raise NotImplementedError

    def unrolled(self, x: Tensor, state: State, valid: Tensor, w: Tensor, r: Tensor, bias: Tensor) -> State:
        """The hidden state after each step and, of an LSTM, the cell state after a row's last valid step."""
        if is_open_length(x.shape[1]):
            return self._scanned(x, state, valid, w, r, bias)
        step, history = self.stepper(r, bias), []
        for projected, live in zip(_project(x, w, bias).unbind(1), valid.unbind(1), strict=True):
            state = tuple(torch.where(live, new, old) for new, old in zip(step(projected, state), state, strict=True))
            history.append(state[0])
        return torch.stack(history, 1), *state[1:]

    def _scanned(self, x: Tensor, state: State, valid: Tensor, w: Tensor, r: Tensor, bias: Tensor) -> State:
        def advance(state: Tensors, row: Tensors) -> tuple[Tensors, Tensors]:
            pairs = zip(self.stepper(r, bias)(row[0], tuple(state)), state, strict=True)
            state = [torch.where(row[1], new, old) for new, old in pairs]
            return state, state[:1]

        _, *cell, history = scan(advance, state, [_project(x, w, bias).transpose(0, 1), valid.transpose(0, 1)])
        return history.transpose(0, 1), *cell

    def cell(self, x: Tensor, state: State, w: Tensor, r: Tensor, bias: Tensor | None) -> State:
        return self.stepper(r, bias)(_project(x, w, bias), state)

    def sequence(self, x: Tensor, state: State, lengths: Tensor, w: Tensor, r: Tensor, bias: Tensor) -> State:
        """Outputs [batch, directions, steps, hidden], zero past a row's length, and the last states, zero if it is 0.

        Rows run to the end whatever their lengths, which therefore never have to be read on the host.
        """
        batch, steps, _ = x.shape
        if x.is_meta or steps == 0:
            return x.new_zeros(batch, w.shape[0], steps, r.shape[2]), *map(torch.zeros_like, state)
        positions, lengths = (
            torch.arange(steps, device=x.device)[:, None],
            lengths.long().clamp(0, steps)[:, None, None],
        )
        valid = positions < lengths
        mirrored = torch.where(valid, lengths - 1 - positions, positions)
        x = torch.where(valid, x, 0)
        is_usual = self.limit is None and self.functions == self.usual_activations
        directions = []
        for index in range(w.shape[0]):
            backwards = index == 1 or self.attrs.direction == "reverse"
            first = tuple(part[:, index].contiguous() for part in state)
            operands = _pick(x, mirrored) if backwards else x, first, valid, w[index], r[index], bias[index]
            history, *cell = (self.fused(*operands) if is_usual else None) or self.unrolled(*operands)
            last = _pick(history, (lengths - 1).clamp_min(0))[:, 0], *cell
            output = torch.where(valid, _pick(history, mirrored) if backwards else history, 0)
            directions.append((output, *(torch.where(lengths[:, 0] > 0, part, 0) for part in last)))
        return tuple(torch.stack(parts, 1) for parts in zip(*directions, strict=True))


def _project(x: Tensor, w: Tensor, bias: Tensor | None) -> Tensor:
    return F.linear(x, w, None if bias is None else bias[: w.shape[0]])


def _pick(sequence: Tensor, positions: Tensor) -> Tensor:
    return sequence.gather(1, positions.expand(-1, -1, sequence.shape[2]))


def _swap_first_gates(x: Tensor, hidden_size: int) -> Tensor:
    """From the IR's gate order to torch's: f, i to i, f in an LSTM, and z, r to r, z in a GRU."""
    return torch.cat([x[hidden_size : 2 * hidden_size], x[:hidden_size], x[2 * hidden_size :]])


def _one_layer() -> tuple[bool, int, float, bool, bool, bool]:
    """The last arguments of torch's kernels: has_biases, num_layers, dropout, train, bidirectional, batch_first."""
    return True, 1, 0.0, torch.is_grad_enabled(), False, True


class RNN(Recurrent):
    usual_activations = ("tanh",)

    def stepper(self, r: Tensor, bias: Tensor | None) -> Step:
        recurrence = r.T
        return lambda projected, state: (self.activate(0, torch.addmm(projected, state[0], recurrence)),)

    def fused(self, x: Tensor, state: State, valid: Tensor, w: Tensor, r: Tensor, bias: Tensor) -> State | None:
        if is_open_length(x.shape[1]):  # torch keeps the length open only for its LSTM and GRU
            return None
        return torch.rnn_tanh(x, state[0][None], [w, r, bias, torch.zeros_like(bias)], *_one_layer())[:1]


class GRU(Recurrent):
    usual_activations = ("sigmoid", "tanh")

    def stepper(self, r: Tensor, bias: Tensor | None) -> Step:
        size = r.shape[1]
        r_gates, r_candidate = r[: 2 * size].T, r[2 * size :].T
        inner_bias = 0 if bias is None else bias[3 * size :]

        def step(projected: Tensor, state: State) -> State:
            (hidden,), (gates, candidate) = state, projected.split_with_sizes([2 * size, size], 1)
            update, reset = self.activate(0, torch.addmm(gates, hidden, r_gates)).chunk(2, 1)
            if self.attrs.linear_before_reset:
                candidate = torch.addcmul(candidate, reset, hidden @ r_candidate + inner_bias)
            else:
                candidate = torch.addmm(candidate, reset * hidden, r_candidate)
            candidate = self.activate(1, candidate)
            return (torch.addcmul(candidate, update, hidden - candidate),)

        return step

    def fused(self, x: Tensor, state: State, valid: Tensor, w: Tensor, r: Tensor, bias: Tensor) -> State | None:
        if not self.attrs.linear_before_reset:
            return None
        size = r.shape[1]
        weights = [_swap_first_gates(part, size) for part in (w, r, bias[: 3 * size])]
        return torch.gru(x, state[0][None], [*weights, F.pad(bias[3 * size :], (2 * size, 0))], *_one_layer())[:1]


class LSTM(Recurrent):
    usual_activations = ("sigmoid", "tanh", "tanh")

    def stepper(self, r: Tensor, bias: Tensor | None) -> Step:
        recurrence = r.T

        def step(projected: Tensor, state: State) -> State:
            hidden, cell = state
            f, i, c, o = torch.addmm(projected, hidden, recurrence).chunk(4, 1)
            forget = self.activate(0, f)
            admit = 1 - forget if self.attrs.input_forget else self.activate(0, i)
            cell = torch.addcmul(forget * cell, admit, self.activate(1, c))
            return self.activate(0, o) * getattr(torch, self.functions[2])(cell), cell  # the cell is not clipped

        return step

    def fused(self, x: Tensor, state: State, valid: Tensor, w: Tensor, r: Tensor, bias: Tensor) -> State | None:
        if torch.compiler.is_dynamo_compiling() and torch.is_grad_enabled():
            return None  # torch.compile fails on the backward of oneDNN's kernel
        # torch returns only the very last cell state. One more input feature, which is 1 past a row's end,
        # shuts the input gate and opens the forget gate there, so that the state waits unchanged.
        size = r.shape[1]
        hold = w.new_full((size, 1), _SATURATING)
        w = torch.cat([w, F.pad(torch.cat([hold, -hold]), (0, 0, 0, 2 * size))], 1)
        x = torch.cat([x, (~valid).to(x.dtype)], 2)
        weights = [*(_swap_first_gates(part, size) for part in (w, r, bias)), torch.zeros_like(bias)]
        history, _, cell = torch.lstm(x, [part[None] for part in state], weights, *_one_layer())
        return history, cell[0]


@register_op("RNNCell", versions="v0")
class RNNCell(RNN):
    def forward(self, x: Tensor, hidden: Tensor, w: Tensor, r: Tensor, bias: Tensor | None = None) -> Tensor:
        return self.cell(x, (hidden,), w, r, bias)[0]


@register_op("GRUCell", versions="v3")
class GRUCell(GRU):
    def forward(self, x: Tensor, hidden: Tensor, w: Tensor, r: Tensor, bias: Tensor | None = None) -> Tensor:
        return self.cell(x, (hidden,), w, r, bias)[0]


@register_op("LSTMCell", versions=("v0", "v4"))
class LSTMCell(LSTM):
    """Like the runtime, v0 reads its gates as f, i, c, o whatever its `weights_format` says."""

    def forward(
        self, x: Tensor, hidden: Tensor, cell: Tensor, w: Tensor, r: Tensor, bias: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        return self.cell(x, (hidden, cell), w, r, bias)


@register_op("RNNSequence", versions="v5")
class RNNSequence(RNN):
    def forward(
        self, x: Tensor, hidden: Tensor, lengths: Tensor, w: Tensor, r: Tensor, bias: Tensor
    ) -> tuple[Tensor, ...]:
        return self.sequence(x, (hidden,), lengths, w, r, bias)


@register_op("GRUSequence", versions="v5")
class GRUSequence(GRU):
    def forward(
        self, x: Tensor, hidden: Tensor, lengths: Tensor, w: Tensor, r: Tensor, bias: Tensor
    ) -> tuple[Tensor, ...]:
        return self.sequence(x, (hidden,), lengths, w, r, bias)


@register_op("LSTMSequence", versions="v5")
class LSTMSequence(LSTM):
    def forward(
        self, x: Tensor, hidden: Tensor, cell: Tensor, lengths: Tensor, w: Tensor, r: Tensor, bias: Tensor
    ) -> tuple[Tensor, ...]:
        return self.sequence(x, (hidden, cell), lengths, w, r, bias)
