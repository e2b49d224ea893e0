"""Where the rows of a batch lie in a tensor, found by comparing it with the same tensor from other batches."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ovtorch.graph.edits.probe import Runs


class Rows(NamedTuple):
    """The axis has `outer * batch size * inner` entries, as after merging the batch with heads or blocks."""

    axis: int
    outer: int = 1
    inner: int = 1

    @property
    def is_plain(self) -> bool:
        return self.outer == self.inner == 1


@dataclass(frozen=True)
class Batches:
    """The runs of a probe: references at the file's batch size, then a batch of another size made of their rows."""

    size: int  # in the file
    transposes: bool  # whether a Reshape that moves a batch axis of size 1 is read as a Transpose

    @property
    def references(self) -> range:
        return range(2 if self.size == 1 else 1)

    @property
    def picks(self) -> list[int]:
        """The rows of the references that make the last run. It is the larger, so that dropped rows show."""
        return [0, 1] if self.size == 1 else [self.size - 1, *range(self.size)]

    def complete(self, references: Runs, rows: Rows) -> Runs:
        """The references, and what the last run is to give."""
        axis, split = rows.axis, (rows.outer, self.size, rows.inner)
        pool = [row for x in references for row in x.unflatten(axis, split).unbind(axis + 1)]
        return [*references, torch.stack([pool[pick] for pick in self.picks], axis + 1).flatten(axis, axis + 2)]

    def locate(self, runs: Runs) -> Rows | None:
        """Where the last run holds the rows of the references, if it does."""
        *references, batched = runs
        shape = references[0].shape
        if batched.ndim != len(shape) or references[-1].shape != shape:
            return None
        axes = [axis for axis, size in enumerate(shape) if batched.shape[axis] != size]
        if len(axes) != 1 or shape[axes[0]] % self.size:
            return None
        share = shape[axes[0]] // self.size
        if batched.shape[axes[0]] != share * len(self.picks):
            return None
        layouts = (Rows(axes[0], outer, share // outer) for outer in range(1, share + 1) if share % outer == 0)
        return next((rows for rows in layouts if agree(batched, self.complete(references, rows)[-1])), None)

    def shaken(self, runs: Runs, rows: Rows) -> Runs:
        """The same value with noise, so that its rows differ although the network made them alike."""
        references = runs[:-1]
        if references[0].dtype == torch.bool:
            return self.complete([x ^ (torch.rand(x.shape) < 0.25) for x in references], rows)
        if references[0].is_floating_point():
            return self.complete([x * (1 - (r := torch.rand_like(x)) / 4) + r / 100 for x in references], rows)
        return runs


def agree(actual: Tensor, expected: Tensor) -> bool:
    """Whether tensors differ by no more than another order of summation explains."""
    if actual.shape != expected.shape:
        return False
    if torch.equal(actual, expected):
        return True
    if not expected.is_floating_point():
        return False
    typical = expected.abs().nan_to_num(0).clamp(max=1e4).mean().item()  # masks would drown all else
    return torch.allclose(actual, expected, rtol=1e-3, atol=1e-3 * typical, equal_nan=True)
