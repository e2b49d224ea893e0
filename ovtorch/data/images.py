"""Image files as the tensors that a model takes."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from ovtorch.data.preprocessing import Normalization, assumed_settings, find_normalization, stated_settings
from ovtorch.graph.interface import TensorSpec
from ovtorch.ir.errors import IRError
from ovtorch.ir.files import PathLike
from ovtorch.nn.module import IRModule

_CHOICES = {"layout": ("NCHW", "NHWC"), "color": ("RGB", "BGR"), "resize": ("stretch", "crop", "pad", "letterbox")}
_BILINEAR = Image.Resampling.BILINEAR


@dataclass(frozen=True)
class ImageFormat:
    """How pixels from 0 to 255 become one input: `(pixel - mean) / scale`, with channels in the order of `color`."""

    layout: str
    channels: int
    size: tuple[int, int] | None  # height and width; None takes each image as it is
    color: str = "RGB"
    mean: tuple[float, ...] = (0.0,)
    scale: tuple[float, ...] = (1.0,)
    resize: str = "stretch"
    in_graph: Normalization | None = None  # what the model then does itself
    sources: dict[str, str] = field(default_factory=dict)  # for each setting: "file", "assumed" or "option"

    @classmethod
    def of(cls, model: IRModule, spec: TensorSpec, **options: Any) -> "ImageFormat | None":
        """The format of an input, or None if that takes no images. Options that aren't None override the file."""
        options = {name: value for name, value in options.items() if value is not None}
        for name, choices in _CHOICES.items():
            if options.get(name, choices[0]) not in choices:
                raise IRError(f"the {name} must be {' or '.join(choices)}, not {options[name]!r}.")
        shape = spec.shape or ()
        if len(shape) != 4 or spec.dtype == torch.bool:
            return None
        fitting = [layout for layout in _CHOICES["layout"] if shape[layout.index("C")] in (1, 3)]
        if not fitting and None in shape[1:]:
            fitting = [layout for layout in _CHOICES["layout"] if shape[layout.index("C")] is None]
        if "layout" in options and options["layout"] not in fitting:
            raise IRError(f"the layout {options['layout']} doesn't fit the input {spec}. Leave the option out.")
        if not fitting:
            return None
        layout = options.get("layout") or (spec.layout if spec.layout in fitting else fitting[0])
        channels, height, width = (shape[layout.index(axis)] for axis in "CHW")
        channels = channels or 3

        in_graph = find_normalization(model, spec, channels)
        stated = stated_settings(model.metadata, spec, in_graph)
        stated |= {"layout": layout} if spec.layout == layout or len(fitting) == 1 else {}
        stated |= {"size": (height, width)} if height and width else {}
        assumed = assumed_settings(model, spec, channels, in_graph) | {"layout": layout, "size": None}
        settings: dict[str, Any] = assumed | stated | options
        sources = {name: "option" if name in options else "file" if name in stated else "assumed" for name in settings}
        for name in ("mean", "scale"):
            if len(settings[name]) not in (1, channels) or (name == "scale" and 0 in settings[name]):
                raise IRError(
                    f"the {name} {list(settings[name])} doesn't suit images of {channels} channels. "
                    f"Give --{name} one number, or one for each channel; a scale can't be 0."
                )
        found = cls(channels=channels, in_graph=in_graph, sources=sources, **settings)
        return replace(found, color="gray", sources=sources | {"color": "file"}) if channels == 1 else found

    def describe(self) -> dict[str, Any]:
        return asdict(self)

    def read(self, path: PathLike) -> Tensor:
        """One image, without the batch axis."""
        return self.tensor(open_image(path))

    def tensor(self, image: Image.Image) -> Tensor:
        image = self.fit(_eight_bit(image).convert("RGB" if self.channels == 3 else "L"), self.size)
        pixels = torch.from_numpy(np.atleast_3d(np.array(image, np.float32)))
        pixels = pixels.flip(-1) if self.color == "BGR" else pixels
        pixels = (pixels - torch.tensor(self.mean)) / torch.tensor(self.scale)
        return pixels.permute(2, 0, 1).contiguous() if self.layout == "NCHW" else pixels

    def fit(
        self, image: Image.Image, size: tuple[int, int] | None, method: Image.Resampling = _BILINEAR, fill: int = 0
    ) -> Image.Image:
        """`image` at this height and width."""
        if size is None:
            return image
        if self.resize == "stretch":
            return image.resize(size[::-1], method)
        if self.resize == "crop":
            return ImageOps.fit(image, size[::-1], method)
        return ImageOps.pad(image, size[::-1], method, fill, (0.5, 0.5) if self.resize == "letterbox" else (0, 0))


def open_image(path: PathLike) -> Image.Image:
    """Decoded, and turned as its EXIF data says."""
    try:
        with Image.open(path) as file:
            return ImageOps.exif_transpose(file)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise IRError(f"cannot read the image {str(path)!r}: {error}. Replace or remove it.") from None


def _eight_bit(image: Image.Image) -> Image.Image:
    """What a viewer shows. Pillow's own conversion clips deep images, and uncovers what is transparent."""
    if image.mode[0] in "IF":
        values = np.asarray(image, np.float32)
        factor = 1 / 257 if image.mode != "F" else 255 if values.max() <= 1 else 1
        return Image.fromarray((values * factor).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image
