"""The loss of a language model, without the logits of all tokens at once."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

IGNORED = -100
LOGITS_AT_ONCE = 1 << 25


def summed_loss(logits: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(logits.float().flatten(0, -2), targets.flatten(), ignore_index=IGNORED, reduction="sum")


def chunked_loss(head: Callable[[Tensor], Tensor], features: Tensor, targets: Tensor, vocabulary: int) -> Tensor:
    """`summed_loss(head(features), targets)`. Only tokens with a target reach the head, a chunk at a time."""

    def loss_of(rows: Tensor, wanted: Tensor) -> Tensor:
        return summed_loss(head(rows[None]), wanted)

    counted, size = targets != IGNORED, max(LOGITS_AT_ONCE // vocabulary, 1)
    *earlier, last = zip(features[counted].split(size), targets[counted].split(size), strict=True)
    # The backward pass starts with the last chunk, so computing that one again would free nothing.
    losses = [checkpoint(loss_of, *chunk, use_reentrant=False) for chunk in earlier]
    return torch.stack([*losses, loss_of(*last)]).sum()
