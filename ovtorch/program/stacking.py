"""The program of a stack of layers, once layers have been added, dropped or reordered."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ovtorch.graph.query import QUANTIZERS
from ovtorch.ir.errors import IRError
from ovtorch.program.nodes import Call, Member, Program, Var, map_leaves

_NO_CHAIN = "its layers don't each take what the one before gives"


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
        return _features(self.calls[-1].outputs)

    def bare(self) -> "Step":
        """The same call for another layer, which stands for nothing in the IR."""
        first = self.calls[0]
        outputs = tuple(replace(var, source=None) for var in first.outputs)
        return Step((Call(first.target, first.args, {}, outputs, unpacks=first.unpacks),), self.takes)

    @classmethod
    def unary(cls) -> "Step":
        return cls((Call(Member(("0",)), (x := Var(),), outputs=(Var(),)),), x)


def _features(values: Sequence[Var]) -> Var:
    """The first that isn't a quantized copy of another, which a layer may hand to the next beside its result."""
    return next((var for var in values if not _is_quantized(var)), values[0])


def _is_quantized(var: Var) -> bool:
    return var.source is not None and var.source[0].type in QUANTIZERS


def split_steps(program: Program) -> tuple[list[Call], list[Step]]:
    """The calls that need no layer's result, such as those that shape a mask, and then the steps."""
    before: list[Call] = []
    steps: list[Step] = []
    made: set[Var] = set()
    for each in program.calls:
        path = each.target.path if isinstance(each.target, Member) else ("",)
        if path[0].isdigit():
            if path[1:] or not each.reads or (steps and steps[-1].gives not in each.reads):
                raise IRError(_NO_CHAIN)
            steps.append(Step((each,), steps[-1].gives if steps else _features(each.reads)))
        elif made.isdisjoint(each.reads):
            before.append(each)
            continue
        else:
            steps[-1] = replace(steps[-1], calls=(*steps[-1].calls, each))
        made.update(each.outputs)
    if steps[1:] and (own := [var for var in steps[0].calls[0].reads if var not in steps[1].calls[0].reads]):
        steps[0] = replace(steps[0], takes=_features(own))
    if steps and steps[-1].gives not in program.results:
        raise IRError(_NO_CHAIN)
    return before, steps


def restacked(program: Program, wanted: Sequence[tuple[str, Step]]) -> Program:
    """`program` with these steps in the place of its own, each calling the layer of the name beside it."""
    calls, steps = split_steps(program)
    value, last = (steps[0].takes, steps[-1].gives) if steps else (program.results[0],) * 2

    def fed(arg: Any, old: Var) -> Any:
        return map_leaves(arg, lambda leaf: value if leaf is old else leaf)

    readers = Counter(var for step in steps for var in set(step.calls[0].reads))
    at_hand = set(program.inputs)
    for name, step in wanted:
        copies = {var for var in step.calls[0].reads if _is_quantized(var) and readers[var] == 1} - {step.takes}
        if not copies <= at_hand:
            raise IRError("each layer quantizes the input of the next, so only the last ones can go")
        at_hand = {var for each in step.calls for var in each.outputs}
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
