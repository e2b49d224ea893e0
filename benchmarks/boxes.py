"""How the time and memory for reading boxes grow with the data: `python -m benchmarks.boxes [IMAGES ...]`."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.scaling import measured
from ovtorch.data.readers.layouts import read_data
from tests.data.readers.box_samples import write_coco, write_voc, write_yolo
from tests.processes import in_child

WRITERS = {"YOLO": write_yolo, "COCO": write_coco, "VOC": write_voc}
EXAMPLE = ((16, 16), [(index % 2, index, index, index + 8, index + 8) for index in range(7)])  # COCO averages seven


def measure(folder: Path, title: str) -> None:
    with measured(title):
        read_data(folder, (), (), prefer="boxes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=int, nargs="*", default=[10_000, 100_000])
    counts = parser.parse_args().images
    for name, write in WRITERS.items():
        for count in counts:
            with tempfile.TemporaryDirectory() as folder:
                parts = {"train": [EXAMPLE] * (count - count // 10), "val": [EXAMPLE] * (count // 10)}
                # Each in a process of its own, so that none reuses the memory of another.
                in_child(partial(write, Path(folder), parts))
                in_child(partial(measure, Path(folder), f"{name}, {count:,} images"))


if __name__ == "__main__":
    main()
