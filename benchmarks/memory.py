"""The peak memory of `finetune`, `eval` and `predict` at ten times the images: `python -m benchmarks.memory`.

It is read from Linux's /proc, and is that of the command's own process.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from tests.train import samples

SIDE, COUNTS = 128, (1000, 10_000)
WITH_PEAK = """
import atexit, sys
from ovtorch.cli import main
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0], file=sys.stderr))
main()
"""


def class_folders(root: Path, count: int) -> Path:
    random = np.random.default_rng(0)
    for index in range(count):
        (folder := root / f"class{index % 3}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(256, size=(SIDE, SIDE, 3), dtype=np.uint8)).save(folder / f"{index}.jpg")
    return root


def peak_megabytes(*arguments: str | Path) -> float:
    finished = subprocess.run([sys.executable, "-c", WITH_PEAK, *arguments, "--json"], capture_output=True, check=True)
    return int(finished.stderr.split()[-1]) / 1024


def main(scratch: Path) -> None:
    model, tuned = samples.classifier(scratch, size=SIDE, stride=8), scratch / "tuned.xml"
    folders = [class_folders(scratch / str(count), count) for count in COUNTS]
    commands = {
        "finetune": (model, "-o", tuned, "--epochs=1"),
        "eval": (tuned, "--html", scratch / "page.html"),
        "predict": (tuned, "-o", scratch / "predictions"),
    }
    for command, (file, *options) in commands.items():
        few, many = (peak_megabytes(command, file, folder, *options) for folder in folders)
        print(f"{command:10}{COUNTS[0]:,} images: {few:.0f} MB; {COUNTS[1]:,}: {many:.0f} MB", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
