"""Write the table in docs/ops.md from the registry and the records in tests/ops/samples."""

import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

from ovtorch.ir.opsets import OPSETS, OpKey  # noqa: E402
from ovtorch.ops.registry import STRUCTURAL, supported_ops  # noqa: E402
from tests.ops.records import all_records  # noqa: E402

PAGE = ROOT / "docs" / "ops.md"
START, END = "<!-- scripts/make_op_table.py writes this table -->", "<!-- end of the table -->"
ORACLES = {"cpu": "CPU plugin", "evaluate": "`Model.evaluate`"}
SEEDS = range(10)  # those that the tests draw


def describe(key: OpKey) -> tuple[str, str]:
    """Whether an op has gradients, and what it is compared with."""
    if key in STRUCTURAL:
        return "", "part of every other op's cases"
    if not (record := all_records().get(key)):
        return "", "nothing"
    oracles = {ORACLES.get(record.draw(seed).oracle or record.oracle, "specification") for seed in SEEDS}
    compared = "specification only" if oracles == {"specification"} else ", ".join(sorted(oracles))
    return "yes" if record.differentiable else "no", compared


def table() -> str:
    """A row for each op, or several where its versions differ."""
    rows = defaultdict(list)
    built_in = [(op_type, version) for op_type, version in supported_ops() if version in OPSETS.get(op_type, ())]
    for op_type, version in sorted(built_in, key=lambda key: (key[0].lower(), int(key[1][1:]))):
        rows[op_type, describe((op_type, version))].append(version)
    lines = [f"| {op} | {', '.join(versions)} | {' | '.join(facts)} |" for (op, facts), versions in rows.items()]
    return "\n".join(["| Op | Versions | Gradients | Compared with |", "|---|---|---|---|", *lines])


def current_page() -> str:
    """The page with a fresh table, and its other text as it is."""
    text = PAGE.read_text(encoding="utf-8")
    return f"{text[: text.index(START)]}{START}\n\n{table()}\n\n{text[text.index(END) :]}"


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
