"""The peak memory of `ovtorch predict --json -o` on some images, and on ten times as many.

python benchmarks/predict_memory.py MODEL [COUNT]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image


def peak_megabytes(model: str, count: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        (images := Path(folder, "images")).mkdir()
        photo = Image.fromarray(np.random.default_rng(0).integers(256, size=(256, 256, 3), dtype=np.uint8))
        for index in range(count):
            photo.save(images / f"{index}.jpg")
        command = [sys.executable, "-m", "ovtorch", "predict", model, str(images), "-o", f"{folder}/out", "--json"]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit("the command failed")
    return usage.ru_maxrss / 1024  # Linux counts kilobytes


if __name__ == "__main__":
    count = int(sys.argv[2]) if sys.argv[2:] else 200
    few, many = (peak_megabytes(sys.argv[1], each) for each in (count, 10 * count))
    print(f"{count} images: {few:.0f} MB; {10 * count} images: {many:.0f} MB; ratio {many / few:.2f}")
