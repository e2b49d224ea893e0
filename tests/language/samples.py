"""Data for the tiny folders of `tests.optimum`."""

import csv
import json
import shutil

import numpy as np
import soundfile

from tests import optimum

COLORS = ("red", "green", "blue")


def chat(*texts, system=None):
    turns = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]
    return {"messages": [*([{"role": "system", "content": system}] if system else []), *turns]}


def jsonl(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def table(path, rows, delimiter=","):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return path


def chats(path, count=10):
    return jsonl(path, [chat(f"Question {index}?", "Yes sir") for index in range(count)])


def colors(path, count=8, labels=COLORS):
    rows = [
        (f"it is {color} {index}", label)
        for index in range(count)
        for color, label in zip(COLORS, labels, strict=False)
    ]
    return table(path, [("text", "label"), *rows])


def tone(path, hertz=440, seconds=0.5, rate=16_000, channels=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    wave = 0.5 * np.sin(2 * np.pi * hertz * np.arange(int(seconds * rate)) / rate)
    soundfile.write(path, np.stack([wave] * channels, 1), rate)
    return path


def edited_copy(name, path, **files):
    """A folder whose JSON files, by their stems, have these entries changed."""
    shutil.copytree(optimum.folder(name), path)
    for stem, entries in files.items():
        file = path / f"{stem}.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | entries))
    return path
