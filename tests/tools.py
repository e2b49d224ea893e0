"""What the tests of other tools share, here so that spawned processes can import it."""

import copy
import os
import re
from pathlib import Path

import torch
from torch import distributed, nn

import ovtorch

PAGE = Path(__file__).parents[1] / "docs/other-tools.md"


def run_section(heading, **variables):
    """Run the manual's own code, and return its variables."""
    section = PAGE.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    namespace = {"torch": torch, "ovtorch": ovtorch, "__name__": __name__, **variables}
    exec("\n".join(re.findall(r"^```py\n(.*?)^```", section, re.DOTALL | re.MULTILINE)), namespace)
    return namespace


def blocks_of(model):
    """The outermost numbered modules that have parts of their own."""
    numbered = re.compile(r"\D*\.\d+")
    return [module for path, module in model.named_modules() if numbered.fullmatch(path) and list(module.children())]


def train(model, inputs):
    optimizer = torch.optim.SGD([parameter for parameter in model.parameters() if parameter.requires_grad], 0.1)
    for _ in range(2):
        optimizer.zero_grad()
        model(*inputs).square().mean().backward()
        optimizer.step()


def train_in_parallel(rank, jobs, folder):
    """One of two processes. Each trains every model on its half of the inputs, with DDP and with FSDP."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", (folder / "store").as_uri(), rank=rank, world_size=2)
    mesh = distributed.device_mesh.init_device_mesh("cpu", (2,))
    for name, (model, inputs) in jobs.items():
        half = [x.chunk(2)[rank] for x in inputs]
        train(wrapped := nn.parallel.DistributedDataParallel(copy.deepcopy(model)), half)
        ovtorch.save(wrapped, folder / f"{name}-ddp-{rank}.xml")
        model, path = copy.deepcopy(model), folder / f"{name}-fsdp-{rank}.xml"
        variables = {"model": model, "blocks": blocks_of(model), "mesh": mesh, "path": path}
        run_section("Several processes", train=lambda model, half=half: train(model, half), **variables)
    distributed.destroy_process_group()
