from pathlib import Path

import pytest

from ovtorch.data.readers.objects import Categories
from ovtorch.ir.errors import IRError
from tests.data.readers.box_samples import (
    EXPECTED,
    PARTS,
    TRAIN,
    categories_of,
    read_back,
    remarks_on,
    write_text,
    write_voc,
)
from tests.data.readers.samples import read


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("images", "annotations"),
    [("{}", "{}"), ("{}/images", "{}/xmls"), ("images/{}", "annotations/{}"), ("images/{}", "annotations")],
)
def test_splits_from_folders(images, annotations, tmp_path):
    write_voc(tmp_path, images=images, annotations=annotations, lists=False)
    next(tmp_path.rglob("train2.xml")).unlink()
    write_text(tmp_path / "model.xml", "<net/>")
    assert read_back(tmp_path) == EXPECTED


@pytest.mark.parametrize(
    "lists",
    [
        {"train": "T", "val": "V", "trainval": "TV"},
        {"trainval": "TV", "val": "V"},
        {"trainval": "TV", "Train": "T", "test": ""},
        {"train": "T", "val": "V", "train_train": "V", "train_val": "V", "cat_train": "V"},
    ],
)
def test_splits_from_lists(lists, tmp_path):
    write_voc(tmp_path, lists=False)
    (tmp_path / "Annotations/train2.xml").unlink()
    for name, text in lists.items():
        text = text.replace("T", "train0\r\ntrain1.png \r\ntrain2\r\n").replace("V", "val0\n")
        write_text(tmp_path / f"ImageSets/Main/{name}.txt", text)
    assert read_back(tmp_path) == EXPECTED


def test_two_years_and_a_test_list_without_files(tmp_path):
    write_voc(tmp_path / "VOC2007", {"trainval": PARTS["train"]})
    write_voc(tmp_path / "VOC2012", {"trainval": [((30, 30), [(1, 0, 0, 10, 10)])]})
    write_text(tmp_path / "VOC2012/ImageSets/Main/test.txt", "kept\nback\n")
    (part,) = read(tmp_path).values()
    assert [Path(image).parts[-3] for image in part.inputs[0]] == ["VOC2007"] * 3 + ["VOC2012"]
    assert [objects.classes.tolist() for objects in part.targets[0].values] == [[0, 1], [1], [], [1]]


def test_what_the_lists_lack_or_invent(tmp_path):
    listed = write_text(write_voc(tmp_path) / "ImageSets/Main/train.txt", "train0\n")
    assert "train1.xml" in remarks_on(tmp_path)
    listed.write_text("train0\ngone\n")
    with pytest.raises(IRError, match=r"train.txt', line 2: there is no image 'gone'"):
        read(tmp_path)


def test_the_files_name_counts_before_the_name_inside(tmp_path):
    write_voc(tmp_path, lists=False)
    edit(tmp_path / "Annotations/train0.xml", "train0.png", "val0.jpg")
    (tmp_path / "Annotations/val0.xml").rename(tmp_path / "Annotations/x.xml")
    assert read_back(tmp_path) == {"all": TRAIN | EXPECTED["validation"]}


def test_difficult_objects_parts_and_decimals(tmp_path):
    path = write_voc(tmp_path) / "Annotations/train0.xml"
    hand = "<part><name>hand</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"
    edit(path, "<name>cat</name>\n    <difficult>0", f"{hand}<name>\n cat </name><!-- hard --><difficult>1")
    edit(path, "<xmin>4<", "<xmin> 4.0 <")
    edit(path, "<width>40", "<width>0")
    assert read_back(tmp_path) == EXPECTED
    assert read(tmp_path)["train"].targets[0].values[0].ignored.tolist() == [True, False]


def test_names_are_sorted_and_shared_by_all_parts(tmp_path):
    edit(write_voc(tmp_path) / "Annotations/val0.xml", "dog", "ant &amp; bee")
    assert categories_of(tmp_path) == Categories(("ant & bee", "cat", "dog"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</object>", "", r"line \d+: broken XML"),
        ("<xmin>0", "<xmin>abc", "line 7: the object has no <bndbox>"),
        ("dog", "", "line 7: the object has no <name>"),
    ],
)
def test_a_wrong_file(old, new, message, tmp_path):
    edit(write_voc(tmp_path) / "Annotations/val0.xml", old, new)
    with pytest.raises(IRError, match=f"val0.xml', {message}"):
        read(tmp_path)


@pytest.mark.parametrize("definition", ['"dog"', 'SYSTEM "{}"'])
def test_entities_are_not_expanded(definition, tmp_path):
    path, other = write_voc(tmp_path) / "Annotations/val0.xml", write_text(tmp_path / "other.bin", "dog")
    edit(path, "dog", "&e;")
    edit(path, "<annotation>", f"<!DOCTYPE annotation [<!ENTITY e {definition.format(other)}>]><annotation>")
    with pytest.raises(IRError, match=r"val0.xml', line 8: entities are not expanded"):
        read(tmp_path)


@pytest.mark.parametrize(("annotations", "line"), [("Annotations/{}", "{1}"), ("JPEGImages/{}", "{0}/{1}")])
def test_lists_of_images_in_subfolders(annotations, line, tmp_path):
    write_voc(tmp_path, images="JPEGImages/{}", annotations=annotations)
    for path in (tmp_path / "ImageSets/Main").iterdir():
        path.write_text("\n".join(line.format(path.stem, name) for name in path.read_text().split()))
    assert read_back(tmp_path) == EXPECTED
