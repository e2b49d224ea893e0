"""Tune a folder from optimum-cli with the command's defaults, and score it in the program that deploys it.

    python benchmarks/language.py chat smollm2-int4/ WORK --python optimum-env/bin/python

The data is made here; that for speech needs espeak-ng. The unseen examples are never given to `finetune`.
"""

import argparse
import csv
import json
import random
import resource
import subprocess
import sys
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path

from torchmetrics.functional.text import word_error_rate

Pairs = list[tuple[str, str]]

THINGS = "apples pens books chairs lamps cups plates shirts socks bricks candles ropes tents drums kites clocks".split()  # noqa: SIM905
CITIES = "Paris Berlin Madrid Rome Oslo Vienna Dublin Lisbon Prague Athens Cairo Tokyo Lima Sydney Boston Delhi".split()  # noqa: SIM905
ORDERS = ("Send {n} {thing} to {city}.", "We need {n} {thing} in {city}.", "{city} has ordered {n} {thing}.")
COMPLAINTS = {
    "billing": ("I paid twice for the {thing}", "the invoice for the {thing} is wrong", "refund my money for {thing}"),
    "delivery": ("my {thing} never arrived", "where is the parcel of {thing}", "the courier lost the {thing}"),
    "quality": ("the {thing} broke at once", "these {thing} are badly made", "the {thing} fell apart"),
}
DRUGS = "zolpidem naproxen warfarin digoxin ramipril atenolol losartan tramadol".split()  # noqa: SIM905

# Each gets a folder and the inputs, and prints the outputs.
DEPLOYED = {
    "chat": """
import openvino_genai
pipeline = openvino_genai.LLMPipeline(folder, "CPU")
outputs = [str(pipeline.generate(text, max_new_tokens=32)) for text in inputs]
""",
    "text-to-text": """
from optimum.intel import OVModelForSeq2SeqLM
from transformers import AutoTokenizer
model, tokenizer = OVModelForSeq2SeqLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
written = (model.generate(**tokenizer(text, return_tensors="pt"), max_new_tokens=32)[0] for text in inputs)
outputs = [tokenizer.decode(tokens, skip_special_tokens=True) for tokens in written]
""",
    "classes": """
from optimum.intel import OVModelForSequenceClassification
from transformers import AutoTokenizer
model, tokenizer = OVModelForSequenceClassification.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
outputs = [model.config.id2label[int(model(**tokenizer(x, return_tensors="pt")).logits.argmax())] for x in inputs]
""",
    "speech": """
import numpy
from optimum.intel import OVModelForSpeechSeq2Seq
from transformers import AutoProcessor
model, processor = OVModelForSpeechSeq2Seq.from_pretrained(folder), AutoProcessor.from_pretrained(folder)
features = (processor(numpy.load(path), sampling_rate=16000, return_tensors="pt").input_features for path in inputs)
outputs = [processor.decode(model.generate(x, max_new_tokens=32)[0], skip_special_tokens=True) for x in features]
""",
}


def orders(work: Path) -> Pairs:
    cases = product(ORDERS, range(2, 60), THINGS, CITIES)
    return [(text.format(n=n, thing=x, city=city), f"ORDER {city} / {x} / {n}") for text, n, x, city in cases]


def complaints(work: Path) -> Pairs:
    cases = ((text, label) for label, texts in COMPLAINTS.items() for text in texts)
    return [
        (f"Hello from {city}, {text.format(thing=thing)}.", label)
        for (text, label), thing, city in product(cases, THINGS, CITIES)
    ]


def prescriptions(work: Path) -> Pairs:
    texts = (f"take {a} with {b} {when}" for a, b, when in product(DRUGS, DRUGS, ("at night", "daily")) if a != b)
    return [(str(work / f"{index}.wav"), text) for index, text in enumerate(texts)]


CASES = {  # the examples, and how many are to train on and unseen
    "chat": (orders, 160, 100),
    "text-to-text": (orders, 160, 100),
    "classes": (complaints, 160, 100),
    "speech": (prescriptions, 25, 20),
}


def speak(pairs: Pairs) -> list[str]:
    """Records each text, and gives the paths of its samples at Whisper's rate."""
    import numpy as np

    from ovtorch.data.audio import load_audio

    for path, text in pairs:
        subprocess.run(["espeak-ng", "-v", "en-us", "-w", path, text], check=True)
        np.save(f"{path}.npy", load_audio(path, 16_000))
    return [f"{path}.npy" for path, _ in pairs]


def write_data(case: str, pairs: Pairs, work: Path) -> Path:
    if case == "chat":
        chats = ([{"role": "user", "content": x}, {"role": "assistant", "content": y}] for x, y in pairs)
        (work / "chats.jsonl").write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in chats))
        return work / "chats.jsonl"
    header = {"text-to-text": ("source", "target"), "classes": ("text", "label"), "speech": ("audio", "text")}[case]
    with (work / "table.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, *pairs])
    return work / "table.csv"


def deployed(case: str, python: str, folder: Path, inputs: Sequence[str]) -> list[str]:
    script = (
        f"import json, sys\nfolder, inputs = sys.argv[1], sys.argv[2:]\n{DEPLOYED[case]}\nprint(json.dumps(outputs))"
    )
    done = subprocess.run([python, "-I", "-c", script, folder, *inputs], check=True, stdout=subprocess.PIPE)
    return json.loads(done.stdout.splitlines()[-1])


def score(case: str, outputs: list[str], truths: list[str]) -> str:
    if case == "speech":
        plain = ["".join(x for x in text.lower() if x.isalnum() or x == " ") for text in outputs]
        return f"WER {float(word_error_rate(plain, truths)):.1%}"
    return f"{sum(x == y for x, y in zip(outputs, truths, strict=True))} of {len(truths)} exact"


def bin_size(folders: Iterable[Path]) -> list[int]:
    return [sum(file.stat().st_size for file in folder.glob("openvino_*model.bin")) for folder in folders]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("folder", type=Path)
    parser.add_argument("work", type=Path, help="a folder for the data and the tuned model")
    parser.add_argument("--python", required=True, help="that of an environment with Optimum and OpenVINO GenAI")
    arguments = parser.parse_args()
    case, work = arguments.case, arguments.work.absolute()
    work.mkdir(parents=True, exist_ok=True)
    make, trained, unseen = CASES[case]
    pairs = random.Random(0).sample(make(work), trained + unseen)
    inputs = speak(pairs) if case == "speech" else [text for text, _ in pairs]
    command = ["finetune", arguments.folder, write_data(case, pairs[:trained], work), "-o", work / "tuned"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-c", "from ovtorch.cli import main; main()", *command], check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = usage.ru_utime + usage.ru_stime - before.ru_utime - before.ru_stime
    old, new = bin_size([arguments.folder, work / "tuned"])
    print(f"{seconds:.0f} s of processor time, {usage.ru_maxrss / 1e6:.1f} GB at the peak, .bin {new / old:.3f} times")
    for name, folder in (("before", arguments.folder), ("after", work / "tuned")):
        outputs = deployed(case, arguments.python, folder, inputs[trained:])
        print(f"{name}: {score(case, outputs, [truth for _, truth in pairs[trained:]])}, such as {outputs[0]!r}")


if __name__ == "__main__":
    main()
