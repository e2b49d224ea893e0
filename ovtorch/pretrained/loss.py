"""The loss of a language model, without the logits of all tokens at once."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

IGNORED = -100
LOGITS_AT_ONCE = 1 << 25


def summed_loss(logits: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(logits.float().flatten(0, -2), targets.flatten(), ignore_index=IGNORED, reduction="sum")


def chunked_losses(
    head: Callable[[Tensor], Tensor],
    features: Tensor,
    targets: Tensor,
    vocabulary: int,
    loss: Callable[[Tensor, Tensor], Tensor] = summed_loss,
) -> list[Tensor]:
    """`loss(head(features), targets)` of each chunk of the tokens that have a target. Only those reach the head."""

    def loss_of(rows: Tensor, wanted: Tensor) -> Tensor:
        return loss(head(rows[None])[0], wanted)

    counted, size = targets != IGNORED, max(LOGITS_AT_ONCE // vocabulary, 1)
    *earlier, last = zip(features[counted].split(size), targets[counted].split(size), strict=True)
    # The backward pass starts with the last chunk, so computing that one again would free nothing.
    losses = [checkpoint(loss_of, *chunk, use_reentrant=False) for chunk in earlier]
    return [*losses, loss_of(*last)]
