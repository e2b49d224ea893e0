"""Small data sets for detection, in each format.

The writers take `parts`, such as `{"train": [(image, objects), ...]}`. An image is an array or a (width, height), and
an object is `(class index, x1, y1, x2, y2)` in pixels, followed by x, y and visibility for each keypoint.
"""

import json
from pathlib import Path

import numpy as np
import yaml
from lxml import etree
from lxml.builder import E
from PIL import Image

from ovtorch.data.images import open_image
from ovtorch.data.readers.layouts import read_data

NAMES = ("cat", "dog")
PARTS = {
    "train": [((40, 20), [(0, 4, 2, 20, 10), (1, 10, 5, 40, 20)]), ((20, 40), [(1, 5, 10, 15, 30)]), ((40, 20), [])],
    "val": [((40, 20), [(1, 0, 0, 10, 10)])],
}


def write_image(path, image=(40, 20), orientation=1):
    """Returns the width and height as they are stored."""
    picture = Image.fromarray(image) if isinstance(image, np.ndarray) else Image.new("RGB", image, "grey")
    exif = Image.Exif()
    exif[0x0112] = orientation
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, **({"exif": exif} if orientation > 1 else {}))
    return picture.size


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def write_yolo(root, parts=PARTS, names=NAMES, *, images="images/{}", labels="labels/{}", **entries):
    """Returns the path of the data.yaml, which also gets `entries`, such as `flip_idx`."""
    config = {split: images.format(split) for split in parts} | {"names": list(names)}
    for split, examples in parts.items():
        for index, (image, objects) in enumerate(examples):
            size = write_image(root / images.format(split) / f"{split}{index}.png", image)
            lines = []
            for category, *values in objects:
                start, end = np.reshape(values[:4], (2, 2)) / size
                points = np.reshape(values[4:], (-1, 3)) / (*size, 1)
                numbers = (category, *(start + end) / 2, *end - start, *points.ravel())
                lines.append(" ".join(f"{number:g}" for number in numbers) + "\n")
                config |= {"kpt_shape": [len(points), 3]} if len(points) else {}
            write_text(root / labels.format(split) / f"{split}{index}.txt", "".join(lines))
    return write_text(root / "data.yaml", yaml.safe_dump(config | entries))


def write_coco(root, parts=PARTS, names=NAMES, *, images="{}2017", file="annotations/instances_{}2017.json", points=()):
    """Returns `root`. `points` are the names of the keypoints."""
    categories = [{"id": index + 1, "name": name, "keypoints": list(points)} for index, name in enumerate(names)]
    for split, examples in parts.items():
        entries, annotations = [], []
        for index, (image, objects) in enumerate(examples):
            width, height = write_image(root / images.format(split) / f"{split}{index}.png", image)
            entries.append({"id": index, "file_name": f"{split}{index}.png", "width": width, "height": height})
            for category, x1, y1, x2, y2, *keypoints in (map(float, each) for each in objects):
                ids = {"id": len(annotations) + 1, "image_id": index, "category_id": int(category) + 1}
                shape = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1), "iscrowd": 0}
                annotations.append(ids | shape | ({"keypoints": keypoints} if keypoints else {}))
        document = {"images": entries, "annotations": annotations, "categories": categories}
        write_text(root / file.format(split), json.dumps(document))
    return root


def write_voc(root, parts=PARTS, names=NAMES, *, images="JPEGImages", annotations="Annotations", lists=True):
    """Returns `root`. The folders may have a `{}` for the split."""
    for split, examples in parts.items():
        for index, (image, objects) in enumerate(examples):
            size = write_image(root / images.format(split) / f"{split}{index}.png", image)
            text = voc_text(f"{split}{index}.png", size, [(names[int(each[0])], *each[1:5]) for each in objects])
            write_text(root / annotations.format(split) / f"{split}{index}.xml", text)
        if lists:
            write_text(root / f"ImageSets/Main/{split}.txt", "".join(f"{split}{i}\n" for i in range(len(examples))))
    return root


def voc_text(filename, size, objects):
    """`objects` are `(name, x1, y1, x2, y2)`."""
    root = E.annotation(E.filename(filename), E.size(E.width(str(size[0])), E.height(str(size[1]))))
    for name, *corners in objects:
        box = map(E, ("xmin", "ymin", "xmax", "ymax"), map(str, corners))
        root.append(E.object(E.name(name), E.difficult("0"), E.bndbox(*box)))
    return etree.tostring(root, encoding="unicode", pretty_print=True)


def read_back(path, **options):
    """The data at `path` in the form of `parts`, with the names of the images, and pixels of the upright image."""

    def example(image, objects):
        size = open_image(image).size
        boxes, points = objects.boxes * (size * 2), objects.keypoints * (*size, 1)
        rows = (np.r_[c, box, own.ravel()].round(3) for c, box, own in zip(objects.classes, boxes, points, strict=True))
        return Path(image).name, [tuple(row.tolist()) for row in rows]

    parts = read_data(path, (), (), **options)
    return {split: dict(map(example, part.inputs[0], part.targets[0].values)) for split, part in parts.items()}


def categories_of(path, **options):
    (categories,) = {part.targets[0].categories for part in read_data(path, (), (), **options).values()}
    return categories


def remarks_on(path):
    return "\n".join(remark for part in read_data(path, (), ()).values() for remark in part.remarks)


TRAIN = {f"train{index}.png": objects for index, (_, objects) in enumerate(PARTS["train"])}
EXPECTED = {"train": TRAIN, "validation": {"val0.png": PARTS["val"][0][1]}}
