"""Runs of native kernels, with the views and concatenations between them, as single calls."""

import copy
import ctypes
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from ovtorch.freezing.flat import Flat, Values, evaluated, execute, stepping
from ovtorch.freezing.memory import Memory, memory_of
from ovtorch.freezing.moves import parts_of
from ovtorch.freezing.scheduling import Scheduler
from ovtorch.kernels.frozen.base import Grid
from ovtorch.kernels.native import layout, operands
from ovtorch.kernels.native.kernel import NativeKernel
from ovtorch.kernels.native.movement import Movement
from ovtorch.kernels.native.plan import Planned, Planner, Unplannable, Workspace
from ovtorch.nn.module import ForwardError
from ovtorch.program.nodes import Call, Var, map_leaves

_IMAGE = operands.channels_last(4, 1)


def in_segments(flat: Flat, calls: Sequence[Call], grids: dict[Var, Grid], library: ctypes.CDLL) -> Iterator[Call]:
    readers, workspace = defaultdict[Var, list[Call]](list), Workspace()
    for each in calls:
        for var in each.reads:
            readers[var].append(each)
    for item in Scheduler(flat).run(calls):
        if isinstance(item, Call):
            yield item
            continue
        members = set(item)
        made = dict.fromkeys(var for each in item for var in each.outputs)
        outputs = tuple(var for var in made if var in flat.results or not members.issuperset(readers[var]))
        arguments: dict[Any, Var] = {}
        inner = [_detached(each, made, arguments) for each in item]
        memory = memory_of(flat, inner, set(outputs), grids)
        segment = Segment(library, flat.dtype, workspace, inner, tuple(arguments.values()), outputs, memory)
        nodes = tuple(node for each in item for node in each.nodes)
        yield Call(segment, tuple(arguments), outputs=outputs, nodes=nodes, unpacks=True)


def _detached(each: Call, made: Container[Var], arguments: dict[Any, Var]) -> Call:
    """The call without anything of the model's. Its constants, and what it reads from outside, join `arguments`."""

    def inside(leaf: Any) -> Any:
        if isinstance(leaf, Tensor):
            return arguments.setdefault(leaf, Var())
        return arguments.setdefault(leaf, leaf) if isinstance(leaf, Var) and leaf not in made else leaf

    target = copy.deepcopy(each.target) if isinstance(each.target, nn.Module) else each.target
    return replace(each, target=target, args=map_leaves(each.args, inside))


class Segment:
    """It is planned for each set of input shapes. What has no plan, or meets a NaN among codes, runs in torch."""

    def __init__(
        self,
        library: ctypes.CDLL,
        dtype: torch.dtype,
        workspace: Workspace,
        calls: Sequence[Call],
        arguments: Sequence[Var],
        outputs: Sequence[Var],
        memory: Memory,
    ) -> None:
        self.calls, self.arguments, self.outputs, self.memory = calls, arguments, outputs, memory
        self.planned = Planned(library, dtype, self._trace, workspace)

    def __call__(self, *args: Any) -> list[Any]:
        return self.planned(*args) or self._in_torch(args)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # it holds no state of the model's

    def _in_torch(self, args: Sequence[Any]) -> list[Any]:
        known, made = dict(zip(self.arguments, args, strict=True)), Values()
        for each in stepping(self.calls, known):
            try:
                execute(each, known)
            except (RuntimeError, IndexError) as error:
                place = each.nodes[0].label if each.nodes else "A layer"
                raise ForwardError(f"{place} failed: {error}\nCheck that the inputs fit the model.") from error
            made |= {var: known[var] for var in each.outputs if var in self.outputs}
        return [made[var] for var in self.outputs]

    def _trace(self, planner: Planner, *args: Any) -> list[Any]:
        known: Values = dict(zip(self.arguments, args, strict=True))
        wholes: dict[Var, Tensor] = {}
        for each in self.calls:
            allocate = partial(self._allocate, planner, wholes, y := each.outputs[0])
            if isinstance(each.target, NativeKernel):
                known[y] = each.target.plan(planner, allocate, *evaluated(each.args, known))
                if known[y].ndim != self.memory.ranks.get(y, known[y].ndim):  # its constants would meet another axis
                    raise Unplannable
                continue
            own = {var: known[var] for var in each.reads}
            if y in wholes and [own[part].size(1) for part in parts_of(each)] != self.memory.widths[y]:
                raise Unplannable
            if not parts_of(each) and not y.host:
                own = {var: layout.without_channel_grid(planner, value) for var, value in own.items()}
            with Movement(planner, allocate, prefers_channels_last=y not in self.outputs):
                execute(each, own)
            known |= {var: own[var] for var in each.outputs}
        taken: set[Any] = set()
        return [known[var] if var.host else self._handed_out(planner, var, known[var], taken) for var in self.outputs]

    def _allocate(
        self, planner: Planner, wholes: dict[Var, Tensor], var: Var, shape: Sequence[int], order: Sequence[int]
    ) -> Tensor:
        if var in wholes and list(wholes[var].shape) == list(shape):
            return wholes[var]
        home = self.memory.homes.get(var)
        if not home or list(order) != _IMAGE or shape[1] != home.channels.stop - home.channels.start:
            return planner.new(shape, order, self.memory.grids.get(var))
        whole = self._allocate(planner, wholes, home.whole, (shape[0], home.total, *shape[2:]), order)
        wholes.setdefault(home.whole, whole)
        planner.buffer_of(whole).is_joined = True
        return whole[:, home.channels]

    def _handed_out(self, planner: Planner, var: Var, x: Tensor, taken: set[Any]) -> Tensor:
        """Floats in a buffer that no value but its own views shares."""
        buffer, is_planar = planner.buffer_of(x), var in self.memory.planar
        if (
            buffer.grid
            or buffer.base
            or (buffer.is_joined and buffer in taken)
            or (is_planar and not x.is_contiguous())
        ):
            layout.move(planner, x, y := planner.new(x.shape, None if is_planar else operands.memory_order(x)))
            return y
        taken.add(buffer)
        return x
