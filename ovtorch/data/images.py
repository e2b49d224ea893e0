"""Decoding images, at their full depth."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps

from ovtorch.ir.errors import IRError
from ovtorch.ir.files import PathLike

ImageSource = PathLike | Image.Image | np.ndarray
LEVELS_PER_STEP = 257  # 65,535 / 255: how many 16-bit levels one 8-bit level spans

_OTHER_BYTE = {";16B": ";16L", ";16L": ";16B", ";16N": ";16B" if sys.byteorder == "little" else ";16L"}


def load_image(source: ImageSource) -> np.ndarray:
    """Pixels as [H, W, C], grey or RGB, on a scale from 0 to 255: uint8, or float32 where the image is deeper.

    An array is HW, HWC or CHW. Images are turned as their EXIF data says, and what is transparent becomes white.
    """
    if isinstance(source, np.ndarray):
        return _as_pixels(_channels_last(source))
    if isinstance(source, Image.Image):
        with _reading(getattr(source, "filename", "") or "in memory"):
            return _as_pixels(_samples(ImageOps.exif_transpose(source)))
    with _reading(source), Image.open(source) as file:
        is_deep_color = file.mode in ("RGB", "RGBA") and any(";16" in _raw_mode(tile[3]) for tile in file.tile)
        is_deep_color = is_deep_color and file.format in ("PNG", "TIFF")
        ImageOps.exif_transpose(file, in_place=True)
        if is_deep_color:
            return _as_pixels(np.asarray(file).astype(np.uint16) << 8 | _low_bytes(source))
        return _as_pixels(_samples(file))


def open_image(path: PathLike) -> Image.Image:
    """Decoded in its own mode, and turned as its EXIF data says."""
    with _reading(path), Image.open(path) as file:
        return ImageOps.exif_transpose(file)


def checked_size(path: PathLike) -> tuple[int, int]:
    """The height and width of `load_image`. It decodes the file to find damage, but a JPEG at an eighth of its size."""
    with _reading(path), Image.open(path) as file:
        file.draft(None, (1, 1))
        file.load()
    (width, height), orientation = read_header(path)
    return (width, height) if orientation > 4 else (height, width)


def read_header(path: PathLike) -> tuple[tuple[int, int], int]:
    """The width and height as they are stored, and the EXIF orientation from 1 to 8."""
    with _reading(path), Image.open(path) as file:
        # A PNG's own method decodes it, to reach the chunks that may follow the pixels.
        exif = Image.Image.getexif(file) if file.format == "PNG" and _ends_with_pixels(path) else file.getexif()
        orientation = exif.get(ExifTags.Base.Orientation, 1)
        is_tiff = file.format == "TIFF"  # whose size Pillow gives upright
        size = (exif[ExifTags.Base.ImageWidth], exif[ExifTags.Base.ImageLength]) if is_tiff else file.size
    return size, int(orientation) if orientation in range(1, 9) else 1


def _ends_with_pixels(png: PathLike) -> bool:
    with Path(png).open("rb") as file:
        file.seek(8)  # past the signature
        last = b""
        while len(start := file.read(8)) == 8 and start[4:] != b"IEND":
            last = start[4:]
            file.seek(int.from_bytes(start[:4]) + 4, os.SEEK_CUR)  # past the data and the checksum
    return last == b"IDAT"


@contextmanager
def _reading(path: PathLike) -> Iterator[None]:
    try:
        yield
    except IRError:
        raise
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise IRError(f"cannot read the image {str(path)!r}: {error}. Replace or remove it.") from None


def _samples(image: Image.Image) -> np.ndarray:
    if image.mode[0] in "IF":
        values = np.asarray(image)
        if not np.isfinite(values).all():
            raise ValueError("some of its pixels are NaN or infinite")
        return values[..., None]
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    mode = f"{mode}A" if image.has_transparency_data else mode
    return np.atleast_3d(np.array(image if image.mode == mode else image.convert(mode)))


def _raw_mode(arguments: object) -> str:
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)


def _low_bytes(path: PathLike) -> np.ndarray:
    """Pillow keeps only the high byte of 16-bit colour. Told the opposite byte order, it keeps the low one."""
    with Image.open(path) as file:
        mode = _raw_mode(file.tile[0][3])
        is_grey_and_alpha = mode == "LA;16B"  # has no opposite, but its four bytes can be read as four channels
        other = "RGBA" if is_grey_and_alpha else mode[:-4] + _OTHER_BYTE[mode[-4:]]
        file.tile = [
            ImageFile._Tile(codec, extents, offset, (other, *args[1:]) if isinstance(args, tuple) else other)
            for codec, extents, offset, args in file.tile
        ]
        values = np.asarray(ImageOps.exif_transpose(file))
    return values[..., [1, 1, 1, 3]] if is_grey_and_alpha else values


def _channels_last(array: np.ndarray) -> np.ndarray:
    if array.size and array.dtype.kind == "u" and array.itemsize <= 2:
        if array.ndim == 2 or (array.ndim == 3 and array.shape[-1] in (1, 3, 4)):
            return np.atleast_3d(array)
        if array.ndim == 3 and array.shape[0] in (1, 3, 4):
            return np.moveaxis(array, 0, -1)
    raise IRError(
        f"an array of {array.dtype}{list(array.shape)} is no image. "
        "Pass uint8 or uint16 pixels as HW, HWC or CHW, with 1, 3 or 4 channels."
    )


def _as_pixels(samples: np.ndarray) -> np.ndarray:
    if samples.dtype.kind == "f":
        samples = samples * np.float32(255 if samples.max() <= 1 else 1)
    elif samples.dtype != np.uint8:
        samples = samples.astype(np.float32) / LEVELS_PER_STEP
    if samples.shape[-1] in (1, 3):
        return samples
    colors, alpha = samples[..., :-1], samples[..., -1:]
    if alpha.min() == 255:
        return np.ascontiguousarray(colors)
    on_white = 255 - (255 - colors) * (alpha / np.float32(255))
    return on_white.round().astype(np.uint8) if samples.dtype == np.uint8 else on_white
