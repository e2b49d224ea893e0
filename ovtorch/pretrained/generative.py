"""The models that generate: causal ones, encoder-decoders and Whisper."""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import Cache, DynamicCache, EncoderDecoderCache, GenerationMixin
from transformers import modeling_outputs as outputs
from transformers.models.auto import modeling_auto as auto
from transformers.models.whisper.generation_whisper import WhisperGenerationMixin
from transformers.utils import can_return_tuple

from ovtorch.ir.errors import IRError
from ovtorch.nn.module import IRModule
from ovtorch.pretrained.base import IRPreTrainedModel, require_inputs
from ovtorch.pretrained.decoding import Decoder, Past, read_cache, write_cache
from ovtorch.pretrained.encoders import Embedder, positions_under
from ovtorch.pretrained.layout import View, name_of, show_members
from ovtorch.pretrained.loss import IGNORED, chunked_losses, summed_loss
from ovtorch.pretrained.twins import adopt_twins, find_twins


class LanguageModel(IRPreTrainedModel, GenerationMixin):
    """A decoder, whose head gives a score for each token of the vocabulary."""

    input_names: ClassVar[tuple[str, ...]] = (
        "input_ids", "attention_mask", "position_ids", "cache_position", "token_type_ids", "beam_idx",
        "past_key_values",
    )  # fmt: skip
    accepts_loss_kwargs = True

    def _prepare(self) -> None:
        super()._prepare()
        self._decoder = Decoder.of(self.networks[self.main_role], self._layouts[self.main_role].head)
        self._resumes = self._decoder.resumes

    def get_output_embeddings(self) -> nn.Module | None:
        return self._member(self.main_role, self._layouts[self.main_role].head)

    def _prepare_cache_for_generation(self, *args: Any, **kwargs: Any) -> None:
        if self._resumes:
            super()._prepare_cache_for_generation(*args, **kwargs)

    def prepare_inputs_for_generation(
        self, input_ids: Tensor, inputs_embeds: Tensor | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        if not self._resumes:
            if inputs_embeds is not None:
                raise IRError("this IR has no cache, so it generates from input_ids only. Export it `-with-past`.")
            kwargs["next_sequence_length"] = None
        return super().prepare_inputs_for_generation(input_ids, inputs_embeds=inputs_embeds, **kwargs)

    def _cache_for(self, cache: Cache | None, use_cache: bool | None, labels: Any, kwargs: Mapping[str, Any]) -> Any:
        """The cache that a call reads and extends, if any. It starts empty unless the caller brings one."""
        self._require_no_internals(kwargs)
        if (cache := kwargs.get("past_key_values") if cache is None else cache) is not None:
            return cache
        if use_cache is None:
            use_cache = getattr(self.config, "use_cache", True) and labels is None and not self.training
        if not (use_cache and self._resumes):
            return None
        return EncoderDecoderCache(DynamicCache(), DynamicCache()) if "encoder" in self.networks else DynamicCache()

    def _features(
        self, input_ids: Any, embeds: Any, mask: Any, positions: Any, cache: Cache | None, **further: Any
    ) -> Tensor:
        """What the head takes, for each new token."""
        past, seen = read_cache(cache), 0 if cache is None else cache.get_seq_length()
        if past and not self._resumes:
            raise IRError("this IR can't go on from a cache. Pass the whole text, or export it `-with-past`.")
        if past and self.gradient_checkpointing and self.training and torch.is_grad_enabled():
            raise IRError("activation checkpointing can't go on from a cache. Turn it off, or pass the whole text.")
        with self._token_ids(input_ids, embeds, seen) as ids:
            mask = self._full_mask(mask, ids, seen)
            positions = positions_under(mask)[:, seen:] if positions is None else positions.expand_as(ids)
            places = torch.arange(seen, mask.size(1), device=ids.device)
            given = {"input_ids": ids, "attention_mask": mask, "position_ids": positions, "cache_position": places}
            features, past = self._run_decoder(given | {"token_type_ids": torch.zeros_like(ids)} | further, past)
        if cache is not None and self._resumes:
            write_cache(cache, past)
        return features

    def _full_mask(self, mask: Any, ids: Tensor, seen: int) -> Tensor:
        shape = [ids.size(0), seen + ids.size(1)]
        if mask is None:
            return ids.new_ones(shape)
        if list((mask := torch.as_tensor(mask, device=ids.device)).shape) != shape:
            raise IRError(f"the attention mask must cover cached and new tokens: {shape}, not {list(mask.shape)}.")
        if not _takes(self.networks[self.main_role], "attention_mask") and (mask[:, 1:] > mask[:, :-1]).any():
            raise IRError("this decoder takes no attention mask. Pad its tokens on the right, or pass one text a call.")
        return mask.long()

    def _run_decoder(self, given: Mapping[str, Any], past: Past) -> tuple[Tensor, Past]:
        return self._decoder.run(self.networks[self.main_role], given, past)

    def _loss_and_logits(
        self, features: Tensor, targets: Tensor | None, logits_to_keep: int | Tensor, kwargs: Mapping[str, Any]
    ) -> dict[str, Tensor]:
        network = self.networks[self.main_role]
        head = partial(self._decoder.halves(network).head, network)
        kept = slice(-logits_to_keep, None) if isinstance(logits_to_keep, int) else logits_to_keep
        if targets is None:
            return {"logits": head(features[:, kept])}
        if (targets := targets.to(features.device)).shape != features.shape[:2]:
            raise IRError(f"labels must have the shape {list(features.shape[:2])}, not {list(targets.shape)}.")
        vocabulary = self._layouts[self.main_role].vocabulary or features.size(-1)
        if token_loss := kwargs.get("token_loss"):  # takes logits and targets, and gives a row for each token
            return {"loss": torch.cat(chunked_losses(head, features, targets, vocabulary, token_loss))}
        count = kwargs.get("num_items_in_batch")
        # Trainer passes that count where it takes the model's own loss, and in training it reads nothing else.
        skips_logits = kwargs.get("skip_logits", self.training and count is not None)
        count = torch.as_tensor((targets != IGNORED).sum() if count is None else count, device=features.device)
        if skips_logits:
            return {"loss": torch.stack(chunked_losses(head, features, targets, vocabulary)).sum() / count.clamp(min=1)}
        logits = head(features)
        return {"loss": summed_loss(logits, targets) / count.clamp(min=1), "logits": logits[:, kept]}


def _takes(network: IRModule, name: str) -> bool:
    return any(name_of(spec) == name for spec in network.inputs)


class CausalLM(LanguageModel):
    kind, architectures = "text-generation", auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        cache: Cache | None = None,
        inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        use_cache: bool | None = None,
        logits_to_keep: int | Tensor = 0,
        **kwargs: Any,
    ) -> outputs.CausalLMOutputWithPast:
        """As in transformers. With `labels` and `skip_logits=True`, the loss alone is computed, in chunks."""
        targets = kwargs.get("shift_labels")
        if targets is None and labels is not None:
            targets = F.pad(labels[:, 1:], (0, 1), value=IGNORED)
        cache = self._cache_for(cache, use_cache, targets, kwargs)
        features = self._text_features(input_ids, inputs_embeds, attention_mask, position_ids, cache)
        return outputs.CausalLMOutputWithPast(
            **self._loss_and_logits(features, targets, logits_to_keep, kwargs), cache=cache
        )

    def _text_features(self, input_ids: Any, embeds: Any, mask: Any, positions: Any, cache: Cache | None) -> Tensor:
        """Positions that start again in a row without a mask mark packed texts. Each gets a row of its own."""
        if mask is not None or positions is None or read_cache(cache) or (positions.diff() == 1).all():
            return self._features(input_ids, embeds, mask, positions, cache)
        tokens = embeds if input_ids is None else input_ids
        positions = positions.to(tokens.device).expand(tokens.shape[:2])
        starts = F.pad(positions.diff() != 1, (1, 0), value=True).flatten()
        lengths = torch.bincount(starts.cumsum(0) - 1)
        mask = torch.arange(int(lengths.max()), device=tokens.device) < lengths[:, None]

        def unpacked(x: Tensor | None) -> Tensor | None:
            return None if x is None else x.new_zeros(mask.shape + x.shape[2:]).index_put((mask,), x.flatten(0, 1))

        features = self._features(unpacked(input_ids), unpacked(embeds), mask, unpacked(positions), None)
        return features[mask].unflatten(0, tokens.shape[:2])

    @property
    def base_model(self) -> nn.Module:
        """The model without its head, which TRL calls."""
        return _Backbone(self._modules.get(self.base_model_prefix) or self, self._hidden_states)

    def get_decoder(self) -> nn.Module:
        return self.base_model

    def _hidden_states(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        cache: Cache | None = None,
        inputs_embeds: Tensor | None = None,
        use_cache: bool | None = None,
        **kwargs: Any,
    ) -> outputs.BaseModelOutputWithPast:
        if not self._decoder.halves(self.networks["model"]).has_head:
            raise IRError("this IR's head can't be parted from the rest, so it has no base model. Call it whole.")
        cache = self._cache_for(cache, use_cache, None, kwargs)
        features = self._text_features(input_ids, inputs_embeds, attention_mask, position_ids, cache)
        return outputs.BaseModelOutputWithPast(last_hidden_state=features, cache=cache)


class _Backbone(View):
    def __init__(self, module: nn.Module, forward: Callable[..., Any]) -> None:
        super().__init__(module)
        self.forward = forward


class Seq2SeqLM(LanguageModel):
    kind, architectures = "text2text-generation", auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES
    main_role, input_names = "decoder", (*LanguageModel.input_names, "encoder_hidden_states", "encoder_attention_mask")
    _encoder: Embedder

    def _prepare(self) -> None:
        super()._prepare()
        self.config.is_encoder_decoder = True
        # Not assigned as an attribute, which would make it a child here. `_show_members` gives it its place.
        self.__dict__["_encoder"] = Embedder(self.config, {"model": self.networks["encoder"]}, self.folder)
        self.main_input_name = self._encoder.main_input_name
        if (second := self.networks.get("decoder_with_past")) is None:
            return
        require_inputs(second, self.input_names)
        layout = self._layouts.pop("decoder_with_past")
        self._twins = find_twins(second, layout, self.networks["decoder"], self._layouts["decoder"])
        if self._twins is None:  # it was quantized otherwise, and couldn't follow the first one's training
            del self.networks["decoder_with_past"]
        else:
            self._second_decoder = Decoder.of(self._second_network(), layout.head)
            self._resumes = self._second_decoder.resumes

    def _show_members(self) -> None:
        """The encoder goes beside the decoder, as in the original."""
        top = self._top()
        further: dict[str, nn.Module] = {"encoder": self._encoder}
        if "decoder" not in top._modules and (body := top._modules.get(self.base_model_prefix)) is not None:
            further = {self.base_model_prefix: View(body, further)}
        show_members(self, top, further)

    def get_encoder(self, modality: str | None = None) -> nn.Module:
        return self._encoder

    def get_decoder(self) -> nn.Module:
        return cast(nn.Module, self.base_model).get_submodule("decoder")

    def _second_network(self) -> IRModule:
        """The decoder that goes on from a cache, with the first one's layers."""
        adopt_twins(self.networks["decoder_with_past"], self.networks["decoder"], self._twins or {})
        return self.networks["decoder_with_past"]

    def _run_decoder(self, given: Mapping[str, Any], past: Past) -> tuple[Tensor, Past]:
        if past and "decoder_with_past" in self.networks:
            return self._second_decoder.run(self._second_network(), given, past)
        return super()._run_decoder(given, past)

    def folder_parts(self) -> list[IRModule]:
        if "decoder_with_past" in self.networks:
            self._second_network()
        elif "decoder_with_past" in self.folder.irs:
            warnings.warn(
                "The folder's decoder_with_past has other weights than its decoder, and is left out. Open the new "
                "folder in Optimum with use_cache=False.",
                stacklevel=4,
            )
        return super().folder_parts()

    def prepare_decoder_input_ids_from_labels(self, labels: Tensor) -> Tensor:
        padding = self.config.pad_token_id or 0
        ids = labels.masked_fill(labels == IGNORED, padding)
        if self.config.model_type in ("mbart", "plbart"):  # they start with the last token
            return torch.cat([ids.gather(1, (ids != padding).sum(1, keepdim=True) - 1), ids[:, :-1]], 1)
        start = getattr(self.config, "decoder_start_token_id", None)
        if (start := self.generation_config.decoder_start_token_id if start is None else start) is None:
            raise IRError("the config has no decoder_start_token_id. Set it, or pass decoder_input_ids.")
        return F.pad(ids[:, :-1], (1, 0), value=start)

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        decoder_attention_mask: Tensor | None = None,
        encoder_outputs: Any = None,
        cache: Cache | None = None,
        inputs_embeds: Tensor | None = None,
        decoder_inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        use_cache: bool | None = None,
        **kwargs: Any,
    ) -> outputs.Seq2SeqLMOutput:
        """As in transformers. With `labels` and `skip_logits=True`, the loss alone is computed, in chunks."""
        cache = self._cache_for(cache, use_cache, labels, kwargs)
        if encoder_outputs is None:
            source = kwargs.get(self.main_input_name, input_ids)
            encoder_outputs = self._encoder(source, attention_mask, inputs_embeds=inputs_embeds)
        if decoder_input_ids is None and decoder_inputs_embeds is None:
            if labels is None:
                raise IRError("the decoder needs decoder_input_ids or labels. For an answer, call generate().")
            decoder_input_ids = self.prepare_decoder_input_ids_from_labels(labels)
        encoded = encoder_outputs[0]
        if attention_mask is None or self.main_input_name != "input_ids":
            attention_mask = encoded.new_ones(encoded.shape[:2])
        features = self._features(
            decoder_input_ids,
            decoder_inputs_embeds,
            decoder_attention_mask,
            kwargs.get("decoder_position_ids"),
            cache,
            encoder_hidden_states=encoded,
            encoder_attention_mask=attention_mask.long(),
        )
        return outputs.Seq2SeqLMOutput(
            **self._loss_and_logits(features, labels, 0, kwargs), cache=cache, encoder_last_hidden_state=encoded
        )


class Whisper(WhisperGenerationMixin, Seq2SeqLM):
    kind, architectures = "automatic-speech-recognition", auto.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING_NAMES
    input_modalities = ("audio", "text")

    def forward(
        self,
        input_features: Tensor | None = None,
        attention_mask: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        decoder_attention_mask: Tensor | None = None,
        encoder_outputs: Any = None,
        cache: Cache | None = None,
        labels: Tensor | None = None,
        use_cache: bool | None = None,
        **kwargs: Any,
    ) -> outputs.Seq2SeqLMOutput:
        """As in transformers. With `labels` and `skip_logits=True`, the loss alone is computed, in chunks."""
        kwargs.pop("input_ids", None)  # PEFT passes it to any encoder-decoder
        tensors = input_features, attention_mask, decoder_input_ids, decoder_attention_mask, encoder_outputs
        return super().forward(*tensors, cache, labels=labels, use_cache=use_cache, **kwargs)

    def _set_return_outputs(self, return_token_timestamps: bool | None, **kwargs: Any) -> Any:
        if return_token_timestamps:
            raise IRError("an IR has no outputs for the attention that times words. Use return_timestamps=True.")
        return super()._set_return_outputs(return_token_timestamps=return_token_timestamps, **kwargs)

    def freeze_encoder(self) -> None:
        self._encoder.requires_grad_(False)
