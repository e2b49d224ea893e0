import torch
from torch.utils.checkpoint import checkpoint

import ovtorch
from ovtorch.nn import block
from ovtorch.nn.introspection import set_checkpoint


def test_a_checkpointed_block_releases_freed_memory_in_both_passes(monkeypatch):
    model, x, calls = ovtorch.load("models/digits.xml").train(), torch.rand(2, 1, 8, 8), []
    release = block.release_freed_memory
    monkeypatch.setattr(block, "release_freed_memory", lambda: calls.append(release()))
    expected = torch.autograd.grad(model(x).square().sum(), list(model.parameters()))
    assert not calls
    set_checkpoint(model.block2, lambda *args: checkpoint(*args, use_reentrant=False))
    torch.testing.assert_close(torch.autograd.grad(model(x).square().sum(), list(model.parameters())), expected)
    assert len(calls) == 2
