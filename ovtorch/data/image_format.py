"""How an image becomes the tensor that a model takes, and the record of that in a saved file."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ovtorch.data.clients import model_api, transformers
from ovtorch.data.images import ImageSource, load_image
from ovtorch.data.normalization import IMAGENET_MEAN, IMAGENET_STD, Normalization, find_normalization, video_format_of
from ovtorch.data.placement import Placement, Size, place
from ovtorch.data.preprocessing import PLAIN_PIXELS, UNIT_RANGE, assumed_settings, stated_settings
from ovtorch.data.resampling import fit, resample, size_by_edges
from ovtorch.graph.interface import TensorSpec, main_input
from ovtorch.graph.model_info import read_metadata, section_of, with_entries, with_record
from ovtorch.graph.sidecars import IMAGE_FORMAT, IMAGE_PROCESSOR, recorded
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Graph
from ovtorch.nn.module import IRModule

_CHOICES = {"layout": ("NCHW", "NHWC"), "color": ("RGB", "BGR"), "resize": ("stretch", "crop", "pad", "letterbox")}
_WITH_SOURCE = ("color", "mean", "scale", "resize", "layout", "size")
_OF_THE_GRAPH = ("channels", "in_graph", "integers", "sources", "fixed_height")
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True)
class ImageFormat:
    """How pixels from 0 to 255 become one input: `(pixel - mean) / scale`, with channels in the order of `color`."""

    layout: str
    channels: int
    size: Size | None  # None takes each image as it is, or at `edges`
    color: str = "RGB"  # or "BGR" or "gray"
    mean: tuple[float, ...] = (0.0,)
    scale: tuple[float, ...] = (1.0,)
    resize: str = "stretch"
    in_graph: Normalization | None = None  # what the model then does itself
    sources: dict[str, str] = field(default_factory=dict, compare=False)  # "file", "assumed", "measured" or "option"
    resizer: str = "opencv"  # whose resizing this is: see ovtorch.data.resampling
    interpolation: str = "linear"
    pad_value: float = 0.0
    crop_fraction: float | None = None  # the image is resized to `size` over this, and its centre is kept
    only_crops: bool = False  # the centre is cut out without resizing
    edges: tuple[int, int | None] | None = None  # the shortest edge, and a limit to the longest
    fixed_height: int | None = None  # of an input that leaves only its width open
    clip: tuple[float, float] | None = None  # pixels are first limited to this range
    percentiles: tuple[float, float] | None = None  # the range between these is first spread over 0 to 255
    integers: bool = False  # whether the input's type holds whole numbers only
    client_color: str = "BGR"  # of the images that the application hands to Model API
    client_dtype: str = "u8"  # and their type, where "unit" is floats from 0 to 1

    @classmethod
    def of(cls, model: IRModule, spec: TensorSpec, **options: Any) -> "ImageFormat | None":
        """The format of an input, or None if that takes no images. Options that aren't None override the file."""
        options = {name: value for name, value in options.items() if value is not None}
        for name, choices in _CHOICES.items():
            if options.get(name, choices[0]) not in choices:
                raise IRError(f"the {name} must be {' or '.join(choices)}, not {options[name]!r}.")
        shape = spec.shape or ()
        if len(shape) != 4 or spec.dtype == torch.bool or video_format_of(model, spec):
            return None
        fitting = [layout for layout in _CHOICES["layout"] if shape[layout.index("C")] in (1, 3)]
        if not fitting and None in shape[1:]:
            fitting = [layout for layout in _CHOICES["layout"] if shape[layout.index("C")] is None]
        if "layout" in options and options["layout"] not in fitting:
            raise IRError(f"the layout {options['layout']} doesn't fit the input {spec}. Leave the option out.")
        if not fitting:
            return None
        record = _record(model.metadata)
        hints = (options.get("layout"), spec.layout, record.get("layout"), fitting[0])
        layout = next(hint for hint in hints if hint in fitting)
        channels, height, width = (shape[layout.index(axis)] for axis in "CHW")
        channels = channels or 3

        in_graph = find_normalization(model, spec, channels)
        if record.get("channels") == channels:
            stated = {name: value for name, value in record.items() if name not in _OF_THE_GRAPH}
            sources = {name: "file" if was == "option" else was for name, was in record.get("sources", {}).items()}
        else:
            stated, sources = (
                stated_settings(model, spec, channels, in_graph, has_fixed_size=bool(height and width)),
                {},
            )
        of_the_input: dict[str, Any] = {"layout": layout} if spec.layout == layout or len(fitting) == 1 else {}
        of_the_input |= {"size": (height, width)} if height and width else {}
        of_the_input |= {"color": "gray"} if channels == 1 else {}
        sources = (
            {name: "file" if name in stated else "assumed" for name in _WITH_SOURCE}
            | sources
            | dict.fromkeys(options, "option")
            | {name: "file" for name in of_the_input if name not in options or name == "color"}
        )
        settings: dict[str, Any] = {"size": None} | assumed_settings(model, channels, in_graph) | stated | of_the_input
        settings |= {"layout": layout, "fixed_height": None if width else height}
        integers = spec.dtype is not None and not spec.dtype.is_floating_point
        found = cls(channels=channels, in_graph=in_graph, sources=sources, integers=integers, **settings)
        return found._with_options(options)

    def _with_options(self, options: dict[str, Any]) -> "ImageFormat":
        if self.channels == 1:
            options = options | {"color": "gray"}
        if options.get("resize", self.resize) != self.resize:
            options = {"crop_fraction": None, "only_crops": False} | options
            if options["resize"] == "crop" and self.resizer in ("model_api", "opencv"):
                options = {"resizer": "opencv", "interpolation": "linear"} | options
        if self.client_color == "RGB" and options.get("color", self.color) != self.color:
            options = {"client_color": "BGR"} | options  # the option says that this application is not OTX's after all
        found = replace(self, **options)
        for name, values in (("mean", found.mean), ("scale", found.scale)):
            if (
                len(values) not in (1, self.channels)
                or not all(map(math.isfinite, values))
                or (name == "scale" and 0 in values)
            ):
                raise IRError(
                    f"the {name} {list(values)} doesn't suit images of {self.channels} channels. "
                    f"Give --{name} one number, or one for each channel; a scale can't be 0."
                )
        return found

    def describe(self) -> dict[str, Any]:
        return asdict(self)

    def candidates(self) -> list["ImageFormat"]:
        """The other usual formats that differ only in an assumed colour order or scaling."""
        open_settings, found = self._open_settings(), []
        for color in _CHOICES["color"] if "color" in open_settings else (self.color,):
            order = -1 if color == "BGR" else 1
            scalings: list[Mapping[str, Any]] = [{}]
            if "mean" in open_settings:
                scalings = [UNIT_RANGE, PLAIN_PIXELS, {"mean": (127.5,), "scale": (127.5,)}]
                if self.channels == 3:
                    scalings.append({"mean": IMAGENET_MEAN[::order], "scale": IMAGENET_STD[::order]})
            found += [replace(self, color=color, **scaling) for scaling in scalings]
        return [candidate for candidate in found if candidate != self]

    def _open_settings(self) -> list[str]:
        groups = (("color",), ("mean", "scale"))
        return [
            name for group in groups if all(self.sources.get(each) == "assumed" for each in group) for name in group
        ]

    def placement(self, height: int, width: int) -> Placement:
        """Where an image of this size lands in the input."""
        if self.size:
            fraction = max(self.size) / min(height, width) if self.only_crops else self.crop_fraction
            return fit((height, width), self.size, self.resize, self.resizer, fraction)
        size = size_by_edges((height, width), *self.edges) if self.edges else (height, width)
        if self.fixed_height:  # at least a square, since strides leave nothing of a narrower image
            size = self.fixed_height, max(round(self.fixed_height * width / height), self.fixed_height)
        return place((height, width), size, size, 0, 0)

    def read(self, source: ImageSource) -> Tensor:
        """A path, a PIL image or an array as one input, without the batch axis."""
        return self.tensor(load_image(source))

    def tensor(self, pixels: np.ndarray) -> Tensor:
        """Pixels as `load_image` gives them, as one float32 input without the batch axis."""
        return self.placed(self.resized(pixels), self.placement(*pixels.shape[:2]))

    def resized(self, pixels: np.ndarray) -> np.ndarray:
        """The first half of that: the part of the input that the image covers, still as pixels."""
        if pixels.shape[-1] == 3 and (self.channels == 1 or self.color == "gray"):
            pixels = _grey(pixels)
        return resample(pixels, self.placement(*pixels.shape[:2]), self.resizer, self.interpolation)

    def placed(self, piece: np.ndarray, placement: Placement) -> Tensor:
        """The second half."""
        left, top, right, bottom = placement.target
        planes = np.full((self.channels, *placement.input_size), self.pad_value, np.float32)
        planes[:, top:bottom, left:right] = piece.transpose(2, 0, 1)[:: -1 if self.color == "BGR" else 1]
        if self.percentiles:
            low, high = np.percentile(planes, self.percentiles).tolist()
            planes = ((planes - low) * (255 / (high - low) if high > low else 0)).clip(0, 255)
        if self.clip:
            planes = planes.clip(*self.clip)
        tensor = torch.from_numpy(planes).sub_(_per_channel(self.mean)).div_(_per_channel(self.scale))
        tensor = tensor.round_() if self.integers else tensor
        return tensor if self.layout == "NCHW" else tensor.permute(1, 2, 0).contiguous()

    def pixels(self, tensor: Tensor) -> np.ndarray:
        """The way back from one input, for a picture of it: RGB as uint8 [H, W, 3]."""
        planes = tensor.detach().float().cpu()
        planes = planes if self.layout == "NCHW" else planes.permute(2, 0, 1)
        planes = planes * _per_channel(self.scale) + _per_channel(self.mean)
        planes = planes.flip(0) if self.color == "BGR" else planes.expand(3, -1, -1)
        return planes.round().clamp(0, 255).byte().permute(1, 2, 0).contiguous().numpy()


def image_input(model: IRModule) -> TensorSpec:
    """The input that images are for: the main one, unless that is an upscaled copy of the second."""
    return model.inputs[1] if len(model.inputs) == 2 and is_upscaled(*model.inputs) else main_input(model.inputs)


def is_upscaled(large: TensorSpec, small: TensorSpec) -> bool:
    """Whether both take NCHW images, and `large` at a whole multiple of the other's size."""
    match large.shape, small.shape:
        case (_, 1 | 3 as channels, int(rows), int(columns)), (_, same, int(height), int(width)):
            factor = rows // height
            return channels == same and factor > 1 and (rows, columns) == (factor * height, factor * width)
    return False


def with_image_format(graph: Graph, image: ImageFormat) -> Graph:
    """`graph` with this format for Model API and transformers, and in ovtorch's record, which holds all of it."""
    described = image.describe()
    if processor := recorded(read_metadata(graph), IMAGE_PROCESSOR):
        graph = with_record(graph, {IMAGE_PROCESSOR: json.dumps(transformers.config_for(described, processor))})
    graph = with_entries(graph, "model_info", model_api.entries(described, _model_info(read_metadata(graph))))
    entries = model_api.image_entries(_model_info(read_metadata(graph)))
    return with_record(graph, {IMAGE_FORMAT: json.dumps(described | {"model_info": entries})})


def _record(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """The recorded fields, unless another program has since changed model_info, as Model API does when it saves."""
    record = recorded(metadata, IMAGE_FORMAT)
    if record.get("model_info") != model_api.image_entries(_model_info(metadata)):
        return {}
    known = {each.name for each in fields(ImageFormat)}
    return {name: tuple(value) if isinstance(value, list) else value for name, value in record.items() if name in known}


def _model_info(metadata: Mapping[str, Any]) -> Mapping[str, Any]:
    return section_of(metadata, "model_info")


def _per_channel(values: tuple[float, ...]) -> Tensor:
    return torch.tensor(values, dtype=torch.float32, device="cpu").view(-1, 1, 1)


def _grey(pixels: np.ndarray) -> np.ndarray:
    grey = np.asarray(Image.fromarray(pixels).convert("L")) if pixels.dtype == np.uint8 else pixels @ _LUMA
    return grey[..., None]
