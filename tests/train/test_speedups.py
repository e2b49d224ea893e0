"""What makes `finetune`, `evaluate` and `predict` fast must not change what they give."""

import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import ovtorch
from ovtorch.data import resized
from ovtorch.train import precision
from ovtorch.train.feeding import optimizing
from ovtorch.train.feeding.examples import Examples
from scripts.shapes import shapes, write_data
from tests.graphs import ops, parameter, weight, write
from tests.quantized import seeded

MODELS = Path(__file__).parents[2] / "models"


@pytest.fixture
def frozen_copies(monkeypatch):
    """Any work repays `optimize`. The list has each copy that is made."""
    made, freeze = [], optimizing.freeze
    monkeypatch.setattr(optimizing, "_LEAST_PRODUCTS", 0)
    monkeypatch.setattr(optimizing, "freeze", lambda *args, **kw: made.append(found := freeze(*args, **kw)) or found)
    return made


@pytest.fixture
def digits():
    data = np.load(MODELS / "digits.npz")
    return torch.tensor(data["x"][:80]), torch.tensor(data["y"][:80])


@pytest.fixture
def photos(tmp_path):
    random = np.random.default_rng(0)
    for index in range(40):
        (folder := tmp_path / "photos" / ("train", "val")[index >= 30] / "ab"[index % 2]).mkdir(
            parents=True, exist_ok=True
        )
        pixels = random.integers(0, 128, (20 + index, 30, 3), np.uint8) + 100 * (index % 2)
        Image.fromarray(pixels).save(folder / f"{index}.jpg")
    return tmp_path / "photos"


def test_a_little_work_is_not_optimized(digits, monkeypatch):
    monkeypatch.setattr(optimizing, "freeze", None)
    assert ovtorch.evaluate(MODELS / "digits.xml", digits).examples == 80


def test_scores_and_predictions_are_those_of_the_eager_model(digits, request):
    def results():
        predictions = ovtorch.predict(MODELS / "digits.xml", iter(digits[0]), task="classification")
        return ovtorch.evaluate(MODELS / "digits.xml", digits), [each["score"] for each in predictions]

    eager, copies = results(), request.getfixturevalue("frozen_copies")
    for actual, expected in zip(results(), eager, strict=True):
        assert actual == pytest.approx(expected, abs=1e-5)
    assert [complaints for _, complaints in copies] == [[], []]


def test_a_detectors_loss_comes_from_inside_the_frozen_copy(tmp_path, request):
    names = ["circle", "square"]
    data = write_data(tmp_path, names, {"train": 1, "val": 20}, lambda random: shapes(random, names, (96, 96)))
    eager, copies = ovtorch.evaluate(MODELS / "detector", data), request.getfixturevalue("frozen_copies")
    assert ovtorch.evaluate(MODELS / "detector", data) == pytest.approx(eager, rel=1e-3)
    assert len(copies) == 1 and eager["loss"] > 0


def test_each_validation_sees_the_latest_weights(digits, request):
    def losses():
        result = ovtorch.finetune(ovtorch.load(MODELS / "digits.xml"), digits, digits, epochs=2, progress=False)
        return [each["val_loss"] for each in (result.baseline, *result.history)]

    eager, copies = losses(), request.getfixturevalue("frozen_copies")
    assert losses() == pytest.approx(eager, rel=1e-3) and len(copies) == len(set(eager)) == 3


@pytest.mark.parametrize("complaints", [[], ["A kernel failed."]])
def test_kernels_are_checked_until_they_have_passed(digits, frozen_copies, monkeypatch, complaints):
    checked = []
    monkeypatch.setattr(optimizing, "freeze", lambda model, _, checks: checked.append(checks) or (model, complaints))
    ovtorch.finetune(ovtorch.load(MODELS / "digits.xml"), digits, digits, epochs=2, progress=False)
    assert checked == [True, bool(complaints), bool(complaints)]


def test_a_users_hook_sees_every_example(digits, frozen_copies):
    model, rows = ovtorch.load(MODELS / "digits.xml"), []
    model.register_forward_hook(lambda _, __, y: rows.append(len(y)))
    ovtorch.evaluate(model, digits)
    assert sum(rows) >= 80 and not frozen_copies


def test_photos_are_decoded_once_and_train_alike(photos, monkeypatch):
    def tuned():
        result = ovtorch.finetune(MODELS / "digits.xml", photos, epochs=3, batch_size=8, progress=False)
        return list(result.model.state_dict().values())

    decoded, load = [], resized.load_image
    monkeypatch.setattr(resized, "load_image", lambda path: decoded.append(path) or load(path))
    threads, ahead = torch.get_num_threads(), tuned()
    assert len(set(decoded)) == 40 and len(decoded) < 50  # the first batches may be read twice at once
    assert torch.get_num_threads() == threads and not any("reader" in each.name for each in threading.enumerate())
    monkeypatch.setattr(resized, "_MOST_BYTES", 500)
    assert all(map(torch.equal, tuned(), ahead))
    monkeypatch.setattr(Examples, "reads_whole_files", False)
    assert all(map(torch.equal, tuned(), ahead))


@pytest.fixture
def wide(tmp_path, monkeypatch):
    """On any CPU, this small network counts as one that gains by bf16."""
    monkeypatch.setattr(precision, "multiplies_bf16", lambda: True)
    monkeypatch.setattr(precision, "_LEAST_PRODUCTS", 0)
    monkeypatch.setattr(precision, "_LEAST_PRODUCTS_PER_ELEMENT", 0)
    monkeypatch.delenv("ACCELERATE_MIXED_PRECISION", raising=False)

    def load(offset=0.0):
        x = parameter([-1, 16])
        shifted, first = x + ops.constant(np.float32(offset)), weight(16, 32)
        hidden = ops.matmul(shifted, first, False, False) - ops.constant(offset * first.data.sum(0))
        return ovtorch.load(write(tmp_path, ops.matmul(ops.tanh(hidden), weight(32, 3), False, False), [x]))

    return load


CLASSES = seeded(64, 16), torch.arange(64) % 3


def test_steps_are_in_bf16_and_scores_in_f32(wide):
    model, seen = wide(), set()
    layer = next(each for each in model.modules() if isinstance(each, nn.Linear))
    layer.register_forward_hook(lambda module, _, y: seen.add((module.training, torch.is_grad_enabled(), y.dtype)))
    result = ovtorch.finetune(model, CLASSES, CLASSES, epochs=3, lr=1e-2, device="cpu", progress=False)
    assert "bf16" in result.choices["precision"] and result.history[-1]["val_loss"] < result.baseline["val_loss"]
    assert {dtype for training, _, dtype in seen if training} == {torch.bfloat16}
    assert {dtype for _, learns, dtype in seen if not learns} == {torch.float32}
    assert {each.dtype for each in result.model.parameters()} == {torch.float32}


@pytest.mark.parametrize(
    ("offset", "data", "options"),
    [
        (1000.0, CLASSES, {}),  # bf16 would round the inputs away
        (0.0, (CLASSES[0], seeded(64, 3)), {}),  # a regression
        (0.0, CLASSES, {"mixed_precision": "no"}),
        (0.0, CLASSES, {"loss": nn.MultiMarginLoss()}),
    ],
)
def test_other_runs_stay_in_f32(wide, offset, data, options):
    result = ovtorch.finetune(wide(offset), data, epochs=1, device="cpu", progress=False, **options)
    assert "precision" not in result.choices
