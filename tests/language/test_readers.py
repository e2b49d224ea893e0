"""Chats, tables of texts and transcripts, as people write them."""

import json

import numpy as np
import pytest

from ovtorch import IRError
from ovtorch.data.audio import load_audio
from ovtorch.data.readers.language.chats import CHAT_READER
from ovtorch.data.readers.language.layouts import examples_in, read_texts
from ovtorch.data.readers.language.pairs import CLASS_READER, TRANSLATION_READER
from ovtorch.data.readers.language.prompts import texts_in
from ovtorch.data.readers.language.transcripts import TRANSCRIPT_READER
from tests.language.samples import chat, jsonl, table, tone

GOOD = json.dumps(chat("Hi", "Hello"))


def read(path, reader=CHAT_READER, *columns):
    return list(examples_in(read_texts(path, reader, columns)["all"]))


def written(path, text):
    path.write_bytes(text.encode())
    return path


def learned(example):
    return [(message["role"], message["content"]) for message in example.messages], example.answers


def test_the_forms_of_a_chat(tmp_path):
    messages = chat("Hi", "Hello", system="Be kind")["messages"]
    rows = [
        messages,
        {"messages": messages},
        {"system": "Be kind", "prompt": "Hi", "completion": "Hello"},
        {"prompt": messages[:2], "completion": messages[2:]},
        [{**each, "content": [{"type": "text", "text": each["content"]}]} for each in messages],
    ]
    shared = {
        "conversations": [
            {"from": x, "value": y} for x, y in [("system", "Be kind"), ("human", "Hi"), ("gpt", "Hello")]
        ]
    }
    found = read(jsonl(tmp_path / "a.jsonl", rows)) + read(jsonl(tmp_path / "b.jsonl", [shared]))
    found += read(table(tmp_path / "c.csv", [["messages"], [json.dumps(messages)]]))
    expected = [("system", "Be kind"), ("user", "Hi"), ("assistant", "Hello")], [2]
    assert [(learned(example), answer) for example, answer in found] == [(expected, "Hello")] * 7


def test_only_the_completion_and_weighted_answers_are_learned(tmp_path):
    messages = chat("a", "b", "c", "d")["messages"]
    skipping = [messages[0], messages[1] | {"weight": 0}, *messages[2:]]
    rows = [{"messages": messages}, {"messages": skipping}, {"prompt": messages[:3], "completion": "d"}]
    assert [example.answers for example, _ in read(jsonl(tmp_path / "a.jsonl", rows))] == [[1, 3], [3], [3]]


def test_prompts_and_plain_text(tmp_path):
    rows = [{"prompt": "2+2=", "completion": 4}, {"text": "One\N{LINE SEPARATOR}two "}]
    text = "\N{BYTE ORDER MARK}" + "\r\n\r\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    assert read(written(tmp_path / "a.jsonl", text)) == [("2+2=", "4"), ("", "One\N{LINE SEPARATOR}two ")]
    alpaca = [{"instruction": "Add", "input": each, "output": "3", "text": "###"} for each in ("1 and 2", "")]
    assert read(written(tmp_path / "a.jsonl", json.dumps(alpaca, indent=2))) == [("Add\n\n1 and 2", "3"), ("Add", "3")]
    assert read(table(tmp_path / "a.csv", ["qa", ("x, y", "z")]), CHAT_READER, "q", "a") == [("x, y", "z")]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (GOOD[:-2], "no valid JSON"),
        ("{'messages': []}", "no valid JSON"),
        ("42", "no JSON object"),
        (GOOD.replace("assistant", "robot"), "message 2 has the unknown role 'robot'"),
        (GOOD.replace('"Hello"', "null"), "message 2 has no text"),
        (GOOD.replace("Hello", "\\ud83d"), "half of a character"),
        (json.dumps(chat("Hi")), "no answer"),
        ('{"messages": []}', "list of messages"),
        ('{"mesages": 1}', "list of messages"),
        ('{"prompt": "Hi", "completion": " "}', "nothing in 'completion'"),
    ],
)
def test_a_bad_line_is_named(line, problem, tmp_path):
    with pytest.raises(IRError, match=f"a.jsonl', line 3.*{problem}"):
        read(written(tmp_path / "a.jsonl", f"{GOOD}\n\n{line}\n{GOOD}\n"))


@pytest.mark.parametrize(
    "text",
    [
        'text,label\n"good, really",pos\nbad,neg\nfine,pos',
        "My reviews\n\nLabel;Review\npos;good, really\nneg;bad\npos;fine\n",
        "good, really\tpos\nbad\tneg\nfine\tpos\n",
        'pos,"good, really"\nneg,bad\npos,fine',
        ',id,kind,body\n0,7,pos,"good, really"\n1,8,neg,bad\n2,9,pos,fine',
    ],
)
def test_tables_of_classes(text, tmp_path):
    assert read(written(tmp_path / "a.csv", text), CLASS_READER) == [
        ("good, really", "pos"),
        ("bad", "neg"),
        ("fine", "pos"),
    ]


def test_pairs_and_named_columns(tmp_path):
    path = table(tmp_path / "a.csv", [("premise", "hypothesis", "genre", "label"), "abcd"])
    assert read(path, CLASS_READER) == [("a", "b", "d")]
    assert read(path, CLASS_READER, "Genre") == [("a", "b", "c")]
    assert read(path, TRANSLATION_READER, "hypothesis", "premise") == [("b", "a")]
    assert read(table(path, [("en", "de"), ("yes", "ja")]), TRANSLATION_READER) == [("yes", "ja")]
    assert read(table(path, [("oh yes", "ja")]), TRANSLATION_READER) == [("oh yes", "ja")]


@pytest.mark.parametrize(
    ("text", "reader", "columns", "problem"),
    [
        ("text,label\na,x\nb,\n", CLASS_READER, (), "line 3: there is nothing in 'label'"),
        ("text,label\na,x\nb, c,y\n", CLASS_READER, (), "line 3 has more cells"),
        ("text,label\na,x\n", CLASS_READER, ("lable",), "no column 'lable'. Did you mean 'label'"),
        ("text\na\n", CLASS_READER, (), "line 2 has the columns 'text'. Give it 'text' and 'label'"),
        ("a,b,c\n1,2,3\n", TRANSLATION_READER, (), "Give it 'source' and 'target'"),
        ("question,context,answer\n1,2,3\n", TRANSLATION_READER, (), "takes one text"),
        ("prompt\na\n", CHAT_READER, (), "'prompt' and 'completion'"),
        ("audio,text\nlost.wav,a\n", TRANSCRIPT_READER, (), "line 2: there is no recording 'lost.wav'"),
    ],
)
def test_bad_tables(text, reader, columns, problem, tmp_path):
    with pytest.raises(IRError, match=problem):
        read(written(tmp_path / "a.csv", text), reader, *columns)


def test_splits_share_no_example(tmp_path):
    def counts(path):
        return {split: len(part) for split, part in read_texts(path, CLASS_READER).items()}

    rows = [("text", "label"), "ax", "by", "cx", "dy"]
    table(tmp_path / "files" / "train.csv", rows)
    table(tmp_path / "files" / "dev.tsv", rows[:2], "\t")
    table(tmp_path / "files" / "test.csv", [["text"], ["e"]])
    assert counts(tmp_path / "files") == {"train": 3, "validation": 1}
    table(tmp_path / "folders" / "train" / "data.csv", rows)
    table(tmp_path / "folders" / "test" / "data.csv", [rows[0], "ex"])
    assert counts(tmp_path / "folders") == {"train": 4, "test": 1}
    path = table(
        tmp_path / "a.csv", [(*row, split) for row, split in zip(rows, ["Split", *["train"] * 3, "val"], strict=True)]
    )
    assert counts(path) == {"train": 3, "validation": 1}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("metadata.csv", "file_name,transcription\nclips/a.wav,one 2\n"),
        ("list.tsv", "client_id\tpath\tsentence\n7\ta.wav\tone 2\n"),
        ("metadata.csv", "a|One II|one 2\n"),
        ("list.csv", "clips\\a.wav;one 2\n"),
        ("manifest.jsonl", '{"audio_filepath": "/moved/clips/a.wav", "duration": 1, "text": "one 2"}'),
    ],
)
def test_tables_of_transcripts(name, text, tmp_path):
    recording = tone(tmp_path / "clips" / "a.wav")
    written(tmp_path / name, text)
    assert read(tmp_path, TRANSCRIPT_READER) == [(str(recording), "", "one 2")]


@pytest.mark.parametrize(("rate", "channels"), [(8_000, 1), (44_100, 2), (16_000, 6)])
def test_audio_of_any_rate_is_the_same_sound(rate, channels, tmp_path):
    samples = load_audio(str(tone(tmp_path / "a.flac", rate=rate, channels=channels)), 16_000)
    expected = 0.5 * np.sin(2 * np.pi * 440 * np.arange(8000) / 16_000)
    np.testing.assert_allclose(samples[200:-200], expected[200:-200], atol=1e-3)


def test_the_inputs_of_predict(tmp_path):
    def names(item):
        return [name for name, _ in texts_in(item)]

    assert names("Explain setup.txt") == ["Explain setup.txt"] and names("a b " * 999 + ".csv")
    assert names(str(written(tmp_path / "my file.txt", "one\n\ntwo\n"))) == ["one", "two"]
    assert names(jsonl(tmp_path / "a.jsonl", [chat("a", "b", "c", "d"), chat("e")])) == ["c", "e"]
    assert names(table(tmp_path / "a.csv", [("label", "review"), "xy"])) == ["y"]
    assert names(table(tmp_path / "a.csv", [["one; two"], ["three"], ["four"]])) == ["one; two", "three", "four"]
    with pytest.raises(IRError, match="cannot read 'lost"):
        names("lost.txt")
