"""FSDP in two processes. Run as a script, this file is the work of one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from accelerate.utils.dataclasses import get_module_class_from_name
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import ovtorch
from tests import optimum
from tests.pretrained_models import samples

NAMES = ["llama", "t5"]


def work(folder):
    torch.distributed.init_process_group("gloo")
    mesh = init_device_mesh("cpu", (2,))
    for name in NAMES:
        model = samples.model(name)
        model.activation_checkpointing_enable()
        classes = tuple(get_module_class_from_name(model, each) for each in model._no_split_modules)
        layers = [module for module in model.modules() if isinstance(module, classes)]
        assert len(layers) == (4 if name == "t5" else 2)
        for module in (*layers, model):
            fully_shard(module, mesh=mesh)
        samples.train(model, samples.labelled(name) | {"skip_logits": True}, steps=2, lr=1e-3)
        state = get_model_state_dict(model, options=StateDictOptions(full_state_dict=True, cpu_offload=True))
        model.save_pretrained(folder / name, is_main_process=mesh.get_rank() == 0, state_dict=state)  # as Trainer does
    torch.distributed.destroy_process_group()


@pytest.mark.slow
def test_shards_train_and_save_as_the_whole_does(tmp_path):
    optimum.folder("llama")
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, *launcher, "-m", "tests.pretrained_models.test_sharding", tmp_path]
    root = Path(__file__).parents[2]
    finished = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True, timeout=300)
    assert finished.returncode == 0, finished.stderr[-6000:]
    for name in NAMES:
        whole, batch = samples.model(name), samples.labelled(name)
        samples.train(whole, batch | {"skip_logits": True}, steps=2, lr=1e-3)
        samples.assert_close(ovtorch.from_pretrained(tmp_path / name)(**batch).logits, whole(**batch).logits)


if __name__ == "__main__":
    work(Path(sys.argv[1]))
