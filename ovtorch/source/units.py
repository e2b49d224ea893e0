"""The tree of forwards as a tree of modules: containers where torch has one, and else the instance of a class."""

import re
from collections import OrderedDict, defaultdict
from dataclasses import replace
from itertools import count
from typing import Any

from torch import Tensor, nn

from ovtorch.ir.errors import IRError
from ovtorch.layers.quantizers import ActivationQuantizer
from ovtorch.lower.naming.members import MODULE_ATTRIBUTES
from ovtorch.lower.naming.nesting import Routine
from ovtorch.lower.naming.paths import block_name
from ovtorch.lower.naming.scopes import Placed
from ovtorch.program.nodes import Call, Member, Path, Program, call, map_leaves
from ovtorch.source.constructors import Constructors
from ovtorch.source.flatten import Flat, has_stored_tensors
from ovtorch.source.loops import with_loops
from ovtorch.source.parts import Part, Unit, frozen
from ovtorch.source.placement import is_sequential, parts_in, routines_in
from ovtorch.source.tensors import are_equal

_LONGEST_LIST = 1 << 16
_NORMS = (nn.LayerNorm, nn.RMSNorm, nn.GroupNorm, nn.modules.batchnorm._NormBase)


class UnitBuilder:
    """
    Attributes:
        moved: from the new path of each quantizer that has left its place to the one that `state_dict` has.
        containers: the class of each module that is one of torch's containers.
    """

    def __init__(self, flat: Flat, root: Routine, constructors: Constructors) -> None:
        self.constructors = constructors
        self.routines = {routine.scope: routine for routine in routines_in(root)}
        self.places = {part: part.path for part in flat.pinned if part.pinned}
        self.children: defaultdict[Path, dict[str, Part | None]] = defaultdict(dict)
        self.containers: dict[Path, type[nn.Module]] = {}
        self._name_loose_parts()
        used = [part.owner or part for each in flat.program.calls for part in parts_in(each)]
        for part in dict.fromkeys([*used, *self.places]):
            for path in self._paths_of(part):
                self._enter(path, part)
        for scope in filter(None, self.routines):
            self._enter(scope, None)
        loose = (part for part in flat.pinned if not part.pinned and has_stored_tensors(part.held))
        self.moved = {self._paths_of(part)[0]: part.path for part in loose if self._paths_of(part)}

    def _paths_of(self, part: Part) -> list[Path]:
        return [self.places[part]] if part in self.places else list(self._loose[part].values())

    def _enter(self, path: Path, part: Part | None) -> None:
        for depth, name in enumerate(path):
            self.children[path[:depth]].setdefault(name, part if depth == len(path) - 1 else None)

    # Names for what has no place in state_dict.

    def _name_loose_parts(self) -> None:
        """Each class holds those that it uses, and equal ones once."""
        self._loose: defaultdict[Part, dict[Path, Path]] = defaultdict(dict)  # by the scope that uses it
        taken = {path[:depth] for path in (*self.places.values(), *self.routines) for depth in range(len(path) + 1)}
        holders: dict[Path, Part] = {}
        for scope, routine in sorted(self.routines.items(), key=lambda entry: -len(entry[0])):
            for part in (part for item in routine.items if isinstance(item, Placed) for part in parts_in(item.call)):
                is_state, part = bool(part.owner), part.owner or part
                if part in self.places or scope in self._loose[part]:
                    continue
                stem = re.sub(r"_\d+$", "", part.path[-1])
                paths = ((*scope, f"{stem}{number}" if number > 1 else stem) for number in count(1))
                free = (path for path in paths if path not in taken and path[-1] not in MODULE_ATTRIBUTES)
                path = next(path for path in free if self._are_alike(holders.setdefault(path, part), part))
                if is_state:  # the innermost of its users holds it
                    self.places[part] = path
                else:
                    self._loose[part][scope] = path

    def _are_alike(self, one: Part, other: Part) -> bool:
        if one is other or type(one.held) is not type(other.held):
            return one is other
        if isinstance(one.held, Tensor):
            return are_equal(one.held, other.held)
        is_stock = type(one.held).__module__.startswith("torch.nn.") and not has_stored_tensors(one.held)
        return is_stock and frozen(self.constructors.build(one, ())) == frozen(self.constructors.build(other, ()))

    # Modules.

    def build(self, path: Path = ()) -> Any:
        routine = self.routines.get(path)
        members = {
            name: self.constructors.build(part, (*path, name)) if part else self.build((*path, name))
            for name, part in self.children[path].items()
        }
        has_tensors = any(part and isinstance(part.held, Tensor) for part in self.children[path].values())
        items, named = _numbered(members, path), {name: x for name, x in members.items() if not name.isdigit()}
        if path and routine and is_sequential(routine) and len(members) == len(routine.items):
            return self._container(path, nn.Sequential, items or [Call(OrderedDict, (), named)])
        if not routine and not named:
            return self._container(path, nn.ModuleList, [items])
        if not (routine or items or has_tensors or any(hasattr(nn.ModuleDict, name) for name in named)):
            return self._container(path, nn.ModuleDict, [Call(dict, (), named)])
        base = call(nn.ModuleList, items) if items else call(nn.Module)
        unit = Unit(block_name(path), named, base=base, path=path)
        return replace(unit, forward=self._forward(routine), light=self._light(routine)) if routine else unit

    def _container(self, path: Path, cls: type[nn.Module], args: list[Any]) -> Call:
        self.containers[path] = cls
        return call(cls, *args)

    def _forward(self, routine: Routine) -> Program:
        scope = routine.scope

        def member(leaf: Any) -> Any:
            return self._member(leaf, scope) if isinstance(leaf, Part) else leaf

        calls = [
            Call(
                Member(item.scope[len(scope) :]),
                tuple(item.reads),
                {},
                tuple(item.outputs),
                unpacks=len(item.outputs) > 1,
            )
            if isinstance(item, Routine)
            else replace(map_leaves(item.call, member), target=member(item.call.target))
            for item in routine.items
        ]
        lists = (path for path, cls in self.containers.items() if cls is nn.ModuleList and path[: len(scope)] == scope)
        indices = {path[len(scope) :]: [*map(int, self.children[path])] for path in lists}
        program = Program(tuple(routine.reads), tuple(calls), tuple(routine.outputs), len(routine.outputs) != 1)
        return with_loops(program, indices)

    def _member(self, part: Part, scope: Path) -> Member:
        if part.owner:
            return Member(self.places[part.owner][len(scope) :] + part.path)
        return Member((self.places.get(part) or self._loose[part][scope])[len(scope) :])

    def _light(self, routine: Routine) -> frozenset[Path]:
        parts = (part for item in routine.items if isinstance(item, Placed) for part in parts_in(item.call))
        return frozenset(self._member(part, routine.scope).path for part in parts if _is_light(part.held))


def _is_light(held: Any) -> bool:
    is_weightless = type(held).__module__.startswith(("torch.nn.modules.activation", "torch.nn.modules.pooling"))
    return is_weightless or isinstance(held, (*_NORMS, ActivationQuantizer, nn.Dropout))


def _numbered(members: dict[str, Any], path: Path) -> list[Any]:
    """The numbered members as a list. A layer that was folded into another leaves a gap."""
    length = max((int(name) + 1 for name in members if name.isdigit()), default=0)
    if length > _LONGEST_LIST:
        raise IRError(f"{'.'.join((*path, str(length - 1)))!r} is no place in a list of layers. Rename it in the IR.")
    return [members.get(str(index)) or call(nn.Identity) for index in range(length)]
