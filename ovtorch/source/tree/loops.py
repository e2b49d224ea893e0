"""Calls of the successive layers of a list, as a loop."""

from collections import Counter
from dataclasses import replace

from ovtorch.program.nodes import Call, Member, Path, Program, Var
from ovtorch.source.parts import Loop

_SHORTEST = 3  # of a loop over only a part of a list

Lists = dict[Path, list[int]]
"""For each list, the indices that hold a layer. The others hold an Identity."""


def with_loops(program: Program, lists: Lists) -> Program:
    uses = Counter([*(var for each in program.calls for var in each.reads), *program.results])
    runs: list[list[Call]] = []
    for each in program.calls:
        if runs and _is_next_layer(runs[-1][-1], each, lists) and _passes_one_value_on(runs[-1], each, uses):
            runs[-1].append(each)
        else:
            runs.append([each])
    return replace(program, calls=tuple(each for run in runs for each in _as_loop(run, lists, len(runs) == 1)))


def _place(each: Call, lists: Lists) -> tuple[Path, int] | None:
    """The list that holds the layer of a call, and its index there."""
    path = each.target.path if isinstance(each.target, Member) and len(each.outputs) == 1 else ()
    is_plain = each.args and all(isinstance(arg, Var) for arg in each.args) and not each.unpacks
    return (path[:-1], int(path[-1])) if path and path[:-1] in lists and is_plain else None


def _is_next_layer(last: Call, each: Call, lists: Lists) -> bool:
    before, after = _place(last, lists), _place(each, lists)
    if not (before and after and before[0] == after[0] and before[1] < after[1] and len(each.args) == len(last.args)):
        return False
    between = range(before[1] + 1, after[1])
    return not between or (len(each.args) == 1 and not any(index in between for index in lists[before[0]]))


def _passes_one_value_on(run: list[Call], each: Call, uses: Counter[Var]) -> bool:
    last = run[-1]
    changed = [(old, new) for old, new in zip(last.args, each.args, strict=True) if old is not new]
    if len(changed) != 1 or changed[0][1] is not last.outputs[0] or uses[last.outputs[0]] > 1:
        return False
    return last.args.count(changed[0][0]) == 1 if len(run) == 1 else changed[0][0] is run[-2].outputs[0]


def _as_loop(run: list[Call], lists: Lists, is_alone: bool) -> list[Call]:
    if not ((first := _place(run[0], lists)) and (last := _place(run[-1], lists))):
        return run
    (path, start), stop = first, None if last[1] == max(lists[first[0]]) else last[1] + 1
    if len(run) < (_SHORTEST if start or stop else 1 if is_alone else 2):
        return run
    carried = run[1].args.index(run[0].outputs[0]) if run[1:] else 0
    return [replace(run[0], target=Loop(path, carried, start or None, stop), outputs=run[-1].outputs)]
