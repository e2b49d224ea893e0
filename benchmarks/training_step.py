"""A training step of image models in both layouts and through their quantizers, against plain floats.

    python -m benchmarks.training_step [--device cuda] [--bf16] [--size 320] MODEL.xml ...

A step is forward, backward and AdamW. The contenders take turns, and each figure is a median of ratios. On the CPU they
are processor times, so set OMP_NUM_THREADS=1. OpenVINO isn't needed.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import torch
from torch import Tensor, nn

import ovtorch
from ovtorch.graph.query import CONVOLUTIONS
from ovtorch.layers.quantized import is_packed
from ovtorch.nn.dry_run import as_list
from ovtorch.nn.introspection import blueprint_of
from ovtorch.train.ranges import MovingRanges

BASE, MOVING = "floats", "quantizers whose ranges move"


def last_convolutions(model: nn.Module) -> list[str]:
    """Of those with a bias. A detector's decoding sums its distributions of box sides by one without."""
    view = blueprint_of(model).view
    convolutions = [node for node in view.order if node.type in CONVOLUTIONS]
    biased = [node for node in convolutions if (reader := view.sole_reader(node)) and reader.type == "Add"]
    ids = {node.id for node in biased}
    return [node.name for node in biased if ids.isdisjoint(view.downstream(node.values))]


def now(device: torch.device) -> float:
    if device.type == "cpu":
        return time.process_time()
    torch.accelerator.synchronize(device)
    return time.perf_counter()


def step_seconds(
    model: nn.Module, optimizer: torch.optim.Optimizer, images: Tensor, bf16: bool, ranges: MovingRanges
) -> float:
    start = now(images.device)
    with torch.autocast(images.device.type, torch.bfloat16, enabled=bf16), ranges.observing():
        outputs = as_list(model(images))
    sum(output.float().square().mean() for output in outputs).backward()
    optimizer.step()
    ranges.step()
    optimizer.zero_grad()
    return now(images.device) - start


def contenders(path: Path, options: argparse.Namespace) -> dict[str, Callable[[], float]]:
    whole = ovtorch.load(path)
    (spec,) = whole.inputs
    shape = [options.batch, spec.shape[1], *([options.size] * 2 if options.size else spec.shape[2:])]
    edits = {"outputs": last_convolutions(whole), "shapes": {spec.name: shape}} if options.size else {"any_batch": True}
    images, steps = torch.rand(shape, device=options.device), {}
    layouts = {"": images, ", channels-last": images.to(memory_format=torch.channels_last)}
    modes = {BASE: "float"} | (dict.fromkeys(("quantizers", MOVING), "trainable") if is_packed(whole) else {})
    for name, mode in modes.items():
        model = ovtorch.load(path, quantized=mode, device=options.device, **edits).train()
        ranges = MovingRanges(model if name == MOVING else nn.Module())
        step = partial(step_seconds, model, torch.optim.AdamW(model.parameters(), 1e-9, fused=True), ranges=ranges)
        for layout, x in layouts.items():
            steps[name + layout] = partial(step, x, bf16=False)
            steps |= {f"{name}{layout}, bf16": partial(step, x, bf16=True)} if options.bf16 else {}
    return steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--bf16", action="store_true", help="also time each step under autocast")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--size", type=int, help="another image side; a detector is then cut before its decoding")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    for path in options.files:
        steps = contenders(path, options)
        _, *rounds = [{name: step() for name, step in steps.items()} for _ in range(1 + options.rounds)]
        print(f"{path.stem}: {1000 * median(times[BASE] for times in rounds):.1f} ms as {BASE}", flush=True)
        for name in list(steps)[1:]:
            print(f"  {median(times[name] / times[BASE] for times in rounds):.2f} {name}", flush=True)


if __name__ == "__main__":
    main()
