"""From a model's file and the data's path to a tuned file: all that `ovtorch finetune` does."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import torch
from torch import nn

from ovtorch.data.clients import model_api
from ovtorch.data.image_format import image_input
from ovtorch.exporting.folder import is_folder
from ovtorch.exporting.ir import Precision
from ovtorch.graph.model_info import section_of
from ovtorch.ir.errors import IRError, gist
from ovtorch.ir.paths import find_bin, find_xml
from ovtorch.nn.load import load
from ovtorch.nn.module import IRModule
from ovtorch.pretrained.loading import from_pretrained
from ovtorch.tasks.base import BATCH_SIZE
from ovtorch.train import sharding
from ovtorch.train.command import curves, int8
from ovtorch.train.command.checking import matches_runtime
from ovtorch.train.command.drift import drift
from ovtorch.train.command.keeping import curves_output, float_output, require_room, save_somewhere
from ovtorch.train.control import deferred_interrupt
from ovtorch.train.evaluation.evaluate import evaluation_of
from ovtorch.train.evaluation.scoring import Scores
from ovtorch.train.feeding.data import DataOptions, TaskData, load_at_size, training_data
from ovtorch.train.feeding.models import folder_for
from ovtorch.train.finetune import FinetuneResult, finetune
from ovtorch.train.fitting import fit_to_tasks
from ovtorch.train.processes import join_processes
from ovtorch.train.reporting import Reporter


@dataclass(frozen=True)
class Job:
    model: Path
    data: Path
    output: Path
    validation: Path | None = None
    test: Path | None = None
    options: DataOptions = field(default_factory=DataOptions)
    precision: Precision | Literal["int8"] = "auto"
    overwrite: bool = False


def finetune_file(job: Job, **training: Any) -> dict[str, Any] | None:
    """The fields of `ovtorch finetune --json`; None in all processes but the first. `training` goes to `finetune`."""
    folder = folder_for(job.model, job.data)
    require_room(folder or job.model, [job.output], overwrite=job.overwrite)
    processes, device = join_processes(training.get("device"))
    reporter, seed = Reporter(training.get("progress", True) and processes.is_main_process), training.get("seed", 0)
    if seed < 0:
        raise IRError(f"seed must be a whole number from 0 up, not {seed}.")
    original = _open_folder(folder, job, training.get("lora")) if folder else load_at_size(job.model, job.options)
    # What training gives is saved first, so that it is there whatever quantizing does.
    quantizes = job.precision == "int8" and not folder and not int8.is_quantized(original)
    trained = float_output(job.output) if quantizes else job.output
    if quantizes:
        int8.require_nncf()
        require_room(job.model, [job.output, trained], overwrite=job.overwrite)
    elif job.precision == "int8":
        reporter.say("int8", "the file is quantized already, and keeps its form")
    data = training_data(original, job.data, job.options, validation=job.validation, test=job.test, seed=seed)
    for topic, text in data.notes:
        reporter.say(topic, text)
    start = fit_to_tasks(original, data, seed, reporter.say)
    result = finetune(start, data, **training)
    if not processes.is_main_process:
        return None
    device = torch.device("cpu") if sharding.TOPIC in result.choices else device  # it may be too large for one GPU

    with deferred_interrupt():
        with warnings.catch_warnings(record=True, action="always") as caught:
            save_somewhere(result.model, trained, "auto" if job.precision == "int8" else job.precision)
        # They tell how floats are stored, which says nothing about an int8 file that is made from them.
        notices = [str(each.message) for each in caught if each.category is UserWarning and not quantizes]
        reporter.say("saved", f"{trained}; now {'quantizing' if quantizes else 'scoring'} it")
        with _telling_where(trained):
            batch_size, runtime = training.get("batch_size") or BATCH_SIZE, job.output if quantizes else None
            cost = _quantize(trained, job, data, seed, batch_size, notices) if quantizes else None
            saved = (from_pretrained if folder else load)(job.output, device=device)
            after = result.held_out or (cost["int8"] if cost else None)
            return {
                "file": str(job.output),
                "curves": _draw(result, curves_output(job.output), notices),
                **_described(data, result),
                **_scored(start.to(device), saved, data, after, batch_size, runtime),
                "int8": cost,
                "drift": {} if folder else drift(original.to(device), saved, data),
                "model_api": _model_api_limit(original, saved, data),
                "matches_runtime": matches_runtime(result.model, saved, data.parts["validation"], notices),
                "warnings": notices,
            }


def _open_folder(folder: Path, job: Job, lora: int | None) -> Any:
    if not is_folder(job.output):
        raise IRError(f"a language model is saved with its tokenizer, so {str(job.output)!r} must be a folder's name.")
    model: Any = from_pretrained(folder, quantized="trainable" if lora == 0 else "packed")
    if job.precision == "int8" and not any(map(int8.is_quantized, model.networks.values())):
        raise IRError(
            "--precision int8 is not for a language model. Export it with `optimum-cli export openvino "
            "--weight-format int8`, and tune that folder."
        )
    return model


@contextmanager
def _telling_where(file: Path) -> Iterator[None]:
    """Whatever goes wrong once the file is saved, the user learns that it is."""
    where = f"The training is not lost: it is saved in {str(file)!r}."
    try:
        yield
    except KeyboardInterrupt:
        raise IRError(f"interrupted. {where}") from None
    except (IRError, OSError, MemoryError) as error:
        raise IRError(f"{str(error).rstrip('.') or 'there is not enough memory'}. {where}") from error
    except Exception as error:
        error.add_note(where)
        raise


def _described(data: TaskData, result: FinetuneResult) -> dict[str, Any]:
    task = data.tasks[0]
    return {
        "examples": {split: len(part) for split, part in data.parts.items()},
        "too_long": data.too_long,
        "image": data.image and data.image.describe(),
        "new_head": next(filter(None, (each.new_outputs for each in data.tasks)), None),
        "labels": list(task.labels) if task.labels and list(task.labels) != task.head.labels else None,
        "choices": result.choices,
        "history": result.history,
        "best_epoch": result.best_epoch,
        "stopped": result.stopped,
        "trained_on_validation": result.held_out is not None,
    }


def _scored(
    start: nn.Module, saved: nn.Module, data: TaskData, after: Scores | None, batch_size: int, runtime: Path | None
) -> dict[str, Any]:
    """`after` is the validation score, if that is known. `runtime` is the saved file, if the runtime is to score it."""

    def scores(split: str) -> Scores:
        return evaluation_of(saved, data.parts[split], batch_size, runtime=runtime).scores()

    after, test = after or scores("validation"), scores("test") if "test" in data.parts else None
    return {
        "task": after.task,
        "before": evaluation_of(start, data.parts["validation"], batch_size).scores(),
        "after": after,
        "intervals": after.intervals,
        "test": test and {"metrics": test, "intervals": test.intervals},
    }


def _quantize(floats: Path, job: Job, data: TaskData, seed: int, batch_size: int, notices: list[str]) -> dict[str, Any]:
    """Write the output, and tell what that has cost on the validation data. The runtime scores both files."""
    notices += int8.quantize_file(load(floats), find_xml(floats), job.output, data.parts["train"], seed)
    old, new = (
        evaluation_of(load(path), data.parts["validation"], batch_size, runtime=path) for path in (floats, job.output)
    )
    before, after = old.scores(), new.scores()
    names = ((task, new.name(task, task.metric)) for task in data.tasks)
    return {
        "float_file": str(floats),
        "float": before,
        "int8": after,
        "float_bytes": find_bin(find_xml(floats)).stat().st_size,
        "bytes": find_bin(find_xml(job.output)).stat().st_size,
        "costs_much": any(int8.costs_much(task, before[name], after[name]) for task, name in names),
    }


def _draw(result: FinetuneResult, path: Path, notices: list[str]) -> str | None:
    if not (result.history and curves.can_draw()):
        return None
    try:
        curves.draw_curves(path, result.history, result.baseline, result.best_epoch)
    except Exception as error:  # no picture is worth the scores that follow
        notices.append(f"The learning curves were not drawn: {gist(error)}")
        return None
    return str(path)


def _model_api_limit(original: IRModule, saved: Any, data: TaskData) -> str | None:
    """Why Model API can't feed the saved file as it was trained, if that program takes it for one of its own."""
    if not data.image or "model_type" not in section_of(saved.metadata, "model_info"):
        return None
    shape = dict(zip(data.image.layout, image_input(saved).shape or (), strict=True))
    info = section_of(original.metadata, "model_info")
    return model_api.cannot_feed(data.image.describe(), info, has_fixed_size=bool(shape["H"] and shape["W"]))
