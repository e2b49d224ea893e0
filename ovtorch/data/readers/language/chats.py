"""What a language model learns to write: answers in chats, completions of prompts, or plain text."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ovtorch.data.readers.files import folded
from ovtorch.data.readers.language.layouts import Reader
from ovtorch.data.readers.language.records import Records, as_text
from ovtorch.data.readers.listing import Listing
from ovtorch.ir.errors import IRError, located

Message = Mapping[str, Any]

CHATS = ("messages", "conversations", "conversation", "chat")
PROMPTS = ("prompt", "instruction", "question", "input", "user", "query")
COMPLETIONS = ("completion", "response", "answer", "output", "assistant", "target")
TEXTS = ("text", "content")
_ROLES = ("system", "user", "assistant", "tool", "developer")
_OTHER_SPELLINGS = {"human": "user", "gpt": "assistant"}  # ShareGPT's
_FORMS = "'messages', or 'prompt' and 'completion', or 'text'"


@dataclass(frozen=True)
class Chat:
    """The answers from the message at `first` on are learned. `tools` describes the functions that they may call."""

    messages: Sequence[Message]
    first: int = 0
    tools: Sequence[Any] | None = None

    def __hash__(self) -> int:
        return hash(tuple(message["content"] for message in self.messages))

    @property
    def answers(self) -> list[int]:
        """A greeting that nothing precedes answers nothing, and neither does one with the `weight` 0."""
        places = range(max(self.first, 1), len(self.messages))
        return [i for i in places if self.messages[i]["role"] == "assistant" and self.messages[i].get("weight") != 0]

    def before(self, index: int) -> "Chat":
        return Chat(self.messages[:index], tools=self.tools)


def as_messages(value: Any) -> list[Message]:
    """Each has a known `role`, and text as its `content`."""
    if not isinstance(value, list | tuple) or not value or not all(isinstance(each, Mapping) for each in value):
        raise IRError('a chat must be a list of messages, such as [{"role": "user", "content": "Hi"}]. Write it so.')
    return [_message(each, number) for number, each in enumerate(value, 1)]


def _message(given: Message, number: int) -> Message:
    named = given.get("role", given.get("from"))
    role = folded(as_text(named)).strip()
    if (role := _OTHER_SPELLINGS.get(role, role)) not in _ROLES:
        found = "no role" if named is None else f"the unknown role {named!r}"
        raise IRError(f"message {number} has {found}. Write system, user, assistant or tool.")
    content = given.get("content", given.get("value"))
    if isinstance(content, list) and all(isinstance(x, Mapping) and isinstance(x.get("text"), str) for x in content):
        content = "".join(part["text"] for part in content)
    may_be_empty = role not in ("user", "assistant") or given.get("tool_calls")
    if isinstance(content, list | dict) or not (as_text(content).strip() or may_be_empty):
        raise IRError(f"message {number} has no text as its 'content'. Add one, or remove the message.")
    # Tables that were written out as JSON have null for what a row lacks, and a template only asks whether it is there.
    return {key: value for key, value in given.items() if value is not None} | {
        "role": role,
        "content": as_text(content),
    }


def prompt_of(records: Records, row: int, name: str) -> str | Chat:
    """The field `name`, with the system message and the further input that its line may have."""
    fields = records.rows[row]
    if isinstance(value := fields.get(name), list) or name == records.named(CHATS):
        with located(records.place(row)):
            tools = _parsed(fields.get("tools")) or None
            return Chat([*_system(records, row), *as_messages(_parsed(value))], tools=tools)
    prompt = records.text(row, name)
    if name == records.named(["instruction"]) and (
        more := as_text(fields.get(records.named(["input", "context"]) or ""))
    ):
        prompt = f"{prompt}\n\n{more}"  # as in Alpaca and Dolly
    system = _system(records, row)
    return Chat([*system, {"role": "user", "content": prompt}]) if system else prompt


def _system(records: Records, row: int) -> list[Message]:
    text = as_text(records.rows[row].get(records.named(["system", "systemprompt"]) or ""))
    return [{"role": "system", "content": text}] if text.strip() else []


def _parsed(value: Any) -> Any:
    """A table's cell holds a list as JSON."""
    try:
        return json.loads(value) if isinstance(value, str) and value else value
    except (ValueError, RecursionError):
        raise IRError(f"{value[:40]!r} should be a list in JSON. Mend it, or remove the line.") from None


def _listing(records: Records, columns: Sequence[str]) -> Listing:
    """An input is a whole chat, a prompt, or empty for plain text. The target is the last answer, or that text."""
    if columns[2:]:
        raise IRError("--columns takes the column of the prompts and that of the completions, or one of plain text.")
    forms = [[records.find(name) for name in columns]] if columns else _forms(records)
    inputs, targets = zip(*(_example(records, row, forms) for row in range(len(records))), strict=True)
    kinds = ("chats" if isinstance(each, Chat) else "prompts with completions" if each else "texts" for each in inputs)
    return Listing((inputs,), (records.column("", targets),), " and ".join(dict.fromkeys(kinds)))


def _forms(records: Records) -> list[list[str]]:
    """The sets of fields that make an example. Lines may differ in which they have."""
    chat, prompt, completion, text = map(records.named, (CHATS, PROMPTS, COMPLETIONS, TEXTS))
    # Beside "prompt" or a completion alone, "text" is the other half.
    pair = [prompt or text, completion] if completion else [records.named(["prompt"]), text]
    forms: list[list[str | None]] = [[chat, completion], [chat], pair, [text]]
    if not (found := [[name for name in form if name] for form in forms if all(form)]):
        raise records.lacking(_FORMS)
    return found


def _example(records: Records, row: int, forms: Sequence[Sequence[str]]) -> tuple[str | Chat, str]:
    fields = records.rows[row]
    if forms[1:] and not any(fields.get(name) is not None for form in forms for name in form):
        raise IRError(f"{records.place(row)} holds no example. Give it {_FORMS}, or remove the line.")
    *source, target = max(forms, key=lambda form: _presence(fields, form))
    if not source and not isinstance(fields.get(target), list) and target != records.named(CHATS):
        return "", records.text(row, target)
    prompt = prompt_of(records, row, source[0] if source else target)
    if source and isinstance(prompt, str) and not isinstance(fields.get(target), list):
        return prompt, records.text(row, target)
    chat = prompt if isinstance(prompt, Chat) else Chat([{"role": "user", "content": prompt}])
    if source:
        given = fields.get(target)
        answer = given if isinstance(given, list) else [{"role": "assistant", "content": records.text(row, target)}]
        with located(records.place(row)):
            chat = Chat([*chat.messages, *as_messages(answer)], len(chat.messages), chat.tools)
    if not chat.answers:
        raise IRError(f"{records.place(row)}: the chat has no answer of the assistant. Add one, or remove the line.")
    return chat, chat.messages[chat.answers[-1]]["content"]


def _presence(fields: Mapping[str, Any], form: Sequence[str]) -> tuple[bool, int]:
    """Whether a line has filled all of these fields, and otherwise how many it has."""
    is_filled = all(fields.get(name) not in (None, "") for name in form)
    return is_filled, 0 if is_filled else sum(fields.get(name) is not None for name in form)


CHAT_READER = Reader(lambda first, below: True, _listing)
