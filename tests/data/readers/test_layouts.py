from itertools import pairwise

import pytest

from ovtorch import IRError
from ovtorch.data.readers.files import images_in, natural
from tests.data.readers.samples import examples, read, write


def classes(root):
    return {split: part.targets[0].names() for split, part in read(root, output=(1, 2, 1, 1)).items()}


@pytest.mark.parametrize(
    "names",
    [
        ("Training", "valid", "Testing"),
        ("train", "dev", "test"),
        ("TRAIN", "Validation", "evaluation"),
        ("seg_train/seg_train", "seg_val/seg_val", "seg_test/seg_test"),
        ("training_set", "valSet", "test-data"),
        ("train2017", "val2017", "test2017"),
        ("all/train", "all/val", "all/test"),
    ],
)
def test_splits_in_usual_spellings(names, tmp_path):
    train, validation, test = names
    write(tmp_path, f"{train}/a/1.png {train}/b/1.png {validation}/b/1.png {test}/a/1.png")
    assert classes(tmp_path) == {"train": ["a", "b"], "validation": ["b"], "test": ["a"]}


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("car/1.png train/1.png", ["car", "train"]),
        ("bullet_train/1.png test_tube/1.png", ["bullet_train", "test_tube"]),
        ("pets/cat/1.png pets/dog/1.png readme.txt pets/.git/1.png __MACOSX/1.png", ["cat", "dog"]),
        ("images/cat/1.png images/dog/1.png meta/classes.txt", ["cat", "dog"]),
        ("cat/film1/1.png dog/film2/1.png", ["cat", "dog"]),
        ("class10/1.png class2/1.png preview.png stray.csv", ["class2", "class10"]),
        ("mask/1.png no_mask/1.png", ["mask", "no_mask"]),
        ("A/1.png B/1.png C/1.png", ["A", "B", "C"]),
        ("blur/1.png sharp/1.png", ["blur", "sharp"]),
        ("cat/1.png", ["cat"]),
    ],
)
def test_class_folders(paths, expected, tmp_path):
    assert classes(write(tmp_path, paths)) == {"all": expected}


@pytest.mark.parametrize("test", ["test/1.png", "test/test/1.png", "test/images/1.png", "test/unknown/1.png"])
def test_a_test_part_without_targets_is_left_out(test, tmp_path):
    parts = read(write(tmp_path, f"train/a/1.png train/b/1.png {test}"))
    assert list(parts) == ["train"]
    assert parts["train"].remarks == ("the test part has no targets, and is left out",)


def test_a_folder_beside_the_splits_is_named(tmp_path):
    parts = read(write(tmp_path, "seg_train/a/1.png seg_train/b/1.png seg_test/a/2.png seg_pred/3.png"), output=(1, 2))
    assert (list(parts), parts["train"].remarks) == (["train", "test"], ("in no split, and left out: 'seg_pred'",))


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ("notes.txt", "found no examples"),
        ("1.png 2.png", "images without targets"),
        ("images/1.png", "images without targets"),
        ("train/1.png test/1.png", "images without targets"),
        ("train/a/1.png train/b/1.png val/1.png", "val' has images without targets"),
        ("car/1.png test/1.png train/1.png", "the splits 'train', 'test' among other folders of images, 'car'"),
        ("cat/1.png dog/1.png val/cat/1.png", "the splits 'val' among"),
        ("cat/1.png dog/1.png train/cat/1.png", "the splits 'train' among"),
        ("cat/train/1.png cat/test/2.png dog/train/3.png", "'test', 'train' inside 'cat'"),
        ("train/a/1.png val/a/2.png dev/a/3.png", "could each be the validation part"),
        ("a/1.png b/x/1.png c/1.png", "mixed depths"),
        ("1.png 2.png cat/3.png dog/4.png", "mixed depths"),
        ("north/cat/1.png north/dog/1.png south/cat/2.png south/dog/2.png", "two levels"),
        ("images/a/1.png images/b/1.png labels/a/1.txt", "'images' beside 'labels'"),
        ("images/a/1.png images/b/1.png annotations/all.json", "'images' beside 'annotations'"),
        ("images/1.png depth/1.png", "'images', which is no name for a class, beside 'depth'"),
        ("one/images/1.png one/masks/1.png two/images/2.png two/masks/2.png", "inside 'one'"),
        ("images/1.png images/2.png masks/1.png", "no mask for .*2.png"),
        ("images/1.png masks/1.png masks/1.bmp", "belong to the same image"),
        ("input/1.png target/2.png", "no target for .*1.png"),
        ("LR/X2/1x2.png LR/X4/1x4.png HR/1.png", "X2', .*X4' could each be"),
        ("train/images/1.png train/masks/1.png val/a/2.png", "but the validation part has a folder for one class"),
    ],
)
def test_other_layouts_are_refused_with_what_was_found(paths, message, tmp_path):
    with pytest.raises(IRError, match=message):
        read(write(tmp_path, paths))


@pytest.mark.parametrize(
    ("image", "target", "kind"),
    [
        ("images/1.jpg", "masks/1_mask.png", "masks"),
        ("images/1.jpg", "labels/1.png", "masks"),
        ("JPEGImages/a/1.jpg", "SegmentationClass/a/1.png", "masks"),
        ("input/1.png", "target/1.png", "images"),
        ("LR/1_LR.png", "HR/1_HR.png", "images"),
        ("LR_bicubic/X4/0001x4.png", "HR/0001.png", "images"),
        ("low/1.png", "high/1.png", "images"),
        ("noisy/1.png", "clean/1.png", "images"),
        ("blur/1.png", "sharp/1.png", "images"),
        ("A/1_A.png", "B/1_B.png", "images"),
    ],
)
def test_paired_folders(image, target, kind, tmp_path):
    assert examples(write(tmp_path, f"{image} {target}")) == {"all": [f"{image} {target}"]}
    assert read(tmp_path)["all"].targets[0].kind == kind


@pytest.mark.parametrize(
    "form",
    [
        "{0}/images/1.png {0}/masks/1.png",
        "images/{0}/1.png masks/{0}/1.png",
        "images/{0}/{0}1.png masks/{0}1.png",
        "{0}_images/1.png {0}_masks/1.png",
        "{0}/1.png {0}_labels/1.png",
        "{0}A/1.png {0}B/1.png",
        "DIV2K_{0}_LR_bicubic/X2/1x2.png DIV2K_{0}_HR/1.png",
    ],
)
def test_pairs_in_parts(form, tmp_path):
    expected = {"train": [form.format("train")], "validation": [form.format("valid")], "test": [form.format("test")]}
    assert examples(write(tmp_path, " ".join(lines[0] for lines in expected.values()))) == expected


def test_folders_whose_files_differ_are_no_pair(tmp_path):
    assert examples(write(tmp_path, "low/1.png high/2.png")) == {"all": ["high/2.png high", "low/1.png low"]}


def test_test_images_without_masks_are_left_out(tmp_path):
    write(tmp_path, "images/train/1.png images/test/1.png masks/train/1.png")
    assert examples(tmp_path) == {"train": ["images/train/1.png masks/train/1.png"]}


def test_a_copy_of_a_test_image_is_not_trained_on(tmp_path):
    files = {"train/a/1.png": "one", "train/a/2.png": "two", "test/a/1.png": "one", "test/a/2.png": "owt"}
    assert examples(write(tmp_path, "", files)) == {
        "train": ["train/a/2.png a"],
        "test": ["test/a/1.png a", "test/a/2.png a"],
    }
    (tmp_path / "test/a/2.png").write_text("two")
    with pytest.raises(IRError, match="every image of the train part is in two splits"):
        read(tmp_path)


def test_a_link_into_another_split_is_refused(tmp_path):
    write(tmp_path, "train/a/1.png train/a/2.png val/a/3.png")
    (tmp_path / "val/a/4.png").symlink_to(tmp_path / "train/a/1.png")
    with pytest.raises(IRError, match=r"1\.png' is in two splits, train and validation"):
        read(tmp_path)


def test_columns_need_a_table(tmp_path):
    with pytest.raises(IRError, match="no table to take the columns 'x' from"):
        read(write(tmp_path, "cat/1.png dog/1.png"), "x")


def test_a_link_that_leads_back_up_is_not_followed(tmp_path):
    write(tmp_path, "a/1.png")
    (tmp_path / "a/up").symlink_to(tmp_path)
    assert images_in(tmp_path) == [str(tmp_path / "a/1.png")]


def test_natural_order():
    names = ["0", "9", "10", "a", "A2", "a010", "a11", "a b", "b"]
    assert all(natural(first) < natural(second) for first, second in pairwise(names))
