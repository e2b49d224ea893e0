"""Units that differ only in numbers, as one class that takes those as arguments."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from torch import nn

from ovtorch.program.nodes import Call, Member, call, leaves, map_leaves
from ovtorch.source.classes.arguments import generalize
from ovtorch.source.classes.outlines import joined_by_options, outline_of
from ovtorch.source.classes.titles import shared_title
from ovtorch.source.parts import INDEX, Definition, Size, Unit, frozen, repeated


def define_classes(root: Unit) -> dict[Unit, Call]:
    """The call that makes each unit. Its target is a `Definition`. A unit comes after those in it."""
    heights: dict[Unit, int] = {}
    _measure(root, heights)
    made: dict[Unit, Call] = {}
    for _, level in groupby(sorted(heights, key=heights.__getitem__), heights.__getitem__):
        kinds: defaultdict[Hashable, dict[Unit, Unit]] = defaultdict(dict)
        for unit in level:
            filled = _with_calls(unit, made)
            kinds[outline_of(filled)][unit] = filled
        for kind in joined_by_options(kinds):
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
    runs = [list(run) for _, run in groupby(enumerate(items), lambda entry: frozen(_by_index(*entry)))]
    for run in runs:
        build = _by_index(*run[0])
        start = run[0][0] if INDEX in build.reads else 0
        if are_blocks or len(run) > 3:
            yield call(repeated, build, start, Size(start + len(run), "count" if is_indexed or runs[2:] else "depth"))
        else:
            yield from (item for _, item in run)


def _by_index(position: int, build: Call) -> Call:
    def is_position(leaf: Any) -> bool:
        return isinstance(leaf, Size) and leaf.label == "index" and leaf == position

    return map_leaves(build, lambda leaf: INDEX if is_position(leaf) else leaf)
