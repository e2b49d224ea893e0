"""Listings as datasets that read one example at a time."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, Subset

from ovtorch.data.image_format import ImageFormat
from ovtorch.data.images import open_image
from ovtorch.graph.interface import TensorSpec
from ovtorch.ir.errors import IRError
from ovtorch.nn.module import IRModule
from ovtorch.train.datasets.listing import Listing
from ovtorch.train.datasets.targets import Encoding

_HELD_OUT = 0.2
_MOST_HELD_OUT = 5000
_USUAL_SIZE = (224, 224)
_LARGEST_OWN_SIDE = 512


class Examples(Dataset[Any]):
    def __init__(self, listing: Listing, model: IRModule, image: ImageFormat | None, encoding: Encoding) -> None:
        self.listing, self.specs, self.image, self.encoding = listing, model.inputs, image, encoding
        self._names_output = len(model.outputs) > 1 and encoding.output is not None

    def __len__(self) -> int:
        return len(self.listing)

    def __getitem__(self, index: int) -> tuple[tuple[Tensor, ...], Any]:
        sources, targets = (values[index] for values in self.listing.inputs), self.listing.targets
        inputs = tuple(self._input(source, spec) for source, spec in zip(sources, self.specs, strict=True))
        raw = {name: array[index] for name, array in targets.items()} if isinstance(targets, dict) else targets[index]
        target = self.encoding.encode(raw)
        return inputs, {self.encoding.output: target} if self._names_output else target

    def _input(self, source: Any, spec: TensorSpec) -> Tensor:
        if self.image:
            return self.image.read(source).to(spec.dtype)
        tensor, rank = torch.tensor(source), len(spec.shape or ()) - 1
        if tensor.ndim == rank - 1 and 1 in (spec.shape or ())[1:]:  # grey images come without their channel axis
            return tensor.unsqueeze((spec.shape or ())[1:].index(1))
        return tensor


def image_format(listings: Sequence[Listing], model: IRModule, options: dict[str, Any]) -> ImageFormat | None:
    """The format for the listings' images, which are all read once. None if they hold the model's own inputs."""
    spec, first = model.inputs[0], listings[0].inputs[0]
    image = ImageFormat.of(model, spec, **options) if len(model.inputs) == 1 else None
    if isinstance(first, np.ndarray):
        if image and first.dtype == np.uint8 and first.ndim in (3, 4):
            return image
        if given := [name for name, value in options.items() if value is not None]:
            raise IRError(f"--{given[0]} is for images and their uint8 arrays. These arrays are fed as they are.")
        return None
    if image is None:
        raise IRError(
            f"the data has one image for each example, but the model takes {', '.join(map(str, model.inputs))}. "
            "Give an .npz with an array for each input."
        )
    sizes = _sizes(path for listing in listings for path in listing.inputs[0])
    if image.size:
        return image
    own = sizes.pop()
    return replace(image, size=_USUAL_SIZE if sizes or max(own) > _LARGEST_OWN_SIDE else own)


def _sizes(paths: Iterable[str]) -> set[tuple[int, int]]:
    sizes, problems = set(), []
    for path in paths:
        try:
            sizes.add(open_image(path).size[::-1])
        except IRError as error:
            problems.append(str(error))
    if problems:
        raise IRError("\n".join(problems[:10]) + f"\n... and {len(problems) - 10} more." * (len(problems) > 10))
    return sizes


def hold_out(examples: Examples, seed: int) -> tuple[Subset[Any], Subset[Any]]:
    """A training part and a validation part, which has the same share of each class."""
    listing, encode = examples.listing, examples.encoding.encode
    by_class = listing.kind in ("classes", "numbers") and isinstance(encode(listing.targets[0]), int)
    groups = defaultdict(list)
    for index in np.random.default_rng(seed).permutation(len(examples)).tolist():
        groups[encode(listing.targets[index]) if by_class else 0].append(index)
    share = min(_HELD_OUT, _MOST_HELD_OUT / len(examples))
    train, validation = [], []
    for group in groups.values():
        count = max(round(share * len(group)), 1) if len(group) > 1 else 0
        validation += group[:count]
        train += group[count:]
    if not validation:
        raise IRError("there are too few examples to hold any out for validation. Add more, or give some with --val.")
    return Subset(examples, sorted(train)), Subset(examples, sorted(validation))
