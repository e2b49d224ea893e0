"""Any number of predictions as JSON and as CSV, by way of a temporary file."""

import csv
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any

from ovtorch.tasks.base import Task

_MOST_COLUMNS = 4096  # for one list of numbers; spreadsheets end at 16,384
_LAST_COLUMNS = {"file": 1, "picture": 2, "error": 3}
_FORMULA_STARTS = ("=", "+", "-", "@")


class PredictionLog:
    """`spool` gets a line for each prediction. Those that failed are under `errors` in JSON, and a row in CSV."""

    def __init__(self, spool: IO[str], tasks: Sequence[Task]) -> None:
        self._spool, self._tasks = spool, {task.head.name: task for task in tasks}
        self.count = 0
        self.errors: list[Mapping[str, Any]] = []

    def add(self, prediction: Mapping[str, Any]) -> None:
        self._spool.write(json.dumps(_finite(prediction), allow_nan=False) + "\n")
        if "error" in prediction:
            self.errors.append(prediction)
        else:
            self.count += 1

    def write_json(self, file: IO[str], fields: Mapping[str, Any]) -> None:
        """One object with these fields, `errors`, and `predictions`, each of those on one line."""
        file.write(json.dumps({**fields, "errors": self.errors}, indent=2).removesuffix("\n}"))
        file.write(',\n  "predictions": [')
        for index, prediction in enumerate(each for each in self._predictions() if "error" not in each):
            file.write(f"{',' if index else ''}\n    {json.dumps(prediction)}")
        file.write("\n  ]\n}\n")

    def write_csv(self, file: IO[str]) -> None:
        columns = dict.fromkeys(name for row in self._rows() for name in row)
        names = sorted(columns, key=lambda name: _LAST_COLUMNS.get(name, 0))
        writer = csv.writer(file, delimiter=",", quotechar='"', quoting=csv.QUOTE_NONNUMERIC, lineterminator="\r\n")
        writer.writerow(map(_inert, names))
        for row in self._rows():
            writer.writerow(_inert(row.get(name, "")) for name in names)

    def _predictions(self) -> Iterator[dict[str, Any]]:
        self._spool.seek(0)
        return map(json.loads, self._spool)

    def _rows(self) -> Iterator[dict[str, Any]]:
        """One for each prediction, or for each of its boxes."""
        for prediction in self._predictions():
            for box in prediction.pop("boxes", None) or [{}]:
                edges = dict(zip(("x1", "y1", "x2", "y2"), box.pop("box", ()), strict=False))
                yield self._row(prediction | edges | box)

    def _row(self, prediction: dict[str, Any]) -> dict[str, Any]:
        if "outputs" not in prediction:
            return _cells(prediction, next(iter(self._tasks.values())))
        heads = {name: _cells(fields, self._tasks[name]) for name, fields in prediction["outputs"].items()}
        own = {key: value for key, value in prediction.items() if key not in ("outputs", "values")}
        return own | {f"{name}.{key}": value for name, cells in heads.items() for key, value in cells.items()}


def _cells(fields: Mapping[str, Any], task: Task) -> dict[str, Any]:
    """One head's fields by column. `values` go by their names if the task has those, and `top` is left to JSON."""
    cells: dict[str, Any] = {}
    for key, value in fields.items():
        if key == "values" and len(value) == len(task.labels) and fields.keys().isdisjoint(task.labels):
            cells |= zip(task.labels, value, strict=True)
        elif key != "top":
            cells |= _flattened(key, value)
    return cells


def _flattened(name: str, value: Any) -> dict[str, Any]:
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return {name: ";".join(value)}  # as a table for `finetune` lists classes
    if isinstance(value, list) and len(value) > _MOST_COLUMNS:
        return {name: f"{len(value)} numbers: see the JSON file"}
    if isinstance(value, list | dict):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {column: cell for key, each in items for column, cell in _flattened(f"{name}.{key}", each).items()}
    return {name: value}


def _inert(cell: Any) -> Any:
    """A spreadsheet computes text that starts like a formula, even in quotes, but not after an apostrophe."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS) else cell


def _finite(value: Any) -> Any:
    """JSON has no infinity."""
    if isinstance(value, Mapping):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_finite(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
