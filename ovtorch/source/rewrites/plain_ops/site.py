"""What the rules for ops are given, and their table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import nn

from ovtorch.program.nodes import Call, Var, call
from ovtorch.source.parts import Part
from ovtorch.source.rewrites.flow import Flow


@dataclass(frozen=True)
class Site:
    """Where an op is called."""

    flow: Flow
    part: Part
    outputs: tuple[Var, ...]

    @property
    def op(self) -> Any:
        return self.part.held

    @property
    def attrs(self) -> Any:
        return self.op.attrs

    def layer(self, module: nn.Module, x: Any) -> Call:
        """The call of a module that takes the op's place."""
        self.part.held = module
        return call(self.part, x)


Rule = Callable[..., Call | None]
RULES: dict[str, Rule] = {}


def plain(*op_types: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(op_types, rule))
        return rule

    return register


def are_fixed(numbers: Any) -> bool:
    return isinstance(numbers, list | tuple) and all(isinstance(number, int) for number in numbers)


def one_or_all(numbers: list[Any]) -> Any:
    return numbers[0] if len(numbers) == 1 else tuple(numbers)
