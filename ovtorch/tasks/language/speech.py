"""Whisper: the transcript of a recording."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from ovtorch.data.audio import as_samples, load_audio, require_audio_libraries
from ovtorch.data.readers.files import folded
from ovtorch.data.readers.language.transcripts import TRANSCRIPT_READER, recordings_in
from ovtorch.ir.errors import IRError
from ovtorch.nn.module import IRModule
from ovtorch.tasks.base import IGNORED, Prediction, Records, Task
from ovtorch.tasks.language.base import Encoded, Inputs, as_ids, folder_of, from_folder, logits_of, on_device_of
from ovtorch.tasks.language.writing import Writing

_DETECTED = -1  # in a target, the place of a language that the model is to tell
_HEARD = ("encoder_outputs", "attention_mask")
_ERRORS = ("word_errors", "words", "character_errors", "characters")


class Transcribed(NamedTuple):
    losses: Tensor
    tokens: Tensor | None  # as the model writes them by itself; not in training


@dataclass(frozen=True, kw_only=True)
class SpeechRecognition(Writing):
    """The source of an example is the path of its recording, or its samples.

    Attributes:
        extractor: makes the encoder's input of samples.
        languages: the token of each, by its code. Empty for a model that knows English alone.
        language: the one that the model's generation_config.json sets.
        opening: the tokens between the language and the text.
        late: tokens that generating never starts with.
    """

    extractor: Any = None
    languages: Mapping[str, int] = field(default_factory=dict)
    language: str = ""
    opening: tuple[int, ...] = ()
    late: tuple[int, ...] = ()
    steps: int = 40

    name = "speech-recognition"
    wants = "recordings with a table of 'audio' and 'text'"
    reader = TRANSCRIPT_READER
    generates_to_score = True
    loss_name = "cross-entropy of the transcripts' tokens"
    metric = "wer"
    proportions = ()

    @classmethod
    def suits(cls, config: Mapping[str, Any], networks: Mapping[str, IRModule]) -> bool:
        return config.get("model_type") == "whisper" and bool(logits_of(networks.get("decoder")))

    @classmethod
    def context_of(cls, model: Any, tokenizer: Any) -> int:
        return model.config.max_target_positions

    def for_model(self, model: Any) -> Self:
        require_audio_libraries()
        settings = model.generation_config.to_dict()
        languages = settings.get("lang_to_id") or {} if settings.get("is_multilingual") is not False else {}
        task = [settings["task_to_id"][settings.get("task") or "transcribe"]] if languages else []
        return replace(
            super().for_model(model),
            extractor=from_folder("AutoFeatureExtractor", folder_of(model)),
            languages={token.strip("<|>"): index for token, index in languages.items()},
            language=settings.get("language") or "",
            opening=(*task, *filter(None, [settings.get("no_timestamps_token_id")])),
            late=tuple(settings.get("begin_suppress_tokens") or ()),
        )

    @property
    def bound(self) -> str:
        return f"{self.extractor.chunk_length} seconds or {self.limit} tokens"

    def encode(self, *example: Any) -> Sequence[Encoded]:
        """Nothing is cut, since nothing tells which words would go with the sound that is lost."""
        path, language, text = example
        spaced = self.tokenized(f" {text.strip()}", special=False)  # as Whisper itself starts a transcript
        written = self.tokenized(text.strip(), special=False) if spaced[0] in self.late else spaced
        told = [self._token_of(language or self.language)] if self.languages else []
        target = [*told, *self.opening, *written, self.ending]
        if len(self._samples(path)) > self.extractor.n_samples or len(target) > (self.limit or len(target)):
            return []
        return [Encoded({}, as_ids(target), path, text, key=path)]

    def _token_of(self, language: str) -> int:
        from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

        name = folded(language).strip("<|>")
        if (code := TO_LANGUAGE_CODE.get(name) or re.split("[-_]", name)[0]) and code not in self.languages:
            raise IRError(f"the model knows no language {language!r}. Write a code such as 'en', or nothing.")
        return self.languages.get(code, _DETECTED)

    def _samples(self, source: Any) -> np.ndarray:
        return load_audio(source, self.extractor.sampling_rate) if isinstance(source, str) else source

    def length(self, example: Encoded) -> int:
        return self.extractor.nb_max_frames // 4  # the encoder halves its frames, and has half of the layers

    def inputs(self, examples: Sequence[Encoded], side: str = "right") -> Inputs:
        recordings = [self._samples(each.source) for each in examples]
        whole = {"truncation": False, "padding": "longest"} if self._is_long(examples) else {}
        rate = self.extractor.sampling_rate
        return dict(
            self.extractor(recordings, sampling_rate=rate, return_attention_mask=True, return_tensors="pt", **whole)
        )

    def _is_long(self, examples: Sequence[Encoded]) -> bool:
        return any(not isinstance(x.source, str) and len(x.source) > self.extractor.n_samples for x in examples)

    def completed(self, model: Any, inputs: Inputs, target: Tensor) -> tuple[Inputs, Tensor]:
        """Where the data names no language, it is the one that the model hears, as it will be in use."""
        from transformers.modeling_outputs import BaseModelOutput

        inputs = inputs | {"encoder_outputs": BaseModelOutput(model.get_encoder()(inputs["input_features"])[0])}
        if self.languages:
            heard = model.detect_language(encoder_outputs=inputs["encoder_outputs"])
            target = torch.where(target == _DETECTED, heard[:, None], target)
        return inputs | {"decoder_input_ids": model.prepare_decoder_input_ids_from_labels(target)}, target

    def run(self, model: nn.Module, inputs: Inputs, target: Tensor) -> Transcribed:
        inputs, target = self.completed(model, inputs, target)
        losses = self._scored(model, inputs, target).losses
        if torch.is_grad_enabled():
            return Transcribed(losses, None)
        return Transcribed(losses, self.generated(model, {name: inputs[name] for name in _HEARD}))

    def generated(self, model: Any, inputs: Inputs, room: int | None = None) -> Tensor:
        settings = {"task": model.generation_config.to_dict().get("task") or "transcribe"} if self.languages else {}
        # Times tell where the next window of a long recording starts.
        is_long = inputs["attention_mask"].size(1) > self.extractor.nb_max_frames
        count = self.new_tokens and min(self.new_tokens, model.config.max_target_positions - len(self.opening) - 2)
        return model.generate(**inputs, **settings, return_timestamps=is_long, max_new_tokens=count, use_cache=True)

    def record(self, logits: Transcribed, target: Tensor) -> Records:
        assert logits.tokens is not None
        truths = [self.text([token for token in row if token not in (IGNORED, _DETECTED)]) for row in target.tolist()]
        counts = torch.tensor(list(map(_errors, map(self.text, logits.tokens.tolist()), truths)))
        return dict(zip(_ERRORS, counts.unbind(1), strict=True))

    def score(self, records: Records) -> dict[str, float]:
        word_errors, words, character_errors, characters = (float(records[name].sum()) for name in _ERRORS)
        return {"wer": word_errors / max(words, 1), "cer": character_errors / max(characters, 1)}

    def mismatch(self, other: Task) -> str | None:
        return Task.mismatch(self, other)  # words compare under any tokenizer

    def sources_in(self, item: Any) -> Iterable[tuple[str | None, Any]]:
        if not isinstance(item, str | os.PathLike):
            return [(None, item)]
        if not os.path.exists(path := os.fspath(item)):  # noqa: PTH110 (Path.exists raises for a long name)
            raise IRError(f"there is no {path!r}. This model takes recordings: check the path.")
        if not (paths := recordings_in(Path(path)) if Path(path).is_dir() else [path]):
            raise IRError(f"found no recordings in {path!r}. Check the folder.")
        return zip(paths, paths, strict=True)

    def prompt(self, source: Any) -> Encoded:
        """An array is at the model's rate, unless it comes as {"array": ..., "sampling_rate": ...}."""
        if isinstance(source, str):
            return Encoded({}, source=self._samples(source))
        given, rate = source if isinstance(source, Mapping) else {"array": source}, self.extractor.sampling_rate
        return Encoded({}, source=as_samples(given.get("array"), given.get("sampling_rate", rate), rate, "the array"))

    def answer(self, model: Any, prompts: Sequence[Encoded]) -> list[Prediction]:
        if prompts[1:] and self._is_long(prompts):  # those are transcribed in another way, window by window
            return [each for prompt in prompts for each in self.answer(model, [prompt])]
        written = self.generated(model, on_device_of(model, self.inputs(prompts)))
        return [{"text": self.text(row).strip()} for row in written.tolist()]


def _errors(said: str, truth: str) -> tuple[float, ...]:
    """The counts that `_ERRORS` names."""
    from torchmetrics.text import CharErrorRate, WordErrorRate  # importing it takes seconds

    metrics = WordErrorRate(), CharErrorRate()
    for metric in metrics:
        metric.update(_normalized(said), _normalized(truth))
    return tuple(float(count) for metric in metrics for count in (metric.errors, metric.total))


def _normalized(text: str) -> str:
    """Case and punctuation aren't heard, and so don't count."""
    joined = re.sub("['\N{RIGHT SINGLE QUOTATION MARK}]", "", folded(text))
    return " ".join("".join(" " if unicodedata.category(x).startswith("P") else x for x in joined).split())
