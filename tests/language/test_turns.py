"""Which tokens are learned, under chat templates of each style. A token is a character, or one of the marks."""

import string

import pytest
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

from ovtorch import IRError
from ovtorch.data.readers.language.chats import Chat
from ovtorch.tasks.base import IGNORED
from ovtorch.tasks.head import Head
from ovtorch.tasks.language.generation import TextGeneration
from tests.language.samples import chat

MARKS = ["<s>", "</s>", "<end>"]
EACH = "{% for m in messages %}"
TURNS = EACH + "{{ m.role[0] }}:{{ m.content }}<end>;{% endfor %}{% if add_generation_prompt %}a:{% endif %}"
INSTRUCT = (
    "<s>" + EACH + "{% if m.role == 'user' %}[{{ m.content }}]{% else %} {{ m.content }}</s>{% endif %}{% endfor %}"
)
FORGETFUL = TURNS.replace("{{ m.content }}", "{{ m.content if loop.last else m.content.split('/')[-1] }}")


def task(template=None, **fields):
    vocabulary = {token: index for index, token in enumerate([*MARKS, *string.printable, " x"])}
    inner = Tokenizer(models.WordLevel(vocabulary))
    inner.pre_tokenizer, inner.decoder = pre_tokenizers.Split(Regex(" x|[\\s\\S]"), "isolated"), decoders.Fuse()
    inner.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=inner,
        bos_token="<s>",
        eos_token="</s>",
        extra_special_tokens=["<end>"],
        chat_template=template,
    )
    return TextGeneration(head=Head(0, "logits", ()), tokenizer=tokenizer, **{"stops": (1, 2)} | fields)


def shown(task, source, answer=""):
    """Each example as text, with what is learned in braces."""
    texts = []
    for example in task.encode(Chat(source["messages"]) if isinstance(source, dict) else source, answer):
        first, *others = example.tokens["input_ids"].tolist()
        assert all(target in (IGNORED, token) for token, target in zip(others, example.target, strict=False))
        pairs = zip([*others, None], example.target.tolist(), strict=True)
        words = (task.tokenizer.decode([x]) if y == IGNORED else f"{{{task.tokenizer.decode([y])}}}" for x, y in pairs)
        texts.append(task.tokenizer.decode([first]) + "".join(words).replace("}{", ""))
    return texts


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (TURNS, ["u:q<end>;a:{t/b<end>};u:r<end>;a:{c<end>}"]),
        (INSTRUCT, ["<s>[q]{ t/b</s>}[r]{ c</s>}"]),
        (FORGETFUL, ["u:q<end>;a:{t/b<end>}", "u:q<end>;a:b<end>;u:r<end>;a:{c<end>}"]),
        (
            TURNS.replace("%}a:", "%}a:<think>"),
            ["u:q<end>;a:<think>{t/b<end>}", "u:q<end>;a:t/b<end>;u:r<end>;a:<think>{c<end>}"],
        ),
        (TURNS.replace("{% endif", "{% else %}</s>{% endif"), ["u:q<end>;a:{t/b<end>};u:r<end>;a:{c<end>}"]),
        (TURNS.replace("<end>", ""), ["u:q;a:{t/b;</s>}", "u:q;a:t/b;u:r;a:{c;</s>}"]),
    ],
    ids=["turns", "instruct", "drops thoughts", "opens thoughts", "ends the chat", "never stops"],
)
def test_the_answers_are_learned_up_to_their_end(template, expected):
    assert shown(task(template), chat("q", "t/b", "r", "c")) == expected


def test_an_answer_that_opens_its_thoughts_itself():
    thinking = task(TURNS.replace("%}a:", "%}a:<think>"))
    assert shown(thinking, chat("q", "<think>t</think>b")) == ["u:q<end>;a:<think>{t</think>b<end>}"]


def test_an_answer_may_quote_the_stop():
    assert shown(task(TURNS), chat("q", "b<end>c")) == ["u:q<end>;a:{b<end>c<end>}"]


def test_a_prompt_is_a_users_message_where_there_is_a_template():
    assert shown(task(TURNS), "q", "b") == ["u:q<end>;a:{b<end>}"]
    assert shown(task(), "q", "b") == ["<s>q{b</s>}"]
    with pytest.raises(IRError, match="no chat template"):
        shown(task(), chat("q", "b"))


@pytest.mark.parametrize("template", [None, TURNS.replace(":", ": ")])
def test_a_prompt_keeps_the_tokens_that_it_has_alone(template):
    own = task(template)
    prompt, (example,) = own.prompt("q ").tokens["input_ids"], own.encode("q ", "x")
    assert example.tokens["input_ids"][: len(prompt)].tolist() == prompt.tolist()
    assert own.text(example.target[len(prompt) - 1 :].tolist()) == "x"


def test_plain_text_is_learned_whole_in_windows():
    assert shown(task(window=3), "", "abcdef") == ["<s>{abc}", "c{def}", "f{</s>}"]


def test_a_limit_keeps_the_answers_that_start_within_it():
    example = chat("q", "bbb", "r", "c")
    assert [shown(task(TURNS, limit=limit), example) for limit in (7, 9, 14)] == [
        [],
        ["u:q<end>;a:{bb}"],
        ["u:q<end>;a:{bbb<end>}"],
    ]


def test_a_template_that_refuses_a_chat():
    with pytest.raises(IRError, match="refuses this chat: No system"):
        shown(task("{{ raise_exception('No system') }}"), chat("q", "b", system="s"))
