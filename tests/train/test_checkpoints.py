import random
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

import ovtorch
from ovtorch import IRError
from tests.processes import in_child, limit
from tests.train.samples import DIGITS, digits

finetune = partial(ovtorch.finetune, progress=False)


class Trap:
    """Cross-entropy that does something at its nth call in training."""

    def __init__(self, call=None, action=lambda: signal.raise_signal(signal.SIGINT)):
        self.remaining, self.action = call, action

    def __call__(self, scores, classes):
        loss = F.cross_entropy(scores, classes)
        if self.remaining is not None and torch.is_grad_enabled():
            self.remaining -= 1
            if self.remaining == -1:  # the first call is a trial
                return loss + (self.action() or 0)
        return loss


class Noisy(TensorDataset):
    def __getitem__(self, index):
        image, label = super().__getitem__(index)
        return image + torch.rand_like(image) * random.random() / 9, label


def shuffled_by_own_generator():
    return DataLoader(Noisy(*digits(48)), 16, shuffle=True, generator=torch.Generator().manual_seed(3))


@pytest.mark.parametrize(
    ("make_data", "call", "options"),
    [
        (lambda: Noisy(*digits(48)), 5, {}),
        (lambda: Noisy(*digits(48)), 3, {}),
        (lambda: digits(48), 4, {"gradient_accumulation_steps": 2}),
        (shuffled_by_own_generator, 5, {}),
    ],
)
def test_ctrl_c_and_resuming_give_the_unbroken_run(make_data, call, options, tmp_path):
    model = nn.Sequential(ovtorch.restore_batchnorm(ovtorch.load(DIGITS), digits(16)[0]), nn.Dropout(0.2))

    def train(**more):
        return finetune(model, make_data(), digits(20), epochs=3, batch_size=16, **options, **more)

    handler, unbroken = signal.getsignal(signal.SIGINT), train(loss=Trap())
    stopped = train(loss=Trap(call), checkpoint_dir=tmp_path)
    assert (stopped.stopped, stopped.history) == ("interrupted", unbroken.history[: (call - 1) // 3])
    assert signal.getsignal(signal.SIGINT) is handler
    resumed = train(loss=Trap(), checkpoint_dir=tmp_path, resume=True)
    assert (resumed.history, resumed.baseline) == (unbroken.history, unbroken.baseline)
    torch.testing.assert_close(resumed.model.state_dict(), unbroken.model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_returns_the_work_so_far(number):
    model, (x, y) = ovtorch.load(DIGITS), digits(160)
    result = finetune(model, (x, y), epochs=1, loss=Trap(4, partial(signal.raise_signal, number)))
    assert result.stopped == "interrupted"
    assert F.cross_entropy(result.model(x), y) < F.cross_entropy(model(x), y)


AFTER_TWO_RUNTIMES = """
import openvino as ov
from tests.train.test_checkpoints import DIGITS, Trap, digits, finetune

first, second = (ov.Core().compile_model(DIGITS, "CPU") for _ in range(2))
del first, second
print(finetune(DIGITS, digits(160), epochs=1, loss=Trap(2)).stopped)
"""


def test_ctrl_c_crashes_nothing_after_the_user_has_freed_runtimes():
    command = [sys.executable, "-c", AFTER_TWO_RUNTIMES]
    child = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert (child.returncode, child.stdout) == (0, "interrupted\n"), child.stderr


def test_nan_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path):
    train = partial(finetune, ovtorch.load(DIGITS), digits(64), epochs=2, checkpoint_dir=tmp_path)
    with pytest.raises(IRError, match=r"became nan in epoch 2, at step 4.*lower lr.*last good checkpoint"):
        train(loss=Trap(4, lambda: torch.nan))
    stored = torch.load(tmp_path / "checkpoint.pt", weights_only=True)
    assert len(stored["progress"]["history"]) == 1
    assert all(tensor.isfinite().all() for tensor in stored["weights"].values())
    assert len(train(resume=True, lr=1e-4).history) == 2


def test_a_nan_gradient_is_not_applied():
    with pytest.raises(IRError, match="the gradient became nan"):
        finetune(ovtorch.load(DIGITS), digits(8), loss=lambda scores, _: (scores * 0).sqrt().sum())


def test_a_full_disk_leaves_the_old_checkpoint_and_the_run_goes_on(tmp_path):
    train = partial(finetune, ovtorch.load(DIGITS), digits(16), checkpoint_dir=tmp_path, resume=True)
    train(epochs=1)
    old = (tmp_path / "checkpoint.pt").read_bytes()

    def go_on():
        limit(file_bytes=10_000)
        with pytest.warns(UserWarning, match=r"cannot write .*checkpoint.pt.*Free some space"):
            assert len(train(epochs=3).history) == 3

    assert in_child(go_on) == 0
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [old]


def test_other_checkpoints_are_refused_and_kept(tmp_path):
    train = partial(finetune, ovtorch.load(DIGITS), digits(64), epochs=1, checkpoint_dir=tmp_path)
    train(loss=Trap(1))
    with pytest.raises(IRError, match="from an earlier run"):
        train()
    with pytest.raises(IRError, match="another model, or froze other layers"):
        train(resume=True, freeze="block1")
    with pytest.raises(IRError, match="same data, batch size"):
        train(resume=True, batch_size=16)
    for contents, message in (({"format": 99}, "newer ovtorch"), ({"format": 1, "code": Trap}, "damaged")):
        torch.save(contents, tmp_path / "checkpoint.pt")
        with pytest.raises(IRError, match=message):
            train(resume=True)
    (tmp_path / "checkpoint.pt").write_bytes(b"PK half a file")
    with pytest.raises(IRError, match="damaged"):
        train(resume=True)


def test_resuming_refuses_other_weights_and_other_data(tmp_path):
    model, (x, y) = ovtorch.load(DIGITS), digits(32)
    train = partial(finetune, epochs=1, checkpoint_dir=tmp_path, resume=True, batchnorm=False)
    other = train(model, (x, y)).model
    with pytest.raises(IRError, match="from another model"):
        train(other, (x, y))
    with pytest.raises(IRError, match="other training data"):
        train(model, (x, y.flip(0)))


def stored_run(folder, **options):
    """The run that wrote each stored checkpoint when it was stopped after five steps."""
    model = ovtorch.load(DIGITS)
    train, validation = digits(48), digits(20)
    settings = {"epochs": 3, "lr": 1e-3, "batch_size": 16, "batchnorm": True, "freeze": ["block[23]", "*er.weight"]}
    return finetune(model, train, validation, checkpoint_dir=folder, **settings, **options)


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_checkpoint_resumes(version, tmp_path):
    """Never write those files again: users hold checkpoints like them."""
    shutil.copytree(Path(__file__).parents[1] / "stored" / f"checkpoint-{version}", tmp_path / "stored")
    counter = Trap(1000)
    resumed = stored_run(tmp_path / "stored", resume=True, loss=counter)
    assert counter.remaining == 1000 - 1 - 4
    unbroken = stored_run(None, loss=Trap())
    for record, expected in zip(resumed.history, unbroken.history, strict=True):
        assert record["train_loss"] == pytest.approx(expected["train_loss"], rel=1e-5)
    # BatchNorm cancels this bias, so its gradient is rounding error. Adam makes whole steps of that, which differ from
    # those on the machine that wrote the checkpoint. The running mean follows the bias.
    weights, expected = (run.model.state_dict() for run in (resumed, unbroken))
    for key in ("block1.conv.bias", "block1.conv_bn.running_mean"):
        del weights[key], expected[key]
    torch.testing.assert_close(weights, expected)
