"""From the path of a data set to its tasks and examples, for one model."""

import copy
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, islice, permutations
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ovtorch.data.image_format import ImageFormat, image_input, is_upscaled
from ovtorch.data.images import checked_size
from ovtorch.data.readers.files import folded, some
from ovtorch.data.readers.language.layouts import read_texts, without_repeats
from ovtorch.data.readers.layouts import read_data
from ovtorch.data.readers.listing import Column, Listing
from ovtorch.data.readers.parts import without_leaks
from ovtorch.data.summary import image_lines
from ovtorch.ir.errors import IRError
from ovtorch.nn.dry_run import dry_run
from ovtorch.nn.introspection import blueprint_of
from ovtorch.nn.load import load
from ovtorch.nn.module import IRModule
from ovtorch.tasks.alphabet import Symbols, read_symbols
from ovtorch.tasks.base import Request, Task
from ovtorch.tasks.head import Head, answering, head_named, heads_of
from ovtorch.tasks.language.base import LanguageTask
from ovtorch.tasks.language.folders import pretrained_in, task_class
from ovtorch.tasks.registry import task_of_columns
from ovtorch.train.feeding.batches import Batch
from ovtorch.train.feeding.examples import Examples, read_example
from ovtorch.train.feeding.image_trial import settle_image_format
from ovtorch.train.feeding.inference import device_of, for_batches
from ovtorch.train.feeding.network import Network
from ovtorch.train.feeding.texts import TextExamples
from ovtorch.train.feeding.whole_images import measured, settled, shapes_at_size

_TOO_LONG = "too long"
_HELD_OUT, _MOST_HELD_OUT = 0.2, 5000
_BATCH = 16
_OPENED_AT_ONCE = 512
_USUAL_SIZE = (224, 224)
_LARGEST_OWN_SIDE = 512
_WIDTH_STEP = 8  # a multiple of the usual strides
_SPLITS = {"train": "train", "training": "train", "val": "validation", "valid": "validation"}


@dataclass(frozen=True)
class DataOptions:
    """What the user may say about the data. Each has its option on the command line."""

    columns: Sequence[str] = ()
    head: str | None = None  # the output to train or score
    task: str | None = None
    new_head: bool | None = None
    image: Mapping[str, Any] = field(default_factory=dict)  # settings of an ImageFormat
    alphabet: Symbols | None = None
    threshold: float | None = None
    max_length: int | None = None  # of an example, in tokens
    max_new_tokens: int | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise IRError(f"the threshold is a score from 0 to 1, not {self.threshold!r}.")
        for name, count in self._of_texts.items():
            if count is not None and not (isinstance(count, Integral) and count > 0):
                raise IRError(f"--{name} is a number of tokens from 1 up, not {count!r}.")

    @property
    def _of_texts(self) -> dict[str, int | None]:
        return {"max-length": self.max_length, "max-new-tokens": self.max_new_tokens}

    def language_task(self, model: nn.Module) -> LanguageTask:
        """That of a model from `from_pretrained`, with what these options say about it."""
        unused = {"head": self.head, "alphabet": self.alphabet, "threshold": self.threshold, **self.image}
        _refuse(unused, "doesn't apply to a model for text or speech")
        inner = pretrained_in(model)
        return task_class(inner, self.task).of(inner, self.max_length, self.max_new_tokens)

    def heads_of(self, model: IRModule) -> list[Head]:
        """With what these options say about them."""
        _refuse(self._of_texts, "is for a language model's folder, on text or speech")
        symbols = () if self.alphabet is None else read_symbols(self.alphabet)
        return [replace(head, alphabet=symbols, threshold=self.threshold) for head in heads_of(model)]


def _refuse(options: Mapping[str, Any], reason: str) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise IRError(f"--{given[0]} {reason}. Leave it out.")


@dataclass(frozen=True)
class TaskData:
    """`parts` are under "train", "validation" and "test"."""

    tasks: Sequence[Task]
    image: ImageFormat | None
    parts: Mapping[str, Examples]
    findings: Sequence[tuple[str, str]] = ()
    held_out: bool = False  # the validation part was taken from the training data

    @property
    def too_long(self) -> list[str]:
        """Which examples were cut or left out, in words."""
        return [text for topic, text in self.findings if topic == _TOO_LONG]

    @property
    def notes(self) -> list[tuple[str, str]]:
        """What was found in the data and how its images are read, in words, by topic."""
        return [*self.findings, *(image_lines(self.image.describe()) if self.image else ())]


def training_data(
    model: Any, path: Path, options: DataOptions, *, validation: Path | None, test: Path | None, seed: int
) -> TaskData:
    """Without validation data, a share of the training data is held out. Test data is never used for that."""
    found = _read(model, path, options)
    if not (train := found.pop("train", None) or found.pop("all", None)):
        raise IRError(f"{str(path)!r} has only {' and '.join(found)} data. Add a training part.")
    listings = {"train": train, **found}
    for split, other in (("validation", validation), ("test", test)):
        listings |= {split: _part(_read(model, other, options), other, split)} if other else {}
    apart = without_repeats if pretrained_in(model) else without_leaks
    if test and not any(isinstance(listing.inputs[0], np.ndarray) for listing in listings.values()):
        for split in [split for split in listings if split != "test"]:
            listings |= apart({split: listings[split], "test": listings["test"]})
    data = _fitted(model, listings, options, training=True)
    if "validation" not in data.parts:
        whole = data.parts["train"]
        share = min(_HELD_OUT, _MOST_HELD_OUT / len(whole))
        if not (held := sorted(data.tasks[0].hold_out(whole.values_of(), share, np.random.default_rng(seed)))):
            raise IRError(
                "there are too few examples to hold any out for validation. Add more, or give some with --val."
            )
        parts = {"train": whole.subset(np.setdiff1d(np.arange(len(whole)), held)), "validation": whole.subset(held)}
        data = replace(data, parts={**data.parts, **parts}, held_out=True)
    image = settle_image_format(model, data.parts["train"])
    tasks = [task.with_image(image) for task in data.tasks]
    parts = {split: replace(part, image=image, tasks=tasks) for split, part in data.parts.items()}
    data = replace(data, tasks=tasks, image=image, parts=parts)
    counts = {split: len(part) for split, part in data.parts.items()}
    summary = f"{counts['train']} examples to train on and {counts['validation']} "
    summary += "held out for validation" if data.held_out else "for validation"
    summary += f"; {counts['test']} for a test, which picks nothing" if "test" in counts else ""
    return replace(data, findings=[("data", summary), *data.findings])


def scoring_data(model: Any, path: Path, options: DataOptions, split: str | None) -> tuple[str, TaskData]:
    """The name of a split, and the data with that part alone. By default it is the one least used in training."""
    found = _read(model, path, options)
    if split is None:
        split = next(name for name in ("test", "validation", "all", "train") if name in found)
    elif (split := _SPLITS.get(split.lower(), split.lower())) not in found:
        has = "no splits" if "all" in found else f"the splits {some(list(found))}"
        raise IRError(f"{str(path)!r} has {has}, and no {split!r}. Name one of its own, or none.")
    data = _fitted(model, {split: found.pop(split)}, replace(options, new_head=False), training=False, beside=found)
    return split, data


def image_format(model: IRModule, options: Mapping[str, Any]) -> ImageFormat | None:
    """That of the model's main input, or its smaller one, if it takes images."""
    return ImageFormat.of(model, image_input(model), **options) if model.inputs else None


def load_at_size(path: Path, options: DataOptions) -> IRModule:
    """The model, with the image size that the options give if its own is fixed."""
    model = load(path)
    if not (size := options.image.get("size")) or not (image := image_format(model, options.image)):
        return model
    return load(path, shapes=shapes) if (shapes := shapes_at_size(model, image.layout, size)) else model


def _read(model: Any, path: Path, options: DataOptions) -> dict[str, Listing]:
    if inner := pretrained_in(model):
        return read_texts(path, task_class(inner, options.task).reader, options.columns)
    if not model.inputs:
        raise IRError("the model has no input, so it can't be given data.")
    if len(model.inputs) == 2 and any(is_upscaled(*pair) for pair in permutations(model.inputs)):
        with suppress(IRError):  # else the data has no array for the larger input, which the task can make
            return read_data(path, model.inputs, model.outputs, options.columns)
        return read_data(path, [image_input(model)], model.outputs, options.columns)
    detector = blueprint_of(model).detector
    prefer: Any = detector and ("keypoints" if detector.keypoints else "boxes")
    return read_data(path, model.inputs, model.outputs, options.columns, prefer=prefer)


def _part(found: dict[str, Listing], path: Path, split: str) -> Listing:
    if listing := found.get(split) or found.get("all"):
        return listing
    raise IRError(f"{str(path)!r} has the splits {some(list(found))}, and none for {split}. Give the path of one part.")


def _fitted(
    model: Any,
    listings: dict[str, Listing],
    options: DataOptions,
    *,
    training: bool,
    beside: Mapping[str, Listing] | None = None,
) -> TaskData:
    """The parts `beside` aren't used, but may have classes that the others lack."""
    first, *others = [*listings.values(), *(beside or {}).values()]
    if pretrained_in(model):
        return _fitted_texts(options.language_task(model), listings, [first, *others], options, training=training)
    columns = [first.targets, *(_like(first, other) for other in others)]
    image, heads = _image_format(list(listings.values()), model, options.image), options.heads_of(model)
    spans = _columns_by_head(heads, first, options.head)
    tasks = []
    for head, span in spans:
        parts = [[part[index] for index in span] for part in columns]
        logits = partial(_logits, model, first, image)
        request = Request(head, parts, image, options.new_head, training=training, logits=logits)
        tasks.append(task_of_columns(request, first.found, options.task))
    if len(first.inputs) < len(model.inputs) and all(type(task).feed is Task.feed for task in tasks):
        raise _needs_arrays(model)
    for index, (task, (_, span)) in enumerate(zip(tasks, spans, strict=True)):
        tried = zip(zip(*first.inputs, strict=True), first.targets[span[0]].values, strict=True)
        tasks[index], image = settled(model, task, image, tried)
    examples = {}
    for (split, listing), part in zip(listings.items(), columns, strict=False):
        values = [task.read([part[index] for index in span]) for task, (_, span) in zip(tasks, spans, strict=True)]
        rows = np.arange(len(listing))
        examples[split] = Examples(listing.inputs, model.inputs, image, tasks, values, rows, len(heads) > 1)
    examples = {split: measured(part) if tasks[0].tiling else part for split, part in examples.items()}
    notes = [("task", f"{task.name}{f' for {task.head.name!r}' if heads[1:] else ''}: {task.found}") for task in tasks]
    notes += [("note", remark) for remark in dict.fromkeys(r for each in listings.values() for r in each.remarks)]
    return TaskData(tasks, image, examples, notes)


def _fitted_texts(
    task: LanguageTask,
    listings: Mapping[str, Listing],
    parts: Sequence[Listing],
    options: DataOptions,
    *,
    training: bool,
) -> TaskData:
    """`parts` are the `listings`, and then those beside them."""
    if odd := next((part for part in parts if len(part.inputs) != len(parts[0].inputs)), None):
        raise IRError(f"one part of the data goes {parts[0].found}, but another {odd.found}. Make them alike.")
    request = Request(task.head, [part.targets for part in parts], None, options.new_head, training=training)
    task, examples, remarks = task.for_data(request, parts[0]), {}, []
    for split, listing in listings.items():
        examples[split], too_long = TextExamples.of(task, listing)
        remarks += [*(("note", remark) for remark in listing.remarks), *((_TOO_LONG, each) for each in too_long)]
    return TaskData([task], None, examples, [("task", f"{task.name}: {task.found}"), *dict.fromkeys(remarks)])


def _logits(
    model: IRModule, listing: Listing, image: ImageFormat | None, task: Task, rows: Sequence[int]
) -> Iterator[Tensor]:
    """Those of each of these examples."""
    network = Network(copy.deepcopy(for_batches(model, len(rows))), tasks=[task])  # a tap may add a module
    for start in range(0, len(rows), _BATCH):
        sources = ([source[row] for source in listing.inputs] for row in rows[start : start + _BATCH])
        inputs = zip(*(read_example(each, model.inputs, image)[0] for each in sources), strict=True)
        with dry_run(network.model), network.tapping():
            logits = network(Batch(tuple(map(torch.stack, inputs)), {}, None).to(device_of(model))).logits[0]
        yield from logits.cpu()


def _like(first: Listing, other: Listing) -> Sequence[Column]:
    """The columns of `other` in the order of `first`."""
    ours, theirs = ({folded(column.name): column for column in each.targets} for each in (first, other))
    files = [{column.kind for column in each.targets} & {"masks", "images", "boxes"} for each in (first, other)]
    is_alike = len(first.targets) == len(other.targets) and (len(ours) == 1 or ours.keys() == theirs.keys())
    if (
        not is_alike
        or files[0] != files[1]
        or isinstance(first.inputs[0][0], str) != isinstance(other.inputs[0][0], str)
    ):
        raise IRError(f"one part of the data has {first.found}, but another {other.found}. Make them alike.")
    return [theirs[name] for name in ours] if len(ours) == len(first.targets) > 1 else other.targets


def _columns_by_head(heads: list[Head], listing: Listing, name: str | None) -> list[tuple[Head, Sequence[int]]]:
    """Columns go to the outputs that they are named after, as `age` or `gaze_x`, or else fill them in order."""
    columns, candidates = listing.targets, answering(heads)

    def owner(column: Column) -> Head | None:
        aliases = {folded(alias): head for head in heads for alias in (*head.names, head.name)}
        return aliases.get(folded(column.name)) or aliases.get(folded(column.name).rpartition("_")[0])

    owners = [owner(column) for column in columns]
    if name is not None:
        head = head_named(heads, name)
        return [(head, [i for i, each in enumerate(owners) if each is head and all(owners)] or range(len(columns)))]
    if len(candidates) == 1:
        return [(candidates[0], range(len(columns)))]
    if all(owners):
        spans = [(head, [index for index, each in enumerate(owners) if each is head]) for head in heads]
        return [(head, span) for head, span in spans if span]
    sizes = [head.size or 0 for head in candidates]
    if sum(sizes) == len(columns) and not any(owners) and all(column.kind == "numbers" for column in columns):
        return [
            (head, range(end - size, end)) for head, size, end in zip(candidates, sizes, accumulate(sizes), strict=True)
        ]
    raise IRError(
        f"the data has {listing.found}, and the model the outputs {some([head.name for head in candidates])}. "
        "Name the columns after the outputs, or name one output with --head."
    )


def _image_format(listings: Sequence[Listing], model: IRModule, options: Mapping[str, Any]) -> ImageFormat | None:
    """The format for the listings' images, which are all read once. None if they hold the model's own inputs."""
    first, image = listings[0].inputs[0], image_format(model, options)
    if isinstance(first, np.ndarray):
        if image and len(listings[0].inputs) == 1 and first.dtype in (np.uint8, np.uint16) and first.ndim in (3, 4):
            return image
        if given := [name for name, value in options.items() if value is not None]:
            raise IRError(f"--{given[0]} is for images and their uint8 arrays. These arrays are fed as they are.")
        return None
    if image is None:
        raise _needs_arrays(model)
    sizes = _sizes(path for listing in listings for path in listing.inputs[0])
    if image.size:
        return image
    if height := image.fixed_height:  # a line of text: all keep their aspect, and are padded to the widest
        width = max(math.ceil(height * wide / tall / _WIDTH_STEP) for tall, wide in sizes) * _WIDTH_STEP
        pads = image.sources["resize"] == "assumed"
        return replace(image, size=(height, width), resize="pad" if pads else image.resize)
    own = sizes.pop()
    return replace(image, size=_USUAL_SIZE if sizes or max(own) > _LARGEST_OWN_SIDE else own)


def _needs_arrays(model: IRModule) -> IRError:
    return IRError(
        f"the data has one image for each example, but the model takes {', '.join(map(str, model.inputs))}. "
        "Give an .npz with an array for each input."
    )


def _sizes(paths: Iterable[str]) -> set[tuple[int, int]]:
    def size_of(path: str) -> tuple[int, int] | str:
        try:
            return checked_size(path)
        except IRError as error:
            return str(error)

    sizes, problems, pending = set(), [], iter(paths)
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        while found := list(pool.map(size_of, islice(pending, _OPENED_AT_ONCE))):
            sizes |= {each for each in found if isinstance(each, tuple)}
            problems += [each for each in found if isinstance(each, str)]
    if problems:
        raise IRError("\n".join([*problems[:10], *([f"... and {len(problems) - 10} more."] if problems[10:] else [])]))
    return sizes
