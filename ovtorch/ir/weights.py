"""The weights file as the reader sees it, and whether it belongs to the XML.

It has no header. Two things can tell that it is the wrong one: its size, and the fingerprint that our writer records.
"""

import io
import math
import os
import warnings
import zlib
from io import BufferedIOBase

from ovtorch.ir import limits
from ovtorch.ir.constant import FileConstant
from ovtorch.ir.errors import DAMAGED, IRError
from ovtorch.ir.packing import byte_count
from ovtorch.ir.types import ElementType
from ovtorch.ir.wrong_file_types import HEAD_BYTES, failed_download

FINGERPRINT = "ovtorch_weights"
"""An attribute of <net>. The runtime drops it, whereas it would carry rt_info along to files with other weights."""

_BLOCK, _BLOCKS = 1 << 16, 1024
_PADDING = 64
_RIGHT_ONE = "Use the complete .bin that was saved with this .xml"


def fingerprint(file: BufferedIOBase) -> str:
    """The size and a checksum: of all bytes up to 64 MiB, and beyond that of 64 MiB in evenly spread blocks."""
    size, checksum = file.seek(0, os.SEEK_END), 0
    count = min(math.ceil(size / _BLOCK), _BLOCKS)
    for index in range(count):
        file.seek(max(size - _BLOCK, 0) * index // max(count - 1, 1))
        checksum = zlib.crc32(file.read(_BLOCK), checksum)
    return f"{size}:{checksum:08x}"


class WeightsFile:
    """Hands out constants, and keeps count of what they need."""

    def __init__(self, file: BufferedIOBase | None, name: str) -> None:
        self.file, self.missing = file or io.BytesIO(), file is None
        self.label = f"the weights file {name!r}" if name else "the weights file"
        self.size = self.file.seek(0, os.SEEK_END)
        self.needed_end = self.declared_end = self.decoded_bytes = 0

    def constant(self, element_type: ElementType, shape: tuple[int, ...], offset: int, size: int) -> FileConstant:
        """Call `require_data` before reading it."""
        needed = size if element_type is ElementType.string else byte_count(element_type, shape)
        too_small = size < needed or (element_type is ElementType.string and size < 4 * math.prod(shape))
        if element_type is ElementType.dynamic or min(offset, size) < 0 or too_small:
            raise IRError(f"{size} bytes at offset {offset} cannot hold {element_type.name}{list(shape)}. {DAMAGED}")
        if math.prod(filter(None, shape)) >= 2**60:
            raise IRError(f"no tensor can have the shape {list(shape)}. {DAMAGED}")
        self.needed_end = max(self.needed_end, offset + needed if needed else 0)
        self.declared_end = max(self.declared_end, offset + size)
        self.decoded_bytes += max(needed, math.prod(shape) * element_type.compute_dtype.itemsize)
        return FileConstant(element_type, shape, self.file, offset if needed else 0, needed)

    def require_data(self) -> None:
        """Refuse a file that can't hold the constants handed out so far."""
        if not self.needed_end:
            return
        if self.missing:
            raise IRError(f"{self.label} is missing. Put it beside the .xml, or name it with weights=.")
        self.file.seek(0)
        if description := failed_download(self.file.read(HEAD_BYTES)):
            raise IRError(f"{self.label} is {description}.")
        if self.needed_end > self.size:
            raise IRError(
                f"{self.label} has {self.size:,} bytes, but the constants need {self.needed_end:,}: it is cut short "
                f"or belongs to another model. {_RIGHT_ONE}."
            )
        allowed = limits.CONSTANT_BYTES + limits.CONSTANT_BYTES_PER_FILE_BYTE * self.size
        limits.require_within(self.decoded_bytes, allowed, f"bytes of constants from a file of {self.size:,}")

    def require_match(self, recorded: str | None, *, chosen: bool) -> None:
        """Refuse a file that seems to belong to another model. One that the user has `chosen` only gets a warning."""
        if not self.needed_end or (recorded and recorded.strip().lower() == fingerprint(self.file)):
            return
        unused = self.size - self.declared_end
        if recorded:
            doubt = f"{self.label} is not the one that was saved with this .xml"
        elif unused > _PADDING:
            doubt = (
                f"{self.label} has {self.size:,} bytes, but the constants end at {self.declared_end:,}: "
                "it may belong to another model or precision"
            )
        else:
            return
        # An .xml that someone cut by hand leaves a little unused; the .bin of a wider precision, about half.
        if not chosen and (recorded or unused > self.size / 4):
            raise IRError(f"{doubt}. {_RIGHT_ONE}; if you mean this one, name it with weights=.")
        warnings.warn(f"{doubt[0].upper()}{doubt[1:]}. Check the model's results.", stacklevel=2)
