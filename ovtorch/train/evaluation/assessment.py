"""From a model's file and the data's path to its scores, beside another file's: all that `ovtorch eval` finds out."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from ovtorch.data.readers.splits import split_named
from ovtorch.data.synthetic import example_inputs
from ovtorch.ir.errors import IRError
from ovtorch.ir.paths import find_bin, find_xml
from ovtorch.nn.load import load
from ovtorch.nn.module import IRModule
from ovtorch.pretrained.loading import from_pretrained
from ovtorch.saving import save
from ovtorch.tasks.language.base import xml_of
from ovtorch.train.evaluation.evaluate import evaluation_of
from ovtorch.train.evaluation.intervals import Difference, differences
from ovtorch.train.evaluation.latency import latencies
from ovtorch.train.evaluation.scoring import Evaluation, Scores
from ovtorch.train.evaluation.worst import Example, worst_examples
from ovtorch.train.feeding.batches import Batch, as_loader
from ovtorch.train.feeding.data import DataOptions, TaskData, image_format, load_at_size, scoring_data
from ovtorch.train.feeding.examples import Examples
from ovtorch.train.feeding.folder_calls import Call, first_calls
from ovtorch.train.feeding.image_trial import settle_image_format
from ovtorch.train.feeding.models import folder_for
from ovtorch.train.feeding.network import call_inputs, fixed_batch
from ovtorch.train.processes import join_processes


@dataclass(frozen=True)
class Job:
    model: Path
    data: Path
    split: str | None = None
    against: Path | None = None
    options: DataOptions = field(default_factory=DataOptions)
    runtime: bool = False
    batch_size: int = 32
    device: str | None = None


@dataclass
class Entrant:
    """One file, or a language model's folder. If it can't be scored on the data, `problem` says why."""

    path: Path  # of the .xml, or of that folder
    model: Any
    is_resized: bool  # by --size, so that the file itself doesn't take these inputs
    data: TaskData | None = None
    evaluation: Evaluation | None = None
    scores: Scores | None = None
    problem: str | None = None
    better_image: Mapping[str, Any] = field(default_factory=dict)  # settings that beat the assumed ones on this data
    seconds: float | None = None  # for one call

    @classmethod
    def load(cls, path: Path, options: DataOptions, data: Path) -> "Entrant":
        if folder := folder_for(path, data):
            return cls(folder, from_pretrained(folder), False)
        model = load_at_size(path, options)
        is_resized = bool(options.image.get("size")) and model.inputs != load(path, device="meta").inputs
        return cls(find_xml(path), model, is_resized)

    @property
    def size(self) -> int:
        files = map(xml_of, self.model.networks.values()) if self.is_folder else [self.path]
        return sum(path.stat().st_size for xml in files for path in (xml, find_bin(xml)) if path.is_file())

    @property
    def is_folder(self) -> bool:
        return not isinstance(self.model, IRModule)

    @property
    def examples(self) -> Examples:
        assert self.data is not None
        return next(iter(self.data.parts.values()))

    def source(self, job: Job) -> IRModule | Path | None:
        """What the runtime runs, if it is to."""
        return (self.model if self.is_resized else self.path) if job.runtime else None

    def score(self, job: Job, device: torch.device) -> None:
        self.evaluation = evaluation_of(self.model.to(device), self.examples, job.batch_size, runtime=self.source(job))
        self.scores = self.evaluation.scores()
        # Only said, and not used: the scores are to be those of what `predict` does with the same options.
        if (used := self.examples.image) and (best := settle_image_format(self.model, self.examples)) != used:
            names = ("color", "mean", "scale")
            self.better_image = {
                name: getattr(best, name) for name in names if getattr(best, name) != getattr(used, name)
            }


@dataclass(frozen=True)
class Assessment:
    """All that the command shows.

    Attributes:
        split: the part of the data that was scored: "test", "validation", "train", or "all" if it has no parts.
        role: the same, but for data without parts whose own path names one, as `photos/test` does.
        differences: our metrics less those of the other file.
        not_timed: why there are no latencies, if the runtime could not run both files.
        worst: for each task, if they were asked for.
    """

    job: Job
    split: str
    role: str
    ours: Entrant
    theirs: Entrant | None
    differences: Mapping[str, Difference]
    not_timed: str | None
    worst: Sequence[Sequence[Example]]


def assess(job: Job, *, with_worst: bool = False) -> Assessment:
    if job.runtime and job.device not in (None, "cpu"):
        raise IRError("--device is PyTorch's, and --runtime scores on the CPU. Leave out one of them.")
    _, device = join_processes("cpu" if job.runtime else job.device)
    ours = Entrant.load(job.model, job.options, job.data)
    split, ours.data = scoring_data(ours.model, job.data, job.options, job.split)
    theirs = _rival(job.against, job, split, ours) if job.against else None
    ours.score(job, device)
    assert ours.evaluation is not None
    worst = worst_examples(ours.model, ours.examples, ours.evaluation, ours.source(job)) if with_worst else []
    gaps, not_timed = dict[str, Difference](), None
    if theirs:
        if theirs.data:
            theirs.score(job, device)
            gaps = _differences(ours.evaluation, theirs)
        try:
            _time(ours, theirs)
        except IRError as error:  # the scores are worth having without it
            not_timed = str(error)
    own_name = job.data.resolve().name if job.data.is_dir() else job.data.stem
    role = (split_named(own_name) or split) if split == "all" else split
    return Assessment(job, split, role, ours, theirs, gaps, not_timed, worst)


def _rival(path: Path, job: Job, split: str, ours: Entrant) -> Entrant:
    """The other file. The user's image options apply only to the settings that it doesn't state itself."""
    if bool(folder_for(path, job.data)) != ours.is_folder:
        raise IRError(f"only one of the two models reads this data, so {str(path)!r} is no rival. Compare like models.")
    stated = None if ours.is_folder else image_format(load(path, device="meta"), {})
    given = {name: value for name, value in job.options.image.items() if stated and stated.sources[name] == "assumed"}
    names = {task.name for task in ours.examples.tasks}  # the file that ours was tuned from may not tell its task
    options = replace(job.options, image=given, task=job.options.task or (names.pop() if len(names) == 1 else None))
    theirs = Entrant.load(path, options, job.data)
    try:
        _, data = scoring_data(theirs.model, job.data, options, split)
    except IRError as error:
        theirs.problem = str(error)
    else:
        theirs.problem = _mismatch(ours.examples, data.parts[split])
        theirs.data = None if theirs.problem else data
    return theirs


def _mismatch(ours: Examples, theirs: Examples) -> str | None:
    if len(ours) != len(theirs) or len(ours.tasks) != len(theirs.tasks):
        return "it takes other examples or targets from the data."
    pairs = zip(ours.tasks, theirs.tasks, strict=True)
    return next(filter(None, (task.mismatch(other) for task, other in pairs)), None)


def _differences(ours: Evaluation, theirs: Entrant) -> dict[str, Difference]:
    assert theirs.evaluation is not None
    sides = (zip(each.tasks, each.records, strict=True) for each in (ours, theirs.evaluation))
    pairs = zip(*sides, strict=True)
    return {ours.name(own[0], name): gap for own, other in pairs for name, gap in differences(own, other).items()}


def _time(ours: Entrant, theirs: Entrant) -> None:
    if ours.is_folder:
        _time_folders(ours, theirs)
        return
    own = _first_inputs(ours)
    if theirs.data:
        other = _first_inputs(theirs)
    else:
        is_alike = [spec.shape for spec in theirs.model.inputs] == [spec.shape for spec in ours.model.inputs]
        other = own if is_alike else example_inputs(theirs.model)
    with tempfile.TemporaryDirectory(prefix="ovtorch-") as folder:
        calls = []
        for index, (entrant, inputs) in enumerate([(ours, own), (theirs, other)]):
            xml = Path(folder, f"{index}.xml") if entrant.is_resized else entrant.path
            if entrant.is_resized:
                save(entrant.model, xml)
            calls.append(Call(xml, entrant.model, inputs))
        seconds = latencies(calls)
    ours.seconds, theirs.seconds = seconds


def _time_folders(ours: Entrant, theirs: Entrant) -> None:
    """One call of each IR on a short example, which is about the wait for the first token."""
    if not theirs.data:
        raise IRError("they don't take the same examples.")
    own, other = (first_calls(entrant.model.cpu(), entrant.examples) for entrant in (ours, theirs))
    seconds = latencies([*own, *other])
    ours.seconds, theirs.seconds = sum(seconds[: len(own)]), sum(seconds[len(own) :])


def _first_inputs(entrant: Entrant) -> list[Any]:
    """Those of one call on the first example, which fills the batch if its size is fixed."""
    model, examples = entrant.model, entrant.examples
    batch = Batch.of(next(iter(as_loader(examples, 1, shuffle=False))), model)
    return call_inputs(model, examples.tasks, batch.first_rows(fixed_batch(model) or 1).args)
