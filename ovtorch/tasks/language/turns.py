"""A chat as the tokens that an application builds with its template, and which of them the model is to write."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ovtorch.data.readers.language.chats import Chat
from ovtorch.ir.errors import IRError, gist

_PROBE = "Probe answer."


class Turn(NamedTuple):
    """The tokens that the model is given, and those that it answers with, up to the one at which it stops."""

    prompt: list[int]
    answer: list[int]


@dataclass(frozen=True)
class Template:
    """A tokenizer's chat template. Few mark their answers, so each is found as what it adds to its prompt."""

    tokenizer: Any
    stops: Sequence[int]
    ending: int  # for a template that ends an answer with none of the `stops`

    def prompt(self, chat: Chat) -> list[int]:
        return self._tokens(self._text(chat, asks=True))

    def turns(self, chat: Chat) -> Iterator[tuple[int, Turn]]:
        """For each answer, with its place among the messages. A template may rewrite the earlier ones."""
        for index in chat.answers:
            prompt = self._text(chat.before(index), asks=True)
            answer = self._answer(chat.before(index + 1), prompt).rstrip()
            start = self._tokens(prompt)
            tokens = continuation(start, self._tokens(prompt + answer)) or self._tokens(answer)
            quoted = sum(token in self.stops for token in self._tokens(chat.messages[index]["content"]))
            ends = [place for place, token in enumerate(tokens) if token in self.stops][quoted:]
            yield index, Turn(start, tokens[: ends[0] + 1] if ends else [*tokens, self.ending])

    def _answer(self, chat: Chat, prompt: str) -> str:
        """The text of the chat's last message, and what closes it."""
        if (whole := self._text(chat)).startswith(prompt) and whole != prompt:
            return whole[len(prompt) :]
        # The prompt ends in something that a finished chat lacks, such as the opening of a reasoning model's thoughts.
        probe = Chat([*chat.messages[:-1], {"role": "assistant", "content": _PROBE}], tools=chat.tools)
        opening, found, closing = self._text(probe).rpartition(_PROBE)
        if not found:
            raise IRError("the chat template leaves out the assistant's answers. Mend it, or train on plain text.")
        if chat.messages[-1].get("tool_calls") and whole.startswith(opening):
            return whole[len(opening) :]
        content, last_line = chat.messages[-1]["content"], prompt.split()[-1]
        return (content.removeprefix(last_line).lstrip() if content.startswith(last_line) else content) + closing

    def _text(self, chat: Chat, *, asks: bool = False) -> str:
        try:
            return self.tokenizer.apply_chat_template(
                list(chat.messages), tools=chat.tools, add_generation_prompt=asks, tokenize=False
            )
        except Exception as error:  # a template raises what it likes
            raise IRError(f"the model's chat template refuses this chat: {gist(error)}. Change the chat.") from error

    def _tokens(self, text: str) -> list[int]:
        """A template writes the special tokens itself, so none are added."""
        return self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]


def continuation(start: list[int], whole: list[int]) -> list[int]:
    """What `whole` adds to `start`. Empty if it starts otherwise, as when a token spans the border between them."""
    return whole[len(start) :] if whole[: len(start)] == start else []
