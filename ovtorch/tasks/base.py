"""What every task offers. `finetune`, `evaluate` and `predict` know tasks only through this class."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeAlias

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils import _pytree as pytree

from ovtorch.data.augment import Augmentation, Warp
from ovtorch.data.drawing import captioned
from ovtorch.data.image_format import ImageFormat, Placement
from ovtorch.data.readers.files import some
from ovtorch.data.readers.listing import Column
from ovtorch.data.tiling import Tiling
from ovtorch.graph.interface import TensorSpec
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Graph
from ovtorch.tasks.charts import Chart
from ovtorch.tasks.head import Head

BATCH_SIZE = 32
IGNORED = -100  # as a class, it marks an example, pixel or token without a target
Values = Sequence[Any] | np.ndarray
"""Something small for each example, from which a task makes its target."""
Prediction = dict[str, Any]
"""Its fields suit JSON, but for a `mask` or an `image`, which are arrays for a file of their own."""
Logits: TypeAlias = Any
"""A tensor with the batch on axis 0. A task that needs several, as detection does, has a NamedTuple of them."""
Target: TypeAlias = Any
"""Likewise."""
Records = dict[str, Tensor]
"""What the metrics need of each example, on the first axis. It is kept for the whole data set, so it is small."""


class Tapped(NamedTuple):
    """One call of a layer inside the model."""

    inputs: tuple[Tensor, ...]
    output: Tensor


class Move(Protocol):
    """What augmentation does to one batch."""

    def images(self, images: Tensor, /) -> Tensor: ...


@dataclass(frozen=True)
class Request:
    """Data on disk, for a task to fit to an output.

    Attributes:
        parts: the target columns of each part of the data. The first part is the one that is trained on or scored.
        new_head: True demands a new head, False forbids one, and None leaves that to the task.
        asked: the user or the file has named this task, so it should accept all that it can read.
        training: if not, the model is only scored, and the data must mean what the file's labels say.
        logits: runs the model on some rows of the first part, and gives a task's logits for each.
    """

    head: Head
    parts: Sequence[Sequence[Column]]
    image: ImageFormat | None
    new_head: bool | None = None
    asked: bool = False
    training: bool = True
    logits: Callable[["Task", Sequence[int]], Iterable[Tensor]] = lambda task, rows: ()

    @property
    def columns(self) -> Sequence[Column]:
        return self.parts[0]

    def renews(self, needed: bool, data: str) -> bool:
        """Whether the head is replaced. `data` says what `needed` follows from, such as "3 classes"."""
        if needed and self.new_head is False:
            remedy = "Leave out --keep-head." if self.training else "Use the model that was tuned on such data."
            raise IRError(f"{self.head} doesn't suit the data's {data}. {remedy}")
        return needed or bool(self.new_head)


@dataclass(frozen=True)
class Trial:
    """A model and the user's examples, for a task to find out what the file doesn't state.

    Attributes:
        examples: the sources of each, which are an image or arrays, and its value, or None if it has no target.
        read: makes inputs of sources.
        run: gives a task's logits for one example's inputs.
    """

    image: ImageFormat | None
    examples: Iterable[tuple[Sequence[Any], Any]]
    read: Callable[[Sequence[Any]], Sequence[Tensor]]
    run: Callable[["Task", Sequence[Tensor]], Tensor]
    is_only_output: bool


class TensorTargets:
    """The targets of one output, given as tensors. A question that one batch can't settle reads them all, once."""

    def __init__(self, logits: Tensor, first: Tensor, everything: Callable[[], Iterable[Tensor]]) -> None:
        """`logits` and `first` are those of one batch."""
        self.logits, self.first, self._everything = logits, first, everything

    @property
    def have_its_shape(self) -> bool:
        return same_shape(self.logits, self.first)

    @property
    def are_binary(self) -> bool:
        return self._kind != "numbers"

    @property
    def are_one_hot(self) -> bool:
        return self._kind == "one-hot"

    @property
    def axis(self) -> int:
        """Where the classes are, if the targets have the shape of the logits."""
        return -1 if self.logits.ndim == 3 else min(1, self.logits.ndim - 1)

    @cached_property
    def _kind(self) -> str:
        shape = self.logits.shape[1:]
        one_hot = bool(shape) and self.logits.size(self.axis) > 1
        for target in self._everything():
            if not ((target == 0) | (target == 1)).all():
                return "numbers"
            rows = target.reshape(len(target), *shape) if target[0].numel() == shape.numel() else target
            one_hot = one_hot and bool((rows.sum(self.axis) == 1).all())
        return "one-hot" if one_hot else "binary"


@dataclass(frozen=True, kw_only=True)
class Task:
    """How one output is trained, scored and read. Everything here computes on logits, with the batch on axis 0.

    Attributes:
        head: the output as it was when the task was chosen, before any new head.
        labels: the names of the classes, if they are known.
        found: what the data's targets are, in words.
        new_outputs: the width of the new head that the data needs, if the old one won't do.
        tiling: how the model runs on images at their own size, if they aren't to be fitted to its input.
        origins: for outputs of that new head, the old output whose weights each starts with.
        steps: about how many the default schedule takes.
    """

    head: Head
    labels: tuple[str, ...] = ()
    found: str = ""
    new_outputs: int | None = None
    tiling: Tiling | None = None
    origins: Mapping[int, int] = field(default_factory=dict)
    steps: int = 300

    name: ClassVar[str]
    wants: ClassVar[str]  # the data that it takes, for error messages
    loss_name: ClassVar[str]
    metric: ClassVar[str]  # the one that picks the best epoch
    lower_is_better: ClassVar[bool] = False
    proportions: ClassVar[tuple[str, ...]] = ()  # the metrics that are a share of the examples
    floors: ClassVar[Mapping[str, float]] = {}  # the least that a metric can be, where that is above 0
    breakdown: ClassVar[str] = "class"  # what a row of `by_class` stands for
    augments_by_default: ClassVar[bool] = False
    least_batch: ClassVar[int] = BATCH_SIZE  # to which the default shrinks for little data
    largest_batch: ClassVar[int] = BATCH_SIZE
    relearns: ClassVar[bool] = False  # the whole network moves far, so even an int8 one gets BatchNorm and new ranges
    smoothing: ClassVar[float] = 0.0
    suits_batchnorm: ClassVar[bool] = True
    trains_in_bf16: ClassVar[bool] = False  # its scores have been measured to hold
    told_by_tensors: ClassVar[bool] = True  # if not, its targets look like another task's, and it must be named

    # Recognising the task. Each gives None if this isn't it.

    @classmethod
    def from_model(cls, head: Head, image: ImageFormat | None, *, asked: bool) -> Self | None:
        """From the file alone. Unless this task was `asked` for, the file must leave no doubt."""
        return None

    @classmethod
    def from_columns(cls, request: Request) -> Self | None:
        """From data on disk. Raises IRError if the data is of this task's kind, but faulty."""
        return None

    @classmethod
    def from_tensors(cls, head: Head, targets: TensorTargets) -> Self | None:
        return None

    def settled(self, trial: Trial) -> Self:
        """With what only running the model can tell."""
        return self

    def with_image(self, image: ImageFormat | None) -> Self:
        """For images in this format, if the data has shown that the assumed one was wrong."""
        return self

    def head_options(self) -> dict[str, Any]:
        """For `replace_head`, if there are `new_outputs`."""
        return {}

    # Data.

    def read(self, columns: Sequence[Column]) -> Values:
        raise NotImplementedError

    def target(self, value: Any, placement: Placement | None) -> Target:
        """`placement` says where the example's image lands in the input."""
        return torch.as_tensor(value)

    def collate(self, targets: list[Target]) -> Target:
        return torch.stack(targets)

    def hold_out(self, values: Sequence[Any], share: float, generator: np.random.Generator) -> list[int]:
        """The examples to validate on. Each of the task's groups gives that share of its own."""
        groups: dict[Hashable, list[int]] = {}
        for index in generator.permutation(len(values)).tolist():
            groups.setdefault(self.group(values[index]), []).append(index)
        parts = (group[: max(round(share * len(group)), 1)] for group in groups.values() if len(group) > 1)
        return [index for part in parts for index in part]

    def group(self, value: Any) -> Hashable:
        return None

    def batch_sampler(self, values: Sequence[Any], batch_size: int) -> Iterable[list[int]] | None:
        """The training batches, with a length, if plain shuffling won't do. It draws from torch's generator."""
        return None

    def feed(self, images: Tensor, inputs: Sequence[TensorSpec]) -> Sequence[Tensor] | None:
        """All inputs of a model that takes more than the images, if the task can make the others."""
        return None

    @property
    def augmentation(self) -> Augmentation | None:
        """How far its images may be changed at random, if they may."""
        return None

    def warp(self, images: Tensor, target: Target, progress: float) -> Move:
        """A random change to a batch of [batch, channels, height, width]. `progress` goes from 0 to 1 in a run."""
        assert self.augmentation
        return Warp(self.augmentation, len(images), *images.shape[2:])

    def augment(self, target: Target, warp: Any) -> Target:
        """The targets of images that `warp` has moved."""
        return target

    # Training and scoring.

    @property
    def loses_logits(self) -> bool:
        """Whether the output is so far decoded that the loss needs the `taps`."""
        return bool(self.head.ending and self.head.ending.is_decoder)

    def taps(self, head: Head) -> Sequence[int]:
        """The ids of the layers whose calls `read_out` wants to see. `head` is that of the model as it now is."""
        return [head.ending.tap.id] if head.ending and head.ending.tap else []

    def read_out(self, head: Head, output: Tensor, taps: Sequence[Tapped], rows: int) -> Logits:
        """The logits of one call of the model on so many examples. Outside training there may be no `taps`."""
        if head.ending:
            output = head.ending.from_tap(taps[0].inputs[0], output) if taps else head.ending.from_output(output)
        return self.arrange(output if output.dtype == torch.float64 else output.float(), rows)

    def arrange(self, logits: Tensor, rows: int) -> Tensor:
        """With the batch first."""
        return logits

    def losses(self, logits: Logits, target: Target) -> Tensor:
        """For each example, the sum of the losses of its targets."""
        raise NotImplementedError

    def smoothed_losses(self, logits: Logits, target: Target) -> Tensor:
        """The same with targets that are `smoothing` less certain, for data that a model could learn by heart."""
        return self.losses(logits, target)

    def counts(self, target: Target) -> Tensor:
        """For each example, how many targets it has. The loss is the mean over all of them."""
        return torch.full([len(target)], target[0].numel(), device=target.device)

    def record(self, logits: Logits, target: Target) -> Records:
        raise NotImplementedError

    def conclude(self, records: Records) -> Records:
        """Once all examples are there. Afterwards any selection of the records can be scored by itself."""
        return records

    def score(self, records: Records) -> dict[str, float]:
        raise NotImplementedError

    def by_class(self, records: Records) -> list[dict[str, Any]]:
        """A row for each class or column, with its `label`, its `examples` and its metrics."""
        return []

    def charts(self, records: Records) -> list[Chart]:
        return []

    def is_comparable(self, other: "Task") -> bool:
        """Whether another file's task takes the same data for the same targets, so that their scores compare."""
        return other.name == self.name

    def mismatch(self, other: "Task") -> str | None:
        """Why the scores of another file's task don't compare with this one's, if they don't."""
        if other.name != self.name:
            return f"its task on this data is {other.name}, not {self.name}."
        if not self.is_comparable(other):
            known = f": {some(other.head.labels)}" if other.head.labels else ""
            return f"it doesn't know the data's classes. It has {other.head.width} others{known}."
        return None

    # Predictions.

    def decode(self, logits: Logits, placement: Placement | None) -> Prediction:
        """The prediction for one example, whose logits have a batch of 1."""
        raise NotImplementedError

    def truth(self, target: Target, placement: Placement | None) -> Prediction:
        """What a perfect model would predict for one example, as far as `caption` and `draw` need it."""
        raise NotImplementedError

    def caption(self, prediction: Prediction) -> str:
        """The prediction in one line."""
        values = prediction["values"]
        return " ".join([*(f"{value:.4g}" for value in values[:8]), *([f"... ({len(values)})"] if values[8:] else [])])

    def draw(self, picture: Image.Image, prediction: Prediction) -> Image.Image:
        """`picture` is the original image, in RGB."""
        return captioned(picture, self.caption(prediction))

    # The saved file.

    def settings(self) -> dict[str, Any]:
        """What `from_model` will need again. It finds that in `head.record`."""
        return {}

    def model_info(self) -> Mapping[str, str | None]:
        """The entries by which Model API deploys a model that has only this head."""
        return {}

    def fitted(self, graph: Graph) -> Graph:
        """`graph` with whatever else its training or its clients need."""
        return graph

    def label(self, index: int) -> str:
        return self.labels[index] if index < len(self.labels) else str(index)


def mapped(function: Callable[[Tensor], Tensor], values: Logits | Target) -> Any:
    return pytree.tree_map_only(Tensor, function, values)


def same_shape(logits: Tensor, target: Tensor) -> bool:
    """Apart from axes of size 1, and from rows that list a whole image."""
    return logits.numel() == target.numel() and (logits.squeeze().shape == target.squeeze().shape or target.ndim <= 2)


def shaped_like(logits: Tensor, target: Tensor) -> Tensor:
    if not same_shape(logits, target):
        raise misfit(logits, target)
    return target.reshape(logits.shape).to(logits.dtype)


def misfit(logits: Tensor, target: Tensor) -> IRError:
    return IRError(
        f"targets of shape {list(target.shape)} don't fit an output of shape {list(logits.shape)}. Give a class index "
        "for each example, token or pixel, or numbers in the output's shape. For other targets, change the output "
        "with ovtorch.replace_head or pass a loss."
    )


def per_example(values: Tensor) -> Tensor:
    """A row for each example."""
    return values.reshape(len(values), -1)
