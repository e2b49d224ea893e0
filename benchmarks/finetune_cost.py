"""What `finetune` costs beside the training itself.

Usage: python -m benchmarks.finetune_cost {time,memory}

`time` compares it with a bare loop that takes the same steps, in turns. `memory` compares the peak memory of
`ovtorch finetune` on a folder of images with that on ten times as many.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

import ovtorch
from tests import pretrained
from tests.train import samples

BATCH, ROUNDS = 32, 3


def bare_loop(model: nn.Module, images: Tensor, classes: Tensor) -> None:
    optimizer = torch.optim.AdamW(model.train().parameters(), 1e-4, fused=True)
    for rows in torch.randperm(len(images)).split(BATCH):
        optimizer.zero_grad()
        F.cross_entropy(model(images[rows]), classes[rows]).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def compare_time() -> None:
    resnet = ovtorch.load(pretrained.ir_path("resnet18"), shapes={"x": [-1, 3, 56, 56]})
    for title, model, steps in (("digits", ovtorch.load("models/digits.xml"), 500), ("ResNet-18", resnet, 20)):
        images, classes = torch.rand(steps * BATCH, *model.inputs[0].shape[1:]), torch.randint(10, [steps * BATCH])
        model = ovtorch.restore_batchnorm(model, [images[:BATCH]])
        whole_call = partial(ovtorch.finetune, model, epochs=1, lr=1e-4, progress=False)
        whole_call((images[:BATCH], classes[:BATCH]))  # for the imports
        pairs = [
            (seconds(partial(bare_loop, model, images, classes)), seconds(partial(whole_call, (images, classes))))
            for _ in range(ROUNDS)
        ]
        step = statistics.median(bare for bare, _ in pairs) / steps
        ratio = statistics.median(ours / bare for bare, ours in pairs)
        print(f"{title}: {steps} steps of {step * 1000:.1f} ms; finetune, with its setup, takes {ratio:.3f} times that")


def peak_megabytes(count: int) -> float:
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        for index in range(count):
            (folder := Path(scratch, "data", f"class{index % 2}")).mkdir(parents=True, exist_ok=True)
            Image.fromarray(random.integers(256, size=(128, 128, 3), dtype=np.uint8)).save(folder / f"{index}.jpg")
        model = samples.classifier(Path(scratch), size=128, stride=8)
        command = ["finetune", str(model), f"{scratch}/data", "-o", f"{scratch}/tuned.xml", "--epochs", "1"]
        process = subprocess.Popen([sys.executable, "-m", "ovtorch", *command, "--json"], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss / 1024


def compare_memory() -> None:
    for count in (1000, 10_000):
        print(f"{count} images, {count * 128 * 128 * 3 / 2**20:.0f} MB decoded: peak of {peak_megabytes(count):.0f} MB")


if __name__ == "__main__":
    {"time": compare_time, "memory": compare_memory}.get("".join(sys.argv[1:]), lambda: sys.exit(__doc__))()
