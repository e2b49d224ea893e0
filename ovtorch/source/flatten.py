"""A model as it now is, with all blocks inlined into one program."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

from torch import Tensor, nn

from ovtorch.ir.errors import IRError
from ovtorch.lower.naming.paths import layer_path
from ovtorch.program.nodes import Call, Member, Path, Program, Var, identity, map_leaves
from ovtorch.source.parts import Part

Programs = Mapping[nn.Module, Program | None]
"""The forward of each block of a model, and None for each module that only groups others."""


@dataclass(frozen=True)
class Flat:
    """A model as one program.

    Attributes:
        program: its modules and tensors are `Part`s.
        scopes: for each variable, the module to whose code it belongs.
        groups: the modules that have no forward.
        pinned: the parts that must keep their paths, whether or not they are used.
    """

    program: Program
    scopes: dict[Var, Path]
    groups: set[Path]
    pinned: list[Part]

    def with_program(self, program: Program) -> "Flat":
        """A numbered layer without weights is forgotten once nothing calls it."""
        called = {each.target for each in program.calls}
        kept = [x for x in self.pinned if x in called or isinstance(x.held, Tensor) or has_stored_tensors(x.held)]
        return replace(self, program=program, pinned=kept)


def flatten(model: nn.Module, programs: Programs) -> Flat:
    flattener, program = _Flattener(model, programs), programs[model]
    assert program is not None
    inputs = tuple(map(replace, program.inputs))
    results = flattener.inline((), inputs, program.results)
    flattener.add_unused((), model)
    flat = Program(inputs, tuple(flattener.calls), tuple(results), program.returns_tuple)
    return Flat(flat, flattener.scopes, flattener.groups, [part for part in flattener.parts.values() if part.pinned])


def stored_tensors(module: nn.Module) -> dict[str, Tensor]:
    """The module's own entries of `state_dict`."""
    buffers = {name: x for name, x in module._buffers.items() if name not in module._non_persistent_buffers_set}
    return {name: x for name, x in (module._parameters | buffers).items() if x is not None}


def has_stored_tensors(module: nn.Module) -> bool:
    return any(map(stored_tensors, module.modules()))


class _Flattener:
    def __init__(self, model: nn.Module, programs: Programs) -> None:
        self.model, self.programs = model, programs
        self.calls: list[Call] = []
        self.scopes: dict[Var, Path] = {}
        self.parts: dict[Path, Part] = {}
        modules = model.named_modules(remove_duplicate=False)
        self.groups = {tuple(path.split(".")) for path, each in modules if programs.get(each, ...) is None}

    def inline(self, path: Path, args: Sequence[Any], outputs: Sequence[Var]) -> list[Any]:
        """Add the calls of the block at `path`. `outputs` tell what is known of its results."""
        program = self.programs[self._member(path)]
        assert program is not None
        known = dict(zip(program.inputs, args, strict=False))
        described = dict(zip(program.results, outputs, strict=False))

        def resolve(leaf: Any) -> Any:
            return (
                known[leaf]
                if isinstance(leaf, Var)
                else self._part(path + leaf.path)
                if isinstance(leaf, Member)
                else leaf
            )

        for each in program.calls:
            new = replace(map_leaves(each, resolve), outputs=tuple(described.get(var, var) for var in each.outputs))
            if isinstance(each.target, Member):
                results = self._call_module(path + each.target.path, new)
            else:
                results = self._add(new, self._scope_of_inline(new, path))
            known.update(zip(each.outputs, results, strict=False))
        return [known[var] for var in program.results]

    def _call_module(self, path: Path, each: Call) -> list[Any]:
        module = self._member(path)
        if self.programs.get(module) is not None:
            return self.inline(path, each.args, each.outputs)
        if type(module) is not nn.Sequential:
            return self._add(replace(each, target=self._part(path)), path[:-1])
        values = self._add(replace(each, target=identity, outputs=(Var(),)), path)
        for name, later in zip_longest(module._modules, [*module._modules][1:]):
            step = replace(each, args=tuple(values), outputs=(Var(),) if later else each.outputs)
            values = self._call_module((*path, name), step)
        return values

    def _add(self, each: Call, scope: Path) -> list[Any]:
        outputs = [replace(var) for var in each.outputs] or [Var()]  # copies of a block share their variables
        self.calls.append(replace(each, outputs=tuple(outputs)))
        self.scopes |= dict.fromkeys(outputs, scope)
        return outputs

    def _scope_of_inline(self, each: Call, block: Path) -> Path:
        """A block also runs the inline code of the groups in it. The layer's name tells which that was."""
        named = (layer_path(each.nodes[-1].name) if each.nodes else None) or ()
        inner = (named[:depth] for depth in range(len(named), len(block), -1) if named[: len(block)] == block)
        return next((path for path in inner if path in self.groups), block)

    def add_unused(self, path: Path, module: nn.Module) -> None:
        if module not in self.programs and type(module) is not nn.Sequential:
            if has_stored_tensors(module):
                self._part(path)
            return
        for name in stored_tensors(module):
            self._part((*path, name))
        for name, child in module._modules.items():
            if child is not None:
                self.add_unused((*path, name), child)

    def _part(self, path: Path) -> Part:
        if path not in self.parts:
            held = self._member(path)
            if isinstance(held, nn.Module):
                pinned = path[-1].isdigit() or has_stored_tensors(held)
            else:
                pinned = path[-1] in stored_tensors(self._member(path[:-1]))
            self.parts[path] = Part(path, held, pinned)
        return self.parts[path]

    def _member(self, path: Path) -> Any:
        found: Any = self.model
        for name in path:
            if (found := getattr(found, name, None)) is None:
                raise IRError(f"the model's code uses {'.'.join(path)!r}, which has been removed. Put it back.")
        return found
