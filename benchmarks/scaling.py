"""How load time and memory grow with the graph: `python -m benchmarks.scaling [LAYERS ...]`."""

import argparse
import resource
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

import ovtorch
from ovtorch.ir.files import write_graph
from tests.large_graphs import SHAPES, build
from tests.processes import in_child


@contextmanager
def measured(title: str) -> Iterator[None]:
    held, start = psutil.Process().memory_info().rss, time.process_time()
    yield
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"{title:40}{seconds:8.2f} s{max(peak - held, 0) / 2**20:8.0f} MiB", flush=True)


def measure(path: Path, title: str) -> None:
    with measured(title):
        ovtorch.load(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layers", type=int, nargs="*", default=[2000, 20000])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    arguments = parser.parse_args()
    ovtorch.load(Path(__file__).parents[1] / "models/text_encoder.xml")  # torch imports its meta kernels on first use
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "net.xml")
        for shape in arguments.shapes:
            for layers in arguments.layers:
                # Each in a process of its own, so that none reuses the memory of another.
                in_child(lambda: write_graph(build(shape, layers), path))  # noqa: B023
                in_child(lambda: measure(path, f"{shape}, {layers:,} layers"))  # noqa: B023


if __name__ == "__main__":
    main()
