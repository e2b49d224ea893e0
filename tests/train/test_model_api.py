"""A file that `ovtorch finetune` wrote gives the same answers in OpenVINO's Model API as in `predict`."""

import cv2
import numpy as np
import openvino.opset13 as ops
import pytest
from model_api.models import Model
from PIL import Image

import ovtorch
from tests.graphs import parameter, write
from tests.train import samples
from tests.train.samples import COLORS, conv, features, output, run_json

pytestmark = pytest.mark.slow

GETI = {
    "mean_values": "123.675 116.28 103.53",
    "scale_values": "58.395 57.12 57.375",
    "reverse_input_channels": "False",  # with means in RGB order: its application hands it RGB
    "resize_type": "standard",
    "otx_version": "2.2.0",
    "labels": "cat dog",
    "label_ids": "a1 b2",
}
GETI_CLASSIFIER = GETI | {"model_type": "Classification", "multilabel": "True", "confidence_threshold": "0.9"}
GETI_SEGMENTER = GETI | {"model_type": "Segmentation", "blur_strength": "3", "soft_threshold": "0.5"}
SIZES = [(8, 8), (16, 16), (13, 29), (31, 17)]
ENDINGS = {"logits": lambda y: y, "softmax": lambda y: ops.softmax(y, 1), "sigmoid": ops.sigmoid}


def tune(capsys, path, info, data, *options):
    path = samples.with_rt_info(path, "model_info", **info)
    tuned = path.with_name("tuned.xml")
    run_json(capsys, "finetune", path, data, "-o", tuned, "--epochs", 8, "--lr", 0.03, *options)
    return tuned


def client_of(path):
    return Model.create_model(str(path), device="CPU", precision="FP32")


def answers(tuned, info):
    """Both programs' answers for images of several sizes, of one colour or with patches."""
    client, model = client_of(tuned), ovtorch.load(tuned)
    for seed, size in enumerate(SIZES * 3):
        plain = np.full((*size, 3), list(COLORS.values())[seed % 3], np.uint8)
        pixels = plain if seed < 6 else patches(seed, size)[0]
        handed = pixels if "otx_version" in info else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
        yield next(ovtorch.predict(model, pixels)), client(handed)


def patches(seed, size=(16, 16)):
    classes = np.random.default_rng(seed).integers(3, size=(2, 2), dtype=np.uint8)
    mask = np.array(Image.fromarray(classes).resize(size[::-1], Image.Resampling.NEAREST))
    return np.array(list(COLORS.values()), np.uint8)[mask], mask


@pytest.mark.parametrize(
    ("ending", "info", "options"),
    [
        ("logits", {}, []),
        ("softmax", {}, ["--resize", "letterbox", "--color", "BGR"]),
        ("logits", GETI_CLASSIFIER, []),
        ("softmax", GETI_CLASSIFIER | {"multilabel": "False", "resize_type": "fit_to_window", "pad_value": "114"}, []),
    ],
)
def test_a_classifier(capsys, tmp_path, ending, info, options):
    data = samples.class_folders(tmp_path / "data", ["deep blue", "grün", "red"])
    tuned = tune(capsys, samples.classifier(tmp_path, 2, ending=ENDINGS[ending], batch=1), info, data, *options)
    seen = set()
    for ours, theirs in answers(tuned, info):
        (best,) = theirs.top_labels
        assert (best.id, best.name) == (ours["index"], ours["label"])
        assert best.confidence == pytest.approx(ours["score"], abs=0.01)
        seen.add(best.name)
    assert len(seen) > 1


@pytest.mark.parametrize(("ending", "info"), [("logits", GETI_CLASSIFIER), ("sigmoid", {})])
def test_a_multi_label_classifier(capsys, tmp_path, ending, info):
    (data := tmp_path / "data").mkdir()
    rows = ["file,tags"]
    for seed in range(40):
        pixels, mask = patches(seed)
        Image.fromarray(pixels).save(data / f"{seed}.png")
        rows.append(f"{seed}.png,{';'.join(list(COLORS)[index] for index in np.unique(mask))}")
    (data / "labels.csv").write_text("\n".join(rows))
    tuned = tune(capsys, samples.classifier(tmp_path, 2, ending=ENDINGS[ending]), info, data, "--batch-size", 8)
    seen = set()
    for ours, theirs in answers(tuned, info):
        assert {label.name for label in theirs.top_labels} == set(ours["labels"])
        seen.add(frozenset(ours["labels"]))
    assert len(seen) > 1


def tuned_segmenter(capsys, folder, ending, info, stride=1):
    for seed in range(12):
        for part, array in zip(("images", "masks"), patches(seed), strict=True):
            (folder / "data" / part).mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(folder / "data" / part / f"{seed}.png")
    x = parameter([1, 3, 8, 8])
    y = conv(features(x, stride), 5, "head", kernel=1)
    return tune(capsys, write(folder, output(ENDINGS[ending](y), "y"), [x]), info, folder / "data")


@pytest.mark.parametrize(("ending", "info", "stride"), [("logits", {}, 2), ("softmax", GETI_SEGMENTER, 1)])
def test_a_segmenter(capsys, tmp_path, ending, info, stride):
    seen = set()
    for ours, theirs in answers(tuned_segmenter(capsys, tmp_path, ending, info, stride), info):
        np.testing.assert_array_equal(theirs.resultImage, ours["mask"])
        seen.update(np.unique(ours["mask"]))
    assert len(seen) > 1


@pytest.mark.parametrize(("resize", "rows"), [("fit_to_window", slice(0, 4)), ("fit_to_window_letterbox", slice(2, 6))])
def test_a_segmenter_that_pads(capsys, tmp_path, resize, rows):
    """Model API stretches its mask over the image, padding and all. `predict` cuts the padding off first."""
    tuned = tuned_segmenter(capsys, tmp_path, "logits", GETI_SEGMENTER | {"resize_type": resize})
    for pixels in (patches(seed, (4, 8))[0] for seed in range(4)):
        theirs = client_of(tuned)(pixels.repeat(2, 0).repeat(2, 1)).resultImage[:, ::2]
        np.testing.assert_array_equal(theirs[rows], next(ovtorch.predict(tuned, pixels))["mask"])


def test_a_file_that_model_api_would_misread_is_not_offered_to_it(capsys, tmp_path):
    data = samples.class_folders(tmp_path / "data", ["no", "yes"])
    tuned = tune(capsys, samples.classifier(tmp_path, 1), {}, data, "--keep-head", "--task", "classification")
    assert "model_type" not in ovtorch.load(tuned).metadata["model_info"]  # with one score, it always says class 0
    assert [each["label"] for each in ovtorch.predict(tuned, [data / "no/0.png", data / "yes/0.png"])] == ["no", "yes"]
