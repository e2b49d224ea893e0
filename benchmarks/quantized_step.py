"""A training step through a file's quantizers, against the same file as floats, in both memory layouts.

    python -m benchmarks.quantized_step MODEL.xml ...

A step is forward, backward and AdamW, up to the last trained convolutions: a detector's decoding fixes its image size.
"""

import argparse
import time
from pathlib import Path
from statistics import median

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

import ovtorch
from ovtorch.graph.query import CONVOLUTIONS
from ovtorch.ir.graph import Value
from ovtorch.nn.introspection import blueprint_of

LAYOUTS = {"contiguous": torch.contiguous_format, "channels-last": torch.channels_last}


def last_convolutions(model: nn.Module) -> list[str]:
    view = blueprint_of(model).view
    convolutions = [node for node in view.order if node.type in CONVOLUTIONS]
    # A detector's distribution of box sides is summed by a convolution with one output channel and no bias.
    trained = [node for node in convolutions if any(reader.type == "Add" for reader, _ in view.readers[Value(node.id)])]
    ids = {node.id for node in trained}
    return [node.name for node in trained if ids.isdisjoint(view.downstream(node.values))]


def step_seconds(model: nn.Module, optimizer: torch.optim.Optimizer, images: Tensor) -> float:
    start = time.process_time()
    sum(output.square().mean() for output in pytree.tree_leaves(model(images))).backward()
    optimizer.step()
    optimizer.zero_grad()
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--size", type=int, default=320)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    images = torch.rand(options.batch, 3, options.size, options.size)
    for path in options.files:
        whole, contenders = ovtorch.load(path), {}
        cut = {"outputs": last_convolutions(whole), "shapes": {whole.inputs[0].name: images.shape}}
        for mode in ("float", "trainable"):
            model = ovtorch.load(path, quantized=mode, **cut).train()
            optimizer = torch.optim.AdamW(model.parameters(), 1e-9, fused=True)
            for name, layout in LAYOUTS.items():
                contenders[mode, name] = model, optimizer, images.contiguous(memory_format=layout)
        rounds = [{key: step_seconds(*step) for key, step in contenders.items()} for _ in range(options.rounds + 1)][1:]
        for name in LAYOUTS:
            floats = median(times["float", name] for times in rounds)
            ratio = median(times["trainable", name] / times["float", name] for times in rounds)
            print(f"{path.name}, {name}: {floats:.2f} s as floats, {ratio:.2f} times that through the quantizers")


if __name__ == "__main__":
    main()
