"""Run as a script, this file is the work of one process."""

import os
import socket
import subprocess
import sys
from functools import partial

import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import ovtorch
from tests.train.samples import DIGITS, MODELS, digits
from tests.train.test_checkpoints import Trap


def train(batch_size, **options):
    loader = DataLoader(TensorDataset(*digits(64)), batch_size, shuffle=True)
    return ovtorch.finetune(ovtorch.load(DIGITS), loader, digits(70), epochs=2, progress=False, **options)


def matched():
    """The last batches are small, and some of their digits have no match."""
    return ovtorch.finetune(DIGITS, digits(37), digits(35), task="embedding", epochs=1, batch_size=16, progress=False)


def work(folder):
    rank = int(os.environ["RANK"])
    shuffled = partial(ovtorch.finetune, ovtorch.load(DIGITS), digits(80), digits(9), epochs=2, batch_size=16)
    stopped = shuffled(loss=Trap(4 if rank else None), checkpoint_dir=folder)
    results = {
        "halves": train(16, batchnorm=False),
        "unbroken": shuffled(loss=Trap()),
        "resumed": shuffled(loss=Trap(), checkpoint_dir=folder, resume=True),
    }
    embedded = matched()
    found = {name: (result.history, result.model.state_dict()) for name, result in results.items()}
    torch.save(found | {"stopped": stopped.stopped, "embedding": embedded.baseline}, f"{folder}/{rank}.pt")


@pytest.mark.slow
def test_two_processes_train_as_one_with_twice_the_batch(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, *launcher, "-m", "tests.train.test_processes", tmp_path]
    finished = subprocess.run(command, cwd=MODELS.parent, env=environment, capture_output=True, text=True, timeout=300)
    assert finished.returncode == 0, finished.stderr[-3000:]

    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    assert first.pop("stopped") == second.pop("stopped") == "interrupted"
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(first["resumed"], first["unbroken"], rtol=0, atol=0)
    assert first["embedding"] == pytest.approx(matched().baseline)
    alone = train(32, batchnorm=False)
    torch.testing.assert_close(first["halves"], (alone.history, alone.model.state_dict()), rtol=1e-4, atol=2e-5)


if __name__ == "__main__":
    work(sys.argv[1])
