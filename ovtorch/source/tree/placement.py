"""A flat program as a tree of forwards, in an order that makes equal blocks look equal.

Layers with weights stay where `state_dict` has them. Everything else goes where it reads best.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from torch import Tensor

from ovtorch.layers.quantizers import ActivationQuantizer
from ovtorch.lower.naming.nesting import Routine, nest
from ovtorch.lower.naming.scopes import Placed, common_path
from ovtorch.program.nodes import Call, Path, Var
from ovtorch.source.flatten import Flat
from ovtorch.source.parts import Part, module_of, parts_in, shape_of
from ovtorch.source.rewrites.flow import Flow
from ovtorch.source.templates import Assign

Item = Placed | Routine


def arrange(flat: Flat) -> Routine:
    program, scopes = flat.program, _with_local_sizes(flat, _scopes(flat))
    placed = [Placed(each, each.reads, scope, ("held",) if _is_held(each) else ()) for each, scope in scopes.items()]
    root = nest(placed, program.inputs, program.results)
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
    numbers = [int(name) for name in names if name.isdigit()]
    return value == list(routine.outputs) and (
        len(names) == 1 or (numbers == sorted(set(numbers)) and len(numbers) == len(names))
    )


def path_of(item: Item) -> Path | None:
    """The module that an item calls, if its place is settled."""
    if isinstance(item, Routine):
        return item.scope
    return target.path if isinstance(target := item.call.target, Part) and target.pinned else None


# Which forward each call belongs to.


def _is_held(each: Call) -> bool:
    return any(part.pinned or part.owner for part in parts_in(each))


def _scopes(flat: Flat) -> dict[Call, Path]:
    flow, scopes, moved = Flow(flat.program), dict[Call, Path](), set[Call]()
    for each in flat.program.calls:
        scope = flat.scopes.get(each.outputs[0], ())
        maker = flow.producer(each.args[0]) if len(each.reads) == len(each.args) == 1 else None
        follows = maker in scopes and scope in flat.groups and _follows_its_input(each, maker in moved)
        if maker and follows and scopes[maker] != scope:
            moved.add(each)
            scope = scopes[maker]
            if isinstance(each.target, Part):
                each.target.pinned = False
        homes = [part.path[:-1] for part in parts_in(each) if part.pinned]
        scopes[each] = common_path(homes) if homes else scope
    _place_state(flow, scopes)
    return scopes


def _follows_its_input(each: Call, input_moved: bool) -> bool:
    """An activation that many blocks share has the path of one of them, and so has the quantizer behind it."""
    if isinstance(layer := module_of(each), ActivationQuantizer):
        return input_moved and next(layer.parameters(), None) is None
    return not _is_held(each) and len(each.nodes) == 1 and each.nodes[0].type in ("Swish", "Relu", "HSwish", "PRelu")


def _with_local_sizes(flat: Flat, scopes: dict[Call, Path]) -> dict[Call, Path]:
    """A block doesn't return its batch size, if that can be read off the tensor that it returns."""
    flow, placed = Flow(flat.program), dict[Call, Path]()
    for each, scope in scopes.items():
        users = common_path(scopes[reader] for reader in flow.readers[each.outputs[0]])
        if each.target is Tensor.size and each.args[1] == 0 and users != scope and scope[: len(users)] == users:
            tensor = each.args[0]
            while later := next((x for x in flow.readers[tensor] if scopes[x] == scope and _keeps_batch(x)), None):
                tensor = later.outputs[0]
            if tensor is not each.args[0] and any(scopes[x][: len(scope)] != scope for x in flow.readers[tensor]):
                each, scope = replace(each, args=(tensor, 0)), users
        placed[each] = scope
    return placed


def _keeps_batch(each: Call) -> bool:
    before, after = shape_of(each.reads[0]), shape_of(each.outputs[0])
    return len(set(each.reads)) == 1 and bool(before and after and before[0] == after[0])


def _place_state(flow: Flow, scopes: dict[Call, Path]) -> None:
    """A value is stored where it is computed, unless that might be before the old one is read."""
    users: defaultdict[Part, list[Call]] = defaultdict(list)
    for each in scopes:
        if isinstance(each.target, Part) and each.target.owner:
            users[each.target.owner].append(each)
    for calls in users.values():
        assigns = [each for each in calls if isinstance(module_of(each), Assign)]
        reads = {each.outputs[0] for each in calls if each not in assigns}
        for each in assigns:
            maker = flow.producer(each.args[0])
            scopes[each] = scopes[maker] if maker in scopes and reads <= set(flow.upstream(each)) else ()
        deepest = max((scopes[each] for each in calls), key=len)
        scopes.update({each: common_path([scopes[each], deepest]) for each in calls})


# Which forwards are worth a class, and the order in each.


class _Arranger:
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
        is_list = bool(names) and all(map(str.isdigit, names))
        if is_sequential(routine) and len(names) <= len(routine.items):
            return is_list and is_only_child  # a loop then gives the parent something to do
        only_passes_on = len(routine.items) == 1 and (path := path_of(routine.items[0])) and not path[-1].isdigit()
        return is_list or bool(only_passes_on) or (not names and len(routine.items) < 4)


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
