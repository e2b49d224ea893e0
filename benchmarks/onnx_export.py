"""An ONNX export with its check, against the process's first `load`: `python -m benchmarks.onnx_export MODEL.xml`."""

import sys
import tempfile
import time
from pathlib import Path

import ovtorch
from ovtorch.verify.exported import export_file
from ovtorch.verify.metrics import Tolerance


def main() -> None:
    start = time.process_time()
    model = ovtorch.load(sys.argv[1])
    loaded = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        exported = export_file(model, path := Path(folder, "model.onnx"), None, Tolerance())
        seconds, megabytes = time.process_time() - loaded, path.stat().st_size / 1e6
    print(f"load {loaded - start:.1f} s, export {seconds:.1f} s, {megabytes:.1f} MB, agrees: {exported.ok}")


if __name__ == "__main__":
    main()
