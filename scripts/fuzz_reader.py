"""Load mutated IRs: `python -m scripts.fuzz_reader --cases 20000`. Anything but a model or an IRError is a fault."""

import argparse
import gc
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.mutations import SAMPLES, attempt, write_mutant
from tests.processes import limit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="*", default=SAMPLES, help="the .xml files to mutate")
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first case")
    parser.add_argument("--keep", type=Path, help="a folder for the first file of each kind of fault")
    arguments = parser.parse_args()
    attempt(SAMPLES[0], seconds=60)  # torch imports its meta kernels on first use
    gc.freeze()  # or each collection would walk all of torch
    limit(more_memory=2 << 30)
    outcomes: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(arguments.first, arguments.first + arguments.cases):
            path = write_mutant(arguments.models, seed, Path(folder, "net.xml"))
            outcome, detail = attempt(path, quantized=("packed", "trainable", "float")[seed % 3])
            if outcome not in outcomes and outcome not in ("model", "IRError"):
                print(f"seed {seed}: {outcome}: {detail}", flush=True)
                if arguments.keep:
                    arguments.keep.mkdir(parents=True, exist_ok=True)
                    write_mutant(arguments.models, seed, arguments.keep / f"{seed}.xml")
            outcomes[outcome] += 1
            if outcomes.total() % 2000 == 0:
                print(f"{outcomes.total():,} cases done", flush=True)
    for outcome, count in outcomes.most_common():
        print(f"{count:8,} {outcome}")
    sys.exit(bool(set(outcomes) - {"model", "IRError"}))


if __name__ == "__main__":
    main()
