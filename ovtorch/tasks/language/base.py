"""What the tasks of language models share: a tokenizer, a limit on length, and their own way to call the model."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from ovtorch.data.readers.language.chats import Chat
from ovtorch.data.readers.language.layouts import Reader, examples_in
from ovtorch.data.readers.language.prompts import texts_in
from ovtorch.data.readers.listing import Listing
from ovtorch.exporting.companions import root_of
from ovtorch.graph.interface import TensorSpec
from ovtorch.ir.errors import IRError, counted, gist, located
from ovtorch.nn.introspection import blueprint_of
from ovtorch.nn.module import IRModule
from ovtorch.tasks.base import Logits, Prediction, Request, Task
from ovtorch.tasks.head import Head

Inputs = dict[str, Any]
"""The keyword arguments of one call."""
_NO_LIMIT = 1_000_000  # tokenizers state a huge number for none
_PLACES_SHOWN = 3
_VOCABULARIES = ("tokenizer.json", "vocab.*", "*.model", "*.spm")


@dataclass(frozen=True, eq=False)
class Encoded:
    """One example as the model takes it.

    Attributes:
        tokens: by the name of the input. The attention mask follows from their length.
        target: a class, or the token to write at each place.
        source: what the model is asked, as `prompt` takes it.
        truth: what it should answer.
        is_cut: it was longer than the model's limit.
        key: the same for examples that must not be on both sides of a split.
    """

    tokens: Mapping[str, np.ndarray]
    target: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))
    source: Any = None
    truth: str = ""
    is_cut: bool = False
    key: Hashable = None

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        """All its numbers, by which a checkpoint knows its data."""
        return np.concatenate([*self.tokens.values(), self.target], axis=None)


@dataclass(frozen=True, kw_only=True)
class LanguageTask(Task):
    """`run` takes the place of a call of the model and `read_out`.

    Attributes:
        limit: the most tokens of an example, if there is a limit.
        new_tokens: the most that it writes in an answer. None is its own default.
        pad: the token that fills up the shorter texts of a batch. None if texts can't share a batch.
    """

    tokenizer: Any
    limit: int | None = None
    new_tokens: int | None = None
    pad: int | None = 0
    steps: int = 60

    reader: ClassVar[Reader]
    generates_to_score: ClassVar[bool] = False
    least_batch = 2
    largest_batch = 8
    suits_batchnorm = False
    told_by_tensors = False

    # Recognising the task.

    @classmethod
    def suits(cls, config: Mapping[str, Any], networks: Mapping[str, IRModule]) -> bool:
        """Whether this is the task of a folder with such a config.json, and these IRs by their role."""
        raise NotImplementedError

    @classmethod
    def of(cls, model: Any, max_length: int | None = None, new_tokens: int | None = None) -> Self:
        """The task of a model from `from_pretrained` that it `suits`."""
        if not has_tokenizer(folder := folder_of(model)):  # transformers would make an empty one
            raise IRError(f"{str(folder)!r} has no tokenizer.json. Copy the original model's tokenizer files into it.")
        tokenizer = from_folder("AutoTokenizer", folder)
        most = cls.context_of(model, tokenizer)
        if max_length and most and max_length > most and hasattr(model.config, "max_position_embeddings"):
            raise IRError(f"the model takes {most} tokens at most. Give a --max-length up to that, or none.")
        if max_length and max_length <= tokenizer.num_special_tokens_to_add(pair=True) + 1:
            raise IRError(f"a --max-length of {max_length} leaves no room for a text. Give a larger one, or none.")
        head, limit = Head(0, "logits", (None,)), max_length or most
        task = cls(head=head, tokenizer=tokenizer, limit=limit, new_tokens=new_tokens, pad=tokenizer.pad_token_id or 0)
        return task.for_model(model)

    @classmethod
    def context_of(cls, model: Any, tokenizer: Any) -> int | None:
        positions = getattr(model.config, "max_position_embeddings", None)
        return min(
            (size for size in (positions, tokenizer.model_max_length) if size and size < _NO_LIMIT), default=None
        )

    def for_model(self, model: Any) -> Self:
        """With what else it needs of the model's configuration."""
        return self

    def for_data(self, request: Request, listing: Listing) -> Self:
        """`listing` is the first part."""
        raise NotImplementedError

    # Data.

    def encode(self, *example: Any) -> Sequence[Encoded]:
        """From a listing's inputs and target. Mostly there is one, and none if the limit would leave no target."""
        raise NotImplementedError

    def encode_all(self, listing: Listing) -> tuple[list[str], list[Encoded], list[str]]:
        """The place of each example in its file, the examples, and remarks on those that are too long."""
        places, encoded, cut, dropped = list[str](), list[Encoded](), list[str](), list[str]()
        for row, example in enumerate(examples_in(listing)):
            with located(place := listing.targets[0].place(row)):
                pieces = self.encode(*example)
            places += [place] * len(pieces)
            encoded += pieces
            if not pieces:
                dropped.append(place)
            elif any(piece.is_cut for piece in pieces):
                cut.append(place)
        if not encoded:
            raise IRError(f"{dropped[0]} and all other examples are longer than {self.bound}. Shorten them.")
        fates = {"cut to": cut, "left out for being longer than": dropped}
        return places, encoded, [_fate(where, f"{what} {self.bound}") for what, where in fates.items() if where]

    @property
    def bound(self) -> str:
        """The limit in words."""
        return f"{self.limit} tokens"

    def length(self, example: Encoded) -> int:
        """The places that a layer of the model sees of it."""
        return len(example.tokens["input_ids"])

    def hold_out(self, values: Sequence[Any], share: float, generator: np.random.Generator) -> list[int]:
        distinct = list({value.key: value for value in values}.values())
        held = {distinct[index].key for index in super().hold_out(distinct, share, generator)}
        return [index for index, value in enumerate(values) if value.key in held]

    def inputs(self, examples: Sequence[Encoded], side: str = "right") -> Inputs:
        """Those of one batch, padded on that side."""
        if self.pad is None and examples[1:]:
            raise IRError(
                "the model's config.json has no pad_token_id, so it takes one text at a time. Use a batch size of 1."
            )
        fillers = {"input_ids": self.pad or 0}
        tokens = {name: [each.tokens[name] for each in examples] for name in examples[0].tokens}
        tokens["attention_mask"] = [np.ones_like(ids) for ids in tokens["input_ids"]]
        return {name: padded(rows, fillers.get(name, 0), side) for name, rows in tokens.items()}

    def targets(self, examples: Sequence[Encoded]) -> Tensor:
        raise NotImplementedError

    # Training and scoring.

    def completed(self, model: Any, inputs: Inputs, target: Tensor) -> tuple[Inputs, Tensor]:
        """With what only the model can add to a batch."""
        return inputs, target

    def run(self, model: nn.Module, inputs: Inputs, target: Tensor) -> Logits:
        raise NotImplementedError

    def from_output(self, output: Tensor, target: Tensor) -> Logits:
        """What `run` gives, from the output "logits" of the last IR."""
        return output

    # Predictions.

    def sources_in(self, item: Any) -> Iterable[tuple[str | None, Any]]:
        """The name, if it has one, and the source of each example in one input of `predict`."""
        return texts_in(item)

    def prompt(self, source: Any) -> Encoded:
        """An example without a target."""
        raise NotImplementedError

    def answer(self, model: Any, prompts: Sequence[Encoded]) -> list[Prediction]:
        raise NotImplementedError

    def caption(self, prediction: Prediction) -> str:
        return prediction["text"] + (" [...]" if prediction.get("truncated") else "")

    def tokenized(self, text: str, *, special: bool = True) -> list[int]:
        """`special` adds the tokens that start and end any text, where the tokenizer has those."""
        return self.tokenizer(text, add_special_tokens=special, verbose=False)["input_ids"]

    def truncated(self, *texts: str) -> tuple[dict[str, np.ndarray], bool]:
        """An encoder's inputs for a text or a pair, and whether the limit has cut it. Its special tokens stay."""
        found = self.tokenizer(*texts, return_attention_mask=False, verbose=False)
        if is_cut := len(found["input_ids"]) > (self.limit or _NO_LIMIT):
            found = self.tokenizer(*texts, return_attention_mask=False, truncation=True, max_length=self.limit)
        return {name: as_ids(tokens) for name, tokens in found.items()}, is_cut


def xml_of(network: IRModule) -> Path:
    """The file that it was loaded from."""
    source = blueprint_of(network).options.source
    assert source is not None
    return source


def folder_of(model: Any) -> Path:
    return root_of(xml_of(model.networks[model.main_role]))


def has_tokenizer(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in _VOCABULARIES)


def from_folder(auto_class: str, folder: Path) -> Any:
    """Its tokenizer or feature extractor. No code from the folder is run."""
    import transformers

    try:
        return getattr(transformers, auto_class).from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # each class reads its files in its own way
        raise IRError(
            f"transformers' {auto_class} can't open {str(folder)!r}: {gist(error)}. Export the model again with those "
            "files. Code that comes with a model is never run."
        ) from error


def logits_of(network: IRModule | None) -> TensorSpec | None:
    """That output of an IR that takes tokens."""
    if network is None or not any(spec.name == "input_ids" for spec in network.inputs):
        return None
    return next((spec for spec in network.outputs if spec.name == "logits"), None)


def one_text(source: Any) -> str:
    if isinstance(source, Chat | tuple):
        raise IRError("this model takes one text, and no chat or pair. Pass a str.")
    return source


def as_ids(tokens: Sequence[int]) -> np.ndarray:
    return np.array(tokens, np.int32)


def padded(rows: Sequence[np.ndarray], filler: int, side: str = "right") -> Tensor:
    return pad_sequence([torch.from_numpy(row).long() for row in rows], True, filler, side)


def on_device_of(model: Any, inputs: Inputs) -> Inputs:
    return {name: tensor.to(model.device) for name, tensor in inputs.items()}


def _fate(places: Sequence[str], fate: str) -> str:
    more = "; ..." if places[_PLACES_SHOWN:] else ""
    return f"{counted(len(places), 'example')} {fate}: {'; '.join(places[:_PLACES_SHOWN])}{more}"
