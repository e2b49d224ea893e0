"""The classes in a mask's pixels."""

import numpy as np
from PIL import Image

_COLOR = 1 << 24  # marks a mask value as red, green and blue


def mask_values(mask: Image.Image) -> np.ndarray:
    """A number for each pixel: its palette index, its grey value or its colour."""
    if mask.mode[0] in "PI":
        return np.array(mask.getchannel(0) if mask.mode == "PA" else mask, np.int32)
    red, green, blue = np.asarray(mask.convert("RGB"), np.int32).transpose(2, 0, 1)
    return np.where((red == green) & (green == blue), red, _COLOR | red << 16 | green << 8 | blue)


def mask_value_name(value: int) -> str:
    return f"#{value - _COLOR:06x}" if value >= _COLOR else str(value)
