import csv
import json
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import openvino.opset13 as ops
import pytest
from PIL import Image

import ovtorch
from ovtorch.cli import main
from ovtorch.data.readers.masks import mask_values
from ovtorch.train.prediction.predict import Predictor
from tests.graphs import parameter, write
from tests.train import samples
from tests.train.samples import DIGITS, run_command, run_json


def photos(root, *names):
    for seed, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        samples.picture((40 + 50 * seed % 180, 120, 60), seed).save(root / name)
    return [root / name for name in names]


def rows_in(folder):
    with (folder / "predictions.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_folder_gets_csv_json_and_pictures(capsys, tmp_path):
    files, out = photos(tmp_path / "in", "2.png", "10.jpg"), tmp_path / "out"
    found = run_json(capsys, "predict", DIGITS, tmp_path / "in", "-o", out)
    assert found == json.loads((out / "predictions.json").read_text())
    assert (found["version"], found["task"], found["folder"], found["errors"]) == (1, "classification", str(out), [])
    pictures = [each.pop("picture") for each in found["predictions"]]
    assert found["predictions"] == list(ovtorch.predict(DIGITS, files))
    assert [Image.open(picture).format for picture in pictures] == ["PNG", "JPEG"]
    for row, each in zip(rows_in(out), found["predictions"], strict=True):
        assert list(row) == ["input", "label", "index", "score", "picture"]
        assert (row["input"], row["label"], float(row["score"])) == (each["input"], each["label"], each["score"])


def test_image_options_change_what_is_fed(capsys, tmp_path):
    (file,) = photos(tmp_path, "a.png")
    plain, shifted = (run_json(capsys, "predict", DIGITS, file, *more) for more in ([], ["--mean", "100"]))
    assert plain["predictions"][0]["score"] != shifted["predictions"][0]["score"]
    code, _, err = run_command(capsys, "predict", DIGITS, DIGITS.with_suffix(".npz"), "--mean", "100")
    assert code == 2 and "fed as they are" in err


def test_an_untold_task_gives_values_and_landmarks_give_points(capsys, tmp_path):
    path, (file,) = samples.classifier(tmp_path, 4, ending=ops.sigmoid), photos(tmp_path, "a.png")
    assert "Name its task with --task" in run_command(capsys, "predict", path, file)[1]
    plain = run_json(capsys, "predict", path, file)
    points = run_json(capsys, "predict", path, file, "--task", "landmarks", "-o", tmp_path / "out")
    assert (plain["task"], points["task"]) == (None, "regression")
    expected = np.reshape(plain["predictions"][0]["values"], (2, 2)) * (12, 10)
    np.testing.assert_allclose(points["predictions"][0]["points"], expected, rtol=1e-5)


@pytest.mark.parametrize("has_output", [True, False])
def test_masks_are_files_that_finetune_reads(capsys, tmp_path, monkeypatch, has_output):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    path, files = samples.segmenter(tmp_path), photos(tmp_path / "in", "a.png", "sub/b.jpg")
    found = run_json(capsys, "predict", path, tmp_path / "in", *(["-o", tmp_path / "out"] if has_output else []))
    masks = [Path(each["file"]) for each in found["predictions"]]
    assert masks == [Path(found["folder"], "masks", name) for name in ("a.png", "sub/b.png")]
    for mask, expected in zip(map(Image.open, masks), ovtorch.predict(path, files), strict=True):
        assert mask.mode == "P"
        np.testing.assert_array_equal(mask_values(mask), expected["mask"])


def test_inputs_of_one_name_get_files_of_their_own(capsys, tmp_path):
    files = photos(tmp_path / "in", "a/x.png", "b/x.png", "b/x.bmp", "b/X.gif", "b/x-2.png", f"b/{'n' * 251}.png")
    found = run_json(capsys, "predict", samples.segmenter(tmp_path), *files, files[0], "-o", tmp_path / "out")
    written = [each[key] for each in found["predictions"] for key in ("file", "picture")]
    assert len({name.lower() for name in written}) == 14 and all(Path(name).is_file() for name in written)


@pytest.mark.parametrize("out", ["in", "in/out", "."])
def test_a_second_run_reads_no_results_and_harms_no_input(capsys, tmp_path, out):
    path, files = samples.segmenter(tmp_path), photos(tmp_path / "in", "a.png", "b.png")
    before = files_in(tmp_path)
    for _ in range(2):
        found = run_json(capsys, "predict", path, tmp_path / "in", "-o", tmp_path / out)
        assert [each["input"] for each in found["predictions"]] == list(map(str, files))
    assert before.items() <= files_in(tmp_path).items()


def test_nothing_of_the_users_is_overwritten(capsys, tmp_path):
    path, data, out = samples.segmenter(tmp_path), tmp_path / "data", tmp_path / "out"
    photos(data, "images/a.png", "masks/a.png")
    run_json(capsys, "predict", path, data / "images", "-o", out)
    (tmp_path / "link.png").symlink_to(out / "pictures/a.png")
    before = files_in(tmp_path)
    for inputs, folder, message in [
        (data / "images", data, "holds files that are no predictions"),
        (out / "pictures", out, "could overwrite the input"),
        (tmp_path / "link.png", out, "could overwrite the input"),
    ]:
        code, _, err = run_command(capsys, "predict", path, inputs, "-o", folder)
        assert code == 2 and message in err
    assert files_in(tmp_path) == before


def test_a_bad_output_or_path_is_found_first(capsys, tmp_path):
    (file,) = photos(tmp_path, "a.png")
    for arguments, message in [(["-o", file / "out"], "cannot write"), ([tmp_path / "none"], "there is no")]:
        code, out, err = run_command(capsys, "predict", DIGITS, file, *arguments)
        assert (code, out) == (2, "") and message in err


def test_an_unreadable_image_is_named_and_loses_nothing(capsys, tmp_path):
    first, bad, last = photos(tmp_path / "in", "a.png", "b.png", "c.png")
    bad.write_bytes(bad.read_bytes()[:60])
    code, out, err = run_command(capsys, "predict", DIGITS, tmp_path / "in", "-o", tmp_path / "out", "--json")
    found = json.loads(out)
    assert code == 2 and str(bad) in err and found["error"] == "1 of 3 inputs were skipped."
    assert [each["input"] for each in found["predictions"] + found["errors"]] == list(map(str, (first, last, bad)))
    assert [bool(row["error"]) for row in rows_in(tmp_path / "out")] == [False, True, False]


def test_images_that_the_model_makes_are_files(capsys, tmp_path):
    x = parameter([1, 3, 8, 8])
    path, (bad, good) = write(tmp_path, ops.relu(x), [x]), photos(tmp_path, "a.png", "b.png")
    bad.write_text("no image")
    arguments = "predict", path, bad, good, "--task", "image-to-image", "-o", tmp_path / "out", "--json"
    (found,) = json.loads(run_command(capsys, *arguments)[1])["predictions"]
    assert "image" not in found and found["file"] == str(tmp_path / "out/results/b.png")
    np.testing.assert_array_equal(Image.open(found["file"]), Image.open(good))


def test_a_large_output_needs_its_task(capsys, tmp_path):
    x = parameter([1, 3, 64, 64])
    path = write(tmp_path, ops.reshape(x, [1, 6, -1], False), [x])
    code, _, err = run_command(capsys, "predict", path, *photos(tmp_path, "a.png"))
    assert code == 2 and "regression gives its 12,288 values" in err


def test_a_terminal_that_lacks_a_letter_gets_its_code(tmp_path, monkeypatch):
    with (tmp_path / "out.txt").open("w", encoding="ascii") as file, pytest.raises(SystemExit, match="0"):
        monkeypatch.setattr("sys.stdout", file)
        main(["predict", str(DIGITS), str(*photos(tmp_path, "猫.png"))])
    assert r"\u732b.png" in (tmp_path / "out.txt").read_text()


def test_an_interruption_keeps_the_predictions_so_far(capsys, tmp_path, monkeypatch):
    def draw(_, answer):
        if answer.source.name.endswith("c.png"):
            raise KeyboardInterrupt

    monkeypatch.setattr(Predictor, "draw", draw)
    files = photos(tmp_path, "a.png", "b.png", "c.png")
    code, _, err = run_command(capsys, "predict", DIGITS, *files, "-o", tmp_path / "out")
    assert code == 2 and "stopped after 2 predictions" in err and len(rows_in(tmp_path / "out")) == 2


@pytest.mark.parametrize("label", ["=cmd|calc", "-1+1", "@a", '+a,"b"', "[red]猫\x9b[/x]"])
def test_users_text_stays_text(capsys, tmp_path, monkeypatch, label):
    monkeypatch.chdir(tmp_path)
    path = samples.with_rt_info(samples.classifier(tmp_path, 2), "model_info", labels=f"{label} {label}")
    (file,) = photos(Path(), "=1+1\x1b[2J\n.png")
    code, out, _ = run_command(capsys, "predict", path, file, "-o", "out")
    assert code == 0 and out.startswith(r"=1+1\x1b[2J\n.png  " + label.replace("\x9b", r"\x9b"))
    (row,) = rows_in(Path("out"))
    assert (row["input"], row["label"]) == (f"'{file}", label if label[0] == "[" else f"'{label}")


@pytest.mark.slow
def test_memory_stays_flat_with_json(tmp_path, monkeypatch):
    path, peaks = samples.classifier(tmp_path, 1000), []
    for count in (32, 32, 320):  # the first run imports and compiles
        photos(tmp_path / str(count), *(f"{index}.png" for index in range(count)))
        with (tmp_path / "out.json").open("w") as file, pytest.raises(SystemExit, match="0"):
            monkeypatch.setattr("sys.stdout", file)
            tracemalloc.start()
            main(["predict", str(path), str(tmp_path / str(count)), "--task", "regression", "--json"])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]  # all of its predictions would take 10 MB
