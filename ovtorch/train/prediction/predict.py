"""`predict`: what a model says about files, images and arrays."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from ovtorch.data.drawing import captioned, side_by_side
from ovtorch.data.images import load_image
from ovtorch.data.normalization import video_format_of
from ovtorch.data.placement import Placement, place
from ovtorch.ir.errors import IRError
from ovtorch.ir.files import PathLike
from ovtorch.nn.dry_run import dry_run
from ovtorch.nn.module import IRModule
from ovtorch.nn.snapshot import unwrap
from ovtorch.tasks.alphabet import Symbols
from ovtorch.tasks.base import Task, mapped
from ovtorch.tasks.head import answering, head_named
from ovtorch.tasks.language.folders import language_folder, pretrained_in
from ovtorch.tasks.registry import common_name, task_of_model
from ovtorch.train.feeding.batches import Batch
from ovtorch.train.feeding.data import DataOptions, image_format
from ovtorch.train.feeding.examples import read_example
from ovtorch.train.feeding.inference import device_of, with_logits
from ovtorch.train.feeding.models import open_model, reader_of
from ovtorch.train.feeding.network import Network
from ovtorch.train.feeding.whole_images import settled
from ovtorch.train.prediction.answers import Answer, BasePredictor
from ovtorch.train.prediction.folder import PredictionFolder
from ovtorch.train.prediction.sources import Source, as_items, files_at, known_count, sources_in
from ovtorch.train.prediction.texts import TextPredictor

_PLAIN_TASK = "regression"  # it gives an output's values as they are
_MOST_PLAIN_VALUES = 10_000  # more are a map or a detector's raw boxes, and megabytes of JSON for each image
_USUAL_BATCH = 16
_NUMBERS_IN_A_BATCH = 1 << 22  # of its inputs or its outputs; large images come fewer at a time


def predict(
    model_or_path: nn.Module | PathLike,
    inputs: Any,
    *,
    task: str | None = None,
    head: str | None = None,
    alphabet: Symbols | None = None,
    threshold: float | None = None,
    max_new_tokens: int | None = None,
    output: PathLike | None = None,
    batch_size: int | None = None,
) -> Iterator[dict[str, Any]]:
    """A prediction for each input, in their order. Inputs are read a batch at a time.

    A prediction is a dict with its `input`, a path or a number, and the fields of its task, such as `label` and
    `score`. For a model with several heads, those are under `outputs`, by output name. An image that can't be read
    gives a warning, and a dict with its `input` and an `error`.

    Args:
        model_or_path: a model from `load` or `from_pretrained`, or its path. It is left as it is.
        inputs: a path, a folder, an image or an array, or an iterable of these. Arrays of uint8 are images, and other
            arrays are fed as they are. An array with the input's batch axis holds several examples. A language
            model takes texts, chats, pairs, recordings, and files of these.
        task: the name of the task. Without it, a file that doesn't tell its task gives its output's `values`.
        head: the name of the one output to use.
        alphabet: a text recogniser's characters in the order of its classes, or a file with one a line.
        threshold: the score above which a detector reports an object. None takes the file's, or else 0.25 for a YOLO
            and 0.5 for an SSD.
        max_new_tokens: the longest answer of a model that writes text. None is 256.
        output: a folder in which each `mask` or `image` is also written. The prediction then names it as `file`.
        batch_size: the examples in a batch. By default 16, or fewer if they are large.

    Raises:
        IRError: the inputs or the task don't suit the model, or none of the inputs can be read.
    """
    options = DataOptions(task=task, head=head, alphabet=alphabet, threshold=threshold, max_new_tokens=max_new_tokens)
    first = inputs
    if _may_be_language(model_or_path) and isinstance(inputs, Iterator):
        inputs = chain(first := list(islice(inputs, 1)), inputs)
    predictor = predictor_for(model_or_path, first, options, batch_size)
    items = predictor.items(inputs)
    folder = None if output is None else PredictionFolder(Path(output))
    items = folder.admit(items) if folder else items

    def predictions() -> Iterator[dict[str, Any]]:
        for answer in predictor.run(items):
            if answer.error:
                warnings.warn(answer.error, stacklevel=2)
            elif folder:
                folder.write(answer.source, answer.fields)
            yield answer.prediction

    return predictions()


def _may_be_language(model_or_path: Any) -> bool:
    return bool((pretrained_in if isinstance(model_or_path, nn.Module) else language_folder)(model_or_path))


def predictor_for(
    model_or_path: Any, first: Any, options: DataOptions, batch_size: int | None, device: str | None = None
) -> BasePredictor:
    """`first` is the inputs, or the first of them."""
    model = open_model(model_or_path, first, device=device)
    if pretrained_in(model) and pretrained_in(model := reader_of(model, first)):
        return TextPredictor(pretrained_in(model), options, batch_size)
    return Predictor(unwrap(model), options, batch_size)


class Predictor(BasePredictor):
    """For an IR, on images and arrays."""

    def __init__(self, model: IRModule, options: DataOptions, batch_size: int | None = None) -> None:
        super().__init__(model, batch_size)
        if not model.inputs:
            raise IRError("the model has no input, so it can't be given any.")
        self.image = image_format(model, options.image)
        self._image_options = [name for name, value in options.image.items() if value is not None]
        heads = options.heads_of(model)
        heads = answering(heads) if options.head is None else [head_named(heads, options.head)]
        if unknown := next((head for head in heads if head.selects_boxes and not head.detector), None):
            raise IRError(f"{unknown} is of a detector that ovtorch doesn't know. `ovtorch run` gives its outputs.")
        told = [task_of_model(head, self.image, options.task) for head in heads]
        self.task_name = common_name(told)
        self.untold = [head for head, task in zip(heads, told, strict=True) if task is None]
        if large := next((head for head in self.untold if (head.size or 0) > _MOST_PLAIN_VALUES), None):
            raise IRError(
                f"the file doesn't tell what {large} means. Name its task with --task; "
                f"{_PLAIN_TASK} gives its {large.size:,} values as they are."
            )
        tasks = (task or task_of_model(head, self.image, _PLAIN_TASK) for head, task in zip(heads, told, strict=True))
        self.tasks = list(filter(None, tasks))

    def items(self, inputs: Any) -> Iterable[Any]:
        return as_items(inputs, self.model.inputs)

    def listed(self, inputs: Iterable[str]) -> list[Any]:
        return [file for path in inputs for file in files_at(Path(path))]

    def draw(self, answer: Answer) -> Image.Image | None:
        if answer.source.image is not None:
            pixels = load_image(answer.source.image).clip(0, 255).round().astype("uint8")
        elif self.image and answer.placement:
            pixels = self.image.pixels(answer.inputs[0])
        else:
            return None
        picture = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels).convert("RGB")
        if self.tasks[1:] and all(type(task).draw is Task.draw for task in self.tasks):
            return captioned(picture, self.caption(answer))
        return side_by_side([task.draw(picture, answer.fields[task.head.name]) for task in self.tasks])

    def _answers(self, items: Iterable[Any]) -> Iterator[Answer]:
        sources = sources_in(items, self.model.inputs, self.image)
        for first in sources:  # a task may try the model on an image, which must be a readable one
            if not (answer := self._read(first)).error:
                break
            yield answer
        else:
            return
        for index, task in enumerate(self.tasks):
            examples = [] if first.image is None else [([first.image], None)]
            self.tasks[index], self.image = settled(self.model, task, self.image, examples)
        with ExitStack() as stack:
            network = None
            for batch in self._batches(map(self._read, chain([first], sources))):
                if not network:
                    network = stack.enter_context(with_logits(self.model, len(batch), self.tasks))
                    stack.enter_context(network.optimizing(known_count(items)))
                readable = (answer for answer in batch if not answer.error)
                for _, alike in groupby(readable, lambda answer: [(x.shape, x.dtype) for x in answer.inputs]):
                    self._decide(network, list(alike))
                yield from batch

    def _batches(self, answers: Iterable[Answer]) -> Iterator[list[Answer]]:
        batch, numbers, outputs = [], 0, sum(task.head.size or 0 for task in self.tasks)
        for answer in answers:
            batch.append(answer)
            numbers += max(sum(tensor.numel() for tensor in answer.inputs), outputs)
            is_full = len(batch) == _USUAL_BATCH or numbers > _NUMBERS_IN_A_BATCH
            if len(batch) == self.batch_size or (is_full and not self.batch_size):
                yield batch
                batch, numbers = [], 0
        if batch:
            yield batch

    def _read(self, source: Source) -> Answer:
        if source.image is None:
            if given := self._image_options:
                raise IRError(f"--{given[0]} is for images and their uint8 arrays. These arrays are fed as they are.")
            inputs, _ = read_example(source.arrays, self.model.inputs, None)
            return Answer(source, inputs, self._whole(inputs))
        self._require_images(source)
        try:
            return Answer(source, *read_example([source.image], self.model.inputs, self.image))
        except IRError as error:
            return Answer(source, error=str(error))

    def _whole(self, inputs: Sequence[Tensor]) -> Placement | None:
        """An array that is fed as it is stands for its own original."""
        if not self.image or inputs[0].ndim != 3:
            return None
        height, width = inputs[0].shape[1:] if self.image.layout == "NCHW" else inputs[0].shape[:2]
        return place((height, width), (height, width), (height, width), 0, 0)

    def _require_images(self, source: Source) -> None:
        specs = self.model.inputs
        if self.image and (not specs[1:] or any(type(task).feed is not Task.feed for task in self.tasks)):
            return
        if video := video_format_of(self.model, specs[0]):
            raise IRError(f"the input {specs[0]} takes {video} video frames, not images. Pass the frames as arrays.")
        raise IRError(
            f"the model takes {', '.join(map(str, specs))}, so the image {source.name!r} doesn't fit it. "
            "Pass an array for each input, as in an .npz."
        )

    def _decide(self, network: Network, answers: list[Answer]) -> None:
        """Gives each of these answers, whose inputs are of one shape, its fields or its error."""
        columns = zip(*(answer.inputs for answer in answers), strict=True)
        batch = Batch(tuple(map(torch.stack, columns)), {}, None).to(device_of(network.model))
        try:
            with dry_run(network.model):
                logits = mapped(Tensor.cpu, network(batch).logits)
        except IRError as error:
            if not self.image or self.image.size or answers[0].source.image is None:
                raise
            for answer in answers:  # each image is fed at its own size, and others may fit
                answer.error = f"the model fails at the size of {answer.source.name!r}. Give it a --size. {error}"
            return
        for task, each in zip(self.tasks, logits, strict=True):
            if isinstance(each, Tensor) and each.shape[:1] != (len(answers),):
                raise IRError(f"{task.head} has no row for each example. `ovtorch run` gives it as it is.")
        for row, answer in enumerate(answers):
            own = mapped(itemgetter(slice(row, row + 1)), logits)
            if pytree.tree_any_only(Tensor, lambda each: bool(each.isnan().any()), own):
                answer.error = f"the model gives NaN for {answer.source.name!r}. Check that input and the weights."
            else:
                pairs = zip(self.tasks, own, strict=True)
                answer.fields = {task.head.name: task.decode(each, answer.placement) for task, each in pairs}
