"""Runs of native kernels, with the views and concatenations between them, as single calls."""

import copy
import ctypes
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from ovtorch.freezing.flat import Flat, Values, callee, evaluated, execute, stepping
from ovtorch.freezing.moves import is_split, pads_with_zeros, parts_of, rearranges
from ovtorch.kernels.frozen.base import Grid
from ovtorch.kernels.native import layout
from ovtorch.kernels.native.kernel import NativeKernel
from ovtorch.kernels.native.movement import Movement
from ovtorch.kernels.native.plan import Planned, Planner, Unplannable, Workspace
from ovtorch.nn.module import ForwardError
from ovtorch.program.nodes import Call, Var, map_leaves

_IMAGE = layout.channels_last(4, 1)
_NARROW = 16  # channels. Fewer fill the vectors only in a tensor of their own, and torch is faster on their planes.


def in_segments(flat: Flat, calls: Sequence[Call], grids: dict[Var, Grid], library: ctypes.CDLL) -> Iterator[Call]:
    readers, workspace = defaultdict[Var, list[Call]](list), Workspace()
    for each in calls:
        for var in each.reads:
            readers[var].append(each)
    for item in _Scheduler(flat).run(calls):
        if isinstance(item, Call):
            yield item
            continue
        members = set(item)
        made = [var for each in item for var in each.outputs]
        outputs = tuple(var for var in made if var in flat.results or not members.issuperset(readers[var]))
        arguments: dict[Any, Var] = {}
        inner = [_detached(each, set(made), arguments) for each in item]
        memory = _Memory.of(flat, inner, outputs, grids)
        segment = Segment(library, flat.dtype, workspace, inner, tuple(arguments.values()), outputs, memory)
        nodes = tuple(node for each in item for node in each.nodes)
        yield Call(segment, tuple(arguments), outputs=outputs, nodes=nodes, unpacks=True)


def _detached(each: Call, made: set[Var], arguments: dict[Any, Var]) -> Call:
    """The call without anything of the model's. Its constants, and what it reads from outside, join `arguments`."""

    def inside(leaf: Any) -> Any:
        if isinstance(leaf, Tensor):
            return arguments.setdefault(leaf, Var())
        return arguments.setdefault(leaf, leaf) if isinstance(leaf, Var) and leaf not in made else leaf

    target = copy.deepcopy(each.target) if isinstance(each.target, nn.Module) else each.target
    return replace(each, target=target, args=map_leaves(each.args, inside))


class _Scheduler:
    """Gathers as many calls into a segment as it can, by moving the others before it or behind it."""

    def __init__(self, flat: Flat) -> None:
        self.flat = flat
        self.members: list[Call] = []
        self.waiting: list[Call] = []
        self.made: set[Var] = set()  # by the members
        self.awaited: set[Var] = set()
        self.native: set[Var] = set()  # made in any segment

    def run(self, calls: Iterable[Call]) -> Iterator[Call | list[Call]]:
        for each in calls:
            waits = not self.awaited.isdisjoint(each.reads)
            if (
                isinstance(each.target, NativeKernel)
                or self._joins_features(each)
                or (not waits and self._follows(each))
            ):
                yield from self._closed() if waits else ()
                self.members.append(each)
                self.made.update(each.outputs)
                self.native.update(each.outputs)
            elif isinstance(each.target, nn.Module) and callee(each) is None:  # a user's module may have side effects
                yield from (*self._closed(), each)
            elif waits or not self.made.isdisjoint(each.reads):
                self.waiting.append(each)
                self.awaited.update(each.outputs)
            else:
                yield each
        yield from self._closed()

    def _closed(self) -> list[Call | list[Call]]:
        items: list[Call | list[Call]] = [self.members, *self.waiting] if self.members else []
        self.members, self.waiting, self.made, self.awaited = [], [], set(), set()
        return items

    def _follows(self, each: Call) -> bool:
        """Whether it is a view, a padding or a size of something in this segment."""
        reads = each.reads
        is_on_sizes = each.target is Tensor.size or all(var.host for var in (*reads, *each.outputs))
        if is_on_sizes and not isinstance(each.target, nn.Module):
            return not self.made.isdisjoint(reads)
        return bool(reads) and reads[0] in self.made and (rearranges(each) or pads_with_zeros(each))

    def _joins_features(self, each: Call) -> bool:
        """Not a cache and its new part, whose sizes would call for a new plan at every token."""
        parts = parts_of(each)
        examples = [self.flat.examples[part] if isinstance(part, Var) else part for part in parts]
        if not parts or not all(isinstance(x, Tensor) and x.dtype == self.flat.dtype and x.numel() for x in examples):
            return False
        return any(part in self.made for part in parts) and all(
            isinstance(part, Tensor) or part in self.native for part in parts
        )


class _Home(NamedTuple):
    """The channels of a concatenation into which a value is written straight away."""

    whole: Var
    channels: slice
    total: int


@dataclass(frozen=True)
class _Memory:
    """How a segment stores its values."""

    grids: dict[Var, Grid]  # of those that stay codes
    homes: dict[Var, _Home]
    widths: dict[Var, list[int]]  # the channels of the parts of each concatenation that is a home
    planar: set[Var]  # the outputs that are contiguous

    @classmethod
    def of(cls, flat: Flat, calls: Sequence[Call], outputs: Sequence[Var], grids: dict[Var, Grid]) -> Self:
        coded: dict[Var, Grid] = {}
        for each in reversed(calls):
            if isinstance(each.target, NativeKernel) or any(var in coded for var in each.outputs):
                coded |= {var: grids[var] for var in each.reads if var in grids and var not in outputs}
        examples, makers = flat.examples, {var: each for each in calls for var in each.outputs}
        homes, widths = dict[Var, _Home](), {}
        for each in calls:
            parts, whole = parts_of(each), each.outputs[0]
            if not parts or examples[whole].ndim != 4 or each.args[1] % 4 != 1 or not examples.keys() >= set(parts):
                continue
            widths[whole] = [examples[part].size(1) for part in parts]
            for index, part in enumerate(parts):
                if (split := makers.get(part)) and is_split(split):
                    is_whole = split.args[1] in (1, -3) and tuple(parts[index:][: len(split.outputs)]) == split.outputs
                    part = split.args[0] if is_whole else part
                start, width = sum(widths[whole][:index]), examples[part].size(1)
                if part not in outputs and coded.get(part) == coded.get(whole) and width >= _NARROW:
                    homes.setdefault(part, _Home(whole, slice(start, start + width), examples[whole].size(1)))
        images = (var for var in outputs if not var.host and examples[var].ndim == 4)
        narrow = {var for var in images if examples[var].size(1) < _NARROW and examples[var].size(2) > _NARROW}
        return cls(coded, homes, widths, narrow | set(flat.results))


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
        memory: _Memory,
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
            layout.move(planner, x, y := planner.new(x.shape, None if is_planar else layout.memory_order(x)))
            return y
        taken.add(buffer)
        return x
