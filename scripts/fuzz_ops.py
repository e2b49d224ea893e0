"""Compare ops with their oracles on many random cases, drawn from the records in tests/ops/samples.

    python scripts/fuzz_ops.py                          # 20 cases for each op version, about 5000 in all
    python scripts/fuzz_ops.py Gather 'Scatter*' --cases 500
    python scripts/fuzz_ops.py Pad-v12 --first-seed 317 --cases 1    # one case again

Each case runs in a child process, because the runtime can crash or hang. It exits with 1 if any case fails.
"""

import argparse
import multiprocessing
import sys
import tempfile
from collections import Counter
from fnmatch import fnmatchcase
from multiprocessing.connection import Connection
from pathlib import Path
from textwrap import indent

sys.path.insert(0, str(Path(__file__).parents[1]))

import tests.conftest  # noqa: F401  (turns the runtime's telemetry off before it is imported)
from tests.ops.cases import check_values, warm_up
from tests.ops.records import Record, all_records


def _child(record: Record, seed: int, folder: str, report: Connection) -> None:
    try:
        check_values(record, record.draw(seed), folder, seed)
    except Exception as error:
        report.send(("differs" if isinstance(error, AssertionError) else "raises", f"{error!s:.1000}".strip()))
    else:
        report.send(("passes", ""))


def run_case(record: Record, seed: int, folder: str, timeout: float) -> tuple[str, str]:
    """How one case ends (passes, differs, raises, crashes or hangs), and the details."""
    context = multiprocessing.get_context("fork")  # the child inherits the imports, which take seconds
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_child, args=(record, seed, folder, sender))
    with receiver, sender:
        child.start()
        child.join(timeout)
        if child.exitcode is None:
            child.kill()
            child.join()
            return "hangs", f"no result after {timeout:g} s"
        return ("crashes", f"exit code {child.exitcode}") if child.exitcode else receiver.recv()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ops", nargs="*", default=["*"], help="globs on names such as Gather or Gather-v8")
    parser.add_argument("--cases", type=int, default=20, help="for each op version")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--timeout", type=float, default=60, help="seconds for one case")
    parser.add_argument("--show", type=int, default=3, help="failures to print in full for each op version")
    options = parser.parse_args()
    records = [
        record
        for record in all_records().values()
        if any(fnmatchcase(name, glob) for glob in options.ops for name in (record.op_type, record.name))
    ]
    if not records:
        parser.error(f"no op matches {' '.join(options.ops)}; docs/ops.md lists them")

    endings: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        warm_up(folder)
        for record in records:
            failures = 0
            for seed in range(options.first_seed, options.first_seed + options.cases):
                ending, details = run_case(record, seed, folder, options.timeout)
                endings[ending] += 1
                failures += ending != "passes"
                if ending != "passes" and failures <= options.show:
                    print(f"{record.name}, seed {seed}, {ending}: {record.draw(seed)}\n{indent(details, '    ')}")
            print(f"{record.name}: {options.cases - failures} of {options.cases} pass", flush=True)
    print(f"{endings.total()} cases:", ", ".join(f"{ending} {count}" for ending, count in endings.items()))
    return int(endings.total() != endings["passes"])


if __name__ == "__main__":
    sys.exit(main())
