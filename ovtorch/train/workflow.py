"""From a model's file and the data's path to a tuned file: all that `ovtorch finetune` does."""

import tempfile
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from ovtorch.exporting.ir import save
from ovtorch.ir.atomic import require_writable
from ovtorch.ir.errors import IRError
from ovtorch.ir.paths import find_bin, find_xml, sibling
from ovtorch.nn.load import load
from ovtorch.nn.module import IRModule
from ovtorch.tasks.head import answering, heads_of
from ovtorch.train import curves
from ovtorch.train.batches import Batch, as_loader
from ovtorch.train.control import deferred_interrupt
from ovtorch.train.data import DataOptions, TaskData, image_format, training_data
from ovtorch.train.evaluate import evaluation_of
from ovtorch.train.finetune import finetune
from ovtorch.train.fitting import fit_to_tasks
from ovtorch.train.inference import device_of, for_batches
from ovtorch.train.network import Network, fixed_batch, listed
from ovtorch.train.processes import join_processes
from ovtorch.train.reporting import Reporter
from ovtorch.train.scoring import Scores
from ovtorch.verify.checking import check

_DRIFT_EXAMPLES = 256


@dataclass(frozen=True)
class Job:
    model: Path
    data: Path
    output: Path
    validation: Path | None = None
    test: Path | None = None
    options: DataOptions = field(default_factory=DataOptions)
    precision: Any = "auto"
    overwrite: bool = False


def finetune_file(job: Job, **training: Any) -> dict[str, Any] | None:
    """The fields of `ovtorch finetune --json`; None in all processes but the first. `training` goes to `finetune`."""
    _require_room(job)
    processes, device = join_processes(training.get("device"))
    reporter, seed = Reporter(training.get("progress", True) and processes.is_main_process), training.get("seed", 0)
    if seed < 0:
        raise IRError(f"seed must be a whole number from 0 up, not {seed}.")
    original = load_at_size(job.model, job.options)
    data = training_data(original, job.data, job.options, validation=job.validation, test=job.test, seed=seed)
    for topic, text in data.notes:
        reporter.say(topic, text)
    start = fit_to_tasks(original, data, seed, reporter.say)
    result = finetune(start, data.parts["train"], data.parts["validation"], **training)
    if not processes.is_main_process:
        return None

    with deferred_interrupt(), warnings.catch_warnings(record=True, action="always") as caught:
        _save_somewhere(result.model, job)
    saved, batch_size = load(job.output, device=device), training.get("batch_size", 32)

    def scores(model: IRModule, split: str) -> Scores:
        return evaluation_of(model, data.parts[split], batch_size).scores()

    before, after = scores(start.to(device), "validation"), scores(saved, "validation")
    plot = job.output.with_suffix(".curves.png") if result.history and curves.can_draw() else None
    if plot:
        curves.draw_curves(plot, result.history, result.baseline, result.best_epoch)
    task, test = data.tasks[0], scores(saved, "test") if "test" in data.parts else None
    return {
        "file": str(job.output),
        "curves": plot and str(plot),
        "task": after.task,
        "examples": {split: len(part) for split, part in data.parts.items()},
        "image": data.image and data.image.describe(),
        "new_head": task.new_outputs,
        "labels": list(task.labels) if task.labels and list(task.labels) != task.head.labels else None,
        "choices": result.choices,
        "before": before,
        "after": after,
        "intervals": after.intervals,
        "test": test and {"metrics": test, "intervals": test.intervals},
        "drift": _drift(original.to(device), saved, data),
        "history": result.history,
        "best_epoch": result.best_epoch,
        "stopped": result.stopped,
        "warnings": [str(warning.message) for warning in caught if warning.category is UserWarning],
        "matches_runtime": check(job.output, _inputs(saved, data)).ok,
    }


def load_at_size(path: Path, options: DataOptions) -> IRModule:
    """The model, with the image size that the options give if its own is fixed."""
    model = load(path)
    if not (size := options.image.get("size")) or not (image := image_format(model, options.image)):
        return model
    spec, sizes = model.inputs[0], dict(zip("HW", size, strict=True))
    shape = tuple(old and sizes.get(axis, old) for axis, old in zip(image.layout, spec.shape or (), strict=True))
    return model if shape == spec.shape else load(path, shapes={spec.name: [size or -1 for size in shape]})


def _require_room(job: Job) -> None:
    """Now, and not after hours of training."""
    output, source = job.output, find_xml(job.model)
    if output.suffix.lower() != ".xml" or output.is_dir():
        raise IRError(f"cannot save to {str(output)!r}: give the path of a file that ends in .xml.")
    pairs = (output, source), (sibling(output, ".bin"), find_bin(source))
    if not job.overwrite and any(new.exists() and old.exists() and new.samefile(old) for new, old in pairs):
        raise IRError(f"{str(output)!r} is the model itself. Choose another name, or add --overwrite to replace it.")
    size = sum(old.stat().st_size for _, old in pairs if old.is_file())
    require_writable(output, sibling(output, ".bin").name, size=size)


def _save_somewhere(model: IRModule, job: Job) -> None:
    """If the file can't be written after all, the training is kept elsewhere."""
    try:
        return save(model, job.output, precision=job.precision)
    except IRError as error:
        problem = error
    for place in (None, Path.cwd(), Path.home()):
        with suppress(IRError, OSError):
            spare = Path(tempfile.mkdtemp(prefix="ovtorch-tuned-", dir=place), job.output.name)
            save(model, spare, precision=job.precision)
            break
    else:
        raise problem
    raise IRError(f"{problem} The tuned model is kept in {str(spare)!r}: move it and its .bin from there.")


def _inputs(model: IRModule, data: TaskData) -> list[torch.Tensor]:
    """Those of one call, from the validation data."""
    batch = Batch.of(next(iter(as_loader(data.parts["validation"], 2, shuffle=False))), model)
    inputs = batch.first_rows(fixed_batch(model) or batch.rows).args
    fed = (task.feed(inputs[0], model.inputs) for task in data.tasks if len(inputs) < len(model.inputs))
    return list(next(filter(None, fed), inputs))


@torch.no_grad()
def _drift(original: IRModule, tuned: IRModule, data: TaskData) -> dict[str, float]:
    """For each output that wasn't trained, how far it has moved on the validation data, in relative L2."""
    trained = {task.head.index for task in data.tasks}
    if not (others := [head for head in answering(heads_of(original)) if head.index not in trained]):
        return {}
    examples = data.parts["validation"].subset(range(min(len(data.parts["validation"]), _DRIFT_EXAMPLES)))
    networks = [Network(for_batches(model, len(examples)), tasks=data.tasks) for model in (original, tuned)]
    squares = torch.zeros(len(others), 2)
    for item in as_loader(examples, 16, shuffle=False):
        batch = Batch.of(item, tuned).to(device_of(tuned))
        old, new = (listed(network(batch).outputs) for network in networks)
        for row, head in zip(squares, others, strict=True):
            if (was := old[head.index].float()).shape == new[head.index].shape:  # else it shared the replaced head
                row += torch.stack([(new[head.index] - was).square().sum(), was.square().sum()]).cpu()
    return {
        head.name: float((moved / size).sqrt()) for head, (moved, size) in zip(others, squares, strict=True) if size
    }
