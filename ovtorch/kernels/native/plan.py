"""Steps for one set of input shapes, and the memory between them.

While a plan is made, a meta tensor stands for each value. Its storage says which buffer it is in, so torch works out
every view.
"""

import ctypes
import threading
from bisect import insort
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from ctypes import addressof, c_void_p
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ovtorch.kernels.frozen.base import Grid
from ovtorch.kernels.native import library as c

_INPUT_TYPES = (torch.float32, torch.bfloat16, torch.bool)
_LINE = 64  # bytes. Buffers start at a multiple, and a product may read less than that past the end of one.
_LEAST_SHARED_WORK = 4000  # vector instructions, from which a second thread repays a barrier
_MOST_PLANS = 128


class Unplannable(Exception):
    """The C++ has no way for these tensors. torch then computes them, or says what is wrong with them."""


@dataclass(eq=False)
class Buffer:
    size: int  # in bytes
    grid: Grid | None = None  # it holds codes of this grid
    base: int = 0  # 0 for the workspace, and else the number of an input or output, from 1
    offset: int = 0
    steps: tuple[int, int] | None = None  # the first and last that use it
    is_joined: bool = False  # several values were written into it side by side


@dataclass(frozen=True)
class _Place:
    index: int  # of a buffer
    advance: int = 0  # bytes for each iteration of a loop


class Workspace(threading.local):
    """The memory between steps. It is kept for the next call, since fresh pages cost more than most steps."""

    size = address = 0

    def reserve(self, size: int) -> int:
        if size > self.size:
            self._memory = np.empty(size + _LINE, np.uint8)  # NumPy asks for huge pages
            self.size, self.address = size, _aligned(self._memory.ctypes.data)
        return self.address


class Planner:
    def __init__(self, library: ctypes.CDLL, dtype: torch.dtype) -> None:
        self.library, self.dtype, self.lanes = library, dtype, library.lanes()
        self.held: list[Any] = []
        self.conversions: dict[Any, Tensor] = {}
        self._buffers: list[Buffer] = []
        self._places: dict[torch.UntypedStorage, _Place] = {}
        self._steps: list[Any] = []
        self._time = self._inputs = 0
        self._is_looping = False

    def given(self, x: Tensor) -> Tensor:
        """What stands for the next input."""
        if not (type(x) in (Tensor, torch.nn.Parameter) and x.is_cpu and x.dtype in _INPUT_TYPES and x.numel()):
            raise Unplannable
        self._inputs += 1
        return self._added(torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta"), base=self._inputs)

    def new(
        self,
        shape: Sequence[int],
        order: Sequence[int] | None = None,
        grid: Grid | None = None,
        dtype: torch.dtype | None = None,
    ) -> Tensor:
        """A dense tensor of floats, or of codes on `grid`. `order` lists its axes from the outermost in memory."""
        if min(shape, default=1) < 1:
            raise Unplannable
        strides, stride = [0] * len(shape), 1
        for axis in reversed(order or range(len(shape))):
            strides[axis], stride = stride, stride * shape[axis]
        dtype = torch.uint8 if grid else dtype or self.dtype
        return self._added(torch.empty_strided(shape, strides, dtype=dtype, device="meta"), grid=grid)

    def _added(self, x: Tensor, **facts: Any) -> Tensor:
        storage = x.untyped_storage()
        self._places[storage] = _Place(len(self._buffers))
        self._buffers.append(Buffer(storage.nbytes(), **facts))
        return x

    def owns(self, x: Tensor) -> bool:
        return x.untyped_storage() in self._places

    def buffer_of(self, x: Tensor) -> Buffer:
        return self._buffers[self._places[x.untyped_storage()].index]

    def grid_of(self, x: Tensor) -> Grid | None:
        return self.buffer_of(x).grid if x.dtype is torch.uint8 else None

    def operand(self, x: Tensor, stride: int = 0, repeat: int = 1) -> Any:
        """For the next step. `stride` counts elements."""
        if not x.numel():
            raise Unplannable
        place, size = self._places[x.untyped_storage()], x.element_size()
        buffer = self._buffers[place.index]
        buffer.steps = buffer.steps[0] if buffer.steps else self._time, self._time
        return c.Operand(place.index, x.storage_offset() * size, stride * size, repeat, place.advance, size)

    def hold(self, data: Any) -> int:
        """The address of a tensor or struct, which then lives as long as the plan."""
        self.held.append(data)
        return data.data_ptr() if isinstance(data, Tensor) else addressof(data)

    def add(self, function: str, parameters: Any, work: float) -> None:
        """`work` is a rough count of vector instructions."""
        address = c_void_p.from_buffer(getattr(self.library, function)).value
        self._steps.append(c.Step(address, self.hold(parameters), work >= _LEAST_SHARED_WORK))
        self._time += not self._is_looping

    @contextmanager
    def loop(self, iterations: int) -> Iterator[None]:
        """The steps that are added in the block run so many times. Its buffers all live throughout."""
        before, self._steps, self._is_looping = self._steps, [], True
        yield
        body, self._steps, self._is_looping = self._steps, before, False
        parameters = c.Loop(self.hold((c.Step * len(body))(*body)), len(body), iterations)
        self.add("loop", parameters, _LEAST_SHARED_WORK * any(step.is_parallel for step in body))

    def in_turn(self, x: Tensor, *, backwards: bool = False) -> Tensor:
        """`x[i]` in the loop's iteration `i`, or `x[-1 - i]`."""
        first, advance = x[-1 if backwards else 0], x.stride(0) * x.element_size()
        twin = torch.empty(self.buffer_of(x).size // x.element_size(), dtype=x.dtype, device="meta")
        index = self._places[x.untyped_storage()].index
        self._places[twin.untyped_storage()] = _Place(index, -advance if backwards else advance)
        return twin.as_strided(first.shape, first.stride(), first.storage_offset())

    def finish(self, results: Sequence[Any]) -> "Plan":
        """The tensors among `results` hold floats, and are no views of inputs."""
        outputs = {self.buffer_of(x): x.dtype for x in results if isinstance(x, Tensor)}
        for base, buffer in enumerate(outputs, self._inputs + 1):
            buffer.base = base
        size = _arrange([buffer for buffer in self._buffers if not buffer.base])
        places = np.array([(buffer.base, buffer.offset) for buffer in self._buffers], np.int64)
        steps = (c.Step * len(self._steps))(*self._steps)
        return Plan(
            self.library.run,
            self.hold(c.Plan(addressof(steps), places.ctypes.data, len(steps), len(places))),
            [steps, places, *self.held],
            size,
            any(step.is_parallel for step in steps),
            [(buffer.size // dtype.itemsize, dtype) for buffer, dtype in outputs.items()],
            [
                (self.buffer_of(x).base - self._inputs - 1, (x.shape, x.stride(), x.storage_offset()))
                if isinstance(x, Tensor)
                else (None, x)
                for x in results
            ],
        )


def _aligned(size: int) -> int:
    return -(-size // _LINE) * _LINE


def _arrange(buffers: list[Buffer]) -> int:
    """Gives each buffer the lowest offset that is free while it lives, and returns the size of them all."""
    living: list[tuple[int, int, int]] = []  # start, end, last step
    size = 0
    for (first, last), buffer in sorted(((b.steps, b) for b in buffers if b.steps), key=lambda pair: pair[0]):
        living = [entry for entry in living if entry[2] >= first]
        for start, end, _ in living:
            if buffer.offset + buffer.size <= start:
                break
            buffer.offset = end
        insort(living, (buffer.offset, end := _aligned(buffer.offset + buffer.size), last))
        size = max(size, end + _LINE)
    return size


@dataclass(frozen=True)
class Plan:
    function: Callable[..., int]
    address: int
    held: list[Any]
    workspace_size: int
    is_parallel: bool
    outputs: list[tuple[int, torch.dtype]]  # the buffers to allocate in each call
    results: list[tuple[int | None, Any]]  # each is an output and the view of it, or None and a fixed value

    def run(self, tensors: Sequence[Tensor], workspace: Workspace) -> list[Any] | None:
        """None if a step has met a NaN that it can't pass on as torch would."""
        outputs = [torch.empty(size, dtype=dtype, device="cpu") for size, dtype in self.outputs]
        bases = workspace.reserve(self.workspace_size), *map(Tensor.data_ptr, (*tensors, *outputs))
        threads = torch.get_num_threads() if self.is_parallel else 1
        if self.function(self.address, (c_void_p * len(bases))(*bases), threads):
            return None
        return [view if index is None else outputs[index].as_strided(*view) for index, view in self.results]


class Planned:
    """Runs `trace(planner, *args)`, which gives a list of results, with a plan for each set of shapes that it meets."""

    def __init__(
        self, library: ctypes.CDLL, dtype: torch.dtype, trace: Callable[..., Sequence[Any]], workspace: Workspace
    ) -> None:
        self.library, self.dtype, self.trace, self.workspace = library, dtype, trace, workspace
        self._plans: dict[tuple[Any, ...], Plan | None] = {}

    def __call__(self, *args: Any) -> list[Any] | None:
        """None if torch has to compute this call."""
        plan = self.plan(args)
        return plan.run([x for x in args if isinstance(x, Tensor)], self.workspace) if plan else None

    def plan(self, args: Sequence[Any]) -> Plan | None:
        key = tuple([(x.shape, x.stride(), x.dtype, x.is_cpu) if isinstance(x, Tensor) else repr(x) for x in args])
        try:
            return self._plans[key]
        except KeyError:
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            plan = self._plans[key] = self._traced(args)
            return plan

    def _traced(self, args: Sequence[Any]) -> Plan | None:
        planner = Planner(self.library, self.dtype)
        try:
            return planner.finish(
                self.trace(planner, *(planner.given(x) if isinstance(x, Tensor) else x for x in args))
            )
        except (Unplannable, RuntimeError, IndexError):  # torch's own errors, as from a reshape that doesn't fit
            return None
