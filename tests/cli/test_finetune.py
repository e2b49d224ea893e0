import shutil

import numpy as np
import openvino.opset13 as ops
import pytest
from PIL import Image

import ovtorch
from ovtorch.train.command import curves
from tests.graphs import parameter, write
from tests.oracle import run_runtime
from tests.train import samples
from tests.train.samples import COLORS, DIGITS, MODELS, class_folders, picture, run_command, run_json


@pytest.fixture
def tune(capsys, tmp_path, monkeypatch):
    monkeypatch.setattr(curves, "can_draw", lambda: False)

    def run(model, data, *options):
        return run_json(
            capsys, "finetune", model, data, "-o", tmp_path / "tuned.xml", "--epochs=20", "--lr=0.03", *options
        )

    return run


def labels(path):
    return ovtorch.load(path).metadata["model_info"].get("labels")


@pytest.mark.slow
def test_the_first_command_of_the_manual(capsys, tmp_path):
    tuned = tmp_path / "new" / "tuned.xml"
    code, out, err = run_command(capsys, "finetune", DIGITS, MODELS / "digits.npz", "-o", tuned)
    assert code == 0
    assert "478 examples to train on and 119 held out" in err
    assert "gives the same outputs" in out
    x, y = samples.digits()
    assert (run_runtime(tuned, [x])[0].argmax(1) == y.numpy()).mean() > 0.97
    assert labels(tuned) == labels(DIGITS)
    assert tuned.with_suffix(".bin").stat().st_size == DIGITS.with_suffix(".bin").stat().st_size
    with Image.open(tuned.with_suffix(".curves.png")) as drawn:
        assert drawn.width > 2 * drawn.height


def test_other_classes_get_a_new_head_in_a_file_that_takes_the_old_inputs(tune, capsys, tmp_path):
    model = samples.classifier(tmp_path, 7, ending=lambda y: ops.softmax(y, 1), batch=1)
    found = tune(model, class_folders(tmp_path / "data"), "--color=bgr", "--mean=128", "--scale=64")
    assert (found["new_head"], found["after"]["accuracy"], found["matches_runtime"]) == (3, 1, True)
    assert ovtorch.load(found["file"]).inputs == ovtorch.load(model).inputs
    (result,) = run_json(capsys, "run", found["file"], tmp_path / "data" / "red" / "0.png")["outputs"]
    assert (result["label"], sum(result["first"])) == ("red", pytest.approx(1, abs=1e-4))


def test_known_classes_keep_the_head_and_their_places(tune, capsys, tmp_path):
    model = samples.with_rt_info(samples.classifier(tmp_path), "model_info", labels="Red blue green")
    found = tune(model, class_folders(tmp_path / "data"))
    assert (found["new_head"], labels(found["file"])) == (None, "Red blue green")
    assert run_json(capsys, "run", found["file"], tmp_path / "data" / "red" / "0.png")["outputs"][0]["argmax"] == 0


def test_a_folder_as_people_have_it_trains_as_a_clean_one(tune, tmp_path):
    model, clean = samples.classifier(tmp_path), class_folders(tmp_path / "clean")
    messy = shutil.copytree(clean, tmp_path / "messy")
    (messy / "red" / "1.png").rename(messy / "red" / "1.PNG")
    Image.open(clean / "red" / "2.png").convert("RGBA").save(messy / "red" / "2.png")
    turned = Image.open(clean / "red" / "3.png").rotate(90, expand=True)
    turned.getexif()[0x0112] = 6
    turned.save(messy / "red" / "3.png", exif=turned.getexif())
    for stray in (
        "red/._4.png",
        "red/Thumbs.db",
        ".DS_Store",
        "notes.csv",
        "__MACOSX/red/1.png",
        "old/a.txt",
        ".git/a.png",
    ):
        (messy / stray).parent.mkdir(parents=True, exist_ok=True)
        (messy / stray).write_text("stray")
    assert tune(model, messy, "--epochs=2") == tune(model, clean, "--epochs=2")


def test_landmarks_from_a_table(tune, tmp_path):
    (tmp_path / "data").mkdir()
    lines = ["file,x,y"]
    for index, (x, y) in enumerate(np.random.default_rng(0).uniform(0.15, 0.85, (40, 2))):
        picture((255 * x, 255 * y, 50), index).save(tmp_path / "data" / f"{index}.png")
        lines.append(f"{index}.png,{x},{y}")
    (tmp_path / "data" / "points.csv").write_text("\n".join(lines))
    found = tune(samples.classifier(tmp_path, 10, ending=ops.sigmoid), tmp_path / "data", "--epochs=80")
    assert found["new_head"] == 2
    assert found["after"]["mean_absolute_error"] < found["before"]["mean_absolute_error"] / 3


def test_columns_go_to_the_outputs_of_their_names(tune, tmp_path):
    x = parameter([1, 3, 8, 8])
    shared = samples.features(x)
    model = write(tmp_path, [samples.output(samples.head(shared, 1, name), name) for name in ("yaw", "roll")], [x])
    data = class_folders(tmp_path / "data")
    rows = [f"{name}/{index}.png,-2,{place}" for place, name in enumerate(COLORS) for index in range(10)]
    (data / "angles.csv").write_text("\n".join(["image,roll,yaw", *rows]))
    found = tune(model, data / "angles.csv", "--epochs=40")
    yaw, roll = run_runtime(found["file"], [np.array(picture(COLORS["red"], 0, (8, 8))).T[None] / np.float32(255)])
    assert (yaw.item(), roll.item()) == pytest.approx((2, -2), abs=0.4)
    (data / "angles.csv").unlink()
    assert tune(model, data, "--head=yaw")["after"]["accuracy"] == 1


@pytest.mark.parametrize(
    ("values", "outputs", "new_head"),
    [([0, 1, 2], 3, None), ([0, 1, 255], 3, 2), ([0, 255, 255], 3, 2), ([(0, 0, 0), (200, 0, 0), (0, 200, 0)], 4, 3)],
)
def test_segmentation_from_masks(values, outputs, new_head, tune, tmp_path):
    for folder in ("Images", "masks"):
        (tmp_path / "data" / folder).mkdir(parents=True)
    for index in range(12):
        classes = np.random.default_rng(index).integers(3, size=(2, 2)).repeat(8, 0).repeat(8, 1)
        Image.fromarray(np.uint8(list(COLORS.values()))[classes]).save(tmp_path / "data" / "Images" / f"{index}.bmp")
        Image.fromarray(np.uint8(values)[classes]).save(tmp_path / "data" / "masks" / f"{index}_mask.png")
    found = tune(samples.segmenter(tmp_path, outputs), tmp_path / "data")
    assert (found["new_head"], found["after"]["mean_iou"] > 0.9) == (new_head, True)


def test_a_single_validation_example_is_reported(capsys, tmp_path):
    x, y = samples.digits(11)
    np.savez(tmp_path / "data.npz", x_train=x[:10], y_train=y[:10], x_val=x[10:], y_val=y[10:])
    arguments = "finetune", DIGITS, tmp_path / "data.npz", "-o", tmp_path / "tuned.xml", "--epochs=1"
    assert "Saved" in run_command(capsys, *arguments)[1]
    assert run_json(capsys, *arguments)["examples"]["validation"] == 1


def test_another_size_is_saved(tune, tmp_path):
    found = tune(samples.classifier(tmp_path), class_folders(tmp_path / "data"), "--size=6x12", "--epochs=1")
    assert ovtorch.load(found["file"]).inputs[0].shape == (None, 3, 6, 12)


def test_rounding_that_erases_the_training_is_reported(tune, tmp_path):
    np.savez(tmp_path / "data.npz", *samples.digits(100))
    found = tune(DIGITS, tmp_path / "data.npz", "--epochs=1", "--lr=1e-6", "--no-batchnorm", "--keep-head")
    assert "keeps it in f32" in found["warnings"][0]


def test_a_published_file_learns(tune, test_data, tmp_path):
    model = test_data / "real-irs" / "runnable" / "open-closed-eye-0001-fp16-v11.xml"
    found = tune(model, class_folders(tmp_path / "data"), "--lr=1e-3", "--epochs=30")
    assert (found["after"]["accuracy"], "before the final Softmax" in found["choices"]["loss"]) == (1, True)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (DIGITS, ["-o", "tuned.onnx"], "ends in .xml"),
        (DIGITS, ["--keep-head"], "Leave out --keep-head"),
        (DIGITS, ["--head=logit"], "Did you mean 'logits'"),
        (DIGITS, ["--val=nowhere"], "there is no 'nowhere'"),
        (MODELS / "text_encoder.xml", [], "Give an .npz"),
    ],
)
def test_bad_input_is_named_before_training(model, options, message, capsys, tmp_path):
    data = class_folders(tmp_path / "data", count=2)
    code, _, err = run_command(capsys, "finetune", model, data, "-o", tmp_path / "tuned.xml", *options)
    assert (code, "epoch" in err) == (2, False)
    assert message in err


def test_every_unreadable_image_is_named_before_training(capsys, tmp_path):
    data = class_folders(tmp_path / "data")
    (data / "red" / "3.png").write_bytes((data / "red" / "3.png").read_bytes()[:100])
    (data / "blue" / "empty.jpg").touch()
    code, _, err = run_command(capsys, "finetune", DIGITS, data, "-o", tmp_path / "tuned.xml")
    assert (code, "epoch" in err, "3.png" in err, "empty.jpg" in err) == (2, False, True, True)


@pytest.mark.parametrize(
    ("options", "limit"), [([], None), (["--resize=crop"], None), (["--resize=crop", "--size=6x12"], "another piece")]
)
def test_what_model_api_cannot_feed_is_told(options, limit, tune, tmp_path):
    told = tune(samples.classifier(tmp_path), class_folders(tmp_path / "data"), "--epochs=1", *options)["model_api"]
    assert limit in told if limit else told is None
