"""Calls of the successive layers of a list, as a loop."""

from collections import Counter
from dataclasses import replace

from ovtorch.program.nodes import Call, Member, Path, Program, Var
from ovtorch.source.parts import Loop

_SHORTEST = 3  # of a loop over only a part of a list


def with_loops(program: Program, lengths: dict[Path, int]) -> Program:
    """`lengths` has those of the lists, by their paths."""
    uses = Counter([*(var for each in program.calls for var in each.reads), *program.results])
    runs: list[list[Call]] = []
    for each in program.calls:
        if runs and _continues(runs[-1], each, uses):
            runs[-1].append(each)
        else:
            runs.append([each])
    return replace(program, calls=tuple(each for run in runs for each in _as_loop(run, lengths, len(runs) == 1)))


def _place(each: Call) -> tuple[Path, int] | None:
    """The list that holds the layer of a call, and its index there."""
    path = each.target.path if isinstance(each.target, Member) and len(each.outputs) == 1 else ()
    is_plain = each.args and all(isinstance(arg, Var) for arg in each.args) and not each.unpacks
    return (path[:-1], int(path[-1])) if path and path[-1].isdigit() and is_plain else None


def _continues(run: list[Call], each: Call, uses: Counter[Var]) -> bool:
    last, before = run[-1], _place(run[-1])
    if not before or _place(each) != (before[0], before[1] + 1) or len(each.args) != len(last.args):
        return False
    changed = [(old, new) for old, new in zip(last.args, each.args, strict=True) if old is not new]
    if len(changed) != 1 or changed[0][1] is not last.outputs[0] or uses[last.outputs[0]] > 1:
        return False
    return run[0].args.count(changed[0][0]) == 1 if len(run) == 1 else changed[0][0] is run[-2].outputs[0]


def _as_loop(run: list[Call], lengths: dict[Path, int], is_alone: bool) -> list[Call]:
    place = _place(run[0])
    if not place or place[0] not in lengths:
        return run
    path, start = place
    stop = None if start + len(run) == lengths[path] else start + len(run)
    is_whole = not start and stop is None
    if len(run) < (_SHORTEST if not is_whole else 1 if is_alone else 2):
        return run
    carried = run[1].args.index(run[0].outputs[0]) if run[1:] else 0
    return [replace(run[0], target=Loop(path, carried, start or None, stop), outputs=run[-1].outputs)]
