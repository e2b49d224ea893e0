"""Units that differ only in numbers, as one class that takes those as arguments."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from torch import nn

from ovtorch.graph.shape_exprs import if_else
from ovtorch.program.nodes import Call, Member, Var, call, leaves, map_leaves
from ovtorch.source.arguments import generalize, label_in_forward
from ovtorch.source.parts import INDEX, Definition, Size, Unit, frozen, repeated
from ovtorch.source.slots import ANY, is_number
from ovtorch.source.titles import shared_title


def define_classes(root: Unit) -> dict[Unit, Call]:
    """The call that makes each unit. Its target is a `Definition`. A unit comes after those in it."""
    heights: dict[Unit, int] = {}
    _measure(root, heights)
    made: dict[Unit, Call] = {}
    for _, level in groupby(sorted(heights, key=heights.__getitem__), heights.__getitem__):
        kinds: defaultdict[Hashable, dict[Unit, Unit]] = defaultdict(dict)
        for unit in level:
            filled = _with_calls(unit, made)
            kinds[_outline(filled)][unit] = filled
        for kind in _joined_by_options(kinds):
            template, defaults, arguments = generalize(list(kind.values()), is_root=root in kind)
            definition = Definition(replace(template, title=shared_title(list(kind.values()))), defaults)
            made |= {unit: Call(definition, (), kwargs) for unit, kwargs in zip(kind, arguments, strict=True)}
    return {unit: made[unit] for unit in heights}


def _measure(unit: Unit, heights: dict[Unit, int]) -> int:
    inner = [leaf for leaf in leaves([unit.base, *unit.members.values()]) if isinstance(leaf, Unit)]
    heights[unit] = 1 + max((_measure(each, heights) for each in inner), default=0)
    return heights[unit]


def _with_calls(unit: Unit, made: dict[Unit, Call]) -> Unit:
    """With the calls that make the units in it."""
    targets = [each.target for each in unit.forward.calls] if unit.forward else []
    indexed = {x.path[0] for x in targets if isinstance(x, Member) and any(map(str.isdigit, x.path[1:]))}

    def fill(build: Any, is_indexed: bool) -> Any:
        return _with_repeats(map_leaves(build, lambda leaf: made[leaf] if isinstance(leaf, Unit) else leaf), is_indexed)

    members = {name: fill(build, name in indexed) for name, build in unit.members.items()}
    return replace(unit, base=fill(unit.base, True), members=members)


# Repeats.


def _with_repeats(build: Any, is_indexed: bool) -> Any:
    """In containers, runs of equal layers become repetitions. Their length is free unless the forward has indices."""
    if type(build) in (list, tuple):
        return type(build)(_with_repeats(item, is_indexed) for item in build)
    if not isinstance(build, Call):
        return build
    args = _with_repeats(build.args, is_indexed)
    if build.target is nn.Sequential:
        args = tuple(_runs(args, is_indexed))
    elif build.target is nn.ModuleList:
        args = (list(_runs(args[0], is_indexed)),)
    return replace(build, args=args, kwargs={key: _with_repeats(x, is_indexed) for key, x in build.kwargs.items()})


def _runs(items: list[Call], is_indexed: bool) -> Iterator[Call]:
    """Even one block is a repetition, so that stages of any depth have the same outline."""
    are_blocks = all(isinstance(item.target, Definition) and item.target.template.path for item in items)
    for _, group in groupby(enumerate(items), lambda entry: frozen(_by_index(*entry))):
        run = list(group)
        build = _by_index(*run[0])
        start = run[0][0] if INDEX in build.reads else 0
        if are_blocks or len(run) > 3:
            yield call(repeated, build, start, Size(start + len(run), "count" if is_indexed else "depth"))
        else:
            yield from (item for _, item in run)


def _by_index(position: int, build: Call) -> Call:
    def is_position(leaf: Any) -> bool:
        return isinstance(leaf, Size) and leaf.label == "index" and leaf == position

    return map_leaves(build, lambda leaf: INDEX if is_position(leaf) else leaf)


# What makes units the same.


def _outline(unit: Unit) -> Hashable:
    """All of a unit but the numbers that could be arguments."""
    numbers: dict[Var, int] = {}

    def outline(arg: Any, is_open: bool) -> Any:
        match arg:
            case Var():
                return Var, numbers.setdefault(arg, len(numbers))
            case Call():
                pairs: list[Any] = [*enumerate(arg.args), *arg.kwargs.items()]
                operands = tuple((key, outline(x, in_init or bool(label_in_forward(arg, key)))) for key, x in pairs)
                return arg.target, operands, outline(arg.outputs, False), arg.unpacks
            case slice():
                return slice, outline((arg.start, arg.stop, arg.step), is_open)
        if type(arg) in (list, tuple):
            return type(arg), *(outline(item, is_open) for item in arg)
        return (
            type(arg).__mro__[-2] if is_number(arg) and (is_open or isinstance(arg, Size)) else (type(arg), repr(arg))
        )

    in_init = True
    made = outline([unit.base, *(unit.members[name] for name in sorted(unit.members))], True)
    in_init, forward = False, unit.forward
    runs = forward and outline([forward.inputs, forward.calls, forward.results, forward.returns_tuple], False)
    return tuple(sorted(unit.members)), made, runs, unit.doc, unit.path == ()


def _joined_by_options(kinds: dict[Hashable, dict[Unit, Unit]]) -> Iterator[dict[Unit, Unit]]:
    """Blocks that differ in having one layer, such as a shortcut's projection, become a class with a flag for it."""
    for key in sorted(kinds, key=lambda key: -len(next(iter(kinds[key].values())).members)):
        if not (kind := kinds.pop(key, None)):
            continue
        first = next(iter(kind.values()))
        for position, name in _optional_layers(first):
            other = _outline(_without(first, position, name))
            if other in kinds and first.title in (unit.title for unit in kinds[other]):
                kind = {unit: _with_option(filled, name, filled.members[name], True) for unit, filled in kind.items()}
                kind |= {unit: _lacking(filled, first, position, name) for unit, filled in kinds.pop(other).items()}
                break
        yield kind


def _optional_layers(unit: Unit) -> Iterator[tuple[int, str]]:
    calls = unit.forward.calls if unit.forward and len(unit.forward.calls) < 32 else ()
    for position, each in enumerate(calls):
        is_layer = (
            isinstance(each.target, Member) and len(each.target.path) == 1 and each.target.path[0] in unit.members
        )
        if is_layer and len(each.args) == len(each.reads) == len(each.outputs) == 1:
            yield position, each.target.path[0]


def _without(unit: Unit, position: int, name: str) -> Unit:
    assert unit.forward is not None
    calls = list(unit.forward.calls)
    skipped = calls.pop(position)

    def bypass(leaf: Any) -> Any:
        return skipped.args[0] if leaf is skipped.outputs[0] else leaf

    forward = replace(
        unit.forward, calls=map_leaves(tuple(calls), bypass), results=map_leaves(unit.forward.results, bypass)
    )
    return replace(unit, members={key: x for key, x in unit.members.items() if key != name}, forward=forward)


def _with_option(unit: Unit, name: str, build: Any, is_present: bool) -> Unit:
    return replace(unit, members=unit.members | {name: call(if_else, is_present, build, call(nn.Identity))})


def _lacking(unit: Unit, full: Unit, position: int, name: str) -> Unit:
    """`unit` with the optional layer of `full`, switched off."""
    assert unit.forward is not None and full.forward is not None
    calls = [*unit.forward.calls[:position], full.forward.calls[position], *unit.forward.calls[position:]]
    blank = map_leaves(full.members[name], lambda leaf: ANY if is_number(leaf) else leaf)
    return replace(_with_option(unit, name, blank, False), forward=replace(unit.forward, calls=tuple(calls)))
