"""Rules on a flat program."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from torch import Tensor

from ovtorch.graph.pattern import Match, Pattern, find
from ovtorch.program.nodes import Call, Program, Var, call, identity, leaves, map_leaves
from ovtorch.program.rewriter import Rewriter
from ovtorch.source.parts import Part, module_of, values_of
from ovtorch.source.templates import Assign, ReadValue


class Flow(Rewriter):
    """In its patterns, a module's class is a kind too."""

    def __init__(self, program: Program) -> None:
        super().__init__(program.calls, program.results)

    def is_a(self, node: Call, *kinds: Any) -> bool:
        return type(module_of(node)) in kinds or super().is_a(node, *kinds)

    def number(self, value: Any) -> float | None:
        values = values_of(value)
        return values.item() if values is not None and values.numel() == 1 else super().number(value)

    def upstream(self, arg: Any, *, of_sizes: bool = False) -> Iterator[Var]:
        """The variables that an argument is computed from. If `of_sizes`, it ends at the tensors."""
        pending, seen = [leaf for leaf in leaves(arg) if isinstance(leaf, Var)][::-1], set()
        while pending:
            if (var := pending.pop()) not in seen:
                seen.add(var)
                yield var
                pending += self.makers[var].reads if var in self.makers and (var.host or not of_sizes) else ()

    def tensor_behind(self, sizes: Any) -> Var | None:
        """A tensor from whose shape these numbers follow, and which therefore tells the device."""
        return next((var for var in self.upstream(sizes, of_sizes=True) if not var.host), None)

    def leads_to(self, var: Var, *targets: Any, until: tuple[Any, ...] = (), steps: int = 6) -> bool:
        """Whether a tensor gets to one of these functions within a few steps, none of which is in `until`."""
        readers = [each for each in self.readers[var] if each.target not in (*until, Tensor.size)]
        later = (output for each in readers for output in each.outputs if steps > 1)
        return any(each.target in targets for each in readers) or any(
            self.leads_to(output, *targets, until=until, steps=steps - 1) for output in later
        )

    @cached_property
    def may_be_empty(self) -> set[Var]:
        """The values whose sizes depend on data or on state, as those of a list of detections do."""
        found: set[Var] = set()
        for each in self:
            layer = module_of(each)
            if (
                getattr(layer, "data_dependent", False)
                or isinstance(layer, ReadValue)
                or found.intersection(each.reads)
            ):
                found.update(each.outputs)
        return found


Rule = Callable[[Flow, Match, Var], Any]
"""From a match and its output to a call or a value that can stand for that output, or None."""


class Rules:
    """A pass. Its rules replace the last call of a match; the others go once nothing reads them."""

    def __init__(self) -> None:
        self._rules: list[tuple[Pattern, Rule]] = []

    def rule(self, pattern: Pattern) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            self._rules.append((pattern, rule))
            return rule

        return register

    def __call__(self, program: Program) -> Program:
        flow = Flow(program)
        for each in flow:
            if (new := next((new for new in self._proposals(flow, each) if new is not None), None)) is not None:
                flow.replace([each], new if isinstance(new, Call) else call(identity, new))
        return tidied(replace(program, calls=tuple(flow)))

    def _proposals(self, flow: Flow, each: Call) -> Iterator[Any]:
        for pattern, rule in self._rules if len(each.outputs) == 1 else ():
            yield from (rule(flow, found, each.outputs[0]) for found in find(pattern, flow, each))


def tidied(program: Program) -> Program:
    """Without the calls that only rename a value, or whose value nothing needs."""
    aliases: dict[Var, Any] = {}
    calls = []
    for each in program.calls:
        if not aliases.keys().isdisjoint(each.reads):
            each = map_leaves(each, lambda leaf: aliases.get(leaf, leaf) if isinstance(leaf, Var) else leaf)
        source = each.args[0] if each.target is identity else None
        if isinstance(source, Var) or (isinstance(source, Part) and each.outputs[0] not in program.results):
            aliases[each.outputs[0]] = source
        else:
            calls.append(each)
    results = tuple(aliases.get(var, var) for var in program.results)
    needed, kept = set(results), []
    for each in reversed(calls):
        if needed.intersection(each.outputs) or isinstance(module_of(each), Assign):
            needed.update(each.reads)
            kept.append(each)
    return replace(program, calls=tuple(reversed(kept)), results=results)
