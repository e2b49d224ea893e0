"""The targets of a listing as a model's outputs, and the head that they need."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ovtorch.data.image_format import ImageFormat
from ovtorch.data.images import open_image
from ovtorch.data.results import class_labels
from ovtorch.graph.interface import TensorSpec
from ovtorch.ir.errors import IRError, suggest
from ovtorch.nn.module import IRModule
from ovtorch.train.datasets.folders import mask_value_name, mask_values
from ovtorch.train.datasets.listing import Listing, folded, natural, some
from ovtorch.train.objectives import IGNORED

_VOID = 255  # the customary value of pixels without a class
_MOST_MASK_VALUES = 200


@dataclass(frozen=True)
class Encoding:
    """How a listing's targets become tensors for one output or several."""

    description: str
    encode: Callable[[Any], Any]  # one example's target
    output: str | None = None  # the one that is trained, if it is one
    new_head: int | None = None  # its number of outputs, if the old head won't do
    labels: list[str] = field(default_factory=list)  # to be written to the file


def choose_encoding(
    listings: Sequence[Listing], model: IRModule, image: ImageFormat | None, head: str | None, new_head: bool | None
) -> Encoding:
    """`head` names the output to train, and `new_head` overrides the decision to replace its last layer."""
    listing = listings[0]
    if listing.kind == "arrays" and "" not in listing.targets:
        return Encoding(f"targets for {some(list(listing.targets))}", dict)
    if listing.kind == "numbers" and head is None and len(model.outputs) > 1:
        return _for_several_outputs(listing, model)
    spec = _output(model, head)
    if listing.kind == "masks":
        assert image is not None
        return _for_masks([mask for part in listings for mask in part.targets], spec, image, new_head)
    if listing.kind == "arrays":
        return _for_arrays([part.targets[""] for part in listings], spec, new_head)
    labels = class_labels(model, _width(spec))
    if listing.kind == "classes":
        return _for_classes([name for part in listings for name in part.targets], spec, labels, new_head)
    numbers = np.concatenate([part.targets for part in listings])
    count = numbers.shape[1]
    if count == 1 and _are_classes(numbers[:, 0], _width(spec) or 0):
        return _for_classes([str(int(value)) for value in numbers[:, 0]], spec, labels, new_head)
    renewed = count if _renews(new_head, count != _size(spec), spec, f"{count} numbers") else None
    description = f"{count} numbers each" + f", in the order {some(listing.columns)}" * bool(listing.columns)
    return Encoding(description, partial(torch.tensor, dtype=torch.float32), spec.name, renewed)


def _are_classes(numbers: np.ndarray, width: int) -> bool:
    """Whole numbers are classes unless the model gives one number, or they are too varied for that."""
    repeat = len(np.unique(numbers)) <= max(len(numbers) / 2, 2)
    return width != 1 and bool((numbers % 1 == 0).all() and (repeat or 0 <= numbers.min() <= numbers.max() < width))


def _output(model: IRModule, name: str | None) -> TensorSpec:
    specs = {alias: spec for spec in model.outputs for alias in (spec.name, *spec.names)}
    if name is None and len(model.outputs) > 1:
        raise IRError(f"the model has the outputs {', '.join(map(str, model.outputs))}. Name one with --head.")
    if name is not None and name not in specs:
        raise IRError(f"there is no output {name!r}. {suggest(name, specs)}")
    return model.outputs[0] if name is None else specs[name]


def _size(spec: TensorSpec) -> int | None:
    """The numbers that an output has for each example."""
    sizes = (spec.shape or ())[1:]
    return None if None in sizes else math.prod(size or 1 for size in sizes)


def _channels_last(spec: TensorSpec) -> bool:
    shape = spec.shape or ()
    return len(shape) != 4 or spec.layout == "NHWC" or (shape[1] == shape[2] and shape[2] != shape[3])


def _width(spec: TensorSpec) -> int | None:
    """The classes that an output scores."""
    shape = spec.shape or ()
    return 1 if len(shape) < 2 else shape[-1 if _channels_last(spec) else 1]


def _renews(asked: bool | None, needed: bool, spec: TensorSpec, data: str) -> bool:
    if needed and asked is False:
        raise IRError(f"the output {spec} doesn't suit the data's {data}. Leave out --keep-head.")
    return needed or bool(asked)


def _for_classes(targets: list[str], spec: TensorSpec, labels: list[str], new_head: bool | None) -> Encoding:
    """Classes that the model knows, by label or by number, keep their places."""
    spellings, usual = Counter(targets), dict[str, str]()
    for spelling, _ in spellings.most_common():
        usual.setdefault(_plain(spelling), spelling)
    names = sorted(usual.values(), key=lambda name: (natural(name), name))
    if len(names) < 2 and new_head is not False:
        raise IRError(f"the data has the one class {names[0]!r}. Add another, or pass --keep-head.")
    variants = sorted(set(spellings) - set(names))
    description = f"{len(names)} classes" + f", counting {some(variants)} as other spellings" * bool(variants)

    def encoder(places: dict[str, int]) -> Callable[[Any], int]:
        return partial(_class_index, {spelling: places[_plain(spelling)] for spelling in spellings})

    count = max(_width(spec) or 0, 2)  # one output tells two classes apart
    known = {str(index): index for index in range(count)} | {_plain(label): i for i, label in enumerate(labels)}
    are_known = len({known[key] for key in usual if key in known}) == len(names)
    if are_known and not new_head and (new_head is False or len(names) == count):
        return Encoding(description, encoder(known), spec.name)
    encode = encoder({_plain(name): index for index, name in enumerate(names)})
    fits = len(names) == count and (not labels or new_head is False)
    if _renews(new_head, not fits, spec, f"classes {some(names)}"):
        return Encoding(description, encode, spec.name, len(names), names)
    return Encoding(f"{description}, in the order {some(names)}", encode, spec.name, None, names)


def _plain(label: str) -> str:
    """One form for "Sea lion" and "sea_lion.", or "7" and "07". The case of a single letter matters."""
    if label.isdecimal():
        return str(int(label))
    return label if len(label) == 1 else "_".join(folded(label).split()).rstrip(".")


def _class_index(indices: dict[str, int], target: str | np.ndarray) -> int:
    return indices[target if isinstance(target, str) else str(int(target[0]))]


def _for_several_outputs(listing: Listing, model: IRModule) -> Encoding:
    """Columns go to the outputs of their names, or else fill the outputs in order."""
    specs = {alias: spec for spec in model.outputs for alias in (spec.name, *spec.names)}
    sizes, count = [_size(spec) or 0 for spec in model.outputs], listing.targets.shape[1]
    if listing.columns and all(column in specs for column in listing.columns):
        spans = {specs[column].name: slice(index, index + 1) for index, column in enumerate(listing.columns)}
    elif sum(sizes) == count:
        spans = {spec.name: slice(sum(sizes[:i]), sum(sizes[: i + 1])) for i, spec in enumerate(model.outputs)}
    else:
        raise IRError(
            f"the data has {count} numbers each, and the model the outputs {', '.join(map(str, model.outputs))}. "
            "Name the columns as the outputs, or name one output with --head."
        )
    return Encoding(f"{count} numbers each, for {some(list(spans))}", partial(_spread, spans))


def _spread(spans: dict[str, slice], row: np.ndarray) -> dict[str, Tensor]:
    return {name: torch.tensor(row[span], dtype=torch.float32) for name, span in spans.items()}


def _for_arrays(arrays: list[np.ndarray], spec: TensorSpec, new_head: bool | None) -> Encoding:
    """Class indices for each pixel or token, or numbers in the output's own shape."""
    count = max(int(array.max()) for array in arrays) + 1
    are_indices = arrays[0].dtype.kind in "iu" and arrays[0].ndim < len(spec.shape or ())
    if not are_indices or (count <= 2 and _width(spec) == 1):
        return Encoding(
            f"targets of shape {list(arrays[0].shape[1:])}", _only, spec.name, _width(spec) if new_head else None
        )
    renews = _renews(new_head, count > (_width(spec) or 0), spec, f"{count} classes")
    return Encoding(f"{count} classes", _only, spec.name, count if renews else None)


def _only(targets: dict[str, np.ndarray]) -> Tensor:
    return torch.tensor(targets[""])


def _for_masks(masks: list[str], spec: TensorSpec, image: ImageFormat, new_head: bool | None) -> Encoding:
    if spec.shape is None or len(spec.shape) != 4 or _size(spec) == _width(spec) is not None:
        raise IRError(f"the data has masks, but the output {spec} is no map of classes. Use a segmentation model.")
    values: set[int] = set()
    for mask in masks:
        values.update(np.unique(mask_values(open_image(mask))).tolist())
        if len(values) > _MOST_MASK_VALUES or (mask.lower().endswith((".jpg", ".jpeg")) and len(values) > 2):
            raise IRError(
                f"with {mask!r}, the masks have {len(values)} different values. Each should be a class: "
                "save masks as PNG, and resize them without smoothing."
            )
    width, real = _width(spec) or 0, values - {_VOID}
    if real - {0} and max(real) < max(width, 3 * len(real)):  # the values are class indices
        indices, count = {value: value for value in real} | {_VOID: IGNORED}, max(real) + 1
        labels, description = [], f"masks of {count} classes" + f"; {_VOID} marks no class" * (_VOID in values)
    else:
        indices, count = {value: index for index, value in enumerate(sorted(values))}, max(len(values), 2)
        labels = [mask_value_name(value) for value in sorted(values)] if len(values) > 1 else []
        description = f"masks whose classes are the values {some(labels or list(values))}"
    is_binary = width == 1 and count == 2 and len(values) <= 2 and image.resize in ("stretch", "crop")
    fits = is_binary or count == width or (new_head is False and count < width)
    renews = _renews(new_head, not fits, spec, f"{count} classes")
    height, across = spec.shape[1:3] if _channels_last(spec) else spec.shape[2:]
    encode = partial(_mask_indices, indices, image, (height, across) if height and across else image.size)
    return Encoding(description, encode, spec.name, count if renews else None, labels if renews else [])


def _mask_indices(indices: dict[int, int], image: ImageFormat, size: tuple[int, int] | None, path: str) -> Tensor:
    mask = torch.tensor(mask_values(open_image(path))).long()
    fitted = image.placement(*mask.shape).map_to_input(mask[None], nearest=True, fill=IGNORED, size=size)[0]
    values, places = np.unique(np.asarray(fitted), return_inverse=True)
    classes = torch.tensor([indices.get(value, IGNORED) for value in values.tolist()])
    return classes[torch.from_numpy(places)].reshape(fitted.shape)
