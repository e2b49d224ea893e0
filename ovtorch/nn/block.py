"""Modules whose forward is generated."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from types import FrameType, MethodType
from typing import Any, Self
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Node
from ovtorch.kernels.heap import release_freed_memory
from ovtorch.layers.adapters import AdapterHost
from ovtorch.nn.casting import Castable
from ovtorch.nn.printing import compact_repr
from ovtorch.program.fusions import fused
from ovtorch.program.identifiers import snake_case
from ovtorch.program.nodes import Call, Member, Path, Program, Var, leaves, map_leaves
from ovtorch.program.printer import FILE_PREFIX, Source, print_program

HALF_DTYPES = (torch.float16, torch.bfloat16)
CAST_FROM_OUTSIDE = (
    "Parts of this float32 model were cast to 16 bits without its knowledge, as FSDP's param_dtype does. Masks, rotary "
    "angles and epsilons would go wrong. Use torch.autocast for mixed precision, or cast the whole model with .to()."
)
Tap = Callable[[Node, int, Tensor], Tensor]
"""Sees an IR tensor, by its layer and output index, and returns the tensor to go on with."""


class Holder(AdapterHost):
    """A module of ours that has others in it."""

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(old := vars(self).get("_modules", {}).get(name), Holder):
            value = old._replaced_by(value)
        super().__setattr__(name, value)

    def _replaced_by(self, value: Any) -> Any:
        """What takes this module's place when `value` is assigned there."""
        return value

    def __repr__(self) -> str:
        return repr_with(self, {})


def _unless_a_layer(method: Callable[..., Any]) -> Any:
    """A method that gives way to a layer of its name, since the file may call a layer anything."""
    name = method.__name__
    return property(lambda self: self._modules[name] if name in self._modules else MethodType(method, self))


class Group(Holder):
    """Holds modules under a common name, and offers numbered ones by index, as a ModuleList does."""

    def __getitem__(self, index: Any) -> Any:
        return list(self)[self._position(index)]

    def __setitem__(self, index: int, module: nn.Module) -> None:
        setattr(self, self._names()[index] if index < 0 else str(index), module)

    def __iter__(self) -> Iterator[Any]:
        return iter([self._modules[name] for name in self._names()])

    def __len__(self) -> int:
        return sum(map(str.isdigit, self._modules))

    def __bool__(self) -> bool:
        return True

    def __delitem__(self, index: int | slice) -> None:
        layers = list(self)
        del layers[self._position(index)]
        self._hold(layers)

    @_unless_a_layer
    def insert(self, index: int, module: nn.Module) -> None:
        self._hold([*list(self)[:index], module, *list(self)[index:]])

    @_unless_a_layer
    def append(self, module: nn.Module) -> Self:
        self._hold([*self, module])
        return self

    @_unless_a_layer
    def extend(self, modules: Iterable[nn.Module]) -> Self:
        self._hold([*self, *modules])
        return self

    @_unless_a_layer
    def pop(self, index: int = -1) -> nn.Module:
        layer = self[index]
        del self[index]
        return layer

    def _names(self) -> list[str]:
        return sorted(filter(str.isdigit, self._modules), key=int)

    def _position(self, index: Any) -> Any:
        """Where an index is among the layers. They differ if a layer was folded into the one before."""
        if isinstance(index, slice) or index < 0:
            return index
        if str(index) not in self._modules:
            raise IndexError(f"{self._get_name()} has no module {index}")
        return self._names().index(str(index))

    def _hold(self, layers: list[nn.Module]) -> None:
        raise unchangeable("the block above calls its layers one by one")


class Block(Castable, Holder):
    """A part of the graph that runs as straight-line code."""

    _program: Program
    # A plain forward, and one with casts for a model that is cast or under autocast.
    _sources: tuple[Source, Source]
    _run: Callable[..., Any]
    _run_with_casts: Callable[..., Any]
    _checkpoint: Callable[..., Any] | None = None  # torch's `checkpoint`, for a block that is recomputed in training

    def __init__(self, title: str) -> None:
        super().__init__()
        self._title = title

    def forward(self, *inputs: Any) -> Any:
        self._require_own_dtype(inputs)
        if self._checkpoint and self.training and torch.is_grad_enabled():
            return self._checkpoint(self._checkpointed, *inputs)
        return self._forward()(self, *inputs)

    def _checkpointed(self, *inputs: Any) -> Any:
        if any(isinstance(x, Tensor) and x.is_cpu for x in inputs[:1]):
            release_freed_memory()
        return self._forward()(self, *inputs)

    def _forward(self) -> Callable[..., Any]:
        return self._run if self._runs_in_f32() else self._run_with_casts

    def _runs_in_f32(self) -> bool:
        return self._dtype == torch.float32 and not torch._C._is_any_autocast_enabled()

    def _require_own_dtype(self, values: Any) -> None:
        """An f32 model makes no 16-bit values. Whoever else cast them has bypassed the casts that keep it exact."""
        first = values[0] if isinstance(values, tuple | list) and values else values
        if isinstance(first, Tensor) and first.dtype in HALF_DTYPES and self._runs_in_f32():
            raise IRError(CAST_FROM_OUTSIDE)

    def _get_name(self) -> str:
        return self._title

    def _install(self, program: Program, tap: Tap | None = None) -> None:
        self._program = program
        if tap:
            origins: list[Any] = [output.source for each in program.calls for output in each.outputs]
            self._tap = lambda index, tensor: tap(origins[index][0], origins[index][1], tensor)
            self._sources = print_program(program, tapped=True), print_program(program.with_casts(), tapped=True)
        else:
            vars(self).pop("_tap", None)
            self._sources = _sources_of(program)
        self._run, self._run_with_casts = (source.compile() for source in self._sources)

    def _module_for(self, call: Call) -> nn.Module:
        """The module behind a call. Inline code is first moved into a module, so that it can be hooked."""
        if isinstance(call.target, Member):
            return self.get_submodule(".".join(call.target.path))
        operands = {arg: Var(getattr(arg, "hint", "")) for arg in leaves(call.args) if isinstance(arg, Var | Member)}
        inner = replace(call, args=map_leaves(call.args, lambda arg: operands.get(arg, arg)), outputs=(Var(),))
        module = Block(call.nodes[-1].type).train(self.training)
        module._dtype = self._dtype
        module._install(Program(tuple(operands.values()), (inner,), inner.outputs, returns_tuple=False))
        stem = snake_case(call.nodes[-1].type)
        name = next(name for n in count() if not hasattr(self, name := f"{stem}_{n}" if n else stem))
        self.add_module(name, module)
        outer = Call(Member((name,)), tuple(operands), outputs=call.outputs, nodes=call.nodes)
        self._install(replace(self._program, calls=tuple(outer if c is call else c for c in self._program.calls)))
        return module

    def __getstate__(self) -> dict[str, Any]:
        derived = ("_sources", "_run", "_run_with_casts", "_tap")
        return {key: value for key, value in super().__getstate__().items() if key not in derived}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._install(self._program)


def unchangeable(reason: str) -> IRError:
    return IRError(f"this list of layers can't be changed so: {reason}. Edit the file from ovtorch.to_source instead.")


def programs_in(model: nn.Module) -> dict[nn.Module, Program | None]:
    """The program of each block, and None for each group."""
    holders = (each for each in model.modules() if isinstance(each, Holder))
    return {each: each._program if isinstance(each, Block) else None for each in holders}


def repr_with(model: nn.Module, titles: dict[Path, str]) -> str:
    """`titles` overrides the names of classes, by path."""
    holders = ((path, each) for path, each in model.named_modules(remove_duplicate=False) if isinstance(each, Holder))
    own = {tuple(filter(None, path.split("."))): each._get_name() for path, each in holders}
    return compact_repr(model, {path: titles.get(path, title) for path, title in own.items()})


_SOURCES: WeakKeyDictionary[Program, tuple[Source, Source]] = WeakKeyDictionary()


def _sources_of(program: Program) -> tuple[Source, Source]:
    if program not in _SOURCES:
        plain, with_casts = print_program(fused(program)), program.with_casts()
        _SOURCES[program] = plain, plain if with_casts is program else print_program(with_casts)
    return _SOURCES[program]


def blocks_in(module: nn.Module) -> Iterator[tuple[str, Block]]:
    """Each block in a module, that module included, with its path."""
    return ((path, each) for path, each in module.named_modules() if isinstance(each, Block))


def module_of(model: nn.Module, node: Node) -> nn.Module | None:
    """The module that computes an IR layer. A layer that is written inline gets one now."""
    for _, block in blocks_in(model):
        for call in block._program.calls:
            if node in call.nodes:
                return block._module_for(call)
    return None


def layers_on_line(block: Block, filename: str, line: int) -> Sequence[Node]:
    """The IR layers on a line of one of a block's forwards, as a traceback names it."""
    layers = block._sources[filename != block._run.__code__.co_filename].layers
    return layers[line - 1] if line <= len(layers) else ()


def layers_in_frame(frame: FrameType, line: int) -> Sequence[Node] | None:
    """The same for a frame of a traceback. None if that is no block's forward."""
    block, filename = frame.f_locals.get("self"), frame.f_code.co_filename
    is_forward = filename.startswith(FILE_PREFIX) and isinstance(block, Block)
    return layers_on_line(block, filename, line) if is_forward and block else None
