"""Which calls make up a segment."""

import operator
from collections.abc import Iterable, Iterator

from torch import Tensor, nn

from ovtorch.freezing.flat import Flat, callee
from ovtorch.freezing.moves import pads_with_zeros, parts_of, rearranges
from ovtorch.kernels.native.kernel import NativeKernel
from ovtorch.program.nodes import Call, Var


class Scheduler:
    """Gathers as many calls into a segment as it can, by moving the others before it or behind it."""

    def __init__(self, flat: Flat) -> None:
        self.flat = flat
        self.members: list[Call] = []
        self.waiting: list[Call] = []
        self.made: set[Var] = set()  # by the members
        self.given: set[Var] = set()  # what they read
        self.awaited: set[Var] = set()
        self.native: set[Var] = set()  # made in any segment

    def run(self, calls: Iterable[Call]) -> Iterator[Call | list[Call]]:
        for each in calls:
            waits = not self.awaited.isdisjoint(each.reads)
            if (
                isinstance(each.target, NativeKernel)
                or self._joins_features(each)
                or (not waits and self._follows(each))
            ):
                yield from self._closed() if waits else ()
                self.members.append(each)
                self.made.update(each.outputs)
                self.given.update(each.reads)
                self.native.update(each.outputs)
            elif isinstance(each.target, nn.Module) and callee(each) is None:  # a user's module may have side effects
                yield from (*self._closed(), each)
            elif waits or not self.made.isdisjoint(each.reads):
                self.waiting.append(each)
                self.awaited.update(each.outputs)
            else:
                yield each
        yield from self._closed()

    def _closed(self) -> list[Call | list[Call]]:
        items: list[Call | list[Call]] = [self.members, *self.waiting] if self.members else []
        self.members, self.waiting, self.made, self.given, self.awaited = [], [], set(), set(), set()
        return items

    def _follows(self, each: Call) -> bool:
        """Whether it is a view, a padding or a size of something in this segment."""
        reads = each.reads
        is_on_sizes = each.target is Tensor.size or all(var.host for var in (*reads, *each.outputs))
        if is_on_sizes and not isinstance(each.target, nn.Module):
            # Any other size, such as the length of a cache, might call for a new plan each time.
            return not self.made.isdisjoint(reads) and all(var in self.made or var in self.given for var in reads)
        return bool(reads) and reads[0] in self.made and (rearranges(each) or pads_with_zeros(each))

    def _joins_features(self, each: Call) -> bool:
        """Not a cache and its new part, whose sizes would call for a new plan at every token."""
        parts = parts_of(each)
        examples = [self.flat.examples[part] if isinstance(part, Var) else part for part in parts]
        if not parts or not all(isinstance(x, Tensor) and x.dtype == self.flat.dtype and x.numel() for x in examples):
            return False
        makers = [self.flat.producer(part) for part in parts]
        if (
            examples[0].ndim == 4
            and each.args[1] == 1
            and all(maker and maker.target is operator.getitem for maker in makers)
        ):
            return True  # the slices of an image, with which some YOLOs begin
        is_native = all(isinstance(part, Tensor) or part in self.native for part in parts)
        return is_native and any(part in self.made for part in parts)
