"""An image for each image: super-resolution, denoising, style transfer."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from ovtorch.data.augment import Augmentation, Warp
from ovtorch.data.clients.model_api import is_true
from ovtorch.data.drawing import side_by_side
from ovtorch.data.image_format import ImageFormat, Placement, is_upscaled
from ovtorch.data.images import load_image
from ovtorch.data.output_format import OutputFormat, settle_output_format
from ovtorch.data.placement import Size
from ovtorch.data.readers.listing import Column
from ovtorch.data.tiling import Tiling
from ovtorch.graph.interface import TensorSpec
from ovtorch.ir.errors import IRError
from ovtorch.tasks.base import Prediction, Records, Request, Task, TensorTargets, Trial, Values, misfit, per_example
from ovtorch.tasks.charts import Chart, Plot
from ovtorch.tasks.head import Head

_TRIED, _LOOKED_AT = 2, 16  # examples that settle the output's format, and among which they are looked for
_TRIAL_SIDE = 128  # for a model that takes any size
_LARGEST_TILE = 1024  # for such a model, in pixels of its output
_MOST_PSNR = 100.0  # that of equal images, which would be infinite
_LUMA = (0.299, 0.587, 0.114)


@dataclass(frozen=True, kw_only=True)
class ImageToImage(Task):
    """Targets have the layout and the values of the output, unless they are uint8, which are RGB or grey pixels.

    Attributes:
        output: None until it is settled.
        scale: the output's height and width for one of the input.
    """

    output: OutputFormat | None = None
    scale: tuple[float, float] = (1.0, 1.0)

    name = "image-to-image"
    wants = "input/ with target/, whose images have the same names, or an array with an image for each example"
    loss_name = "mean squared error"
    metric = "psnr"
    augmentation = Augmentation(mirrors=True)  # any other move would blur the targets
    suits_batchnorm = False
    told_by_tensors = False

    @classmethod
    def from_model(cls, head: Head, image: ImageFormat | None, *, asked: bool) -> Self | None:
        if not head.is_map or head.width not in (1, 3) or head.ends_in not in (None, "Sigmoid"):
            return None
        sizes = (image.size, head.map_size) if image and image.size and head.map_size else None
        is_enlarged, is_shrunk = (sizes[1] > sizes[0], sizes[1] < sizes[0]) if sizes else (False, False)
        # One channel from three may be a depth map or a mask.
        is_alike = image and (head.width == 3 or (image.channels == 1 and not head.ending)) and not is_shrunk
        is_likely = (is_alike or is_enlarged) and not head.labels and "model_type" not in head.model_info
        recorded: dict[str, Any] = {
            key: x if key == "color" else tuple(x) for key, x in head.record.get("output", {}).items()
        }
        return cls(head=head, output=OutputFormat(**recorded) if recorded else None) if asked or is_likely else None

    @classmethod
    def from_columns(cls, request: Request) -> Self | None:
        column, *others = request.columns
        task = cls.from_model(request.head, request.image, asked=True)
        if others or not task or not _holds_images(column, request.head, request.asked):
            return None
        if request.new_head:
            task = replace(task, new_outputs=task.head.width)
        if column.kind == "array" and (values := np.asarray(column.values)).dtype.kind != "u":
            return task._for_values(torch.from_numpy(np.array([values.min(), values.max()])))
        return task

    @classmethod
    def from_tensors(cls, head: Head, targets: TensorTargets) -> Self | None:
        task = cls.from_model(head, None, asked=True)
        return task._for_values(targets.first) if task and targets.have_its_shape else None

    def _for_values(self, values: Tensor) -> Self:
        """For targets that are what the output should be."""
        name = "0 to 255" if values.max() > 2 else "-1 to 1" if values.min() < -0.1 else "0 to 1"
        output = OutputFormat.ranging("0 to 1" if self.head.ending else name, "RGB" if self.head.width == 3 else "gray")
        return replace(self, output=self.output or output)

    # What only running the model can tell.

    def settled(self, trial: Trial) -> Self:
        task = self._with_geometry(trial, trial.image) if trial.image and not self.tiling else self
        source = "from the file" if "output" in self.head.record else "as the targets are"
        if not task.output:
            output, is_measured = task._measured(trial)
            task, source = replace(task, output=output), "settled on your data" if is_measured else "assumed"
        found = f"the output is {task.output} ({source})"
        if task.scale != (1, 1):
            found += f", at {task.scale[1]:g} times the size"
        if task.tiling:
            found += "; images keep their size, in tiles where the model needs that (--resize stretch fits them to it)"
        return replace(task, found=found)

    def _with_geometry(self, trial: Trial, image: ImageFormat) -> Self:
        def output_size(size: Size) -> tuple[int, ...]:
            blank = replace(image, size=size).tensor(np.zeros((*size, 1), np.uint8))
            return tuple(self._planes(trial.run(self, [blank])).shape[2:])

        def fits(side: int) -> bool:
            with suppress(IRError, RuntimeError):
                return output_size((side, side)) == (side * scale[0], side * scale[1])
            return False

        is_fixed = bool(image.size and self.head.map_size)
        size = image.size if image.size and (is_fixed or image.sources["size"] != "assumed") else None
        inner = size or (_TRIAL_SIDE, _TRIAL_SIDE)
        outer = (is_fixed and self.head.map_size) or output_size(inner)
        scale = outer[0] / inner[0], outer[1] / inner[1]
        if image.sources["resize"] != "assumed" or scale[0] != scale[1] or scale[0] % 1 or not trial.is_only_output:
            return replace(self, scale=scale)
        # Each halving in an encoder needs an even size.
        multiples = (2**power for power in range(7) if is_fixed or fits(_TRIAL_SIDE + 2**power))
        largest = size or (int(_LARGEST_TILE / scale[0]),) * 2
        tiling = Tiling(int(scale[0]), largest, next(multiples, _TRIAL_SIDE), image.layout.index("C"))
        return replace(self, scale=scale, tiling=tiling)

    def _measured(self, trial: Trial) -> tuple[OutputFormat, bool]:
        """The output is compared with the target, or without one with the input."""
        image, outputs, references = trial.image, [], []
        for inputs, reference in islice(self._telling_examples(trial), _TRIED):
            outputs.append(self._values(trial.run(self, inputs))[0].cpu())
            references.append(_resized(self._in_channels(reference), outputs[-1].shape[1:]))
        color = "gray" if self.head.width == 1 else "BGR" if image and image.color == "BGR" else "RGB"
        is_reversed = image and image.in_graph and image.in_graph.reverses_channels
        if color == "BGR" and (is_reversed or is_true(self.head.converter.get("reverse_input_channels"))):
            color = "RGB"  # the converter has swapped the channels of the input alone
        expected = OutputFormat(color=color)
        if self.head.ending:
            expected = OutputFormat.ranging("0 to 1", color)
        elif image and len(image.mean) in (1, self.head.width) and len(image.scale) in (1, self.head.width):
            expected = OutputFormat(image.mean, image.scale, color)
        if not outputs:
            return expected, False
        return settle_output_format(expected, outputs, references, is_bounded=bool(self.head.ending))

    def _telling_examples(self, trial: Trial) -> Iterable[tuple[Sequence[Tensor], Tensor]]:
        """Inputs with the pixels to expect. A blank or grey image looks the same in several formats."""
        image, is_enough = trial.image, False
        for sources, value in islice(trial.examples, _LOOKED_AT):
            if image is None and value is None:
                continue
            try:
                pixels = load_image(sources[0]) if image else None
                reference = _pixels(sources[0] if value is None else value)
            except IRError:  # whoever reads it next reports it
                continue
            if reference.std((1, 2)).max() < 4:
                continue
            shows_colors = len(reference) == 3 and bool(reference.std(0).mean() > 4)
            is_enough = is_enough or shows_colors or self.head.width == 1 or value is not None
            if image is None or pixels is None:
                yield trial.read(sources), reference
            elif self.tiling:  # one tile will do
                placement = _centre(pixels.shape[:2], self.tiling.largest)
                left, top, right, bottom = map(int, placement.source)
                piece = replace(image, size=None, edges=None).tensor(pixels[top:bottom, left:right])
                yield [piece], placement.map_to_input(reference, nearest=False, fill=0, size=self._size(placement))
            else:
                placement = image.placement(*pixels.shape[:2])
                yield [image.tensor(pixels)], placement.map_to_input(reference, nearest=False, fill=0)
        if image and not is_enough:
            ramp = np.linspace(0, 255, _TRIAL_SIDE).astype(np.uint8)
            pixels = np.dstack(np.broadcast_arrays(ramp, ramp[:, None], ramp[::-1]))
            yield [image.tensor(pixels)], _pixels(pixels)

    # Data.

    def read(self, columns: Sequence[Column]) -> Values:
        return columns[0].values

    def target(self, value: Any, placement: Placement | None) -> Tensor:
        if isinstance(value, np.ndarray) and value.dtype.kind != "u":
            planes = torch.tensor(value, dtype=torch.float32)
            planes = self._planes(planes[None])[0] if planes.ndim == 3 else planes[None]
        else:
            planes = self._format.output(self._in_channels(_pixels(value)))
        if placement:
            whole = self._whole_size(planes, placement, value if isinstance(value, str) else "an array")
            black = self._format.output(planes.new_zeros(len(planes), 1, 1))
            planes = _resized(planes, whole) - black
            planes = placement.map_to_input(planes, nearest=False, fill=0, size=self._size(placement)) + black
        return planes.movedim(0, -1) if self.head.class_axis == -1 else planes

    def _whole_size(self, planes: Tensor, placement: Placement, name: str) -> Size:
        """Of the target, at the resolution of the output."""
        (left, top, right, bottom), (x1, y1, x2, y2) = placement.source, placement.target
        gains = (y2 - y1) / (bottom - top), (x2 - x1) / (right - left)
        height, width = (round(a * b * c) for a, b, c in zip(placement.original_size, gains, self.scale, strict=True))
        ratios = planes.size(1) / height, planes.size(2) / width
        slack = self.scale[0] / min(height, width)  # sizes are rounded when images are scaled down
        if self.tiling and (min(ratios) < 1 - slack or max(ratios) / min(ratios) > 1 + 2 * slack):
            raise IRError(
                f"the target {name!r} has {planes.size(1)}x{planes.size(2)} pixels, but the model makes "
                f"{height}x{width} of its input of {'x'.join(map(str, placement.original_size))}. Give targets of that "
                "size, or fit both images to the model with --resize stretch."
            )
        return max(height, 1), max(width, 1)

    def feed(self, images: Tensor, inputs: Sequence[TensorSpec]) -> Sequence[Tensor] | None:
        """Beside the image, a super-resolution network may take its bicubic enlargement, which it then corrects."""
        if len(inputs) != 2 or not any(found := [is_upscaled(*pair) for pair in (inputs, inputs[::-1])]):
            return None
        size = [side or 0 for side in (inputs[found.index(True)].shape or ())[2:]]
        large = F.interpolate(images.float(), size, mode="bicubic")
        if images.max() > 2 and images.min() >= 0:  # plain pixels, which applications enlarge as uint8
            large = large.round().clamp(0, 255)
        return [large.to(images.dtype) if is_large else images for is_large in found]

    def augment(self, target: Tensor, warp: Warp) -> Tensor:
        moved = warp.images(self._planes(target) if target.ndim == 4 else target[:, None], nearest=True)
        return moved.movedim(1, self.head.class_axis).reshape(target.shape)

    # Training and scoring.

    def losses(self, logits: Tensor, target: Tensor) -> Tensor:
        """On pixels from 0 to 1, so that it is alike for all formats."""
        predicted, actual = self._compared(logits, target)
        return per_example(((predicted - actual) / 255).square()).sum(1)

    def record(self, logits: Tensor, target: Tensor) -> Records:
        """Of the image as it would be written, but for rounding."""
        predicted, actual = self._compared(logits, target)
        errors = per_example(predicted.clamp(0, 255) - actual)
        psnr = 10 * (255**2 / errors.square().mean(1)).log10()
        return {"psnr": psnr.clamp(max=_MOST_PSNR)}

    def score(self, records: Records) -> dict[str, float]:
        return {"psnr": float(records["psnr"].mean())}

    def charts(self, records: Records) -> list[Chart]:
        series = {"PSNR": (torch.linspace(0, 1, len(records["psnr"])), records["psnr"].sort().values)}
        return [Plot("Each image's score, from the worst to the best", "share of the images", "PSNR in dB", series)]

    # Predictions.

    def decode(self, logits: Tensor, placement: Placement | None) -> Prediction:
        values = self._values(logits)[0]
        return self._prediction((self if self.output else self._for_values(values))._format.pixels(values), placement)

    def truth(self, target: Tensor, placement: Placement | None) -> Prediction:
        planes = self._planes(target[None])[0] if target.ndim == 3 else target[None]
        return self._prediction(
            planes.float() if planes.dtype == torch.uint8 else self._format.pixels(planes), placement
        )

    def _prediction(self, pixels: Tensor, placement: Placement | None) -> Prediction:
        """`image` covers the original image, at the model's scale."""
        if placement and (placement.original_size != placement.input_size or placement.source != placement.target):
            height, width = (max(round(a * b), 1) for a, b in zip(placement.original_size, self.scale, strict=True))
            pixels = placement.map_to_original(pixels, nearest=False, fill=0, size=(height, width))
        return {"image": pixels.round().clamp_(0, 255).byte().permute(1, 2, 0).squeeze(2).contiguous().numpy()}

    def caption(self, prediction: Prediction) -> str:
        return "an image of {}x{}".format(*prediction["image"].shape)

    def draw(self, picture: Image.Image, prediction: Prediction) -> Image.Image:
        """The input, enlarged if the result is, and the result beside it."""
        result = Image.fromarray(prediction["image"]).convert("RGB")
        return side_by_side([picture.resize(result.size, Image.Resampling.BICUBIC), result])

    def settings(self) -> dict[str, Any]:
        return {"output": asdict(self._format)}

    @property
    def _format(self) -> OutputFormat:
        assert self.output is not None, "the task has not been settled"
        return self.output

    def _size(self, placement: Placement) -> Size:
        """Of the output."""
        return round(placement.input_size[0] * self.scale[0]), round(placement.input_size[1] * self.scale[1])

    def _planes(self, images: Tensor) -> Tensor:
        return images.movedim(self.head.class_axis, 1)

    def _values(self, logits: Tensor) -> Tensor:
        return self._planes(logits.sigmoid() if self.head.ending else logits)

    def _compared(self, logits: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Both as pixels."""
        if logits.squeeze().shape != target.squeeze().shape:
            raise misfit(logits, target)
        actual = self._planes(target.reshape(logits.shape)).to(logits.dtype)
        pixels = self._format.pixels
        return pixels(self._values(logits)), actual if target.dtype == torch.uint8 else pixels(actual)

    def _in_channels(self, pixels: Tensor) -> Tensor:
        if self.head.width == 1 and len(pixels) == 3:
            return torch.tensordot(pixels.new_tensor(_LUMA), pixels, 1)[None]
        return pixels.expand(self.head.width or 1, -1, -1)


def _holds_images(column: Column, head: Head, asked: bool) -> bool:
    """Unless the task is named, floats are numbers to regress, and one channel of few values is a mask."""
    if column.kind != "array":
        return column.kind == "images" or (asked and column.kind == "masks")
    array = np.asarray(column.values)
    if array.ndim not in (3, 4) or asked:
        return array.ndim in (3, 4)
    is_color = array.ndim == 4 and 3 in (array.shape[1], array.shape[3])
    is_grey = head.width == 1 and array[0].squeeze().ndim == 2
    return array.dtype in (np.uint8, np.uint16) and (is_color or (is_grey and len(np.unique(array[:16])) > 32))


def _pixels(source: Any) -> Tensor:
    return torch.tensor(load_image(source), dtype=torch.float32).permute(2, 0, 1)


def _resized(planes: Tensor, size: Sequence[int]) -> Tensor:
    if planes.shape[1:] == tuple(size):
        return planes
    return F.interpolate(planes[None], tuple(size), mode="bicubic", antialias=True)[0]


def _centre(size: Size, largest: Size) -> Placement:
    height, width = map(min, size, largest)
    top, left = (size[0] - height) // 2, (size[1] - width) // 2
    return Placement(size, (height, width), (left, top, left + width, top + height), (0, 0, width, height))
