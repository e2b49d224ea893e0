"""Modules whose forward is generated."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from ovtorch.build.casting import Castable
from ovtorch.build.codegen import Member, Program, Statement, compile_forward, generate
from ovtorch.build.fusions import fused
from ovtorch.build.names import snake_case
from ovtorch.build.printing import compact_repr
from ovtorch.build.steps import Var, exchange, leaves
from ovtorch.ir.graph import Node

Tap = Callable[[Node, int, Tensor], Tensor]
"""Sees an IR tensor, by its layer and output index, and returns the tensor to go on with."""


class Group(nn.Module):
    """Holds modules under a common name, and offers numbered ones by index, as a ModuleList does."""

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice) or index < 0:
            return list(self)[index]
        if str(index) not in self._modules:
            raise IndexError(f"{self._get_name()} has no module {index}")
        return self._modules[str(index)]

    def __setitem__(self, index: int, module: nn.Module) -> None:
        setattr(self, str(index), module)

    def __iter__(self) -> Iterator[Any]:
        return iter([self._modules[name] for name in sorted(filter(str.isdigit, self._modules), key=int)])

    def __len__(self) -> int:
        return sum(map(str.isdigit, self._modules))

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return compact_repr(self)


class Block(Castable):
    """A part of the graph that runs as straight-line code."""

    _program: Program
    _source: str
    _line_layers: list[list[Node]]
    _run: Callable[..., Any]
    # The same with casts, for a model that is cast or under autocast.
    _mixed_source: str
    _mixed_line_layers: list[list[Node]]
    _run_mixed: Callable[..., Any]

    def __init__(self, title: str) -> None:
        super().__init__()
        self._title = title

    def forward(self, *inputs: Any) -> Any:
        return self._forward()(self, *inputs)

    def _forward(self) -> Callable[..., Any]:
        return (
            self._run if self._dtype == torch.float32 and not torch._C._is_any_autocast_enabled() else self._run_mixed
        )

    def _layers_on(self, filename: str, line: int) -> list[Node]:
        """The IR layers on a line of either forward."""
        layers = self._line_layers if filename == self._run.__code__.co_filename else self._mixed_line_layers
        return layers[line - 1] if line <= len(layers) else []

    def _get_name(self) -> str:
        return self._title

    def _install(self, program: Program, tap: Tap | None = None) -> None:
        self._program = program
        self._source, self._line_layers = generate(program if tap else fused(program), tapped=tap is not None)
        mixed = program.with_casts()
        self._mixed_source, self._mixed_line_layers = (
            (self._source, self._line_layers) if mixed is program else generate(mixed, tapped=tap is not None)
        )
        self._run, self._run_mixed = compile_forward(self._source), compile_forward(self._mixed_source)
        self.__dict__.pop("_tap", None)
        if tap:
            sources: list[Any] = [output.source for statement in program.statements for output in statement.outputs]
            self._tap = lambda index, tensor: tap(sources[index][0], sources[index][1], tensor)

    def _module_for(self, statement: Statement) -> nn.Module:
        """The module behind a statement. An inline expression is first moved into one, so that it can be hooked."""
        if statement.callee:
            return self.get_submodule(".".join(statement.callee.path))
        operands = {
            arg: Var(getattr(arg, "hint", "")) for arg in leaves(statement.args) if isinstance(arg, Var | Member)
        }
        inner = replace(statement, args=exchange(statement.args, lambda arg: operands.get(arg, arg)), outputs=[Var()])
        module = Block(statement.nodes[-1].type).train(self.training)
        module._dtype = self._dtype
        module._install(Program(list(operands.values()), [inner], inner.outputs, returns_tuple=False))
        stem = snake_case(statement.nodes[-1].type)
        name = next(name for n in range(len(dir(self))) if not hasattr(self, name := f"{stem}_{n}" if n else stem))
        self.add_module(name, module)
        call = Statement.call(Member((name,)), list(operands), statement.outputs, False, statement.nodes)
        statements = [call if other is statement else other for other in self._program.statements]
        self._install(replace(self._program, statements=statements))
        return module

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in super().__getstate__().items() if key not in ("_run", "_run_mixed")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._run, self._run_mixed = compile_forward(self._source), compile_forward(self._mixed_source)


class Stack(Block, Group):
    """A block with numbered children."""
