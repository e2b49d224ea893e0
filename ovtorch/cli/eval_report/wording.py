"""The sentences and tables that the terminal and the page share."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ovtorch.cli.scores import metric_name, shown, with_interval
from ovtorch.tasks.base import Task
from ovtorch.train.evaluation.assessment import Assessment, Entrant
from ovtorch.train.feeding.network import fixed_batch

_LONGEST_HEADER = 16
_CAUTIONS = {
    "train": "This is training data. A model that was trained on it scores better here than on new examples.",
    "validation": "This is validation data. If it picked the epoch, as in `ovtorch finetune`, the scores are too good.",
    "all": "This data has no test part. If the model was tuned on it, the scores are better than on new examples.",
}


class Table(NamedTuple):
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]


def scores_table(found: Assessment) -> Table:
    ours, theirs, scores = found.ours, found.theirs, found.ours.scores
    assert scores is not None
    examples = f"{scores.examples:,} examples" if scores.examples != 1 else "1 example"
    part = "all of the data" if found.split == "all" else f"the {found.split} split"
    title = f"On {part}, {examples}, in {'the OpenVINO runtime' if found.job.runtime else 'PyTorch'}"
    rows = [[metric_name(name), *with_interval(name, scores, scores.intervals)] for name in scores]
    if not theirs:
        return Table(title, ["", "score", "95% interval"], rows)
    if theirs.scores:  # its outputs may have other names, but its tasks come in the same order
        others = dict(zip(_names(ours), _names(theirs), strict=True))
        for row, name in zip(rows, scores, strict=True):
            metric, slash, output = name.partition("/")
            other = metric + slash + others.get(output, "")
            row += with_interval(other, theirs.scores, theirs.scores.intervals) if other in theirs.scores else "-"
    else:
        rows = [[*row, "-"] for row in rows]
    rows.append(["size", _size(ours.size), "", _size(theirs.size)])
    rows.append(["latency", _latency(ours), "", _latency(theirs)])
    first, second = file_names(found)
    if max(len(first), len(second)) > _LONGEST_HEADER:
        title, first, second = f"{title}. A is {first}, and B is {second}", "A", "B"
    headers = ["", first, "95% interval", second, *(["95% interval"] if theirs.scores else [])]
    return Table(title, headers, [[*row, *[""] * (len(headers) - len(row))] for row in rows])


def class_tables(found: Assessment, most: int) -> Iterator[Table]:
    """One for each task that has classes. A table of more than `most` rows is cut to the worst."""
    assert found.ours.evaluation is not None and found.ours.scores is not None
    tasks = found.ours.evaluation.tasks
    for task in tasks:
        rows = [row for row in found.ours.scores.by_class if row.get("output", task.head.name) == task.head.name]
        if not rows:
            continue
        metrics = [name for name in rows[0] if name not in ("output", "label", "examples")]
        title = f"By {task.breakdown}{of_output(task, tasks)}"
        if len(rows) > most:
            title += f": the worst {most} of {len(rows):,}"
            key = "f1" if "f1" in metrics else metrics[0]  # a rare flag is nearly always right, by accuracy
            sign = -1 if task.lower_is_better else 1
            rows = sorted(rows, key=lambda row: (not row["examples"], sign * row[key]))[:most]
        cells = [[row["label"], f"{row['examples']:,}", *(shown(name, row[name]) for name in metrics)] for row in rows]
        yield Table(title, ["", "examples", *map(metric_name, metrics)], cells)


def verdicts(found: Assessment) -> Iterator[str]:
    """How the two files compare, by the main metric of each task."""
    if not (found.theirs and (evaluation := found.ours.evaluation)):
        return
    first, second = file_names(found)
    if found.theirs.problem:
        yield f"{second} is not scored: {found.theirs.problem}"
    if found.not_timed:
        yield f"The files are not timed: {found.not_timed}"
    for task in evaluation.tasks:
        if gap := found.differences.get(name := evaluation.name(task, task.metric)):
            value, low, high = (_signed(name, number) for number in (gap.value, *gap.interval))
            figures = f"{metric_name(name)} {value} (95% interval {low} to {high})"
            if gap.beyond_chance:
                word = "better" if (gap.value < 0) == task.lower_is_better else "worse"
                yield f"{first} is {word} than {second}, beyond chance: {figures}."
            elif gap.value == 0:
                yield f"{first} scores the same as {second}: {figures}."
            else:
                yield f"The difference from {second} may be chance: {figures}."


def cautions(found: Assessment) -> Iterator[str]:
    """What a reader must know before trusting the scores."""
    if found.role in _CAUTIONS:
        yield _CAUTIONS[found.role]
    for name, entrant in zip(file_names(found), (found.ours, found.theirs), strict=False):
        if entrant and entrant.better_image:
            options = " ".join(f"--{option} {_typed(value)}" for option, value in entrant.better_image.items())
            yield f"{name} does clearly better on this data with {options} than with the assumed settings used here."


def reading_tables(found: Assessment) -> Iterator[Table]:
    """How the data was read for each file, and which of its image settings are only assumed."""
    first = None
    for name, entrant in zip(file_names(found), (found.ours, found.theirs), strict=False):
        if entrant and entrant.data and (notes := [note for note in entrant.data.notes if note not in (first or [])]):
            yield Table(f"How the data was read for {name}{', where that differs' if first else ''}", ["", ""], notes)
            first = notes


def file_names(found: Assessment) -> list[str]:
    """As short as tells the files apart."""
    paths = [entrant.path for entrant in (found.ours, found.theirs) if entrant]
    names = [path.name or str(path) for path in paths]
    return names if len(set(names)) == len(names) else [str(path) for path in paths]


def of_output(task: Task, tasks: Sequence[Task]) -> str:
    return f" of {task.head.name}" if tasks[1:] else ""


def _names(entrant: Entrant) -> list[str]:
    return [task.head.name for task in entrant.examples.tasks]


def _signed(name: str, value: float) -> str:
    return ("-" if value < 0 else "+") + shown(name, abs(value))


def _typed(value: Any) -> str:
    return ",".join(f"{number:g}" for number in value) if isinstance(value, tuple) else str(value)


def _size(count: int) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 1e6 else f"{count / 1e3:.1f} kB"


def _latency(entrant: Entrant) -> str:
    if entrant.seconds is None:
        return "-"
    milliseconds, batch = entrant.seconds * 1000, 1 if entrant.is_folder else fixed_batch(entrant.model) or 1
    text = f"{milliseconds:.3g} ms" if milliseconds < 100 else f"{milliseconds:,.0f} ms"
    return text if batch == 1 else f"{text} for {batch}"
