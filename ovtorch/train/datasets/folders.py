"""Images in a folder for each class, or with a mask each."""

from pathlib import Path

import numpy as np
from PIL import Image

from ovtorch.ir.errors import IRError
from ovtorch.train.datasets.listing import Listing, entries, folded, images_in, some

IMAGE_FOLDERS = ("images", "image", "imgs", "img", "jpegimages")
MASK_FOLDERS = ("masks", "mask", "labels", "annotations", "segmentationclass")
_COLOR = 1 << 24  # marks a mask value as red, green and blue


def read_class_folders(folder: Path) -> Listing:
    classes = {path.name: images_in(path) for path in entries(folder) if path.is_dir()}
    if not any(classes.values()):
        raise IRError(
            f"found no examples in {str(folder)!r}. It should hold a folder of images for each class, images with a "
            ".csv of targets, or the folders images/ and masks/."
        )
    empty = [name for name, paths in classes.items() if not paths]
    return Listing(
        "classes",
        [[path for paths in classes.values() for path in paths]],
        [name for name, paths in classes.items() for _ in paths],
        remarks=[f"no class, for want of images: {some(empty)}"] if empty else [],
    )


def read_masked(images: Path, masks: Path) -> Listing:
    """A mask has its image's name, perhaps with "_mask" after it, and any extension."""

    def key(path: str, folder: Path) -> str:
        return folded(str(Path(path).relative_to(folder).with_suffix("")))

    paths = images_in(images)
    by_name = {key(path, masks): path for path in images_in(masks)}
    targets = [by_name.get(key(path, images)) or by_name.get(f"{key(path, images)}_mask") for path in paths]
    if not paths:
        raise IRError(f"found no images in {str(images)!r}. Check the folder.")
    if missing := [path for path, mask in zip(paths, targets, strict=True) if mask is None]:
        raise IRError(f"{str(masks)!r} has no mask for {some(missing)}. Add a mask of that name, or remove the image.")
    return Listing("masks", [paths], targets)


def mask_values(mask: Image.Image) -> np.ndarray:
    """A number for each pixel: its palette index, its grey value or its colour."""
    if mask.mode[0] in "PI":
        return np.array(mask.getchannel(0) if mask.mode == "PA" else mask, np.int32)
    red, green, blue = np.asarray(mask.convert("RGB"), np.int32).transpose(2, 0, 1)
    return np.where((red == green) & (green == blue), red, _COLOR | red << 16 | green << 8 | blue)


def mask_value_name(value: int) -> str:
    return f"#{value - _COLOR:06x}" if value >= _COLOR else str(value)
