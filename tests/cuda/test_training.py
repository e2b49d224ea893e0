"""`finetune`, `evaluate` and `predict` on the GPU."""

import numpy as np
import pytest
import torch
from PIL import Image

import ovtorch
from tests.cuda.cases import DEVICE, MODELS, error

NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
each_precision = pytest.mark.parametrize("precision", ["no", "bf16", "fp16"])


@pytest.fixture(scope="module")
def digits():
    data = np.load(MODELS / "digits.npz")
    x, y = torch.tensor(data["x"]), torch.tensor(data["y"])
    return (x[:450], y[:450]), (x[450:], y[450:])


def predicted_accuracy(model, images, classes):
    predictions = ovtorch.predict(model, images, task="classification")
    return np.mean([each["label"] == NAMES[number] for each, number in zip(predictions, classes, strict=True)])


@each_precision
@pytest.mark.parametrize("name", ["digits", "digits_int8"])
def test_a_classifier_learns_and_its_file_scores_alike_on_the_cpu(name, precision, digits, tmp_path):
    model, (train, held_out) = ovtorch.load(MODELS / f"{name}.xml", quantized="trainable", device=DEVICE), digits
    tuned = ovtorch.finetune(model, train, held_out, mixed_precision=precision, device=DEVICE, progress=False).model
    assert next(tuned.parameters()).device.type == DEVICE
    accuracy = ovtorch.evaluate(tuned, held_out)["accuracy"]
    assert ovtorch.evaluate(model, held_out)["accuracy"] < 0.6 < 0.85 < accuracy
    assert predicted_accuracy(tuned, *held_out) == pytest.approx(accuracy)
    ovtorch.save(tuned, tmp_path / "tuned.xml")
    assert ovtorch.evaluate(tmp_path / "tuned.xml", held_out)["accuracy"] == pytest.approx(accuracy, abs=0.015)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=["bf16", "fp16"])
@pytest.mark.parametrize("name", ["digits", "digits_int8"])
def test_a_model_in_half_precision_scores_and_predicts(name, dtype, digits):
    path, (_, held_out) = MODELS / f"{name}.xml", digits
    model = ovtorch.load(path, device=DEVICE, dtype=dtype)
    accuracy = ovtorch.evaluate(model, held_out)["accuracy"]
    assert accuracy == pytest.approx(ovtorch.evaluate(path, held_out)["accuracy"], abs=0.03)
    assert predicted_accuracy(model, *held_out) == pytest.approx(accuracy, abs=0.015)


@each_precision
def test_a_folder_of_images_gets_a_new_head(precision, digits, tmp_path):
    for index, (image, label) in enumerate(zip(*digits[0], strict=True)):
        if label < 3:
            (folder := tmp_path / "abc"[label]).mkdir(exist_ok=True)
            Image.fromarray((image[0] * 255).byte().numpy()).save(folder / f"{index}.png")
    options = {"augment": True, "num_workers": 1, "mixed_precision": precision, "progress": False}
    tuned = ovtorch.finetune(MODELS / "digits.xml", tmp_path, device=DEVICE, **options).model
    assert next(tuned.parameters()).is_cpu
    assert ovtorch.evaluate(tuned.to(DEVICE), tmp_path)["accuracy"] > 0.9
    labels = [prediction["label"] for prediction in ovtorch.predict(tuned, tmp_path / "b")]
    assert labels.count("b") > 0.8 * len(labels)


@each_precision
def test_a_transformer_learns(precision):
    generator = torch.Generator().manual_seed(0)
    model, ids = ovtorch.load(MODELS / "text_encoder.xml"), torch.randint(256, (64, 9), generator=generator)
    inputs = ids, torch.ones_like(ids)
    data = inputs, model(*inputs).detach().flip(-1)
    options = {"loss": torch.nn.MSELoss(), "epochs": 20, "lr": 3e-3, "mixed_precision": precision, "progress": False}
    history = ovtorch.finetune(model, data, device=DEVICE, **options).history
    assert history[-1]["train_loss"] < 0.7 * history[0]["train_loss"]


@each_precision
@pytest.mark.parametrize("second", ["cpu", DEVICE])
def test_a_checkpoint_resumes_on_either_device(second, precision, digits, tmp_path):
    options = {"checkpoint_dir": tmp_path, "mixed_precision": precision, "resume": True, "progress": False}
    first = ovtorch.finetune(MODELS / "digits.xml", *digits, epochs=1, device=DEVICE, **options)
    resumed = ovtorch.finetune(MODELS / "digits.xml", *digits, epochs=3, device=second, **options)
    assert resumed.history[0] == first.history[0]
    assert resumed.history[2]["train_loss"] < first.history[0]["train_loss"]


def test_training_follows_the_cpu(digits):
    ours, theirs = (
        ovtorch.finetune(MODELS / "digits.xml", digits[0], epochs=1, device=device, progress=False).model
        for device in (DEVICE, "cpu")
    )
    assert error([ours(digits[1][0])], [theirs(digits[1][0])]) < 1e-2
