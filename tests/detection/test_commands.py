"""Detectors from the data to the deployed file: finetune, eval and predict."""

import csv
import io
import json
import re
import shutil
from ast import literal_eval
from contextlib import redirect_stdout

import nncf
import numpy as np
import openvino as ov
import pytest
import torch
import yaml
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import ovtorch
from ovtorch.train.feeding.data import DataOptions, training_data
from tests.data.readers.box_samples import write_coco, write_voc, write_yolo
from tests.detection.samples import DETECTOR, SHAPES, SSD, drawn, noise, yolo
from tests.graphs import assert_matches_runtime
from tests.oracle import core
from tests.train.samples import DIGITS, class_folders, run_command, run_json, with_rt_info

KNOWN = ("circle", "square")


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    """Data of the sample detector's own classes, as `box_samples` takes it."""
    root = drawn(tmp_path_factory.mktemp("known"), KNOWN, (140, 120), val=12).parent
    examples = []
    for index in range(12):
        rows = np.array(
            [line.split() for line in (root / f"labels/val/val{index}.txt").read_text().splitlines()], float
        )
        objects = [
            (int(c), *np.array([x - w / 2, y - h / 2, x + w / 2, y + h / 2]) * [140, 120, 140, 120])
            for c, x, y, w, h in rows
        ]
        examples.append((np.array(Image.open(root / f"images/val/val{index}.png")), objects))
    return {"val": examples}


def test_predict_gives_boxes_in_the_images_own_pixels(tmp_path, known, capsys):
    pixels, objects = max(known["val"], key=lambda example: len(example[1]))
    Image.fromarray(pixels).resize((420, 360)).save(tmp_path / "large.png")
    Image.new("RGB", (50, 70), (60, 60, 60)).save(tmp_path / "empty.png")
    found = run_json(
        capsys, "predict", DETECTOR, tmp_path / "large.png", tmp_path / "empty.png", "-o", tmp_path / "out"
    )
    assert (found["task"], found["predictions"][1]["boxes"]) == ("detection", [])
    boxes = sorted(found["predictions"][0]["boxes"], key=lambda box: box["box"])
    for box, (kind, *edges) in zip(boxes, sorted(objects, key=lambda each: each[1:]), strict=True):
        assert (box["index"], box["label"]) == (kind, KNOWN[kind])
        assert box["box"] == pytest.approx(3 * np.array(edges), abs=10)
    rows = list(csv.DictReader((tmp_path / "out" / "predictions.csv").read_text().splitlines()))
    assert [bool(row["x1"]) for row in rows] == [True] * len(objects) + [False]
    drawing = np.array(Image.open(tmp_path / "out" / "pictures" / "large.png"))
    assert (drawing != np.array(Image.open(tmp_path / "large.png"))).any()
    assert not next(ovtorch.predict(DETECTOR, pixels, threshold=1))["boxes"]
    assert "from 0 to 1" in run_command(capsys, "predict", DETECTOR, tmp_path / "large.png", "--threshold", "25")[2]


def test_the_scores_are_those_of_pycocotools_on_the_predictions(tmp_path, known):
    document = json.loads(
        (file := write_coco(tmp_path, known, KNOWN) / "annotations/instances_val2017.json").read_text()
    )
    document["annotations"][0]["iscrowd"] = 1
    document["annotations"][1]["category_id"] = 3 - document["annotations"][1]["category_id"]
    file.write_text(json.dumps(document))
    predictions = ovtorch.predict(DETECTOR, [pixels for pixels, _ in known["val"]], threshold=0.001)
    results = [
        {"image_id": index, "category_id": box["index"] + 1, "score": box["score"], "bbox": [x1, y1, x2 - x1, y2 - y1]}
        for index, prediction in enumerate(predictions)
        for box in prediction["boxes"]
        for x1, y1, x2, y2 in [box["box"]]
    ]
    with redirect_stdout(io.StringIO()):
        reference = COCOeval(truth := COCO(file), truth.loadRes(results), "bbox")
        reference.evaluate(), reference.accumulate(), reference.summarize()
    for runtime in (False, True):
        scores = ovtorch.evaluate(DETECTOR, tmp_path, runtime=runtime, batch_size=5)
        assert [scores["map50_95"], scores["map50"]] == pytest.approx(reference.stats[:2], abs=1e-6)
        assert ("loss" in scores) != runtime
    assert 0.5 < scores["map50"] < 1
    by_class = reference.eval["precision"][0, :, :, 0, 2].mean(0)
    assert [(row["label"], row["map50"]) for row in scores.by_class] == [
        *zip(KNOWN, map(pytest.approx, by_class), strict=True)
    ]


def test_each_format_and_any_order_of_the_classes_give_the_same_scores(tmp_path, known):
    swapped = {"val": [(pixels, [(1 - kind, *box) for kind, *box in objects]) for pixels, objects in known["val"]]}
    paths = write_yolo(tmp_path / "a", known, KNOWN), write_voc(tmp_path / "b", known, KNOWN)
    scores = [
        ovtorch.evaluate(DETECTOR, path) for path in (*paths, write_coco(tmp_path / "c", swapped, ["Square", "CIRCLE"]))
    ]
    assert scores[0]["map50"] > 0.8
    assert scores[1] == pytest.approx(scores[0], abs=1e-3) and scores[2] == pytest.approx(scores[0], abs=1e-3)


def test_eval_compares_and_writes_its_page(tmp_path, known, capsys):
    data, page = write_yolo(tmp_path, known, KNOWN), tmp_path / "page.html"
    code, out, _ = run_command(capsys, "eval", DETECTOR, data, "--against", DETECTOR, "--html", page)
    assert code == 0 and "map50-95" in out and "square" in out
    assert "Precision and recall" in page.read_text()
    assert "doesn't know 'star'" in run_command(capsys, "eval", DETECTOR, SHAPES)[2]


@pytest.mark.slow
def test_the_sample_learns_a_new_class_and_its_folder_says_so(tmp_path, capsys):
    summary = run_json(capsys, "finetune", DETECTOR, SHAPES, "-o", tuned := tmp_path / "tuned", "--epochs", 30)
    assert summary["matches_runtime"] and summary["before"]["map50"] < 0.75 and summary["after"]["map50"] > 0.9
    assert yaml.safe_load((tuned / "metadata.yaml").read_text())["names"] == {0: "circle", 1: "square", 2: "star"}
    assert ovtorch.evaluate(tuned, SHAPES, runtime=True)["map50"] == pytest.approx(summary["after"]["map50"], abs=0.01)
    assert "BatchNorm" not in (tuned / "detector.xml").read_text()


@pytest.fixture(scope="module")
def int8(tmp_path_factory, known):
    """The sample with quantizers everywhere, and ranges that suit only dark images."""
    images = [np.array(Image.fromarray(pixels).resize((96, 96)), np.float32) / 1000 for pixels, _ in known["val"]]
    samples = nncf.Dataset([image.transpose(2, 0, 1)[None] for image in images])
    model = nncf.quantize(core().read_model(DETECTOR / "detector.xml"), samples, preset=nncf.QuantizationPreset.MIXED)
    first = model.input().get_target_inputs().pop().get_node()
    for port in (2, 4):
        first.input(port).replace_source_output(ov.opset13.constant(np.float32(1)).output(0))
    ov.save_model(model, path := tmp_path_factory.mktemp("int8") / "int8.xml", compress_to_fp16=False)
    return path


@pytest.mark.slow
def test_an_int8_file_stays_int8_with_ranges_for_the_new_data(tmp_path, int8, capsys):
    summary = run_json(capsys, "finetune", int8, SHAPES, "-o", tuned := tmp_path / "tuned.xml", "--epochs", 30)
    assert summary["matches_runtime"] and ovtorch.evaluate(tuned, SHAPES, runtime=True)["map50"] > 0.9
    before, after = (run_json(capsys, "info", path) for path in (int8, tuned))
    assert "BatchNormInference" not in after["ops"]
    assert tuned.with_suffix(".bin").stat().st_size < 1.1 * int8.with_suffix(".bin").stat().st_size
    assert after["quantization"]["activations"] and after["inputs"] == before["inputs"]


@pytest.mark.slow
def test_a_float_file_is_quantized_up_to_its_branches(tmp_path, capsys):
    summary = run_json(
        capsys, "finetune", DETECTOR, SHAPES, "-o", tmp_path / "out", "--precision", "int8", "--epochs", 20
    )
    assert summary["int8"]["int8"]["map50"] > summary["int8"]["float"]["map50"] - 0.05 > 0.7
    info = run_json(capsys, "info", tmp_path / "out")
    assert info["quantization"]["weights"] and info["detector"]["classes"] == 3


@pytest.mark.slow
def test_a_resumed_run_has_the_ranges_of_an_unbroken_one(tmp_path, int8):
    whole = ovtorch.finetune(int8, SHAPES, epochs=2, augment=True, checkpoint_dir=tmp_path, progress=False)
    again = ovtorch.finetune(int8, SHAPES, epochs=2, augment=True, checkpoint_dir=tmp_path, resume=True, progress=False)
    torch.testing.assert_close(again.model.state_dict(), whole.model.state_dict())


MODELS = {
    "yolo": lambda path: yolo(path),
    "listing": lambda path: yolo(path, top=20, bins=1),
    "ssd": lambda path: SSD,
}


@pytest.mark.parametrize("kind", MODELS)
def test_each_family_trains_at_another_size(tmp_path, capsys, kind):
    options = "--size", "48x64", "--epochs", 4
    summary = run_json(
        capsys, "finetune", MODELS[kind](tmp_path), drawn(tmp_path / "data", ["star"]), "-o", tmp_path / "out", *options
    )
    assert (summary["task"], summary["matches_runtime"], summary["labels"]) == ("detection", True, ["star"])
    assert summary["history"][-1]["train_loss"] < summary["history"][0]["train_loss"]
    info = run_json(capsys, "info", tmp_path / "out")
    assert (info["inputs"][0]["shape"], info["detector"]["classes"]) == ([1, 3, 48, 64], 1)
    boxes = next(ovtorch.predict(tmp_path / "out", tmp_path / "data/images/val/val0.png", threshold=0))["boxes"]
    assert {(box["label"], box["index"]) for box in boxes} == {("star", int(kind == "ssd"))}


def test_a_pose_model_gets_the_datas_keypoints(tmp_path, capsys):
    data, tuned = drawn(tmp_path / "data", ["arrow"], flips=(0, 3, 2, 1)), tmp_path / "out"
    summary = run_json(capsys, "finetune", yolo(tmp_path, keypoints=2), data, "-o", tuned, "--epochs", 3, "--augment")
    assert (summary["task"], summary["matches_runtime"]) == ("pose", True)
    assert summary["after"].keys() == {"map50", "map50_95", "box_map50", "box_map50_95", "loss"}
    assert "mirrored" in summary["choices"]["augmentation"]
    export = yaml.safe_load((tuned / "metadata.yaml").read_text())
    assert (export["task"], export["kpt_shape"], export["imgsz"], export["names"]) == (
        "pose",
        [4, 3],
        [32, 48],
        {0: "arrow"},
    )
    box, *_ = next(ovtorch.predict(tuned, data.parent / "images/val/val0.png", threshold=0))["boxes"]
    assert np.shape(box["keypoints"]) == (4, 3)


def test_an_open_size_stays_open(tmp_path):
    model = ovtorch.load(DETECTOR, shapes={"image": [-1, 3, -1, -1]})
    tuned = ovtorch.finetune(model, SHAPES, epochs=1, progress=False).model
    assert tuned.inputs[0].shape == (None, 3, None, None)
    assert tuned(noise(2, 3, 32, 64)).shape == (2, 7, 40)


@pytest.mark.parametrize(
    ("names", "mirrors"), [(["cat", "dog"], True), (["turn left", "stop"], False), (["b", "d"], False)]
)
def test_classes_that_have_a_side_are_not_mirrored(tmp_path, names, mirrors):
    result = ovtorch.finetune(yolo(tmp_path), write_yolo(tmp_path, names=names), epochs=1, augment=True, progress=False)
    assert ("mirrored" in result.choices["augmentation"]) == mirrors


def test_the_models_own_classes_keep_their_order(tmp_path):
    model = with_rt_info(yolo(tmp_path, classes=2), "model_info", labels="dog cat")
    result = ovtorch.finetune(model, write_voc(tmp_path / "data"), epochs=1, progress=False)
    assert "head" not in result.choices
    assert result.model.metadata["model_info"]["labels"] == "dog cat"


def test_data_that_does_not_suit_is_refused(tmp_path, capsys):
    def error(model, data, *options):
        code, _, err = run_command(capsys, "finetune", model, data, "-o", tmp_path / "out", *options)
        assert code == 2 and not any(tmp_path.glob("out/*"))
        return " ".join(err.split())

    boxes = write_yolo(tmp_path / "boxes")
    assert "only boxes" in error(yolo(tmp_path, keypoints=2), boxes)
    assert "YOLO, COCO or Pascal VOC" in error(DETECTOR, class_folders(tmp_path / "folders"))
    assert "--keep-head" in error(SSD, SHAPES, "--keep-head")
    other = write_yolo(tmp_path / "other", names=["cat", "emu"])
    shutil.rmtree(tmp_path / "other" / "images" / "train"), shutil.rmtree(tmp_path / "other" / "labels" / "train")
    other.write_text("val: images/val\nnames: [cat, emu]\n")
    assert "'emu', but the training data only" in error(DETECTOR, boxes, "--val", other)
    unknown = error(yolo(tmp_path, offset=0), boxes)
    assert "no detector that ovtorch knows" in unknown and "docs/detectors.md" in unknown
    cut = literal_eval(unknown.partition("outputs=")[2].partition("]")[0] + "]")
    assert sorted(spec.shape[1] for spec in ovtorch.load(tmp_path / "model.xml", outputs=cut).outputs) == [3, 3, 16, 16]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "label", "box"),
    [
        ("detection/yolov8n-int8", "person", [15, 15, 365, 510]),
        ("detection/yolo26n-int8", "person", [15, 15, 365, 510]),
        ("real-irs/runnable/face-detection-adas-0001-fp16-v11.xml", "1", [178, 60, 272, 178]),
        ("real-irs/runnable/face-detection-retail-0004-fp16-v10.xml", "1", [178, 60, 272, 178]),
        ("real-irs/runnable/face-detection-retail-0004-int8-v11.xml", "1", [178, 60, 272, 178]),
    ],
)
def test_published_files_find_the_astronaut(test_data, name, label, box):
    from skimage.data import astronaut

    best = next(ovtorch.predict(test_data / name, astronaut()))["boxes"][0]
    assert best["label"] == label
    assert best["box"] == pytest.approx(box, abs=20)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["yolox-nano-armor", "armor-yolov5"])
def test_an_unknown_head_trains_at_the_cut_that_the_error_names(test_data, tmp_path, name):
    with pytest.raises(ovtorch.IRError, match="Other heads") as refusal:
        ovtorch.finetune(path := test_data / "detection" / name, SHAPES)
    cut = literal_eval(re.search(r"outputs=(\[.*?\])\)", str(refusal.value))[1])
    part, whole = ovtorch.load(path, outputs=cut), ovtorch.load(path)
    images = torch.rand(2, *whole.inputs[0].shape[1:])

    def loss(maps, _):
        return sum(each.square().mean() for each in maps)

    result = ovtorch.finetune(part, (images, torch.zeros(2)), loss=loss, epochs=1, lr=1e-5, progress=False)
    ovtorch.save(result.model, tuned := tmp_path / "tuned.xml", into=path, precision="f32")
    assert ovtorch.load(tuned).outputs == whole.outputs
    assert loss(ovtorch.load(tuned, outputs=cut)(images[:1]), None) < loss(part(images[:1]), None)
    assert_matches_runtime(ovtorch.load(tuned), tuned, [images[:1]], 1e-4)


def test_a_classifier_names_the_boxes_before_any_fault_of_their_images(tmp_path):
    image = np.zeros((20, 40, 3), np.uint8)
    data = write_yolo(tmp_path, dict.fromkeys(("train", "val"), ((image, [(0, 4, 2, 20, 10)]),)))
    with pytest.raises(ovtorch.IRError, match="for detection"):
        ovtorch.finetune(DIGITS, data)


def test_mosaics_use_the_format_that_the_data_has_settled(tmp_path, known):
    model = ovtorch.load(DETECTOR)
    model.stem[0][0].weight.data /= 255  # it now takes plain pixels, and doesn't say so
    model.metadata.clear()
    data = write_yolo(
        tmp_path, {"train": known["val"] * 2, "val": [(known["val"][0][0][::-1].copy(), known["val"][0][1])]}, KNOWN
    )
    found = training_data(model, data, DataOptions(), validation=None, test=None, seed=0)
    assert found.image.scale == found.parts["train"].tasks[0].image.scale == (1,)


def test_data_without_a_validation_part_holds_some_out(tmp_path):
    data = drawn(tmp_path, ["circle", "star"], (112, 96), train=20)
    result = ovtorch.finetune(DETECTOR, data, epochs=3, progress=False)
    assert result.held_out["loss"] < result.baseline["val_loss"] and "all data" in result.choices
