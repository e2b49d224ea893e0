"""Where each module and tensor is held, and under which name."""

import re
from collections import defaultdict
from collections.abc import Hashable

from torch import Tensor

from ovtorch.lower.naming.members import MODULE_ATTRIBUTES
from ovtorch.lower.naming.nesting import Routine
from ovtorch.program.nodes import Member, Path
from ovtorch.source.flatten import Flat, has_stored_tensors
from ovtorch.source.members.tensors import contents_of
from ovtorch.source.names import Names
from ovtorch.source.parts import Part, parts_in
from ovtorch.source.tree.forwards import own_parts

_NO_NAMES = {*MODULE_ATTRIBUTES, "reset_state"}


class Homes:
    """A pinned part stays at its path. Any other is held by each class that uses it, and equal ones only once.

    Attributes:
        children: for each module, its members in the model's order. None stands for a module with members.
        moved: from the new path of each quantizer that has left its place to the one that `state_dict` has.
    """

    def __init__(self, flat: Flat, routines: dict[Path, Routine]) -> None:
        self._single = {part: part.path for part in flat.pinned if part.pinned}
        self._by_user: defaultdict[Part, dict[Path, Path]] = defaultdict(dict)
        self._name_the_rest(routines)
        self.children: defaultdict[Path, dict[str, Part | None]] = defaultdict(dict)
        used = [part.owner or part for each in flat.program.calls for part in parts_in(each)]
        held = [(path, part) for part in dict.fromkeys([*used, *self._single]) for path in self._paths_of(part)]
        for path, part in [*held, *((scope, None) for scope in routines)]:
            for depth, name in enumerate(path):
                self.children[path[:depth]].setdefault(name, part if depth == len(path) - 1 else None)
        unpinned = (part for part in flat.pinned if not part.pinned)
        self.moved = {path: part.path for part in unpinned for path in self._paths_of(part)}

    def member(self, part: Part, scope: Path) -> Member:
        """How the forward at `scope` gets to a part."""
        if part.owner:
            return Member(self.member(part.owner, scope).path + part.path)
        return Member((self._single.get(part) or self._by_user[part][scope])[len(scope) :])

    def _paths_of(self, part: Part) -> list[Path]:
        return [self._single[part]] if part in self._single else list(self._by_user[part].values())

    def _name_the_rest(self, routines: dict[Path, Routine]) -> None:
        names: defaultdict[Path, Names] = defaultdict(lambda: Names(_NO_NAMES))
        for path in (*self._single.values(), *routines):
            for depth, name in enumerate(path):
                names[path[:depth]].taken.add(name)
        for scope in sorted(routines, key=len, reverse=True):
            for used in own_parts(routines[scope]):
                if (part := used.owner or used) in self._single:
                    continue
                path = (*scope, names[scope].of(_identity(part), re.sub(r"_\d+$", "", part.path[-1])))
                if used.owner:  # state exists once, in the innermost of its users
                    self._single[part] = path
                else:
                    self._by_user[part][scope] = path


def _identity(part: Part) -> Hashable:
    """It is equal for parts that can stand for each other."""
    if isinstance(part.held, Tensor):
        return contents_of(part.held)
    if not type(part.held).__module__.startswith("torch.nn.") or has_stored_tensors(part.held):
        return part
    return type(part.held), *(repr(value) for name, value in vars(part.held).items() if name[0] != "_")
