"""What `layers=True` costs: its CPU time and peak memory beside those of a plain check, the runtime's process included.

python -m benchmarks.check resnet50 distilgpt2    # names from tests.pretrained, or paths of IRs
"""

import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

import ovtorch
from tests import pretrained

ROUNDS = 2


def family() -> list[psutil.Process]:
    return [psutil.Process(), *psutil.Process().children()]


def measure(path: Path, *, layers: bool) -> tuple[float, float, int]:
    """Seconds, CPU seconds and the peak of resident bytes."""
    done, peaks = threading.Event(), [0]

    def watch() -> None:
        while not done.wait(0.05):
            with suppress(psutil.Error):
                peaks.append(sum(process.memory_info().rss for process in family()))

    def cpu_seconds() -> float:
        return sum(sum(process.cpu_times()[:4]) for process in family())

    threading.Thread(target=watch, daemon=True).start()
    start, cpu = time.perf_counter(), cpu_seconds()
    report = ovtorch.check(path, layers=layers)
    done.set()
    assert report.ok and bool(report.layers) == layers, report
    return time.perf_counter() - start, cpu_seconds() - cpu, max(peaks)


def main(names: list[str]) -> None:
    ovtorch.check("models/digits.xml")  # imports and the start of the runtime count for neither
    for name in names:
        path = pretrained.ir_path(name) if name in pretrained.MODELS else Path(name)
        rounds = [[measure(path, layers=layers) for layers in (False, True)] for _ in range(ROUNDS)]
        plain, layered = ([min(figures) for figures in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True))
        print(
            f"{name}: {layered[0] / plain[0]:.1f} times the time, {layered[1] / plain[1]:.1f} times the CPU time "
            f"({plain[1]:.1f} s plain), peak {layered[2] / 1e9:.2f} GB against {plain[2] / 1e9:.2f} GB",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:] or ["resnet50", "distilgpt2"])
