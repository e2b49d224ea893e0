"""The time of `finetune` beside a bare loop with the same steps, in turns: `python -m benchmarks.finetune_cost`."""

import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

import ovtorch
from tests import pretrained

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


def main() -> None:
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


if __name__ == "__main__":
    main()
