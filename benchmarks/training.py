"""A training step of three converted models against their originals: `python -m benchmarks.training`.

A step is forward, backward and SGD. The original is in eval mode, so that both compute the same function. Ours run
as in `finetune`: channels-last, with freed memory kept, in f32 and, where the CPU has it, under bf16 autocast.
"""

import argparse
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import accumulate
from statistics import geometric_mean, median

import torch
from torch import Tensor, nn

import ovtorch
from benchmarks.speed_cases import MAIN, TOKENS
from benchmarks.timing import print_table, race, timed
from ovtorch.kernels.devices import multiplies_bf16
from ovtorch.kernels.heap import keeping_freed_memory
from ovtorch.nn.channels_last import channels_last
from tests import oracle, pretrained


def step(model: nn.Module, inputs: Sequence[Tensor], *, bf16: bool = False) -> None:
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        output = oracle.as_list(model(*inputs))[0]
    output.float().square().mean().backward()
    torch.optim.SGD(model.parameters(), lr=1e-9).step()
    model.zero_grad()


def seconds(work: Callable[[], None], *, keeps_memory: bool) -> float:
    with keeping_freed_memory() if keeps_memory else nullcontext():
        work()
        return median(timed(work)[1] for _ in range(2))


def peak_megabytes(model: nn.Module, step: Callable[[], None]) -> float:
    """The model's tensors, and the most that torch's allocator holds beside them."""
    with torch.profiler.profile(profile_memory=True) as profile:
        step()
    events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    peak = max(accumulate(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())))
    return (peak + sum(tensor.nbytes for tensor in (*model.parameters(), *model.buffers()))) / 1e6


def measure(name: str, rounds: int) -> list[float]:
    inputs = pretrained.inputs(name, MAIN[name], TOKENS)
    original, model = pretrained.original(name), ovtorch.load(pretrained.ir_path(name)).train()
    theirs, ours = partial(step, original, inputs), partial(step, model, list(map(channels_last, inputs)))
    contenders = {
        "original": partial(seconds, theirs, keeps_memory=False),
        "plain": partial(seconds, partial(step, model, inputs), keeps_memory=False),
        "f32": partial(seconds, ours, keeps_memory=True),
    }
    if multiplies_bf16():
        contenders["bf16"] = partial(seconds, partial(ours, bf16=True), keeps_memory=True)
    milliseconds, ratios = race(contenders, "original", rounds)
    return [milliseconds, *list(ratios.values())[1:], peak_megabytes(model, ours) / peak_megabytes(original, theirs)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    rows = {name: measure(name, rounds) for name in MAIN}
    rows["geometric mean"] = list(map(geometric_mean, zip(*rows.values(), strict=True)))
    bf16 = ["bf16"] if multiplies_bf16() else []
    header = ["model", "original, ms", "in a plain loop", "as in finetune, f32", *bf16, "peak of tensors, f32"]
    print_table(header, [[name, *row] for name, row in rows.items()])


if __name__ == "__main__":
    main()
