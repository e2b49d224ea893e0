"""`finetune` on data that is given by its path."""

import signal
from functools import partial

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import ovtorch
from tests.train import samples
from tests.train.samples import DIGITS, class_folders, digits

finetune = partial(ovtorch.finetune, progress=False)


class Seen:
    """A loss that notes the classes of each training batch, and stops the run at one of them."""

    def __init__(self, stop=None):
        self.batches, self.stop = [], stop

    def __call__(self, scores, classes):
        if torch.is_grad_enabled():
            self.batches.append(classes)
            if len(self.batches) == self.stop:
                signal.raise_signal(signal.SIGTERM)
        return F.cross_entropy(scores, classes)


@pytest.fixture
def few(tmp_path):
    x, y = digits(100)
    np.savez(tmp_path / "few.npz", x=x, y=y)
    return tmp_path / "few.npz"


def test_a_few_held_out_examples_pick_no_epoch_and_are_trained_on_last(few):
    result = finetune(DIGITS, few, epochs=6, batch_size=100, loss=(seen := Seen()))
    held = result.held_out.examples
    assert [len(batch) for batch in seen.batches] == [100 - held] * 7 + [100] * 3  # each run starts with a trial
    assert (result.best_epoch, result.held_out["accuracy"]) == (6, result.history[-1]["val_accuracy"])


def test_a_stop_in_those_last_epochs_gives_the_model_that_was_scored(few):
    result = finetune(DIGITS, few, epochs=6, batch_size=100, loss=Seen(stop=9))
    assert (result.stopped, result.held_out, result.best_epoch) == ("interrupted", None, 6)


def test_validation_data_of_the_users_own_is_never_trained_on(few, tmp_path):
    np.savez(tmp_path / "val.npz", **dict(zip("xy", (part[100:] for part in digits(110)), strict=True)))
    result = finetune(DIGITS, few, tmp_path / "val.npz", epochs=3, batch_size=200, loss=(seen := Seen()))
    assert (result.held_out, {len(batch) for batch in seen.batches}) == (None, {100})


def test_a_test_part_picks_nothing_and_is_scored(tmp_path):
    model = samples.classifier(tmp_path, 5)
    for name, test_classes in (("right", ("blue", "green", "red")), ("wrong", ("green", "red", "blue"))):
        class_folders(tmp_path / name / "train")
        for path in class_folders(tmp_path / name / "test", test_classes, 4).rglob("*.png"):
            path.rename(path.with_stem(f"other{path.stem}"))
    right, wrong = (finetune(model, tmp_path / name, epochs=20, lr=0.03) for name in ("right", "wrong"))
    torch.testing.assert_close(right.model.state_dict(), wrong.model.state_dict(), rtol=0, atol=0)
    assert (right.test["accuracy"], wrong.test["accuracy"], right.test.examples) == (1, 0, 12)
    assert right.test.intervals["accuracy"] == pytest.approx((0.7575, 1), abs=1e-4)  # Wilson's, for 12 of 12


def test_test_data_that_was_trained_on_is_refused(capsys, tmp_path):
    data, tuned = class_folders(tmp_path / "data"), tmp_path / "tuned.xml"
    code, _, err = samples.run_command(capsys, "finetune", DIGITS, data, "--test", data, "-o", tuned)
    assert (code, "is in two splits, train and test" in err) == (2, True)


@pytest.mark.parametrize(("epochs", "is_long"), [(14, False), (15, True)])
def test_only_a_long_run_smooths_its_labels(epochs, is_long, tmp_path):
    choices = finetune(samples.classifier(tmp_path), class_folders(tmp_path / "data", count=3), epochs=epochs).choices
    assert ("smoothed" in choices["loss"]) == is_long


def test_little_data_trains_in_smaller_batches_at_a_lower_rate(few):
    small, usual = (finetune(DIGITS, few, epochs=1, batch_size=size).choices["schedule"] for size in (None, 32))
    assert (small, usual) == tuple(
        f"1 epoch of {n} steps on cpu, AdamW at up to {lr}" for n, lr in ((7, 5e-4), (3, 1e-3))
    )
