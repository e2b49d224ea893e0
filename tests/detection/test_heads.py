"""Recognising the heads of detectors, and giving them other sizes, classes and keypoints."""

import copy
import pickle

import nncf
import numpy as np
import openvino as ov
import pytest
import torch

import ovtorch
from ovtorch.nn.introspection import blueprint_of
from tests.detection.samples import SSD, noise, yolo
from tests.graphs import assert_matches_runtime
from tests.oracle import core, run_runtime
from tests.train.samples import DIGITS, run_command, run_json, with_rt_info

FORMS = {
    "plain": {},
    "joined": {"joined": True, "levels": 3},
    "one level": {"levels": 1},
    "with a product for the bins": {"product": True},
    "f16": {"compress": True},
    "as many classes as box channels": {"classes": 16},
    "pose": {"keypoints": 4, "joined": True},
    "pose without visibility": {"keypoints": 3, "values": 2},
    "as many classes as keypoint channels": {"keypoints": 2, "classes": 6},
    "listed": {"top": 20, "bins": 1, "classes": 4},
    "listed with bins": {"top": 20},
    "listed pose": {"top": 20, "bins": 1, "keypoints": 2},
}
forms = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


def detector_of(model):
    return blueprint_of(model).detector


def saved(model, folder):
    ovtorch.save(model, path := folder / "saved.xml")
    return path


@forms
def test_a_yolo_is_recognised(tmp_path, form):
    found = detector_of(ovtorch.load(yolo(tmp_path, **form), device="meta"))
    assert [level.stride for level in found.levels] == [4, 8, 16][: form.get("levels", 2)]
    assert (found.classes, found.bins, found.top) == (form.get("classes", 3), form.get("bins", 4), form.get("top"))
    assert found.keypoints == form.get("keypoints", 0)


def test_a_copy_and_a_pickle_are_recognised_too(tmp_path):
    model = ovtorch.load(yolo(tmp_path))
    assert detector_of(pickle.loads(pickle.dumps(model))).describe() == detector_of(copy.deepcopy(model)).describe()


@pytest.mark.slow
@pytest.mark.parametrize("form", ["plain", "pose", "with a product for the bins"])
def test_a_decoding_that_is_quantized_too_is_recognised(tmp_path, form):
    samples = nncf.Dataset([noise(1, 3, 320, 320)])
    for offset, is_known in ((0.5, True), (0, False)):
        floats = core().read_model(yolo(tmp_path, size=(320, 320), offset=offset, **FORMS[form]))
        ov.save_model(nncf.quantize(floats, samples), path := tmp_path / "int8.xml", compress_to_fp16=False)
        for mode in ("packed", "trainable", "float"):
            assert bool(detector_of(ovtorch.load(path, quantized=mode))) == is_known


def test_a_head_that_only_looks_like_one_is_not(tmp_path):
    assert detector_of(ovtorch.load(yolo(tmp_path, offset=0))) is None
    assert detector_of(ovtorch.load(DIGITS)) is None


@forms
@pytest.mark.parametrize("shape", [[1, 3, 64, 32], [-1, 3, -1, -1]])
def test_other_sizes_give_what_an_export_at_that_size_gives(tmp_path, form, shape):
    original = ovtorch.load(path := yolo(tmp_path, **form))
    model, x = ovtorch.load(path, shapes={"images": shape}), noise(1, 3, 64, 32)
    assert_matches_runtime(model, yolo(tmp_path / "other.xml", size=(64, 32), **form), [x])
    assert_matches_runtime(model, saved(model, tmp_path), [x])
    # Frozen bins that a MatMul has weighed move into a convolution.
    assert model.state_dict().keys() ^ original.state_dict().keys() == (
        {"weight", "conv.weight"} if "product" in form else set()
    )
    assert model.outputs[0].name == "output0"
    assert detector_of(ovtorch.load(tmp_path / "saved.xml")).describe() == detector_of(original).describe()


def test_an_open_size_can_be_fixed_again_and_takes_batches(tmp_path):
    path, x = yolo(tmp_path, top=20, bins=1), noise(2, 3, 32, 48)
    opened = saved(ovtorch.load(path, shapes={"images": [-1, 3, -1, -1]}), tmp_path)
    expected = np.concatenate([run_runtime(path, [row[None]])[0] for row in x])
    np.testing.assert_allclose(run_runtime(opened, [x])[0], expected, atol=1e-4)
    assert_matches_runtime(ovtorch.load(opened, shapes={"images": [1, 3, 32, 48]}), path, [x[:1]])


def test_a_size_that_the_strides_do_not_divide_is_refused(tmp_path):
    with pytest.raises(ovtorch.IRError, match="multiples of 8"):
        ovtorch.load(yolo(tmp_path), shapes={"images": [1, 3, 36, 48]})


@pytest.mark.parametrize("form", ["plain", "joined", "f16", "pose"])
def test_known_classes_keep_their_scores_and_all_boxes_stay(tmp_path, form):
    old = ovtorch.load(with_rt_info(yolo(tmp_path, **FORMS[form]), "model_info", labels="cat sea_lion dog"))
    new, x = ovtorch.replace_head(old, 4, labels=["Dog", "emu", "sea lion", "fox"]), noise(1, 3, 32, 48)
    before, after = old(x), new(x)
    torch.testing.assert_close(after[:, [0, 1, 2, 3, 4, 6]], before[:, [0, 1, 2, 3, 6, 5]])
    torch.testing.assert_close(after[:, 8:], before[:, 7:])
    assert not torch.equal(after[:, 5], after[:, 7])
    assert_matches_runtime(new, saved(new, tmp_path), [x], 1e-3 if form == "f16" else 1e-5)
    assert ovtorch.load(tmp_path / "saved.xml").metadata["model_info"]["labels"] == "Dog emu sea_lion fox"


def test_a_listing_head_gets_other_classes(tmp_path):
    new = ovtorch.replace_head(ovtorch.load(yolo(tmp_path, top=20, bins=1)), 1)
    rows = run_runtime(saved(new, tmp_path), [noise(1, 3, 32, 48)])[0][0]
    assert rows.shape == (20, 6)
    assert not rows[:, 5].any()
    assert (np.diff(rows[:, 4]) <= 0).all()


def test_other_keypoints_leave_the_classes_alone(tmp_path):
    old, x = ovtorch.load(yolo(tmp_path, keypoints=4)), noise(1, 3, 32, 48)
    new = ovtorch.replace_head(old, 3, keypoints=2)
    assert new(x).shape == (1, 4 + 3 + 2 * 3, 120)
    torch.testing.assert_close(new(x)[:, :7], old(x)[:, :7])
    assert_matches_runtime(new, saved(new, tmp_path), [x])


def test_keypoints_need_a_pose_model(tmp_path):
    with pytest.raises(ovtorch.IRError, match="Only a pose model"):
        ovtorch.replace_head(ovtorch.load(yolo(tmp_path)), 3, keypoints=2)
    with pytest.raises(ovtorch.IRError, match="for a YOLO pose model"):
        ovtorch.replace_head(ovtorch.load(DIGITS), 3, keypoints=2)


def test_the_decoding_has_nothing_to_train(tmp_path):
    model = ovtorch.load(yolo(tmp_path, keypoints=2), shapes={"images": [1, 3, 64, 64]})
    trained = [p for p in ovtorch.replace_head(model, 2).parameters() if p.requires_grad]
    assert len(trained) == 2 * (3 + 2 * 3)  # a weight and a bias for each convolution


def ssd_with(path, **attributes):
    text = SSD.read_text()
    for name, (old, new) in attributes.items():
        assert f'{name}="{old}"' in text
        text = text.replace(f'{name}="{old}"', f'{name}="{new}"')
    path.write_text(text)
    path.with_suffix(".bin").write_bytes(SSD.with_suffix(".bin").read_bytes())
    return path


@pytest.mark.parametrize(("background", "labels"), [(0, "background cat dog"), (2, "cat dog background")])
def test_an_ssd_keeps_its_background_and_its_known_classes(tmp_path, background, labels):
    path = with_rt_info(
        ssd_with(tmp_path / "ssd.xml", background_label_id=(0, background)), "model_info", labels=labels
    )
    x, old = noise(1, 3, 32, 32), ovtorch.load(path)
    swapped = ovtorch.replace_head(old, 2, labels=["dog", "cat"])
    before, after = (np.unique(model(x)[0, 0].numpy(), axis=0) for model in (old, swapped))
    after[:, 1] = (3 if background == 0 else 1) - after[:, 1]
    np.testing.assert_allclose(np.unique(after, axis=0), before, atol=1e-5)

    new = ovtorch.replace_head(old, 5, labels=[*"abcde"])
    assert_matches_runtime(new, saved(new, tmp_path), [x])
    reloaded = ovtorch.load(tmp_path / "saved.xml")
    assert (detector_of(reloaded).classes, detector_of(reloaded).background) == (5, background and 5)
    assert reloaded.metadata["model_info"]["labels"].split().index("background") == (background and 5)


def test_an_ssd_whose_softmax_mixes_priors_is_not_recognised(tmp_path):
    text = SSD.read_text()
    softmax = text.index('type="SoftMax"')
    ssd_with(path := tmp_path / "ssd.xml").write_text(
        text[:softmax] + text[softmax:].replace('axis="2"', 'axis="1"', 1)
    )
    assert detector_of(ovtorch.load(path)) is None


def test_info_shows_the_head(tmp_path, capsys):
    summary = run_json(capsys, "info", path := yolo(tmp_path, keypoints=4))
    assert summary["task"] == "pose"
    assert summary["detector"] == {
        "family": "YOLOv8/YOLO11",
        "levels": 2,
        "strides": [4, 8],
        "classes": 3,
        "keypoints": 4,
    }
    assert (summary["images"]["images"]["resize"], summary["images"]["images"]["pad_value"]) == ("letterbox", 114)
    assert "YOLOv8/YOLO11" in run_command(capsys, "info", path)[1]
    assert run_json(capsys, "info", SSD)["detector"]["levels"] == 2
    assert run_json(capsys, "info", DIGITS)["detector"] is None


PUBLISHED = {
    "detection/yolov8n-int8": ("YOLOv8/YOLO11", 3, 80, 0),
    "detection/yolo26n-int8": ("YOLO26", 3, 80, 0),
    "detection/buff-yolo11-pose-int8": ("YOLOv8/YOLO11", 3, 1, 6),
    "detection/armor-yolov5": None,
    "detection/yolox-nano-armor": None,
    "real-irs/runnable/face-detection-adas-0001-fp16-v11.xml": ("SSD", 7, 1, 0),
    "real-irs/runnable/face-detection-retail-0004-fp16-v10.xml": ("SSD", 1, 1, 0),
    "real-irs/runnable/face-detection-retail-0004-int8-v11.xml": ("SSD", 1, 1, 0),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLISHED)
def test_published_heads(test_data, capsys, name):
    found = run_json(capsys, "info", test_data / name)["detector"]
    assert (found and (found["family"], found["levels"], found["classes"], found["keypoints"])) == PUBLISHED[name]


@pytest.mark.parametrize("form", ["plain", "joined", "with a product for the bins"])
def test_the_branches_get_no_batchnorm(tmp_path, form):
    model = ovtorch.load(yolo(tmp_path, **FORMS[form]))
    restored = ovtorch.restore_batchnorm(model, [noise(1, 3, 32, 48)])
    assert sum(isinstance(module, torch.nn.BatchNorm2d) for module in restored.modules()) == 1 + FORMS[form].get(
        "levels", 2
    )
