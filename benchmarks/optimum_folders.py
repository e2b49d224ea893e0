"""`from_pretrained` against Optimum, and the export of a checkpoint: `python -m benchmarks.optimum_folders FOLDER...`.

Each folder is from `optimum-cli export openvino`. OVTORCH_OPTIMUM names Optimum's environment, and espeak-ng speaks
for Whisper.
"""

import json
import subprocess
import sys
import tempfile
import wave
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional as F
from transformers import AutoProcessor, AutoTokenizer

import ovtorch
from ovtorch.pretrained.checkpoint import export_checkpoint
from ovtorch.verify.metrics import Tolerance
from tests import optimum

TEXTS = [
    "Translate to German: The house is wonderful.",
    "What is the capital of France, and which river runs through it?",
    "Name three animals.",
    "The film was long and dull, but I loved the music.",
]
BEAMS, NEW_TOKENS = (1, 4), 24
CLASSES = {
    "text-generation": "OVModelForCausalLM",
    "text2text-generation": "OVModelForSeq2SeqLM",
    "automatic-speech-recognition": "OVModelForSpeechSeq2Seq",
    "text-classification": "OVModelForSequenceClassification",
}
IN_OPTIMUM = f"""
import json, sys, torch
from optimum import intel

result = []
for folder, model_class, inputs in json.loads(sys.argv[1]):
    model, batch = getattr(intel, model_class).from_pretrained(folder, ov_config={optimum.EXACT}), torch.load(inputs)
    if model.can_generate():
        result.append([model.generate(**batch, max_new_tokens={NEW_TOKENS}, num_beams=n).tolist() for n in {BEAMS}])
    else:
        result.append(model(**batch).logits.tolist())
"""


def spoken(text: str, scratch: Path) -> Any:
    subprocess.run(["espeak-ng", "-w", scratch / "speech.wav", text], check=True)
    with wave.open(str(scratch / "speech.wav")) as file:
        samples = torch.frombuffer(bytearray(file.readframes(file.getnframes())), dtype=torch.int16) / 32768
        return F.interpolate(samples[None, None], scale_factor=16_000 / file.getframerate(), mode="linear")[
            0, 0
        ].numpy()


def batch_for(kind: str, folder: str, scratch: Path) -> dict[str, torch.Tensor]:
    if "speech" in kind:
        sounds = [spoken(text, scratch) for text in TEXTS]
        return dict(AutoProcessor.from_pretrained(folder)(sounds, sampling_rate=16_000, return_tensors="pt"))
    tokenizer, texts = AutoTokenizer.from_pretrained(folder), TEXTS
    if kind == "text-generation":
        chats = [[{"role": "user", "content": text}] for text in texts]
        texts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
        tokenizer.padding_side = "left"
    return dict(tokenizer(texts, padding=True, return_tensors="pt", return_token_type_ids=False))


@torch.no_grad()
def main(folders: list[str], scratch: Path) -> None:
    ours, jobs = [], []
    for index, folder in enumerate(folders):
        model = ovtorch.from_pretrained(folder)
        torch.save(batch := batch_for(model.kind, folder, scratch), inputs := scratch / f"{index}.pt")
        jobs.append((folder, CLASSES[model.kind], str(inputs)))
        if model.can_generate():
            ours.append([model.generate(**batch, max_new_tokens=NEW_TOKENS, num_beams=n).tolist() for n in BEAMS])
        else:
            ours.append(model(**batch).logits)
    for folder, mine, theirs in zip(folders, ours, optimum.run(IN_OPTIMUM, json.dumps(jobs)), strict=True):
        if isinstance(mine, torch.Tensor):
            print(f"{folder}: logits within {(mine - torch.tensor(theirs)).abs().max():.1e} of Optimum's")
        else:
            for beams, rows, others in zip(BEAMS, mine, theirs, strict=True):
                equal = sum(row == other for row, other in zip(rows, others, strict=True))
                print(f"{folder}: {equal} of {len(rows)} answers are Optimum's with {beams} beams")
        with tempfile.TemporaryDirectory() as place:
            written = export_checkpoint(folder, Path(place), Tolerance())
        error = max(output.max_abs for output in written.outputs.values())
        print(
            f"{folder}: checkpoint ok={written.ok}, error {error:.1e}, {written.restored=}, {written.dropped=}",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1:], Path(scratch))
