"""What `ovtorch finetune` achieves on published files, scored in the runtime from the saved file on a test part.

Usage: python -m benchmarks.tasks [--no-augment | --augment] [--seed N] [NAME ...]

The IRs and the photos of blood cells, BCCD, come from $OVTORCH_TEST_DATA. The other images are Fashion-MNIST.
"""

import argparse
import csv
import os
import tarfile
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov
import torch
from lxml import etree
from PIL import Image, ImageDraw

import ovtorch
from benchmarks.fashion import CLASSES, fashion
from ovtorch.train.command.workflow import Job, finetune_file
from tests import pretrained
from tests.conversion import convert

SHARED = Path(os.environ.get("OVTORCH_TEST_DATA", ""))
CELLS = ("background", "RBC", "WBC", "Platelets")


def published(name: str) -> Path:
    return SHARED / "real-irs" / "runnable" / f"{name}.xml"


def write(image: Image.Image, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def clothes(split: str, count: int) -> list[tuple[Image.Image, int]]:
    images, classes = fashion("train" if split == "train" else "t10k", count)
    return [(Image.fromarray(image[0].numpy()), int(each)) for image, each in zip(images, classes, strict=True)]


def class_folders(folder: Path, examples: Iterable[tuple[Image.Image, int]]) -> None:
    for number, (image, each) in enumerate(examples):
        write(image, folder / CLASSES[each] / f"{folder.name}{number}.png")


def table(folder: Path, header: Sequence[str], examples: Iterable[tuple[Image.Image, Sequence[Any]]]) -> None:
    folder.mkdir(parents=True)
    with (folder / "targets.csv").open("w", newline="") as file:
        (rows := csv.writer(file)).writerow(["image", *header])
        for number, (image, targets) in enumerate(examples):
            write(image, folder / (name := f"{folder.name}{number}.png"))
            rows.writerow([name, *targets])


def resnet(folder: Path) -> Path:
    example, shapes = torch.rand(2, 3, 56, 56), {"x": [-1, 3, 56, 56]}
    ov.save_model(convert(pretrained.stock("resnet18"), [example], shapes, ["logits"]), path := folder / "resnet.xml")
    return path


def resnet_100(data: Path, random: np.random.Generator) -> Path:
    """Ten images of each class."""
    pool = clothes("train", 3000)
    pool = [pool[index] for index in random.permutation(len(pool))]
    class_folders(data / "train", (pair for each in range(10) for pair in [p for p in pool if p[1] == each][:10]))
    class_folders(data / "test", clothes("test", 1000))
    return resnet(data.parent)


def resnet_3200(data: Path, random: np.random.Generator) -> Path:
    for split, count in (("train", 3200), ("test", 1000)):
        class_folders(data / split, clothes(split, count))
    return resnet(data.parent)


def classification(data: Path, random: np.random.Generator) -> Path:
    for split, count in (("train", 1600), ("test", 1000)):
        class_folders(data / split, clothes(split, count))
    return published("open-closed-eye-0001-fp16-v11")


def multi_label(data: Path, random: np.random.Generator) -> Path:
    """Two items side by side."""

    def examples(items: list[tuple[Image.Image, int]]) -> Iterable[tuple[Image.Image, list[int]]]:
        for (left, first), (right, second) in zip(items[::2], items[1::2], strict=True):
            yield Image.fromarray(np.hstack([left, right])), [int(each in (first, second)) for each in range(10)]

    for split in ("train", "test"):
        table(data / split, CLASSES, examples(clothes(split, 1000)))
    return published("landmarks-regression-retail-0009-fp16-v11")


def landmarks(data: Path, random: np.random.Generator) -> Path:
    """The corners and the centre of an item that lies anywhere on a larger image."""

    def example(item: Image.Image) -> tuple[Image.Image, Sequence[float]]:
        (image := Image.new("L", (48, 48))).paste(item, tuple(corner := random.integers(21, size=2)))
        return image, ((corner + np.array([[0, 0], [28, 0], [14, 14], [0, 28], [28, 28]])) / 48).ravel().tolist()

    header = [f"{axis}{point}" for point in range(5) for axis in "xy"]
    for split, count in (("train", 200), ("test", 500)):
        table(data / split, header, (example(item) for item, _ in clothes(split, count)))
    return published("landmarks-regression-retail-0009-fp16-v11")


def regression(data: Path, random: np.random.Generator) -> Path:
    """By how many degrees an item was turned. It trains one of three heads."""
    for split in ("train", "test"):
        angles = zip(clothes(split, 500), random.uniform(-30, 30, 500), strict=True)
        table(data / split, ["angle_r_fc"], ((item.rotate(angle), [angle]) for (item, _), angle in angles))
    return published("head-pose-estimation-adas-0001-int8-v10")


def segmentation(data: Path, random: np.random.Generator) -> Path:
    """Three kinds of blood cell. A cell's mask is the ellipse in its box."""
    with tarfile.open(SHARED / "detection" / "bccd-voc.tar.gz") as archive:
        archive.extractall(voc := data.parent / "voc", filter="data")
    for split, count in (("train", 40), ("test", 72)):
        for name in next(voc.rglob(f"{split}.txt")).read_text().split()[:count]:
            image = Image.open(next(voc.rglob(f"{name}.jpg")))
            pen = ImageDraw.Draw(mask := Image.new("L", image.size))
            cells = etree.parse(next(voc.rglob(f"{name}.xml"))).findall("object")
            for cell in sorted(cells, key=lambda cell: CELLS.index(cell.findtext("name"))):
                box = [int(cell.findtext(f"bndbox/{side}")) for side in ("xmin", "ymin", "xmax", "ymax")]
                pen.ellipse(box, CELLS.index(cell.findtext("name")))
            write(image.reduce(4), data / split / "images" / f"{name}.png")
            write(mask.resize((160, 120), Image.Resampling.NEAREST), data / split / "masks" / f"{name}.png")
    model = ovtorch.load(published("road-segmentation-adas-0001-fp32-v11"), shapes={"data": [1, 3, 128, 160]})
    ovtorch.save(model, path := data.parent / "road.xml")
    return path


CASES = {
    case.__name__: case
    for case in (classification, multi_label, landmarks, regression, segmentation, resnet_100, resnet_3200)
}


def measure(name: str, scratch: Path, seed: int, augment: bool | None) -> None:
    data, tuned = scratch / "data", scratch / "tuned.xml"
    model = CASES[name](data, np.random.default_rng(seed))
    summary = finetune_file(Job(model, data, tuned), seed=seed, augment=augment, progress=False)
    assert summary and summary["matches_runtime"]
    after = ovtorch.evaluate(tuned, data, runtime=True)
    before = summary["before"] if summary["new_head"] else ovtorch.evaluate(model, data, runtime=True)
    scores = (f"{metric} {before[metric]:.4f} -> {value:.4f}" for metric, value in after.items() if metric != "loss")
    remarks = {"new head": summary["new_head"], "augmented": "augmentation" in summary["choices"]}
    print(name, *scores, *filter(remarks.get, remarks), summary["drift"] or "", sep="   ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CASES))
    parser.add_argument("--augment", action=argparse.BooleanOptionalAction)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in options.names or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            measure(name, Path(scratch), options.seed, options.augment)


if __name__ == "__main__":
    main()
