"""The peak memory of `ovtorch eval` at ten times the images, and the time of the intervals for many classes.

python benchmarks/evaluate.py
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import openvino as ov
import openvino.opset13 as ops
import torch
from PIL import Image

from ovtorch.tasks.classification import Classification
from ovtorch.tasks.head import Head
from ovtorch.tasks.multi_label import MultiLabel
from ovtorch.train.scoring import Evaluation

SIDE, EXAMPLES, CLASSES = 128, 50_000, 1000
WITH_PEAK = """
import atexit, sys
from ovtorch.cli import main
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0], file=sys.stderr))
main()
"""


def peak_megabytes(folder: Path, count: int, *options: str) -> float:
    generator, data = np.random.default_rng(0), folder / str(count)
    for index in range(0 if data.exists() else count):
        (data / str(index % 3)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(generator.integers(256, size=(8, 8, 3), dtype=np.uint8)).save(data / f"{index % 3}/{index}.png")
    command = [sys.executable, "-c", WITH_PEAK, "eval", folder / "m.xml", data, "--html", folder / "p.html", *options]
    return int(subprocess.run(command, capture_output=True, check=True).stderr.split()[-1]) / 1024


def memory() -> None:
    with tempfile.TemporaryDirectory() as name:
        x = ops.parameter([-1, 3, SIDE, SIDE], np.float32)
        ov.save_model(ov.Model([ops.softmax(ops.reduce_mean(x, [2, 3], False), 1)], [x]), Path(name, "m.xml"))
        for options in ([], ["--runtime"]):
            few, many = (peak_megabytes(Path(name), count, *options) for count in (1000, 10_000))
            print(f"eval {' '.join(options):10} 1,000 images: {few:.0f} MB, 10,000: {many:.0f} MB, {many / few:.2f}x")


def intervals() -> None:
    head, actual = Head(0, "y", (None, CLASSES)), torch.arange(EXAMPLES) % CLASSES
    flags = torch.nn.functional.one_hot(actual, CLASSES).float()
    logits = torch.randn(EXAMPLES, CLASSES) + 4 * flags - 2
    for task, target in ((Classification(head=head), actual), (MultiLabel(head=head), flags)):
        records = task.record(logits, target) | {"loss": task.losses(logits, target), "count": task.counts(target)}
        task.score(records)  # imports torchmetrics
        start = time.process_time()
        Evaluation([task], [records], EXAMPLES, 1.0).scores()
        print(f"{task.name}: {time.process_time() - start:.1f} s for {EXAMPLES:,} examples of {CLASSES:,} classes")


if __name__ == "__main__":
    intervals()
    memory()
