"""What holds for boxes in every format."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import ImageFile

from ovtorch.data.images import load_image
from ovtorch.data.readers.objects import Categories
from ovtorch.ir.errors import IRError
from tests.data.readers.box_samples import (
    EXPECTED,
    NAMES,
    PARTS,
    TRAIN,
    categories_of,
    read_back,
    remarks_on,
    voc_text,
    write_coco,
    write_image,
    write_text,
    write_voc,
    write_yolo,
)
from tests.data.readers.samples import read
from tests.train.samples import class_folders, classifier, run_command

WRITERS = {"YOLO": write_yolo, "COCO": write_coco, "Pascal VOC": write_voc}
every_format = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


def one_image(*objects):
    return {"train": [((40, 20), objects)]}


@every_format
def test_the_contract(write, tmp_path):
    path = write(tmp_path / "unpacked/data")
    assert read_back(path) == read_back(tmp_path) == read_back(tmp_path, prefer="boxes") == EXPECTED
    assert categories_of(path) == Categories(NAMES)
    (column,) = read(path)["train"].targets
    assert column.kind == "boxes"
    for objects, n in zip(column.values, (2, 1, 0), strict=True):
        arrays = objects.boxes, objects.classes, objects.keypoints, objects.ignored
        assert [array.shape for array in arrays] == [(n, 4), (n,), (n, 0, 3), (n,)]
        assert [array.dtype for array in arrays] == [np.float32, np.int64, np.float32, bool]


@every_format
@pytest.mark.parametrize("inside", ["", "inner"])
def test_relative_paths(write, inside, tmp_path, monkeypatch):
    write(tmp_path)
    (tmp_path / inside).mkdir(exist_ok=True)
    monkeypatch.chdir(tmp_path / inside)
    assert read_back(Path(".." if inside else ".")) == EXPECTED


@every_format
def test_boxes_are_cleaned_and_counted(write, tmp_path):
    box = (0, 4, 2, 20, 10)
    path = write(tmp_path, one_image(box, (1, -2, 5, 42, 21), (0, 8, 8, 8, 12), (0, 41, 2, 43, 9), box, (1, *box[1:])))
    assert read_back(path) == {"train": {"train0.png": [box, (1, 0, 5, 40, 20), (1, *box[1:])]}}
    counts = [remark.partition(", first")[0] for remark in remarks_on(path).splitlines()]
    assert counts == [
        "boxes clipped to the image in the train part: 1",
        "empty boxes skipped in the train part: 2",
        "duplicated boxes skipped in the train part: 1",
    ]


@pytest.mark.parametrize(
    ("write", "place"),
    [(write_yolo, "train0.txt', line 2"), (write_coco, "json', annotation 2"), (write_voc, "train0.xml', line 17")],
)
@pytest.mark.parametrize(
    ("box", "fault"),
    [((30, 2, 55, 10), "far outside"), ((4, -9, 8, 10), "far outside"), ((20, 2, 4, 10), "negative width")],
)
def test_a_wrong_box_is_refused_with_its_place(write, place, box, fault, tmp_path):
    with pytest.raises(IRError, match=f"{place}: .*{fault}"):
        read(write(tmp_path, one_image((0, 4, 2, 20, 10), (0, *box))))


@pytest.mark.parametrize("write", [write_coco, write_voc])
def test_fractions_where_pixels_belong(write, tmp_path):
    with pytest.raises(IRError, match="in fractions"):
        read(write(tmp_path, one_image((0, 0.1, 0.2, 0.5, 0.9))))


@every_format
def test_a_part_without_boxes(write, tmp_path):
    path = write(tmp_path / "a", PARTS | {"test": [((40, 20), [])]})
    assert read_back(path) == EXPECTED
    assert "the test part has no targets" in remarks_on(path)
    with pytest.raises(IRError, match=r"the validation part has no boxes"):
        read(write(tmp_path / "b", PARTS | {"val": [((40, 20), [])]}))


def test_an_image_in_two_parts_is_refused(tmp_path):
    write_text(write_voc(tmp_path) / "ImageSets/Main/val.txt", "val0\ntrain1\n")
    with pytest.raises(IRError, match=r"train1.png' is in two splits"):
        read(tmp_path)


def test_a_copy_leaves_the_training_part_with_its_boxes(tmp_path):
    write_yolo(tmp_path)
    for name in ("images/{}/train0.png", "labels/{}/train0.txt"):
        shutil.copy(tmp_path / name.format("train"), tmp_path / name.format("val"))
    assert read_back(tmp_path)["train"] == {name: TRAIN[name] for name in ("train1.png", "train2.png")}


def marked_image(path, orientation):
    """An image with a white box at (4, 2, 20, 10) as it is stored. Returns where `load_image` shows the box."""
    pixels = np.zeros((20, 40, 3), np.uint8)
    pixels[2:10, 4:20] = 255
    write_image(path, pixels, orientation)
    ys, xs = np.nonzero(load_image(path)[..., 0] > 128)
    return xs.min(), ys.min(), xs.max() + 1, ys.max() + 1


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("frame", ["stored", "upright"])
def test_boxes_cover_their_objects_under_every_exif_turn(suffix, frame, tmp_path):
    expected = {}
    for orientation in range(1, 9):
        shown = marked_image(tmp_path / f"{orientation}.{suffix}", orientation)
        size = (20, 40) if frame == "upright" and orientation > 4 else (40, 20)
        box = shown if frame == "upright" else (4, 2, 20, 10)
        write_text(tmp_path / f"{orientation}.xml", voc_text("", size, [("cat", *box)]))
        expected[f"{orientation}.{suffix}"] = [(0, *shown)]
    assert read_back(tmp_path) == {"all": expected}
    assert f"annotated {'as stored' if frame == 'stored' else 'upright'} in the data: 3" in remarks_on(tmp_path)


def test_keypoints_turn_with_their_box(tmp_path):
    write_coco(tmp_path, one_image((0, 4, 2, 20, 10, 4, 2, 2, 0, 0, 0)))
    shown = marked_image(tmp_path / "train2017/train0.png", 6)
    assert read_back(tmp_path)["train"] == {"train0.png": [(0, *shown, 18, 4, 2, 0, 0, 0)]}


def test_exif_after_the_pixels_of_a_png(tmp_path):
    image = write_voc(tmp_path, one_image((0, 4, 2, 20, 10))) / "JPEGImages/train0.png"
    shown = marked_image(image, 6)
    content = image.read_bytes()
    start, end = content.index(b"eXIf") - 4, content.index(b"IDAT") - 4
    image.write_bytes(content[:start] + content[end:-12] + content[start:end] + content[-12:])
    assert read_back(tmp_path)["train"] == {"train0.png": [(0, *shown)]}


@every_format
def test_no_image_is_decoded(write, tmp_path, monkeypatch):
    path = write(tmp_path)
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("decoded"))
    assert len(read(path)["train"]) == 3


@pytest.mark.parametrize("write", [write_coco, write_voc])
def test_an_image_of_another_size_than_stated(write, tmp_path):
    image = next(write(tmp_path, one_image((0, 4, 2, 20, 10))).rglob("*.png"))
    write_image(image, (20, 10))
    assert read_back(tmp_path)["train"] == {"train0.png": [(0, 2, 1, 10, 5)]}
    assert "resized" in remarks_on(tmp_path)
    write_image(image, (20, 40))  # turned by a tool that dropped the EXIF data
    with pytest.raises(IRError, match=r"size 40x20, but .*train0.png' has 20x40"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("write", "name"),
    [
        *zip(WRITERS.values(), WRITERS, strict=True),
        (partial(write_yolo, images="{}", labels="{}"), "YOLO"),
        (partial(write_coco, images="batch_{}_of_2", file="{}.json"), "COCO"),
        (partial(write_voc, images="{}/day", annotations="{}/day", lists=False), "Pascal VOC"),
    ],
)
def test_a_classifier_refuses_boxes(write, name, tmp_path, capsys):
    write(tmp_path / "data")
    code, _, error = run_command(
        capsys, "finetune", classifier(tmp_path / "m.xml"), tmp_path / "data", "-o", tmp_path / "o"
    )
    assert code != 0
    assert f"boxes in the {name} format, for detection" in " ".join(error.split())


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("all.json", '[{"file": "red/0.png", "bbox": [1, 2, 3, 4]}]', "all.json' has no list of `images`"),
        ("red/0.txt", "0 12 30 44 50", "0.txt', line 1: .*pixels"),
        ("red/0.txt", "0 0,5 0,5 0,2 0,2", "0.txt', line 1: .*not all numbers"),
        ("boxes/0.txt", "0 0.5 0.5 0.2 0.2", "no boxes in the YOLO format.*labels/ beside images/"),
        ("x.xml", "<annotation><object><bndbox></bndbox></object></annotation>", "x.xml' has no image"),
    ],
)
def test_folders_with_unreadable_boxes_are_no_classes(file, text, message, tmp_path):
    write_text(class_folders(tmp_path, ("red", "blue"), count=1) / file, text)
    with pytest.raises(IRError, match=message):
        read(tmp_path)


def test_class_folders_may_have_other_files(tmp_path):
    class_folders(tmp_path, ("red", "blue"), count=1)
    write_text(tmp_path / "data.yaml", "train: /old/train\nnames: [red, blue]")
    write_text(tmp_path / "red/0.txt", "a caption")
    write_text(tmp_path / "info.json", '{"images": 2}')
    assert read(tmp_path)["all"].targets[0].names() == ["blue", "red"]


def test_a_detector_gets_the_boxes_of_data_that_has_masks_too(tmp_path):
    for image in (write_voc(tmp_path) / "JPEGImages").iterdir():
        write_image(tmp_path / "SegmentationClass" / image.name)
    assert read(tmp_path)["all"].targets[0].kind == "masks"
    assert read_back(tmp_path, prefer="boxes") == EXPECTED
