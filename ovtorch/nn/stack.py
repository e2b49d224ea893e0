"""Blocks of numbered layers, which can be changed like lists."""

from contextlib import suppress
from itertools import count, takewhile
from typing import Any

from torch import nn

from ovtorch.ir.errors import IRError
from ovtorch.nn.block import Block, Group, blocks_in, unchangeable
from ovtorch.program.nodes import Member
from ovtorch.program.stacking import Step, restacked, split_steps


class Stack(Block, Group):
    """A block with numbered children. If each feeds the next, it can be sliced and changed as a Sequential can."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        if isinstance(index, slice):
            with suppress(IRError):  # layers that can't run as a stack of their own can still be listed
                return self._holding(found)
        return found

    def _replaced_by(self, value: Any) -> Any:
        """A list of layers has no forward, so it becomes a stack."""
        return self._holding(list(value)) if type(value) in (list, nn.ModuleList) else value

    def _holding(self, layers: list[nn.Module]) -> "Stack":
        """A stack like this one with these layers, which it shares."""
        stack = Stack(self._title).train(self.training)
        stack._dtype, stack._fixed, stack._program = self._dtype, dict(self._fixed), self._program
        for table in ("_modules", "_parameters", "_buffers", "_non_persistent_buffers_set"):
            getattr(stack, table).update(getattr(self, table))
        stack._hold(layers)
        return stack

    def _hold(self, layers: list[nn.Module]) -> None:
        """Layers keep their numbers up to the first change, and count on from there."""
        if strays := [layer for layer in layers if not isinstance(layer, nn.Module)]:
            raise IRError(f"a stack holds modules, not {strays[0]!r}.")
        old = self._names()
        kept = list(takewhile(lambda pair: self._modules[pair[0]] is pair[1], zip(old, layers, strict=False)))
        numbers = count(int(kept[-1][0]) + 1 if kept else 0)
        wanted = dict(kept) | {str(next(numbers)): layer for layer in layers[len(kept) :]}
        try:
            steps = split_steps(self._program)[1]
            unused = list(steps)
            program = restacked(self._program, [(name, self._step(x, steps, unused)) for name, x in wanted.items()])
        except IRError as error:
            raise unchangeable(str(error)) from None
        tails = (each.target for step in unused for each in step.calls[1:])  # such as a dropped layer's quantizer
        gone = {*old, *(target.path[0] for target in tails if isinstance(target, Member) and not target.path[1:])}
        self._modules = wanted | {name: module for name, module in self._modules.items() if name not in gone}
        vars(self).pop("_origin", None)  # a pickle can no longer build it from the graph
        self._install(program)

    def _step(self, layer: nn.Module, steps: list[Step], unused: list[Step]) -> Step:
        """How to call a layer: as before, or as the layer that it is a copy of, or with the last result alone."""
        if own := next((step for step in unused if self._modules.get(step.name) is layer), None):
            unused.remove(own)
            return own
        if (block := next((each for _, each in blocks_in(layer)), None)) is None:
            return Step.unary()
        alike = [step for step in steps if len(step.calls[0].args) == len(block._program.inputs)]
        twins = [step for step in alike if getattr(self._modules.get(step.name), "_program", None) is block._program]
        return (twins or alike)[-1].bare() if alike else Step.unary()
