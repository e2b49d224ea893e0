"""Which calls of a forward share a line: a layer with its activation, a chain of methods, a short formula."""

import operator
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch

from ovtorch.program.expressions import SYNTAX, is_method
from ovtorch.program.nodes import Call, Member, Path, Program, Var, call, calls_in, identity, map_leaves
from ovtorch.source.parts import Loop
from ovtorch.source.rewrites.attention import ATTENTION

_WIDTH = 79  # of a statement, which with its indentation then fits a line
_TINY = 12  # one of several results that is this narrow needs no name
_SHORT = 34  # an operand that is this narrow may stay inside the call of a layer


class Lines:
    """`light` has the members that may share a line with a layer. `width` measures an expression."""

    def __init__(self, program: Program, light: frozenset[Path], width: Callable[[Call | Var], int]) -> None:
        self.light, self.width = light, width
        returned = call(identity, program.results if program.returns_tuple else program.results[0])
        self.uses = Counter(var for each in (*program.calls, returned) for var in each.reads)
        formulas = self._nested([*program.calls, returned], self._are_one_formula)
        self.lines = self._nested(formulas, self._fit_a_line)

    def layers(self, line: Call) -> Iterator[Any]:
        """The targets on a line that do real work."""
        targets = (each.target for each in calls_in(line))
        return (x for x in targets if isinstance(x, Loop) or (isinstance(x, Member) and x.path not in self.light))

    def _nested(self, calls: list[Call], may_share: Callable[[Call, Call, Var], bool]) -> list[Call]:
        """A value that only the next line reads goes into that line."""
        lines: list[Call] = []
        for each in calls:
            for var in reversed(each.reads):
                if not (lines and lines[-1].outputs == (var,) and self.uses[var] == 1 and not lines[-1].unpacks):
                    continue
                joined = _substituted(each, var, replace(lines[-1], outputs=()))
                is_returned = each.target is identity and each.args[0] is var
                if may_share(lines[-1], each, var) and (is_returned or self._fits(joined)):
                    each = joined
                    lines.pop()
            lines.append(each)
        return lines

    def _fits(self, line: Call) -> bool:
        names = sum(self.width(var) + 2 for var in line.outputs) if line.outputs else len("return")
        return names + 1 + self.width(line) <= _WIDTH

    def _are_one_formula(self, inner: Call, outer: Call, var: Var) -> bool:
        are_arithmetic = _is_arithmetic(inner) and _is_arithmetic(outer) and not is_one_of_several(var, outer)
        return are_arithmetic and self._fit_a_line(inner, outer, var)

    def _fit_a_line(self, inner: Call, outer: Call, var: Var) -> bool:
        if isinstance(inner.target, Loop) or isinstance(outer.target, Loop):
            return False
        reader = next(each for each in calls_in(outer) if var in _operands(each))
        if reader.target is identity and not outer.outputs:
            return reader.args[0] is var or (self.width(inner) <= _TINY and not any(self.layers(inner)))
        is_layer = isinstance(reader.target, Member) and reader.target.path not in self.light
        if isinstance(inner.target, Member) and is_one_of_several(var, reader):
            return False
        if is_layer or is_one_of_several(var, reader):
            return self.width(inner) <= _SHORT and not any(self.layers(inner)) and inner.target is not operator.add
        return not (any(self.layers(inner)) and any(self.layers(outer)))


def is_one_of_several(var: Var, line: Call) -> bool:
    """Whether a line takes a value among others of equal standing, which read best by name."""
    joins = (torch.cat, *ATTENTION)
    return any(each.target in joins and var in _operands(each) for each in calls_in(line))


def _operands(each: Call) -> list[Any]:
    """The arguments, with the items of lists and the bounds of slices, but not what is inside other calls."""
    pending, found = [*each.args, *each.kwargs.values()], []
    while pending:
        arg = pending.pop()
        if isinstance(arg, slice | list | tuple):
            pending += (arg.start, arg.stop, arg.step) if isinstance(arg, slice) else arg
        else:
            found.append(arg)
    return found


def _is_arithmetic(line: Call) -> bool:
    return line.target in SYNTAX or line.target in (operator.getitem, torch.cat) or is_method(line.target)


def _substituted(line: Call, var: Var, value: Call) -> Call:
    return map_leaves(line, lambda leaf: value if leaf is var else leaf)
