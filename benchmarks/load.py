"""What loading a 500 MB model costs beside the runtime's read and compile: `python -m benchmarks.load`.

Each load is the first in a new process, with the file in the system's cache. Memory is read from Linux's /proc.
"""

import argparse
import re
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median


def peak_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def with_ovtorch(path: Path) -> tuple[float, float]:
    """Seconds, and the rise in peak memory as a multiple of the parameters. Importing ovtorch counts."""
    import torch  # noqa: F401

    before, start = peak_bytes(), time.perf_counter()
    import ovtorch

    model = ovtorch.load(path)
    return time.perf_counter() - start, (peak_bytes() - before) / sum(p.nbytes for p in model.parameters())


def with_runtime(path: Path) -> tuple[float]:
    import openvino as ov

    start = time.perf_counter()
    ov.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return (time.perf_counter() - start,)


def main() -> None:
    from tests import pretrained

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", type=Path, help="an .xml; by default SmolLM2-135M in f32")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    path = options.model or pretrained.ir_path("smollm2")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rounds = [
            (*pool.submit(with_ovtorch, path).result(), *pool.submit(with_runtime, path).result())
            for _ in range(options.rounds)
        ]
    ours, memory, theirs = map(median, zip(*rounds, strict=True))
    print(f"{path.with_suffix('.bin').stat().st_size / 1e6:.0f} MB")
    print(f"time: {ours:.2f} s, {ours / theirs:.2f} times the runtime's {theirs:.2f} s")
    print(f"peak memory above torch's: {memory:.2f} times the parameters")


if __name__ == "__main__":
    main()
