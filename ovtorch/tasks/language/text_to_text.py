"""An encoder-decoder, such as T5 or BART, that writes one text for another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from ovtorch.data.readers.language.pairs import TRANSLATION_READER
from ovtorch.nn.module import IRModule
from ovtorch.tasks.base import Prediction
from ovtorch.tasks.language.base import Encoded, Inputs, as_ids, logits_of, on_device_of, one_text
from ovtorch.tasks.language.writing import Writing


@dataclass(frozen=True, kw_only=True)
class TextToText(Writing):
    steps: int = 100

    name = "text-to-text"
    wants = "a table or JSON Lines with 'source' and 'target'"
    reader = TRANSLATION_READER

    @classmethod
    def suits(cls, config: Mapping[str, Any], networks: Mapping[str, IRModule]) -> bool:
        inputs = networks["encoder"].inputs if "encoder" in networks and logits_of(networks.get("decoder")) else ()
        return any(spec.name == "input_ids" for spec in inputs)

    def encode(self, *example: Any) -> Sequence[Encoded]:
        source, text = example
        prompt, labels = self.prompt(source), self.tokenizer(text_target=text, verbose=False)["input_ids"]
        # A target that is cut has no end, so that the model doesn't learn to stop in the middle.
        is_cut = prompt.is_cut or len(labels) > (self.limit or len(labels))
        target = as_ids(labels[: self.limit])
        return [replace(prompt, target=target, source=source, truth=text, is_cut=is_cut, key=source)]

    def length(self, example: Encoded) -> int:
        return max(super().length(example), len(example.target))

    def completed(self, model: Any, inputs: Inputs, target: Tensor) -> tuple[Inputs, Tensor]:
        return inputs | {"decoder_input_ids": model.prepare_decoder_input_ids_from_labels(target)}, target

    def prompt(self, source: Any) -> Encoded:
        tokens, is_cut = self.truncated(one_text(source))
        return Encoded({"input_ids": tokens["input_ids"]}, is_cut=is_cut)

    def answer(self, model: Any, prompts: Sequence[Encoded]) -> list[Prediction]:
        written = self.generated(model, on_device_of(model, self.inputs(prompts)), self.limit and self.limit - 1)
        return list(map(self.prediction, written[:, 1:], prompts))  # BART starts with the token that ends a text
