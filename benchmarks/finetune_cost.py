"""A whole `finetune` call on a folder of JPEG photos, against its steps alone: `python -m benchmarks.finetune_cost`.

The call lists and decodes the photos, prepares the model, and validates after each epoch. The bare loop takes as many
steps of the same model, in the same layout and precision, on one batch in memory. It runs before and after the call.
"""

import argparse
import math
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_sample_images
from torch import nn
from torch.nn import functional as F

import ovtorch
from benchmarks.timing import timed
from ovtorch.kernels.heap import keeping_freed_memory
from tests import pretrained

BATCH, SIDE, BARE_STEPS = 32, 224, 8


def write_photos(folder: Path, count: int, size: tuple[int, int]) -> None:
    """Pieces of two photos, which are the classes, with the grain of a camera. A fifth as many are for validation."""
    random = np.random.default_rng(0)
    grain = random.normal(0, 4, (size[1], size[0], 3))
    for label, photo in enumerate(map(Image.fromarray, load_sample_images().images)):
        for index in range((count + count // 5) // 2):
            left, top = random.integers(0, (200, 100))
            pixels = np.asarray(photo.resize(size, box=(left, top, left + 400, top + 300))) + grain
            path = folder / ("train" if index < count // 2 else "val") / f"photo{label}" / f"{index}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=90)


def step_seconds(model: nn.Module, *, bf16: bool) -> float:
    optimizer = torch.optim.AdamW(model.train().parameters(), 1e-9, fused=True)
    images, classes = torch.rand(BATCH, 3, SIDE, SIDE).to(memory_format=torch.channels_last), torch.randint(2, [BATCH])

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            logits = model(images)
        F.cross_entropy(logits.float(), classes).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()

    with keeping_freed_memory():
        step()
        return sum(timed(step)[1] for _ in range(BARE_STEPS)) / BARE_STEPS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--photos", type=int, default=320)
    parser.add_argument("--size", type=int, nargs=2, default=(1600, 1200))
    parser.add_argument("--epochs", type=int, default=10)
    options = parser.parse_args()
    model = ovtorch.load(pretrained.ir_path("resnet18"), shapes={"x": [-1, 3, SIDE, SIDE]})
    with tempfile.TemporaryDirectory() as folder:
        write_photos(Path(folder), options.photos, tuple(options.size))
        whole_call = partial(ovtorch.finetune, model, folder, batch_size=BATCH, progress=False)
        trial = whole_call(epochs=1)
        bare = partial(step_seconds, trial.model, bf16="precision" in trial.choices)
        before, (_, seconds), after = bare(), timed(partial(whole_call, epochs=options.epochs)), bare()
    steps = options.epochs * math.ceil(options.photos / BATCH)
    ratio = seconds / (steps * (before + after) / 2)
    print(f"{steps} steps of {before:.2f} to {after:.2f} s; the call takes {ratio:.2f} times that")


if __name__ == "__main__":
    main()
