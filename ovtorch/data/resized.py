"""Resized images in a temporary file, so that a run decodes each photo once."""

import shutil
import tempfile
import threading
import weakref
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ovtorch.data.image_format import ImageFormat
from ovtorch.data.images import load_image
from ovtorch.data.placement import Size

_MOST_BYTES, _SHARE_OF_FREE_SPACE = 4 << 30, 0.1


class _Entry(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: Any
    original: Size


class ResizedImages:
    """Images that find no room are read again each time. Threads may share it."""

    def __init__(self, image: ImageFormat) -> None:
        self.image, self._entries, self._lock = image, dict[str, _Entry](), threading.Lock()
        self._file = tempfile.TemporaryFile(buffering=0, prefix="ovtorch-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._size, self._room = (
            0,
            min(_MOST_BYTES, _SHARE_OF_FREE_SPACE * shutil.disk_usage(tempfile.gettempdir()).free),
        )

    def read(self, path: str) -> tuple[np.ndarray, Size]:
        """What `ImageFormat.resized` gives, and the image's own size."""
        if entry := self._entries.get(path):
            piece = np.empty(entry.shape, entry.dtype)
            with self._lock:
                self._file.seek(entry.offset)
                self._file.readinto(piece.data)
            return piece, entry.original
        pixels = load_image(path)
        piece, original = np.ascontiguousarray(self.image.resized(pixels)), (pixels.shape[0], pixels.shape[1])
        with self._lock, suppress(OSError):  # the disk may fill up meanwhile
            self._file.seek(self._size)
            if self._size + piece.nbytes <= self._room and self._file.write(piece.data) == piece.nbytes:
                self._entries[path] = _Entry(self._size, piece.shape, piece.dtype, original)
                self._size += piece.nbytes
        return piece, original
