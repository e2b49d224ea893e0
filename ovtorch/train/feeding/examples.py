"""A listing as a dataset that reads one example at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from ovtorch.data.image_format import ImageFormat, Placement
from ovtorch.data.images import load_image
from ovtorch.data.placement import Size, place
from ovtorch.data.resized import ResizedImages
from ovtorch.graph.interface import TensorSpec, main_input
from ovtorch.tasks.base import Task, Values


@dataclass(frozen=True)
class Examples(Dataset[Any]):
    """Its batches are `(inputs, target)`. The target is a mapping by output name if `names_outputs`.

    Attributes:
        sources: the paths of images, or an array for each input. With an `image` format, arrays hold images too.
        values: for each task, what it has read for each example.
        rows: the examples of those that this set has.
        image_sizes: the height and width of each image, if they keep their own. They then share no batch.
        patch: the size of the random piece that stands for such an image in training.
        resized: keeps the images between epochs.
    """

    sources: Sequence[Any]
    specs: Sequence[TensorSpec]
    image: ImageFormat | None
    tasks: Sequence[Task]
    values: Sequence[Values]
    rows: np.ndarray
    names_outputs: bool
    image_sizes: np.ndarray | None = None
    patch: Size | None = None
    resized: ResizedImages | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[list[Tensor], list[Tensor]]:
        row = self.rows[index]
        inputs, placement = self._read([source[row] for source in self.sources])
        return inputs, [task.target(each[row], placement) for task, each in zip(self.tasks, self.values, strict=True)]

    def _read(self, sources: Sequence[Any]) -> tuple[list[Tensor], Placement | None]:
        if not (self.resized and self.image):
            return read_example(sources, self.specs, self.image, self.patch)
        piece, size = self.resized.read(sources[0])
        placement = self.image.placement(*size)
        return [self.image.placed(piece, placement).to(main_input(self.specs).dtype)], placement

    @property
    def reads_whole_files(self) -> bool:
        """Whether each example is all of an image file."""
        return bool(self.image) and not self.patch and isinstance(self.sources[0][0], str)

    def decoding_once(self) -> "Examples":
        """The same examples, for a run that reads them many times in one process."""
        if not (self.reads_whole_files and self.image and self.image.size):
            return self
        return replace(self, resized=self.resized or ResizedImages(self.image))

    def collate(self, examples: list[Any]) -> tuple[list[Tensor], Any]:
        inputs, targets = ([list(column) for column in zip(*side, strict=True)] for side in zip(*examples, strict=True))
        by_name = {task.head.name: task.collate(each) for task, each in zip(self.tasks, targets, strict=True)}
        return list(map(torch.stack, inputs)), by_name if self.names_outputs else by_name[self.tasks[0].head.name]

    def fitting(self, batch_size: int) -> int:
        """So many examples, or fewer if more would take too much memory at once."""
        return batch_size

    def subset(self, indices: Sequence[int] | np.ndarray) -> "Examples":
        return replace(self, rows=self.rows[indices])

    def values_of(self, task: int = 0) -> list[Any]:
        return [self.values[task][row] for row in self.rows]

    def name(self, index: int) -> str:
        """The example's path, or its row in the arrays."""
        source = self.sources[0][self.rows[index]]
        return source if isinstance(source, str) else f"row {self.rows[index]}"


def read_example(
    sources: Sequence[Any], specs: Sequence[TensorSpec], image: ImageFormat | None, patch: Size | None = None
) -> tuple[list[Tensor], Placement | None]:
    """One example's inputs without their batch axis, and where its image lands in the first."""
    if image:
        pixels = load_image(sources[0])
        placement = image.placement(*(size := pixels.shape[:2]))
        if patch:
            top, left = (int(torch.randint(whole - part + 1, ())) for whole, part in zip(size, patch, strict=True))
            pixels, placement = (
                pixels[top : top + patch[0], left : left + patch[1]],
                place(size, patch, size, -top, -left),
            )
        return [image.tensor(pixels).to(main_input(specs).dtype)], placement
    tensors = []
    for source, spec in zip(sources, specs, strict=True):
        tensor, sizes = torch.tensor(np.asarray(source)), (spec.shape or ())[1:]
        lacks_channels = tensor.ndim == len(sizes) - 1 and 1 in sizes  # as grey images do
        tensors.append(tensor.unsqueeze(sizes.index(1)) if lacks_channels else tensor)
    return tensors, None
