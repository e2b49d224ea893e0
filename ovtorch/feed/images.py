"""Image files as the tensors that a model takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from ovtorch.build.interface import TensorSpec
from ovtorch.build.module import IRModule
from ovtorch.ir.errors import IRError
from ovtorch.ir.files import PathLike


@dataclass(frozen=True)
class ImageFormat:
    """How pixels become one input: `(pixel - mean) / scale`, for pixels from 0 to 255."""

    layout: str
    channels: int
    height: int | None
    width: int | None
    color: str = "BGR"
    mean: tuple[float, ...] = (0.0,)
    scale: tuple[float, ...] = (1.0,)

    @classmethod
    def of(cls, model: IRModule, spec: TensorSpec) -> "ImageFormat | None":
        """What the file tells about an input, or None if that takes no images."""
        shape = spec.shape or ()
        if len(shape) != 4:
            return None
        layout = spec.layout if spec.layout in ("NCHW", "NHWC") else "NCHW" if shape[1] in (1, 3) else "NHWC"
        channels, height, width = (shape[layout.index(axis)] for axis in "CHW")
        return cls(layout, channels, height, width) if channels in (1, 3) else None

    def describe(self) -> dict[str, Any]:
        return dict(vars(self))

    def read(self, path: PathLike) -> Tensor:
        """One image, without the batch axis."""
        try:
            with Image.open(path) as file:
                image = ImageOps.exif_transpose(file).convert("RGB" if self.channels == 3 else "L")
        except (OSError, Image.DecompressionBombError) as error:
            raise IRError(f"cannot read the image {str(path)!r}: {error}. Replace or remove it.") from None
        image = image.resize((self.width or image.width, self.height or image.height), Image.Resampling.BILINEAR)
        pixels = torch.from_numpy(np.atleast_3d(np.array(image, np.float32)))
        pixels = pixels.flip(-1) if self.color == "BGR" else pixels
        pixels = (pixels - torch.tensor(self.mean)) / torch.tensor(self.scale)
        return pixels.permute(2, 0, 1) if self.layout == "NCHW" else pixels
