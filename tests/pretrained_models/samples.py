"""The tiny folders of `tests.optimum` as models, beside their originals, with inputs."""

import copy
import json
import shutil
from functools import cache

import torch
import transformers

import ovtorch
from tests import optimum

CAUSAL = ["llama", "llama-stateless", "llama-no-cache", "gpt2", "bloom", "gemma2"]
SEQ2SEQ = ["t5", "t5-stateless", "bart"]
WHISPER = ["whisper", "whisper-stateless"]
GENERATIVE = [*CAUSAL, *SEQ2SEQ, *WHISPER]
HEADS = ["bert-classifier", "bert-tagger", "bert-filler", "vit"]


@cache
def _loaded(name, quantized):
    return ovtorch.from_pretrained(optimum.folder(name), quantized=quantized)


def model(name, quantized="packed"):
    return copy.deepcopy(_loaded(name, quantized))


def original(name):
    model_class = getattr(transformers, optimum.RECIPES[name].model_class)
    return model_class.from_pretrained(optimum.checkpoint(name), attn_implementation="eager").eval()


def edited_folder(name, place, **entries):
    """A copy of a folder with these entries in its config.json."""
    config = shutil.copytree(optimum.folder(name), place) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | entries))
    return place


def inputs(name, side="right"):
    """A batch of two, of which the second is padded."""
    generator = torch.Generator().manual_seed(0)
    if "whisper" in name:
        return {"input_features": torch.randn(2, 80, 3000, generator=generator)}
    if name in ("vit", "resnet", "convnext"):
        return {"pixel_values": torch.randn(2, 3, 224, 224, generator=generator)}
    mask = torch.tensor([[1] * 7, [1] * 4 + [0] * 3])
    ids = torch.randint(10, 1000, (2, 7), generator=generator)
    return {"input_ids": ids, "attention_mask": mask if side == "right" else mask.flip(1)}


def labelled(name):
    batch = inputs(name)
    if name.startswith(("t5", "bart", "whisper")):
        return batch | {"labels": torch.tensor([[11, 12, 13, 14], [15, 16, -100, -100]])}
    if "classifier" in name or "pixel_values" in batch:
        return batch | {"labels": torch.tensor([2, 0])}
    labels = batch["input_ids"] % 3 if "tagger" in name else batch["input_ids"]
    return batch | {"labels": labels.masked_fill(batch["attention_mask"] == 0, -100)}


def train(model, batch, steps=3, lr=1e-2):
    """The losses of some steps. The model is left in eval mode."""
    optimizer = torch.optim.Adam([p for p in model.train().parameters() if p.requires_grad], lr)
    losses = []
    for _ in range(steps):
        optimizer.zero_grad()
        (loss := model(**batch).loss).backward()
        optimizer.step()
        losses.append(loss.item())
    model.eval()
    return losses


def assert_close(actual, expected, atol=2e-5):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=atol)
