"""`finetune` under `accelerate launch --use_fsdp`. Run as a script, this file is the work of one process."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import ovtorch
from tests import optimum
from tests.language import samples

RUNS = {"whole": ("llama", None), "adapters": ("llama", 2), "packed": ("t5-int8", None)}


def train(folder, name, batch_size, epochs=2, **options):
    """An epoch is one step, so the order of the examples doesn't matter. Three validate, which two can't share."""
    model, lora = RUNS[name]
    result = ovtorch.finetune(
        optimum.folder(model),
        folder / "train.jsonl",
        folder / "val.jsonl",
        lora=lora,
        epochs=epochs,
        lr=1e-3,
        batch_size=batch_size,
        progress=False,
        **options,
    )
    trained = {key: x.detach() for key, x in result.model.named_parameters() if x.requires_grad}
    return {"history": result.history, "trained": trained, "is_sharded": "sharding" in result.choices}


def work(folder):
    found = {name: train(folder, name, 2) for name in RUNS}
    train(folder, "whole", 2, epochs=1, checkpoint_dir=folder / "run")
    torch.distributed.barrier()
    found["resumed"] = train(folder, "whole", 2, checkpoint_dir=folder / "run", resume=True)
    os.environ["ACCELERATE_USE_FSDP"] = "false"
    found["copies"] = train(folder, "adapters", 2)
    torch.save(found, folder / f"{os.environ['RANK']}.pt")


@pytest.mark.slow
def test_two_shards_train_as_one_process_with_twice_the_batch(tmp_path):
    optimum.folder("llama")
    rows = [{"prompt": f"Count to {index}", "completion": "one " * index} for index in range(1, 8)]
    samples.jsonl(tmp_path / "train.jsonl", rows[:4])
    samples.jsonl(tmp_path / "val.jsonl", rows[4:])
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = ["-m", "accelerate.commands.launch", "--use_fsdp", "--num_processes=2"]
    launcher += ["--main_process_ip=127.0.0.1", f"--main_process_port={port}"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, *launcher, "-m", "tests.language.test_sharding", tmp_path]
    root = Path(__file__).parents[2]
    finished = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True, timeout=900)
    assert finished.returncode == 0, finished.stderr[-6000:]

    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(first["resumed"], first["whole"], rtol=0, atol=0)
    for name in RUNS:
        alone = train(tmp_path, name, 4)
        assert first[name].pop("is_sharded") and not alone.pop("is_sharded")
        torch.testing.assert_close(first[name], alone, rtol=1e-4, atol=5e-5)
    assert not first["copies"].pop("is_sharded")
    torch.testing.assert_close(first["copies"], first["adapters"], rtol=1e-4, atol=5e-5)


if __name__ == "__main__":
    work(Path(sys.argv[1]))
