"""A change of a weight as two thin factors, which is what LoRA learns."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class LowRank(NamedTuple):
    """`down` is [rank, inputs, *kernel] and `up` is [outputs, rank, *ones]. An embedding's inputs are its rows."""

    down: Tensor
    up: Tensor

    @classmethod
    def sum_of(cls, parts: Sequence["LowRank"]) -> "LowRank":
        return cls(torch.cat([part.down for part in parts]), torch.cat([part.up for part in parts], 1))

    @property
    def rank(self) -> int:
        return self.down.size(0)

    def without_first(self, count: int) -> "LowRank":
        return LowRank(self.down[count:], self.up[:, count:]) if count else self

    def product(self) -> Tensor:
        """[outputs, inputs, *kernel]."""
        return (self.up.flatten(1) @ self.down.flatten(1)).unflatten(1, self.down.shape[1:])
