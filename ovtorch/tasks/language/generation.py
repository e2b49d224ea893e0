"""A causal language model: it answers chats, completes prompts, and goes on with plain text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ovtorch.data.readers.language.chats import CHAT_READER, Chat
from ovtorch.ir.errors import IRError
from ovtorch.nn.introspection import has_state
from ovtorch.nn.module import IRModule
from ovtorch.tasks.base import IGNORED, Prediction
from ovtorch.tasks.language.base import Encoded, as_ids, logits_of, on_device_of, one_text
from ovtorch.tasks.language.turns import Template, Turn, continuation
from ovtorch.tasks.language.writing import Writing

_WINDOW = 1024  # tokens of a plain text in one example, unless the user sets a limit


@dataclass(frozen=True, kw_only=True)
class TextGeneration(Writing):
    """As in GenAI's LLMPipeline, a prompt is a user's message if the model has a chat template."""

    window: int = _WINDOW

    name = "text-generation"
    wants = "JSON Lines with 'messages', with 'prompt' and 'completion', or with 'text'"
    reader = CHAT_READER
    target_name = "shift_labels"

    @classmethod
    def suits(cls, config: Mapping[str, Any], networks: Mapping[str, IRModule]) -> bool:
        if not (logits := logits_of(network := networks.get("model"))) or len(logits.shape or ()) != 3:
            return False
        assert network is not None
        has_cache = has_state(network) or any(spec.name.startswith("past_key_values") for spec in network.inputs)
        return has_cache or any(
            name.endswith(("CausalLM", "LMHeadModel")) for name in config.get("architectures") or ()
        )

    @classmethod
    def of(cls, model: Any, max_length: int | None = None, new_tokens: int | None = None) -> Any:
        task = super().of(model, max_length, new_tokens)
        return replace(task, window=max_length or min(task.limit or _WINDOW, _WINDOW))

    def encode(self, *example: Any) -> Sequence[Encoded]:
        source, text = example
        if not source:
            return list(self._windows(text))
        if chat := self._as_chat(source, text):
            turns = ((chat.before(i), chat.messages[i]["content"], turn) for i, turn in self._template.turns(chat))
        else:
            prompt = self._opened(source)
            answer = continuation(prompt, self._opened(source + text)) or self.tokenized(text, special=False)
            turns = ((source, text, turn) for turn in [Turn(prompt, [*answer, self.ending])])
        return self._joined(turns, key=example)

    def _joined(self, turns: Iterator[tuple[Any, str, Turn]], key: Any) -> list[Encoded]:
        """A turn whose prompt is the earlier turns as they were written shares their example."""
        examples: list[Encoded] = []
        tokens: list[int] = []
        labels: list[int] = []
        for source, truth, (prompt, answer) in turns:
            if self.limit and len(prompt) >= self.limit:
                return [replace(each, is_cut=True) for each in examples]
            if examples and continuation(tokens, prompt):
                examples.pop()
            else:
                labels = []
            tokens, labels = prompt + answer, labels + [IGNORED] * (len(prompt) - len(labels)) + answer
            is_cut = len(tokens) > (self.limit or len(tokens))
            examples.append(_shifted(tokens[: self.limit], labels[: self.limit], source, truth, is_cut, key))
        return examples

    def _windows(self, text: str) -> Iterator[Encoded]:
        """Each starts with the last token of the one before, so that every token but the first is a target."""
        tokens = [*self._opened(text), self.ending]
        for start in range(0, len(tokens) - 1, self.window):
            piece = tokens[start : start + self.window + 1]
            yield _shifted(piece, piece, None, self.text(piece), False, (text, start))

    def _opened(self, text: str) -> list[int]:
        """With the tokenizer's own first token, if it has one, but without one that would end the text."""
        tokens = self.tokenized(text)
        return tokens[:-1] if tokens[1:] and tokens[-1] == self.ending else tokens

    @property
    def _template(self) -> Template:
        return Template(self.tokenizer, self.stops, self.ending)

    def _as_chat(self, source: Any, *answers: str) -> Chat | None:
        """None for a prompt that the model takes as it is."""
        if not self.tokenizer.chat_template:
            if isinstance(source, Chat):
                raise IRError(
                    "this is a chat, but the model has no chat template. Use its instruct version, or give 'prompt' "
                    "and 'completion' alone."
                )
            return None
        if isinstance(source, Chat):
            return source
        replies = [{"role": "assistant", "content": answer} for answer in answers]
        return Chat([{"role": "user", "content": source}, *replies])

    def prompt(self, source: Any) -> Encoded:
        chat = self._as_chat(source if isinstance(source, Chat) else one_text(source))
        tokens = self._template.prompt(chat) if chat else self._opened(source)
        if self.limit and len(tokens) >= self.limit:
            raise IRError(f"the prompt has {len(tokens)} tokens, and the model takes {self.limit}. Shorten it.")
        return Encoded({"input_ids": as_ids(tokens)})

    def answer(self, model: Any, prompts: Sequence[Encoded]) -> list[Prediction]:
        inputs = on_device_of(model, self.inputs(prompts, "left"))
        width = inputs["input_ids"].size(1)
        if prompts[1:] and self.limit and width + self.most_new_tokens > self.limit:  # padding would take their room
            return [each for prompt in prompts for each in self.answer(model, [prompt])]
        written = self.generated(model, inputs, self.limit and self.limit - width)[:, width:]
        return list(map(self.prediction, written, prompts))


def _shifted(tokens: list[int], labels: list[int], *others: Any) -> Encoded:
    return Encoded({"input_ids": as_ids(tokens[:-1])}, as_ids(labels[1:]), *others)
