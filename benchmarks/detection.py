"""What `ovtorch finetune` achieves on published detectors, scored in the runtime from the saved file on a test part.

Usage: python -m benchmarks.detection [--epochs N] [--seed N] [--peer] [--keep FOLDER] [NAME ...]

The IRs and the photos of blood cells, BCCD, come from $OVTORCH_TEST_DATA. `--peer` also runs Ultralytics' own trainer;
install it as .ci/run does. Both get one thread, and their processor time is that of the whole command.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_sample_images

import ovtorch
from benchmarks.fashion import CLASSES, fashion
from ovtorch.data.readers.layouts import read_data
from scripts.shapes import Example, scatter, shapes, write_data

SHARED = Path(os.environ.get("OVTORCH_TEST_DATA", ""))
COUNTS = {"train": 200, "val": 50, "test": 150}
CASES = {  # the model, the data and the size
    "yolov8n": ("detection/yolov8n-int8", "cells", "320x320"),
    "yolov8n-clothes": ("detection/yolov8n-int8", "clothes", "192x192"),
    "yolo26n": ("detection/yolo26n-int8", "cells", "320x320"),
    "pose": ("detection/buff-yolo11-pose-int8", "arrows", "192x192"),
    "ssd-int8": ("real-irs/runnable/face-detection-retail-0004-int8-v11.xml", "cells", "300x300"),
    "ssd": ("real-irs/runnable/face-detection-adas-0001-fp16-v11.xml", "cells", "240x320"),
}


def cells(folder: Path) -> Path:
    """BCCD's published split, in the format that both trainers read."""
    with tarfile.open(SHARED / "detection" / "bccd-voc.tar.gz") as archive:
        archive.extractall(folder / "voc", filter="data")
    parts = read_data(folder / "voc" / "BCCD", [], [])
    parts = {"train": parts["train"], "val": parts["validation"], "test": parts["test"]}
    pairs = (pair for part in parts.values() for pair in zip(part.inputs[0], part.targets[0].values, strict=True))

    def example(_: np.random.Generator) -> Example:
        path, objects = next(pairs)
        picture = Image.open(path)
        return picture, list(zip(objects.classes.tolist(), objects.boxes.reshape(-1, 2, 2) * picture.size, strict=True))

    counts = {split: len(part) for split, part in parts.items()}
    return write_data(folder, parts["train"].targets[0].categories.names, counts, example, suffix=".jpg")


def arrows(folder: Path) -> Path:
    return write_data(folder, ["arrow"], COUNTS, lambda random: shapes(random, ["arrow"], (320, 240)), (0, 3, 2, 1))


def clothes(folder: Path) -> Path:
    """Fashion-MNIST's articles, tinted, on pieces of two photos."""
    articles = zip(*fashion("train", 5000), strict=True)
    photos = [Image.fromarray(photo) for photo in load_sample_images().images]

    def example(random: np.random.Generator) -> Example:
        left, top = random.integers(0, (320, 187))
        picture, objects = photos[random.integers(2)].crop((left, top, left + 320, top + 240)), []
        for centre, radius in scatter(random, picture.size, 8):
            pixels, kind = next(articles)
            grey = Image.fromarray(pixels[0].numpy()).resize([round(2 * radius)] * 2, Image.Resampling.BICUBIC)
            mask, corner = grey.point(lambda level: 255 * (level > 20)), (centre - radius).round().astype(int)
            tinted = (np.asarray(grey)[..., None] * random.uniform(0.4, 1, 3)).astype(np.uint8)
            picture.paste(Image.fromarray(tinted), tuple(corner), mask)
            objects.append((int(kind), np.reshape(mask.getbbox(), (2, 2)) + corner))
        return picture, objects

    return write_data(folder, CLASSES, COUNTS, example, suffix=".jpg")


def processor_seconds(command: Sequence[object]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(list(map(str, command)), check=True, env=os.environ | {"OMP_NUM_THREADS": "1"}, stdout=sys.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def peer_weights(model: Path, data: Path, side: int, file: Path) -> None:
    """The file's weights as floats, with BatchNorm that is calibrated on the data, by Ultralytics' names."""
    floats = ovtorch.load(model, quantized="float", shapes={"x": [-1, 3, side, side]})
    pictures = [Image.open(path).resize((side, side)) for path in sorted(data.parent.glob("images/train/*"))[:32]]
    batch = torch.tensor(np.stack(pictures)).permute(0, 3, 1, 2) / 255
    weights = ovtorch.restore_batchnorm(floats, [batch]).state_dict()
    weights = {key.replace(".conv_bn.", ".bn."): value for key, value in weights.items()}
    for key in [key for key in weights if key.endswith(".conv.bias")]:
        weights[key.replace("conv.bias", "bn.running_mean")] -= weights.pop(key)
    torch.save(weights, file)


def report(name: str, tuned: Path, data: Path, seconds: float) -> None:
    scores = ovtorch.evaluate(tuned, data, split="test", runtime=True)
    by_class = {row["label"]: round(row["map50"], 3) for row in scores.by_class}
    figures = {key: round(value, 3) for key, value in scores.items()}
    print(json.dumps({"case": name, **figures, "seconds": round(seconds), "map50 by class": by_class}), flush=True)


def measure(name: str, folder: Path, epochs: int, seed: int, *, with_peer: bool) -> None:
    model, kind, size = CASES[name]
    data = {"cells": cells, "arrows": arrows, "clothes": clothes}[kind](folder / kind)
    tuned, options = folder / f"{name}_openvino_model", ["--size", size, "--epochs", epochs, "--seed", seed]
    command = [sys.executable, "-m", "ovtorch", "finetune", SHARED / model, data, "-o", tuned, *options]
    report(name, tuned, data, processor_seconds(command))
    if with_peer:
        side, start = int(size.partition("x")[0]), folder / "start.pt"
        peer_weights(SHARED / model, data, side, start)
        peer = [sys.executable, "-m", "tests.ultralytics_peer"]
        seconds = processor_seconds([*peer, "train", f"{name.partition('-')[0]}.yaml", start, data, side, epochs, seed])
        processor_seconds([*peer, "export", best := folder / "peer" / "weights" / "best.pt", side])
        report(f"{name} by Ultralytics", best.with_name("best_openvino_model"), data, seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--epochs", type=int, default=15)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--peer", action="store_true")
    parser.add_argument("--keep", type=Path, help="where the data and the tuned files stay")
    arguments = parser.parse_args()
    for each in arguments.names:
        with tempfile.TemporaryDirectory() as scratch:
            with_peer = arguments.peer and each.startswith("yolo")
            measure(
                each,
                (arguments.keep or Path(scratch)).absolute(),
                arguments.epochs,
                arguments.seed,
                with_peer=with_peer,
            )
