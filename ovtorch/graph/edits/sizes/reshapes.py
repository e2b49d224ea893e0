"""Reshape targets: each output axis gets the factors that it held at the old sizes."""

import math
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, groupby, pairwise
from operator import mul

from ovtorch.graph.edits.probe import ProbeError
from ovtorch.graph.edits.sizes.factors import CLASSES, PER_ANCHOR, Axis, Factor, Sizes
from ovtorch.graph.edits.sizes.tracker import Size, Tracker, UnsureError
from ovtorch.ir.graph import Node, Value


def follow_reshape(tracker: Tracker, node: Node) -> list[Axis] | None:
    """Rewrite the numbers in the target that are sizes of resized axes. Returns the output's axes, if known."""
    data = tracker.layout(node.inputs[0])
    if not any(axis.is_resized for axis in data) or any(0 in axis.sizes for axis in data):
        return None
    reshape = _Reshape(tracker, node)
    if (axes := reshape.regrouped()) is None:
        if not (reshape.as_written and any(reshape.computed)):
            raise UnsureError(node, reshape.reason)
        return None
    stale = [i for i, axis in enumerate(axes) if reshape.stated[i] and (axis.is_open or len(set(axis.sizes)) > 1)]
    entries: dict[int, Size] = {index: tracker.size(node, axes[index]) for index in stale}
    # With -1 the target stays a constant, which leaves less to compute in each call.
    if len(open_axes := [i for i in stale if axes[i].is_open]) == 1 and -1 not in reshape.target:
        entries[open_axes[0]] = -1
    tracker.rewrite(node, 1, entries)
    return axes


class _Reshape:
    def __init__(self, tracker: Tracker, node: Node) -> None:
        self.tracker, self.node, self.data = tracker, node, tracker.layout(node.inputs[0])
        self.old = list(tracker.compute(node, [0])[0][0].shape)
        self.target, baked = tracker.old_numbers(node.inputs[1]), tracker.baked(node.inputs[1])
        self.stated = [is_baked and size > 0 for is_baked, size in zip(baked, self.target, strict=True)]
        entries = zip(*(x.flatten().tolist() for x in tracker.values[node.inputs[1]]), strict=True)
        self.computed = [len(set(sizes)) > 1 for sizes in entries]  # the file works them out from the new sizes
        self.as_written: list[Sizes] = []  # the output's sizes with the file's target, if that fits
        with suppress(ProbeError):
            self.as_written = list(zip(*(x.shape for x in tracker.compute(node)[0]), strict=True))
        # Positions count elements from the outside in: an axis spans from the product of those before it.
        self.spans = list(pairwise(accumulate(self.old, mul, initial=1)))
        before, after = ([axis.sizes[run] for axis in self.data] for run in (0, -1))
        self.reason = f"turns {before} into {self.old}, which does not tell what {after} should become"

    def regrouped(self) -> list[Axis] | None:
        """The output's axes, or None if they cut across the factors of the input."""
        held: list[list[Factor]] = [[] for _ in self.old]
        start = 1
        for factor, index in self._factors():
            end = start * factor.sizes[0]
            if start == end:
                if (home := self._home_of_one(start, index)) is None:
                    return None
                held[home].append(factor)
                continue
            overlaps = [(i, max(a, start), min(b, end)) for i, (a, b) in enumerate(self.spans)]
            if any(b % a for _, a, b in overlaps if a < b):
                return None
            shares = {i: b // a for i, a, b in overlaps if a < b}
            if (pieces := self._split(factor, shares)) is None:
                return None
            for home, piece in zip(shares, pieces, strict=True):
                held[home].append(piece)
            start = end
        return [Axis(tuple(factors)) for factors in held]

    def _factors(self) -> list[tuple[Factor, int]]:
        """The input's factors, each with the index of its axis. Fixed neighbours are merged, and fixed ones dropped."""
        found = []
        factors = [(factor, index) for index, axis in enumerate(self.data) for factor in axis.factors]
        for is_fixed, group in groupby(factors, lambda pair: pair[0].is_fixed):
            pairs = list(group)
            if not is_fixed:
                found += pairs
            elif (size := math.prod(factor.sizes[0] for factor, _ in pairs)) > 1:
                found.append((Factor.fixed(size), pairs[0][1]))
        return found

    def _home_of_one(self, position: int, index: int) -> int | None:
        """The output axis for a factor of input axis `index` whose old size of 1 left no trace in the target."""
        starts = list(accumulate((axis.old for axis in self.data), mul, initial=1))
        ones = [i for i, axis in enumerate(self.data) if starts[i] == position and axis.old == 1]
        slots = [i for i, span in enumerate(self.spans) if span == (position, position)]
        if index in ones and len(ones) == len(slots):
            return slots[ones.index(index)]
        near = [i for i, (start, end) in enumerate(self.spans) if start <= position <= end]
        if index == 0:
            return near[0] if near else None
        if len(self.old) > 1 and self.old[0] == self.data[0].old:  # [-1, 512] would take a larger map as more rows
            near, slots = [i for i in near if i], [i for i in slots if i]
        if index not in ones:  # it stays beside the other factors of its axis
            near = [i for i in near if self.spans[i][0] < starts[index + 1] and starts[index] < self.spans[i][1]]
        grown = [i for i in near if self.as_written and len(set(self.as_written[i])) > 1]
        homes = grown or slots or ([] if self.data[index].holds_classes else near)
        return homes[0] if len(homes) == 1 else None

    def _split(self, factor: Factor, shares: dict[int, int]) -> list[Factor] | None:
        """A factor in pieces, of these old sizes by output axis. One piece takes up the change."""
        if len(shares) == 1:
            return [factor]
        if factor.is_fixed:
            return [Factor.fixed(size) for size in shares.values()]
        if (grows := self._growing_piece(factor, shares)) is None:
            return None
        rest = factor.sizes[0] // shares[grows]
        if any(size % rest for size in factor.sizes):
            raise UnsureError(self.node, f"splits an axis by {rest}, which does not divide {factor.sizes[-1]}")
        source = factor.source and factor.source._replace(divisor=factor.source.divisor * rest)
        origins = frozenset([PER_ANCHOR]) if CLASSES in factor.origins else factor.origins
        piece = replace(factor, sizes=tuple(n // rest for n in factor.sizes), origins=origins, source=source, parts=())
        return [piece if index == grows else Factor.fixed(size) for index, size in shares.items()]

    def _growing_piece(self, factor: Factor, shares: dict[int, int]) -> int | None:
        (outer, *_, inner), free = shares, [index for index in shares if not self.stated[index]]
        if Axis((factor,)).holds_classes:  # anchors keep their number, and come first unless a Softmax says otherwise
            if factor.parts or len(shares) > 2:
                raise UnsureError(self.node, "groups the outputs of several heads, or groups them in several ways")
            readers = (reader for reader, _ in self.tracker.view.readers[Value(self.node.id)])
            softmaxes = (reader for reader in readers if reader.type in ("Softmax", "LogSoftmax"))
            return outer if any(self.tracker.view.attrs(n).axis % len(self.old) == outer for n in softmaxes) else inner
        if not factor.origins or any(self.computed[index] for index in shares):
            return free[0] if len(free) == 1 else None
        if len(shares) > 2 or len(factor.origins) > 1:
            return None
        if self.old[inner] == shares[inner] == 2 < shares[outer]:  # pairs of neighbours, as in a pixel unshuffle
            return outer
        return self.tracker.choose(self.node, [outer, inner], self.reason)
