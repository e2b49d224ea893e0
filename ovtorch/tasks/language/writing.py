"""What the tasks share whose model writes text, a token at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ovtorch.data.readers.listing import Listing
from ovtorch.ir.errors import IRError
from ovtorch.tasks.base import IGNORED, Prediction, Records, Request, Task
from ovtorch.tasks.language.base import Encoded, Inputs, LanguageTask, padded

_NEW_TOKENS = 256


class Written(NamedTuple):
    """For each example. The logits of all its tokens would be too many to keep."""

    losses: Tensor
    misses: Tensor  # the places where another token than the target is the likeliest


@dataclass(frozen=True, kw_only=True)
class Writing(LanguageTask):
    """A target has the token that is to follow each place, or IGNORED.

    Attributes:
        stops: the tokens at which generating ends.
        has_answers: if not, the targets are plain texts, which nobody expects to be matched.
    """

    stops: tuple[int, ...] = ()
    has_answers: bool = True

    target_name: ClassVar[str] = "labels"  # in a call of the model
    loss_name = "cross-entropy of the answers' tokens"
    metric = "perplexity"
    lower_is_better = True
    floors: ClassVar[Mapping[str, float]] = {"perplexity": 1.0}
    proportions: ClassVar[tuple[str, ...]] = ("exact_match",)

    def for_model(self, model: Any) -> Self:
        choices = (model.generation_config.eos_token_id, self.tokenizer.eos_token_id)
        if (stops := next((each for each in choices if each not in (None, [])), None)) is None:
            raise IRError("the model has no token that ends a text. Set eos_token_id in its generation_config.json.")
        return replace(self, stops=tuple(np.atleast_1d(stops).tolist()))

    def for_data(self, request: Request, listing: Listing) -> Self:
        if request.new_head:
            raise IRError("a model that writes text keeps its vocabulary. Leave out --new-head.")
        return replace(self, found=listing.found, has_answers=any(listing.inputs[0]))

    @property
    def ending(self) -> int:
        """The token that ends a text, if no chat template says which."""
        return self.tokenizer.eos_token_id if self.tokenizer.eos_token_id in self.stops else self.stops[0]

    def targets(self, examples: Sequence[Encoded]) -> Tensor:
        return padded([each.target for each in examples], IGNORED)

    def run(self, model: nn.Module, inputs: Inputs, target: Tensor) -> Any:
        inputs, target = self.completed(model, inputs, target)
        return self._scored(model, inputs, target)

    def _scored(self, model: nn.Module, inputs: Inputs, target: Tensor) -> Written:
        return _by_example(model(**inputs, **{self.target_name: target}, token_loss=_of_tokens).loss, target)

    def from_output(self, output: Tensor, target: Tensor) -> Written:
        return _by_example(_of_tokens(output[target != IGNORED], target[target != IGNORED]), target)

    def losses(self, logits: Written, target: Tensor) -> Tensor:
        return logits.losses

    def counts(self, target: Tensor) -> Tensor:
        return (target != IGNORED).sum(1)

    def record(self, logits: Any, target: Tensor) -> Records:
        return {"exact": logits.misses == 0}

    def score(self, records: Records) -> dict[str, float]:
        perplexity = float((records["loss"].double().sum() / records["count"].sum()).exp())
        exact = {"exact_match": float(records["exact"].double().mean())} if self.has_answers else {}
        return {"perplexity": perplexity, **exact}

    def mismatch(self, other: Task) -> str | None:
        if isinstance(other, Writing) and other.tokenizer.get_vocab() != self.tokenizer.get_vocab():
            return "it has another tokenizer, and perplexities compare only over the same tokens."
        return super().mismatch(other)

    @property
    def most_new_tokens(self) -> int:
        return self.new_tokens or _NEW_TOKENS

    def generated(self, model: Any, inputs: Inputs, room: int | None = None) -> Tensor:
        """The likeliest tokens, and not a sample of them. `room` is how many more fit into the model's context."""
        count = min(filter(None, (self.most_new_tokens, room)))
        ends: Mapping[str, Any] = {"eos_token_id": list(self.stops), "pad_token_id": self.stops[0]}
        return model.generate(**inputs, **ends, do_sample=False, max_new_tokens=count, max_length=None, use_cache=True)

    def prediction(self, tokens: Tensor, prompt: Encoded) -> Prediction:
        written = tokens.tolist()
        end = next((place for place, token in enumerate(written) if token in self.stops), None)
        marks = {"truncated": end is None, "input_truncated": prompt.is_cut}
        return {"text": self.text(written[:end])} | {name: True for name, is_so in marks.items() if is_so}

    def text(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)


def _of_tokens(logits: Tensor, targets: Tensor) -> Tensor:
    """A row for each token, with the fields of `Written`."""
    losses = F.cross_entropy(logits.float(), targets, reduction="none")
    return torch.stack([losses, logits.argmax(1) != targets], 1)


def _by_example(rows: Tensor, target: Tensor) -> Written:
    return Written(*rows.new_zeros(*target.shape, 2).index_put((target != IGNORED,), rows).sum(1).unbind(1))
