"""`predict`: what a model says about files, images and arrays."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ovtorch.data.files import read_arrays
from ovtorch.data.image_format import ImageFormat, Placement
from ovtorch.data.readers.files import images_in
from ovtorch.ir.errors import IRError, located
from ovtorch.ir.files import PathLike
from ovtorch.nn.dry_run import dry_run
from ovtorch.nn.load import load
from ovtorch.nn.module import IRModule
from ovtorch.nn.snapshot import unwrap
from ovtorch.tasks.base import Task
from ovtorch.tasks.head import answering, head_named, heads_of
from ovtorch.tasks.registry import task_of_model
from ovtorch.train.batches import Batch
from ovtorch.train.data import DataOptions, image_format
from ovtorch.train.examples import read_example
from ovtorch.train.inference import device_of, for_batches
from ovtorch.train.network import Network

_PLAIN_TASK = "regression"  # it gives an output's values as they are


def predict(
    model_or_path: nn.Module | PathLike, inputs: Any, *, task: str | None = None, batch_size: int = 16
) -> Iterator[dict[str, Any]]:
    """A prediction for each input, in their order. Inputs are read a batch at a time.

    A prediction is a dict with its `input`, a path or a number, and the fields of its task, such as `label` and
    `score`. For a model with several heads, those are under `outputs`, by output name.

    Args:
        model_or_path: a model from `load`, or its path.
        inputs: a path, a folder, an image or an array, or an iterable of these. Arrays of uint8 are images, and other
            arrays are fed as they are. An array with the input's batch axis holds several examples.
        task: the name of the task. Without it, a file that doesn't tell its task gives its output's `values`.
        batch_size: the examples in a batch.

    Raises:
        IRError: the inputs or the task don't suit the model.
    """
    model = unwrap(model_or_path) if isinstance(model_or_path, nn.Module) else load(model_or_path)
    predictor = Predictor(model, DataOptions(task=task))
    return (prediction for _, prediction in predictor.run(inputs, batch_size))


@dataclass(frozen=True)
class Source:
    """One example. `image` is what `load_image` takes, unless the example is arrays that are fed as they are."""

    name: str | int
    image: Any = None
    arrays: Sequence[Any] = ()
    folder: Path | None = None  # the one that it was found in


class Predictor:
    def __init__(self, model: IRModule, options: DataOptions) -> None:
        self.model, self.image, heads = model, image_format(model, options.image), heads_of(model)
        heads = answering(heads) if options.head is None else [head_named(heads, options.head)]
        if boxes := next((head for head in heads if head.selects_boxes), None):
            raise IRError(f"{boxes} is a detector's, and detection has no task yet. `ovtorch run` gives its outputs.")
        told = [task_of_model(head, self.image, options.task) for head in heads]
        self.is_told = all(told)
        pairs = zip(told, heads, strict=True)
        self.tasks: list[Task] = [t for task, h in pairs if (t := task or task_of_model(h, self.image, _PLAIN_TASK))]

    def run(self, inputs: Any, batch_size: int) -> Iterator[tuple[Source, dict[str, Any]]]:
        sources, network = _sources(inputs, self.model, self.image), None
        while chunk := [(source, *self._read(source)) for source in islice(sources, batch_size)]:
            network = network or Network(for_batches(self.model, len(chunk)), tasks=self.tasks)
            for _, alike in groupby(chunk, lambda example: [tensor.shape for tensor in example[1]]):
                yield from self._predict(network, list(alike))

    def _read(self, source: Source) -> tuple[list[Tensor], Placement | None]:
        if source.image is not None and (not self.image or (self.model.inputs[1:] and not self._feeds())):
            takes = ", ".join(map(str, self.model.inputs))
            raise IRError(f"the model takes {takes}, so the image {source.name!r} doesn't fit it. Pass arrays.")
        image = None if source.image is None else self.image
        return read_example(source.arrays or [source.image], self.model.inputs, image)

    def _feeds(self) -> bool:
        return any(type(task).feed is not Task.feed for task in self.tasks)

    def _predict(self, network: Network, examples: list[Any]) -> list[tuple[Source, dict[str, Any]]]:
        sources, inputs, placements = zip(*examples, strict=True)
        batch = Batch(tuple(torch.stack(column) for column in zip(*inputs, strict=True)), {}, None)
        with dry_run(network.model):
            logits = [each.cpu() for each in network(batch.to(device_of(network.model))).logits]
        predictions = []
        for row, (source, placement) in enumerate(zip(sources, placements, strict=True)):
            pairs = zip(self.tasks, logits, strict=True)
            fields = {task.head.name: task.decode(each[row : row + 1], placement) for task, each in pairs}
            answer = {"outputs": fields} if self.tasks[1:] else fields[self.tasks[0].head.name]
            predictions.append((source, {"input": source.name, **answer}))
        return predictions


def _sources(inputs: Any, model: IRModule, image: ImageFormat | None) -> Iterator[Source]:
    is_one = isinstance(inputs, str | os.PathLike | Image.Image | np.ndarray | Tensor | Mapping)
    if not (is_one or isinstance(inputs, Iterable)):
        raise IRError(f"cannot predict on a {type(inputs).__name__}. Pass paths, images or arrays.")
    number = 0
    for item in [inputs] if is_one else inputs:
        if isinstance(item, str | os.PathLike):
            found: Iterable[Source] = _in_path(Path(item), model, image)
        elif isinstance(item, Image.Image):
            found = [Source(number, item)]
        else:
            found = (Source(number + row, *example) for row, example in enumerate(_in_arrays(item, model, image)))
        count = 0
        for count, source in enumerate(found, 1):  # noqa: B007
            yield source
        number += count


def _in_path(path: Path, model: IRModule, image: ImageFormat | None) -> Iterator[Source]:
    if path.is_dir():
        if not (paths := images_in(path)):
            raise IRError(f"found no images in {str(path)!r}. Check the folder.")
        yield from (Source(each, each, folder=path) for each in paths)
    elif not path.exists():
        raise IRError(f"there is no {str(path)!r}. Check the path.")
    elif path.suffix.lower() in (".npy", ".npz"):
        arrays = read_arrays(path)
        given = arrays.get("x", next(iter(arrays.values()))) if "x" in arrays or len(arrays) == 1 else arrays
        with located(repr(str(path))):
            examples = _in_arrays(given, model, image)
        yield from (Source(f"{path}[{row}]", *example) for row, example in enumerate(examples))
    else:
        yield Source(str(path), str(path))


def _in_arrays(given: Any, model: IRModule, image: ImageFormat | None) -> Iterator[tuple[Any, Sequence[Any]]]:
    """The image or the arrays of each example."""
    specs = model.inputs
    if isinstance(given, Mapping):
        values = [next((given[name] for name in (spec.name, *spec.names) if name in given), None) for spec in specs]
    else:
        values = list(given) if specs[1:] and isinstance(given, tuple | list) else [given]
    if any(value is None for value in values) or (len(values) != len(specs) and not image):
        raise IRError(f"the model takes {', '.join(map(str, specs))}. Give an array for each, by name.")
    arrays = [np.asarray(x.numpy(force=True) if isinstance(x, Tensor) else x) for x in values]
    first = arrays[0]
    if image and len(arrays) == 1 and first.dtype in (np.uint8, np.uint16) and first.ndim in (2, 3, 4):
        is_one = first.ndim == 2 or (first.ndim == 3 and min(first.shape[0], first.shape[2]) <= 4)
        return ((each, ()) for each in (first[None] if is_one else first))
    is_one = first.ndim < len(specs[0].shape or ()) and first.shape[:1] != (0,) and not _lacks_channels(first, model)
    return ((None, row) for row in zip(*(array[None] if is_one else array for array in arrays), strict=True))


def _lacks_channels(array: np.ndarray, model: IRModule) -> bool:
    """Whether this is several grey images without their channel axis, and not one with it."""
    shape = model.inputs[0].shape or ()
    return len(shape) == 4 and array.ndim == 3 and shape[1] == 1 != len(array)
