"""What training asks of accelerators, with stand-ins for them."""

from unittest import mock

import torch

from ovtorch.kernels import devices
from ovtorch.train import processes
from ovtorch.train.control import derive_seed, reseed
from ovtorch.train.feeding.batches import Batch


def test_a_batch_has_no_float64_on_a_device_without_it(monkeypatch):
    batch = Batch((torch.ones(2).double(),), {}, torch.ones(2).long())
    assert batch.to(torch.device("meta")).args[0].dtype == torch.float64
    monkeypatch.setattr(devices, "_WITHOUT_FLOAT64", ("meta",))
    moved = batch.to(torch.device("meta"))
    assert (moved.args[0].dtype, moved.target.dtype) == (torch.float32, torch.int64)


def test_every_gpu_is_seeded():
    with torch.random.fork_rng([]), mock.patch("torch.cuda.manual_seed_all") as seed_all:
        reseed(torch.device("cuda", 1), 7)
    seed_all.assert_called_once_with(derive_seed(7))


def test_accelerate_launch_cpu_keeps_off_the_gpu(monkeypatch):
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    for flag in (True, False):
        monkeypatch.setenv("ACCELERATE_USE_CPU", str(flag))
        with mock.patch.object(processes, "PartialState") as state:
            processes.join_processes(None)
        state.assert_called_once_with(cpu=flag)
