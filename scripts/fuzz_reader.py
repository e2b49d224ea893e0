"""Load mutated IRs: `python -m scripts.fuzz_reader --cases 20000`. Anything but a model or an IRError is a fault."""

import argparse
import gc
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.mutations import SAMPLES, attempt, write_mutant
from tests.processes import limit


def write_op_models(folder: Path) -> list[Path]:
    """A model of one layer for each op, from the records that test it."""
    import openvino as ov

    from tests.ops.cases import one_op_model
    from tests.ops.records import all_records

    paths = []
    for record in all_records().values():
        case = record.draw(0)
        paths.append(folder / f"{record.op_type}-{record.version}.xml")
        model = one_op_model(record.op_type, record.version, case) if case.model is None else case.model
        ov.save_model(model, paths[-1], compress_to_fp16=False)
    return paths


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="*", default=SAMPLES, help="the .xml files to mutate")
    parser.add_argument("--ops", action="store_true", help="mutate a small model of each op instead")
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first case")
    parser.add_argument("--keep", type=Path, help="a folder for the first file of each kind of fault")
    arguments = parser.parse_args()
    attempt(SAMPLES[0], seconds=60)  # torch imports its meta kernels on first use
    outcomes: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        models = write_op_models(Path(folder)) if arguments.ops else arguments.models
        gc.freeze()  # or each collection would walk all of torch
        limit(more_memory=2 << 30)
        for seed in range(arguments.first, arguments.first + arguments.cases):
            path = write_mutant(models, seed, Path(folder, "net.xml"))
            outcome, detail = attempt(path, quantized=("packed", "trainable", "float")[seed % 3])
            if outcome not in outcomes and outcome not in ("model", "IRError"):
                print(f"seed {seed}: {outcome}: {detail}", flush=True)
                if arguments.keep:
                    arguments.keep.mkdir(parents=True, exist_ok=True)
                    write_mutant(models, seed, arguments.keep / f"{seed}.xml")
            outcomes[outcome] += 1
            if outcomes.total() % 2000 == 0:
                print(f"{outcomes.total():,} cases done", flush=True)
    for outcome, count in outcomes.most_common():
        print(f"{count:8,} {outcome}")
    sys.exit(bool(set(outcomes) - {"model", "IRError"}))


if __name__ == "__main__":
    main()
