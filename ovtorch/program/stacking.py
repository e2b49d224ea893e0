"""The program of a stack of layers, once layers have been added, dropped or reordered."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ovtorch.ir.errors import IRError
from ovtorch.program.nodes import Call, Member, Program, Var, map_leaves

NO_CHAIN = "its layers don't each take what the one before gives"


@dataclass(frozen=True)
class Step:
    """The call of a numbered layer, and the calls that finish its result."""

    calls: tuple[Call, ...]
    takes: Var

    @property
    def name(self) -> str:
        return self.calls[0].target.path[0]

    @property
    def gives(self) -> Var:
        return self.calls[-1].outputs[0]

    def bare(self) -> "Step":
        """The same call for another layer, which stands for nothing in the IR."""
        first = self.calls[0]
        outputs = tuple(replace(var, source=None) for var in first.outputs)
        return Step((Call(first.target, first.args, {}, outputs, unpacks=first.unpacks),), self.takes)

    @classmethod
    def unary(cls) -> "Step":
        return cls((Call(Member(("0",)), (x := Var(),), outputs=(Var(),)),), x)


def split_steps(program: Program) -> tuple[list[Call], list[Step]]:
    """The calls that need no layer's result, such as those that shape a mask, and then the steps."""
    before: list[Call] = []
    steps: list[Step] = []
    made: set[Var] = set()
    for each in program.calls:
        path = each.target.path if isinstance(each.target, Member) else ("",)
        if path[0].isdigit():
            if path[1:] or not each.reads or (steps and steps[-1].gives not in each.reads):
                raise IRError(NO_CHAIN)
            steps.append(Step((each,), steps[-1].gives if steps else each.reads[0]))
        elif made.isdisjoint(each.reads):
            before.append(each)
            continue
        else:
            steps[-1] = replace(steps[-1], calls=(*steps[-1].calls, each))
        made.update(each.outputs)
    if steps[1:] and len(steps[0].calls[0].reads) == len(reads := steps[1].calls[0].reads):
        changed = [var for var in steps[0].calls[0].reads if var not in reads]
        steps[0] = replace(steps[0], takes=changed[0]) if len(changed) == 1 else steps[0]
    if steps and steps[-1].gives not in program.results:
        raise IRError(NO_CHAIN)
    return before, steps


def restacked(program: Program, wanted: Sequence[tuple[str, Step]]) -> Program:
    """`program` with these steps in the place of its own, each calling the layer of the name beside it."""
    calls, steps = split_steps(program)
    value, last = (steps[0].takes, steps[-1].gives) if steps else (program.results[0],) * 2

    def fed(arg: Any, old: Var) -> Any:
        return map_leaves(arg, lambda leaf: value if leaf is old else leaf)

    for name, step in wanted:
        first, *rest = fed(step.calls, step.takes)
        calls += [replace(first, target=Member((name,))), *rest]
        value = step.gives
    results = fed(program.results, last)
    known = set(program.inputs)
    for each in [*calls, Call(None, results)]:
        if not known.issuperset(each.reads):
            raise IRError("a layer that would go computes more than the input of the next")
        known.update(each.outputs)
    return replace(program, calls=tuple(calls), results=results)
