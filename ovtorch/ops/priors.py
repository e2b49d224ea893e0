"""Default boxes, repeated at every cell of a feature map."""

import math
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.ir.limits import LIST_LENGTH
from ovtorch.kernels.boxes import corners, grid_shifts
from ovtorch.ops.base import FactoryOp, HostInts, Op
from ovtorch.ops.registry import register_op

Floats = tuple[float, ...]


@dataclass(frozen=True)
class _PriorAttributes:
    clip: bool = False
    step: float = 0.0
    offset: float = 0.0
    variance: Floats = ()

    def __post_init__(self) -> None:
        if len(self.variance) not in (0, 1, 4):
            raise ValueError("variance must have one value or four")


def _with_variances(boxes: Tensor, attrs: _PriorAttributes) -> Tensor:
    variances = boxes.new_tensor(attrs.variance or (0.1,)).expand_as(boxes)
    return torch.stack([boxes.clamp(0, 1) if attrs.clip else boxes, variances]).flatten(1)


@register_op("PriorBox", versions=("v0", "v8"))
class PriorBox(FactoryOp):
    @dataclass(frozen=True)
    class Attributes(_PriorAttributes):
        min_size: Floats = ()
        max_size: Floats = ()
        aspect_ratio: Floats = ()
        density: Floats = ()
        fixed_ratio: Floats = ()
        fixed_size: Floats = ()
        flip: bool = False
        scale_all_sizes: bool = True
        min_max_aspect_ratios_order: bool = True

        def __post_init__(self) -> None:
            super().__post_init__()
            if min(self.aspect_ratio + self.fixed_ratio + self.min_size + self.max_size, default=1) <= 0:
                raise ValueError("sizes and ratios must be positive")
            if len(self.density) != len(self.fixed_size) or min(self.density, default=1) < 1:
                raise ValueError("each fixed_size needs a density of at least 1")
            ratios = 1 + 2 * len(self.aspect_ratio) + len(self.fixed_ratio)
            if not ratios * (ratios + len(self.min_size) + sum(n * n for n in self.density)) <= LIST_LENGTH:
                raise ValueError(f"they ask for more than {LIST_LENGTH:,} boxes in each cell")

    def forward(self, grid: HostInts, image: HostInts) -> Tensor:
        (rows, columns), (height, width), attrs = grid, image, self.attrs
        unit = 1 if attrs.scale_all_sizes else height  # MXNet gives sizes as fractions of the image's height
        step = height / max(rows, 1) if attrs.step == -1 and not attrs.scale_all_sizes else attrs.step * unit
        step_y, step_x, start = (
            (step, step, attrs.offset) if step else (height / max(rows, 1), width / max(columns, 1), 0.5)
        )
        dense = self._dense_boxes()
        cell = self.anchor.new_tensor(dense + [(0, 0, w * unit, h * unit) for w, h in self._sizes()]).reshape(-1, 4)
        boxes = grid_shifts(rows, columns, step_y, step_x, start, cell) + corners(cell[:, :2], cell[:, 2:])
        boxes = boxes * cell.new_tensor([width, height] * 2).reciprocal()
        inside = torch.cat([boxes[:, :, : len(dense), :2].clamp(min=0), boxes[:, :, : len(dense), 2:].clamp(max=1)], -1)
        return _with_variances(torch.cat([inside, boxes[:, :, len(dense) :]], 2), attrs)

    def _ratios(self) -> list[float]:
        """The distinct aspect ratios, starting with 1."""
        ratios = [1.0]
        for ratio in self.attrs.aspect_ratio:
            if all(abs(ratio - known) >= 1e-6 for known in ratios):
                ratios += [ratio, 1 / ratio] if self.attrs.flip else [ratio]
        return ratios

    def _dense_boxes(self) -> list[Floats]:
        """(x, y, width, height) of the fixed sizes, each repeated on a small grid around the cell's centre."""
        boxes: list[Floats] = []
        for size, density in zip(self.attrs.fixed_size, map(int, self.attrs.density), strict=True):
            shifts = [(index + 0.5) * (size // density) - size // 2 for index in range(density)]
            for ratio, y, x in product(self.attrs.fixed_ratio or self._ratios(), shifts, shifts):
                boxes.append((x, y, *_stretched(size if self.attrs.fixed_ratio or ratio != 1 else int(size), ratio)))
        return boxes

    def _sizes(self) -> list[tuple[float, float]]:
        attrs, ratios, sizes = self.attrs, self._ratios()[1:], []
        if not attrs.scale_all_sizes:
            squares = [(size, size) for size in attrs.min_size]
            return squares + [_stretched(size, ratio) for size in attrs.min_size[:1] for ratio in ratios]
        for index, size in enumerate(attrs.min_size):
            large = [_stretched(math.sqrt(size * largest), 1) for largest in attrs.max_size[index : index + 1]]
            oblong = [_stretched(size, ratio) for ratio in ratios]
            sizes += [(size, size), *(large + oblong if attrs.min_max_aspect_ratios_order else oblong + large)]
        return sizes


def _stretched(size: float, ratio: float) -> tuple[float, float]:
    return size * math.sqrt(ratio), size / math.sqrt(ratio)


@register_op("PriorBoxClustered", versions="v0")
class PriorBoxClustered(FactoryOp):
    @dataclass(frozen=True)
    class Attributes(_PriorAttributes):
        clip: bool = True
        width: Floats = ()
        height: Floats = ()
        step_w: float = 0.0
        step_h: float = 0.0

        def __post_init__(self) -> None:
            super().__post_init__()
            if len(self.width) != len(self.height):
                raise ValueError("width and height must have the same number of values")

    def forward(self, grid: HostInts, image: HostInts) -> Tensor:
        (rows, columns), (height, width), attrs = grid, image, self.attrs
        step_y, step_x = attrs.step_h or attrs.step, attrs.step_w or attrs.step
        if not (step_y or step_x):
            step_y, step_x = height / max(rows, 1), width / max(columns, 1)
        sizes = self.anchor.new_tensor([attrs.width, attrs.height]).T
        boxes = corners(grid_shifts(rows, columns, step_y, step_x, attrs.offset, sizes)[..., :2], sizes)
        return _with_variances(boxes / sizes.new_tensor([width, height] * 2), attrs)


@register_op("ExperimentalDetectronPriorGridGenerator", versions="v6")
class ExperimentalDetectronPriorGridGenerator(Op):
    @dataclass(frozen=True)
    class Attributes:
        flatten: bool = True
        h: int = 0
        w: int = 0
        stride_x: float = 0.0
        stride_y: float = 0.0

    def forward(self, priors: Tensor, features: Tensor, image: Tensor) -> Tensor:
        attrs, (height, width) = self.attrs, features.shape[2:]
        rows, columns = attrs.h or height, attrs.w or width
        step_y, step_x = attrs.stride_y or image.shape[2] / rows, attrs.stride_x or image.shape[3] / columns
        boxes = (priors + grid_shifts(rows, columns, step_y, step_x, 0.5, priors)).flatten(0, 2)
        # The output has the feature map's size even where the grid is smaller; the spec leaves the rest undefined.
        boxes = F.pad(boxes, (0, 0, 0, (height * width - rows * columns) * priors.shape[0]))
        return boxes if attrs.flatten else boxes.unflatten(0, (height, width, priors.shape[0]))
