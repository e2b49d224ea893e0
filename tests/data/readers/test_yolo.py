import shutil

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
    write_image,
    write_text,
    write_yolo,
)
from tests.data.readers.samples import read

NAMED = "\nnames: [cat, dog]"


def with_config(root, text, name="data.yaml", **folders):
    write_yolo(root, **folders).unlink()
    return write_text(root / name, text)


@pytest.mark.parametrize(
    "text",
    [
        "train: images/train/\nval: ./images/val\ntest:",
        "path: ../datasets/pets\ntrain: images/train\nval: images/val\ntest: null",
        "path: {root}\ntrain: [images/train]\nvalidation: images/val",
        "path: /content/gone\ntrain: images/train\nvalid: images/val",
        "train: /home/test/pets/images/train\nval: C:\\Users\\me\\pets\\images\\val",
        "train: images/train\nval: images/val/val0.png\ndownload: touch {root}/ran",
        "train: images/train\nval: images/val\ndownload: !!python/object/apply:os.mkdir ['{root}/ran']",
    ],
)
def test_ways_to_name_the_folders(text, tmp_path):
    path = with_config(tmp_path, text.format(root=tmp_path) + NAMED, "pets.yml")
    assert read_back(path) == read_back(tmp_path) == EXPECTED
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("written", ["../sets/pets", "sets/pets"])
def test_a_config_outside_its_data(written, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = write_yolo(tmp_path / "sets/pets", path=written).read_text()
    assert read_back(write_text(tmp_path / "configs/pets.yaml", config)) == EXPECTED


def test_roboflow(tmp_path):
    text = "train: ../train/images\nval: ../val/images\ntest: ../test/images\nnc: 2\nroboflow:\n  version: 1" + NAMED
    path = with_config(tmp_path / "pets", text, images="{}/images", labels="{}/labels")
    write_image(tmp_path / "pets/images/other.png")
    assert read_back(path) == EXPECTED
    assert "there is no '../test/images'" in remarks_on(path)


@pytest.mark.parametrize("prefix", ["./", "", "data/", "/old/pets/", "D:\\pets\\"])
def test_lists_of_images(prefix, tmp_path):
    path = with_config(tmp_path, "train: [a.txt, b.txt]\nval: images/val" + NAMED)
    write_text(tmp_path / "a.txt", f"{prefix}images/train/train0.png\r\n\r\n{prefix}images/train/train1.png")
    write_text(tmp_path / "b.txt", f"\ufeff{prefix}images/train/train2.png\n{prefix}images/train/train0.png\n")
    assert read_back(path) == EXPECTED
    write_text(tmp_path / "b.txt", f"{prefix}images/train/train0.png\n")
    assert "left out: '" + str(tmp_path / "images/train/train2.png") in remarks_on(path)
    write_text(tmp_path / "b.txt", f"\n{prefix}images/train/gone.png\n")
    with pytest.raises(IRError, match=r"b.txt', line 2: there is no image"):
        read(path)


def test_validation_on_the_training_images_is_left_out(tmp_path):
    path = write_yolo(tmp_path, val="images/train")
    assert read_back(path) == {"train": TRAIN}
    assert "same images as the train part" in remarks_on(path)


@pytest.mark.parametrize(
    ("text", "categories"),
    [
        ("names: {1: dog, 0: cat}", Categories(NAMES)),
        ("names: [no, 007, null, traffic light]", Categories(("no", "007", "null", "traffic light"))),
        ("nc: 3", Categories(("0", "1", "2"), are_numbers=True)),
        ("", Categories(("0", "1"), are_numbers=True)),
        ("names: data/pets.names", Categories(NAMES)),
    ],
)
def test_names(text, categories, tmp_path):
    write_text(tmp_path / "pets.names", "cat\ndog\n\n")
    assert categories_of(with_config(tmp_path, f"train: images/train\n{text}")) == categories


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train: images/train\nnames: [cat", "line 2: broken YAML"),
        ("", "no `train`"),
        (NAMED, "no `train`"),
        ("- a list", "no `train`"),
        ("train: images/gone/\ndownload: x", "'images/gone/', which is not in.*Nothing is downloaded"),
        ("train: images/train\nval: val/images", "`val` names 'val/images'"),
        ("train: {a: b}", "nothing nested"),
        ("train: images/train\nnc: 3" + NAMED, "`nc` is 3, but there are 2"),
        ("train: images/train\nnc: 999999999", "`nc` is 999999999"),
        ("train: images/train\nnames: {1: cat, 2: dog}", "no class 0"),
        ("train: images/train\nnames: cat dog", "Write a list"),
        ("train: images/train\nkpt_shape: [2, 4]", "`kpt_shape` should be"),
        ("train: images/train\nkpt_shape: [2, 3]\nflip_idx: [1, 1]", "`flip_idx` should hold"),
    ],
)
def test_a_wrong_config(text, message, tmp_path):
    with pytest.raises(IRError, match=f"data.yaml'.*{message}"):
        read(with_config(tmp_path, text).parent)


def test_two_configs_in_a_folder(tmp_path):
    shutil.copy(write_yolo(tmp_path), tmp_path / "other.yaml")
    with pytest.raises(IRError, match=r"other.yaml' each describe"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2 0.5 0.5 0.2 0.2", "no class 2, as the ids are from 0 to 1"),
        ("-1 0.5 0.5 0.2 0.2", "no class -1"),
        ("0.5 0.5 0.2 0.2 1", "no class 0.5"),
        ("cat 0.5 0.5 0.2 0.2", "not all numbers"),
        ("0 20 10 8 4", "pixels"),
        ("0 0.5 0.5 0.2", "4 numbers"),
        ("0 0.5 0.5 0.2 0.2 0.93", "6 numbers"),
        ("0 0.5 0.5 0.2 0.2 0.4 0.4 2 0.6 0.6 2", "give `kpt_shape`"),
        ("0 0.5 nan 0.2 0.2", "no finite number"),
        ("0 0.1 0.1 nan 0.2 0.5 0.5", "no finite number"),
    ],
)
def test_a_wrong_line(line, message, tmp_path):
    write_text(write_yolo(tmp_path).parent / "labels/val/val0.txt", f"0 0.5 0.5 0.2 0.2\n\n{line}\n")
    with pytest.raises(IRError, match=f"val0.txt', line 3: .*{message}"):
        read(tmp_path)


def test_polygons_give_their_bounds(tmp_path):
    lines = "\ufeff1.0\t5e-1 .5 0.5 0.5 \r\n0 0.1 0.5 0.5 0.1 0.25 0.9 0 0.7 0.1 1\r\n"
    write_text(write_yolo(tmp_path).parent / "labels/val/val0.txt", lines)
    assert read_back(tmp_path)["validation"] == {"val0.png": [(1, 10, 5, 30, 15), (0, 0, 2, 20, 20)]}
    assert "polygons taken as their bounds in the validation part: 1" in remarks_on(tmp_path)


def test_images_without_labels_and_labels_without_images(tmp_path):
    path = write_yolo(tmp_path)
    (tmp_path / "labels/train/train2.txt").unlink()
    assert read_back(path) == EXPECTED
    assert "images without objects in the train part: 1" in remarks_on(path)
    (tmp_path / "images/train/train1.png").unlink()
    with pytest.raises(IRError, match=r"no image in .* for .*train1.txt"):
        read(path)
    shutil.rmtree(tmp_path / "labels")
    for given in (path, tmp_path):
        with pytest.raises(IRError, match="no boxes in the YOLO format"):
            read(given)


def test_labels_go_to_the_image_of_their_exact_name_first(tmp_path):
    for index, (image, label) in enumerate({"a.png": "a.txt", "A.png": "A.txt", "b.png": "B.PNG.TXT"}.items()):
        write_image(tmp_path / image)
        write_text(tmp_path / label, f"{index} 0.5 0.5 1 1")
    if len(list(tmp_path.iterdir())) < 6:
        pytest.skip("the file system ignores case")
    assert {name: rows[0][0] for name, rows in read_back(tmp_path)["all"].items()} == {
        "a.png": 0,
        "A.png": 1,
        "b.png": 2,
    }


def test_keypoints(tmp_path):
    parts = {"train": [((40, 20), [(0, 4, 2, 20, 10, 8, 4, 2, 9, 9, 0, 40.1, 5, 1, 50, 5, 2)])]}
    path = write_yolo(tmp_path, parts, flip_idx=[1, 0, 2, 3])
    assert read_back(path)["train"]["train0.png"] == [(0, 4, 2, 20, 10, 8, 4, 2, 0, 0, 0, 40, 5, 1, 0, 0, 0)]
    assert categories_of(path) == Categories(NAMES, keypoints=4, flips=(1, 0, 2, 3))
    assert "taken as not labelled in the train part: 1" in remarks_on(path)


def test_keypoints_without_visibility(tmp_path):
    path = write_yolo(tmp_path, {"train": [((40, 20), [])]}, kpt_shape=[3, 2])
    label = write_text(tmp_path / "labels/train/train0.txt", "0 0.5 0.5 1 1 0.1 0 -1 -1 0 0")
    assert read_back(path)["train"]["train0.png"] == [(0, 0, 0, 40, 20, 4, 0, 2, 0, 0, 0, 0, 0, 0)]
    assert categories_of(path).flips is None
    for line, message in {"0 0.5 0.5 1 1": "make 11", "0 0.5 0.5 1 1 4 4 8 8 9 9": "pixels"}.items():
        label.write_text(line)
        with pytest.raises(IRError, match=f"line 1: .*{message}"):
            read(path)


@pytest.mark.parametrize(
    ("images", "labels", "names"),
    [
        ("{}", "{}", "train/classes.txt"),
        ("{}", "{}", "train/_darknet.labels"),
        ("images/{}", "labels/{}", "classes.txt"),
        ("{}/Images", "{}/Annotations", "obj.names"),
    ],
)
def test_folders_without_a_config(images, labels, names, tmp_path):
    with_config(tmp_path, "cat\ndog\n", names, images=images, labels=labels)
    assert read_back(tmp_path) == EXPECTED
    assert categories_of(tmp_path) == Categories(NAMES)


def test_darknet_as_cvat_exports_it(tmp_path):
    with_config(tmp_path, "cat\ndog", "obj.names", images="obj_{}_data", labels="obj_{}_data")
    write_text(tmp_path / "train.txt", "".join(f"data/obj_train_data/{name}\n" for name in TRAIN))
    write_text(tmp_path / "valid.txt", "data/obj_val_data/val0.png")
    assert read_back(tmp_path) == EXPECTED


def test_one_folder_without_names(tmp_path):
    write_yolo(tmp_path, {"train": PARTS["train"]}, images="images", labels="labels").unlink()
    write_image(tmp_path / "runs/curve.png")
    assert read_back(tmp_path) == {"all": TRAIN}
    assert categories_of(tmp_path) == Categories(("0", "1"), are_numbers=True)
    assert "curve.png" in remarks_on(tmp_path)
