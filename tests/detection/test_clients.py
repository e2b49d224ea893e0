"""Tuned detectors in the real programs that deploy them, and the real Ultralytics' exports in ovtorch."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import ovtorch
from tests.detection.samples import DETECTOR, SHAPES, SSD, drawn, noise
from tests.graphs import assert_matches_runtime
from tests.train.samples import run_json

pytestmark = pytest.mark.slow
PHOTOS = [SHAPES.parent / "images" / "val" / f"val{index}.png" for index in range(4)]


def ultralytics(*arguments):
    if not find_spec("ultralytics"):
        pytest.skip("Ultralytics is not installed; .ci/run shows how")
    command = [sys.executable, "-m", "tests.ultralytics_peer", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def assert_same_objects(folder, photos, threshold):
    ours = [prediction["boxes"] for prediction in ovtorch.predict(folder, photos, threshold=threshold)]
    assert any(ours)
    for boxes, theirs in zip(ours, ultralytics("predict", folder, threshold, *photos), strict=True):
        assert [box["label"] for box in boxes] == theirs["labels"]
        np.testing.assert_allclose([box["score"] for box in boxes], theirs["scores"], atol=2e-3)
        np.testing.assert_allclose([box["box"] for box in boxes], theirs["boxes"], atol=0.1)
        if boxes and "keypoints" in boxes[0]:  # it moves those outside the image to its edge
            limits = (*Image.open(photos[0]).size, 1)
            np.testing.assert_allclose(
                np.clip([box["keypoints"] for box in boxes], 0, limits), theirs["keypoints"], atol=0.1
            )


def test_ultralytics_finds_what_predict_finds(tmp_path, capsys):
    run_json(
        capsys,
        "finetune",
        DETECTOR,
        SHAPES,
        "-o",
        tuned := tmp_path / "tuned_openvino_model",
        "--size",
        "96x128",
        "--epochs",
        10,
    )
    assert_same_objects(tuned, PHOTOS, 0.25)


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    """Random weights, in the layers that today's exporter writes."""
    forms = {
        "yolov8n-p2": {"dynamic": True},
        "yolo11n-pose": {"half": True, "batch": 2},
        "yolo26n-pose": {},
        "yolo11n-obb": {},
    }
    folders = ultralytics("architectures", tmp_path_factory.mktemp("exports"), json.dumps(forms))
    return dict(zip(forms, map(Path, folders), strict=True))


def test_its_exports_are_recognised_or_left_alone(exports, capsys):
    found = {name: run_json(capsys, "info", folder)["detector"] for name, folder in exports.items()}
    assert {name: each and (each["family"], each["strides"], each["keypoints"]) for name, each in found.items()} == {
        "yolov8n-p2": ("YOLOv8/YOLO11", [4, 8, 16, 32], 0),
        "yolo11n-pose": ("YOLOv8/YOLO11", [8, 16, 32], 17),
        "yolo26n-pose": ("YOLO26", [8, 16, 32], 17),
        "yolo11n-obb": None,
    }


def test_an_export_of_open_size_gets_new_classes(exports, tmp_path):
    old, x = ovtorch.load(exports["yolov8n-p2"]), noise(2, 3, 64, 96)
    ovtorch.save(new := ovtorch.replace_head(old, 2, labels=["7", "emu"]), tmp_path / "new.xml")
    torch.testing.assert_close(new(x)[:, :5], old(x)[:, [0, 1, 2, 3, 11]])
    assert_matches_runtime(new, tmp_path / "new.xml", [x])


@pytest.mark.parametrize("name", ["yolo11n-pose", "yolo26n-pose"])
def test_a_tuned_pose_model_runs_in_ultralytics(exports, tmp_path, capsys, name):
    data = drawn(tmp_path / "data", ["arrow"], (128, 80), (0, 3, 2, 1), train=16, val=2)
    options = "--size", "128x128", "--epochs", 1, "--batch-size", 8
    run_json(capsys, "finetune", exports[name], data, "-o", tuned := tmp_path / "tuned_openvino_model", *options)
    # Both shrink blocks of 2x2 exactly. Elsewhere OpenCV may differ by a grey level, which reorders close scores.
    photo = tmp_path / "doubled.png"
    Image.open(data.parent / "images" / "val" / "val0.png").resize((256, 160), Image.Resampling.NEAREST).save(photo)
    best = next(ovtorch.predict(tuned, [photo], threshold=0))["boxes"][:8]
    assert len({tuple(box["box"]) for box in best}) > 4  # not all clipped to the whole image
    scores = [box["score"] for box in best]
    last = 3 + np.diff(scores[3:]).argmin()  # the threshold goes into the widest gap
    assert_same_objects(tuned, [photo], (scores[last] + scores[last + 1]) / 2)


@pytest.mark.parametrize("source", [DETECTOR / "detector.xml", SSD], ids=["yolo", "ssd"])
def test_model_api_finds_what_predict_finds(tmp_path, capsys, source):
    from model_api.models import Model

    run_json(capsys, "finetune", source, SHAPES, "-o", tuned := tmp_path / "tuned.xml", "--epochs", 8, "--lr", 0.005)
    client = Model.create_model(str(tuned), device="CPU", precision="FP32", configuration={"confidence_threshold": 0.2})
    predictions = list(ovtorch.predict(tuned, PHOTOS, threshold=0.2))
    assert any(prediction["boxes"] for prediction in predictions)
    for photo, prediction in zip(PHOTOS, predictions, strict=True):
        found = client(np.array(Image.open(photo))[..., ::-1].copy())
        order = np.argsort(-found.scores)
        assert [found.label_names[index] for index in order] == [box["label"] for box in prediction["boxes"]]
        np.testing.assert_allclose(
            found.bboxes[order], np.reshape([box["box"] for box in prediction["boxes"]], (-1, 4)), atol=1.5
        )
