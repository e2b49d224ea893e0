"""The examples of a language model, from the listings of its data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from ovtorch.data.readers.listing import Listing
from ovtorch.ir.errors import IRError
from ovtorch.tasks.language.base import Encoded, Inputs, LanguageTask
from ovtorch.tasks.language.folders import pretrained_in
from ovtorch.train.feeding.examples import Examples

_TOKENS_AT_ONCE = 4096


@dataclass(frozen=True)
class TextExamples(Examples):
    """Its one source has the place of each example in its file, and its values are `Encoded`."""

    tasks: Sequence[LanguageTask]

    @classmethod
    def of(cls, task: LanguageTask, listing: Listing) -> tuple["TextExamples", list[str]]:
        """With remarks on the examples that are too long."""
        places, encoded, remarks = task.encode_all(listing)
        return cls((places,), (), None, [task], [encoded], np.arange(len(encoded)), False), remarks

    def __getitem__(self, index: int) -> Any:
        return self.values[0][self.rows[index]]

    def collate(self, examples: list[Encoded]) -> tuple[Inputs, Tensor]:  # type: ignore[override]
        return self.tasks[0].inputs(examples), self.tasks[0].targets(examples)

    @cached_property
    def longest(self) -> int:
        return max(map(self.tasks[0].length, self.values_of()))

    def fitting(self, batch_size: int) -> int:
        return 1 if self.tasks[0].pad is None else min(batch_size, max(_TOKENS_AT_ONCE // self.longest, 1))


def require_own_loss(model: Any, data: Any, *, has_loss: bool = False, has_metric: bool = False) -> None:
    """Tensors would get a loss that doesn't know that each token is the target of the one before."""
    if not ((inner := pretrained_in(model)) and inner.can_generate()):
        return
    if isinstance(data, TextExamples) and (has_loss or has_metric):
        raise IRError("a model that writes text has its own loss and metrics. Leave out loss= and metric=.")
    if not (isinstance(data, TextExamples) or has_loss):
        raise IRError(
            "a model that writes text reads its examples from a path, such as that of a .jsonl. For tokens of your "
            "own, use transformers' Trainer."
        )
