"""Recurrent layers as native kernels, in each form that files have: a sequence, a cell, and a loop over a cell."""

import copy
import ctypes
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch import Tensor

from ovtorch.freezing.flat import Flat, callee, inlined
from ovtorch.freezing.moves import op_type, rearranges
from ovtorch.kernels.frozen.base import Kernel
from ovtorch.kernels.native.recurrent import Cell, Direction, sequence_kernel
from ovtorch.ops.control import TensorIterator
from ovtorch.ops.recurrent import GRU, LSTM, Recurrent
from ovtorch.program.nodes import Call, Var


def choose_recurrent(flat: Flat, call: Call, library: ctypes.CDLL) -> None:
    op = callee(call)
    kernel: Kernel | None = None
    if isinstance(op, TensorIterator):
        kernel = _Iterated.of(library, call, flat)
    elif directions := _directions(library, call):
        kernel = (_Sequence if op.op_type.endswith("Sequence") else _Step)(library, op, directions)
    if kernel:
        flat.replace([call], replace(call, target=kernel))


def _states(op: Recurrent) -> int:
    return 2 if isinstance(op, LSTM) else 1


def _directions(library: ctypes.CDLL, call: Call, *, backwards: bool = False) -> list[Direction] | None:
    """None unless the call is of a usual cell or sequence, with fixed weights."""
    op = callee(call)
    if not isinstance(op, Recurrent) or op.limit or op.functions != op.usual_activations or op.attrs.input_forget:
        return None
    is_sequence = op.op_type.endswith("Sequence")
    weights = call.args[1 + _states(op) + is_sequence :]
    if len(weights) != 3 or not all(isinstance(x, Tensor) for x in weights):
        return None
    cell: Cell = "lstm" if isinstance(op, LSTM) else "rnn"
    if isinstance(op, GRU):
        cell = "gru_linear_before_reset" if op.attrs.linear_before_reset else "gru"
    floats = [x.detach().float() for x in weights]
    each = zip(*floats, strict=True) if is_sequence else [floats]
    backwards |= is_sequence and op.attrs.direction == "reverse"
    return [Direction(library, cell, *own, backwards=backwards or index == 1) for index, own in enumerate(each)]


class _Recurrence(Kernel):
    """It takes the layer's own arguments, and leaves to the layer what it has no plan for."""

    def __init__(self, library: ctypes.CDLL, op: Any, directions: Sequence[Direction]) -> None:
        super().__init__(())
        self.run, self.compute = sequence_kernel(library, directions), copy.deepcopy(op).requires_grad_(False)
        self.states = 2 if directions[0].cell == "lstm" else 1


class _Sequence(_Recurrence):
    def __call__(self, x: Tensor, *rest: Tensor) -> Any:
        is_full = x.ndim == 3 and bool((rest[self.states] >= x.size(1)).all())
        return (is_full and self.run(x, *rest[: self.states])) or self.compute(x, *rest)


class _Step(_Recurrence):
    def __call__(self, *args: Tensor) -> Any:
        if not (results := self.run(*(each.unsqueeze(1) for each in args[: 1 + self.states]))):
            return self.compute(*args)
        states = [state.squeeze(1) for state in results[1:]]
        return states if states[1:] else states[0]


class _Iterated(_Recurrence):
    """A TensorIterator whose body is a cell between reshapes."""

    axis: int  # of the steps
    inputs: list[int]  # the positions of the sequence and the first states
    outputs: list[int]  # 0 for the history, and from 1 for the last states

    @classmethod
    def of(cls, library: ctypes.CDLL, call: Call, flat: Flat) -> "_Iterated | None":
        wiring = call.target.wiring["body"]
        if any(link.outer is None for link in wiring.inputs):
            return None
        arguments = [Var() for _ in wiring.inputs]
        calls, results = inlined(call.target.body, arguments)
        reshapes = {each.outputs[0]: each.args[0] for each in calls if _only_reshapes(each)}
        cells = [each for each in calls if not _only_reshapes(each)]
        if len(cells) != 1 or not isinstance(op := callee(cells[0]), Recurrent) or not op.op_type.endswith("Cell"):
            return None

        def source(var: Any) -> Any:
            return source(reshapes[var]) if isinstance(var, Var) and var in reshapes else var

        (cell,), made = cells, [source(result) for result in results]
        x, *states = source(cell.args[0]), *cell.args[1 : 1 + _states(op)]
        if not {x, *states} <= set(arguments) or not set(made) <= set(cell.outputs):
            return None
        sliced, *starts = (wiring.inputs[arguments.index(var)] for var in (x, *states))
        carried = {arguments[argument]: made[result] for argument, result in wiring.carried.items()}
        is_whole = (sliced.start, sliced.end, sliced.stride, sliced.part_size) in ((0, -1, 1, 1), (-1, 0, -1, 1))
        if not is_whole or sliced.axis not in (0, 1) or carried != dict(zip(states, cell.outputs, strict=False)):
            return None
        outputs = []
        for link, var in zip(wiring.outputs, call.outputs, strict=False):
            state, rank = cell.outputs.index(made[link.inner]), flat.examples[var].ndim
            is_history = (link.axis, link.stride, state, rank) == (sliced.axis, sliced.stride, 0, 3)
            if not is_history and (link.axis, rank) != (None, 2):
                return None
            outputs.append(state + 1 if link.axis is None else 0)
        if len(carried) != len(states) or not (directions := _directions(library, cell, backwards=sliced.stride < 0)):
            return None
        kernel = cls(library, call.target, directions)
        kernel.axis, kernel.inputs, kernel.outputs = sliced.axis, [link.outer for link in (sliced, *starts)], outputs
        return kernel

    def __call__(self, *args: Tensor) -> Any:
        x, *states = (args[position] for position in self.inputs)
        if x.ndim != 3 or not (results := self.run(x.movedim(self.axis, 1), *(state.unsqueeze(1) for state in states))):
            return self.compute(*args)
        results = [results[0].squeeze(1).movedim(1, self.axis), *(state.squeeze(1) for state in results[1:])]
        return [results[index] for index in self.outputs]


def _only_reshapes(call: Call) -> bool:
    reshapes = call.target in (Tensor.reshape, Tensor.squeeze, Tensor.unsqueeze, Tensor.flatten)
    return (reshapes or op_type(call) in ("Reshape", "Squeeze", "Unsqueeze")) and rearranges(call)
