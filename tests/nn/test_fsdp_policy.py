"""FSDP's own mixed precision casts weights and inputs behind the model's back."""

import pytest
import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

import ovtorch
from tests import zoo


@pytest.fixture
def mesh():
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    yield init_device_mesh("cpu", (1,))
    torch.distributed.destroy_process_group()


@pytest.mark.parametrize(("name", "blocks"), [("llama", "model.layers"), ("llama", None), ("resnet", None)])
def test_a_param_dtype_is_refused(mesh, name, blocks):
    model, policy = ovtorch.load(zoo.ir_path(name)), MixedPrecisionPolicy(torch.bfloat16, output_dtype=torch.float32)
    for block in model.get_submodule(blocks) if blocks else ():
        fully_shard(block, mesh=mesh, mp_policy=policy)
    fully_shard(model, mesh=mesh, mp_policy=MixedPrecisionPolicy() if blocks else policy)
    with pytest.raises(ovtorch.IRError, match=r"param_dtype.*torch\.autocast"):
        model(*zoo.inputs(name))
