"""Time and memory of loading just below and above the limit on XML elements: `python -m benchmarks.limits`."""

import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import ovtorch
from benchmarks.scaling import measured
from ovtorch.ir import limits
from tests.processes import in_child

SAMPLE = Path(__file__).parents[1] / "models/digits.xml"


def write(path: Path, entries: int) -> None:
    padding = "".join(f'<k{index} value="1"/>' for index in range(entries))
    head, _, tail = SAMPLE.read_text().rpartition("</rt_info>")
    path.write_text(f"{head}{padding}</rt_info>{tail}")


def load(path: Path, entries: int) -> None:
    with measured(f"{entries:,} entries in rt_info"), suppress(ovtorch.IRError):
        ovtorch.load(path, weights=SAMPLE.with_suffix(".bin"))
        print("(loads)", end=" ")


def main() -> None:
    ovtorch.load(SAMPLE)  # torch imports its meta kernels on first use
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "net.xml")
        for entries in (limits.ELEMENTS, limits.ELEMENTS + 10_000, 1_000_000, 10_000_000):
            in_child(partial(write, path, entries))
            in_child(partial(load, path, entries))


if __name__ == "__main__":
    main()
