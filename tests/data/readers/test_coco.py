import json
import shutil
from contextlib import contextmanager

import pytest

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
    write_coco,
    write_image,
    write_text,
)
from tests.data.readers.samples import read

TRAIN_FILE = "annotations/instances_train2017.json"


@contextmanager
def edited(path):
    document = json.loads(path.read_text())
    yield document
    path.write_text(json.dumps(document))


@pytest.mark.parametrize(
    ("images", "file"),
    [
        ("{}2017", "annotations/instances_{}2017.json"),
        ("{}", "{}/_annotations.coco.json"),
        ("images/{}", "annotations/instances_{}.json"),
        ("{}/data", "{}/labels.json"),
        ("images", "{}.json"),
    ],
)
def test_layouts(images, file, tmp_path):
    write_coco(tmp_path, images=images, file=file)
    assert read_back(tmp_path) == EXPECTED
    assert read_back(tmp_path / file.format("train")) == {"all": TRAIN}


def test_the_same_names_in_each_split(tmp_path):
    write_coco(tmp_path)
    (tmp_path / "val2017/val0.png").rename(tmp_path / "val2017/train1.png")
    with edited(tmp_path / "annotations/instances_val2017.json") as document:
        document["images"][0]["file_name"] = "train1.png"
    assert read_back(tmp_path) == {"train": TRAIN, "validation": {"train1.png": PARTS["val"][0][1]}}
    assert read_back(tmp_path / TRAIN_FILE) == {"all": TRAIN}


@pytest.mark.parametrize("prefix", ["images/", "images\\", "/data/upload/1/", "../../media/upload/1/"])
def test_label_studio(prefix, tmp_path):
    write_coco(tmp_path, {"train": PARTS["train"]}, images="images", file="result.json")
    write_image(tmp_path / "images/extra.png")
    with edited(tmp_path / "result.json") as document:
        for image in document["images"]:
            image |= {"file_name": prefix + image["file_name"], "width": None, "height": None}
    assert read_back(tmp_path) == {"all": TRAIN}
    assert "extra.png" in remarks_on(tmp_path)


@pytest.mark.parametrize("group", ["pets", "dog"])
def test_roboflows_group_is_no_class(group, tmp_path):
    for path in write_coco(tmp_path).rglob("*.json"):
        with edited(path) as document:
            classes = [category | {"supercategory": group} for category in document["categories"]]
            document["categories"] = [{"id": 0, "name": group, "supercategory": "none"}, *classes]
    assert categories_of(tmp_path) == Categories(NAMES)
    assert read_back(tmp_path) == EXPECTED


def test_ids_may_have_gaps_and_differ_between_files(tmp_path):
    write_coco(tmp_path, file="{}.json")
    for split, ids in {"train": {1: 9, 2: 10}, "val": {1: 5, 2: 0}}.items():
        with edited(tmp_path / f"{split}.json") as document:
            document["categories"] = [each | {"id": ids[each["id"]]} for each in reversed(document["categories"])]
            for each in document["annotations"]:
                each |= {"category_id": float(ids[each["category_id"]]), "image_id": str(each["image_id"])}
    assert categories_of(tmp_path) == Categories(NAMES)
    assert read_back(tmp_path) == EXPECTED


def test_crowds_and_polygons(tmp_path):
    with edited(write_coco(tmp_path) / TRAIN_FILE) as document:
        document["annotations"][0] |= {"bbox": [], "segmentation": [[4, 2, 9, 2, 9, 9], [20, 10, 15, 5, 18, 3]]}
        document["annotations"][1] |= {"iscrowd": 1, "segmentation": {"counts": "abc", "size": [20, 40]}}
        document["annotations"].reverse()
    assert read_back(tmp_path)["train"]["train0.png"] == TRAIN["train0.png"][::-1]
    assert read(tmp_path)["train"].targets[0].values[0].ignored.tolist() == [True, False]
    assert "polygons taken as their bounds in the train part: 1" in remarks_on(tmp_path)


@pytest.mark.parametrize(
    ("points", "flips"),
    [
        (["nose", "left_eye", "right_eye"], (0, 2, 1)),
        (["TopLeft", "middle", "TopRight"], (2, 1, 0)),
        (["r_ear", "l_ear", "tail"], (1, 0, 2)),
        (["left_eye", "nose", "tail"], None),
        (["1", "2", "3"], None),
        ([], None),
    ],
)
def test_keypoints(points, flips, tmp_path):
    objects = [(0, 4, 2, 20, 10, 8, 4, 2, 0, 0, 0, 12, 6, 1), (1, 4, 2, 20, 10)]
    write_coco(tmp_path, {"train": [((40, 20), objects)]}, points=points)
    assert read_back(tmp_path)["train"]["train0.png"] == [objects[0], objects[1] + (0,) * 9]
    assert categories_of(tmp_path) == Categories(NAMES, keypoints=3, flips=flips)


def test_the_files_of_coco_itself(tmp_path):
    people = {split: [((40, 20), [(0, 4, 2, 20, 10, 8, 4, 2)])] for split in PARTS}
    write_coco(tmp_path, people, ["person"], file="annotations/person_keypoints_{}2017.json")
    write_coco(tmp_path)
    write_text(tmp_path / "annotations/captions_train2017.json", '{"images": [], "annotations": [{"caption": "a"}]}')
    assert read_back(tmp_path, prefer="boxes") == EXPECTED
    assert categories_of(tmp_path, prefer="keypoints") == Categories(("person",), keypoints=1)
    shutil.copy(tmp_path / TRAIN_FILE, tmp_path / "annotations/instances_train2014.json")
    with pytest.raises(IRError, match="could each hold the boxes"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("annotations", {"category_id": 7}, "annotation 2: no category has its category_id 7"),
        ("annotations", {"image_id": 7}, "annotation 2: no image has its image_id 7"),
        ("annotations", {"bbox": [1, 2, 3]}, "annotation 2: it is malformed"),
        ("annotations", {"bbox": [1, 2, 3, None]}, "annotation 2: it is malformed"),
        ("annotations", {"bbox": None}, "annotation 2: it has neither"),
        ("annotations", {"bbox": [1, 2, 3, float("inf")]}, "annotation 2: a coordinate is no finite"),
        ("annotations", {"keypoints": [1, 2]}, "annotation 2: its `keypoints` are 2 numbers"),
        ("images", {"file_name": "gone.png"}, "image 1: there is no image 'gone.png'"),
        ("images", {"file_name": "train0.png", "width": 0}, "image 1: .* is annotated twice"),
        ("images", {"file_name": None}, "image 1: it is malformed"),
        ("images", {"id": 0}, "image 0: another one has the same id"),
        ("categories", {"name": None}, "category 2: its name is empty"),
        ("categories", {"id": 1}, "category 1: another one has the same id"),
    ],
)
def test_a_wrong_entry(key, change, message, tmp_path):
    with edited(write_coco(tmp_path) / TRAIN_FILE) as document:
        document[key][1] |= change
    with pytest.raises(IRError, match=f"train2017.json', {message}"):
        read(tmp_path)


@pytest.mark.parametrize("length", [0, 300])
def test_a_file_that_is_cut_short(length, tmp_path):
    path = write_coco(tmp_path) / TRAIN_FILE
    path.write_text(path.read_text()[:length])
    with pytest.raises(IRError, match=r"train2017.json' is broken JSON.*line 1"):
        read(tmp_path)


def test_a_name_in_two_spellings_is_one_class(tmp_path):
    write_coco(tmp_path, {"train": PARTS["train"]}, ["cat", "caf\u00e9"])
    write_coco(tmp_path, {"val": PARTS["val"]}, [" cat ", "cafe\u0301"])
    assert categories_of(tmp_path).names == ("cat", "caf\u00e9")
