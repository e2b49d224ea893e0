"""Which units can be instances of one class."""

import operator
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any

from torch import nn

from ovtorch.graph.shape_exprs import if_else
from ovtorch.program.nodes import Call, Member, Program, Var, call, map_leaves
from ovtorch.source.classes.arguments import label_in_forward
from ovtorch.source.classes.slots import ANY, is_number
from ovtorch.source.parts import Size, Unit

_LONGEST = 32  # calls in a forward in which an optional step is looked for
_RESIDUAL = "residual"

Kind = dict[Unit, Unit]
"""Units of one outline, each with its copy that has calls in the place of inner units."""


def outline_of(unit: Unit) -> Hashable:
    """All of a unit but the numbers that could be arguments."""
    names, forward, numbers = sorted(unit.members), unit.forward, dict[Var, int]()
    made = _outline([unit.base, *(unit.members[name] for name in names)], numbers, in_init=True)
    runs = forward and (forward.returns_tuple, _outline([forward.inputs, forward.calls, forward.results], numbers))
    return tuple(names), made, runs, unit.doc, unit.path == ()


def _outline(arg: Any, numbers: dict[Var, int], *, in_init: bool = False, has_label: bool = False) -> Any:
    if isinstance(arg, Var):
        return Var, numbers.setdefault(arg, len(numbers))
    if isinstance(arg, Call):
        operands: list[Any] = [*enumerate(arg.args), *arg.kwargs.items(), ("outputs", arg.outputs)]
        return (
            arg.target,
            arg.unpacks,
            *(
                (key, _outline(x, numbers, in_init=in_init, has_label=bool(label_in_forward(arg, key))))
                for key, x in operands
            ),
        )
    if type(arg) in (list, tuple, slice):
        items = (arg.start, arg.stop, arg.step) if isinstance(arg, slice) else arg
        return type(arg), *(_outline(item, numbers, in_init=in_init, has_label=has_label) for item in items)
    if is_number(arg) and (in_init or has_label or isinstance(arg, Size)):
        return int if isinstance(arg, Size) else type(arg)
    return type(arg), repr(arg)


def joined_by_options(kinds: dict[Hashable, Kind]) -> Iterator[Kind]:
    """Blocks that differ in one step, such as a shortcut or its projection, become one class with a flag for it."""
    for key in sorted(kinds, key=lambda key: -len(_calls(next(iter(kinds[key].values()))))):
        if not (kind := kinds.pop(key, None)):
            continue
        full = next(iter(kind.values()))
        for position, kept in _optional_steps(full):
            other = outline_of(_without(full, position, kept))
            if other in kinds and full.title in (unit.title for unit in kinds[other]):
                kind = {unit: _with_flag(filled, position, kept, True) for unit, filled in kind.items()}
                for unit, filled in kinds.pop(other).items():
                    kind[unit] = _with_flag(_completed(filled, full, position), position, kept, False)
                break
        yield kind


def _calls(unit: Unit) -> list[Call]:
    return list(unit.forward.calls) if unit.forward else []


def _layer_name(each: Call) -> str | None:
    return each.target.path[0] if isinstance(each.target, Member) and len(each.target.path) == 1 else None


def _optional_steps(unit: Unit) -> Iterator[tuple[int, Var]]:
    """The position of each, and the value that goes on without it."""
    for position, each in enumerate(_calls(unit) if len(_calls(unit)) <= _LONGEST else ()):
        if len(each.args) != len(each.reads) or len(each.outputs) != 1 or not unit.forward:
            continue
        if _layer_name(each) in unit.members and len(each.args) == 1:
            yield position, each.args[0]
        elif each.target is operator.add and _RESIDUAL not in unit.members:
            yield from ((position, x) for x, other in (each.args, each.args[::-1]) if other in unit.forward.inputs[:1])


def _with_calls(unit: Unit, calls: list[Call], members: dict[str, Any], **changes: Any) -> Unit:
    assert isinstance(unit.forward, Program)
    return replace(unit, members=members, forward=replace(unit.forward, calls=tuple(calls), **changes))


def _without(unit: Unit, position: int, kept: Var) -> Unit:
    calls = _calls(unit)
    skipped = calls.pop(position)
    calls, results = map_leaves(
        (calls, unit.forward and unit.forward.results), lambda x: kept if x is skipped.outputs[0] else x
    )
    members = {name: build for name, build in unit.members.items() if name != _layer_name(skipped)}
    return _with_calls(unit, calls, members, results=results)


def _completed(unit: Unit, full: Unit, position: int) -> Unit:
    """`unit` with the optional step of `full`. Only the first unit of a class gives it its variables."""
    calls, step = _calls(unit), _calls(full)[position]
    calls.insert(position, step)
    name = _layer_name(step)
    blank = {name: map_leaves(full.members[name], lambda leaf: ANY if is_number(leaf) else leaf)} if name else {}
    return _with_calls(unit, calls, unit.members | blank)


def _with_flag(unit: Unit, position: int, kept: Var, flag: bool) -> Unit:
    calls = _calls(unit)
    step = calls[position]
    if name := _layer_name(step):
        return replace(unit, members=unit.members | {name: call(if_else, flag, unit.members[name], call(nn.Identity))})
    calls[position] = replace(step, target=if_else, args=(Member((_RESIDUAL,)), replace(step, outputs=()), kept))
    return _with_calls(unit, calls, {_RESIDUAL: flag} | unit.members)
