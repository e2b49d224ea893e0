import numpy as np
import pytest
import torch

import ovtorch
from ovtorch import IRError
from ovtorch.train.datasets.examples import Examples, hold_out, image_format
from ovtorch.train.datasets.finding import find_examples
from ovtorch.train.datasets.targets import choose_encoding
from tests.train.samples import DIGITS, class_folders


@pytest.fixture(scope="module")
def model():
    return ovtorch.load(DIGITS)


def examples(path, model, new_head=None):
    listings = [listing for listing in find_examples(path, model) if listing]
    image = image_format(listings, model, {})
    return Examples(listings[0], model, image, choose_encoding(listings, model, image, None, new_head))


def touch(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()
    return root


@pytest.mark.parametrize(
    ("paths", "train", "validation"),
    [
        (["Train/a/1.png", "Train/b/x/1.png", "VAL/b/1.png", "test/a/1.png"], ["a", "b"], ["b"]),
        (["train/a/1.png", "train/b/1.png"], ["a", "b"], None),
        (["car/1.png", "train/1.png"], ["car", "train"], None),
        (["car/1.png", "test/1.png", "train/1.png"], ["car", "test", "train"], None),
        (["pets/cat/1.png", "pets/dog/1.png", "readme.txt"], ["cat", "dog"], None),
    ],
)
def test_parts_and_classes(paths, train, validation, model, tmp_path):
    first, second = find_examples(touch(tmp_path, *paths), model)
    assert (first.targets, second and second.targets) == (train, validation)


@pytest.mark.parametrize("form", ["{part}/{kind}/1.png", "{kind}/{part}/1.png"])
def test_masks_in_parts(form, model, tmp_path):
    touch(tmp_path, *(form.format(part=part, kind=kind) for part in ("train", "val") for kind in ("images", "masks")))
    found = [listing.targets for listing in find_examples(tmp_path, model)]
    assert found == [[str(tmp_path / form.format(part=part, kind="masks"))] for part in ("train", "val")]


@pytest.mark.parametrize(
    ("paths", "message"),
    [(["images/1.png", "images/2.png", "masks/1.png"], "no mask for .*2.png"), (["1.png"], "found no examples")],
)
def test_missing_targets_are_named(paths, message, model, tmp_path):
    with pytest.raises(IRError, match=message):
        find_examples(touch(tmp_path, *paths), model)


@pytest.mark.parametrize(
    ("names", "new_head", "outputs", "classes"),
    [
        (["class10", "class2"], None, 2, [0, 1]),
        (["07", "Three"], False, None, [7, 3]),
        (["Sea lion", "sea_lion.", "walrus"], None, 2, [0, 0]),
    ],
)
def test_classes_become_indices(names, new_head, outputs, classes, model, tmp_path):
    found = examples(class_folders(tmp_path, names, count=1), model, new_head)
    assert (found.encoding.new_head, [found[0][1], found[1][1]]) == (outputs, classes)


def test_the_validation_part_has_every_class_and_no_training_example(model, tmp_path):
    train, validation = hold_out(examples(class_folders(tmp_path), model), seed=0)
    assert [validation[index][1] for index in range(len(validation))] == [0, 0, 1, 1, 2, 2]
    assert sorted([*train.indices, *validation.indices]) == list(range(30))


PIXELS, CLASSES = np.arange(640).reshape(10, 8, 8).astype(np.uint8), np.arange(10)


@pytest.mark.parametrize(
    "arrays",
    [
        {"x": PIXELS[:, None] / 255, "y": CLASSES},
        {"X": PIXELS / 255, "Y": CLASSES[:, None].astype(np.float32)},
        {"image": PIXELS, "labels": CLASSES.astype(str)},
        {"arr_0": PIXELS[..., None], "arr_1": CLASSES},
        {"image": PIXELS[:, None], "logits": CLASSES},
        {"x_train": PIXELS, "y_train": CLASSES, "x_test": PIXELS[:2], "y_test": CLASSES[:2]},
        {"x": PIXELS, "y": CLASSES, "val_x": PIXELS[:2], "val_y": CLASSES[:2]},
    ],
)
def test_archives_as_people_save_them(arrays, model, tmp_path):
    np.savez(tmp_path / "data.npz", **arrays)
    found = examples(tmp_path / "data.npz", model)
    (image,), target = found[3]
    torch.testing.assert_close(image.float(), torch.tensor(PIXELS[3:4]) / 255)
    assert (len(found), target, found.encoding.new_head) == (10, 3, None)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": PIXELS}, "the targets as 'y'"),
        ({"x": PIXELS, "y": CLASSES[:9]}, "'x': 10, 'y': 9"),
        ({"x": PIXELS, "y": np.where(CLASSES == 4, np.nan, 1)}, "row 4 of 'y'"),
        ({"x": PIXELS, "y": CLASSES.astype(object)}, "cannot read"),
    ],
)
def test_faulty_archives_are_named(arrays, message, model, tmp_path):
    np.savez(tmp_path / "data.npz", **arrays)
    with pytest.raises(IRError, match=message):
        find_examples(tmp_path / "data.npz", model)
