"""A flat program as a tree of forwards: which of them are worth a class, and the order of the calls in each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ovtorch.lower.naming.nesting import Routine, nest
from ovtorch.lower.naming.scopes import Placed
from ovtorch.program.nodes import Path, Var
from ovtorch.source.flatten import Flat
from ovtorch.source.parts import Part, is_index, module_of, parts_in
from ovtorch.source.templates import Assign
from ovtorch.source.tree.scopes import place_calls

_FEWEST_CALLS = 4  # that make a class of something without weights

Item = Placed | Routine


def arrange(flat: Flat) -> Routine:
    placed = place_calls(flat)
    root = nest(placed, flat.program.inputs, flat.program.results)
    _Arranger(flat, placed).settle(root)
    return root


def routines_in(routine: Routine) -> Iterator[Routine]:
    yield routine
    for item in routine.items:
        if isinstance(item, Routine):
            yield from routines_in(item)


def own_parts(routine: Routine) -> Iterator[Part]:
    """Those that its forward uses itself."""
    return (part for item in routine.items if isinstance(item, Placed) for part in parts_in(item.call))


def is_sequential(routine: Routine) -> bool:
    """Whether it only passes one value through its children in turn: numbered ones, or the only one."""
    names, value = [], list(routine.reads)
    for item in routine.items:
        path = path_of(item)
        takes = list(item.reads if isinstance(item, Routine) else item.call.args)
        if not (path and path[:-1] == routine.scope and takes == value and len(value) == len(item.outputs) == 1):
            return False
        names.append(path[-1])
        value = list(item.outputs)
    numbers = [int(name) for name in names if is_index(name)]
    count_upwards = len(numbers) == len(names) and numbers == sorted(set(numbers))
    return value == list(routine.outputs) and (count_upwards or (len(names) == 1 and names[0].isidentifier()))


def path_of(item: Item) -> Path | None:
    """The module that an item calls, if its place is settled."""
    if isinstance(item, Routine):
        return item.scope
    return target.path if isinstance(target := item.call.target, Part) and target.pinned else None


class _Arranger:
    """Whatever order the IR has, equal blocks get the same one, for their calls and for their arguments."""

    def __init__(self, flat: Flat, placed: list[Placed]) -> None:
        self.children: defaultdict[Path, set[str]] = defaultdict(set)
        for path in (part.path for part in flat.pinned if part.pinned):
            for depth, name in enumerate(path):
                self.children[path[:depth]].add(name)
        self.features: set[Var] = set()  # what has been through a layer with weights
        for item in placed:
            if any(part.pinned for part in parts_in(item.call)) or self.features.intersection(item.reads):
                self.features.update(var for var in item.outputs if not var.host)

    def settle(self, routine: Routine) -> None:
        items: list[Item] = []
        for item in routine.items:
            if isinstance(item, Routine):
                self.settle(item)
            is_only_child = len(routine.items) == 1 and bool(routine.scope)
            items += item.items if isinstance(item, Routine) and self._dissolves(item, is_only_child) else [item]
        routine.items = _by_need(items, routine.outputs)
        if routine.scope:
            used = dict.fromkeys(var for item in routine.items for var in item.reads if var in routine.reads)
            routine.reads = sorted(used, key=lambda var: (var.host, var not in self.features))

    def _dissolves(self, routine: Routine, is_only_child: bool) -> bool:
        """Whether the parent runs the calls of this routine, whose module then only holds others."""
        names = self.children[routine.scope]
        is_list = bool(names) and all(map(is_index, names))
        if is_sequential(routine) and len(names) <= len(routine.items):
            return is_list and is_only_child  # a loop then gives the parent something to do
        only_passes_on = len(routine.items) == 1 and (path := path_of(routine.items[0])) and not is_index(path[-1])
        return is_list or bool(only_passes_on) or (not names and len(routine.items) < _FEWEST_CALLS)


def _by_need(items: list[Item], outputs: Sequence[Var]) -> list[Item]:
    """Each item right before the first that needs it, so that the order in the file doesn't show."""
    makers = {output: item for item in items for output in item.outputs}
    stores: defaultdict[Item, list[Item]] = defaultdict(list)
    for item in items:
        if isinstance(item, Placed) and isinstance(module_of(item.call), Assign) and item.scope and item.reads:
            stores[makers.get(item.reads[0], item)].append(item)
    done: dict[Item, None] = {}
    pending = [*(makers[var] for var in outputs if var in makers), *items][::-1]
    while pending:
        needed = [] if pending[-1] in done else [makers[var] for var in pending[-1].reads if var in makers]
        if missing := [item for item in needed if item not in done]:
            pending += missing[::-1]
        else:
            item = pending.pop()
            done |= dict.fromkeys([item, *stores[item]])
    return list(done)
