"""The models that answer in one pass: embeddings, and heads on texts, images and audio."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from transformers import modeling_outputs as outputs
from transformers.loss import loss_utils as losses
from transformers.models.auto import modeling_auto as auto
from transformers.utils import can_return_tuple

from ovtorch.ir.errors import IRError
from ovtorch.pretrained.base import IRPreTrainedModel
from ovtorch.pretrained.layout import name_of

_TEXT = ("input_ids", "attention_mask", "token_type_ids", "position_ids")


class Encoder(IRPreTrainedModel):
    """One IR without a cache."""

    input_names: ClassVar[tuple[str, ...]] = _TEXT

    def _run(self, given: Mapping[str, Any], kwargs: Mapping[str, Any]) -> dict[str, Tensor]:
        """The IR's outputs by name. Inputs that it doesn't have are left out."""
        self._require_no_internals(kwargs)
        network = self.networks["model"]
        result = network(
            {name_of(spec): given[name_of(spec)] for spec in network.inputs if given.get(name_of(spec)) is not None}
        )
        results = [result] if isinstance(result, Tensor) else result
        return {name_of(spec): x for spec, x in zip(network.outputs, results, strict=True)}

    def _run_text(
        self, input_ids: Any, mask: Any, types: Any, positions: Any, embeds: Any, kwargs: Mapping[str, Any]
    ) -> dict[str, Tensor]:
        takes_types = any(name_of(spec) == "token_type_ids" for spec in self.networks["model"].inputs)
        if not takes_types and types is not None and getattr(self.config, "type_vocab_size", 0) > 1 and types.any():
            raise IRError(
                "this IR has no token_type_ids, and so takes no pairs. Export it with --library transformers."
            )
        with self._token_ids(input_ids, embeds) as ids:
            mask = torch.ones_like(ids) if mask is None else torch.as_tensor(mask, device=ids.device).long()
            types = torch.zeros_like(ids) if types is None else types
            positions = positions_under(mask) if positions is None else positions.expand_as(ids)
            return self._run(dict(zip(_TEXT, (ids, mask, types, positions), strict=True)), kwargs)


def positions_under(mask: Tensor) -> Tensor:
    """Each token's place in its text, which padding doesn't shift."""
    return (mask.cumsum(-1) - 1).clamp(min=0)


@dataclass
class EmbeddingOutput(outputs.BaseModelOutputWithPooling):
    """`sentence_embedding` is there if sentence-transformers' pooling was exported with the model."""

    sentence_embedding: Tensor | None = None


class Embedder(Encoder):
    kind, architectures = "feature-extraction", auto.MODEL_MAPPING_NAMES
    input_names = (*_TEXT, "pixel_values", "input_features", "input_values")

    def _base_model_prefix(self) -> str:
        return ""

    def _prepare(self) -> None:
        super()._prepare()
        names = [name_of(spec) for spec in self.networks["model"].inputs]
        self.main_input_name = next(name for name in ("input_ids", *names) if name in names and "mask" not in name)

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        **kwargs: Any,
    ) -> EmbeddingOutput:
        if self.main_input_name == "input_ids":
            found = self._run_text(input_ids, attention_mask, token_type_ids, position_ids, inputs_embeds, kwargs)
        else:  # an image or a sound, which is the first argument or has its own name
            found = self._run({self.main_input_name: input_ids, "attention_mask": attention_mask, **kwargs}, kwargs)
        return EmbeddingOutput(
            last_hidden_state=found.get("last_hidden_state", found.get("token_embeddings")),
            pooler_output=found.get("pooler_output"),
            sentence_embedding=found.get("sentence_embedding"),
        )


class TextHead(Encoder):
    """Logits for a text, or for each of its tokens."""

    output_class: Any

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        **kwargs: Any,
    ) -> Any:
        found = self._run_text(input_ids, attention_mask, token_type_ids, position_ids, inputs_embeds, kwargs)
        logits = found["logits"]
        return self.output_class(loss=None if labels is None else self._loss(logits, labels), logits=logits)

    def _loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return losses.ForMaskedLMLoss(logits, labels.contiguous(), logits.size(-1))


class SequenceClassifier(TextHead):
    kind, architectures = "text-classification", auto.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES
    output_class = outputs.SequenceClassifierOutput

    def _loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return losses.ForSequenceClassificationLoss(labels, logits.float(), self.config)


class TokenClassifier(TextHead):
    kind, architectures = "token-classification", auto.MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING_NAMES
    output_class = outputs.TokenClassifierOutput


class MaskedLM(TextHead):
    kind, architectures = "fill-mask", auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    output_class = outputs.MaskedLMOutput

    def get_output_embeddings(self) -> nn.Module | None:
        return self._member("model", self._layouts["model"].head)


class QuestionAnswerer(Encoder):
    kind, architectures = "question-answering", auto.MODEL_FOR_QUESTION_ANSWERING_MAPPING_NAMES

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        start_positions: Tensor | None = None,
        end_positions: Tensor | None = None,
        **kwargs: Any,
    ) -> outputs.QuestionAnsweringModelOutput:
        found = self._run_text(input_ids, attention_mask, token_type_ids, position_ids, inputs_embeds, kwargs)
        starts, ends = found["start_logits"], found["end_logits"]
        loss = losses.ForQuestionAnsweringLoss(starts.float(), ends.float(), start_positions, end_positions)
        return outputs.QuestionAnsweringModelOutput(loss=loss, start_logits=starts, end_logits=ends)


class ImageClassifier(Encoder):
    kind, architectures = "image-classification", auto.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES
    main_input_name, input_names, input_modalities = "pixel_values", ("pixel_values",), ("image",)

    @can_return_tuple
    def forward(
        self, pixel_values: Tensor | None = None, labels: Tensor | None = None, **kwargs: Any
    ) -> outputs.ImageClassifierOutput:
        logits = self._run({"pixel_values": pixel_values}, kwargs)["logits"]
        loss = None if labels is None else losses.ForSequenceClassificationLoss(labels, logits.float(), self.config)
        return outputs.ImageClassifierOutput(loss=loss, logits=logits)
