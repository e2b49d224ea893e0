"""An ONNX export with its check, against the process's first `load`: `python -m benchmarks.onnx_export MODEL.xml`."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import ovtorch
from ovtorch.verify.exported import export_file
from ovtorch.verify.metrics import Tolerance


def now() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def main() -> None:
    start = now()
    model = ovtorch.load(sys.argv[1])
    loaded = now()
    with tempfile.TemporaryDirectory() as folder:
        exported = export_file(model, path := Path(folder, "model.onnx"), None, Tolerance())
        done, megabytes = now(), path.stat().st_size / 1e6
    for clock, load, export in zip(("elapsed", "processor"), loaded - start, done - loaded, strict=True):
        print(f"{clock}: load {load:.1f} s, export {export / load:.1f} times that")
    print(f"{megabytes:.1f} MB, agrees: {exported.ok}")


if __name__ == "__main__":
    main()
