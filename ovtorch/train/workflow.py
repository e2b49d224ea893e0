"""From a model's file and the data's path to a tuned file: all that `ovtorch finetune` does."""

import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import Dataset, default_collate

from ovtorch.data.image_format import ImageFormat, with_image_format
from ovtorch.data.summary import image_lines
from ovtorch.exporting.ir import save
from ovtorch.graph.model_info import with_classes
from ovtorch.ir.errors import IRError
from ovtorch.nn.introspection import blueprint_of
from ovtorch.nn.load import load
from ovtorch.nn.module import IRModule
from ovtorch.nn.rebuild import free_batch, rebuild
from ovtorch.nn.snapshot import snapshot
from ovtorch.train import curves
from ovtorch.train.batches import Batch, as_loader
from ovtorch.train.control import own_randomness, reseed
from ovtorch.train.datasets.examples import Examples, hold_out, image_format
from ovtorch.train.datasets.finding import find_examples
from ovtorch.train.datasets.listing import some
from ovtorch.train.datasets.targets import Encoding, choose_encoding
from ovtorch.train.finetuning import finetune, join_processes
from ovtorch.train.heads import replace_head
from ovtorch.train.learner import Learner, fixed_batch
from ovtorch.train.logits import bypassed
from ovtorch.train.reporting import Reporter
from ovtorch.verify.checking import check


@dataclass(frozen=True)
class DataOptions:
    path: Path
    validation: Path | None = None
    columns: Sequence[str] = ()
    head: str | None = None  # the output to train
    new_head: bool | None = None
    image: dict[str, Any] = field(default_factory=dict)  # settings of an ImageFormat


@dataclass(frozen=True)
class Data:
    train: Dataset[Any]
    validation: Dataset[Any]
    encoding: Encoding
    image: ImageFormat | None


def finetune_file(
    path: Path, options: DataOptions, output: Path, *, precision: Any = "auto", **training: Any
) -> dict[str, Any] | None:
    """The fields of `ovtorch finetune --json`; None in all processes but the first. `training` goes to `finetune`."""
    _require_writable(output)
    processes, device = join_processes(training.get("device"))
    reporter, seed = Reporter(training.get("progress", True) and processes.is_main_process), training.get("seed", 0)
    if seed < 0:
        raise IRError(f"seed must be a whole number from 0 up, not {seed}.")
    original = _load_for(path, options)
    data = _read(original, options, seed, reporter)
    model, encoding = original, data.encoding
    if encoding.new_head:
        with own_randomness(device):
            reseed(device, seed)
            model = replace_head(model, encoding.new_head, layer=encoding.output, labels=encoding.labels or None)
        reporter.say(
            "head", f"new, with {encoding.new_head} outputs" + f": {some(encoding.labels)}" * bool(encoding.labels)
        )
    result = finetune(model, data.train, data.validation, **training)
    if not processes.is_main_process:
        return None

    with warnings.catch_warnings(record=True) as caught:
        save(_for_shipping(result.model, original, data), output, precision=precision)
    saved = load(output)
    rows = fixed_batch(saved) or min(2, len(data.validation))  # type: ignore[arg-type]
    inputs, _ = default_collate([data.validation[row % len(data.validation)] for row in range(rows)])  # type: ignore[arg-type]
    report = check(output, inputs)
    plot = output.with_suffix(".curves.png") if result.best_epoch and curves.can_draw() else None
    if plot and result.best_epoch:
        curves.draw_curves(plot, result.history, result.baseline, result.best_epoch)
    return {
        "file": str(output),
        "curves": plot and str(plot),
        "examples": {"train": len(data.train), "validation": len(data.validation)},  # type: ignore[arg-type]
        "image": data.image and data.image.describe(),
        "new_head": encoding.new_head,
        "labels": encoding.labels or None,
        "choices": result.choices,
        "before": {name.removeprefix("val_"): value for name, value in result.baseline.items()},
        "after": _scores(saved, data.validation, training.get("batch_size", 32), device),
        "history": result.history,
        "best_epoch": result.best_epoch,
        "stopped": result.stopped,
        "warnings": [str(warning.message).replace("precision='auto'", "--precision auto") for warning in caught],
        "matches_runtime": report.ok,
    }


def _require_writable(output: Path) -> None:
    """Now, and not after hours of training."""
    if output.suffix.lower() != ".xml" or output.is_dir():
        raise IRError(f"cannot save to {str(output)!r}: give the path of a file that ends in .xml.")
    try:
        tempfile.TemporaryFile(dir=next(folder for folder in output.absolute().parents if folder.exists())).close()
    except OSError as error:
        raise IRError(f"cannot save to {str(output)!r}: {error.strerror}. Choose another folder.") from None


def _load_for(path: Path, options: DataOptions) -> IRModule:
    model = load(path)
    if not model.inputs:
        raise IRError(f"{str(path)!r} has no input, so it can't learn from data.")
    spec, size = model.inputs[0], options.image.get("size")
    if not size or not (image := ImageFormat.of(model, spec, **options.image)):
        return model
    sizes = dict(zip("HW", size, strict=True))
    shape = tuple(old and sizes.get(axis, old) for axis, old in zip(image.layout, spec.shape or (), strict=True))
    return model if shape == spec.shape else load(path, shapes={spec.name: [size or -1 for size in shape]})


def _read(model: IRModule, options: DataOptions, seed: int, reporter: Reporter) -> Data:
    first, second = find_examples(options.path, model, options.columns)
    if options.validation:
        second = find_examples(options.validation, model, options.columns)[0]
    listings = [first] if second is None else [first, second]
    if second is not None and (first.kind, first.columns) != (second.kind, second.columns):
        kinds = [" ".join([listing.kind, *listing.columns]) for listing in listings]
        raise IRError(f"the training targets are {kinds[0]!r}, but those for validation {kinds[1]!r}. Make them alike.")
    image = image_format(listings, model, options.image)
    encoding = choose_encoding(listings, model, image, options.head, options.new_head)
    parts = [Examples(listing, model, image, encoding) for listing in listings]
    train, validation = parts if second is not None else hold_out(parts[0], seed)
    role = "held out for" if second is None else "for"
    reporter.say("data", f"{len(train)} examples to train on and {len(validation)} {role} validation")
    reporter.say("targets", encoding.description)
    for remark in (remark for listing in listings for remark in listing.remarks):
        reporter.say("note", remark)
    for topic, text in image_lines(image.describe()) if image else ():
        reporter.say(topic, text)
    return Data(train, validation, encoding, image)


def _for_shipping(model: IRModule, original: IRModule, data: Data) -> IRModule:
    """With the inputs that the old file's applications feed, and a record of the classes and the image format."""
    graph = snapshot(model)
    for node, declared in zip(graph.parameters, blueprint_of(original).graph.parameters, strict=True):
        node.attrs, node.outputs = dict(declared.attrs), list(declared.outputs)
    if data.encoding.labels:
        graph = with_classes(graph, data.encoding.labels)
    if data.image:
        graph = with_image_format(graph, data.image)
    return rebuild(model, graph)


def _scores(model: IRModule, examples: Dataset[Any], batch_size: int, device: torch.device) -> dict[str, float]:
    """Of the saved file, so that they include its rounding."""
    model = free_batch(model) if (fixed_batch(model) or 1) > 1 else model
    loader = as_loader(examples, batch_size, shuffle=False)
    learner = Learner(model, Batch.of(next(iter(loader)), model), None, device)
    with bypassed(model, learner.objective.activations):
        return learner.scores([learner.tally(loader)])
