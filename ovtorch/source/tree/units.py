"""The tree of forwards as a tree of modules: containers where torch has one, and else the instance of a class."""

from collections import OrderedDict
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from ovtorch.layers.quantizers import ActivationQuantizer
from ovtorch.lower.naming.nesting import Routine
from ovtorch.lower.naming.paths import block_name
from ovtorch.program.nodes import Call, Member, Path, Program, call, map_leaves
from ovtorch.source.flatten import Flat
from ovtorch.source.members.constructors import Constructors
from ovtorch.source.parts import Part, Unit, is_index
from ovtorch.source.tree.forwards import Item, arrange, is_sequential, own_parts, routines_in
from ovtorch.source.tree.homes import Homes
from ovtorch.source.tree.loops import with_loops

_LIGHT = (nn.LayerNorm, nn.RMSNorm, nn.GroupNorm, nn.modules.batchnorm._NormBase, nn.Dropout, ActivationQuantizer)
_LIGHT_FAMILIES = (nn.modules.activation.__name__, nn.modules.pooling.__name__)


class Tree:
    """The modules of one flat program.

    Attributes:
        root: the module whose forward that program is.
        containers: the class of each module that is one of torch's containers.
    """

    def __init__(self, flat: Flat, constructors: Constructors) -> None:
        self.constructors = constructors
        self.routines = {routine.scope: routine for routine in routines_in(arrange(flat))}
        self.homes = Homes(flat, self.routines)
        self.containers: dict[Path, type[nn.Module]] = {}
        root = self._module(())
        self.root = replace(root, forward=replace(root.forward, returns_tuple=flat.program.returns_tuple))

    def _module(self, path: Path) -> Any:
        routine, children = self.routines.get(path), self.homes.children[path]
        members = {
            name: self.constructors.build(part, (*path, name)) if part else self._module((*path, name))
            for name, part in children.items()
        }
        items, named = _numbered(members), {name: x for name, x in members.items() if not is_index(name)}
        has_tensors = any(part and isinstance(part.held, Tensor) for part in children.values())
        if path and routine and is_sequential(routine) and len(members) == len(routine.items):
            return self._container(path, nn.Sequential, items or [Call(OrderedDict, (), named)])
        if not routine and not named:
            return self._container(path, nn.ModuleList, [items])
        if not (routine or items or has_tensors or any(hasattr(nn.ModuleDict, name) for name in named)):
            return self._container(path, nn.ModuleDict, [Call(dict, (), named)])
        unit = Unit(block_name(path), named, base=call(nn.ModuleList, items) if items else call(nn.Module), path=path)
        return replace(unit, forward=self._forward(routine), light=self._light(routine)) if routine else unit

    def _container(self, path: Path, cls: type[nn.Module], args: list[Any]) -> Call:
        self.containers[path] = cls
        return call(cls, *args)

    def _forward(self, routine: Routine) -> Program:
        scope, calls = routine.scope, tuple(self._call(item, routine.scope) for item in routine.items)
        owners = {each.target.path[:-1] for each in calls if isinstance(each.target, Member)}
        lists = [path for path in owners if self.containers.get(scope + path) is nn.ModuleList]
        program = Program(tuple(routine.reads), calls, tuple(routine.outputs), len(routine.outputs) != 1)
        return with_loops(program, {path: [*map(int, self.homes.children[scope + path])] for path in lists})

    def _call(self, item: Item, scope: Path) -> Call:
        def member(leaf: Any) -> Any:
            return self.homes.member(leaf, scope) if isinstance(leaf, Part) else leaf

        if not isinstance(item, Routine):
            return replace(map_leaves(item.call, member), target=member(item.call.target))
        outputs = tuple(item.outputs)
        return Call(Member(item.scope[len(scope) :]), tuple(item.reads), {}, outputs, unpacks=len(outputs) > 1)

    def _light(self, routine: Routine) -> frozenset[Path]:
        light = (
            x for x in own_parts(routine) if isinstance(x.held, _LIGHT) or type(x.held).__module__ in _LIGHT_FAMILIES
        )
        return frozenset(self.homes.member(part, routine.scope).path for part in light)


def _numbered(members: dict[str, Any]) -> list[Any]:
    """The numbered members as a list. A layer that was folded into another leaves a gap."""
    length = max((int(name) + 1 for name in members if is_index(name)), default=0)
    return [members.get(str(index)) or call(nn.Identity) for index in range(length)]
